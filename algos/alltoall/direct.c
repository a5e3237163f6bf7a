/* All-to-all and batches of messages, sent straight to their peers: all at once ("mesh"), or in
 * rounds k = 1 ... p - 1 to i + k and from i - k ("pairwise"). Loop j moves the j-th stretch of
 * every block, so the two ends of a message agree without knowing anyone else's counts.
 *
 * Paper: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", 2005.
 * Cost: n beta (p - 1) / p for n bytes a rank, and one alpha at once or p - 1 in rounds.
 * Wins for large blocks, since no byte travels twice. */
#include "algos/alltoall/alltoall.h"
#include "algos/schedule/builder.h"
#include "algos/templates/template.h"
#include "base/core/arith.h"

typedef struct {
  TuttiBlock block;
  int round;
  gboolean sending;
} Message;

typedef struct {
  const TuttiRecipe *recipe;
  GArray *messages; /* by round; within one, the sends first, in the caller's order */
} Exchange;

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  /* In place, blocks leave from a copy. */
  const uint64_t staged = call->in_place ? call->n_ranks * tutti_dtype_size (call->dtype) : 0;

  if (!tutti_recipe_size_loops (
          recipe, call, staged > 0 ? recipe->limits.buffer_bytes / staged : UINT64_MAX, error))
    return FALSE;
  recipe->scratch_bytes = staged * MIN (recipe->length, recipe->loop_length);
  return TRUE;
}

static TuttiRange
stretch_of (TuttiBuilder *builder, const Message *message, TuttiSpan stretch)
{
  const TuttiBlock *block = &message->block;
  const uint64_t start = MIN (stretch.start, block->count);

  return tutti_builder_range (builder, message->sending ? TUTTI_INPUT : TUTTI_OUTPUT,
                              block->offset + start, MIN (stretch.count, block->count - start));
}

static void
copy_to_self (TuttiBuilder *builder, const Message *messages, int n_own, TuttiSpan stretch)
{
  for (int i = 0; i < n_own / 2; i++) {
    const TuttiRange source = stretch_of (builder, &messages[i], stretch);
    tutti_builder_copy (builder, stretch_of (builder, &messages[n_own / 2 + i], stretch), source);
  }
}

static TuttiRange
staged_range (TuttiBuilder *builder, const Message *message, TuttiSpan stretch)
{
  const uint64_t count = MIN (stretch.count, message->block.count - stretch.start);
  return tutti_builder_range (builder, TUTTI_SCRATCH, message->block.peer * count, count);
}

static void
write_loop (TuttiBuilder *builder, uint64_t loop, void *state)
{
  const Exchange *exchange = state;
  const Message *messages = (const Message *) exchange->messages->data;
  const int n_messages = (int) exchange->messages->len;
  const TuttiSpan stretch = { loop * exchange->recipe->loop_length, exchange->recipe->loop_length };
  const gboolean in_place = tutti_builder_call (builder)->in_place;
  const gboolean in_rounds = exchange->recipe->algorithm->data == &tutti_pairwise;
  TuttiLastRound last = { 0 };
  int n_own = 0;

  while (n_own < n_messages && messages[n_own].round == 0)
    n_own++;
  tutti_builder_label (builder, "exchange");
  for (int i = n_own; i < n_messages && in_place; i++)
    if (messages[i].sending)
      tutti_builder_copy (builder, staged_range (builder, &messages[i], stretch),
                          stretch_of (builder, &messages[i], stretch));
  for (const Message *message = messages + n_own; message < messages + n_messages; message++) {
    const TuttiPeer peer = { .rank = message->block.peer };
    if (!message->sending) {
      last.recv = tutti_builder_recv (builder, peer, stretch_of (builder, message, stretch));
      continue;
    }
    if (in_rounds) {
      tutti_builder_after (builder, last.send);
      tutti_builder_after (builder, last.recv);
    }
    last.send = tutti_builder_send (
        builder, peer, (in_place ? staged_range : stretch_of) (builder, message, stretch));
  }
  copy_to_self (builder, messages, n_own, stretch);
}

static void
list_messages (GArray *messages, const TuttiCall *call, gboolean sending)
{
  const int n_listed = sending ? call->n_sends : call->n_recvs;

  for (int i = 0; i < (call->op == TUTTI_ALLTOALL ? call->n_ranks : n_listed); i++) {
    const TuttiBlock block = tutti_call_block (call, sending ? TUTTI_INPUT : TUTTI_OUTPUT, i);
    const int ahead = sending ? block.peer - call->rank : call->rank - block.peer;
    const Message message = { block, tutti_mod (ahead, call->n_ranks), sending };
    if (block.count > 0)
      g_array_append_val (messages, message);
  }
}

static int
compare_rounds (gconstpointer a, gconstpointer b)
{
  return ((const Message *) a)->round - ((const Message *) b)->round;
}

static void
free_exchange (gpointer data)
{
  g_array_unref (((Exchange *) data)->messages);
  g_free (data);
}

static void
start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  Exchange *exchange = g_new (Exchange, 1);

  *exchange = (Exchange){ recipe, g_array_new (FALSE, FALSE, sizeof (Message)) };
  list_messages (exchange->messages, call, TRUE);
  list_messages (exchange->messages, call, FALSE);
  g_array_sort (exchange->messages, compare_rounds); /* stable */
  writer->n_loops = tutti_ceil_div (tutti_call_length (call), recipe->loop_length);
  writer->write = write_loop;
  writer->state = exchange;
  writer->free_state = free_exchange;
}

static double
estimate (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiTemplate *template = recipe->algorithm->data;
  const double n_loops = (double) MAX (recipe->n_loops, 1);
  TuttiCost cost = { tutti_team_profile (recipe->team, TUTTI_MATCHER_DEFAULT, 1, FALSE, NULL),
                     .device = &recipe->costs };

  if (call->n_ranks > 1)
    template->cost (&cost, TUTTI_PHASE_ALL_GATHER, call->n_ranks,
                    (double) tutti_call_bytes (call) / n_loops);
  return tutti_cost_of_loops (&cost, n_loops, 1);
}

void
tutti_exchange_symmetry (G_GNUC_UNUSED const TuttiRecipe *recipe, const TuttiCall *call,
                         TuttiSymmetry *symmetry)
{
  if (call->op != TUTTI_ALLTOALL)
    return;
  symmetry->digits[symmetry->n_digits++] = (TuttiDigit){ call->n_ranks, TUTTI_SHIFT_SYMMETRIC };
  symmetry->loops_repeat = TRUE;
}

#define EXCHANGE_OPERATORS                                                                         \
  (TUTTI_OPERATOR_BIT (TUTTI_ALLTOALL) | TUTTI_OPERATOR_BIT (TUTTI_ALLTOALLV) |                    \
   TUTTI_OPERATOR_BIT (TUTTI_ALLTOALLVC) | TUTTI_OPERATOR_BIT (TUTTI_SENDRECV))

const TuttiAlgorithm tutti_exchange_mesh = {
  .name = "mesh",
  .summary = "all messages at once",
  .operators = EXCHANGE_OPERATORS,
  .prepare = prepare,
  .start = start,
  .estimate = estimate,
  .symmetry = tutti_exchange_symmetry,
  .data = &tutti_mesh,
};

const TuttiAlgorithm tutti_exchange_pairwise = {
  .name = "pairwise",
  .summary = "one peer at a time",
  .operators = EXCHANGE_OPERATORS,
  .prepare = prepare,
  .start = start,
  .estimate = estimate,
  .symmetry = tutti_exchange_symmetry,
  .data = &tutti_pairwise,
};
