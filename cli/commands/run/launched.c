#include "cli/commands/run/launched.h"

#include "base/core/error.h"

TuttiStudy *
tutti_run_launched_study (const TuttiEngine *engine, const TuttiOptions *options,
                          TuttiStudyRules rules, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  g_autoptr (TuttiCluster) hosts = tutti_cluster_of_job (engine, NULL, error);

  rules.cluster = hosts;
  rules.quiet = tutti_engine_rank (engine) != 0;
  g_autoptr (TuttiStudy) study = hosts != NULL ? tutti_study_new (options, &rules, error) : NULL;
  if (study != NULL && tutti_cluster_size (study->cluster) != n_ranks)
    return tutti_refuse_null (error, "the launcher started %d ranks, but the options ask for %d",
                              n_ranks, tutti_cluster_size (study->cluster));
  return g_steal_pointer (&study);
}
