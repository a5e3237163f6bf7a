/* Which ranks and loops of the executors of staged.h are alike. */
#include "algos/executors/staged.h"

#define LOOP_TOLERANCE 0.01

static TuttiLikeness
likeness_of (const TuttiCourse *course, int level)
{
  const TuttiLayout *layout = course->survey->layout;
  const TuttiLikeness likeness = course->templates[level]->likeness;
  const int size = layout->levels[level].widest;
  const gboolean is_last = level == course->order[layout->n_levels - 1];

  if (likeness == TUTTI_THINNABLE)
    return is_last && !course->as_hccl && size >= TUTTI_LEAST_THINNED &&
                   !tutti_vector_has_cells (course->op)
               ? likeness
               : TUTTI_UNLIKE;
  if (tutti_operator_lists_blocks (course->op) ||
      (likeness == TUTTI_ALIKE_XORED && (size & (size - 1)) != 0))
    return TUTTI_UNLIKE;
  return tutti_operator_has_root (course->op) && !(course->as_hccl && course->op == TUTTI_REDUCE)
             ? TUTTI_UNLIKE
             : likeness;
}

static void
add_digits (const TuttiStaging *staging, TuttiSymmetry *symmetry)
{
  const TuttiCourse *course = &staging->courses[0];
  const TuttiLayout *layout = course->survey->layout;

  /* Several rings walk every other node backwards. */
  if (course->rings > 1) {
    const int period = 2 * course->per_node;
    if (layout->n_ranks % period == 0) {
      symmetry->digits[symmetry->n_digits++] = (TuttiDigit){ period, TUTTI_UNLIKE };
      symmetry->digits[symmetry->n_digits++] =
          (TuttiDigit){ layout->n_ranks / period, likeness_of (course, 0) };
    }
    return;
  }
  for (int level = 0; level < layout->n_levels; level++) {
    TuttiLikeness likeness = likeness_of (course, level);
    if (likeness != likeness_of (&staging->courses[staging->n_parts - 1], level))
      likeness = TUTTI_UNLIKE;
    symmetry->digits[symmetry->n_digits++] = (TuttiDigit){ layout->levels[level].widest, likeness };
  }
}

static gboolean
has_remainders (const TuttiRecipe *recipe, const TuttiCall *call)
{
  uint64_t offset = 0;

  for (uint64_t loop = 0; loop < recipe->n_loops && !tutti_vector_has_cells (call->op); loop++) {
    const TuttiParts parts = tutti_staged_size_loop (recipe, call, loop, offset);
    if (parts.counts[0] % call->n_ranks != 0 || parts.counts[1] % call->n_ranks != 0)
      return TRUE;
    offset += parts.counts[0] + parts.counts[1];
  }
  return FALSE;
}

/* HCCL's loops grow a little as their roundings add up. */
static gboolean
loops_repeat (const TuttiRecipe *recipe, const TuttiCall *call)
{
  if (recipe->n_loops < 2)
    return FALSE;

  const TuttiParts first = tutti_staged_size_loop (recipe, call, 0, 0);
  const double mean =
      (double) ((const TuttiStaging *) recipe->state)->last_offset / (double) (recipe->n_loops - 1);
  return fabs ((double) (first.counts[0] + first.counts[1]) - mean) <= LOOP_TOLERANCE * mean;
}

void
tutti_staged_symmetry (const TuttiRecipe *recipe, const TuttiCall *call, TuttiSymmetry *symmetry)
{
  const TuttiStaging *staging = recipe->state;
  const TuttiLayout *layout = staging->courses[0].survey->layout;
  const TuttiCosts *costs = tutti_recipe_costs (recipe);
  /* In a sketch every node has a root, which only shows if its copy costs something. */
  const gboolean root_shows = call->op == TUTTI_REDUCE &&
                              (costs->copy > 0 || costs->operation > 0 || call->redop == TUTTI_AVG);

  symmetry->loops_repeat = loops_repeat (recipe, call);
  /* Mean slices are made by counting in fractions of an element, which must not overflow. */
  if (!layout->is_grid || !layout->is_in_order || recipe->length > UINT64_MAX / 256 / call->n_ranks)
    return;
  add_digits (staging, symmetry);
  symmetry->inexact = root_shows || has_remainders (recipe, call);
  if (tutti_operator_has_root (call->op))
    symmetry->tree_root = tutti_layout_place (layout, call->root).coordinate[layout->n_levels - 1];
}
