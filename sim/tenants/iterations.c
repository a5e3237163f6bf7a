#include "sim/tenants/iterations.h"

gboolean
tutti_iterations_count (TuttiIterations *run, int tenant, double seconds)
{
  TuttiTenantTimes *times = &run->times[tenant];

  if (tutti_iterations_are_done (run))
    return FALSE;
  times->n_iterations++;
  times->mean += (seconds - times->mean) / (double) times->n_iterations;
  times->worst = MAX (times->worst, seconds);
  if (times->n_iterations <= run->n_wanted && run->n_tenants > 1)
    run->tenancy->progress ((double) ++run->n_counted / (double) run->n_wanted / run->n_tenants,
                            "all jobs together");
  run->n_finished += times->n_iterations == run->n_wanted;
  return !tutti_iterations_are_done (run);
}
