/* One level at a time, with a fence after each: the classic hierarchical collective. Only the
 * slices cross the upper levels, but each class of link idles while another works.
 *
 * Paper: Cho, Finkler, Kung and Hunter, "BlueConnect: Decomposing All-Reduce for Deep Learning on
 * Heterogeneous Network Hierarchy", 2019.
 * Cost: the sum of the levels' costs, each for 1 / p of the bytes of the level below.
 * Wins over a flat template where the upper links are much the slower. `pipeline` is never
 * worse. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const uint64_t half = recipe->limits.buffer_bytes / 2 / tutti_dtype_size (call->dtype);
  TuttiStaging staging = { .n_parts = 1,
                           .fenced = TRUE,
                           .max_length = MAX (1, half / tutti_call_blocks_a_loop (call)) };

  tutti_staged_default_templates (recipe, &tutti_nhr);
  return tutti_staged_list (recipe, call, FALSE, &staging.lists[0], error) &&
         tutti_staged_prepare (recipe, call, &staging, error);
}

const TuttiAlgorithm tutti_sequence = {
  .name = "sequence",
  .summary = "one level at a time",
  .operators = TUTTI_STAGED_OPERATORS,
  .min_templates = 2,
  .max_templates = TUTTI_MAX_LEVELS,
  .prepare = prepare,
  TUTTI_STAGED_METHODS,
};
