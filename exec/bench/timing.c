#include "exec/bench/timing.h"

#include "exec/os/clock.h"

gboolean
tutti_time_calls (const TuttiTimedCall *timed, void *data, double *times, int n, GError **error)
{
  for (int i = 0; i < n; i++) {
    if (!timed->before (data, i, error))
      return FALSE;

    const double start = tutti_now ();
    if (!timed->call (data, i, error))
      return FALSE;
    times[i] = tutti_now () - start;
    if (timed->after != NULL && !timed->after (data, i, error))
      return FALSE;
  }
  return TRUE;
}

static int
compare_times (const void *a, const void *b)
{
  const double left = *(const double *) a, right = *(const double *) b;
  return (left > right) - (left < right);
}

void
tutti_sort_times (double *times, int n)
{
  qsort (times, n, sizeof *times, compare_times);
}

double
tutti_median_time (double *times, int n)
{
  tutti_sort_times (times, n);
  return (times[(n - 1) / 2] + times[n / 2]) / 2;
}
