/* A skewed matrix is never stored: any entry follows from a few numbers a rank, and only the ranks
 * that are asked for get their row and column. */
#include "algos/call/request.h"

#include "base/core/arith.h"
#include "base/core/error.h"

#include <math.h>

/* Weights are integers, so that shares add up exactly. */
enum { HOTTEST_WEIGHT = 1 << 20, DEFAULT_LIKING = 1024 };

typedef struct {
  uint64_t weight;
  int place; /* 0 is the hottest */
} Receiver;

typedef struct {
  uint64_t total_weight;
  uint64_t left_over; /* elements that rounding leaves; the hottest receivers get one each */
} Sender;

struct TuttiCalls {
  TuttiCall call; /* what all ranks have in common */
  uint64_t elements;
  const TuttiCounts *counts;
  uint64_t seed;
  int spread; /* how far a sender's liking for a receiver may differ from the usual */
  Receiver *receivers;
  Sender *senders;
  TuttiBlock *shared; /* allgatherv, reducescatterv */
  TuttiBlock **own;   /* exchanges: each rank's sends, then its receives */
};

static gboolean
has_equal_blocks (TuttiOperator op)
{
  return op == TUTTI_SCATTER || op == TUTTI_ALLGATHER || op == TUTTI_REDUCESCATTER ||
         op == TUTTI_ALLTOALL;
}

uint64_t
tutti_request_granule (TuttiOperator op, TuttiDtype dtype, int n_ranks)
{
  return tutti_dtype_size (dtype) * (has_equal_blocks (op) ? n_ranks : 1);
}

static uint64_t
weight_of (const TuttiCalls *calls, int from, int to)
{
  const uint64_t draw = tutti_mix (calls->seed, (uint64_t) from << 32 | (unsigned) to) >> 32;
  const uint64_t liking = DEFAULT_LIKING - calls->spread + (draw * (2 * calls->spread + 1) >> 32);

  return calls->receivers[to].weight * liking;
}

static uint64_t
count_of (const TuttiCalls *calls, int from, int to)
{
  if (calls->counts != NULL)
    return calls->counts->values[(size_t) from * calls->call.n_ranks + to];

  const Sender *sender = &calls->senders[from];
  return tutti_scale (calls->elements, weight_of (calls, from, to), sender->total_weight) +
         ((uint64_t) calls->receivers[to].place < sender->left_over);
}

static void
draw_receivers (TuttiCalls *calls, double skew)
{
  const int n = calls->call.n_ranks;

  calls->receivers = g_new0 (Receiver, n);
  for (int place = 0; place < n; place++) {
    const int other = (int) (tutti_mix (~calls->seed, place) % (place + 1));
    calls->receivers[place] = calls->receivers[other];
    calls->receivers[other] =
        (Receiver){ llround (HOTTEST_WEIGHT * pow (place + 1, -skew)), place };
  }
}

static void
weigh_senders (TuttiCalls *calls, int n_senders)
{
  calls->senders = g_new0 (Sender, n_senders);
  for (int from = 0; from < n_senders; from++) {
    uint64_t shared_out = 0;
    for (int to = 0; to < calls->call.n_ranks; to++)
      calls->senders[from].total_weight += weight_of (calls, from, to);
    for (int to = 0; to < calls->call.n_ranks; to++)
      shared_out += count_of (calls, from, to);
    calls->senders[from].left_over = calls->elements - shared_out;
  }
}

static gboolean
take_skew (TuttiCalls *calls, const TuttiRequest *request, GError **error)
{
  const int n = calls->call.n_ranks;
  const gboolean matrix = tutti_operator_hides_size (request->op);

  if (!(request->skew >= 0 && request->skew <= TUTTI_MAX_SKEW))
    return tutti_refuse (error, "the skew must lie between 0 and %d", TUTTI_MAX_SKEW);
  if (matrix && n > TUTTI_MAX_MATRIX_RANKS)
    return tutti_refuse (error, "%s is limited to %d ranks a group, and this one has %d",
                         tutti_operator_names[request->op], TUTTI_MAX_MATRIX_RANKS, n);
  if (matrix && request->bytes > TUTTI_MAX_BYTES / n)
    return tutti_refuse (error, "the ranks of one %s may send at most 1 PiB between them",
                         tutti_operator_names[request->op]);
  calls->seed = tutti_mix (0, request->seed);
  calls->spread = matrix ? (int) (DEFAULT_LIKING * MIN (request->skew, 1) / 2) : 0;
  draw_receivers (calls, request->skew);
  weigh_senders (calls, matrix ? n : 1);
  return TRUE;
}

static gboolean
check_counts_shape (const TuttiCounts *counts, TuttiOperator op, int n, GError **error)
{
  const char *name = tutti_operator_names[op];

  if (!tutti_operator_lists_blocks (op))
    return tutti_refuse (error,
                         "%s takes no counts; they are for allgatherv, reducescatterv, alltoallv, "
                         "alltoallvc and sendrecv",
                         name);
  if (tutti_operator_hides_size (op) && (counts->rows != n || counts->columns != n))
    return tutti_refuse (error,
                         "%s on %d ranks needs %d rows of %d counts, a row for each sender, but "
                         "there are %d of %d",
                         name, n, n, n, counts->rows, counts->columns);
  if (!tutti_operator_hides_size (op) &&
      (MIN (counts->rows, counts->columns) != 1 || MAX (counts->rows, counts->columns) != n))
    return tutti_refuse (
        error, "%s on %d ranks needs one row or column of %d counts, but there are %d rows of %d",
        name, n, n, counts->rows, counts->columns);
  return TRUE;
}

static gboolean
take_counts (TuttiCalls *calls, const TuttiCounts *counts, GError **error)
{
  const int n = calls->call.n_ranks, n_senders = tutti_operator_hides_size (calls->call.op) ? n : 1;
  uint64_t room = TUTTI_MAX_BYTES / tutti_dtype_size (calls->call.dtype);

  if (!check_counts_shape (counts, calls->call.op, n, error))
    return FALSE;
  calls->counts = counts;
  calls->elements = 0;
  for (int from = 0; from < n_senders; from++) {
    const uint64_t room_before = room;
    for (int to = 0; to < n; to++) {
      if (count_of (calls, from, to) > room)
        return tutti_refuse (error, "the counts add up to more than the limit of 1 PiB");
      room -= count_of (calls, from, to);
    }
    calls->elements = MAX (calls->elements, room_before - room);
  }
  return TRUE;
}

/* Lays the blocks of @rank's @buffer end to end, one a peer. */
static void
list_blocks (const TuttiCalls *calls, int rank, TuttiBuffer buffer, TuttiBlock *blocks)
{
  uint64_t offset = 0;

  for (int peer = 0; peer < calls->call.n_ranks; peer++) {
    const uint64_t count =
        buffer == TUTTI_INPUT ? count_of (calls, rank, peer) : count_of (calls, peer, rank);
    blocks[peer] = (TuttiBlock){ peer, offset, count };
    offset += count;
  }
}

static gboolean
is_ring (const TuttiCalls *calls)
{
  return calls->call.op == TUTTI_SENDRECV && calls->counts == NULL;
}

static void
prepare_blocks (TuttiCalls *calls)
{
  TuttiCall *call = &calls->call;
  const int n = call->n_ranks;

  if (tutti_operator_hides_size (call->op)) {
    call->n_sends = call->n_recvs = is_ring (calls) ? 1 : n;
    calls->own = g_new0 (TuttiBlock *, n);
    return;
  }
  calls->shared = g_new (TuttiBlock, n);
  list_blocks (calls, 0, TUTTI_INPUT, calls->shared);
  if (call->op == TUTTI_ALLGATHERV) {
    call->recvs = calls->shared;
    call->n_recvs = n;
  } else {
    call->sends = calls->shared;
    call->n_sends = n;
  }
}

static gboolean
take_sizes (TuttiCalls *calls, const TuttiRequest *request, GError **error)
{
  if (request->counts != NULL)
    return take_counts (calls, request->counts, error);
  if (request->op == TUTTI_BARRIER)
    return TRUE;
  if (request->bytes > TUTTI_MAX_BYTES)
    return tutti_refuse (error, "%" G_GUINT64_FORMAT " bytes are past the limit of 1 PiB a buffer",
                         request->bytes);

  const uint64_t granule = tutti_request_granule (request->op, request->dtype, calls->call.n_ranks);
  calls->elements = request->bytes / granule * granule / tutti_dtype_size (request->dtype);
  if (!tutti_operator_lists_blocks (request->op))
    calls->call.count = request->bytes / granule;
  else if (request->op != TUTTI_SENDRECV)
    return take_skew (calls, request, error);
  return TRUE;
}

TuttiCalls *
tutti_calls_new (const TuttiRequest *request, int n_ranks, GError **error)
{
  g_autoptr (TuttiCalls) calls = g_new0 (TuttiCalls, 1);
  const TuttiOperator op = request->op;

  calls->call = (TuttiCall){ .op = op,
                             .dtype = request->dtype,
                             .redop = tutti_operator_reduces (op) ? request->redop : TUTTI_SUM,
                             .n_ranks = n_ranks,
                             .root = tutti_operator_has_root (op) ? request->root : 0,
                             .in_place = request->in_place && op != TUTTI_BARRIER };
  if (!take_sizes (calls, request, error))
    return NULL;
  if (tutti_operator_lists_blocks (op))
    prepare_blocks (calls);

  const TuttiCall first = tutti_calls_get (calls, 0);
  return tutti_call_check (&first, error) ? g_steal_pointer (&calls) : NULL;
}

void
tutti_calls_free (TuttiCalls *calls)
{
  if (calls == NULL)
    return;
  for (int rank = 0; calls->own != NULL && rank < calls->call.n_ranks; rank++)
    g_free (calls->own[rank]);
  g_free (calls->own);
  g_free (calls->shared);
  g_free (calls->senders);
  g_free (calls->receivers);
  g_free (calls);
}

static TuttiBlock *
exchange_blocks (const TuttiCalls *calls, int rank)
{
  const int n = calls->call.n_ranks;
  TuttiBlock *blocks = g_new (TuttiBlock, calls->call.n_sends + calls->call.n_recvs);

  if (is_ring (calls)) {
    blocks[0] = (TuttiBlock){ tutti_mod (rank + 1, n), 0, calls->elements };
    blocks[1] = (TuttiBlock){ tutti_mod (rank - 1, n), 0, calls->elements };
  } else {
    list_blocks (calls, rank, TUTTI_INPUT, blocks);
    list_blocks (calls, rank, TUTTI_OUTPUT, blocks + n);
  }
  return blocks;
}

TuttiCall
tutti_calls_get (const TuttiCalls *calls, int rank)
{
  TuttiCall call = calls->call;

  call.rank = rank;
  if (calls->own == NULL)
    return call;
  if (g_atomic_pointer_get (&calls->own[rank]) == NULL) {
    TuttiBlock *blocks = exchange_blocks (calls, rank);
    if (!g_atomic_pointer_compare_and_exchange (&calls->own[rank], NULL, blocks))
      g_free (blocks);
  }
  call.sends = g_atomic_pointer_get (&calls->own[rank]);
  call.recvs = call.sends + call.n_sends;
  return call;
}

uint64_t
tutti_calls_bytes (const TuttiCalls *calls)
{
  return calls->elements * tutti_dtype_size (calls->call.dtype);
}
