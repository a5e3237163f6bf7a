#include "exec/os/machine.h"
#include "exec/probe/private.h"
#include "topologies/description/load.h"

#include <sched.h>

/* A rank differs from the others if it takes this many times as long. */
#define OUTLIER 1.5

/* The buffers of a machine's ranks take at most this much, and half of what is free. */
#define MAX_MEMORY ((uint64_t) 2 << 30)

enum { MAX_RANKS_NAMED = 8 };

int
tutti_probe_compare (TuttiProbe *probe, const double *by_rank, const char *what)
{
  g_autofree double *sorted = g_memdup2 (by_rank, probe->n_ranks * sizeof *by_rank);
  g_autoptr (GString) names = g_string_new (NULL);
  int median_rank = 0, n_slow = 0;

  tutti_sort_times (sorted, probe->n_ranks);
  const double median = sorted[(probe->n_ranks - 1) / 2];
  for (int rank = 0; rank < probe->n_ranks; rank++) {
    if (by_rank[rank] == median)
      median_rank = rank;
    if (by_rank[rank] > OUTLIER * median && n_slow++ < MAX_RANKS_NAMED)
      g_string_append_printf (names, "%s%d", n_slow > 1 ? ", " : "", rank);
  }
  if (n_slow > MAX_RANKS_NAMED)
    g_string_append_printf (names, " and %d more", n_slow - MAX_RANKS_NAMED);
  if (n_slow > 0 && what != NULL)
    g_ptr_array_add (probe->findings->notes,
                     g_strdup_printf ("hosts differ: some ranks (%s) take up to %.1f times as long "
                                      "%s; the file describes the others",
                                      names->str, sorted[probe->n_ranks - 1] / median, what));
  return median_rank;
}

/* The ranks that share this rank's machine, and the processors that they may use. */
typedef struct {
  int n_ranks;
  double n_cpus;
} Machine;

static Machine
examine_machine (const TuttiEngine *engine)
{
  const uint64_t own = tutti_engine_card (engine, tutti_engine_rank (engine))->machine;
  Machine machine = { 0 };
  cpu_set_t cpus;

  CPU_ZERO (&cpus);
  for (int rank = 0; rank < tutti_engine_size (engine); rank++) {
    const TuttiCard *card = tutti_engine_card (engine, rank);
    if (card->machine != own)
      continue;
    machine.n_ranks++;
    for (int cpu = card->first_cpu; cpu < MIN (card->first_cpu + card->n_cpus, CPU_SETSIZE); cpu++)
      CPU_SET (cpu, &cpus);
  }
  machine.n_cpus = MIN (MAX (CPU_COUNT (&cpus), 1), tutti_machine_cpu_quota ());
  return machine;
}

static void
find_core_share (TuttiProbe *probe, Machine machine)
{
  g_autofree double *ranks_per_cpu = g_new (double, probe->n_ranks);

  tutti_stopwatch_gather (probe->watch, MAX (machine.n_ranks / machine.n_cpus, 1), ranks_per_cpu);
  probe->findings->core_share =
      1 / ranks_per_cpu[tutti_probe_compare (probe, ranks_per_cpu, "for want of cores")];
}

gboolean
tutti_probe (TuttiEngine *engine, const TuttiProbeRules *rules, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  g_autoptr (TuttiCluster) hosts =
      tutti_cluster_of_hosts (n_ranks / rules->devices_per_node, rules->devices_per_node, error);

  if (hosts == NULL)
    return FALSE;

  const Machine machine = examine_machine (engine);
  const uint64_t memory =
      MIN (tutti_machine_free_memory () / 2, MAX_MEMORY) / MAX (machine.n_ranks, 1);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (hosts, (TuttiShape){ n_ranks, 1 }, 0);
  g_autoptr (TuttiStopwatch) watch =
      tutti_stopwatch_new (engine, team, rules->timeout, memory, error);
  if (watch == NULL)
    return FALSE;

  g_autoptr (GPtrArray) notes = g_ptr_array_new_with_free_func (g_free);
  TuttiFindings findings = { .devices_per_node = rules->devices_per_node, .notes = notes };
  TuttiProbe probe = { watch, n_ranks, &findings };
  find_core_share (&probe, machine);
  if (rules->finds_nodes && findings.devices_per_node == 1)
    findings.devices_per_node = tutti_probe_node_size (&probe);
  findings.nodes = n_ranks / findings.devices_per_node;
  tutti_probe_device (&probe);
  tutti_probe_links (&probe);
  tutti_probe_caches (&probe);
  return tutti_stopwatch_check (watch, error) &&
         rules->report (&findings, tutti_engine_rank (engine), rules->data, error) &&
         tutti_stopwatch_check (watch, error);
}
