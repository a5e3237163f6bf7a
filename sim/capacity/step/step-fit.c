/* One time cannot determine several constants, so the fit takes the most probable values that give
 * it: each moves as far as it is in doubt and as the step depends on it. A step that the host
 * bounds thus corrects the host, and one with PyTorch's own kernels mostly corrects those. The
 * network stays as it is, since its own benchmarks determine it far better. */
#include "sim/capacity/step/step-fit.h"

#include "topologies/description/quantities.h"

typedef enum { RATE, COST, TIME } ConstantKind;

/* Doubts are standard deviations of logarithms: of what slows this constant alone, and of what
 * slows the whole device. Hardware keeps near its design, but a software stack can be slower by any
 * factor, so its doubt grows with the change, as that of Student's distribution does. */
typedef struct {
  const char *path;
  size_t offset;
  ConstantKind kind;
  double least, most;
  double own_doubt, common_doubt;
  gboolean has_heavy_tail;
} Constant;

#define FIELD(name) "device." #name, offsetof (TuttiCluster, device.name)
#define LEAST TUTTI_MIN_EFFICIENCY
#define COMMON 0.08

static const Constant constants[] = {
  { FIELD (efficiency), RATE, LEAST, 1, 0.04, COMMON, FALSE },
  { FIELD (kernels.memory_efficiency), RATE, LEAST, 1, 0.2, COMMON, FALSE },
  { FIELD (kernels.issue), TIME, 1e-9, 1, 0.5, COMMON, FALSE },
  { FIELD (kernels.attention.efficiency), RATE, LEAST, 2, 0.15, 0, FALSE },
  { FIELD (kernels.fp8_efficiency), RATE, LEAST, 2, 0.1, 0, FALSE },
  { FIELD (kernels.native.traffic), COST, 0.5, TUTTI_MAX_FACTOR, 0.4, 0, TRUE },
  { FIELD (kernels.native.attention), RATE, LEAST, 1, 0.1, 0, TRUE },
};

enum { N_CONSTANTS = G_N_ELEMENTS (constants), N_ROUNDS = 3, MAX_TRIALS = 24 };

#define SOURCE "fitted to one measured step"
#define PROBE 0.05
#define TOLERANCE 1e-4
#define MAX_DISTANCE 100
/* The interval, in logarithms. The timed step may have had a cause of its own, so the interval also
 * reaches some way back towards the prediction before the fit. */
#define FITTED_DOUBT 0.14
#define MAX_REACH_BACK 0.07

/* The logarithm of how much slower each constant is. */
typedef struct {
  double of[N_CONSTANTS];
} Slowing;

typedef struct {
  const TuttiTraining *training;
  const TuttiCluster *given;
  TuttiCluster trial; /* shares all that the given one points to */
  TuttiTimes *times;
  double log_seconds; /* of the step on the trial */
} StepFit;

static double
value_of (const TuttiCluster *cluster, const Constant *constant)
{
  return G_STRUCT_MEMBER (double, cluster, constant->offset);
}

static Slowing
scaled (Slowing slowing, double factor)
{
  for (int i = 0; i < N_CONSTANTS; i++)
    slowing.of[i] *= factor;
  return slowing;
}

static gboolean
try_slowed (StepFit *fit, Slowing slowing, GError **error)
{
  TuttiTrainingStep step;

  for (int i = 0; i < N_CONSTANTS; i++) {
    const Constant *each = &constants[i];
    const double given = value_of (fit->given, each);
    const double value = given * exp (each->kind == RATE ? -slowing.of[i] : slowing.of[i]);

    G_STRUCT_MEMBER (double, &fit->trial, each->offset) =
        CLAMP (value, MIN (each->least, given), MAX (each->most, given));
  }
  /* Lone kernels slow down with the others. */
  fit->trial.device.kernels.burst_efficiency =
      CLAMP (fit->given->device.kernels.burst_efficiency * fit->trial.device.efficiency /
                 fit->given->device.efficiency,
             LEAST, 1);
  if (!tutti_step_predict (fit->training, fit->times, &step, error))
    return FALSE;
  fit->log_seconds = log (step.seconds);
  return TRUE;
}

/* That of the trial, within the constants' limits. */
static Slowing
slowing_of (const StepFit *fit)
{
  Slowing slowing = { 0 };

  for (int i = 0; i < N_CONSTANTS; i++) {
    const double given = value_of (fit->given, &constants[i]);
    const double tried = value_of (&fit->trial, &constants[i]);

    if (given > 0)
      slowing.of[i] = log (constants[i].kind == RATE ? given / tried : tried / given);
  }
  return slowing;
}

/* From each constant's share of the step on the trial. It is probed towards the given value, which
 * no limit hinders. The arithmetic always has some share, so that there is a direction. */
static gboolean
find_direction (StepFit *fit, Slowing *direction, GError **error)
{
  const Slowing slowing = slowing_of (fit);
  const double log_seconds = fit->log_seconds;
  double common = 0, longest = 0;

  for (int i = 0; i < N_CONSTANTS; i++) {
    const double change = slowing.of[i] > 0 ? -PROBE : PROBE;
    Slowing probe = slowing;

    probe.of[i] += change;
    if (!try_slowed (fit, probe, error))
      return FALSE;

    const double share = MAX ((fit->log_seconds - log_seconds) / change, i == 0 ? TOLERANCE : 0);
    const double doubt =
        hypot (constants[i].own_doubt, constants[i].has_heavy_tail ? MAX (slowing.of[i], 0) : 0);
    direction->of[i] = doubt * doubt * share;
    common += constants[i].common_doubt * share;
  }
  for (int i = 0; i < N_CONSTANTS; i++) {
    direction->of[i] += constants[i].common_doubt * common;
    longest = MAX (longest, direction->of[i]);
  }
  *direction = scaled (*direction, 1 / longest);
  return TRUE;
}

/* The secant method, kept inside the interval that is known to hold the answer. A constant that
 * moves little must be able to reach its limit too, so that interval is wide. */
static gboolean
solve_along (StepFit *fit, Slowing direction, double reached, double target, GError **error)
{
  double high = MAX_DISTANCE, low = -high, distance = 0, slope = 1;

  for (int trial = 0; trial < MAX_TRIALS; trial++) {
    const double before = reached;
    double next = distance + (target - reached) / slope;

    *(reached < target ? &low : &high) = distance;
    if (!(next >= low && next <= high))
      next = (low + high) / 2;
    if (!try_slowed (fit, scaled (direction, next), error))
      return FALSE;
    reached = fit->log_seconds;
    if (fabs (reached - target) < TOLERANCE || next == distance)
      break;
    slope = MAX ((reached - before) / (next - distance), TOLERANCE);
    distance = next;
  }
  return TRUE;
}

/* A constant's share grows as it slows, so each round takes the shares at the last one's answer.
 * A step far off the prediction is thus put down to one cause, and not to the whole device. A
 * constant that is sped up loses its share and would swing, so there the directions are averaged.
 */
static gboolean
solve (StepFit *fit, double target, double *log_before, GError **error)
{
  Slowing direction = { 0 }, latest;

  if (!try_slowed (fit, direction, error))
    return FALSE;
  *log_before = fit->log_seconds;
  for (int round = 0; round < N_ROUNDS; round++) {
    const double weight = round == 0 || target > *log_before ? 1 : 0.5;

    if (!find_direction (fit, &latest, error))
      return FALSE;
    for (int i = 0; i < N_CONSTANTS; i++)
      direction.of[i] += weight * (latest.of[i] - direction.of[i]);
    if (!solve_along (fit, direction, *log_before, target, error))
      return FALSE;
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

static cJSON *
json_of (ConstantKind kind, double value)
{
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  if (kind != TIME)
    return rounded (value);

  g_autofree char *text =
      g_strconcat (g_ascii_formatd (number, sizeof number, "%.3f", value * 1e6), " us", NULL);
  return cJSON_CreateString (text);
}

static void
record_fit (const StepFit *fit, double back, cJSON *description)
{
  static const char interval[] = "tutti's errors on published runs, after a fit to one step";

  /* The efficiency's source marks the file as fitted, so it is written even if it stayed. */
  for (const Constant *each = constants; each < constants + N_CONSTANTS; each++)
    if (each == constants || value_of (&fit->trial, each) != value_of (fit->given, each))
      record (description, each->path, json_of (each->kind, value_of (&fit->trial, each)), SOURCE);
  if (tutti_json_given (description, "device.kernels.burst_efficiency") != NULL)
    record (description, "device.kernels.burst_efficiency",
            rounded (fit->trial.device.kernels.burst_efficiency), SOURCE);
  record (description, "device.step_interval.low", rounded (exp (MIN (back, 0) - FITTED_DOUBT)),
          interval);
  record (description, "device.step_interval.high", rounded (exp (MAX (back, 0) + FITTED_DOUBT)),
          interval);
}

gboolean
tutti_step_fit (const TuttiTraining *training, const TuttiSetup *setup, double seconds,
                cJSON *description, double *unfitted, GError **error)
{
  StepFit fit = { training, setup->cluster, *setup->cluster, NULL, 0 };
  TuttiSetup on_trial = *setup;
  double log_before;

  /* No call depends on these constants, so all trials share the calls' times. */
  on_trial.cluster = &fit.trial;
  g_autoptr (TuttiTimes) times = tutti_times_new (&on_trial, FALSE);
  fit.times = times;
  if (!solve (&fit, log (seconds), &log_before, error))
    return FALSE;
  *unfitted = exp (log_before);
  record_fit (&fit, CLAMP (log_before - log (seconds), -MAX_REACH_BACK, MAX_REACH_BACK),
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
