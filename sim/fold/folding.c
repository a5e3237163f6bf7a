#include "sim/fold/folding.h"

#include "algos/rounds/lower.h"
#include "base/core/arith.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

#include <string.h>

/* A pipeline has settled after this many windows of loops; the second run is twice as long. */
enum { WINDOWS_TO_SETTLE = 2 };

typedef struct {
  const TuttiJob *job;
  TuttiSymmetry symmetry;
  double ops, merged_ops; /* of one rank in one loop */
  TuttiFolding folding;
} Planner;

char *
tutti_approximations_describe (unsigned approximations)
{
  static const char *const names[] = { "mean slices",    "repeated loops", "merged steps",
                                       "thin tree",      "mean fabric",    "late rates",
                                       "sampled switch", "sampled paths" };
  GString *text = g_string_new (NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (names); i++)
    if (approximations & 1U << i)
      g_string_append_printf (text, "%s%s", text->len > 0 ? ", " : "", names[i]);
  return g_string_free (text, approximations == 0);
}

TuttiFolding
tutti_folding_none (const TuttiJob *job)
{
  const TuttiShape all = { tutti_cluster_size (job->cluster), 1 };
  return (TuttiFolding){ .map = tutti_fold_map (job->cluster, all, &(TuttiSymmetry){ 0 },
                                                &(TuttiReducedForm){ 0 }, FALSE) };
}

static TuttiRoundMember
member_of (const TuttiFolding *folding, const TuttiJob *job, int device)
{
  int sibling, rank;

  tutti_shape_locate (job->request.shape, device, &sibling, &rank);
  TuttiRoundMember member = { job->recipes[sibling], tutti_calls_get (job->calls, rank),
                              job->teams[sibling]->devices, .is_wanted = TRUE };
  /* Where ranks are alike it matters only that some simulated one is the root. */
  if (folding->is_reduced && folding->reduced.evens)
    member.call.root = 0;
  return member;
}

static const TuttiReducedForm *
reduced_form (const TuttiFolding *folding)
{
  return folding->is_reduced ? &folding->reduced : NULL;
}

TuttiSchedule *
tutti_folding_schedule (const TuttiFolding *folding, const TuttiJob *job, int device)
{
  const TuttiRoundMember member = member_of (folding, job, device);

  return tutti_recipe_reduced_schedule (member.recipe, &member.call, reduced_form (folding));
}

static void
pair_stand_ins (const void *map, int *from, int *to)
{
  tutti_fold_pair (map, from, to);
}

gboolean
tutti_folding_lower (const TuttiFolding *folding, const TuttiFoldMap *map, const TuttiJob *job,
                     TuttiSchedule **schedules, GError **error)
{
  const TuttiRoundFold fold = { reduced_form (folding), pair_stand_ins, map };
  g_autoptr (GArray) members = tutti_round_members_new ();

  if (!tutti_recipe_is_lowered (job->recipes[0]))
    return TRUE;
  for (int i = 0; i < tutti_fold_count (map); i++) {
    const TuttiRoundMember member = member_of (folding, job, tutti_fold_device (map, i));
    g_array_append_val (members, member);
    g_clear_pointer (&schedules[i], tutti_schedule_free);
  }
  if (!tutti_rounds_agree (members, &fold, error))
    return FALSE;
  for (guint i = 0; i < members->len; i++)
    schedules[i] = tutti_lower_member (&g_array_index (members, TuttiRoundMember, i), fold.reduced);
  return TRUE;
}

static gboolean
has_digit (const TuttiSymmetry *symmetry, TuttiSymmetryKind symmetry_kind)
{
  for (int i = 0; i < symmetry->n_digits; i++)
    if (symmetry->digits[i].symmetry_kind == symmetry_kind && symmetry->digits[i].radix > 1)
      return TRUE;
  return FALSE;
}

static gboolean
has_like_ranks (const TuttiSymmetry *symmetry)
{
  return has_digit (symmetry, TUTTI_SHIFT_SYMMETRIC) || has_digit (symmetry, TUTTI_XOR_SYMMETRIC);
}

/* What holds for all siblings, which may lie differently across the nodes. */
static TuttiSymmetry
common_symmetry (const TuttiJob *job)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  TuttiSymmetry common = tutti_recipe_symmetry (job->recipes[0], &call);

  for (guint i = 1; i < job->distinct_recipes->len; i++) {
    const TuttiRecipe *recipe = job->distinct_recipes->pdata[i];
    const TuttiSymmetry other = tutti_recipe_symmetry (recipe, &call);
    if (other.n_digits != common.n_digits ||
        memcmp (other.digits, common.digits, sizeof other.digits) != 0)
      common.n_digits = 0;
    common.loops_repeat &= other.loops_repeat && recipe->n_loops == job->recipes[0]->n_loops &&
                           recipe->window == job->recipes[0]->window;
    common.ports_are_alike &= other.ports_are_alike;
    common.paths_are_alike &= other.paths_are_alike;
    common.inexact |= other.inexact;
  }
  return common;
}

/* Counts the first loop of the shortest reduced schedule, which is cheap to write at any scale. */
static void
count_ops (Planner *planner)
{
  const gboolean is_lowered = planner->folding.reduced.keeps_layout;
  const TuttiFolding shortest = {
    .reduced = { .evens = has_like_ranks (&planner->symmetry),
                 .keeps_layout = is_lowered,
                 .samples_switch = planner->folding.reduced.samples_switch,
                 .samples_paths = planner->folding.reduced.samples_paths,
                 .merges = TRUE },
    .is_reduced = TRUE
  };
  g_autoptr (TuttiSchedule) schedule = tutti_folding_schedule (&shortest, planner->job, 0);
  const TuttiLoop *loop = tutti_schedule_writer (schedule)->n_loops > 0
                              ? tutti_schedule_loop (schedule, 0, NULL)
                              : NULL;

  planner->ops = planner->merged_ops = 0;
  for (uint32_t i = 0; loop != NULL && i < loop->n_ops; i++) {
    const double weight = is_lowered ? 2 + TUTTI_OPS_PER_LOWERED_PIECE *
                                               (double) tutti_op_count_pieces (&loop->ops[i])
                                     : 1;
    planner->ops += weight * tutti_op_steps (&loop->ops[i]);
    planner->merged_ops += weight;
  }
}

static void
remap (Planner *planner, gboolean averages_fabric)
{
  const TuttiJob *job = planner->job;
  planner->folding.map = tutti_fold_map (job->cluster, job->request.shape, &planner->symmetry,
                                         &planner->folding.reduced, averages_fabric);
}

static double
cost (const Planner *planner)
{
  const TuttiFolding *folding = &planner->folding;
  const uint64_t first = planner->job->recipes[0]->n_loops - folding->reduced.skipped_loops;
  const uint64_t n_loops = folding->loops_apart > 0 ? 2 * first - folding->loops_apart : first;
  const double ops = MAX (folding->reduced.merges ? planner->merged_ops : planner->ops,
                          planner->symmetry.loop_ops);

  return tutti_fold_count (&folding->map) * (ops * (double) n_loops + TUTTI_OPS_PER_DEVICE);
}

static void
skip_loops (TuttiFolding *folding, const TuttiRecipe *recipe, int filling_loops)
{
  const uint64_t window = recipe->window;
  const uint64_t settling = (WINDOWS_TO_SETTLE + tutti_ceil_div (filling_loops, window)) * window;

  if (recipe->n_loops < 2 * settling + window)
    return;
  folding->reduced.skipped_loops = (recipe->n_loops - 2 * settling) / window * window;
  folding->loops_apart = settling;
}

/* Takes @step if that saves work, and otherwise leaves the folding as it was. */
static void
take_step (Planner *planner, TuttiApproximation step)
{
  const Planner before = *planner;
  TuttiFolding *folding = &planner->folding;
  const TuttiSymmetry *symmetry = &planner->symmetry;
  const unsigned slices = symmetry->inexact ? TUTTI_MEAN_SLICES : 0;
  unsigned approximations = step;

  if (step == TUTTI_MEAN_SLICES || step == TUTTI_MERGED_STEPS || step == TUTTI_MEAN_FABRIC) {
    folding->reduced.evens = has_like_ranks (symmetry);
    approximations = (step & ~TUTTI_MEAN_SLICES) | slices;
  }
  if (step == TUTTI_REPEATED_LOOPS && symmetry->loops_repeat)
    skip_loops (folding, planner->job->recipes[0], symmetry->filling_loops);
  folding->reduced.merges |= step == TUTTI_MERGED_STEPS && folding->reduced.evens;
  folding->reduced.thins |= step == TUTTI_THIN_TREE && has_digit (symmetry, TUTTI_THINNABLE);
  remap (planner, step == TUTTI_MEAN_FABRIC);
  if (cost (planner) < cost (&before)) {
    folding->is_reduced = TRUE;
    folding->approximations |= approximations;
  } else {
    *planner = before;
  }
}

static void
keep_small_trees_whole (TuttiSymmetry *symmetry)
{
  for (TuttiDigit *digit = symmetry->digits; digit < symmetry->digits + symmetry->n_digits; digit++)
    if (digit->symmetry_kind == TUTTI_THINNABLE && digit->radix < TUTTI_MIN_THINNED)
      digit->symmetry_kind = TUTTI_ASYMMETRIC;
}

TuttiFolding
tutti_folding_choose (const TuttiJob *job, double budget, double fabric_budget)
{
  Planner planner = { job, .symmetry = common_symmetry (job) };

  planner.folding.reduced.keeps_layout = tutti_recipe_is_lowered (job->recipes[0]);
  /* On an uneven cluster no rank stands for another, but loops still repeat. */
  if (!planner.symmetry.is_of_graph &&
      (!tutti_cluster_is_even (job->cluster) || tutti_fabric_is_torus (job->cluster)))
    planner.symmetry.n_digits = 0;
  if (budget > TUTTI_QUICK_FOLD_BUDGET)
    keep_small_trees_whole (&planner.symmetry);
  remap (&planner, FALSE);
  /* This loses next to nothing, and saves nine transfers in ten. */
  if (planner.symmetry.ports_are_alike && tutti_nodes_are_alike (job->cluster)) {
    planner.folding.is_reduced = planner.folding.reduced.samples_switch = TRUE;
    planner.folding.approximations = TUTTI_SAMPLED_SWITCH;
  }
  if (planner.symmetry.n_digits == 0 && !planner.symmetry.loops_repeat &&
      !planner.symmetry.paths_are_alike)
    return planner.folding;

  count_ops (&planner);
  /* The argument check of a rooted call has another symmetry, so that fold is not quite exact. */
  if (!planner.symmetry.inexact && !tutti_operator_has_root (job->request.op))
    take_step (&planner, TUTTI_MEAN_SLICES);
  if (planner.symmetry.paths_are_alike && cost (&planner) > budget * TUTTI_PATHS_SHARE) {
    planner.folding.is_reduced = planner.folding.reduced.samples_paths = TRUE;
    planner.folding.approximations |= TUTTI_SAMPLED_PATHS;
    count_ops (&planner);
  }
  for (unsigned step = TUTTI_MEAN_SLICES; step < TUTTI_MEAN_FABRIC && cost (&planner) > budget;
       step *= 2)
    take_step (&planner, step);
  if (cost (&planner) > fabric_budget)
    take_step (&planner, TUTTI_MEAN_FABRIC);
  return planner.folding;
}
