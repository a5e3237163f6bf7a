#include "exec/probe/probe.h"

#include "base/core/error.h"
#include "base/core/workers.h"
#include "cli/commands/shared/commands.h"
#include "cli/launch/ranks.h"
#include "cli/options/options.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "exec/bootstrap/launcher.h"
#include "exec/os/machine.h"
#include "topologies/description/load.h"

typedef struct {
  const char *output;
  TuttiFormat format;
  TuttiRankSettings settings;
  int ranks, nodes, per_node; /* 0 if not given */
} Job;

static gboolean
report (const TuttiFindings *findings, int rank, void *data, GError **error)
{
  const Job *job = data;

  if (rank != 0)
    return TRUE;
  for (guint i = 0; i < findings->notes->len; i++)
    tutti_note ("%s", (const char *) findings->notes->pdata[i]);

  g_autoptr (cJSON) json = tutti_findings_describe (findings);
  if (job->output != NULL && !tutti_json_save (json, job->output, error))
    return FALSE;

  g_autofree char *text = tutti_json_print (json);
  if (job->output == NULL || job->format == TUTTI_FORMAT_JSON)
    return tutti_console_print (text, error);
  tutti_note ("wrote %s; `tutti topo` shows it", job->output);
  return TRUE;
}

/* Leaves @per_node as it is if the options do not say how to divide @n_ranks. */
static gboolean
divide (const Job *job, int n_ranks, int *per_node, GError **error)
{
  if (job->ranks > 0 && job->ranks != n_ranks)
    return tutti_refuse (error, "the launcher started %d ranks, but --ranks asks for %d", n_ranks,
                         job->ranks);
  if (job->nodes > 0 && n_ranks % job->nodes != 0)
    return tutti_refuse (error, "--nodes: %d ranks cannot be divided among %d nodes", n_ranks,
                         job->nodes);
  if (job->nodes > 0)
    *per_node = n_ranks / job->nodes;
  if (job->per_node > 0 &&
      (n_ranks % job->per_node != 0 || (job->nodes > 0 && job->per_node != *per_node)))
    return tutti_refuse (error, "--devices-per-node: %d does not fit %d ranks%s", job->per_node,
                         n_ranks, job->nodes > 0 ? " and --nodes" : "");
  if (job->per_node > 0)
    *per_node = job->per_node;
  return TRUE;
}

static gboolean
shares_a_host (const TuttiEngine *engine)
{
  for (int rank = 1; rank < tutti_engine_size (engine); rank++)
    for (int other = 0; other < rank; other++)
      if (tutti_engine_card (engine, rank)->host == tutti_engine_card (engine, other)->host)
        return TRUE;
  return FALSE;
}

static gboolean
probe_as_rank (TuttiEngine *engine, void *data, GError **error)
{
  const Job *job = data;
  TuttiProbeRules rules = { .devices_per_node = tutti_ranks_per_host (engine),
                            .finds_nodes = job->nodes == 0 && job->per_node == 0,
                            .timeout = job->settings.timeout,
                            .report = report,
                            .data = data };

  /* Other hosts need not have the folder. */
  if (tutti_engine_rank (engine) == 0 && !tutti_option_output ("-o", job->output, error))
    return FALSE;
  if (tutti_engine_rank (engine) == 0 && rules.finds_nodes && rules.devices_per_node == 1 &&
      shares_a_host (engine))
    tutti_note ("hosts differ: they do not each hold the same number of consecutive ranks, so the "
                "file's nodes are not the hosts");
  return divide (job, tutti_engine_size (engine), &rules.devices_per_node, error) &&
         tutti_probe (engine, &rules, error);
}

/* A rank for each core, and at least two. */
static int64_t
default_ranks (const Job *job)
{
  const int cores = (int) MAX (MIN (tutti_count_cores (), tutti_machine_cpu_quota ()), 2);
  const int64_t nodes = MAX (job->nodes, 1);

  return nodes * (job->per_node > 0 ? job->per_node : MAX (cores / nodes, 1));
}

static gboolean
probe_locally (Job *job, GError **error)
{
  const int64_t wanted = job->ranks > 0 ? job->ranks : default_ranks (job);
  const int n_ranks = (int) MIN (wanted, G_MAXINT);
  int per_node = n_ranks;

  if (!tutti_option_output ("-o", job->output, error) ||
      !tutti_ranks_check_count (n_ranks, error) || !divide (job, n_ranks, &per_node, error))
    return FALSE;

  g_autoptr (TuttiCluster) hosts = tutti_cluster_of_hosts (n_ranks / per_node, per_node, error);
  return hosts != NULL && tutti_ranks_start (hosts, &job->settings, probe_as_rank, job, error);
}

static gboolean
run_probe (TuttiOptions *options, GError **error)
{
  Job job = { .output = tutti_option_text (options, "output"), .format = options->format };

  if (!tutti_own_int (options, "ranks", 1, TUTTI_MAX_DEVICES, &job.ranks, error) ||
      !tutti_own_int (options, "nodes", 1, TUTTI_MAX_DEVICES, &job.nodes, error) ||
      !tutti_own_int (options, "devices-per-node", 1, TUTTI_MAX_DEVICES, &job.per_node, error) ||
      !tutti_ranks_read_settings (tutti_option_text (options, "transport"),
                                  tutti_option_text (options, "timeout"), &job.settings, error))
    return FALSE;
  if (options->format == TUTTI_FORMAT_CSV)
    return tutti_refuse (error, "--format: a cluster has no CSV form; use json");
  if (!tutti_is_launched ())
    return probe_locally (&job, error);

  g_autofree char *terms = g_strdup_printf ("probe of %d x %d", job.nodes, job.per_node);
  return tutti_ranks_join (terms, &job.settings, probe_as_rank, &job, error);
}

const TuttiCommand tutti_probe_command = {
.name = "probe",
.brief = "measure the machines that it runs on, and write their cluster file",
.summary = "Measure the machines that it runs on, and write their cluster file.",
    .groups = TUTTI_OPTIONS_FORMAT,
    .checks_outputs = TRUE,
.own = {
    { "output", "FILE", "The file that rank 0 writes (default: standard output)", 'o' },
    { "ranks", "N", "Ranks to start on this machine (default: one for each core)", 0 },
    { "nodes", "N", "Divide the ranks among this many nodes", 0 },
    { "devices-per-node", "N", "Or into nodes of this size", 0 },
    TUTTI_TRANSPORT_OPTION,
    TUTTI_TIMEOUT_OPTION,
},
.run = run_probe,
};
