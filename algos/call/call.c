#include "algos/call/call.h"

#include "base/core/error.h"

#include <stdlib.h>

const char *const tutti_operator_names[] = {
  "allreduce",  "reduce",        "broadcast",      "scatter",  "allgather",
  "allgatherv", "reducescatter", "reducescatterv", "alltoall", "alltoallv",
  "alltoallvc", "sendrecv",      "barrier",        NULL
};

const char *const tutti_buffer_names[] = { "input", "output", "scratch", NULL };

gboolean
tutti_operator_reduces (TuttiOperator op)
{
  return op == TUTTI_ALLREDUCE || op == TUTTI_REDUCE || op == TUTTI_REDUCESCATTER ||
         op == TUTTI_REDUCESCATTERV;
}

gboolean
tutti_operator_has_root (TuttiOperator op)
{
  return op == TUTTI_REDUCE || op == TUTTI_BROADCAST || op == TUTTI_SCATTER;
}

gboolean
tutti_operator_lists_blocks (TuttiOperator op)
{
  return op == TUTTI_ALLGATHERV || op == TUTTI_REDUCESCATTERV || op == TUTTI_ALLTOALLV ||
         op == TUTTI_ALLTOALLVC || op == TUTTI_SENDRECV;
}

static gboolean
is_whole_vector (TuttiOperator op)
{
  return op == TUTTI_ALLREDUCE || op == TUTTI_REDUCE || op == TUTTI_BROADCAST;
}

double
tutti_operator_bus_factor (TuttiOperator op, int n_ranks)
{
  const double others = (double) (n_ranks - 1) / n_ranks;

  if (op == TUTTI_ALLREDUCE)
    return 2 * others;
  return is_whole_vector (op) || op == TUTTI_SENDRECV ? 1 : others;
}

static uint64_t
blocks_extent (const TuttiBlock *blocks, int n_blocks)
{
  uint64_t extent = 0;

  for (int i = 0; i < n_blocks; i++)
    if (blocks[i].count > 0)
      extent = MAX (extent, blocks[i].offset + blocks[i].count);
  return extent;
}

static uint64_t
blocks_total (const TuttiBlock *blocks, int n_blocks)
{
  uint64_t total = 0;

  for (int i = 0; i < n_blocks; i++)
    total += blocks[i].count;
  return total;
}

uint64_t
tutti_call_extent (const TuttiCall *call, TuttiBuffer buffer)
{
  const uint64_t one = call->count, all = call->count * call->n_ranks;
  const gboolean input = buffer == TUTTI_INPUT, is_root = call->rank == call->root;

  switch (call->op) {
  case TUTTI_ALLREDUCE:
    return one;
  case TUTTI_REDUCE:
    return input || is_root ? one : 0;
  case TUTTI_BROADCAST:
    return !input || is_root ? one : 0;
  case TUTTI_SCATTER:
    return input ? all * is_root : one;
  case TUTTI_ALLGATHER:
    return input ? one : all;
  case TUTTI_REDUCESCATTER:
    return input ? all : one;
  case TUTTI_ALLTOALL:
    return all;
  case TUTTI_ALLGATHERV:
    return input ? call->recvs[call->rank].count : blocks_extent (call->recvs, call->n_recvs);
  case TUTTI_REDUCESCATTERV:
    return input ? blocks_extent (call->sends, call->n_sends) : call->sends[call->rank].count;
  case TUTTI_BARRIER:
    return 0;
  default:
    return input ? blocks_extent (call->sends, call->n_sends)
                 : blocks_extent (call->recvs, call->n_recvs);
  }
}

TuttiBlock
tutti_call_block (const TuttiCall *call, TuttiBuffer buffer, int peer)
{
  if (tutti_operator_lists_blocks (call->op))
    return buffer == TUTTI_INPUT ? call->sends[peer] : call->recvs[peer];
  return (TuttiBlock){ peer, peer * call->count, call->count };
}

TuttiAlias
tutti_call_alias (const TuttiCall *call)
{
  const TuttiAlias none = { TUTTI_INPUT, TUTTI_INPUT, 0 };
  const TuttiAlias same = { TUTTI_OUTPUT, TUTTI_INPUT, 0 };

  if (!call->in_place)
    return none;
  switch (call->op) {
  case TUTTI_BROADCAST:
    return (TuttiAlias){ TUTTI_INPUT, TUTTI_OUTPUT, 0 };
  case TUTTI_ALLGATHER:
  case TUTTI_ALLGATHERV:
    return (TuttiAlias){ TUTTI_INPUT, TUTTI_OUTPUT,
                         tutti_call_block (call, TUTTI_OUTPUT, call->rank).offset };
  case TUTTI_SCATTER:
    if (call->rank != call->root)
      return none;
    G_GNUC_FALLTHROUGH;
  case TUTTI_REDUCESCATTER:
  case TUTTI_REDUCESCATTERV:
    return (TuttiAlias){ TUTTI_OUTPUT, TUTTI_INPUT,
                         tutti_call_block (call, TUTTI_INPUT, call->rank).offset };
  default:
    return same;
  }
}

uint64_t
tutti_call_length (const TuttiCall *call)
{
  uint64_t longest = 0;

  if (!tutti_operator_lists_blocks (call->op))
    return call->op == TUTTI_BARRIER ? 0 : call->count;
  for (int i = 0; i < call->n_sends; i++)
    longest = MAX (longest, call->sends[i].count);
  for (int i = 0; i < call->n_recvs; i++)
    longest = MAX (longest, call->recvs[i].count);
  return longest;
}

int
tutti_call_blocks_a_loop (const TuttiCall *call)
{
  return is_whole_vector (call->op) || call->op == TUTTI_SENDRECV ? 1 : call->n_ranks;
}

uint64_t
tutti_call_bytes (const TuttiCall *call)
{
  const size_t size = tutti_dtype_size (call->dtype);

  if (tutti_operator_lists_blocks (call->op)) {
    const uint64_t sent = blocks_total (call->sends, call->n_sends);
    const uint64_t received = blocks_total (call->recvs, call->n_recvs);
    return size * MAX (sent, received);
  }
  if (call->op == TUTTI_BARRIER)
    return 0;
  return size * call->count * (is_whole_vector (call->op) ? 1 : call->n_ranks);
}

static gboolean
check_blocks (const TuttiCall *call, const TuttiBlock *blocks, int n_blocks, GError **error)
{
  const uint64_t limit = TUTTI_MAX_BYTES / tutti_dtype_size (call->dtype);
  uint64_t total = 0;

  for (int i = 0; i < n_blocks; i++) {
    if (blocks[i].peer < 0 || blocks[i].peer >= call->n_ranks)
      return tutti_refuse (error, "peer %d is not among the %d ranks", blocks[i].peer,
                           call->n_ranks);
    if (blocks[i].count > limit - total || blocks[i].offset > limit - blocks[i].count)
      return tutti_refuse (error, "the block of rank %d ends past the limit of 1 PiB a buffer",
                           blocks[i].peer);
    total += blocks[i].count;
  }
  return TRUE;
}

static int
compare_offsets (const void *a, const void *b)
{
  const TuttiBlock *left = a, *right = b;
  return (left->offset > right->offset) - (left->offset < right->offset);
}

static gboolean
check_outputs_apart (const TuttiCall *call, GError **error)
{
  if (call->n_recvs < 2)
    return TRUE;

  g_autofree TuttiBlock *sorted = g_memdup2 (call->recvs, call->n_recvs * sizeof *sorted);
  const TuttiBlock *previous = NULL;
  qsort (sorted, call->n_recvs, sizeof *sorted, compare_offsets);
  for (const TuttiBlock *block = sorted; block < sorted + call->n_recvs; block++) {
    if (block->count == 0)
      continue;
    if (previous != NULL && previous->offset + previous->count > block->offset)
      return tutti_refuse (error, "the blocks from ranks %d and %d overlap in the output",
                           previous->peer, block->peer);
    previous = block;
  }
  return TRUE;
}

/* Returns: the count of the next non-empty block of @rank, or 0. */
static uint64_t
next_own_count (const TuttiBlock *blocks, int n_blocks, int rank, int *index)
{
  while (*index < n_blocks) {
    const TuttiBlock *block = &blocks[(*index)++];
    if (block->peer == rank && block->count > 0)
      return block->count;
  }
  return 0;
}

static gboolean
check_sends_to_self (const TuttiCall *call, GError **error)
{
  for (int send = 0, recv = 0;;) {
    const uint64_t sent = next_own_count (call->sends, call->n_sends, call->rank, &send);
    const uint64_t received = next_own_count (call->recvs, call->n_recvs, call->rank, &recv);
    if (sent != received)
      return tutti_refuse (error,
                           "rank %d sends %" G_GUINT64_FORMAT " elements to itself but receives "
                           "%" G_GUINT64_FORMAT
                           "; a send to oneself needs its receive in the same batch",
                           call->rank, sent, received);
    if (sent == 0)
      return TRUE;
  }
}

gboolean
tutti_call_check (const TuttiCall *call, GError **error)
{
  const uint64_t blocks = is_whole_vector (call->op) ? 1 : call->n_ranks;
  const gboolean exchanges = tutti_operator_hides_size (call->op);

  if (tutti_operator_has_root (call->op) && (call->root < 0 || call->root >= call->n_ranks))
    return tutti_refuse (error, "root %d is not among the ranks 0 to %d", call->root,
                         call->n_ranks - 1);
  if (call->count > TUTTI_MAX_BYTES / tutti_dtype_size (call->dtype) / blocks)
    return tutti_refuse (
        error, "a count of %" G_GUINT64_FORMAT " is past the limit of 1 PiB a buffer", call->count);
  if (call->in_place && exchanges)
    return tutti_refuse (error, "%s has no in-place form; give it separate buffers",
                         tutti_operator_names[call->op]);
  return check_blocks (call, call->sends, call->n_sends, error) &&
         check_blocks (call, call->recvs, call->n_recvs, error) &&
         check_outputs_apart (call, error) && (!exchanges || check_sends_to_self (call, error));
}

char *
tutti_operators_describe (unsigned operators)
{
  GString *text = g_string_new (NULL);

  for (int op = 0; op < TUTTI_N_OPERATORS; op++)
    if (operators & TUTTI_OPERATOR_BIT (op))
      g_string_append_printf (text, "%s%s", text->len > 0 ? ", " : "", tutti_operator_names[op]);
  return g_string_free (text, FALSE);
}

gboolean
tutti_operator_hides_size (TuttiOperator op)
{
  return op == TUTTI_ALLTOALLV || op == TUTTI_ALLTOALLVC || op == TUTTI_SENDRECV;
}
