#include "exec/probe/caches.h"

#include <math.h>

#define SIZE_STEP 1.189207115002721 /* four to a doubling */

/* A cache that adds less than this share to the time is noise. */
#define MIN_EFFECT 0.05

typedef struct {
  double size[2], cost[2]; /* the cost of a lost byte, in units of the first sample's */
  double misfit;
} Fit;

/* Least squares of the relative error, which is linear in the costs. */
static Fit
fit_costs (const TuttiCacheSample *samples, int n, double near, double far)
{
  double aa = 0, ab = 0, bb = 0, ay = 0, by = 0, yy = 0;

  for (int i = 0; i < n; i++) {
    const double weight = samples[0].seconds / samples[i].seconds, y = 1 - weight;
    const double a = weight * tutti_cache_loss (near, samples[i].working_set);
    const double b = weight * tutti_cache_loss (far, samples[i].working_set);

    aa += a * a;
    ab += a * b;
    bb += b * b;
    ay += a * y;
    by += b * y;
    yy += y * y;
  }

  const double determinant = aa * bb - ab * ab;
  Fit fit = { { near, far }, { 0, 0 }, yy };
  if (near == far && aa > 0) {
    fit.cost[0] = ay / aa;
  } else if (determinant > 1e-9 * aa * bb) {
    fit.cost[0] = (ay * bb - by * ab) / determinant;
    fit.cost[1] = (by * aa - ay * ab) / determinant;
  }
  if (fit.cost[0] < 0 || fit.cost[1] < 0)
    return (Fit){ .misfit = yy };
  fit.misfit -= fit.cost[0] * ay + fit.cost[1] * by;
  return fit;
}

/* More data is never faster, so a sample that is slower than a later one was disturbed. */
static void
smooth (TuttiCacheSample *samples, int n)
{
  for (int i = n - 2; i > 0; i--)
    samples[i].seconds = MIN (samples[i].seconds, samples[i + 1].seconds);
}

int
tutti_caches_fit (const TuttiCacheSample *samples, int n_samples, TuttiHostCache *caches)
{
  g_autofree TuttiCacheSample *smoothed = g_memdup2 (samples, n_samples * sizeof *samples);
  const double min = 2 * samples[0].working_set, max = samples[n_samples - 1].working_set / 2;
  const int n_sizes = max >= min ? 1 + (int) round (log (max / min) / log (SIZE_STEP)) : 0;
  Fit best = { .misfit = INFINITY };
  int n_caches = 0;

  smooth (smoothed, n_samples);
  for (int near = 0; near < n_sizes; near++)
    for (int far = near; far < n_sizes; far++) {
      const Fit fit =
          fit_costs (smoothed, n_samples, min * pow (SIZE_STEP, near), min * pow (SIZE_STEP, far));
      if (fit.misfit < best.misfit - 1e-9)
        best = fit;
    }
  for (int i = 0; i < 2; i++)
    if (best.cost[i] >= MIN_EFFECT)
      caches[n_caches++] =
          (TuttiHostCache){ best.size[i], 1 / (best.cost[i] * samples[0].seconds) };
  return n_caches;
}
