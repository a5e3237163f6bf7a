#include "exec/gpu/queue.h"

#include "base/core/error.h"

#define NO_TYPE ((TuttiGpuType) -1)

static const TuttiGpuType types[TUTTI_N_DTYPES] = {
  [TUTTI_FP32] = TUTTI_GPU_FP32,     [TUTTI_FP16] = TUTTI_GPU_FP16,
  [TUTTI_BF16] = TUTTI_GPU_BF16,     [TUTTI_FP64] = TUTTI_GPU_FP64,
  [TUTTI_INT8] = TUTTI_GPU_INT8,     [TUTTI_INT16] = NO_TYPE,
  [TUTTI_INT32] = TUTTI_GPU_INT32,   [TUTTI_INT64] = TUTTI_GPU_INT64,
  [TUTTI_UINT8] = TUTTI_GPU_UINT8,   [TUTTI_UINT16] = NO_TYPE,
  [TUTTI_UINT32] = TUTTI_GPU_UINT32, [TUTTI_UINT64] = TUTTI_GPU_UINT64,
};

static const TuttiGpuOp ops[TUTTI_N_REDOPS] = {
  [TUTTI_SUM] = TUTTI_GPU_SUM, [TUTTI_PROD] = TUTTI_GPU_PROD, [TUTTI_MIN] = TUTTI_GPU_MIN,
  [TUTTI_MAX] = TUTTI_GPU_MAX, [TUTTI_AVG] = TUTTI_GPU_AVG,
};

gboolean
tutti_gpu_check_call (const TuttiCall *call, GError **error)
{
  const gboolean is_float = call->dtype == TUTTI_FP32 || call->dtype == TUTTI_FP16 ||
                            call->dtype == TUTTI_BF16 || call->dtype == TUTTI_FP64;

  if (types[call->dtype] == NO_TYPE)
    return tutti_refuse (error, "NCCL and RCCL have no %s", tutti_dtype_names[call->dtype]);
  if (call->op == TUTTI_ALLTOALL && call->in_place)
    return tutti_refuse (error, "NCCL and RCCL have no in-place alltoall");
  if (tutti_operator_reduces (call->op) && call->redop == TUTTI_AVG && is_float &&
      (call->n_ranks & (call->n_ranks - 1)) != 0)
    return tutti_refuse (error,
                         "NCCL scales before it sums, so its average of %d ranks is not exact and "
                         "cannot be checked; use sum",
                         call->n_ranks);
  return TRUE;
}

static TuttiGpuStatus
queue_block (TuttiGpuRank rank, const TuttiCall *call, const TuttiBlock *block, gboolean is_sent,
             const char *input, char *output)
{
  const size_t offset = block->offset * tutti_dtype_size (call->dtype);
  const TuttiGpuType type = types[call->dtype];

  if (block->count == 0)
    return TUTTI_GPU_OK;
  if (call->op == TUTTI_ALLGATHERV)
    return tutti_gpu_broadcast (rank, input, output + offset, block->count, type, block->peer);
  if (call->op == TUTTI_REDUCESCATTERV)
    return tutti_gpu_reduce (rank, input + offset, output, block->count, type, ops[call->redop],
                             block->peer);
  return is_sent ? tutti_gpu_send (rank, input + offset, block->count, type, block->peer)
                 : tutti_gpu_recv (rank, output + offset, block->count, type, block->peer);
}

static TuttiGpuStatus
queue_blocks (TuttiGpuRank rank, const TuttiCall *call, const void *input, void *output)
{
  TuttiGpuStatus status = tutti_gpu_group_start ();

  if (status != TUTTI_GPU_OK)
    return status;
  for (int i = 0; i < call->n_sends && status == TUTTI_GPU_OK; i++)
    status = queue_block (rank, call, &call->sends[i], TRUE, input, output);
  for (int i = 0; i < call->n_recvs && status == TUTTI_GPU_OK; i++)
    status = queue_block (rank, call, &call->recvs[i], FALSE, input, output);

  const TuttiGpuStatus ended = tutti_gpu_group_end ();
  return status != TUTTI_GPU_OK ? status : ended;
}

TuttiGpuStatus
tutti_gpu_queue (TuttiGpuRank rank, const TuttiCall *call, const void *input, void *output)
{
  const TuttiGpuType type = types[call->dtype];

  switch (call->op) {
  case TUTTI_ALLREDUCE:
    return tutti_gpu_all_reduce (rank, input, output, call->count, type, ops[call->redop]);
  case TUTTI_REDUCE:
    return tutti_gpu_reduce (rank, input, output, call->count, type, ops[call->redop], call->root);
  case TUTTI_BROADCAST:
    return tutti_gpu_broadcast (rank, input, output, call->count, type, call->root);
  case TUTTI_SCATTER:
    return tutti_gpu_scatter (rank, input, output, call->count, type, call->root);
  case TUTTI_ALLGATHER:
    return tutti_gpu_all_gather (rank, input, output, call->count, type);
  case TUTTI_REDUCESCATTER:
    return tutti_gpu_reduce_scatter (rank, input, output, call->count, type, ops[call->redop]);
  case TUTTI_ALLTOALL:
    return tutti_gpu_all_to_all (rank, input, output, call->count, type);
  case TUTTI_BARRIER:
    return tutti_gpu_all_reduce (rank, output, output, 1, TUTTI_GPU_UINT8, TUTTI_GPU_MAX);
  default:
    return queue_blocks (rank, call, input, output);
  }
}
