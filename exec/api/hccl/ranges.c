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
  gboolean is_first;
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);

  TUTTI_REQUIRE (baseVirPtr, HCCL_E_PTR);
  TUTTI_REJECT_IF (size == 0 || alignment != 0 || flags != 0, HCCL_E_PARA,
                   "needs a size, and 0 as alignment and flags");
  for (int rank = 0; rank < own->size; rank++)
    if (!tutti_communicator_shares_host (own, rank))
      return tutti_reject (HCCL_E_NOT_SUPPORT, "%s: the communicator spans servers", __func__);
  TUTTI_REJECT_IF (!tutti_acl_is_reserved (baseVirPtr, size), HCCL_E_PARA,
                   "the range is not from aclrtReserveMemAddress");
  TUTTI_TRY (add_range (own, (TuttiExtent){ baseVirPtr, size, own }, &is_first));
  return is_first ? TUTTI_RESULT (tutti_group_blocking_call,
                                  (&(TuttiBlockingCall){ __func__, own, .run = await_peers }))
                  : HCCL_SUCCESS;
}

HcclResult
HcclCommUnsetMemoryRange (HcclComm comm, void *baseVirPtr)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (baseVirPtr, HCCL_E_PTR);

  TuttiAclDevice *device = TUTTI_ACL_DEVICE (own->device);
  TUTTI_LOCK_DEVICE (own->device);
  TuttiExtent *range = tutti_extents_starting (device->ranges, baseVirPtr);
  TUTTI_REJECT_IF (range == NULL, HCCL_E_PARA, "no range starts at %p", baseVirPtr);
  if (tutti_extents_overlapping (device->active_blocks, range->start, range->bytes) != NULL)
    return tutti_reject (HCCL_E_PARA, "%s: part of the range is still active", __func__);
  tutti_extents_remove (&device->ranges, range);
  return HCCL_SUCCESS;
}

HcclResult
HcclCommActivateCommMemory (HcclComm comm, void *virPtr, size_t size, size_t offset,
                            aclrtDrvMemHandle handle, uint64_t flags)
{
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (virPtr, HCCL_E_PTR);
  TUTTI_REQUIRE (handle, HCCL_E_PTR);
  TUTTI_REJECT_IF (size == 0 || offset != 0 || flags != 0, HCCL_E_PARA,
                   "needs a size, and 0 as offset and flags");
  TUTTI_REJECT_IF (tutti_acl_block_at (virPtr, size) != handle, HCCL_E_PARA,
                   "handle is not mapped at these addresses");

  TuttiAclDevice *device = TUTTI_ACL_DEVICE (own->device);
  TUTTI_LOCK_DEVICE (own->device);
  TUTTI_REJECT_IF (tutti_extents_holding (device->ranges, virPtr, size) == NULL, HCCL_E_PARA,
                   "the block lies in no range that is set");
  TUTTI_REJECT_IF (tutti_extents_overlapping (device->active_blocks, virPtr, size) != NULL,
                   HCCL_E_PARA, "the block overlaps an active one");
  tutti_extents_add (&device->active_blocks, (TuttiExtent){ virPtr, size, NULL });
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
  TuttiCommunicator *own = TUTTI_REQUIRE_COMM (comm);
  TUTTI_REQUIRE (virPtr, HCCL_E_PTR);

  TuttiAclDevice *device = TUTTI_ACL_DEVICE (own->device);
  TUTTI_LOCK_DEVICE (own->device);
  TuttiExtent *block = tutti_extents_starting (device->active_blocks, virPtr);
  TUTTI_REJECT_IF (block == NULL, HCCL_E_PARA, "no active block starts at %p", virPtr);
  deactivate (device, block);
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
