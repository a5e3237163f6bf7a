/* The calls of tutti/gpu.h that move data. Those that only newer libraries have, or none, are
 * handed on as tutti's own calls. */
#include "exec/api/gpu/private.h"

#define VALUE_OF(ours, name, value) [ours] = (value),
static const TuttiNcclType types[] = { TUTTI_NCCL_TYPE_TABLE (VALUE_OF) };
static const TuttiNcclOp ops[] = { TUTTI_NCCL_OP_TABLE (VALUE_OF) };

#define NO_PEER 0
#define NO_OP TUTTI_GPU_SUM

#define REFUSE(...) tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, __VA_ARGS__)

static TuttiGpuStatus
check_arguments (TuttiGpuRank rank, TuttiGpuType type, TuttiGpuOp op, int peer)
{
  const TuttiGpuComms *comms = rank.comms;

  if (comms == NULL)
    return REFUSE ("the communicators are NULL");
  if (rank.rank < comms->first_rank || rank.rank >= comms->first_rank + comms->n_devices)
    return REFUSE ("rank %d is not among this process's ranks %d to %d", rank.rank,
                   comms->first_rank, comms->first_rank + comms->n_devices - 1);
  if (peer < 0 || peer >= comms->n_ranks)
    return REFUSE ("rank %d is not among the %d GPUs", peer, comms->n_ranks);
  if ((size_t) type >= G_N_ELEMENTS (types) || (size_t) op >= G_N_ELEMENTS (ops))
    return REFUSE ("unknown data type %d or reduction %d", type, op);
  return comms->is_aborted
             ? tutti_gpu_fail (TUTTI_GPU_INVALID_USAGE, "the communicators were aborted")
             : TUTTI_GPU_OK;
}

static TuttiGpuStatus
submit (TuttiGpuRank rank, TuttiShimFunction function, const void *input, void *output,
        size_t count, TuttiGpuType type, TuttiGpuOp op, int peer)
{
  const TuttiGpuStatus status = check_arguments (rank, type, op, peer);

  if (status != TUTTI_GPU_OK)
    return status;
  return tutti_gpu_submit (
      rank, (TuttiShimCall){ function, input, output, count, types[type], ops[op], .peer = peer });
}

#define SUBMIT(name, function, input, output, op, peer)                                            \
  (tutti_nccl ()->name == NULL && rank.comms != NULL                                               \
       ? tutti_nccl_lacks (#name)                                                                  \
       : submit (rank, TUTTI_SHIM_##function, input, output, count, type, op, peer))

TuttiGpuStatus
tutti_gpu_all_reduce (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type, TuttiGpuOp op)
{
  return SUBMIT (ncclAllReduce, ALLREDUCE, input, output, op, NO_PEER);
}

TuttiGpuStatus
tutti_gpu_reduce (TuttiGpuRank rank, const void *input, void *output, size_t count,
                  TuttiGpuType type, TuttiGpuOp op, int root)
{
  return SUBMIT (ncclReduce, REDUCE, input, output, op, root);
}

TuttiGpuStatus
tutti_gpu_reduce_scatter (TuttiGpuRank rank, const void *input, void *output, size_t count,
                          TuttiGpuType type, TuttiGpuOp op)
{
  return SUBMIT (ncclReduceScatter, REDUCESCATTER, input, output, op, NO_PEER);
}

TuttiGpuStatus
tutti_gpu_all_gather (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type)
{
  return SUBMIT (ncclAllGather, ALLGATHER, input, output, NO_OP, NO_PEER);
}

TuttiGpuStatus
tutti_gpu_broadcast (TuttiGpuRank rank, const void *input, void *output, size_t count,
                     TuttiGpuType type, int root)
{
  return SUBMIT (ncclBroadcast, BROADCAST, input, output, NO_OP, root);
}

TuttiGpuStatus
tutti_gpu_send (TuttiGpuRank rank, const void *input, size_t count, TuttiGpuType type, int peer)
{
  return SUBMIT (ncclSend, SEND, input, NULL, NO_OP, peer);
}

TuttiGpuStatus
tutti_gpu_recv (TuttiGpuRank rank, void *output, size_t count, TuttiGpuType type, int peer)
{
  return SUBMIT (ncclRecv, RECV, NULL, output, NO_OP, peer);
}

TuttiGpuStatus
tutti_gpu_check (TuttiGpuRank rank)
{
  TuttiGpuStatus status = check_arguments (rank, TUTTI_GPU_INT8, NO_OP, NO_PEER);
  TuttiNcclResult pending = 0;

  if (status == TUTTI_GPU_OK)
    status = TUTTI_NCCL_CALL (ncclCommGetAsyncError,
                              rank.comms->handles[rank.rank - rank.comms->first_rank], &pending);
  return status != TUTTI_GPU_OK ? status : tutti_nccl_status ("a queued call", pending);
}

TuttiGpuStatus
tutti_gpu_gather (TuttiGpuRank rank, const void *input, void *output, size_t count,
                  TuttiGpuType type, int root)
{
  TuttiGpuStatus status = check_arguments (rank, type, NO_OP, root);

  if (status != TUTTI_GPU_OK || count == 0 || (status = tutti_gpu_group_start ()) != TUTTI_GPU_OK)
    return status;

  const size_t bytes = count * tutti_dtype_size (tutti_shim_dtype (types[type]));
  status = tutti_gpu_send (rank, input, count, type, root);
  for (int peer = 0; rank.rank == root && peer < rank.comms->n_ranks && status == TUTTI_GPU_OK;
       peer++)
    status = tutti_gpu_recv (rank, (char *) output + peer * bytes, count, type, peer);

  const TuttiGpuStatus ended = tutti_gpu_group_end ();
  return status != TUTTI_GPU_OK ? status : ended;
}

/* Completes @call, whose arguments have been checked. */
static TuttiGpuStatus
submit_whole (TuttiGpuRank rank, TuttiCall call, const void *input, void *output, TuttiGpuType type)
{
  g_autoptr (GError) error = NULL;

  call.dtype = tutti_shim_dtype (types[type]);
  call.rank = rank.rank;
  call.n_ranks = rank.comms->n_ranks;
  if (!tutti_call_check (&call, &error))
    return REFUSE ("%s", error->message);
  /* A rank with no block of its own may still have to pass on those of others. */
  return tutti_gpu_submit (
      rank, (TuttiShimCall){ .input = input,
                             .output = output,
                             .count = tutti_operator_lists_blocks (call.op) ? 1 : call.count,
                             .whole = &call });
}

TuttiGpuStatus
tutti_gpu_all_to_all (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type)
{
  const TuttiGpuStatus status = check_arguments (rank, type, NO_OP, NO_PEER);

  if (input == output && count > 0)
    return REFUSE ("all-to-all on GPUs has no in-place form");
  return status != TUTTI_GPU_OK ? status
                                : submit_whole (rank, (TuttiCall){ TUTTI_ALLTOALL, .count = count },
                                                input, output, type);
}

TuttiGpuStatus
tutti_gpu_scatter (TuttiGpuRank rank, const void *input, void *output, size_t count,
                   TuttiGpuType type, int root)
{
  const TuttiGpuStatus status = check_arguments (rank, type, NO_OP, root);

  return status != TUTTI_GPU_OK
             ? status
             : submit_whole (rank, (TuttiCall){ TUTTI_SCATTER, .root = root, .count = count },
                             input, output, type);
}

static TuttiBlock *
list_blocks (const size_t *counts, const size_t *offsets, int n_ranks)
{
  TuttiBlock *blocks = g_new (TuttiBlock, n_ranks);

  for (int peer = 0; peer < n_ranks; peer++)
    blocks[peer] = (TuttiBlock){ peer, offsets[peer], counts[peer] };
  return blocks;
}

TuttiGpuStatus
tutti_gpu_all_gather_v (TuttiGpuRank rank, const void *input, void *output, const size_t *counts,
                        const size_t *offsets, TuttiGpuType type)
{
  const TuttiGpuStatus status = check_arguments (rank, type, NO_OP, NO_PEER);

  if (status != TUTTI_GPU_OK)
    return status;
  if (counts == NULL || offsets == NULL)
    return REFUSE ("the counts or the offsets are NULL");

  const int n = rank.comms->n_ranks;
  g_autofree TuttiBlock *recvs = list_blocks (counts, offsets, n);
  return submit_whole (rank, (TuttiCall){ TUTTI_ALLGATHERV, .recvs = recvs, .n_recvs = n }, input,
                       output, type);
}

TuttiGpuStatus
tutti_gpu_all_to_all_v (TuttiGpuRank rank, const void *input, const size_t *input_counts,
                        const size_t *input_offsets, void *output, const size_t *output_counts,
                        const size_t *output_offsets, TuttiGpuType type)
{
  const TuttiGpuStatus status = check_arguments (rank, type, NO_OP, NO_PEER);

  if (status != TUTTI_GPU_OK)
    return status;
  if (input_counts == NULL || input_offsets == NULL || output_counts == NULL ||
      output_offsets == NULL)
    return REFUSE ("the counts or the offsets are NULL");

  const int n = rank.comms->n_ranks;
  g_autofree TuttiBlock *sends = list_blocks (input_counts, input_offsets, n);
  g_autofree TuttiBlock *recvs = list_blocks (output_counts, output_offsets, n);
  return submit_whole (rank, (TuttiCall){ TUTTI_ALLTOALLV, .sends = sends, recvs, n, n }, input,
                       output, type);
}
