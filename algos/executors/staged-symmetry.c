/* Which ranks and loops of the executors of staged.h are alike. */
#include "algos/executors/staged.h"

#define LOOP_TOLERANCE 0.01

static TuttiSymmetryKind
symmetry_kind_of (const TuttiStageList *list, int level)
{
  const TuttiLayout *layout = list->profile->layout;
  const TuttiSymmetryKind symmetry_kind = list->templates[level]->symmetry_kind;
  const int size = layout->levels[level].widest;
  const gboolean is_last = level == list->order[layout->n_levels - 1];

  if (symmetry_kind == TUTTI_THINNABLE)
    return is_last && !list->as_hccl && size >= TUTTI_MIN_THINNED &&
                   !tutti_view_has_cells (list->op)
               ? symmetry_kind
               : TUTTI_ASYMMETRIC;
  if (tutti_operator_lists_blocks (list->op) ||
      (symmetry_kind == TUTTI_XOR_SYMMETRIC && (size & (size - 1)) != 0))
    return TUTTI_ASYMMETRIC;
  return tutti_operator_has_root (list->op) && !(list->as_hccl && list->op == TUTTI_REDUCE)
             ? TUTTI_ASYMMETRIC
             : symmetry_kind;
}

static void
add_digits (const TuttiStaging *staging, TuttiSymmetry *symmetry)
{
  const TuttiStageList *list = &staging->lists[0];
  const TuttiLayout *layout = list->profile->layout;

  /* Several rings walk every other node backwards. */
  if (list->rings > 1) {
    const int period = 2 * list->per_node;
    if (layout->n_ranks % period == 0) {
      symmetry->digits[symmetry->n_digits++] = (TuttiDigit){ period, TUTTI_ASYMMETRIC };
      symmetry->digits[symmetry->n_digits++] =
          (TuttiDigit){ layout->n_ranks / period, symmetry_kind_of (list, 0) };
    }
    return;
  }
  for (int level = 0; level < layout->n_levels; level++) {
    TuttiSymmetryKind symmetry_kind = symmetry_kind_of (list, level);
    if (symmetry_kind != symmetry_kind_of (&staging->lists[staging->n_parts - 1], level))
      symmetry_kind = TUTTI_ASYMMETRIC;
    symmetry->digits[symmetry->n_digits++] =
        (TuttiDigit){ layout->levels[level].widest, symmetry_kind };
  }
}

static gboolean
has_remainders (const TuttiRecipe *recipe, const TuttiCall *call)
{
  uint64_t offset = 0;

  for (uint64_t loop = 0; loop < recipe->n_loops && !tutti_view_has_cells (call->op); loop++) {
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
  const TuttiLayout *layout = staging->lists[0].profile->layout;
  const TuttiCosts *costs = &recipe->costs;
  /* In a reduced schedule every node has a root, which only shows if its copy costs something. */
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
