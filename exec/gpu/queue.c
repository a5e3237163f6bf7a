#include "exec/gpu/queue.h"

#include "base/core/error.h"

#define NAME_VALUE(ours, name, value) NCCL_##name = (value),
enum { TUTTI_NCCL_TYPE_TABLE (NAME_VALUE) TUTTI_NCCL_OP_TABLE (NAME_VALUE) NO_TYPE = -1 };

static const TuttiNcclType types[TUTTI_N_DTYPES] = {
  [TUTTI_FP32] = NCCL_ncclFloat32,  [TUTTI_FP16] = NCCL_ncclFloat16,
  [TUTTI_BF16] = NCCL_ncclBfloat16, [TUTTI_FP64] = NCCL_ncclFloat64,
  [TUTTI_INT8] = NCCL_ncclInt8,     [TUTTI_INT16] = NO_TYPE,
  [TUTTI_INT32] = NCCL_ncclInt32,   [TUTTI_INT64] = NCCL_ncclInt64,
  [TUTTI_UINT8] = NCCL_ncclUint8,   [TUTTI_UINT16] = NO_TYPE,
  [TUTTI_UINT32] = NCCL_ncclUint32, [TUTTI_UINT64] = NCCL_ncclUint64,
};

static const TuttiNcclOp ops[TUTTI_N_REDOPS] = {
  [TUTTI_SUM] = NCCL_ncclSum, [TUTTI_PROD] = NCCL_ncclProd, [TUTTI_MIN] = NCCL_ncclMin,
  [TUTTI_MAX] = NCCL_ncclMax, [TUTTI_AVG] = NCCL_ncclAvg,
};

gboolean
tutti_gpu_succeeded (TuttiGpuStatus status, GError **error)
{
  const gboolean is_input =
      status == TUTTI_GPU_INVALID_ARGUMENT || status == TUTTI_GPU_INVALID_USAGE;

  return status == TUTTI_GPU_OK || tutti_fail (error,
                                               is_input ? TUTTI_ERROR_INPUT
                                               : status == TUTTI_GPU_REMOTE_ERROR ? TUTTI_ERROR_LOST
                                               : status == TUTTI_GPU_TIMEOUT ? TUTTI_ERROR_TIMEOUT
                                                                             : TUTTI_ERROR_SYSTEM,
                                               "%s", tutti_gpu_last_error ());
}

gboolean
tutti_gpu_check_call (const TuttiCall *call, GError **error)
{
  if (types[call->dtype] == NO_TYPE && tutti_operator_reduces (call->op))
    return tutti_refuse (error, "NCCL and RCCL have no %s to reduce; use one of tutti's algorithms",
                         tutti_dtype_names[call->dtype]);
  if (call->op == TUTTI_ALLTOALL && call->in_place)
    return tutti_refuse (error,
                         "NCCL and RCCL have no in-place alltoall; use one of tutti's algorithms");
  return TRUE;
}

typedef struct {
  TuttiNcclComm comm;
  const TuttiCall *call;
  const char *input;
  char *output;
  TuttiNcclStream stream;
} LibraryCall;

#define QUEUE(function, ...) TUTTI_NCCL_CALL (function, __VA_ARGS__, own->comm, own->stream)

static TuttiGpuStatus
queue_block (const LibraryCall *own, TuttiBlock block, gboolean is_sent)
{
  const TuttiCall *call = own->call;
  const size_t size = tutti_dtype_size (call->dtype), offset = block.offset * size,
               bytes = block.count * size;

  if (bytes == 0)
    return TUTTI_GPU_OK;
  if (call->op == TUTTI_ALLGATHERV)
    return QUEUE (ncclBroadcast, own->input, own->output + offset, bytes, NCCL_ncclInt8,
                  block.peer);
  if (call->op == TUTTI_REDUCESCATTERV)
    return QUEUE (ncclReduce, own->input + offset, own->output, block.count, types[call->dtype],
                  ops[call->redop], block.peer);
  return is_sent ? QUEUE (ncclSend, own->input + offset, bytes, NCCL_ncclInt8, block.peer)
                 : QUEUE (ncclRecv, own->output + offset, bytes, NCCL_ncclInt8, block.peer);
}

static TuttiGpuStatus
queue_listed_blocks (const LibraryCall *own)
{
  TuttiGpuStatus status = TUTTI_GPU_OK;

  for (int i = 0; i < own->call->n_sends && status == TUTTI_GPU_OK; i++)
    status = queue_block (own, own->call->sends[i], TRUE);
  for (int i = 0; i < own->call->n_recvs && status == TUTTI_GPU_OK; i++)
    status = queue_block (own, own->call->recvs[i], FALSE);
  return status;
}

/* Only newer libraries have a scatter and an all-to-all, and they make the same of them. */
static TuttiGpuStatus
queue_even_blocks (const LibraryCall *own)
{
  const TuttiCall *call = own->call;
  const gboolean from_all = call->op == TUTTI_ALLTOALL;
  TuttiGpuStatus status = TUTTI_GPU_OK;

  for (int peer = 0; peer < call->n_ranks && status == TUTTI_GPU_OK; peer++) {
    const TuttiBlock block = { peer, peer * call->count, call->count };
    if (from_all || call->rank == call->root)
      status = queue_block (own, block, TRUE);
    if (status == TUTTI_GPU_OK && (from_all || peer == call->root))
      status = queue_block (own, from_all ? block : (TuttiBlock){ peer, 0, call->count }, FALSE);
  }
  return status;
}

TuttiGpuStatus
tutti_gpu_queue (TuttiNcclComm comm, const TuttiCall *call, const char *input, char *output,
                 TuttiNcclStream stream)
{
  const LibraryCall *own = &(LibraryCall){ comm, call, input, output, stream };
  const size_t bytes = call->count * tutti_dtype_size (call->dtype);
  const TuttiNcclType type = types[call->dtype];

  switch (call->op) {
  case TUTTI_ALLREDUCE:
    return QUEUE (ncclAllReduce, input, output, call->count, type, ops[call->redop]);
  case TUTTI_REDUCE:
    return QUEUE (ncclReduce, input, output, call->count, type, ops[call->redop], call->root);
  case TUTTI_REDUCESCATTER:
    return QUEUE (ncclReduceScatter, input, output, call->count, type, ops[call->redop]);
  case TUTTI_BROADCAST:
    return QUEUE (ncclBroadcast, input, output, bytes, NCCL_ncclInt8, call->root);
  case TUTTI_ALLGATHER:
    return QUEUE (ncclAllGather, input, output, bytes, NCCL_ncclInt8);
  case TUTTI_BARRIER:
    return QUEUE (ncclAllReduce, output, output, 1, NCCL_ncclUint8, NCCL_ncclMax);
  case TUTTI_SCATTER:
  case TUTTI_ALLTOALL:
    return queue_even_blocks (own);
  default:
    return queue_listed_blocks (own);
  }
}
