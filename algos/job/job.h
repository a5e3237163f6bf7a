/* A job is one collective on every device of a cluster, seen from outside: what `sim`, `verify`,
 * `tune` and `run` work on. Sibling teams all make the same call at once. */
#pragma once

#include "algos/call/request.h"
#include "algos/checker/checker.h"
#include "algos/recipe/recipe.h"

/* Hashing means writing every rank's schedule, which is done only for up to this many. */
#define TUTTI_MAX_HASHED_RANKS 256

typedef struct {
  const TuttiCluster *cluster; /* borrowed */
  TuttiRequest request; /* with its shape resolved, and its bytes rounded to whole elements */
  int n_teams;
  TuttiTeam **teams;
  TuttiRecipe **recipes; /* one a team; teams that see the same hardware share theirs */
  GPtrArray *distinct_recipes;
  TuttiCalls *calls;
} TuttiJob;

TuttiJob *tutti_job_new (const TuttiCluster *cluster, const TuttiRequest *request,
                         const TuttiChoice *choice, TuttiLimits limits, GError **error);
void tutti_job_free (TuttiJob *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiJob, tutti_job_free)

/* Gives the job of the argument check that runs beside @job, or NULL if it has none. */
gboolean tutti_job_new_argcheck (const TuttiJob *job, TuttiJob **check, GError **error);

/* Gives the sum of the hashes of all devices' schedules. */
gboolean tutti_job_hash (const TuttiJob *job, uint64_t *sum, GError **error);

/* Returns: the team of @device. A schedule's peer p is the device team->devices[p]. */
const TuttiTeam *tutti_job_team (const TuttiJob *job, int device);

/* Returns: (transfer full): the schedule of @device. It borrows @job. */
TuttiSchedule *tutti_job_schedule (const TuttiJob *job, int device);

/* Runs the checker on the team @sibling, and requires what its algorithm and limits promise.
 * Where the job runs in rounds, those are proved too. The hash is that of the schedules. */
gboolean tutti_job_prove (const TuttiJob *job, int sibling, TuttiProof *proof, GError **error);
