#include "sim/calibrate/fit.h"

#include <string.h>

/* Errors well above this share of a time count as outliers. */
#define TOLERANCE 0.06
/* Neighbouring sizes err together, so a point is worth less than an independent one. */
#define WORTH 0.7
#define PROBE 0.01
#define MIN_GAIN 0.02

enum { MAX_FIELDS = TUTTI_MAX_FIELDS, MAX_ROUNDS = 12, MAX_TRIES = 8 };

typedef struct {
  const TuttiFields *fields;
  const TuttiPoint *points;
  int n_points;
  double tolerance;
  double *errors, *tried;
  double *slopes;               /* a row of points for each field */
  gboolean is_idle[MAX_FIELDS]; /* no point depends on it */
} Problem;

typedef struct {
  int n;
  double matrix[MAX_FIELDS][MAX_FIELDS], gradient[MAX_FIELDS];
} Normal;

static void
find_errors (const Problem *problem, const TuttiGuess *guess, double *errors)
{
  g_autoptr (cJSON) json = tutti_fields_apply (problem->fields, guess, FALSE);

  tutti_points_estimate (problem->points, problem->n_points, json, errors);
  for (int i = 0; i < problem->n_points; i++)
    errors[i] = log (MAX (errors[i], 1e-12) * problem->points[i].correction /
                     problem->points[i].measured->seconds);
}

static double
cost_of (const Problem *problem, const TuttiGuess *guess, const double *errors)
{
  double cost = 0;

  for (int i = 0; i < problem->n_points; i++)
    cost += WORTH * problem->points[i].weight * log1p (pow (errors[i] / problem->tolerance, 2));
  for (int i = 0; i < problem->fields->n_fields; i++)
    cost += guess->steps[i] * guess->steps[i] / 2;
  for (int i = 0; i < problem->fields->n_switches; i++)
    cost += (guess->switched >> i & 1) * problem->fields->switches[i].doubt;
  return cost;
}

static double *
slopes_of (const Problem *problem, int field)
{
  return problem->slopes + (size_t) field * problem->n_points;
}

static void
find_slopes (Problem *problem, const TuttiGuess *guess)
{
  for (int field = 0; field < problem->fields->n_fields; field++) {
    double *slopes = slopes_of (problem, field);
    TuttiGuess probe = *guess;
    if (guess->is_kept[field])
      memset (slopes, 0, problem->n_points * sizeof (double));
    if (guess->is_kept[field] || problem->is_idle[field])
      continue;

    probe.steps[field] += PROBE;
    find_errors (problem, &probe, slopes);
    problem->is_idle[field] = guess->steps[field] == 0;
    for (int i = 0; i < problem->n_points; i++) {
      slopes[i] = (slopes[i] - problem->errors[i]) / PROBE;
      problem->is_idle[field] &= slopes[i] == 0;
    }
  }
}

static void
linearise (const Problem *problem, const TuttiGuess *guess, Normal *normal)
{
  *normal = (Normal){ .n = problem->fields->n_fields };
  for (int a = 0; a < normal->n; a++) {
    normal->matrix[a][a] = 1;
    normal->gradient[a] = guess->steps[a];
  }
  for (int i = 0; i < problem->n_points; i++) {
    const double error = problem->errors[i];
    const double weight = 2 * WORTH * problem->points[i].weight /
                          (problem->tolerance * problem->tolerance + error * error);
    for (int a = 0; a < normal->n; a++) {
      const double weighted = weight * slopes_of (problem, a)[i];
      normal->gradient[a] += weighted * error;
      for (int b = 0; b <= a && weighted != 0; b++)
        normal->matrix[a][b] += weighted * slopes_of (problem, b)[i];
    }
  }
}

/* Solves (matrix + @damping) x = @x by Cholesky's method, from the lower triangle. */
static void
solve (const Normal *normal, double damping, double *x)
{
  double lower[MAX_FIELDS][MAX_FIELDS] = { 0 };

  for (int a = 0; a < normal->n; a++) {
    for (int b = 0; b <= a; b++) {
      double sum = normal->matrix[a][b] + (a == b ? damping : 0);
      for (int k = 0; k < b; k++)
        sum -= lower[a][k] * lower[b][k];
      lower[a][b] = a == b ? sqrt (sum) : sum / lower[b][b];
    }
    for (int k = 0; k < a; k++)
      x[a] -= lower[a][k] * x[k];
    x[a] /= lower[a][a];
  }
  for (int a = normal->n - 1; a >= 0; a--) {
    for (int k = a + 1; k < normal->n; k++)
      x[a] -= lower[k][a] * x[k];
    x[a] /= lower[a][a];
  }
}

/* Takes the least damped step that lowers the cost. Returns: by how much. */
static double
step (Problem *problem, const Normal *normal, TuttiFit *fit)
{
  for (int try = 0; try < MAX_TRIES; try++) {
    const double damping = 0.25 * pow (5, try);
    TuttiGuess next = fit->guess;
    double change[MAX_FIELDS] = { 0 };
    memcpy (change, normal->gradient, sizeof change);
    solve (normal, damping, change);
    for (int i = 0; i < normal->n; i++)
      next.steps[i] -= CLAMP (change[i], -1.5, 1.5);
    find_errors (problem, &next, problem->tried);

    const double gain = fit->cost - cost_of (problem, &next, problem->tried);
    if (gain > 0) {
      fit->guess = next;
      fit->cost -= gain;
      memcpy (problem->errors, problem->tried, problem->n_points * sizeof (double));
      return gain;
    }
  }
  return 0;
}

static void
descend (Problem *problem, double tolerance, TuttiFit *fit, Normal *normal)
{
  problem->tolerance = tolerance;
  memset (problem->is_idle, 0, sizeof problem->is_idle);
  fit->cost = cost_of (problem, &fit->guess, problem->errors);
  for (int round = 0; round < MAX_ROUNDS; round++) {
    find_slopes (problem, &fit->guess);
    linearise (problem, &fit->guess, normal);
    if (step (problem, normal, fit) < MIN_GAIN)
      break;
  }
}

void
tutti_fit (TuttiFit *fit, const TuttiFields *fields, const TuttiPoint *points, int n_points,
           gboolean from_afar)
{
  g_autofree double *rows = g_new0 (double, (size_t) n_points *(2 + MAX_FIELDS));
  Problem problem = { fields,
                      points,
                      n_points,
                      .errors = rows,
                      .tried = rows + n_points,
                      .slopes = rows + 2 * (size_t) n_points };
  Normal normal;

  find_errors (&problem, &fit->guess, problem.errors);
  if (from_afar)
    descend (&problem, 4 * TOLERANCE, fit, &normal);
  descend (&problem, TOLERANCE, fit, &normal);
  for (int i = 0; i < normal.n; i++) {
    memset (fit->covariance[i], 0, sizeof fit->covariance[i]);
    fit->covariance[i][i] = 1;
    solve (&normal, 0, fit->covariance[i]);
    for (int k = 0; k <= i; k++)
      fit->information[i][k] = fit->information[k][i] = normal.matrix[i][k] - (i == k);
  }
}
