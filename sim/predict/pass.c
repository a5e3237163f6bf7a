#include "sim/predict/pass.h"

#include "algos/recipe/algorithm.h"
#include "base/core/error.h"
#include "sim/budgets.h"

/* Roots and ends of chains are unlike other ranks, so a few are seen before judging them all.
 * Where all ranks send and receive alike, one of them is at most UNEVENNESS times another. */
enum { DEVICES_TO_JUDGE_BY = 3, UNEVENNESS = 32 };

typedef struct {
  double ops;  /* in the whole call */
  double held; /* in memory at one time */
} Size;

static gboolean
check_limit (double n_ops, double most, const char *what, const char *advice, GError **error)
{
  return n_ops <= most ||
         tutti_refuse (error,
                       "this job is too large to simulate: about %.1f million operations %s, and "
                       "the limit is %g million; %s",
                       ceil (n_ops / 1e5) / 10, what, most / 1e6, advice);
}

static double
max_ops (const TuttiSimOptions *options)
{
  return options->max_ops > 0 ? options->max_ops : TUTTI_MAX_SIMULATED_OPS;
}

static gboolean
check_size (Size size, const TuttiSimOptions *options, GError **error)
{
  return check_limit (size.held, TUTTI_MAX_HELD_OPS, "at once",
                      "use fewer ranks, or an algorithm with fewer steps, such as nhr", error) &&
         check_limit (size.ops, max_ops (options), "in all",
                      "raise the loop size or the buffer size, or use fewer ranks", error) &&
         (options->explainer == NULL ||
          check_limit (size.ops, TUTTI_MAX_RECORDED_OPS, "to explain",
                       "ask for no explanation, or explain fewer bytes or nodes", error)) &&
         (options->trace_path == NULL ||
          check_limit (size.ops, TUTTI_MAX_RECORDED_OPS, "to trace",
                       "ask for no trace, or trace fewer bytes or ranks", error));
}

/* Judges by the first loop, which the schedule keeps for the simulation. */
static gboolean
measure (TuttiSchedule *schedule, Size *size, GError **error)
{
  const TuttiWriter *writer = tutti_schedule_writer (schedule);
  const double n_loops = (double) writer->n_loops;
  double n_ops = 0;

  if (writer->n_loops > 0) {
    const TuttiLoop *loop = tutti_schedule_loop (schedule, 0, error);
    if (loop == NULL)
      return FALSE;
    n_ops = MAX (loop->n_ops, 1);
  }
  *size = (Size){ n_ops * n_loops, n_ops * MIN (n_loops, writer->window) + TUTTI_OPS_PER_DEVICE };
  return TRUE;
}

/* Stops as soon as the job would be too large even if all remaining devices were like the least. */
static gboolean
make_schedules (const TuttiJob *job, const TuttiFolding *folding, const TuttiSimOptions *options,
                GPtrArray *schedules, Size *total, GError **error)
{
  const int n_devices = tutti_fold_count (&folding->map);
  const gboolean is_even =
      !tutti_operator_has_root (job->request.op) && job->request.op != TUTTI_SENDRECV;
  Size least = { INFINITY, INFINITY }, size;

  if (!check_limit ((double) n_devices * TUTTI_OPS_PER_DEVICE,
                    MIN (TUTTI_MAX_HELD_OPS, max_ops (options)), "at once", "use fewer ranks",
                    error))
    return FALSE;
  for (int n_made = 1; n_made <= n_devices; n_made++) {
    TuttiSchedule *schedule =
        tutti_folding_schedule (folding, job, tutti_fold_device (&folding->map, n_made - 1));
    const int n_left = n_devices - n_made;

    g_ptr_array_add (schedules, schedule);
    if (!measure (schedule, &size, error))
      return FALSE;
    *total = (Size){ total->ops + size.ops, total->held + size.held };
    least = (Size){ MIN (least.ops, size.ops), MIN (least.held, size.held) };

    const Size projected = { total->ops + n_left * least.ops, total->held + n_left * least.held };
    if (is_even &&
        MAX (projected.held / TUTTI_MAX_HELD_OPS, projected.ops / max_ops (options)) > UNEVENNESS)
      return check_size (projected, options, error);
    if (n_made >= MIN (DEVICES_TO_JUDGE_BY, n_devices) && !check_size (projected, options, error))
      return FALSE;
  }
  return TRUE;
}

/* Whether HCCL's caches would hold this call when it is made again. */
static gboolean
can_replay (const TuttiRecipe *recipe, const TuttiCall *call)
{
  if (recipe->choice.engine == TUTTI_ENGINE_CCU)
    return recipe->n_loops <= 1;
  if (recipe->choice.engine == TUTTI_ENGINE_AIV || tutti_operator_lists_blocks (call->op))
    return FALSE;
  if (call->in_place && call->op != TUTTI_BROADCAST)
    return FALSE;
  return !tutti_operator_reduces (call->op) ||
         (call->redop != TUTTI_PROD && tutti_dtype_size (call->dtype) < 8);
}

TuttiSimTask
tutti_sim_task_of (const TuttiRecipe *recipe, const TuttiTeam *team, TuttiSchedule *schedule,
                   gboolean first_call)
{
  return (TuttiSimTask){
    .schedule = schedule,
    .devices = team->devices,
    .costs = &recipe->costs,
    .launches_fast = !first_call && can_replay (recipe, tutti_schedule_call (schedule)),
    .is_lowered = tutti_recipe_is_lowered (recipe),
  };
}

TuttiSimTask
tutti_sim_task_argcheck (TuttiSimTask task, TuttiSchedule *schedule)
{
  task.schedule = schedule;
  task.is_argcheck = TRUE;
  return task;
}

/* Adds the schedules of @check to @schedules. */
static void
start_call (TuttiWorld *world, const TuttiJob *job, const TuttiJob *check,
            const TuttiFolding *folding, GPtrArray *schedules, gboolean first_call)
{
  for (int i = 0; i < tutti_fold_count (&folding->map); i++) {
    const int device = tutti_fold_device (&folding->map, i);
    int sibling, rank;

    tutti_shape_locate (job->request.shape, device, &sibling, &rank);
    const TuttiSimTask task = tutti_sim_task_of (job->recipes[sibling], job->teams[sibling],
                                                 schedules->pdata[i], first_call);
    if (check != NULL) {
      const TuttiSimTask checking =
          tutti_sim_task_argcheck (task, tutti_job_schedule (check, device));
      g_ptr_array_add (schedules, checking.schedule);
      tutti_world_start (world, &checking);
    }
    tutti_world_start (world, &task);
  }
}

gboolean
tutti_simulate_pass (const TuttiJob *job, const TuttiJob *check, const TuttiFolding *folding,
                     const TuttiSimOptions *options, TuttiOutcome *outcome, GError **error)
{
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  g_autoptr (TuttiTrace) trace = NULL;
  Size size = { 0, 0 };

  if (!make_schedules (job, folding, options, schedules, &size, error) ||
      !tutti_folding_lower (folding, &folding->map, job, (TuttiSchedule **) schedules->pdata,
                            error))
    return FALSE;
  if (options->trace_path != NULL && (trace = tutti_trace_new (job->cluster, error)) == NULL)
    return FALSE;

  const TuttiSliceSink to_trace = { tutti_trace_add, trace };
  const TuttiWorldOptions world_options = { .slices = trace != NULL ? to_trace : options->slices,
                                            .explainer = options->explainer,
                                            .give_up_after = options->give_up_after,
                                            .slack = options->slack,
                                            .may_add_slack = options->may_add_slack,
                                            .adds_slack_late = options->fold == TUTTI_FOLD_OFF,
                                            .progress = options->progress,
                                            .expected_ops = (uint64_t) size.ops,
                                            .fold = &folding->map };
  g_autoptr (TuttiWorld) world = tutti_world_new (job->cluster, &world_options);
  start_call (world, job, check, folding, schedules, options->first_call);
  return tutti_world_run (world, outcome, error) &&
         (trace == NULL || tutti_trace_save (trace, options->trace_path, error));
}
