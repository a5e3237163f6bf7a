/* Hands calls and groups to the shim's code, and waits until a non-blocking library has them. */
#include "exec/api/gpu/private.h"

static _Thread_local struct {
  int depth;
  GPtrArray *handles; /* that its calls have used */
  GPtrArray *copies;  /* of what its calls point to */
} group;

TuttiGpuStatus
tutti_gpu_status (const char *function, TuttiNcclResult result)
{
  g_autofree char *ours = tutti_shim_has_failed ? g_strdup (tutti_gpu_last_error ()) : NULL;
  const TuttiGpuStatus status = tutti_nccl_status (function, result);

  tutti_shim_has_failed = FALSE;
  return status != TUTTI_GPU_OK && ours != NULL ? tutti_gpu_fail (status, "%s", ours) : status;
}

static TuttiGpuStatus
finish (const char *function, TuttiNcclResult result, const TuttiNcclComm *handles, int n_handles)
{
  return result == TUTTI_NCCL_IN_PROGRESS
             ? tutti_nccl_finish (function, result, handles, n_handles, TUTTI_NCCL_PATIENCE)
             : tutti_gpu_status (function, result);
}

static void *
keep (const void *data, size_t bytes)
{
  void *copy = g_memdup2 (data, bytes);

  g_ptr_array_add (group.copies, copy);
  return copy;
}

TuttiGpuStatus
tutti_gpu_submit (TuttiGpuRank rank, TuttiShimCall call)
{
  call.handle = rank.comms->handles[rank.rank - rank.comms->first_rank];
  call.stream = rank.stream;

  const char *name = tutti_shim_call_name (&call);
  if (group.depth == 0)
    return finish (name, tutti_shim_submit (call), &call.handle, 1);
  if (call.whole != NULL) {
    TuttiCall *whole = keep (call.whole, sizeof *whole);
    whole->sends = keep (whole->sends, whole->n_sends * sizeof (TuttiBlock));
    whole->recvs = keep (whole->recvs, whole->n_recvs * sizeof (TuttiBlock));
    call.whole = whole;
  }
  if (!g_ptr_array_find (group.handles, call.handle, NULL))
    g_ptr_array_add (group.handles, call.handle);
  return tutti_gpu_status (name, tutti_shim_submit (call));
}

TuttiGpuStatus
tutti_gpu_group_start (void)
{
  if (tutti_nccl ()->ncclGroupStart == NULL)
    return tutti_nccl_lacks ("ncclGroupStart");
  tutti_shim_use (tutti_nccl ()->handle);

  const TuttiGpuStatus status = tutti_gpu_status ("ncclGroupStart", ncclGroupStart ());
  if (status == TUTTI_GPU_OK && group.depth++ == 0) {
    group.handles = g_ptr_array_new ();
    group.copies = g_ptr_array_new_with_free_func (g_free);
  }
  return status;
}

TuttiGpuStatus
tutti_gpu_group_end (void)
{
  if (group.depth == 0)
    return TUTTI_NCCL_CALL (ncclGroupEnd, );
  if (--group.depth > 0)
    return tutti_gpu_status ("ncclGroupEnd", ncclGroupEnd ());

  g_autoptr (GPtrArray) handles = g_steal_pointer (&group.handles);
  const TuttiNcclResult result = ncclGroupEnd ();
  g_clear_pointer (&group.copies, g_ptr_array_unref);
  return finish ("ncclGroupEnd", result, handles->pdata, (int) handles->len);
}
