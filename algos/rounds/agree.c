/* Runs all schedules in steps of unit time. A local operation takes none, and a transfer takes the
 * step after the one in which its later end became ready.
 *
 * No rank knows which others work in place. With a built-in algorithm that only adds dependencies,
 * so all are taken to. A user's algorithm may have others in each form, so each rank is run in
 * both, and a transfer waits for all four of its ends. */
#include "algos/rounds/agree.h"

#include "algos/alltoall/alltoall.h"
#include "algos/schedule/cursor.h"
#include "base/core/arith.h"
#include "base/core/error.h"

/* Over all ranks: operations in the open loops, and pieces of ranges in all loops. */
#define MAX_OPEN_OPS 4e6
#define MAX_PIECES 3e7

enum { MAX_FORMS = 2 };

/* What a member sends, or receives, in one round. */
typedef struct {
  uint64_t round, count, n_transfers;
} Load;

typedef struct {
  TuttiRoundMember *member;
  int form;
  TuttiSchedule *schedule;
  TuttiCursor *cursor;
  Load loads[2];
} Rank;

typedef struct {
  int from, to;
  uint64_t tag;
  int n_ready;
  Rank *ranks[2 * MAX_FORMS]; /* the receiver and the sender, in each form */
  const TuttiOp *ops[2 * MAX_FORMS];
} Pair;

typedef struct {
  const TuttiRoundFold *fold;
  int n_ends; /* of a transfer */
  TuttiReducedForm
      reduced;           /* form of the schedules, in which a message of many cells is one piece */
  GHashTable *unmatched; /* of Pair, with some ends ready */
  GPtrArray *matched;    /* of Pair, for the next round */
} Agreement;

int
tutti_round_entry_compare (const void *a, const void *b)
{
  const TuttiRoundEntry *left = a, *right = b;

  if (left->peer != right->peer || left->sends != right->sends)
    return TUTTI_COMPARE (2 * left->peer + left->sends, 2 * right->peer + right->sends);
  return TUTTI_COMPARE (left->tag, right->tag);
}

static guint
hash_pair (const void *key)
{
  const Pair *pair = key;
  return tutti_mix (pair->tag, (uint64_t) pair->from << 32 | pair->to);
}

static gboolean
pairs_equal (const void *a, const void *b)
{
  const Pair *left = a, *right = b;
  return left->from == right->from && left->to == right->to && left->tag == right->tag;
}

static void
post (Agreement *agreement, Rank *rank, const TuttiOp *op)
{
  const int *devices = rank->member->devices;
  const int here = devices[rank->member->call.rank], there = devices[op->peer];
  const gboolean sends = op->kind == TUTTI_OP_SEND;
  Pair key = { sends ? here : there, sends ? there : here, .tag = op->tag }, *pair;

  if (!sends && agreement->fold != NULL)
    agreement->fold->pair (agreement->fold->data, &key.from, &key.to);
  if (!g_hash_table_steal_extended (agreement->unmatched, &key, (void **) &pair, NULL))
    pair = g_memdup2 (&key, sizeof key);
  pair->ranks[2 * rank->form + sends] = rank;
  pair->ops[2 * rank->form + sends] = op;
  if (++pair->n_ready == agreement->n_ends)
    g_ptr_array_add (agreement->matched, pair);
  else
    g_hash_table_add (agreement->unmatched, pair);
}

static void
advance (Agreement *agreement, Rank *rank)
{
  for (const TuttiOp *op; (op = tutti_cursor_next (rank->cursor)) != NULL;)
    if (tutti_op_is_transfer (op))
      post (agreement, rank, op);
    else
      tutti_cursor_complete (rank->cursor, op);
}

/* Adds @op to the load of @rank. Every message counts as staged, since whether it is depends on
 * the caller's buffers. Returns: the parts that this load needs, or 0 if no number will do. */
static uint64_t
add_load (Rank *rank, const TuttiOp *op, uint64_t round)
{
  const uint64_t size = tutti_dtype_size (rank->member->call.dtype);
  const uint64_t subdivision = MAX (tutti_schedule_writer (rank->schedule)->subdivision, 1);
  const uint64_t room = tutti_staging_bytes (rank->member->recipe->limits);
  Load *load = &rank->loads[op->kind == TUTTI_OP_SEND];

  if (load->round != round)
    *load = (Load){ .round = round };
  load->count += op->count;

  const uint64_t padding = ++load->n_transfers * 3 * TUTTI_STAGING_ALIGNMENT;
  return padding < room ? MAX (tutti_ceil_div (load->count / subdivision * size, room - padding), 1)
                        : 0;
}

static gboolean
run_round (Agreement *agreement, uint64_t round, GError **error)
{
  g_autoptr (GPtrArray) pairs = agreement->matched;
  uint64_t n_parts = 1;

  agreement->matched = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < 2 * pairs->len; i++) {
    const Pair *pair = pairs->pdata[i / 2];
    const uint64_t needed = add_load (pair->ranks[i % 2], pair->ops[i % 2], round);
    if (needed == 0 || needed > TUTTI_MAX_LOOPS)
      return tutti_refuse (error, "a round's messages do not fit; raise the buffer size");
    n_parts = MAX (n_parts, needed);
  }
  for (guint i = 0; i < pairs->len; i++) {
    const Pair *pair = pairs->pdata[i];
    for (int end = 0; end < agreement->n_ends; end++) {
      Rank *rank = pair->ranks[end];
      const TuttiRoundEntry entry = { pair->tag, pair->ops[end]->peer, end % 2, round, n_parts };

      if (rank->member->is_wanted && rank->form == 0)
        g_array_append_val (rank->member->entries, entry);
      tutti_cursor_complete (rank->cursor, pair->ops[end]);
      advance (agreement, rank);
    }
  }
  return TRUE;
}

/* An alltoall has other loops in place, and there all ranks must be alike. */
static TuttiCall
in_common (TuttiCall call)
{
  call.in_place |= call.op != TUTTI_ALLTOALL;
  return call;
}

static Rank
start_rank (const Agreement *agreement, TuttiRoundMember *member, int form)
{
  TuttiCall call = member->call;

  if (member->recipe->choice.digest == NULL)
    call = in_common (call);
  else if (agreement->n_ends > 2)
    call.in_place = form;

  TuttiSchedule *schedule =
      tutti_recipe_reduced_schedule (member->recipe, &call, &agreement->reduced);
  return (Rank){ member, form, schedule, .cursor = tutti_cursor_new (schedule) };
}

static gboolean
check_finished (const Rank *rank, GError **error)
{
  const GError *fault = tutti_cursor_fault (rank->cursor);

  if (fault != NULL)
    return tutti_fail (error, fault->code, "%s", fault->message);
  return tutti_cursor_finished (rank->cursor) ||
         tutti_fail (error, TUTTI_ERROR_FAULTY, "rank %d deadlocks, so its schedule has no rounds",
                     rank->member->call.rank);
}

static gboolean
agree_by_depth (TuttiRoundMember *members, int n_members, int n_forms, const TuttiRoundFold *fold,
                GError **error)
{
  const int n_ranks = n_members * n_forms;
  Agreement agreement = { fold, 2 * n_forms,
                          fold != NULL && fold->reduced != NULL ? *fold->reduced
                                                                : (TuttiReducedForm){ 0 },
                          g_hash_table_new_full (hash_pair, pairs_equal, g_free, NULL),
                          g_ptr_array_new_with_free_func (g_free) };
  g_autofree Rank *ranks = g_new (Rank, n_ranks);
  gboolean well = TRUE;

  agreement.reduced.joins_cells = TRUE;
  for (int i = 0; i < n_members; i++)
    if (members[i].is_wanted)
      g_array_set_size (members[i].entries, 0);
  for (int i = 0; i < n_ranks; i++) {
    ranks[i] = start_rank (&agreement, &members[i / n_forms], i % n_forms);
    advance (&agreement, &ranks[i]);
  }
  for (uint64_t round = 1; well && agreement.matched->len > 0; round++)
    well = run_round (&agreement, round, error);
  for (int i = 0; i < n_ranks; i++) {
    well = well && check_finished (&ranks[i], error);
    tutti_cursor_free (ranks[i].cursor);
    tutti_schedule_free (ranks[i].schedule);
  }
  g_hash_table_unref (agreement.unmatched);
  g_ptr_array_unref (agreement.matched);
  return well;
}

/* A rank that knows only its own counts cannot write the others' schedules. But its messages go
 * straight from buffer to buffer, so their loop and their distance can number the rounds. */
static gboolean
agree_by_distance (TuttiRoundMember *member, GError **error)
{
  const TuttiCall *call = &member->call;
  const gboolean in_turn = member->recipe->algorithm == &tutti_exchange_pairwise;
  g_autoptr (TuttiSchedule) schedule = tutti_recipe_schedule (member->recipe, call);

  for (uint64_t index = 0; index < tutti_schedule_writer (schedule)->n_loops; index++) {
    const TuttiLoop *loop = tutti_schedule_loop (schedule, index, error);
    if (loop == NULL)
      return FALSE;
    for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++) {
      const gboolean sends = op->kind == TUTTI_OP_SEND;
      const int ahead = sends ? op->peer - call->rank : call->rank - op->peer;
      const uint64_t round =
          index * call->n_ranks + (in_turn ? tutti_mod (ahead, call->n_ranks) : 1);
      const TuttiRoundEntry entry = { op->tag, op->peer, sends, round, 1 };
      if (tutti_op_is_transfer (op))
        g_array_append_val (member->entries, entry);
    }
  }
  return TRUE;
}

static void
clear_member (void *member)
{
  g_clear_pointer (&((TuttiRoundMember *) member)->entries, g_array_unref);
}

GArray *
tutti_round_members_new (void)
{
  GArray *members = g_array_new (FALSE, FALSE, sizeof (TuttiRoundMember));

  g_array_set_clear_func (members, clear_member);
  return members;
}

gboolean
tutti_rounds_agree (GArray *array, const TuttiRoundFold *fold, GError **error)
{
  TuttiRoundMember *members = (TuttiRoundMember *) array->data;
  const gboolean hides_size = tutti_operator_hides_size (members[0].call.op);

  for (guint i = 0; i < array->len; i++)
    if (members[i].is_wanted)
      members[i].entries = g_array_new (FALSE, FALSE, sizeof (TuttiRoundEntry));
  /* A plug-in that deadlocks in place still serves calls in which no rank is. */
  if (!hides_size &&
      !(members[0].recipe->choice.digest != NULL &&
        agree_by_depth (members, (int) array->len, MAX_FORMS, fold, NULL)) &&
      !agree_by_depth (members, (int) array->len, 1, fold, error))
    return FALSE;
  for (guint i = 0; i < array->len; i++) {
    if (!members[i].is_wanted)
      continue;
    if (hides_size && !agree_by_distance (&members[i], error))
      return FALSE;
    g_array_sort (members[i].entries, tutti_round_entry_compare);
  }
  return TRUE;
}

/* All ranks judge by the first loop of rank 0, and so refuse together. */
gboolean
tutti_rounds_check_size (const TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  TuttiCall first = in_common (*call);
  double n_pieces = 0;

  if (tutti_operator_hides_size (call->op) || recipe->n_loops == 0)
    return TRUE;
  first.rank = 0;

  const TuttiReducedForm form = { .joins_cells = TRUE };
  g_autoptr (TuttiSchedule) schedule = tutti_recipe_reduced_schedule (recipe, &first, &form);
  const TuttiLoop *loop = tutti_schedule_loop (schedule, 0, error);
  if (loop == NULL)
    return FALSE;
  for (uint32_t i = 0; i < loop->n_ops; i++)
    n_pieces += (double) tutti_op_count_pieces (&loop->ops[i]);
  if ((double) loop->n_ops * recipe->window * call->n_ranks <= MAX_OPEN_OPS &&
      n_pieces * (double) recipe->n_loops * call->n_ranks <= MAX_PIECES)
    return TRUE;
  return tutti_refuse (error,
                       "%s on %d ranks has too many operations for each rank to work out the "
                       "rounds; use an algorithm with fewer steps, or fewer loops",
                       recipe->name, call->n_ranks);
}
