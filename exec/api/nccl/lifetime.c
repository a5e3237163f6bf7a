/* The functions of NCCL that make and end communicators. */
#include "exec/api/nccl/group.h"
#include "exec/os/lock.h"

enum { SPLIT_NOCOLOR = -1 };

/* Takes over @setups, for which the library's call gave @result. */
static TuttiNcclResult
follow (TuttiShimSetup *setups, int n_setups, TuttiNcclResult result)
{
  int n_held = 0;

  while (!tutti_shim_is_error (result) && n_held < n_setups &&
         tutti_shim_group_hold_setup (&setups[n_held]))
    n_held++;
  result = tutti_shim_set_up (setups + n_held, n_setups - n_held, result);
  for (int i = n_held; i < n_setups; i++)
    tutti_shim_setup_clear (&setups[i]);
  return result;
}

static TuttiNcclResult
follow_init (TuttiNcclComm *handles, int n_handles, TuttiNcclResult result)
{
  if (tutti_shim_nesting > 0 || tutti_shim_is_error (result))
    return result;

  const TuttiShimSettings settings = tutti_shim_settings (NULL);
  g_autofree TuttiShimSetup *setups = g_new (TuttiShimSetup, n_handles);
  for (int i = 0; i < n_handles; i++) {
    setups[i] = (TuttiShimSetup){ tutti_shim_comm_new (settings), .slot = &handles[i] };
    setups[i].comm->handle = handles[i];
  }
  return follow (setups, n_handles, result);
}

/* In a group, a handle that stays NULL is read again at the end. */
static TuttiNcclComm *
cleared (TuttiNcclComm *handle)
{
  if (handle != NULL)
    *handle = NULL;
  return handle;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommInitRank (TuttiNcclComm *handle, int n_ranks, TuttiNcclId id, int rank)
{
  return follow_init (handle, 1,
                      TUTTI_SHIM_PASS (ncclCommInitRank, cleared (handle), n_ranks, id, rank));
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommInitRankConfig (TuttiNcclComm *handle, int n_ranks, TuttiNcclId id, int rank, void *config)
{
  return follow_init (
      handle, 1,
      TUTTI_SHIM_PASS (ncclCommInitRankConfig, cleared (handle), n_ranks, id, rank, config));
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommInitRankScalable (TuttiNcclComm *handle, int n_ranks, int rank, int n_ids, TuttiNcclId *ids,
                          void *config)
{
  return follow_init (handle, 1,
                      TUTTI_SHIM_PASS (ncclCommInitRankScalable, cleared (handle), n_ranks, rank,
                                       n_ids, ids, config));
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommInitAll (TuttiNcclComm *handles, int n_devices, const int *devices)
{
  return follow_init (handles, n_devices,
                      TUTTI_SHIM_PASS (ncclCommInitAll, handles, n_devices, devices));
}

static TuttiShimComm *
find_for_program (TuttiNcclComm handle)
{
  return tutti_shim_nesting == 0 ? tutti_shim_comm_find (handle) : NULL;
}

/* The program gets a child's handle at @out only once its ranks have agreed. A child of a parent
 * that has nothing to do is left to the library: its setup has no communicator. */
static TuttiNcclResult
begin_child (TuttiNcclComm handle, TuttiNcclComm *out, gboolean is_member, const char *function,
             TuttiShimSetup *setup)
{
  g_autoptr (TuttiShimComm) parent = find_for_program (handle);
  const TuttiNcclResult state =
      parent != NULL ? tutti_shim_comm_check (parent, function) : TUTTI_NCCL_SUCCESS;

  *setup = (TuttiShimSetup){ .slot = out };
  if (state != TUTTI_NCCL_SUCCESS)
    return tutti_shim_group_fail (state);
  if (parent == NULL || parent->is_idle || out == NULL || !is_member)
    return state;

  TUTTI_HOLD (&parent->lock);
  *setup = (TuttiShimSetup){ tutti_shim_comm_new (parent->settings), tutti_shim_comm_ref (parent),
                             g_new0 (TuttiNcclComm, 1), NULL };
  setup->comm->out = cleared (out);
  g_ptr_array_add (parent->slots, setup->slot);
  return state;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommSplit (TuttiNcclComm parent, int color, int key, TuttiNcclComm *child, void *config)
{
  TuttiShimSetup setup;
  TuttiNcclResult result = begin_child (parent, child, color != SPLIT_NOCOLOR, __func__, &setup);

  if (result == TUTTI_NCCL_SUCCESS)
    result = TUTTI_SHIM_PASS (ncclCommSplit, parent, color, key, setup.slot, config);
  return follow (&setup, setup.comm != NULL, result);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommShrink (TuttiNcclComm parent, int *excluded, int n_excluded, TuttiNcclComm *child,
                void *config, int flags)
{
  TuttiShimSetup setup;
  TuttiNcclResult result = begin_child (parent, child, TRUE, __func__, &setup);

  if (result == TUTTI_NCCL_SUCCESS)
    result =
        TUTTI_SHIM_PASS (ncclCommShrink, parent, excluded, n_excluded, setup.slot, config, flags);
  return follow (&setup, setup.comm != NULL, result);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommGetAsyncError (TuttiNcclComm handle, TuttiNcclResult *state)
{
  g_autoptr (TuttiShimComm) comm = state != NULL ? find_for_program (handle) : NULL;

  if (comm != NULL && (*state = tutti_shim_comm_poll (comm)) != TUTTI_NCCL_SUCCESS)
    return TUTTI_NCCL_SUCCESS;
  return TUTTI_SHIM_PASS (ncclCommGetAsyncError, handle, state);
}

static gboolean
is_exchanging (TuttiShimComm *comm)
{
  TUTTI_HOLD (&comm->lock);
  return isfinite (comm->deadline);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommFinalize (TuttiNcclComm handle)
{
  g_autoptr (TuttiShimComm) comm = find_for_program (handle);

  if (comm != NULL &&
      (tutti_shim_comm_poll (comm) == TUTTI_NCCL_IN_PROGRESS || is_exchanging (comm)))
    return tutti_shim_group_fail (tutti_shim_comm_check (comm, __func__));
  if (comm != NULL)
    tutti_shim_flush_recording (comm);
  return TUTTI_SHIM_PASS (ncclCommFinalize, handle);
}

/* Our part goes last, because after a failure its work ends only when the library's is aborted. */
static TuttiNcclResult
end (TuttiShimComm *comm, gboolean aborts)
{
  if (tutti_shim_comm_poll (comm) == TUTTI_NCCL_SUCCESS)
    tutti_shim_flush_recording (comm);
  if (aborts)
    tutti_shim_comm_close (comm);

  const TuttiNcclResult result = aborts ? TUTTI_SHIM_PASS (ncclCommAbort, comm->handle)
                                        : TUTTI_SHIM_PASS (ncclCommDestroy, comm->handle);
  if (aborts || !tutti_shim_is_error (result)) {
    tutti_shim_comm_close (comm);
    tutti_shim_group_keep (comm);
    tutti_shim_comm_unregister (comm);
  }
  return result;
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommDestroy (TuttiNcclComm handle)
{
  g_autoptr (TuttiShimComm) comm = find_for_program (handle);

  if (comm == NULL)
    return TUTTI_SHIM_PASS (ncclCommDestroy, handle);
  if (tutti_shim_comm_poll (comm) == TUTTI_NCCL_IN_PROGRESS)
    return tutti_shim_group_fail (tutti_shim_comm_check (comm, __func__));
  /* The library would wait for ever for an exchange that was given up. */
  return end (comm, is_exchanging (comm));
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclCommAbort (TuttiNcclComm handle)
{
  g_autoptr (TuttiShimComm) comm = find_for_program (handle);

  return comm != NULL ? end (comm, TRUE) : TUTTI_SHIM_PASS (ncclCommAbort, handle);
}
