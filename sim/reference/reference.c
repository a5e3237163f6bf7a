#include "sim/reference/reference.h"

#include "base/core/error.h"
#include "base/core/workers.h"
#include "sim/predict/pass.h"
#include "sim/reference/ranks.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_DEVICES = 1024, MAX_SECONDS = 600 };

const char *const tutti_network_model_names[] = { "fluid", "raw", "CM02", "LV08", "SMPI", NULL };

typedef struct {
  const TuttiJob *job;
  TuttiNetworkModel model;
  gboolean first_call;
} ReferenceCall;

typedef struct {
  double seconds;
  int code;
  char failure[1024]; /* empty if there is none */
} Reply;

static gboolean
add_team (GArray *tasks, const ReferenceCall *call, const TuttiJob *check, int sibling,
          GError **error)
{
  const TuttiJob *job = call->job;
  const TuttiRecipe *recipe = job->recipes[sibling];
  const TuttiTeam *team = job->teams[sibling];
  GArray *members = NULL;

  if (tutti_recipe_is_lowered (recipe) &&
      (members = tutti_rounds_of_team (recipe, team, job->calls, error)) == NULL)
    return FALSE;
  for (int rank = 0; rank < team->size; rank++) {
    TuttiSchedule *schedule =
        members != NULL
            ? tutti_lower_member (&g_array_index (members, TuttiRoundMember, rank), NULL)
            : tutti_job_schedule (job, team->devices[rank]);
    const TuttiReferenceTask task = {
      schedule,        team->devices,
      &recipe->costs,  tutti_sim_task_of (recipe, team, schedule, call->first_call).launches_fast,
      members != NULL, FALSE
    };
    if (check != NULL) {
      TuttiReferenceTask checking = task;
      checking.schedule = tutti_job_schedule (check, team->devices[rank]);
      checking.is_argcheck = TRUE;
      g_array_append_val (tasks, checking);
    }
    g_array_append_val (tasks, task);
  }
  return TRUE;
}

static gboolean
play (const ReferenceCall *call, double *seconds, GError **error)
{
  const TuttiJob *job = call->job;
  g_autoptr (GArray) tasks = g_array_new (FALSE, FALSE, sizeof (TuttiReferenceTask));
  TuttiJob *check = NULL;

  if (tutti_simulates_argcheck (job->recipes[0]) && !tutti_job_new_argcheck (job, &check, error))
    return FALSE;
  for (int sibling = 0; sibling < job->n_teams; sibling++)
    if (!add_team (tasks, call, check, sibling, error))
      return FALSE;
  return tutti_reference_run (job->cluster, call->model, tasks, seconds, error);
}

static void
answer_in_worker (size_t task G_GNUC_UNUSED, void *result, void *call)
{
  g_autoptr (GError) error = NULL;
  Reply *reply = result;

  signal (SIGALRM, SIG_DFL);
  alarm (MAX_SECONDS);
  if (!play (call, &reply->seconds, &error)) {
    reply->code = error->domain == TUTTI_ERROR ? error->code : TUTTI_ERROR_INPUT;
    g_strlcpy (reply->failure, error->message, sizeof reply->failure);
  }
}

static gboolean
check_exit (size_t task G_GNUC_UNUSED, const TuttiTaskExit *exit, void *data G_GNUC_UNUSED,
            GError **error)
{
  const int signal_number = WIFSIGNALED (exit->status) ? WTERMSIG (exit->status) : 0;

  if (signal_number == SIGALRM)
    return tutti_refuse (error,
                         "this job is too large for a reference run: SimGrid has not ended it "
                         "after %d minutes; use fewer ranks or bytes",
                         MAX_SECONDS / 60);
  return exit->status == 0 ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "SimGrid's process has failed (%s): %.*s",
                     signal_number != 0 ? g_strsignal (signal_number) : "it exited",
                     (int) strcspn (exit->errors, "\n"), exit->errors);
}

gboolean
tutti_simulate_reference (const TuttiJob *job, TuttiNetworkModel model, gboolean first_call,
                          double *seconds, GError **error)
{
  ReferenceCall call = { job, model, first_call };
  const TuttiTaskSet tasks = { 1, sizeof (Reply), answer_in_worker, .data = &call, check_exit };
  Reply reply;

  if (job->cluster->host.cores > 0)
    return tutti_refuse (
        error, "a reference run has no model of hosts' processors; use a cluster without \"host\"");
  if (tutti_cluster_size (job->cluster) > MAX_DEVICES)
    return tutti_refuse (error, "a reference run takes at most %d devices, and this cluster has %d",
                         MAX_DEVICES, tutti_cluster_size (job->cluster));
  if (!tutti_work (&tasks, 1, &reply, error))
    return FALSE;
  *seconds = MAX (reply.seconds, job->recipes[0]->costs.floor);
  return reply.failure[0] == '\0' || tutti_fail (error, reply.code, "%s", reply.failure);
}
