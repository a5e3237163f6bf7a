/* For ranks that are joined both by a mesh and by a switch. The data is split once: the first
 * template takes its share over the mesh and the second the rest through the switch, both over all
 * ranks.
 *
 * Paper: none; it is HCCL's. Wang et al., "Blink: Fast and Generic Collectives for Distributed ML",
 * 2020, split between NVLink and PCIe in the same way.
 * Cost: that of the slower share.
 * Wins for large n inside one such node, by adding up the two bandwidths. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"
#include "base/core/error.h"

static gboolean
has_two_ways (const TuttiTeam *team)
{
  const TuttiIntraKind kind = team->cluster->intra.kind;
  return !tutti_team_spans_domains (team) &&
         (kind == TUTTI_INTRA_UBX || kind == TUTTI_INTRA_PCIE_MIX);
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  TuttiStaging staging = { .n_parts = 2 };

  if (!has_two_ways (recipe->team))
    return tutti_refuse (
        error, "concurrent needs ranks that share both a mesh and a switch: one node whose "
               "intra.kind is \"ubx\" or \"pcie-mix\"; use parallel or pipeline here");
  TuttiLevelProfile *profile =
      tutti_team_profile (recipe->team, recipe->choice.matcher, 1, FALSE, error);
  if (profile == NULL)
    return FALSE;

  tutti_staged_default_templates (recipe, &tutti_nhr);
  for (int part = 0; part < 2; part++)
    staging.lists[part] = tutti_stage_list_new (call->op, profile, &recipe->templates[part]);
  staging.lists[1].lane = TUTTI_LANE_BRIDGE;
  if (isnan (recipe->choice.split))
    recipe->choice.split = tutti_staged_balance (recipe, &staging.lists[0], &staging.lists[1]);
  return tutti_staged_prepare (recipe, call, &staging, error);
}

const TuttiAlgorithm tutti_concurrent = {
  .name = "concurrent",
  .summary = "one part over the mesh and one through the switch",
  .operators = TUTTI_STAGED_OPERATORS,
  .min_templates = 2,
  .max_templates = 2,
  .has_split = TRUE,
  .prepare = prepare,
  TUTTI_STAGED_METHODS,
};
