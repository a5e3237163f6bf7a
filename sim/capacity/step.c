#include "sim/capacity/step.h"

/* Passes of a micro-batch through a layer, each some 20 actions, beyond which a step is cut short.
 */
#define MAX_PASSES 2e4

static gboolean
play_step (const TuttiTraining *training, TuttiTimes *times, int n_micro_batches, TuttiStep *step,
           GError **error)
{
  const TuttiCluster *cluster = tutti_times_setup (times)->cluster;
  g_autoptr (TuttiWorkload) workload = tutti_script_write (training, cluster, n_micro_batches);
  g_autoptr (TuttiPlay) play =
      tutti_workload_check (workload, error) ? tutti_play (workload, times, error) : NULL;

  if (play == NULL)
    return FALSE;
  *step = (TuttiStep){ *training,
                       cluster->nodes,
                       play->seconds,
                       play->compute_seconds,
                       MAX (play->free_seconds - play->compute_seconds, 0),
                       .limit = play->limit,
                       .shortcuts = play->shortcuts };
  for (int role = 0; role < TUTTI_N_ROLES; role++) {
    step->roles[role].volume =
        tutti_workload_volume (workload, tutti_role_names[role], TUTTI_ALL_OPERATORS);
    step->roles[role].exposed =
        tutti_play_exposed (play, workload, tutti_role_names[role], TUTTI_ALL_OPERATORS);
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
extrapolate (TuttiStep *step, const TuttiStep *shorter, int n_more)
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
tutti_step_predict (const TuttiTraining *training, TuttiTimes *times, TuttiStep *step,
                    GError **error)
{
  const int all = tutti_training_micro_batches (training), period = training->pp;
  const int few = 2 * period + all % period;
  const gboolean is_affordable = !tutti_times_are_estimates (times) &&
                                 (tutti_times_setup (times)->fold == TUTTI_FOLD_OFF ||
                                  (double) all * training->model->n_layers <= MAX_PASSES);
  TuttiStep shorter;

  if (is_affordable || all <= 2 * few + period)
    return play_step (training, times, all, step, error);
  if (!play_step (training, times, few, &shorter, error) ||
      !play_step (training, times, few + period, step, error))
    return FALSE;
  extrapolate (step, &shorter, (all - few) / period - 1);
  return TRUE;
}
