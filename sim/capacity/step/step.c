#include "sim/capacity/step/step.h"

#include "sim/budgets.h"

static gboolean
replay_step (const TuttiTraining *training, TuttiTimes *times, int n_micro_batches,
             TuttiTrainingStep *step, GError **error)
{
  const TuttiCluster *cluster = times->setup->cluster;
  g_autoptr (TuttiWorkload) workload = tutti_step_graph_write (training, cluster, n_micro_batches);
  g_autoptr (TuttiReplay) replay =
      tutti_workload_check (workload, error) ? tutti_replay (workload, times, error) : NULL;

  if (replay == NULL)
    return FALSE;
  *step = (TuttiTrainingStep){ *training,
                               cluster->nodes,
                               replay->seconds,
                               replay->compute_seconds,
                               MAX (replay->free_seconds - replay->compute_seconds, 0),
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

/* A full pipeline repeats itself once for as many micro-batches as it has stages. */
gboolean
tutti_step_predict (const TuttiTraining *training, TuttiTimes *times, TuttiTrainingStep *step,
                    GError **error)
{
  const int all = tutti_training_micro_batches (training), period = training->pp;
  const int few = 2 * period + all % period;
  const gboolean is_affordable =
      !times->estimates && (times->setup->fold == TUTTI_FOLD_OFF ||
                            (double) all * training->model->n_layers <= TUTTI_MAX_LAYER_PASSES);
  TuttiTrainingStep shorter;

  if (is_affordable || all <= 2 * few + period)
    return replay_step (training, times, all, step, error);
  if (!replay_step (training, times, few, &shorter, error) ||
      !replay_step (training, times, few + period, step, error))
    return FALSE;
  extrapolate (step, &shorter, (all - few) / period - 1);
  return TRUE;
}
