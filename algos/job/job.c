#include "algos/job/job.h"

#include "algos/recipe/algorithm.h"
#include "algos/rounds/lower.h"
#include "algos/select/argcheck.h"
#include "algos/select/auto.h"

void
tutti_job_free (TuttiJob *job)
{
  if (job == NULL)
    return;
  g_ptr_array_unref (job->distinct_recipes);
  for (int i = 0; i < job->n_teams; i++)
    tutti_team_free (job->teams[i]);
  g_free (job->teams);
  g_free (job->recipes);
  g_clear_pointer (&job->calls, tutti_calls_free);
  g_free (job);
}

gboolean
tutti_job_new_argcheck (const TuttiJob *job, TuttiJob **check, GError **error)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0), checking = tutti_argcheck_call (&call);
  const TuttiChoice open = tutti_choice_open ();
  const TuttiRequest request = { .op = checking.op,
                                 .dtype = checking.dtype,
                                 .in_place = checking.in_place,
                                 .bytes = tutti_call_bytes (&checking),
                                 .shape = job->request.shape };

  *check = NULL;
  if (!tutti_argcheck_applies (&call))
    return TRUE;
  *check = tutti_job_new (job->cluster, &request, &open, tutti_argcheck_limits, error);
  return *check != NULL;
}

gboolean
tutti_job_hash (const TuttiJob *job, uint64_t *sum, GError **error)
{
  *sum = 0;
  for (int device = 0; device < tutti_cluster_size (job->cluster); device++) {
    g_autoptr (TuttiSchedule) schedule = tutti_job_schedule (job, device);
    uint64_t hash;

    if (!tutti_schedule_hash (schedule, &hash, error))
      return FALSE;
    *sum += hash;
  }
  return TRUE;
}

const TuttiTeam *
tutti_job_team (const TuttiJob *job, int device)
{
  int sibling, rank;

  tutti_shape_locate (job->request.shape, device, &sibling, &rank);
  return job->teams[sibling];
}

TuttiSchedule *
tutti_job_schedule (const TuttiJob *job, int device)
{
  int sibling, rank;

  tutti_shape_locate (job->request.shape, device, &sibling, &rank);
  const TuttiCall call = tutti_calls_get (job->calls, rank);
  return tutti_recipe_schedule (job->recipes[sibling], &call);
}

static gboolean
prove_rounds (const TuttiJob *job, const TuttiRecipe *recipe, unsigned required, GError **error)
{
  g_autoptr (GArray) members = tutti_rounds_of_team (recipe, recipe->team, job->calls, error);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  TuttiProof proof;

  for (guint i = 0; members != NULL && i < members->len; i++)
    g_ptr_array_add (schedules,
                     tutti_lower_member (&g_array_index (members, TuttiRoundMember, i), NULL));
  if (members != NULL && tutti_prove ((TuttiSchedule **) schedules->pdata, (int) members->len,
                                      required, &proof, error))
    return TRUE;
  g_prefix_error (error, "in rounds: ");
  return FALSE;
}

gboolean
tutti_job_prove (const TuttiJob *job, int sibling, TuttiProof *proof, GError **error)
{
  const TuttiRecipe *recipe = job->recipes[sibling];
  const TuttiTeam *team = recipe->team;
  const unsigned required = (recipe->algorithm->bits_may_differ ? 0 : TUTTI_SAME_BITS) |
                            (recipe->limits.deterministic ? TUTTI_RANK_ORDER : 0);
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_full (team->size, (GDestroyNotify) tutti_schedule_free);

  for (int rank = 0; rank < team->size; rank++)
    g_ptr_array_add (schedules, tutti_job_schedule (job, team->devices[rank]));
  return tutti_prove ((TuttiSchedule **) schedules->pdata, team->size, required, proof, error) &&
         (!tutti_recipe_is_lowered (recipe) ||
          prove_rounds (job, recipe, proof->guarantees, error));
}
