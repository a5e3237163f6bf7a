/* Daly, "A higher order estimate of the optimum checkpoint interval for restart dumps" (2006): with
 * failures every M, work T and its checkpoint C take M exp (R / M) (exp ((T + C) / M) - 1) in the
 * mean. Young's T = sqrt (2 C M) is the first order of its optimum. */
#include "sim/capacity/budget/goodput.h"

#include <math.h>

enum { N_BISECTIONS = 100 };

double
tutti_goodput (TuttiFailures failures, double interval)
{
  const double mtbf = failures.mtbf, attempt = interval + failures.checkpoint;

  if (isinf (mtbf))
    return interval / attempt;
  return interval / (mtbf * exp (failures.restart / mtbf) * expm1 (attempt / mtbf));
}

/* The derivative is zero where x = T / M has -ln (1 - x) - x = C / M. */
double
tutti_best_checkpoint_interval (TuttiFailures failures, double step)
{
  double low = 0, high = 1;

  for (int i = 0; i < N_BISECTIONS; i++) {
    const double x = (low + high) / 2;
    *(-log1p (-x) - x < failures.checkpoint / failures.mtbf ? &low : &high) = x;
  }

  const double shorter = fmax (floor (low * failures.mtbf / step), 1) * step;
  return tutti_goodput (failures, shorter) >= tutti_goodput (failures, shorter + step)
             ? shorter
             : shorter + step;
}
