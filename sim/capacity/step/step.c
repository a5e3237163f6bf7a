#include "sim/capacity/step/step.h"

#include "sim/budgets.h"

static gboolean
is_exact (const TuttiTimes *times)
{
  return !times->estimates && times->setup->fold == TUTTI_FOLD_OFF;
}

static gboolean
replay_step (const TuttiStages *stages, const TuttiPipeline *pipeline, TuttiTimes *times,
             TuttiTrainingStep *step, GError **error)
{
  const TuttiCluster *cluster = times->setup->cluster;
  double host_wait;
  g_autoptr (TuttiWorkload) workload =
      tutti_step_graph_write (stages, pipeline, !is_exact (times), &host_wait);
  g_autoptr (TuttiReplay) replay =
      tutti_workload_check (workload, error) ? tutti_replay (workload, times, error) : NULL;

  if (replay == NULL)
    return FALSE;

  const double compute = pipeline->n_stages == 1
                             ? replay->free_seconds
                             : MIN (replay->compute_seconds + host_wait, replay->free_seconds);
  *step = (TuttiTrainingStep){ *stages->training,
                               cluster->nodes,
                               replay->seconds,
                               compute,
                               replay->free_seconds - compute,
                               host_wait > 0 ? MAX (compute - replay->compute_seconds, 0) : 0,
                               .limit = replay->limit,
                               .shortcuts = replay->shortcuts };
  for (int role = 0; role < TUTTI_N_ROLES; role++) {
    step->roles[role].volume =
        tutti_workload_volume (workload, tutti_role_names[role], TUTTI_ALL_OPERATORS);
    step->roles[role].exposed =
        tutti_replay_exposed (replay, workload, tutti_role_names[role], TUTTI_ALL_OPERATORS);
  }
  return TRUE;
}

static void
extend (double *value, double shorter, int n_more)
{
  *value += (*value - shorter) * n_more;
}

/* Adds @n_more times what @step has over @shorter. */
static void
extrapolate (TuttiTrainingStep *step, const TuttiTrainingStep *shorter, int n_more)
{
  double exposed = 0;

  extend (&step->seconds, shorter->seconds, n_more);
  extend (&step->compute, shorter->compute, n_more);
  extend (&step->host, shorter->host, n_more);
  extend (&step->bubble, shorter->bubble, n_more);
  step->bubble = MAX (step->bubble, 0);
  step->seconds = MAX (step->seconds, step->compute + step->bubble);
  for (int role = 0; role < TUTTI_N_ROLES; role++) {
    extend (&step->roles[role].volume.n_calls, shorter->roles[role].volume.n_calls, n_more);
    extend (&step->roles[role].volume.bytes, shorter->roles[role].volume.bytes, n_more);
    extend (&step->roles[role].exposed, shorter->roles[role].exposed, n_more);
    step->roles[role].exposed = MAX (step->roles[role].exposed, 0);
    exposed += step->roles[role].exposed;
  }
  for (int role = 0; role < TUTTI_N_ROLES && exposed > 0; role++)
    step->roles[role].exposed *= (step->seconds - step->compute - step->bubble) / exposed;
  step->shortcuts |= TUTTI_REPEATED_MICRO_BATCHES;
}

/* Passes that move weights or gradients are written bucket by bucket. */
static double
count_passes (const TuttiTraining *training)
{
  return (double) tutti_training_micro_batches (training) *
         (tutti_training_frees_gradients (training) ? training->model->n_layers
                                                    : training->pp * training->vpp);
}

gboolean
tutti_step_predict (const TuttiTraining *training, TuttiTimes *times, TuttiTrainingStep *step,
                    GError **error)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, times->setup->cluster);
  int n_periods;
  TuttiPipeline pipeline = tutti_pipeline_shorten (&stages->pipeline, &n_periods);
  TuttiTrainingStep shorter;

  times->is_brief = TRUE;
  if (n_periods == 0 || is_exact (times) ||
      (!times->estimates && count_passes (training) <= TUTTI_MAX_STEP_PASSES))
    return replay_step (stages, &stages->pipeline, times, step, error);
  if (!replay_step (stages, &pipeline, times, &shorter, error))
    return FALSE;
  pipeline.n_micro_batches += pipeline.n_stages;
  if (!replay_step (stages, &pipeline, times, step, error))
    return FALSE;
  extrapolate (step, &shorter, n_periods - 1);
  return TRUE;
}
