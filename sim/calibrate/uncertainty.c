/* Calls inside a domain and between domains are judged apart, and so is each end of the interval.
 * All figures here are the logarithms of factors, counted away from the prediction. */
#include "sim/calibrate/uncertainty.h"

#define TAIL 0.1
/* The values tried: from the least, each this much more than the one before. */
#define MIN_ERROR 0.01
#define ERROR_STEP 1.05
/* The default counts as this many points. */
#define PRIOR_POINTS 5.0
/* A fit that no other scale has tested replaces no more of the default than this. */
#define UNTESTED_TRUST 0.6

enum { LATENCY, BANDWIDTH, N_PARTS };
enum { N_ERRORS = 110, N_PASSES = 3 };

typedef struct {
  double shares[N_PARTS];
  double fitted, held_out; /* of measured over predicted */
} Residual;

typedef struct {
  GArray *residuals;
  double points[N_PARTS]; /* each counts for a part as far as it is made of that */
  int n_scales;
} Evidence;

/* The loss that a quantile minimises. */
static double
pinball_loss (const GArray *residuals, const double *errors, double sign, gboolean held_out)
{
  double loss = 0;

  for (guint i = 0; i < residuals->len; i++) {
    const Residual *each = &g_array_index (residuals, Residual, i);
    const double past = sign * (held_out ? each->held_out : each->fitted) -
                        hypot (each->shares[LATENCY] * errors[LATENCY],
                               each->shares[BANDWIDTH] * errors[BANDWIDTH]);
    loss += past > 0 ? (1 - TAIL) * past : -TAIL * past;
  }
  return loss;
}

static void
fit_errors (const GArray *residuals, double sign, gboolean held_out, double *errors)
{
  errors[LATENCY] = errors[BANDWIDTH] = MIN_ERROR;
  for (int pass = 0; pass < N_PASSES * N_PARTS; pass++) {
    double *error = &errors[pass % N_PARTS], best = MIN_ERROR, least = INFINITY;
    for (int step = 0; step < N_ERRORS; step++) {
      *error = MIN_ERROR * pow (ERROR_STEP, step);
      const double loss = pinball_loss (residuals, errors, sign, held_out);
      best = loss < least ? *error : best;
      least = fmin (least, loss);
    }
    *error = best;
  }
}

/* A fold lacks a whole scale, and can be worse than no fit at all. Only errors that the fit to all
 * points has too may widen the default. */
static void
put_end (cJSON *json, const Evidence *evidence, const TuttiErrorRanges *defaults, double sign,
         double trust)
{
  static const char *const names[] = { "latency", "bandwidth" };
  const TuttiErrorRange ranges[] = { defaults->latency, defaults->bandwidth };
  double fitted[N_PARTS], held_out[N_PARTS];

  fit_errors (evidence->residuals, sign, FALSE, fitted);
  fit_errors (evidence->residuals, sign, TRUE, held_out);
  for (int part = 0; part < N_PARTS; part++) {
    const double prior = sign * log (sign > 0 ? ranges[part].high : ranges[part].low);
    const double own = fmax (fitted[part], fmin (held_out[part], prior));
    const double weight = trust * evidence->points[part] / (evidence->points[part] + PRIOR_POINTS);
    const double factor = exp (sign * (prior + weight * (own - prior)));
    g_autofree char *path = g_strdup_printf ("%s.%s", names[part], sign > 0 ? "high" : "low");
    tutti_json_set (json, path, cJSON_CreateNumber (round (factor * 1000) / 1000), NULL);
  }
}

static Evidence
gather (const TuttiCalibration *calibration, const TuttiPoint *points, int n_points,
        const TuttiErrorSources *sources, gboolean leaves_domain)
{
  Evidence evidence = { .residuals = g_array_new (FALSE, FALSE, sizeof (Residual)) };
  int scale = -1;

  for (const TuttiPoint *point = points; point < points + n_points; point++) {
    const int i = point->index;
    if (!(calibration->fitted[i] > 0) || sources[i].leaves_domain != leaves_domain)
      continue;

    const double power = sources[i].is_sends ? tutti_default_uncertainty.sends : 1;
    const double share = sources[i].latency_share, seconds = point->measured->seconds;
    const double held_out =
        calibration->held_out[i] > 0 ? calibration->held_out[i] : calibration->fitted[i];
    const Residual residual = { { power * share, power * (1 - share) },
                                log (seconds / calibration->fitted[i]),
                                log (seconds / held_out) };
    g_array_append_val (evidence.residuals, residual);
    evidence.points[LATENCY] += share * share;
    evidence.points[BANDWIDTH] += (1 - share) * (1 - share);
    evidence.n_scales += point->scale != scale;
    scale = point->scale;
  }
  /* Without its only scale of this kind, a fold knew nothing of such calls. */
  if (evidence.n_scales == 1 && points[n_points - 1].scale > 0)
    for (Residual *each = (Residual *) evidence.residuals->data,
                  *end = each + evidence.residuals->len;
         each < end; each++)
      each->held_out = each->fitted;
  return evidence;
}

void
tutti_calibration_add_uncertainty (TuttiCalibration *calibration, const TuttiPoint *points,
                                   int n_points, const TuttiErrorSources *sources)
{
  const TuttiUncertainty *defaults = &tutti_default_uncertainty;
  cJSON *json = cJSON_CreateObject ();
  int n_own = 0;

  for (int between = 0; between < 2; between++) {
    const Evidence evidence = gather (calibration, points, n_points, sources, between);
    const double trust = evidence.n_scales > 1 && calibration->folds != NULL ? 1 : UNTESTED_TRUST;
    if (evidence.n_scales > 0) {
      cJSON *ranges = cJSON_AddObjectToObject (json, between ? "between" : "inside");
      put_end (ranges, &evidence, between ? &defaults->between : &defaults->inside, -1, trust);
      put_end (ranges, &evidence, between ? &defaults->between : &defaults->inside, 1, trust);
    }
    g_array_unref (evidence.residuals);
  }
  for (int i = 0; i < n_points; i++)
    n_own += calibration->fitted[i] > 0 && sources[i].is_own;
  if (n_own > 0) {
    const double factor = pow (defaults->own_algorithms, PRIOR_POINTS / (n_own + PRIOR_POINTS));
    cJSON_AddNumberToObject (json, "own_algorithms", round (factor * 1000) / 1000);
  }
  tutti_json_put (calibration->json, "uncertainty", json);
}
