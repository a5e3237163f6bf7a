/* No fences: several loops are in flight, each in its own slot of the scratch and each in another
 * stage, so that every class of link is always busy. A second part takes level 1 first where that
 * evens out the load. For Reduce and Broadcast the root owns no slice. Its links then carry the
 * result alone, and a chain between the nodes crosses each NIC once.
 *
 * Paper: Rashidi et al., "Themis: A Network Bandwidth-Aware Collective Scheduling Policy for
 * Distributed Training of DL Models", 2022.
 * Cost: one loop through all stages, and for each further loop the time of the busiest class of
 * link.
 * Wins for large n on two or three levels, where it approaches the lower bound. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const gboolean rooted = call->op == TUTTI_REDUCE || call->op == TUTTI_BROADCAST;
  TuttiStaging staging = { .n_parts = 1, .overlaps = TRUE };
  TuttiStageList *first = &staging.lists[0], *second = &staging.lists[1];
  double *split = &recipe->choice.split;

  tutti_staged_default_templates (recipe, rooted ? &tutti_chain : &tutti_nhr);
  if (!tutti_staged_list (recipe, call, FALSE, first, error))
    return FALSE;
  first->spares_root = rooted && tutti_choice_get (&recipe->choice, "spare-root") == 1;
  /* A second part would have doubling go first. */
  if (isnan (*split) &&
      (rooted || first->templates[1] == &tutti_doubling || !first->profile->layout->is_grid))
    *split = 1;

  if (*split != 1) {
    if (!tutti_staged_list (recipe, call, TRUE, second, error))
      return FALSE;
    second->spares_root = first->spares_root;
    tutti_stage_list_swap_levels (second);
    if (isnan (*split))
      *split = tutti_staged_balance (recipe, first, second);
  }
  staging.n_parts = *split == 1 ? 1 : 2;
  return tutti_staged_prepare (recipe, call, &staging, error);
}

static const TuttiParameter spare_root = {
  "spare-root",
  "1: in reduce and broadcast the root owns no slice",
  .default_value = 1,
  .least = 0,
  .most = 1,
  .integer = TRUE,
  .operators = TUTTI_OPERATOR_BIT (TUTTI_REDUCE) | TUTTI_OPERATOR_BIT (TUTTI_BROADCAST),
  .n_searched = 2,
  .searched = { 1, 0 },
};

const TuttiAlgorithm tutti_pipeline = {
  .name = "pipeline",
  .summary = "loops and parts overlap without fences, so that all links stay busy",
  .operators = TUTTI_STAGED_OPERATORS,
  .min_templates = 2,
  .max_templates = TUTTI_MAX_LEVELS,
  .has_split = TRUE,
  .n_parameters = 1,
  .parameters = &spare_root,
  .prepare = prepare,
  TUTTI_STAGED_METHODS,
};
