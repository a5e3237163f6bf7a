/* The collectives of tutti/gpu.h. Those that only newer libraries have are groups of sends and
 * receives, which is what those libraries make of them too. */
#include "exec/gpu/comms.h"

#define VALUE_OF(ours, name, value) [ours] = (value),
static const TuttiNcclType types[] = { TUTTI_NCCL_TYPE_TABLE (VALUE_OF) };
static const TuttiNcclOp ops[] = { TUTTI_NCCL_OP_TABLE (VALUE_OF) };

static const size_t type_sizes[G_N_ELEMENTS (types)] = { 1, 1, 4, 4, 8, 8, 2, 2, 4, 8 };

#define NO_PEER 0
#define NO_OP TUTTI_GPU_SUM

static gboolean
is_valid (TuttiGpuRank rank, TuttiGpuType type, TuttiGpuOp op, int peer)
{
  const int n = rank.comms != NULL ? rank.comms->n_devices : 0;

  if (rank.comms == NULL)
    tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "the communicators are NULL");
  else if (rank.rank < 0 || rank.rank >= n || peer < 0 || peer >= n)
    tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "rank %d is not among the %d GPUs",
                    rank.rank < 0 || rank.rank >= n ? rank.rank : peer, n);
  else if ((size_t) type >= G_N_ELEMENTS (types) || (size_t) op >= G_N_ELEMENTS (ops))
    tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "unknown data type %d or reduction %d", type, op);
  else
    return TRUE;
  return FALSE;
}

/* The communicators that this thread's open group has used; NULL outside a group. */
static _Thread_local GPtrArray *grouped;
static _Thread_local int group_depth;

static TuttiGpuStatus
finish (const char *function, TuttiNcclResult result, TuttiNcclComm comm)
{
  if (grouped == NULL)
    return tutti_nccl_finish (function, result, &comm, 1, TUTTI_NCCL_PATIENCE);
  if (!g_ptr_array_find (grouped, comm, NULL))
    g_ptr_array_add (grouped, comm);
  return tutti_nccl_status (function, result);
}

/* Calls @function with the arguments, and then the rank's communicator and stream. */
#define QUEUE(function, op, peer, ...)                                                             \
  (!is_valid (rank, type, op, peer) ? TUTTI_GPU_INVALID_ARGUMENT                                   \
   : tutti_nccl ()->function == NULL                                                               \
       ? tutti_nccl_lacks (#function)                                                              \
       : finish (#function,                                                                        \
                 tutti_nccl ()->function (__VA_ARGS__, rank.comms->comms[rank.rank], rank.stream), \
                 rank.comms->comms[rank.rank]))

TuttiGpuStatus
tutti_gpu_all_reduce (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type, TuttiGpuOp op)
{
  return QUEUE (ncclAllReduce, op, NO_PEER, input, output, count, types[type], ops[op]);
}

TuttiGpuStatus
tutti_gpu_reduce (TuttiGpuRank rank, const void *input, void *output, size_t count,
                  TuttiGpuType type, TuttiGpuOp op, int root)
{
  return QUEUE (ncclReduce, op, root, input, output, count, types[type], ops[op], root);
}

TuttiGpuStatus
tutti_gpu_reduce_scatter (TuttiGpuRank rank, const void *input, void *output, size_t count,
                          TuttiGpuType type, TuttiGpuOp op)
{
  return QUEUE (ncclReduceScatter, op, NO_PEER, input, output, count, types[type], ops[op]);
}

TuttiGpuStatus
tutti_gpu_all_gather (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type)
{
  return QUEUE (ncclAllGather, NO_OP, NO_PEER, input, output, count, types[type]);
}

TuttiGpuStatus
tutti_gpu_broadcast (TuttiGpuRank rank, const void *input, void *output, size_t count,
                     TuttiGpuType type, int root)
{
  return QUEUE (ncclBroadcast, NO_OP, root, input, output, count, types[type], root);
}

TuttiGpuStatus
tutti_gpu_send (TuttiGpuRank rank, const void *input, size_t count, TuttiGpuType type, int peer)
{
  return QUEUE (ncclSend, NO_OP, peer, input, count, types[type], peer);
}

TuttiGpuStatus
tutti_gpu_recv (TuttiGpuRank rank, void *output, size_t count, TuttiGpuType type, int peer)
{
  return QUEUE (ncclRecv, NO_OP, peer, output, count, types[type], peer);
}

TuttiGpuStatus
tutti_gpu_group_start (void)
{
  const TuttiGpuStatus status = TUTTI_NCCL_CALL (ncclGroupStart, );

  if (status == TUTTI_GPU_OK && group_depth++ == 0)
    grouped = g_ptr_array_new ();
  return status;
}

TuttiGpuStatus
tutti_gpu_group_end (void)
{
  if (group_depth == 0 || --group_depth > 0)
    return TUTTI_NCCL_CALL (ncclGroupEnd, );

  g_autoptr (GPtrArray) comms = g_steal_pointer (&grouped);
  if (tutti_nccl ()->ncclGroupEnd == NULL)
    return tutti_nccl_lacks ("ncclGroupEnd");
  return tutti_nccl_finish ("ncclGroupEnd", tutti_nccl ()->ncclGroupEnd (), comms->pdata,
                            (int) comms->len, TUTTI_NCCL_PATIENCE);
}

TuttiGpuStatus
tutti_gpu_check (TuttiGpuRank rank)
{
  TuttiNcclResult pending = 0;

  if (!is_valid (rank, TUTTI_GPU_INT8, NO_OP, NO_PEER))
    return TUTTI_GPU_INVALID_ARGUMENT;

  const TuttiGpuStatus status =
      TUTTI_NCCL_CALL (ncclCommGetAsyncError, rank.comms->comms[rank.rank], &pending);
  return status != TUTTI_GPU_OK ? status : tutti_nccl_status ("a queued call", pending);
}

#define EVERYONE (-1)

/* Every rank of @senders sends to every rank of @receivers. A buffer has a block for each rank that
 * it deals with. */
static TuttiGpuStatus
exchange (TuttiGpuRank rank, const void *input, void *output, size_t count, TuttiGpuType type,
          int senders, int receivers)
{
  const gboolean sends = senders == EVERYONE || senders == rank.rank,
                 receives = receivers == EVERYONE || receivers == rank.rank;
  const size_t bytes = count * type_sizes[type];
  TuttiGpuStatus status = tutti_gpu_group_start ();

  if (status != TUTTI_GPU_OK)
    return status;
  for (int peer = 0; peer < rank.comms->n_devices && count > 0 && status == TUTTI_GPU_OK; peer++) {
    if (sends && (receivers == EVERYONE || receivers == peer))
      status =
          tutti_gpu_send (rank, (const char *) input + (receivers == EVERYONE ? peer * bytes : 0),
                          count, type, peer);
    if (status == TUTTI_GPU_OK && receives && (senders == EVERYONE || senders == peer))
      status = tutti_gpu_recv (rank, (char *) output + (senders == EVERYONE ? peer * bytes : 0),
                               count, type, peer);
  }

  const TuttiGpuStatus ended = tutti_gpu_group_end ();
  return status != TUTTI_GPU_OK ? status : ended;
}

TuttiGpuStatus
tutti_gpu_all_to_all (TuttiGpuRank rank, const void *input, void *output, size_t count,
                      TuttiGpuType type)
{
  if (input == output && count > 0)
    return tutti_gpu_fail (TUTTI_GPU_INVALID_ARGUMENT, "all-to-all on GPUs has no in-place form");
  return is_valid (rank, type, NO_OP, NO_PEER)
             ? exchange (rank, input, output, count, type, EVERYONE, EVERYONE)
             : TUTTI_GPU_INVALID_ARGUMENT;
}

TuttiGpuStatus
tutti_gpu_gather (TuttiGpuRank rank, const void *input, void *output, size_t count,
                  TuttiGpuType type, int root)
{
  return is_valid (rank, type, NO_OP, root)
             ? exchange (rank, input, output, count, type, EVERYONE, root)
             : TUTTI_GPU_INVALID_ARGUMENT;
}

TuttiGpuStatus
tutti_gpu_scatter (TuttiGpuRank rank, const void *input, void *output, size_t count,
                   TuttiGpuType type, int root)
{
  return is_valid (rank, type, NO_OP, root)
             ? exchange (rank, input, output, count, type, root, EVERYONE)
             : TUTTI_GPU_INVALID_ARGUMENT;
}
