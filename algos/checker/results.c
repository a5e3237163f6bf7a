#include "algos/checker/results.h"

#include "algos/checker/proof.h"
#include "base/core/error.h"
#include "base/core/list.h"

typedef struct {
  const TuttiValues *values;
  TuttiSchedule *const *schedules;
  int n_ranks;
  unsigned required, guarantees;
  TuttiOpSite place; /* the element being looked at */
  const TuttiTerm *first_sum;
  gboolean *seen;                  /* by rank */
  TUTTI_LIST (TuttiSegment) stack; /* the parts of a sum that are still to be looked at */
  GError **error;
} Judge;

/* Sets "rank R: buffer[N] " and then the text, for the element being looked at, and is FALSE. */
#define blame(judge, format, ...)                                                                  \
  tutti_fail ((judge)->error, TUTTI_ERROR_FAULTY, "rank %d: %s[%" PRIu64 "] " format,              \
              (judge)->place.rank, tutti_buffer_names[(judge)->place.buffer],                      \
              (judge)->place.offset, ##__VA_ARGS__)

static const TuttiCall *
call_of (const Judge *judge, int rank)
{
  return tutti_schedule_call (judge->schedules[rank]);
}

static gboolean
look_at (Judge *judge, int rank, uint64_t offset, uint64_t length, TuttiSegment *segment)
{
  const TuttiPiece piece =
      tutti_locate (call_of (judge, rank), (TuttiPiece){ TUTTI_OUTPUT, offset, length });

  judge->place = (TuttiOpSite){ rank, piece.buffer, piece.offset };
  *segment = tutti_values_get (judge->values, judge->place, length);
  return segment->term != NULL || blame (judge, "gets no result");
}

/* The output of @rank should hold @block, from @input_offset of its peer's input. */
static gboolean
check_copy (Judge *judge, int rank, TuttiBlock block, uint64_t input_offset)
{
  TuttiSegment held;

  for (uint64_t done = 0; done < block.count; done += held.length) {
    if (!look_at (judge, rank, block.offset + done, block.count - done, &held))
      return FALSE;
    if (held.term->kind != TUTTI_TERM_INPUT || held.term->rank != block.peer ||
        held.offset != input_offset + done)
      return blame (
          judge, "should be input[%" PRIu64 "] of rank %d, but is %sinput[%" PRIu64 "] of rank %d",
          input_offset + done, block.peer,
          held.term->kind != TUTTI_TERM_INPUT ? "computed from " : "", held.offset,
          held.term->rank);
  }
  return TRUE;
}

static gboolean
scatters_sums (const TuttiCall *call)
{
  return call->op == TUTTI_REDUCESCATTER || call->op == TUTTI_REDUCESCATTERV;
}

/* @addend is part of the sum in output[@index]. */
static gboolean
check_addend (Judge *judge, TuttiSegment addend, uint64_t index)
{
  const TuttiCall *call = call_of (judge, addend.term->rank);

  if (scatters_sums (call))
    index += tutti_call_block (call, TUTTI_INPUT, judge->place.rank).offset;
  return addend.offset == index ||
         blame (judge, "takes input[%" PRIu64 "] of rank %d instead of its input[%" PRIu64 "]",
                addend.offset, addend.term->rank, index);
}

static gboolean
check_addends (Judge *judge, TuttiSegment sum, uint64_t index)
{
  memset (judge->seen, 0, judge->n_ranks * sizeof *judge->seen);
  *tutti_list_push (judge->stack) = sum;
  while (judge->stack.length > 0) {
    const TuttiSegment part = judge->stack.items[--judge->stack.length];
    const TuttiTerm *term = part.term;

    if (term->kind == TUTTI_TERM_QUOTIENT)
      return blame (judge, "is divided %s",
                    call_of (judge, 0)->redop != TUTTI_AVG ? "but is no average"
                    : term == sum.term                     ? "twice"
                                                           : "before its sum is complete");
    if (term->kind != TUTTI_TERM_INPUT) {
      *tutti_list_push (judge->stack) = (TuttiSegment){ term->right, part.offset + term->shift, 1 };
      *tutti_list_push (judge->stack) = (TuttiSegment){ term->left, part.offset, 1 };
      continue;
    }
    if (!check_addend (judge, part, index))
      return FALSE;
    if (judge->seen[term->rank])
      return blame (judge, "has the contribution of rank %d twice", term->rank);
    judge->seen[term->rank] = TRUE;
  }
  for (int rank = 0; rank < judge->n_ranks; rank++)
    if (!judge->seen[rank])
      return blame (judge, "lacks the contribution of rank %d", rank);
  return TRUE;
}

static gboolean
withdraw (Judge *judge, TuttiGuarantee guarantee, const char *why)
{
  judge->guarantees &= ~guarantee;
  return !(judge->required & guarantee) || blame (judge, "%s", why);
}

/* @sum has every rank once. */
static gboolean
check_rank_order (Judge *judge, const TuttiTerm *sum)
{
  if (judge->first_sum == NULL)
    judge->first_sum = sum;

  const TuttiTerm *model = judge->first_sum;
  for (int rank = judge->n_ranks - 1; rank > 0 && judge->guarantees & TUTTI_RANK_ORDER; rank--) {
    if (sum->right->kind != TUTTI_TERM_INPUT || sum->right->rank != rank)
      return withdraw (judge, TUTTI_RANK_ORDER, "is not reduced in rank order");
    if (sum->kind != model->kind)
      return withdraw (judge, TUTTI_RANK_ORDER, "is rounded at other places than other elements");
    sum = sum->left;
    model = model->left;
  }
  return TRUE;
}

static gboolean
check_sum (Judge *judge, TuttiSegment held, uint64_t index)
{
  const TuttiCall *call = call_of (judge, judge->place.rank);
  const gboolean averages = call->redop == TUTTI_AVG;
  const gboolean divided = averages && held.term->kind == TUTTI_TERM_QUOTIENT;
  const int mark = scatters_sums (call) ? 1 + call->rank : 1;

  if (divided)
    held.term = held.term->left;
  /* A term that was right once is right wherever its leftmost element is. */
  if (held.term->proved_for == mark
          ? !check_addend (judge, held, index)
          : !check_addends (judge, held, index) || !check_rank_order (judge, held.term))
    return FALSE;
  held.term->proved_for = mark;
  if (averages && !divided && judge->n_ranks > 1)
    return blame (judge, "is an average but is never divided");
  return TRUE;
}

static gboolean
check_sums (Judge *judge, int rank)
{
  const TuttiCall *call = call_of (judge, rank);
  const uint64_t count = tutti_call_extent (call, TUTTI_OUTPUT);
  TuttiSegment held, first;

  for (uint64_t index = 0; index < count; index += first.length) {
    if (!look_at (judge, call->op == TUTTI_ALLREDUCE ? 0 : rank, index, count - index, &first) ||
        !look_at (judge, rank, index, first.length, &held) || !check_sum (judge, held, index))
      return FALSE;
    if (held.term != first.term &&
        !withdraw (judge, TUTTI_SAME_BITS,
                   "is reduced in another order than on rank 0, so that their bits may differ"))
      return FALSE;
    first.length = held.length;
  }
  return TRUE;
}

static gboolean
check_output (Judge *judge, int rank)
{
  const TuttiCall *call = call_of (judge, rank);
  const gboolean gathers = call->op == TUTTI_ALLGATHER || call->op == TUTTI_ALLGATHERV;

  if (tutti_operator_reduces (call->op))
    return check_sums (judge, rank);
  if (tutti_operator_has_root (call->op))
    return check_copy (judge, rank, (TuttiBlock){ call->root, 0, call->count },
                       call->op == TUTTI_SCATTER ? rank * call->count : 0);
  for (int peer = 0; peer < judge->n_ranks && call->op != TUTTI_BARRIER; peer++) {
    const TuttiCall *sender = call_of (judge, peer);
    const TuttiBlock received = tutti_call_block (call, TUTTI_OUTPUT, peer);
    const TuttiBlock sent = gathers
                                ? (TuttiBlock){ rank, 0, tutti_call_extent (sender, TUTTI_INPUT) }
                                : tutti_call_block (sender, TUTTI_INPUT, rank);
    if (sent.count != received.count)
      return tutti_refuse (judge->error,
                           "rank %d sends %" PRIu64 " elements to rank %d, which expects %" PRIu64,
                           peer, sent.count, rank, received.count);
    if (!check_copy (judge, rank, received, sent.offset))
      return FALSE;
  }
  return TRUE;
}

/* One end of a message of a batch. */
typedef struct {
  int from, to;
  const TuttiBlock *block;
} Origin;

static int
compare_ends (gconstpointer a, gconstpointer b)
{
  const Origin *x = a, *y = b;

  if (x->to != y->to || x->from != y->from)
    return x->to != y->to ? x->to - y->to : x->from - y->from;
  return (x->block > y->block) - (x->block < y->block);
}

static GArray *
sorted_ends (const Judge *judge, gboolean sending)
{
  GArray *ends = g_array_new (FALSE, FALSE, sizeof (Origin));

  for (int rank = 0; rank < judge->n_ranks; rank++) {
    const TuttiCall *call = call_of (judge, rank);
    for (int i = 0; i < (sending ? call->n_sends : call->n_recvs); i++) {
      const Origin end = sending ? (Origin){ rank, call->sends[i].peer, &call->sends[i] }
                                 : (Origin){ call->recvs[i].peer, rank, &call->recvs[i] };
      if (end.block->count > 0)
        g_array_append_val (ends, end);
    }
  }
  g_array_sort (ends, compare_ends);
  return ends;
}

static gboolean
check_batch (Judge *judge)
{
  g_autoptr (GArray) sends = sorted_ends (judge, TRUE);
  g_autoptr (GArray) recvs = sorted_ends (judge, FALSE);

  if (sends->len != recvs->len)
    return tutti_refuse (judge->error, "the ranks' batches have %u sends but %u receives",
                         sends->len, recvs->len);
  for (guint i = 0; i < sends->len; i++) {
    const Origin send = g_array_index (sends, Origin, i), recv = g_array_index (recvs, Origin, i);
    if (send.from != recv.from || send.to != recv.to || send.block->count != recv.block->count)
      return tutti_refuse (judge->error,
                           "the batches do not match: rank %d sends %" PRIu64 " elements to rank "
                           "%d, where rank %d expects %" PRIu64 " from rank %d",
                           send.from, send.block->count, send.to, recv.to, recv.block->count,
                           recv.from);
    if (!check_copy (judge, recv.to, *recv.block, send.block->offset))
      return FALSE;
  }
  return TRUE;
}

static gboolean
check_outputs (Judge *judge)
{
  if (call_of (judge, 0)->op == TUTTI_SENDRECV)
    return check_batch (judge);
  for (int rank = 0; rank < judge->n_ranks; rank++)
    if (!check_output (judge, rank))
      return FALSE;
  return TRUE;
}

gboolean
tutti_check_results (const TuttiValues *values, TuttiSchedule *const *schedules, int n_ranks,
                     unsigned required, TuttiVerdict *verdict, GError **error)
{
  Judge judge = { .values = values,
                  .schedules = schedules,
                  .n_ranks = n_ranks,
                  .required = required,
                  .guarantees = TUTTI_SAME_BITS | TUTTI_RANK_ORDER,
                  .seen = g_new (gboolean, n_ranks),
                  .error = error };
  const gboolean right = check_outputs (&judge);

  *verdict = (TuttiVerdict){ judge.guarantees, judge.place };
  g_free (judge.seen);
  g_free (judge.stack.items);
  return right;
}
