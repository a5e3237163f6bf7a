#include "algos/export/nccl-tuning.h"

#include "topologies/network/tiers.h"

const char *const tutti_nccl_pattern_names[] = { "tree", "ring", "nvls", "nvls_tree", "pat" };
const char *const tutti_nccl_protocol_names[] = { "ll", "ll128", "simple" };

TuttiNcclGroup
tutti_nccl_group (const TuttiCluster *cluster, TuttiShape shape)
{
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, shape, 0);
  const TuttiPaths paths = tutti_paths_of (team);
  TuttiNcclGroup group = { shape, 1, tutti_nccl_machine (cluster, &paths) };

  for (int rank = 1; rank < team->size; rank++)
    group.nodes += !tutti_shares_domain (cluster, team->devices[rank], team->devices[rank - 1]);
  return group;
}

gboolean
tutti_nccl_entry_forces (const TuttiPlanEntry *entry)
{
  return tutti_choice_is_vendor (&entry->choice) &&
         !(isnan (tutti_choice_get (&entry->choice, "pattern")) &&
           isnan (tutti_choice_get (&entry->choice, "protocol")));
}
