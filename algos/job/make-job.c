/* Makes a job: its teams, their calls, and a recipe for each. */
#include "algos/job/synthesis.h"
#include "algos/select/auto.h"
#include "algos/synth/synth.h"
#include "topologies/network/tiers.h"

static gboolean
add_recipes (TuttiJob *job, TuttiChoice choice, TuttiLimits limits, GError **error)
{
  if (tutti_choice_is_synth (&choice) && choice.forest == NULL &&
      !tutti_synthesise (job, &choice, limits, error))
    return FALSE;

  /* Teams that start a multiple of this many devices apart see the same hardware. But each has
   * trees of its own. */
  const int period = choice.forest != NULL ? tutti_cluster_size (job->cluster)
                                           : tutti_fabric_period (job->cluster);
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  g_autofree TuttiRecipe **by_offset = g_new0 (TuttiRecipe *, period);

  for (int i = 0; i < job->n_teams; i++) {
    TuttiRecipe **shared = &by_offset[job->teams[i]->devices[0] % period];
    if (*shared == NULL) {
      *shared = tutti_recipe_new (job->teams[i], &call, &choice, limits, error);
      if (*shared == NULL)
        return FALSE;
      g_ptr_array_add (job->distinct_recipes, *shared);
    }
    job->recipes[i] = *shared;
  }
  return TRUE;
}

TuttiJob *
tutti_job_new (const TuttiCluster *cluster, const TuttiRequest *request, const TuttiChoice *choice,
               TuttiLimits limits, GError **error)
{
  g_autoptr (TuttiJob) job = g_new0 (TuttiJob, 1);

  job->cluster = cluster;
  job->request = *request;
  job->distinct_recipes = g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_recipe_free);
  if (!tutti_shape_resolve (&job->request.shape, cluster, error))
    return NULL;
  job->calls = tutti_calls_new (&job->request, job->request.shape.size, error);
  if (job->calls == NULL)
    return NULL;
  job->request.bytes = tutti_calls_bytes (job->calls);
  job->n_teams = tutti_cluster_size (cluster) / job->request.shape.size;
  job->teams = g_new0 (TuttiTeam *, job->n_teams);
  job->recipes = g_new0 (TuttiRecipe *, job->n_teams);
  for (int i = 0; i < job->n_teams; i++)
    job->teams[i] = tutti_team_of_shape (cluster, job->request.shape, i);
  return add_recipes (job, *choice, limits, error) ? g_steal_pointer (&job) : NULL;
}
