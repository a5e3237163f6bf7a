/* Ranks as child processes, each bound to its share of the processors. */
#include "cli/launch/supervisor.h"
#include "exec/os/socket.h"

#include <sched.h>

/* Gives each rank its own share of the processors. If there are too few, neighbouring ranks share
 * one, as long as that loads all of them equally. */
static void
bind_to_share (int rank, int n_ranks)
{
  cpu_set_t allowed, share;

  if (sched_getaffinity (0, sizeof allowed, &allowed) != 0)
    return;

  const int n_cpus = CPU_COUNT (&allowed), n_shares = MIN (n_ranks, n_cpus);
  if (n_ranks % n_shares != 0)
    return;
  CPU_ZERO (&share);
  for (int cpu = 0, index = 0; cpu < CPU_SETSIZE; cpu++)
    if (CPU_ISSET (cpu, &allowed) && index++ * n_shares / n_cpus == rank * n_shares / n_ranks)
      CPU_SET (cpu, &share);
  sched_setaffinity (0, sizeof share, &share);
}

static gboolean
run_bound (int rank, void *data, GError **error)
{
  const TuttiSupervisorRules *unbound = data;

  bind_to_share (rank, unbound->n_ranks);
  return unbound->rank_main (rank, unbound->data, error);
}

gboolean
tutti_supervisor_run_bound (int n_ranks, int first_only, TuttiRankMain rank_main, void *data,
                            GError **error)
{
  TuttiSupervisorRules unbound = { .n_ranks = n_ranks, .rank_main = rank_main, .data = data };
  const TuttiSupervisorRules rules = { n_ranks, run_bound, &unbound, &first_only, .grace = 0 };
  const gboolean well = tutti_supervisor_run (&rules, error);

  tutti_close (&first_only);
  tutti_supervisor_release_signals ();
  return well;
}
