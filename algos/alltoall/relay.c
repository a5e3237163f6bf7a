/* All-to-all through other ranks, in fewer and larger messages.
 *
 * Bruck: the block for rank i + j makes a hop of 2^k for each bit k of j. Hierarchical: blocks
 * first go, within the node, to the rank on their destination's rail, and then along that rail.
 *
 * Papers: Bruck, Ho, Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All
 * Communications in Multiport Message-Passing Systems", 1997; and Hwang et al., "Tutel: Adaptive
 * Mixture-of-Experts at Scale", 2023.
 * Cost, for n bytes a rank: ceil(log2 p) (alpha + n beta / 2) for Bruck. On Q nodes of P devices,
 * hierarchical sends P + Q - 2 messages in place of P Q - 1.
 * Wins for small blocks. Hierarchical also wins on rails, since no message has to change rails. */
#include "algos/alltoall/alltoall.h"
#include "algos/schedule/builder.h"
#include "algos/templates/template.h"
#include "base/core/arith.h"

enum { HIERARCHICAL_WINDOW = 3 };

/* One loop: the same stretch of every block. */
typedef struct {
  TuttiBuilder *builder;
  const TuttiCall *call;
  TuttiSpan stretch;
  uint64_t slot; /* where its scratch starts */
} Loop;

static Loop
open_loop (TuttiBuilder *builder, const TuttiRecipe *recipe, uint64_t index)
{
  const TuttiCall *call = tutti_builder_call (builder);
  const uint64_t start = index * recipe->loop_length;
  const uint64_t slot_count =
      recipe->scratch_bytes / tutti_dtype_size (call->dtype) / recipe->window;

  return (Loop){ builder,
                 call,
                 { start, MIN (recipe->loop_length, recipe->length - start) },
                 index % recipe->window * slot_count };
}

/* Adds block @index of @buffer to the range being assembled. */
static void
add_block (const Loop *loop, TuttiBuffer buffer, int index)
{
  const uint64_t offset = buffer == TUTTI_SCRATCH ? loop->slot + index * loop->stretch.count
                                                  : index * loop->call->count + loop->stretch.start;
  tutti_builder_add_piece (loop->builder, (TuttiPiece){ buffer, offset, loop->stretch.count });
}

static void
copy_block (const Loop *loop, TuttiBuffer to, int to_index, TuttiBuffer from, int from_index)
{
  add_block (loop, from, from_index);
  const TuttiRange source = tutti_builder_take_range (loop->builder);
  add_block (loop, to, to_index);
  tutti_builder_copy (loop->builder, tutti_builder_take_range (loop->builder), source);
}

static gboolean
prepare_relay (TuttiRecipe *recipe, const TuttiCall *call, int blocks, int window, GError **error)
{
  const uint64_t bytes_an_element = blocks * tutti_dtype_size (call->dtype);
  const uint64_t room = recipe->limits.buffer_bytes / bytes_an_element;

  window = room >= (uint64_t) window ? window : 1;
  if (!tutti_recipe_size_loops (recipe, call, room / window, error))
    return FALSE;
  recipe->window = (int) CLAMP (recipe->n_loops, 1, (uint64_t) window);
  recipe->scratch_bytes =
      recipe->window * bytes_an_element * MIN (recipe->length, recipe->loop_length);
  return TRUE;
}

static double
loop_bytes (const TuttiRecipe *recipe, const TuttiCall *call)
{
  return (double) tutti_call_bytes (call) / (double) MAX (recipe->n_loops, 1);
}

/* Adds the block that travels @j ranks, where it is once it has come the distance @covered. Hops
 * alternate between two halves of the scratch, so that no round overwrites what it sends. */
static void
add_travelling (const Loop *loop, int j, int covered)
{
  const int p = loop->call->n_ranks, me = loop->call->rank;

  if (covered == j)
    add_block (loop, TUTTI_OUTPUT, tutti_mod (me - j, p));
  else if (covered == 0 && !loop->call->in_place)
    add_block (loop, TUTTI_INPUT, (me + j) % p);
  else
    add_block (loop, TUTTI_SCRATCH, __builtin_parity (covered) * p + j);
}

static TuttiRange
hopping (const Loop *loop, int d, int covered_bits)
{
  for (int j = d; j < loop->call->n_ranks; j = (j + 1) | d)
    add_travelling (loop, j, j & covered_bits);
  return tutti_builder_take_range (loop->builder);
}

static void
write_bruck (TuttiBuilder *builder, uint64_t index, void *recipe)
{
  const Loop loop = open_loop (builder, recipe, index);
  const int p = loop.call->n_ranks, me = loop.call->rank;

  tutti_builder_label (builder, "relay");
  for (int j = 1; j < p && loop.call->in_place; j++)
    copy_block (&loop, TUTTI_SCRATCH, j, TUTTI_INPUT, (me + j) % p);
  for (int d = 1; d < p; d *= 2) {
    tutti_builder_send (builder, (TuttiPeer){ .rank = (me + d) % p }, hopping (&loop, d, d - 1));
    tutti_builder_recv (builder, (TuttiPeer){ .rank = tutti_mod (me - d, p) },
                        hopping (&loop, d, 2 * d - 1));
  }
  copy_block (&loop, TUTTI_OUTPUT, me, TUTTI_INPUT, me);
}

static gboolean
prepare_bruck (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  return prepare_relay (recipe, call, 2 * call->n_ranks, 1, error);
}

static void
start_bruck (const TuttiRecipe *recipe, G_GNUC_UNUSED const TuttiCall *call, TuttiWriter *writer)
{
  writer->write = write_bruck;
  writer->state = (void *) recipe;
}

static double
estimate_bruck (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const int p = call->n_ranks;
  TuttiCost cost = { tutti_team_profile (recipe->team, TUTTI_MATCHER_DEFAULT, 1, FALSE, NULL),
                     .device = &recipe->costs };

  for (int d = 1; d < p; d *= 2) {
    const int hopping_blocks = p / (2 * d) * d + MAX (0, p % (2 * d) - d);
    tutti_cost_rounds (&cost, 1, d, loop_bytes (recipe, call) * hopping_blocks / p, FALSE);
  }
  return tutti_cost_of_loops (&cost, (double) recipe->n_loops, 1);
}

/* This rank is at (x, y) in a grid of @width by @height. */
typedef struct {
  Loop loop;
  const TuttiLayout *layout;
  int width, height, x, y;
} Grid;

static int
rank_at (const Grid *grid, int x, int y)
{
  return grid->layout->ranks[y * grid->width + x];
}

/* Adds the block from (x, our y) to (our x, y), where it is between the two hops. Out of place, one
 * that makes only one hop stays in the input or goes to the output. */
static void
add_midway (const Grid *grid, int x, int y)
{
  if (x == grid->x && !grid->loop.call->in_place)
    add_block (&grid->loop, TUTTI_INPUT, rank_at (grid, x, y));
  else if (y == grid->y && !grid->loop.call->in_place)
    add_block (&grid->loop, TUTTI_OUTPUT, rank_at (grid, x, y));
  else
    add_block (&grid->loop, TUTTI_SCRATCH, y * grid->width + x);
}

/* Sends @sent to @to and receives from @from into @received; one copy if both are this rank. */
static void
swap (const Grid *grid, int to, TuttiRange sent, int from, TuttiRange received)
{
  if (to == grid->loop.call->rank) {
    tutti_builder_copy (grid->loop.builder, received, sent);
    return;
  }
  tutti_builder_send (grid->loop.builder, (TuttiPeer){ .rank = to }, sent);
  tutti_builder_recv (grid->loop.builder, (TuttiPeer){ .rank = from }, received);
}

static void
cross_node (const Grid *grid)
{
  tutti_builder_label (grid->loop.builder, "exchange on level 0");
  for (int k = 0; k < grid->width; k++) {
    const int to = (grid->x + k) % grid->width, from = tutti_mod (grid->x - k, grid->width);
    for (int y = 0; y < grid->height; y++)
      add_block (&grid->loop, TUTTI_INPUT, rank_at (grid, to, y));
    const TuttiRange sent = tutti_builder_take_range (grid->loop.builder);
    for (int y = 0; y < grid->height; y++)
      add_midway (grid, from, y);
    swap (grid, rank_at (grid, to, grid->y), sent, rank_at (grid, from, grid->y),
          tutti_builder_take_range (grid->loop.builder));
  }
}

static void
follow_rail (const Grid *grid)
{
  const TuttiCall *call = grid->loop.call;

  tutti_builder_label (grid->loop.builder, "exchange on level 1");
  if (!call->in_place)
    copy_block (&grid->loop, TUTTI_OUTPUT, call->rank, TUTTI_INPUT, call->rank);
  for (int k = !call->in_place; k < grid->height; k++) {
    const int to = (grid->y + k) % grid->height, from = tutti_mod (grid->y - k, grid->height);
    for (int x = 0; x < grid->width; x++)
      add_midway (grid, x, to);
    const TuttiRange sent = tutti_builder_take_range (grid->loop.builder);
    for (int x = 0; x < grid->width; x++)
      add_block (&grid->loop, TUTTI_OUTPUT, rank_at (grid, x, from));
    swap (grid, rank_at (grid, grid->x, to), sent, rank_at (grid, grid->x, from),
          tutti_builder_take_range (grid->loop.builder));
  }
}

static TuttiLevelProfile *
grid_profile (const TuttiRecipe *recipe, GError **error)
{
  return tutti_team_profile (recipe->team, recipe->choice.matcher, 2, TRUE, error);
}

static void
write_hierarchical (TuttiBuilder *builder, uint64_t index, void *recipe)
{
  const TuttiLayout *layout = grid_profile (recipe, NULL)->layout;
  const TuttiPlace place = tutti_layout_place (layout, tutti_builder_call (builder)->rank);
  const Grid grid = { open_loop (builder, recipe, index),
                      layout,
                      place.size[0],
                      place.size[1],
                      place.coordinate[0],
                      place.coordinate[1] };

  cross_node (&grid);
  follow_rail (&grid);
}

static gboolean
prepare_hierarchical (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  return grid_profile (recipe, error) != NULL &&
         prepare_relay (recipe, call, call->n_ranks, HIERARCHICAL_WINDOW, error);
}

static void
start_hierarchical (const TuttiRecipe *recipe, G_GNUC_UNUSED const TuttiCall *call,
                    TuttiWriter *writer)
{
  writer->write = write_hierarchical;
  writer->state = (void *) recipe;
}

static double
estimate_hierarchical (const TuttiRecipe *recipe, const TuttiCall *call)
{
  TuttiCost cost = { grid_profile (recipe, NULL), .device = &recipe->costs };

  for (; cost.level < 2; cost.level++) {
    const int size = cost.profile->layout->levels[cost.level].widest;
    if (size > 1)
      tutti_mesh.cost (&cost, TUTTI_PHASE_ALL_GATHER, size, loop_bytes (recipe, call));
  }
  cost.turn = 0; /* its stages are not gated */
  return tutti_cost_of_loops (&cost, (double) recipe->n_loops, recipe->window);
}

static void
hierarchical_symmetry (const TuttiRecipe *recipe, const TuttiCall *call, TuttiSymmetry *symmetry)
{
  const TuttiLayout *layout = grid_profile (recipe, NULL)->layout;

  tutti_exchange_symmetry (recipe, call, symmetry);
  symmetry->n_digits = layout->is_in_order ? 2 : 0;
  for (int level = 0; level < 2; level++)
    symmetry->digits[level] = (TuttiDigit){ layout->levels[level].widest, TUTTI_SHIFT_SYMMETRIC };
}

const TuttiAlgorithm tutti_exchange_bruck = {
  .name = "bruck",
  .summary = "blocks relayed in log2 rounds",
  .operators = TUTTI_OPERATOR_BIT (TUTTI_ALLTOALL),
  .prepare = prepare_bruck,
  .start = start_bruck,
  .estimate = estimate_bruck,
  .symmetry = tutti_exchange_symmetry,
};

const TuttiAlgorithm tutti_exchange_hierarchical = {
  .name = "hierarchical",
  .summary = "within the node first, then along each rail",
  .operators = TUTTI_OPERATOR_BIT (TUTTI_ALLTOALL),
  .prepare = prepare_hierarchical,
  .start = start_hierarchical,
  .estimate = estimate_hierarchical,
  .symmetry = hierarchical_symmetry,
};
