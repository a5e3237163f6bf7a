/* One time cannot determine three constants, so it moves each as far as that is in doubt and as the
 * step depends on it: this is the mean of a Gaussian posterior. A step that the host bounds thus
 * corrects the host, and mostly leaves the clock alone. The network stays as it is, since its own
 * benchmarks determine it far better. */
#include "sim/capacity/step/step-fit.h"

#include "topologies/description/quantities.h"

enum { ARITHMETIC, MEMORY, HOST, N_CONSTANTS, MAX_TRIALS = 16 };

/* Standard deviations of logarithms: of what slows all three, and of what slows each alone. */
#define COMMON_DOUBT 0.12
static const double own_doubts[N_CONSTANTS] = { 0.08, 0.2, 0.6 };

#define SOURCE "fitted to one measured step"
#define PROBE 0.05
#define TOLERANCE 1e-4
/* The interval, in logarithms. The timed step may have had a cause of its own, so the interval also
 * reaches some way back towards the prediction before the fit. */
#define FITTED_DOUBT 0.1
#define MAX_REACH_BACK 0.16

typedef struct {
  const TuttiTraining *training;
  const TuttiCluster *given;
  TuttiCluster trial; /* shares all that the given one points to */
  TuttiTimes *times;
  double log_before; /* of the step on the given cluster */
} StepFit;

/* Gives the logarithm of the step, with each constant slower by its own logarithm. */
static gboolean
try_slowed (StepFit *fit, const double *direction, double distance, double *log_seconds,
            GError **error)
{
  const TuttiKernelCosts *given = &fit->given->device.kernels;
  TuttiTrainingStep step;
  double factors[N_CONSTANTS];

  for (int i = 0; i < N_CONSTANTS; i++)
    factors[i] = exp (direction[i] * distance);
  fit->trial.device.efficiency =
      CLAMP (fit->given->device.efficiency / factors[ARITHMETIC], TUTTI_MIN_EFFICIENCY, 1);
  fit->trial.device.kernels.burst_efficiency =
      CLAMP (given->burst_efficiency / factors[ARITHMETIC], TUTTI_MIN_EFFICIENCY, 1);
  fit->trial.device.kernels.memory_efficiency =
      CLAMP (given->memory_efficiency / factors[MEMORY], TUTTI_MIN_EFFICIENCY, 1);
  fit->trial.device.kernels.issue = MIN (given->issue * factors[HOST], 1);
  if (!tutti_step_predict (fit->training, fit->times, &step, error))
    return FALSE;
  *log_seconds = log (step.seconds);
  return TRUE;
}

static gboolean
find_direction (StepFit *fit, double *direction, double *log_seconds, GError **error)
{
  double common = 0, longest = 0;

  if (!try_slowed (fit, direction, 0, log_seconds, error))
    return FALSE;
  for (int i = 0; i < N_CONSTANTS; i++) {
    double alone[N_CONSTANTS] = { 0 }, slowed;

    alone[i] = 1;
    if (!try_slowed (fit, alone, PROBE, &slowed, error))
      return FALSE;

    const double share = MAX ((slowed - *log_seconds) / PROBE, PROBE * PROBE);
    direction[i] = own_doubts[i] * own_doubts[i] * share;
    common += COMMON_DOUBT * COMMON_DOUBT * share;
  }
  for (int i = 0; i < N_CONSTANTS; i++)
    longest = MAX (longest, direction[i] + common);
  for (int i = 0; i < N_CONSTANTS; i++)
    direction[i] = (direction[i] + common) / longest;
  return TRUE;
}

/* The secant method, kept inside the interval that is known to hold the answer. */
static gboolean
solve (StepFit *fit, double target, GError **error)
{
  double direction[N_CONSTANTS] = { 0 }, reached;
  double high = -log (TUTTI_MIN_EFFICIENCY), low = -high, distance = 0, slope = 1;

  if (!find_direction (fit, direction, &reached, error))
    return FALSE;
  fit->log_before = reached;
  for (int trial = 0; trial < MAX_TRIALS; trial++) {
    const double before = reached;
    double next = distance + (target - reached) / slope;

    *(reached < target ? &low : &high) = distance;
    if (!(next >= low && next <= high))
      next = (low + high) / 2;
    if (!try_slowed (fit, direction, next, &reached, error))
      return FALSE;
    if (fabs (reached - target) < TOLERANCE || next == distance)
      break;
    slope = MAX ((reached - before) / (next - distance), TOLERANCE);
    distance = next;
  }
  return TRUE;
}

/* One text for the whole file's sources is left as it is. */
static void
record (cJSON *description, const char *path, cJSON *value, const char *source)
{
  tutti_json_set (description, path, value, NULL);
  if (tutti_json_given (description, "sources") == NULL)
    tutti_json_put (description, "sources", cJSON_CreateObject ());

  cJSON *sources = tutti_json_member (description, "sources");
  if (cJSON_IsObject (sources))
    tutti_json_put (sources, path, cJSON_CreateString (source));
}

static cJSON *
rounded (double value)
{
  return cJSON_CreateNumber (round (value * 1e6) / 1e6);
}

static void
record_fit (const TuttiCluster *fitted, double back, cJSON *description)
{
  static const char interval[] = "tutti's errors on published runs, after a fit to one step";
  const TuttiKernelCosts *kernels = &fitted->device.kernels;
  char number[G_ASCII_DTOSTR_BUF_SIZE];
  g_autofree char *issue = g_strconcat (
      g_ascii_formatd (number, sizeof number, "%.3f", kernels->issue * 1e6), " us", NULL);

  record (description, "device.efficiency", rounded (fitted->device.efficiency), SOURCE);
  if (tutti_json_given (description, "device.kernels.burst_efficiency") != NULL)
    record (description, "device.kernels.burst_efficiency", rounded (kernels->burst_efficiency),
            SOURCE);
  if (kernels->memory_bandwidth > 0)
    record (description, "device.kernels.memory_efficiency", rounded (kernels->memory_efficiency),
            SOURCE);
  if (kernels->issue > 0)
    record (description, "device.kernels.issue", cJSON_CreateString (issue), SOURCE);
  record (description, "device.step_interval.low", rounded (exp (MIN (back, 0) - FITTED_DOUBT)),
          interval);
  record (description, "device.step_interval.high", rounded (exp (MAX (back, 0) + FITTED_DOUBT)),
          interval);
}

gboolean
tutti_step_fit (const TuttiTraining *training, const TuttiSetup *setup, double seconds,
                cJSON *description, GError **error)
{
  StepFit fit = { training, setup->cluster, *setup->cluster, NULL, 0 };
  TuttiSetup on_trial = *setup;

  /* No call depends on the three constants, so all trials share the calls' times. */
  on_trial.cluster = &fit.trial;
  g_autoptr (TuttiTimes) times = tutti_times_new (&on_trial, FALSE);
  fit.times = times;
  if (!solve (&fit, log (seconds), error))
    return FALSE;
  record_fit (&fit.trial, CLAMP (fit.log_before - log (seconds), -MAX_REACH_BACK, MAX_REACH_BACK),
              description);
  return TRUE;
}

gboolean
tutti_step_was_fitted (const TuttiCluster *cluster)
{
  const cJSON *sources = tutti_json_member (cluster->json, "sources");

  return g_strcmp0 (cJSON_GetStringValue (tutti_json_member (sources, "device.efficiency")),
                    SOURCE) == 0;
}
