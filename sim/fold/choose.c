/* Chooses the approximations of a folding, the most accurate first. */
#include "sim/fold/folding.h"

#include "algos/rounds/lower.h"
#include "base/core/arith.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

#include <string.h>

/* A pipeline has settled after this many windows of loops; the second run is twice as long.
 * A queue before a slow part takes longer to build up. */
enum { WINDOWS_TO_SETTLE = 2, UNEVEN_WINDOWS_TO_SETTLE = 4 };

/* Where channels share a connection, fewer loops hide how one holds up another. More make the
 * streams so short that they seldom grow into a backlog. */
enum { STREAMED_LOOPS = 32 };

/* With fewer, no loop waits for the slot of an earlier one, and a tree is some 7 % too fast. */
enum { FEW_STREAMED_LOOPS = 4 };

/* A ring's first steps are in lockstep, and so meet more often on shared links than later ones. */
enum { MAX_RING_STEPS = 64, MIN_RING_STEPS = 8 };

/* Steps that are merged evenly pass so many nodes that the first and last hop hardly count. */
enum { NODES_PASSED = 48 };

/* One repeat to measure or to lead a stream, and the last. */
enum { FEWEST_REPEATS = 2 };

typedef struct {
  double weight, steps; /* the latter are those of its ring, or 1 */
} CountedOp;

typedef struct {
  const TuttiJob *job;
  TuttiSymmetry symmetry;
  gboolean is_watched;
  GArray *ops; /* of CountedOp: those of one rank in one loop */
  TuttiFolding folding;
} Planner;

static gboolean
has_digit (const TuttiSymmetry *symmetry, TuttiSymmetryKind symmetry_kind)
{
  for (int i = 0; i < symmetry->n_digits; i++)
    if (symmetry->digits[i].symmetry_kind == symmetry_kind && symmetry->digits[i].radix > 1)
      return TRUE;
  return FALSE;
}

TuttiSymmetry
tutti_folding_symmetry (const TuttiRecipe *recipe, const TuttiCall *call)
{
  TuttiSymmetry symmetry = tutti_recipe_symmetry (recipe, call);

  symmetry.can_even |=
      has_digit (&symmetry, TUTTI_SHIFT_SYMMETRIC) || has_digit (&symmetry, TUTTI_XOR_SYMMETRIC);
  return symmetry;
}

/* What holds for all siblings, which may lie differently across the nodes. */
static TuttiSymmetry
common_symmetry (const TuttiJob *job)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  TuttiSymmetry common = tutti_folding_symmetry (job->recipes[0], &call);

  for (guint i = 1; i < job->distinct_recipes->len; i++) {
    const TuttiRecipe *recipe = job->distinct_recipes->pdata[i];
    const TuttiSymmetry other = tutti_folding_symmetry (recipe, &call);
    if (other.n_digits != common.n_digits ||
        memcmp (other.digits, common.digits, sizeof other.digits) != 0)
      common.n_digits = 0;
    common.loops_repeat &= other.loops_repeat && recipe->n_loops == job->recipes[0]->n_loops &&
                           recipe->window == job->recipes[0]->window;
    common.loops_stream &= other.loops_stream;
    common.can_even &= other.can_even;
    common.ports_are_alike &= other.ports_are_alike;
    common.inexact |= other.inexact;
  }
  return common;
}

/* Counts the first loop of the shortest reduced schedule, which is cheap to write at any scale.
 * Rank 0 is often a root, which has less to do. */
static void
count_ops (Planner *planner)
{
  const TuttiJob *job = planner->job;
  const gboolean is_lowered = planner->folding.reduced.keeps_layout;
  const TuttiFolding shortest = { .reduced = { .evens = planner->symmetry.can_even,
                                               .keeps_layout = is_lowered,
                                               .samples_switch =
                                                   planner->folding.reduced.samples_switch,
                                               .ring_steps = 1,
                                               .merges_evenly = TRUE },
                                  .is_reduced = TRUE };
  const int rank = job->request.shape.size > 2 && tutti_operator_has_root (job->request.op);
  g_autoptr (TuttiSchedule) schedule =
      tutti_folding_schedule (&shortest, job, job->teams[0]->devices[rank]);
  const TuttiLoop *loop = tutti_schedule_writer (schedule)->n_loops > 0
                              ? tutti_schedule_loop (schedule, 0, NULL)
                              : NULL;

  g_array_set_size (planner->ops, 0);
  for (uint32_t i = 0; loop != NULL && i < loop->n_ops; i++) {
    const double pieces = is_lowered ? (double) tutti_op_count_pieces (&loop->ops[i]) : 0;
    const CountedOp op = { 1 + is_lowered + TUTTI_OPS_PER_LOWERED_PIECE * pieces,
                           tutti_op_steps (&loop->ops[i]) };
    g_array_append_val (planner->ops, op);
  }
}

static double
cost (const Planner *planner)
{
  const TuttiFolding *folding = &planner->folding;
  const uint64_t first = planner->job->recipes[0]->n_loops - folding->reduced.skipped_loops;
  const uint64_t n_loops = folding->loops_apart > 0 ? 2 * first - folding->loops_apart : first;
  double ops = 0;

  for (guint i = 0; i < planner->ops->len; i++) {
    const CountedOp *op = &g_array_index (planner->ops, CountedOp, i);
    ops += op->weight * tutti_reduced_steps (&folding->reduced, (int) op->steps);
  }
  ops = MAX (ops, planner->symmetry.loop_ops);
  return tutti_fold_count (&folding->map) * (ops * (double) n_loops + TUTTI_OPS_PER_DEVICE);
}

static void
remap (Planner *planner, gboolean averages_fabric)
{
  const TuttiJob *job = planner->job;

  planner->folding.map = tutti_fold_map (job->cluster, job->request.shape, &planner->symmetry,
                                         &planner->folding.reduced, averages_fabric);
}

/* Each of these changes the folding, and returns the approximations that it brings. */
typedef unsigned (*Shortcut) (Planner *planner, int amount);

static unsigned
even_slices (Planner *planner, int averages_fabric)
{
  planner->folding.reduced.evens = planner->symmetry.can_even;
  remap (planner, averages_fabric || planner->folding.map.averages_fabric);
  return (planner->symmetry.inexact ? TUTTI_MEAN_SLICES : 0) |
         (averages_fabric ? TUTTI_MEAN_FABRIC : 0);
}

static gboolean
can_stream (const Planner *planner)
{
  return planner->symmetry.loops_stream && !planner->folding.reduced.merges_evenly;
}

static unsigned
stream_loops (Planner *planner, int n_written)
{
  const uint64_t n_loops = planner->job->recipes[0]->n_loops;

  if (planner->symmetry.loops_repeat && can_stream (planner) && n_loops > (uint64_t) n_written) {
    planner->folding.reduced.skipped_loops = n_loops - n_written;
    planner->folding.reduced.streams = TRUE;
  }
  return TUTTI_STREAMED_LOOPS;
}

static unsigned
repeat_loops (Planner *planner, int n_windows)
{
  const TuttiRecipe *recipe = planner->job->recipes[0];
  const uint64_t window = recipe->window;
  const uint64_t settling =
      (n_windows + tutti_ceil_div (planner->symmetry.filling_loops, window)) * window;

  if (planner->symmetry.loops_repeat && !can_stream (planner) && !planner->is_watched &&
      recipe->n_loops >= 2 * settling + window) {
    planner->folding.reduced.skipped_loops = (recipe->n_loops - 2 * settling) / window * window;
    planner->folding.loops_apart = settling;
  }
  return TUTTI_REPEATED_LOOPS;
}

static unsigned
merge_steps (Planner *planner, int n_written)
{
  planner->folding.reduced.ring_steps = planner->symmetry.can_even ? n_written : 0;
  return TUTTI_MERGED_STEPS | even_slices (planner, FALSE);
}

static unsigned
thin_tree (Planner *planner, G_GNUC_UNUSED int amount)
{
  planner->folding.reduced.thins = has_digit (&planner->symmetry, TUTTI_THINNABLE);
  remap (planner, FALSE);
  return TUTTI_THIN_TREE;
}

/* Takes @shortcut if the folding is over @budget and that saves work. */
static void
try_shortcut (Planner *planner, double budget, Shortcut shortcut, int amount)
{
  const double before = cost (planner);
  Planner trial = *planner;

  if (before <= budget)
    return;
  trial.folding.approximations |= shortcut (&trial, amount);
  trial.folding.is_reduced = TRUE;
  if (cost (&trial) < before)
    *planner = trial;
}

static void
try_fewer (Planner *planner, double budget, Shortcut shortcut, int most, int least)
{
  for (int amount = most; amount > least; amount -= MAX (1, amount / 4))
    try_shortcut (planner, budget, shortcut, amount);
  try_shortcut (planner, budget, shortcut, least);
}

static void
sample_switch (Planner *planner)
{
  planner->folding.reduced.samples_switch = TRUE;
  planner->folding.is_reduced = TRUE;
  planner->folding.approximations |= TUTTI_SAMPLED_SWITCH;
  count_ops (planner);
}

static void
approximate (Planner *planner, double budget)
{
  const TuttiCluster *cluster = planner->job->cluster;

  try_shortcut (planner, budget, even_slices, FALSE);
  try_shortcut (planner, budget, stream_loops, STREAMED_LOOPS);
  try_shortcut (planner, budget, repeat_loops,
                tutti_cluster_is_even (cluster) ? WINDOWS_TO_SETTLE : UNEVEN_WINDOWS_TO_SETTLE);
  if (planner->folding.reduced.merges_evenly)
    try_shortcut (planner, budget, merge_steps, NODES_PASSED * tutti_domain_size (cluster));
  else
    try_fewer (planner, budget, merge_steps, MAX_RING_STEPS, MIN_RING_STEPS);
  try_shortcut (planner, budget, thin_tree, 0);
}

static gboolean
may_sample_switch (const Planner *planner)
{
  return planner->symmetry.ports_are_alike && tutti_domains_are_alike (planner->job->cluster) &&
         !planner->is_watched;
}

static double
within_draw (const Planner *planner, double budget)
{
  const gboolean is_draw = tutti_json_given (planner->job->cluster->json, "draw") != NULL;

  return is_draw && !planner->is_watched ? MIN (budget, TUTTI_DRAW_BUDGET) : budget;
}

static void
approximate_roughly (Planner *planner, double rough_budget)
{
  const double budget = within_draw (planner, TUTTI_REPEATS_SHARE * rough_budget);

  try_shortcut (planner, rough_budget, even_slices, TRUE);
  if (may_sample_switch (planner) && cost (planner) > budget)
    sample_switch (planner);
  try_fewer (planner, budget, stream_loops, STREAMED_LOOPS, FEW_STREAMED_LOOPS);
  try_shortcut (planner, TUTTI_FEWEST_LOOPS_SHARE * rough_budget, stream_loops, FEWEST_REPEATS);
  try_fewer (planner, budget, merge_steps, planner->job->request.shape.size, FEWEST_REPEATS);
  try_fewer (planner, budget, repeat_loops, WINDOWS_TO_SETTLE, 1);
}

static void
keep_small_trees_whole (TuttiSymmetry *symmetry, int least)
{
  for (TuttiDigit *digit = symmetry->digits; digit < symmetry->digits + symmetry->n_digits; digit++)
    if (digit->symmetry_kind == TUTTI_THINNABLE && digit->radix < least)
      digit->symmetry_kind = TUTTI_ASYMMETRIC;
}

static TuttiFolding
choose (const TuttiJob *job, double budget, double rough_budget, gboolean is_watched)
{
  g_autoptr (GArray) ops = g_array_new (FALSE, FALSE, sizeof (CountedOp));
  Planner planner = { job, common_symmetry (job), is_watched, ops, tutti_folding_none (job) };
  TuttiReducedForm *reduced = &planner.folding.reduced;
  const TuttiSymmetry *symmetry = &planner.symmetry;

  reduced->keeps_layout = tutti_recipe_is_lowered (job->recipes[0]);
  /* Rounds and a host's thread tie a rank's transfers together, so they cannot flow freely. */
  reduced->merges_evenly = reduced->keeps_layout || job->cluster->host.cores > 0;
  if (budget > TUTTI_QUICK_FOLD_BUDGET)
    keep_small_trees_whole (&planner.symmetry,
                            is_watched && can_stream (&planner) ? G_MAXINT : TUTTI_MIN_THINNED);
  if (is_watched || symmetry->n_digits > 0 || symmetry->can_even || symmetry->loops_repeat)
    count_ops (&planner);
  if (is_watched && cost (&planner) <= budget)
    return planner.folding;
  remap (&planner, FALSE);
  /* On a wide switch this loses next to nothing, and saves nine transfers in ten. */
  if (may_sample_switch (&planner) && tutti_domain_size (job->cluster) > TUTTI_MAX_NARROW_NODE &&
      job->request.shape.size > TUTTI_MAX_NARROW_NODE)
    sample_switch (&planner);
  /* The argument check of a rooted call has another symmetry, so that fold is not quite exact. */
  if (!symmetry->inexact && !tutti_operator_has_root (job->request.op))
    try_shortcut (&planner, 0, even_slices, FALSE);
  budget = within_draw (&planner, budget);
  approximate (&planner, budget);
  if (cost (&planner) > MIN (budget, rough_budget))
    approximate_roughly (&planner, rough_budget);
  return planner.folding;
}

TuttiFolding
tutti_folding_choose (const TuttiJob *job, double budget, double rough_budget)
{
  return choose (job, budget, rough_budget, FALSE);
}

TuttiFolding
tutti_folding_choose_watched (const TuttiJob *job, double budget, double rough_budget)
{
  return choose (job, budget, rough_budget, TRUE);
}
