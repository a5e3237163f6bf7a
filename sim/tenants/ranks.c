/* Every rank of every tenant runs the schedule of every call, all on one world. */
#include "sim/tenants/iterations.h"

#include "base/core/error.h"
#include "sim/workload/simulate-all.h"

typedef struct {
  TuttiIterations *run;
  int tenant;
  TuttiSetup setup;
  TuttiAllRanks *ranks;
  double began;
} RunningTenant;

static void
on_ended (TuttiWorld *world, void *data)
{
  RunningTenant *running = data;
  const double seconds = tutti_world_now (world) - running->began;

  running->began = tutti_world_now (world);
  if (tutti_iterations_count (running->run, running->tenant, seconds))
    tutti_all_ranks_start (running->ranks, world, on_ended, running);
}

/* A tenant that cannot go on would leave the others running for ever, but it has run alone. */
static gboolean
run_world (TuttiIterations *run, RunningTenant *all, GError **error)
{
  g_autoptr (TuttiWorld) world = tutti_all_ranks_world (run->tenancy->cluster);
  g_autoptr (GError) deadlock = NULL;
  TuttiOutcome outcome;

  for (int i = 0; i < run->n_tenants; i++)
    tutti_all_ranks_start (all[i].ranks, world, on_ended, &all[i]);
  tutti_world_run (world, &outcome, &deadlock);
  for (int i = 0; i < run->n_tenants; i++)
    if (!tutti_all_ranks_check (all[i].ranks, deadlock, error))
      return FALSE;
  run->shortcuts |= outcome.slack > 0 ? TUTTI_LATE_RATES : 0;
  return TRUE;
}

gboolean
tutti_iterate_ranks (TuttiIterations *run, GError **error)
{
  g_autofree RunningTenant *all = g_new0 (RunningTenant, run->n_tenants);
  gboolean ran = TRUE;

  for (int i = 0; ran && i < run->n_tenants; i++) {
    const TuttiTenant *tenant = &run->tenancy->tenants[run->first + i];

    all[i] = (RunningTenant){ run, run->first + i, .setup = tenant->setup };
    all[i].setup.cluster = run->tenancy->cluster;
    all[i].ranks = tutti_all_ranks_new (tenant->workload, &all[i].setup, tenant->devices, error);
    ran = all[i].ranks != NULL;
  }
  ran = ran && run_world (run, all, error);
  for (int i = 0; i < run->n_tenants; i++)
    g_clear_pointer (&all[i].ranks, tutti_all_ranks_free);
  return ran;
}
