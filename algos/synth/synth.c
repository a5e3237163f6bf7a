/* Pipelines a call along the trees of its choice's forest.
 *
 * Papers: Edmonds, "Edge-disjoint branchings", 1973; Zhao and others, "ForestColl", 2024.
 * Cost: the busiest link's share of n beta, a few chunks while the pipeline fills, and one alpha
 * for each level of the trees. Wins for large messages on any network whose links are not all alike
 * or not all joined. */
#include "algos/cost/cost.h"
#include "algos/synth/synth-private.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/names.h"

/* Twice the loops must gain this much to be worth their operations. */
#define MIN_GAIN 1.008
/* More loops than hold this many pieces in all would be slow to write and to simulate. */
#define PIECE_BUDGET 1e7

enum { WINDOW = 4, AFFORDABLE_LOOPS = 32, MAX_CHOSEN_LOOPS = 1024, OPS_A_SHARED_MESSAGE = 10 };
/* From this many elements on, the pieces of an AllReduce are as good as equal. */
enum { EVEN_PIECE = 256 };

gboolean
tutti_choice_is_synth (const TuttiChoice *choice)
{
  return choice->algo != NULL && tutti_names_equal (choice->algo, tutti_synth.name);
}

gboolean
tutti_recipe_names_paths (const TuttiRecipe *recipe)
{
  const TuttiForest *forest = recipe->choice.forest;

  for (int i = 0; forest != NULL && i < tutti_forest_count_unshifted (forest); i++)
    if (tutti_lane_names_path (tutti_forest_lane (forest, i, recipe->team->cluster)))
      return TRUE;
  return FALSE;
}

/* Returns: the bytes of all blocks of a team that have trees. */
static double
team_bytes (const TuttiCall *call)
{
  const double bytes = (double) tutti_call_bytes (call), n = call->n_ranks;

  if (call->op == TUTTI_ALLTOALL || call->op == TUTTI_SCATTER)
    return bytes * (n - 1) / (call->op == TUTTI_SCATTER ? n : 1);
  return tutti_operator_hides_size (call->op) ? bytes * n : bytes;
}

double
tutti_synth_link_seconds (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiForestLoad *load = recipe->state;

  return team_bytes (call) * load->seconds;
}

static double
seconds_in (const TuttiRecipe *recipe, const TuttiCall *call, double n_loops)
{
  const TuttiForestLoad *load = recipe->state;
  const TuttiCosts *costs = &recipe->costs;
  const double chunk = team_bytes (call) / n_loops, wire = chunk * load->seconds;
  const double reducing = tutti_time_at (chunk * load->reduced, costs->reduce);
  const double issuing = load->n_messages * costs->operation;
  const double latency = load->latency + MAX (costs->inside.latency, costs->between.latency);

  if (recipe->choice.engine == TUTTI_ENGINE_ROUNDS)
    return (n_loops + load->ramp) * wire + n_loops * reducing +
           (n_loops + load->n_steps - 1) *
               (costs->group + costs->kernel + load->n_peers * costs->per_peer + latency);

  const double turn = MAX (MAX (wire, reducing), MAX (issuing, (latency + wire) / 2));
  return wire + reducing + issuing + (n_loops - 1) * turn + load->ramp * wire +
         load->n_steps * latency;
}

static double
estimate (const TuttiRecipe *recipe, const TuttiCall *call)
{
  return seconds_in (recipe, call, (double) MAX (recipe->n_loops, 1));
}

static uint64_t
choose_loops (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const double most = CLAMP (PIECE_BUDGET / (double) (recipe->choice.forest->n_tree_edges + 1),
                             AFFORDABLE_LOOPS, MAX_CHOSEN_LOOPS);
  double n_loops = 1;

  while (2 * n_loops <= most &&
         seconds_in (recipe, call, 2 * n_loops) * MIN_GAIN < seconds_in (recipe, call, n_loops))
    n_loops *= 2;
  return (uint64_t) n_loops;
}

/* Shares are rounded, so the loops that fit the scratch are found by trying. */
static gboolean
size_loops (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const uint64_t unit = tutti_dtype_size (call->dtype) * tutti_call_blocks_a_loop (call);
  const uint64_t n_loops = choose_loops (recipe, call);
  uint64_t capacity = UINT64_MAX;

  if (recipe->choice.loop_bytes == 0)
    recipe->choice.loop_bytes =
        n_loops > 1 ? MAX (tutti_ceil_div (recipe->length, n_loops), 1) * unit : TUTTI_MAX_BYTES;
  while (tutti_recipe_size_loops (recipe, call, capacity, error)) {
    recipe->scratch_bytes = MIN (recipe->n_loops, TUTTI_FOREST_SLOTS) *
                            tutti_forest_slot (recipe, call) * tutti_dtype_size (call->dtype);
    if (recipe->scratch_bytes <= recipe->limits.buffer_bytes)
      return TRUE;
    capacity = tutti_scale (tutti_ceil_div (recipe->length, recipe->n_loops),
                            recipe->limits.buffer_bytes, recipe->scratch_bytes);
  }
  return FALSE;
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const TuttiForest *forest = recipe->choice.forest;

  if (forest == NULL)
    return tutti_refuse (error, "synth has no trees here, since a job solves nothing for itself; "
                                "give it a plan from `tutti tune --algo synth`");
  if (!tutti_forest_fits (forest, recipe->team, call, error))
    return FALSE;

  const TuttiForestLoad load = tutti_forest_load (forest, recipe->team->cluster);
  recipe->state = g_memdup2 (&load, sizeof load);
  /* In rounds, a loop is a round. The choice keeps what the engine decides, to run alike on any. */
  if (isnan (tutti_choice_get (&recipe->choice, "window")))
    tutti_choice_set (&recipe->choice, "window",
                      recipe->choice.engine == TUTTI_ENGINE_ROUNDS ? 1 : WINDOW);
  recipe->window = (int) tutti_choice_get (&recipe->choice, "window");
  if (!tutti_operator_hides_size (call->op))
    return size_loops (recipe, call, error);
  recipe->choice.loop_bytes = 0;
  return tutti_recipe_size_loops (recipe, call, UINT64_MAX, error);
}

static void
start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  if (tutti_operator_hides_size (call->op))
    tutti_forest_start_stripes (recipe, call, writer);
  else
    tutti_forest_start_trees (recipe, call, writer);
}

static void
add_digit (TuttiSymmetry *symmetry, int radix, TuttiSymmetryKind kind)
{
  if (radix > 1)
    symmetry->digits[symmetry->n_digits++] = (TuttiDigit){ radix, kind };
}

static void
add_shifts (const TuttiForest *forest, TuttiSymmetry *symmetry)
{
  int span = 1;

  for (int i = 0; i < forest->digits.length; i++) {
    const TuttiShiftDigit digit = forest->digits.items[i];
    add_digit (symmetry, digit.stride / span, TUTTI_ASYMMETRIC);
    add_digit (symmetry, digit.radix, TUTTI_SHIFT_SYMMETRIC);
    span = digit.stride * digit.radix;
  }
  add_digit (symmetry, forest->n_devices / span, TUTTI_ASYMMETRIC);
  symmetry->is_of_graph = TRUE;
  symmetry->inexact = forest->op == TUTTI_ALLREDUCE;
}

static void
find_symmetry (const TuttiRecipe *recipe, const TuttiCall *call, TuttiSymmetry *symmetry)
{
  const TuttiForest *forest = recipe->choice.forest;
  const TuttiForestLoad *load = recipe->state;

  symmetry->loops_repeat = !tutti_operator_hides_size (call->op);
  symmetry->filling_loops = load->n_steps - 1;
  symmetry->loop_ops = load->n_messages * (load->shares_links ? OPS_A_SHARED_MESSAGE : 1) +
                       (double) forest->n_tree_edges / forest->n_devices;
  /* Rounds take the network's own routes, which hashing makes uneven. */
  if (load->is_symmetric && recipe->choice.engine != TUTTI_ENGINE_ROUNDS &&
      (call->op != TUTTI_ALLREDUCE ||
       recipe->length > EVEN_PIECE * recipe->n_loops * forest->trees->len))
    add_shifts (forest, symmetry);
}

static const TuttiParameter parameters[] = {
  { "window", "loops in flight", NAN, 1, 1024, .integer = TRUE },
};

const TuttiAlgorithm tutti_synth = {
  .name = "synth",
  .summary = "trees and paths that are packed for this very network",
  .operators = TUTTI_OPERATOR_BIT (TUTTI_BARRIER) - 1,
  .n_parameters = G_N_ELEMENTS (parameters),
  .parameters = parameters,
  .prepare = prepare,
  .start = start,
  .estimate = estimate,
  .symmetry = find_symmetry,
};
