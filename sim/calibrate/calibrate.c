/* Estimates steer the fit. The simulator corrects them in a few rounds, and gives every time that
 * is reported. Each fold of the cross-validation is a calibration of its own, from the priors. */
#include "sim/calibrate/calibrate.h"

#include "base/core/error.h"
#include "base/core/workers.h"
#include "sim/calibrate/determined.h"
#include "sim/calibrate/uncertainty.h"

/* The most points that a fit sees, that correct it, and that are simulated for its error. */
enum { MAX_FITTED = 400, MAX_CORRECTING = 200, MAX_REPORTED = 400 };
enum { MAX_FOLDS = 4, ROUNDS = 2, MESSAGE_SIZE = 400 };

#define SLOW_NIC_STEP (-2.0)

/* A fit to all points but one fold's. */
typedef struct {
  TuttiFit fit;
  gboolean switch_is_clear[TUTTI_MAX_SWITCHES];
} FoldFit;

typedef struct {
  const TuttiCalibrateOptions *options;
  TuttiFields fields;
  TuttiPoint *points;
  int n_points, n_folds;
  int *folds;                  /* of each point */
  FoldFit fits[MAX_FOLDS + 1]; /* the last in use leaves nothing out */
  TuttiErrorSources *sources;  /* by measurement: of its last simulation, with the fit to all */
  int round;
} Calibrator;

typedef struct {
  TuttiErrorSources predicted;
  char fault[MESSAGE_SIZE];
} Simulated;

/* Which points to simulate, and on which clusters. */
typedef struct {
  const Calibrator *state;
  int most;
  gboolean held_out;
  cJSON *clusters[MAX_FOLDS + 1];
} Sample;

/* Returns: the @index-th of at most @most evenly spread points of @n. */
static int
sample_index (int index, int most, int n)
{
  return n <= most ? index : (int) ((int64_t) index * (n - 1) / (most - 1));
}

static const char *
assign_folds (Calibrator *state)
{
  const TuttiPoint *last = &state->points[state->n_points - 1];
  const int n_groups = last->scale > 0   ? last->scale + 1
                       : last->sweep > 0 ? last->sweep + 1
                                         : state->n_points;

  state->n_folds = state->options->skip_folds || n_groups < 2 ? 0 : MIN (n_groups, MAX_FOLDS);
  if (state->n_folds == 0)
    return NULL;
  for (int i = 0; i < state->n_points; i++)
    state->folds[i] = (last->scale > 0   ? state->points[i].scale
                       : last->sweep > 0 ? state->points[i].sweep
                                         : i) %
                      state->n_folds;
  return last->scale > 0 ? "scale" : last->sweep > 0 ? "sweep" : "size";
}

static void
try_switches (FoldFit *fitted, const TuttiFields *fields, const TuttiPoint *points, int n_points)
{
  for (int i = 0; i < fields->n_switches; i++) {
    TuttiFit other = { .guess.switched = fitted->fit.guess.switched | 1U << i };
    const double doubt = fields->switches[i].doubt;
    tutti_fit (&other, fields, points, n_points, TRUE);
    fitted->switch_is_clear[i] = fabs (other.cost - doubt - fitted->fit.cost) > doubt;
    if (other.cost < fitted->fit.cost)
      fitted->fit = other;
  }
}

/* HCCL splits its data in steps of the NICs' rate, and a descent does not cross a step. */
static void
try_slower_nics (TuttiFit *fit, const TuttiFields *fields, const TuttiPoint *points, int n_points)
{
  for (int i = 0; i < fields->n_fields; i++) {
    if (!g_str_equal (fields->fields[i].path, "nic.efficiency"))
      continue;

    TuttiFit other = { .guess.switched = fit->guess.switched };
    other.guess.steps[i] = SLOW_NIC_STEP;
    tutti_fit (&other, fields, points, n_points, FALSE);
    if (other.cost < fit->cost)
      *fit = other;
  }
}

static void
fit_fold (size_t fold, void *result, void *data)
{
  const Calibrator *state = data;
  g_autofree TuttiPoint *points = g_new (TuttiPoint, state->n_points);
  FoldFit *fitted = result;
  int n = 0;

  for (int i = 0; i < state->n_points; i++)
    if ((int) fold == state->n_folds || state->folds[i] != (int) fold)
      points[n++] = state->points[i];
  for (int i = 0; i < MIN (n, MAX_FITTED); i++)
    points[i] = points[sample_index (i, MAX_FITTED, n)];
  n = MIN (n, MAX_FITTED);
  *fitted = state->fits[fold];
  tutti_fit (&fitted->fit, &state->fields, points, n, state->round == 0);
  if (state->round == 0)
    try_switches (fitted, &state->fields, points, n);
  if (state->round < ROUNDS && state->fields.cluster->library == TUTTI_LIBRARY_HCCL)
    try_slower_nics (&fitted->fit, &state->fields, points, n);
  if (state->round == ROUNDS)
    tutti_fit_determined (&fitted->fit, &state->fields, points, n);
}

static gboolean
fit_folds (Calibrator *state, GError **error)
{
  const TuttiTaskSet tasks = { state->n_folds + 1, sizeof (FoldFit), fit_fold, .data = state };
  FoldFit fits[MAX_FOLDS + 1];

  if (!tutti_work (&tasks, state->options->n_workers, fits, error))
    return FALSE;
  memcpy (state->fits, fits, tasks.n_tasks * sizeof (FoldFit));
  return TRUE;
}

static void
simulate_one (size_t task, void *result, void *data)
{
  const Sample *sample = data;
  const Calibrator *state = sample->state;
  const int i = sample_index ((int) task, sample->most, state->n_points);
  g_autoptr (GError) error = NULL;
  Simulated *simulated = result;

  *simulated = (Simulated){ 0 };
  if (!tutti_point_simulate (&state->points[i],
                             sample->clusters[sample->held_out ? state->folds[i] : state->n_folds],
                             &simulated->predicted, &error))
    g_strlcpy (simulated->fault, error->message, sizeof simulated->fault);
}

/* Fills @seconds, by measurement, with NAN for those that are not among the @most. */
static gboolean
simulate (const Calibrator *state, int most, gboolean held_out, double *seconds, GError **error)
{
  Sample sample = { state, most, .held_out = held_out };
  const TuttiTaskSet tasks = { MIN (most, state->n_points), sizeof (Simulated), simulate_one,
                               .data = &sample };
  g_autofree Simulated *results = g_new (Simulated, tasks.n_tasks);

  for (int fold = 0; fold <= state->n_folds; fold++)
    sample.clusters[fold] = tutti_fields_apply (&state->fields, &state->fits[fold].fit.guess, TRUE);
  const gboolean done = tutti_work (&tasks, state->options->n_workers, results, error);
  for (int fold = 0; fold <= state->n_folds; fold++)
    cJSON_Delete (sample.clusters[fold]);
  for (int i = 0; i < state->n_points; i++)
    seconds[i] = NAN;
  for (size_t task = 0; done && task < tasks.n_tasks; task++) {
    if (results[task].fault[0] != '\0')
      return tutti_refuse (error, "%s", results[task].fault);
    const int index = state->points[sample_index ((int) task, most, state->n_points)].index;
    seconds[index] = results[task].predicted.seconds;
    if (!held_out)
      state->sources[index] = results[task].predicted;
  }
  return done;
}

/* A point that was not simulated takes the correction of the size before it. */
static gboolean
correct (Calibrator *state, GError **error)
{
  g_autofree double *simulated = g_new (double, state->n_points),
                    *estimated = g_new (double, state->n_points);
  g_autoptr (cJSON) json =
      tutti_fields_apply (&state->fields, &state->fits[state->n_folds].fit.guess, TRUE);

  if (!simulate (state, MAX_CORRECTING, FALSE, simulated, error))
    return FALSE;
  tutti_points_estimate (state->points, state->n_points, json, estimated);
  for (int i = 0; i < state->n_points; i++) {
    TuttiPoint *point = &state->points[i];
    if (simulated[point->index] > 0 && estimated[i] > 0)
      point->correction = simulated[point->index] / estimated[i];
    else if (i > 0 && point[-1].sweep == point->sweep)
      point->correction = point[-1].correction;
  }
  return TRUE;
}

static void
show (const Calibrator *state, int round, const char *label)
{
  if (state->options->progress != NULL)
    state->options->progress ((round + 1.0) / (ROUNDS + 3), label);
}

static gboolean
fit_and_judge (Calibrator *state, TuttiCalibration *calibration, GError **error)
{
  for (state->round = 0; state->round <= ROUNDS; state->round++) {
    show (state, state->round, "fitting");
    if ((state->round > 0 && !correct (state, error)) || !fit_folds (state, error))
      return FALSE;
  }
  show (state, ROUNDS + 1, "simulating the measurements");
  return simulate (state, MAX_REPORTED, FALSE, calibration->fitted, error) &&
         simulate (state, state->n_folds > 0 ? MAX_REPORTED : 0, TRUE, calibration->held_out,
                   error);
}

TuttiCalibration *
tutti_calibrate (const TuttiCluster *cluster, const GArray *measurements,
                 const TuttiCalibrateOptions *options, GError **error)
{
  const int n = (int) measurements->len;

  if (n == 0 || n > TUTTI_MAX_CALIBRATED_POINTS)
    return tutti_refuse_null (error, "calibration takes 1 to %d measurements, not %d",
                              TUTTI_MAX_CALIBRATED_POINTS, n);
  g_autoptr (GArray) points = tutti_points_new (cluster, measurements, error);
  if (points == NULL)
    return NULL;

  g_autofree int *folds = g_new0 (int, n);
  g_autofree TuttiErrorSources *sources = g_new0 (TuttiErrorSources, n);
  g_autoptr (TuttiCalibration) calibration = g_new0 (TuttiCalibration, 1);
  Calibrator state = { options, .points = (TuttiPoint *) points->data, .n_points = n,
                       .folds = folds, .sources = sources };
  tutti_fields_list (&state.fields, cluster, measurements);
  calibration->folds = assign_folds (&state);
  calibration->fitted = g_new (double, n);
  calibration->held_out = g_new (double, n);
  if (!fit_and_judge (&state, calibration, error))
    return NULL;

  const FoldFit *all = &state.fits[state.n_folds];
  tutti_calibration_report (calibration, &state.fields, &all->fit, all->switch_is_clear,
                            measurements);
  tutti_calibration_add_uncertainty (calibration, state.points, n, sources);
  calibration->findings = tutti_health_check (&state.fields, state.points, n);
  return g_steal_pointer (&calibration);
}

void
tutti_calibration_free (TuttiCalibration *calibration)
{
  cJSON_Delete (calibration->json);
  g_clear_pointer (&calibration->fields, g_array_unref);
  g_clear_pointer (&calibration->findings, g_array_unref);
  g_free (calibration->fitted);
  g_free (calibration->held_out);
  g_free (calibration);
}
