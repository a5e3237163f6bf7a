/* Runs each tenant alone, and then all together. */
#include "sim/tenants/tenants.h"

#include "base/core/error.h"
#include "sim/budgets.h"
#include "sim/tenants/iterations.h"

/* A job of one short call repeats it so that it starts about this often in the longest iteration.
 */
enum { STARTS_OF_A_CALL = 1000 };

static gboolean
iterate (TuttiIterations run, TuttiCallSharing *sharing, unsigned *shortcuts, GError **error)
{
  for (int i = run.first; i < run.first + run.n_tenants; i++)
    run.times[i] = (TuttiTenantTimes){ .alone = run.times[i].alone };

  const gboolean ran = sharing != NULL ? tutti_iterate_calls (&run, sharing, error)
                                       : tutti_iterate_ranks (&run, error);
  *shortcuts |= run.shortcuts;
  return ran;
}

static gboolean
is_one_call (const TuttiWorkload *workload)
{
  return workload->n_actions == 1 && workload->n_programs == 1 &&
         workload->programs->actions.items->kind == TUTTI_ACTION_CALL;
}

/* Returns: how many iterations one run of @workload stands for. */
static uint32_t
count_batch (const TuttiWorkload *workload)
{
  return is_one_call (workload) ? workload->programs->actions.items->n_repeats + 1 : 1;
}

static gboolean
check_size (const TuttiTenancy *tenancy, const TuttiTenantTimes *times, double longest,
            GError **error)
{
  const double most =
      tenancy->runs_all_ranks ? TUTTI_MAX_REPLAYED_ACTIONS : TUTTI_MAX_SHARED_ACTIONS;
  double n_actions = 0;

  for (int i = 0; i < tenancy->n_tenants; i++) {
    const TuttiWorkload *workload = tenancy->tenants[i].workload;
    const double n_starts =
        tenancy->n_iterations * longest / times[i].alone / count_batch (workload);
    n_actions += n_starts * (double) workload->n_actions *
                 (tenancy->runs_all_ranks ? (double) workload->n_ranks / workload->n_programs : 1);
  }
  return n_actions <= most ||
         tutti_refuse (error,
                       "this is too long to simulate%s: the jobs make about %.0f million "
                       "computations and calls, and the limit is %.0f million; use fewer "
                       "iterations, or jobs of more equal length",
                       tenancy->runs_all_ranks ? " rank by rank" : "", n_actions / 1e6, most / 1e6);
}

gboolean
tutti_tenancy_predict (const TuttiTenancy *tenancy, TuttiTenantTimes *times, unsigned *shortcuts,
                       GError **error)
{
  const int n = tenancy->n_tenants;
  g_autoptr (TuttiCallSharing) sharing = NULL;
  double longest = 0;

  if (!tenancy->runs_all_ranks && (sharing = tutti_call_sharing_new (tenancy, error)) == NULL)
    return FALSE;
  for (int i = 0; i < n; i++) {
    tenancy->progress ((double) i / n, "each job alone");
    if (!iterate ((TuttiIterations){ tenancy, i, 1, 1, .times = times }, sharing, shortcuts, error))
      return tutti_fail_at (error, "%s: ", tenancy->tenants[i].name);
    if (times[i].mean == 0)
      return tutti_refuse (error, "%s: it takes no time", tenancy->tenants[i].name);
    times[i].alone = times[i].mean;
    longest = MAX (longest, times[i].alone);
  }
  for (int i = 0; i < n && !tenancy->runs_all_ranks; i++)
    if (is_one_call (tenancy->tenants[i].workload))
      tenancy->tenants[i].workload->programs->actions.items->n_repeats =
          (uint32_t) MIN (longest / times[i].alone / STARTS_OF_A_CALL, G_MAXINT);
  if (!check_size (tenancy, times, longest, error) ||
      !iterate ((TuttiIterations){ tenancy, 0, n, tenancy->n_iterations, .times = times }, sharing,
                shortcuts, error))
    return FALSE;
  for (int i = 0; i < n; i++) {
    const uint32_t batch = count_batch (tenancy->tenants[i].workload);
    times[i] = (TuttiTenantTimes){ times[i].alone, times[i].mean / batch, times[i].worst / batch,
                                   times[i].n_iterations * batch };
  }
  return TRUE;
}
