/* The functions of NCCL and RCCL that move data. */
#include "algos/select/file.h"
#include "base/core/log.h"
#include "exec/api/nccl/group.h"
#include "exec/gpu/queue.h"
#include "exec/os/clock.h"

static void
warn_once (TuttiShimComm *comm, const char *name, const char *why)
{
  if (comm->rank == 0 && !comm->has_warned)
    tutti_say ("%s: %s; NCCL serves this and other such calls", name, why);
  comm->has_warned = TRUE;
}

/* NCCL scales the terms of an average, where a schedule divides their sum. Only fp16 has so little
 * range that a program's ordinary values tell the two apart. */
static gboolean
may_overflow (const TuttiCall *call)
{
  return tutti_operator_reduces (call->op) && call->redop == TUTTI_AVG && call->dtype == TUTTI_FP16;
}

static TuttiNcclResult
leave_average (TuttiShimComm *comm, const char *name)
{
  static const char why[] = "a schedule divides only the whole sum, which can overflow in fp16";

  if (comm->settings.plan->deterministic)
    return tutti_shim_fail (
        TUTTI_NCCL_INVALID_USAGE,
        "%s: %s; with a deterministic plan, scale the inputs and ask for their sum", name, why);
  warn_once (comm, name, why);
  return TUTTI_NCCL_SUCCESS;
}

/* All ranks must decide alike, so only what they have in common counts. A call that is wrong goes
 * to the library, which says so. */
static TuttiNcclResult
decide (TuttiShimCall *call)
{
  TuttiShimComm *comm = call->comm;
  const char *name = tutti_shim_call_name (call);
  const TuttiNcclResult state = tutti_shim_comm_check (comm, name);
  const TuttiPlanEntry *entry;
  TuttiCall translated;

  if (state != TUTTI_NCCL_SUCCESS || comm->executor == NULL ||
      !tutti_shim_translate (call, &translated) ||
      (entry = tutti_shim_entry (comm, &translated)) == NULL ||
      tutti_choice_is_vendor (&entry->choice) || !tutti_call_check (&translated, NULL))
    return state;
  if (may_overflow (&translated))
    return leave_average (comm, name);

  /* Whether a user's algorithm loads and fits may differ between the ranks, as may their blocks. */
  const gboolean must_lower = comm->settings.plan->deterministic ||
                              tutti_user_names_file (entry->choice.algo) ||
                              tutti_operator_hides_size (translated.op);
  if (!must_lower && tutti_gpu_check_call (&translated, NULL) &&
      !tutti_allowance_admits (comm->allowance, &translated)) {
    warn_once (comm, name, "sizes keep changing, and lowering each would cost more than it gains");
    return state;
  }

  g_autoptr (GError) error = NULL;
  if (tutti_gpu_is_lowered (comm->executor, &translated, &call->is_lowered, &error))
    return state;
  if (must_lower)
    return tutti_shim_fail (TUTTI_NCCL_INVALID_USAGE, "%s: %s", name, error->message);
  warn_once (comm, name, error->message);
  return state;
}

TuttiNcclResult
tutti_shim_submit (TuttiShimCall call)
{
  if (tutti_shim_nesting > 0)
    return tutti_shim_pass (&call);

  g_autoptr (TuttiShimComm) comm = call.comm = tutti_shim_comm_find (call.handle);
  TuttiNcclResult result = comm != NULL ? decide (&call) : TUTTI_NCCL_SUCCESS;
  if (result != TUTTI_NCCL_SUCCESS)
    return tutti_shim_group_fail (result);
  if (tutti_shim_group_hold (&call))
    return result;

  const double start = tutti_shim_reports (comm) ? tutti_now () : 0;
  result = call.is_lowered ? tutti_shim_lower (&call, 1) : tutti_shim_pass (&call);
  if (tutti_shim_reports (comm) && !tutti_shim_is_error (result))
    tutti_shim_report (&call, 1, start);
  return result;
}

#define SUBMIT(function, input, output, op, peer)                                                  \
  tutti_shim_submit ((TuttiShimCall){ TUTTI_SHIM_##function, input, output, count, type, op, peer, \
                                      comm, stream, NULL, FALSE, NULL })

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclAllReduce (const void *input, void *output, size_t count, TuttiNcclType type, TuttiNcclOp op,
               TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (ALLREDUCE, input, output, op, 0);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclReduce (const void *input, void *output, size_t count, TuttiNcclType type, TuttiNcclOp op,
            int root, TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (REDUCE, input, output, op, root);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclReduceScatter (const void *input, void *output, size_t count, TuttiNcclType type,
                   TuttiNcclOp op, TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (REDUCESCATTER, input, output, op, 0);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclBroadcast (const void *input, void *output, size_t count, TuttiNcclType type, int root,
               TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (BROADCAST, input, output, 0, root);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclBcast (void *buffer, size_t count, TuttiNcclType type, int root, TuttiNcclComm comm,
           TuttiNcclStream stream)
{
  return SUBMIT (BROADCAST, buffer, buffer, 0, root);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclAllGather (const void *input, void *output, size_t count, TuttiNcclType type,
               TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (ALLGATHER, input, output, 0, 0);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclAlltoAll (const void *input, void *output, size_t count, TuttiNcclType type, TuttiNcclComm comm,
              TuttiNcclStream stream)
{
  return SUBMIT (ALLTOALL, input, output, 0, 0);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclAllToAll (const void *input, void *output, size_t count, TuttiNcclType type, TuttiNcclComm comm,
              TuttiNcclStream stream)
{
  return SUBMIT (RCCL_ALLTOALL, input, output, 0, 0);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclScatter (const void *input, void *output, size_t count, TuttiNcclType type, int root,
             TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (SCATTER, input, output, 0, root);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclGather (const void *input, void *output, size_t count, TuttiNcclType type, int root,
            TuttiNcclComm comm, TuttiNcclStream stream)
{
  return SUBMIT (GATHER, input, output, 0, root);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclSend (const void *input, size_t count, TuttiNcclType type, int peer, TuttiNcclComm comm,
          TuttiNcclStream stream)
{
  return SUBMIT (SEND, input, NULL, 0, peer);
}

TUTTI_NCCL_EXPORT TuttiNcclResult
ncclRecv (void *output, size_t count, TuttiNcclType type, int peer, TuttiNcclComm comm,
          TuttiNcclStream stream)
{
  return SUBMIT (RECV, NULL, output, 0, peer);
}
