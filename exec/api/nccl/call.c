#include "exec/api/nccl/call.h"

#include "exec/gpu/queue.h"

static const struct {
  const char *name;
  TuttiOperator op;
} functions[] = {
  [TUTTI_SHIM_ALLREDUCE] = { "ncclAllReduce", TUTTI_ALLREDUCE },
  [TUTTI_SHIM_REDUCE] = { "ncclReduce", TUTTI_REDUCE },
  [TUTTI_SHIM_BROADCAST] = { "ncclBroadcast", TUTTI_BROADCAST },
  [TUTTI_SHIM_ALLGATHER] = { "ncclAllGather", TUTTI_ALLGATHER },
  [TUTTI_SHIM_REDUCESCATTER] = { "ncclReduceScatter", TUTTI_REDUCESCATTER },
  [TUTTI_SHIM_ALLTOALL] = { "ncclAlltoAll", TUTTI_ALLTOALL },
  [TUTTI_SHIM_RCCL_ALLTOALL] = { "ncclAllToAll", TUTTI_ALLTOALL },
  [TUTTI_SHIM_SCATTER] = { "ncclScatter", TUTTI_SCATTER },
  [TUTTI_SHIM_GATHER] = { "ncclGather", TUTTI_SENDRECV },
  [TUTTI_SHIM_SEND] = { "ncclSend", TUTTI_SENDRECV },
  [TUTTI_SHIM_RECV] = { "ncclRecv", TUTTI_SENDRECV },
};

/* In the order of NCCL's numbers. The types after these are 8-bit floats. */
static const TuttiDtype dtypes[] = { TUTTI_INT8,  TUTTI_UINT8,  TUTTI_INT32, TUTTI_UINT32,
                                     TUTTI_INT64, TUTTI_UINT64, TUTTI_FP16,  TUTTI_FP32,
                                     TUTTI_FP64,  TUTTI_BF16 };
static const TuttiRedop redops[] = { TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN, TUTTI_AVG };

const char *
tutti_shim_call_name (const TuttiShimCall *call)
{
  return call->whole != NULL ? tutti_operator_names[call->whole->op]
                             : functions[call->function].name;
}

TuttiDtype
tutti_shim_dtype (TuttiNcclType type)
{
  return dtypes[type];
}

static gboolean
is_in_place (const TuttiShimCall *call, const TuttiCall *translated)
{
  const uintptr_t input = (uintptr_t) call->input, output = (uintptr_t) call->output;
  const uintptr_t own = translated->rank * call->count * tutti_dtype_size (translated->dtype);

  switch (translated->op) {
  case TUTTI_ALLGATHER:
    return input == output + own;
  case TUTTI_ALLGATHERV:
    return translated->recvs != NULL &&
           input == output + translated->recvs[translated->rank].offset *
                                 tutti_dtype_size (translated->dtype);
  case TUTTI_ALLTOALLV:
    return FALSE;
  case TUTTI_REDUCESCATTER:
  case TUTTI_SCATTER:
    return output == input + own;
  default:
    return input == output;
  }
}

gboolean
tutti_shim_translate (const TuttiShimCall *call, TuttiCall *translated)
{
  const gboolean has_dtype = (size_t) call->type < G_N_ELEMENTS (dtypes);
  const gboolean has_redop = (size_t) call->op < G_N_ELEMENTS (redops);
  const TuttiOperator op = functions[call->function].op;

  *translated = (TuttiCall){ op,
                             has_dtype ? dtypes[call->type] : TUTTI_UINT8,
                             has_redop ? redops[call->op] : TUTTI_SUM,
                             call->comm->rank,
                             call->comm->n_ranks,
                             tutti_operator_has_root (op) ? call->peer : 0,
                             .count = call->count };
  if (call->whole != NULL)
    *translated = *call->whole;
  else if (op == TUTTI_SENDRECV)
    return FALSE;
  translated->in_place = is_in_place (call, translated);
  return has_dtype && has_redop;
}

const TuttiPlanEntry *
tutti_shim_entry (const TuttiShimComm *comm, const TuttiCall *call)
{
  return comm->shape.size > 0 && (call->count > 0 || tutti_operator_lists_blocks (call->op))
             ? tutti_select_entry (comm->settings.plan, comm->shape, call->op,
                                   tutti_call_bytes (call))
             : NULL;
}

static TuttiNcclResult
pass_whole (const TuttiShimCall *call)
{
  TuttiNcclResult result = TUTTI_SHIM_PASS (ncclGroupStart, );
  g_autoptr (GError) error = NULL;

  if (result != TUTTI_NCCL_SUCCESS)
    return result;
  tutti_gpu_succeeded (
      tutti_gpu_queue (call->handle, call->whole, call->input, call->output, call->stream), &error);
  result = TUTTI_SHIM_PASS (ncclGroupEnd, );
  return error == NULL ? result
                       : tutti_shim_fail (tutti_shim_result_of (error, TUTTI_NCCL_INVALID_ARGUMENT),
                                          "%s: %s", tutti_shim_call_name (call), error->message);
}

TuttiNcclResult
tutti_shim_pass (const TuttiShimCall *call)
{
  if (call->whole != NULL)
    return pass_whole (call);
#define PASS(function, ...) TUTTI_SHIM_PASS (function, __VA_ARGS__, call->handle, call->stream)
#define DATA call->input, call->output, call->count, call->type
  switch (call->function) {
  case TUTTI_SHIM_ALLREDUCE:
    return PASS (ncclAllReduce, DATA, call->op);
  case TUTTI_SHIM_REDUCE:
    return PASS (ncclReduce, DATA, call->op, call->peer);
  case TUTTI_SHIM_BROADCAST:
    return PASS (ncclBroadcast, DATA, call->peer);
  case TUTTI_SHIM_ALLGATHER:
    return PASS (ncclAllGather, DATA);
  case TUTTI_SHIM_REDUCESCATTER:
    return PASS (ncclReduceScatter, DATA, call->op);
  case TUTTI_SHIM_ALLTOALL:
    return PASS (ncclAlltoAll, DATA);
  case TUTTI_SHIM_RCCL_ALLTOALL:
    return PASS (ncclAllToAll, DATA);
  case TUTTI_SHIM_SCATTER:
    return PASS (ncclScatter, DATA, call->peer);
  case TUTTI_SHIM_GATHER:
    return PASS (ncclGather, DATA, call->peer);
  case TUTTI_SHIM_SEND:
    return PASS (ncclSend, call->input, call->count, call->type, call->peer);
  default:
    return PASS (ncclRecv, call->output, call->count, call->type, call->peer);
  }
}

TuttiNcclResult
tutti_shim_lower (const TuttiShimCall *calls, int n_calls)
{
  TuttiGpuWork *works = g_newa (TuttiGpuWork, n_calls);
  g_autoptr (GError) error = NULL;

  for (int i = 0; i < n_calls; i++) {
    const TuttiShimCall *call = &calls[i];
    works[i] =
        (TuttiGpuWork){ call->comm->executor, .input = call->input, call->output, call->stream };
    tutti_shim_translate (call, &works[i].call);
  }
  tutti_shim_nesting++;
  if (tutti_shim_leave (tutti_gpu_enqueue (works, n_calls, &error)))
    return TUTTI_NCCL_SUCCESS;
  return tutti_shim_fail (tutti_shim_result_of (error, TUTTI_NCCL_INVALID_ARGUMENT), "%s: %s",
                          tutti_shim_call_name (calls), error->message);
}
