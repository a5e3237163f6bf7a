/* Zero-copy ranges. Peers on the host can read any mapped physical block in place, so what is left
 * to do here is to keep HCCL's rules, and to have active blocks registered with the NICs once. */
#include "exec/api/common/extent.h"
#include "exec/api/hccl/private.h"

/* A range's tag is the communicator that set it. Gives whether that was its first. */
static HcclResult
add_range (TuttiCommunicator *comm, TuttiExtent range, gboolean *is_first)
{
  TUTTI_LOCK_DEVICE (comm->device);
  TuttiAclDevice *device = TUTTI_ACL_DEVICE (comm->device);

  if (tutti_extents_overlapping (device->ranges, range.start, range.bytes) != NULL)
    return tutti_reject (HCCL_E_PARA, "HcclCommSetMemoryRange: the range overlaps one that is set");
  tutti_extents_add (&device->ranges, range);
  *is_first = g_slist_find (device->range_setters, comm) == NULL;
  if (*is_first)
    device->range_setters = g_slist_prepend (device->range_setters, comm);
  return HCCL_SUCCESS;
}

static gboolean
await_peers (const TuttiBlockingCall *call, GError **error)
{
  return tutti_communicator_barrier (call->name, call->comm, error);
}

HcclResult
HcclCommSetMemoryRange (HcclComm comm, void *baseVirPtr, size_t size, size_t alignment,
                        uint64_t flags)
{
  TuttiCommunicator *own;
  gboolean is_first;

  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  TUTTI_REQUIRE (baseVirPtr, HCCL_E_PTR);
  if (size == 0 || alignment != 0 || flags != 0)
    return tutti_reject (HCCL_E_PARA, "%s: needs a size, and 0 as alignment and flags", __func__);
  for (int rank = 0; rank < own->size; rank++)
    if (!tutti_communicator_shares_host (own, rank))
      return tutti_reject (HCCL_E_NOT_SUPPORT, "%s: the communicator spans servers", __func__);
  if (!tutti_acl_is_reserved (baseVirPtr, size))
    return tutti_reject (HCCL_E_PARA, "%s: the range is not from aclrtReserveMemAddress", __func__);
  TUTTI_TRY (add_range (own, (TuttiExtent){ baseVirPtr, size, own }, &is_first));
  return is_first ? TUTTI_RESULT (tutti_group_blocking_call,
                                  (&(TuttiBlockingCall){ __func__, own, .run = await_peers }))
                  : HCCL_SUCCESS;
}

HcclResult
HcclCommUnsetMemoryRange (HcclComm comm, void *baseVirPtr)
{
  TuttiCommunicator *own;

  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  TUTTI_REQUIRE (baseVirPtr, HCCL_E_PTR);

  TUTTI_LOCK_DEVICE (own->device);
  TuttiExtent *range = tutti_extents_starting (TUTTI_ACL_DEVICE (own->device)->ranges, baseVirPtr);
  if (range == NULL)
    return tutti_reject (HCCL_E_PARA, "%s: no range starts at %p", __func__, baseVirPtr);
  if (tutti_extents_overlapping (TUTTI_ACL_DEVICE (own->device)->active_blocks, range->start,
                                 range->bytes) != NULL)
    return tutti_reject (HCCL_E_PARA, "%s: part of the range is still active", __func__);
  tutti_extents_remove (&TUTTI_ACL_DEVICE (own->device)->ranges, range);
  return HCCL_SUCCESS;
}

HcclResult
HcclCommActivateCommMemory (HcclComm comm, void *virPtr, size_t size, size_t offset,
                            aclrtDrvMemHandle handle, uint64_t flags)
{
  TuttiCommunicator *own;

  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  TUTTI_REQUIRE (virPtr, HCCL_E_PTR);
  TUTTI_REQUIRE (handle, HCCL_E_PTR);
  if (size == 0 || offset != 0 || flags != 0)
    return tutti_reject (HCCL_E_PARA, "%s: needs a size, and 0 as offset and flags", __func__);
  if (tutti_acl_block_at (virPtr, size) != handle)
    return tutti_reject (HCCL_E_PARA, "%s: handle is not mapped at these addresses", __func__);

  TUTTI_LOCK_DEVICE (own->device);
  if (tutti_extents_holding (TUTTI_ACL_DEVICE (own->device)->ranges, virPtr, size) == NULL)
    return tutti_reject (HCCL_E_PARA, "%s: the block lies in no range that is set", __func__);
  if (tutti_extents_overlapping (TUTTI_ACL_DEVICE (own->device)->active_blocks, virPtr, size) !=
      NULL)
    return tutti_reject (HCCL_E_PARA, "%s: the block overlaps an active one", __func__);
  tutti_extents_add (&TUTTI_ACL_DEVICE (own->device)->active_blocks,
                     (TuttiExtent){ virPtr, size, NULL });
  tutti_region_add (virPtr, size);
  return HCCL_SUCCESS;
}

static void
deactivate (TuttiAclDevice *device, TuttiExtent *block)
{
  tutti_region_remove (block->start, block->bytes);
  tutti_extents_remove (&device->active_blocks, block);
}

HcclResult
HcclCommDeactivateCommMemory (HcclComm comm, void *virPtr)
{
  TuttiCommunicator *own;

  TUTTI_TRY (tutti_hccl_comm (__func__, comm, &own));
  TUTTI_REQUIRE (virPtr, HCCL_E_PTR);

  TUTTI_LOCK_DEVICE (own->device);
  TuttiExtent *block =
      tutti_extents_starting (TUTTI_ACL_DEVICE (own->device)->active_blocks, virPtr);
  if (block == NULL)
    return tutti_reject (HCCL_E_PARA, "%s: no active block starts at %p", __func__, virPtr);
  deactivate (TUTTI_ACL_DEVICE (own->device), block);
  return HCCL_SUCCESS;
}

void
tutti_ranges_forget (TuttiCommunicator *comm)
{
  TuttiAclDevice *device = TUTTI_ACL_DEVICE (comm->device);

  device->range_setters = g_slist_remove (device->range_setters, comm);
  for (const GSList *item = device->ranges, *next; item != NULL; item = next) {
    TuttiExtent *range = item->data, *block;

    next = item->next;
    if (range->tag != comm)
      continue;
    while ((block = tutti_extents_overlapping (device->active_blocks, range->start,
                                               range->bytes)) != NULL)
      deactivate (device, block);
    tutti_extents_remove (&device->ranges, range);
  }
}
