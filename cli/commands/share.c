/* tutti share: several jobs on one cluster. Each is its nodes, and a command line of its own. */
#include "base/core/error.h"
#include "cli/commands/capacity/capacity.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/workloads.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "sim/tenants/tenants.h"
#include "sim/workload/readers/load.h"
#include "topologies/cluster/nodes.h"
#include "topologies/description/subset.h"
#include "topologies/network/tiers.h"

#include <string.h>

#define EXAMPLE "'0-15 capacity --model llama3-70b --tp 8 --pp 2'"

enum { MAX_JOBS = 1024, DEFAULT_ITERATIONS = 5, MAX_ITERATIONS = 100000 };

typedef struct {
  char **words; /* its nodes, its command, and that command's options */
  char *name, *label;
  GArray *nodes, *devices; /* of int */
  TuttiOptions options;
  TuttiCluster *own_cluster;
  TuttiStudy *study;
  TuttiWorkload *workload;
} PlacedJob;

static void
free_job (void *data)
{
  PlacedJob *job = data;

  tutti_workload_free (job->workload);
  tutti_study_free (job->study);
  tutti_cluster_free (job->own_cluster);
  tutti_options_clear (&job->options);
  g_array_unref (job->nodes);
  g_array_unref (job->devices);
  g_strfreev (job->words);
  g_free (job->name);
  g_free (job->label);
  g_free (job);
}

static int
read_part (const GMatchInfo *match, int part, int fallback)
{
  g_autofree char *text = g_match_info_fetch (match, part);

  return text != NULL && *text != '\0' ? (int) g_ascii_strtoll (text, NULL, 10) : fallback;
}

/* As Slurm writes the tasks of an array. */
static gboolean
read_nodes (const char *text, GArray *nodes, GError **error)
{
  g_autoptr (GRegex) pattern =
      g_regex_new ("\\A(\\d{1,7})(?:-(\\d{1,7})(?::(\\d{1,7}))?)?\\z", G_REGEX_RAW, 0, NULL);
  g_auto (GStrv) items = g_strsplit (*text != '\0' ? text : ",", ",", -1);

  for (char **item = items; *item != NULL; item++) {
    g_autoptr (GMatchInfo) match = NULL;
    const gboolean matches = g_regex_match (pattern, *item, 0, &match);
    const int first = matches ? read_part (match, 1, 0) : 0;
    const int last = matches ? read_part (match, 2, first) : -1;
    const int step = matches ? read_part (match, 3, 1) : 0;

    if (last < first || step < 1)
      return tutti_refuse (error,
                           "\"%.32s\" is no list of nodes; write them as 0-15, 0-3,8-11 or 0-30:2, "
                           "and quote the whole job, as in " EXAMPLE,
                           text);
    if (last >= TUTTI_MAX_DEVICES || nodes->len + (last - first) / step >= TUTTI_MAX_DEVICES)
      return tutti_refuse (error, "a cluster has at most %d nodes", TUTTI_MAX_DEVICES);
    for (int node = first; node <= last; node += step)
      g_array_append_val (nodes, node);
  }
  return TRUE;
}

static gboolean
check_options (const TuttiOptions *options, GError **error)
{
  const struct {
    const char *name;
    const void *given;
  } shared[] = {
    { "cluster", options->cluster }, { "nodes", options->nodes },
    { "set", options->settings },    { "devices-per-node", options->devices_per_node },
    { "fold", options->fold_name },  { "format", options->format_name },
  };
  const char *unused = options->plan != NULL     ? "plan"
                       : options->output != NULL ? "output"
                       : options->report != NULL ? "report"
                                                 : NULL;

  for (size_t i = 0; i < G_N_ELEMENTS (shared); i++)
    if (shared[i].given != NULL)
      return tutti_refuse (error, "--%s is for all jobs; give it outside the quotes",
                           shared[i].name);
  if (options->algo != NULL && g_ascii_strcasecmp (options->algo, "synth") == 0)
    return tutti_refuse (error, "--algo synth is not for a job that shares the fabric");
  for (const TuttiOption *own = options->command->own;
       options->command != &tutti_capacity_command && own->name != NULL; own++)
    if (tutti_option_text (options, own->name) != NULL)
      unused = own->name;
  return unused == NULL ||
         tutti_refuse (error, "--%s is not for a job that shares the fabric", unused);
}

static gboolean
read_job (PlacedJob *job, const char *text, GError **error)
{
  static const TuttiCommand *const commands[] = { &tutti_sim_command, &tutti_capacity_command,
                                                  &tutti_replay_command, NULL };

  if (!g_shell_parse_argv (text, NULL, &job->words, NULL) || job->words[1] == NULL)
    return tutti_refuse (error,
                         "write its nodes and its command in one pair of quotes, as in " EXAMPLE);

  const TuttiCommand *command = read_nodes (job->words[0], job->nodes, error)
                                    ? tutti_command_find (commands, job->words[1], "command", error)
                                    : NULL;
  return command != NULL && tutti_options_parse (&job->options, command, job->words + 1, error) &&
         check_options (&job->options, error);
}

static TuttiCluster *
load_nodes (const TuttiOptions *options, int n_nodes, GError **error)
{
  g_autofree char *count = g_strdup_printf ("%d", n_nodes);
  TuttiOptions sized = *options;

  sized.nodes = count;
  return tutti_options_cluster (&sized, NULL, error);
}

/* A preset grows to hold the jobs. It takes whole leaves and pods, since a partial one has fewer
 * uplinks, and a job's time alone would then depend on where the other jobs lie. */
static TuttiCluster *
load_cluster (const TuttiOptions *options, const GPtrArray *jobs, GError **error)
{
  int last = 0;

  if (!tutti_options_size_is_open (options))
    return tutti_options_cluster (options, NULL, error);
  for (guint i = 0; i < jobs->len; i++) {
    const GArray *nodes = ((const PlacedJob *) jobs->pdata[i])->nodes;
    for (guint k = 0; k < nodes->len; k++)
      last = MAX (last, g_array_index (nodes, int, k));
  }

  g_autoptr (TuttiCluster) least = load_nodes (options, last + 1, error);
  if (least == NULL)
    return NULL;

  const int unit = tutti_tier_nodes (
      least, tutti_tier_divides (least, TUTTI_TIER_POD) ? TUTTI_TIER_POD : TUTTI_TIER_LEAF);
  return least->nodes % unit == 0 ? g_steal_pointer (&least)
                                  : load_nodes (options, (last / unit + 1) * unit, error);
}

/* @owners has the name of the job on each node. */
static gboolean
place_job (PlacedJob *job, const TuttiCluster *cluster, const char **owners, GError **error)
{
  for (guint i = 0; i < job->nodes->len; i++) {
    const int node = g_array_index (job->nodes, int, i);

    if (node >= cluster->nodes)
      return tutti_refuse (error, "there is no node %d, since the cluster has 0 to %d", node,
                           cluster->nodes - 1);
    if (owners[node] != NULL)
      return tutti_refuse (error, "node %d is taken by %s", node, owners[node]);
    owners[node] = job->name;
    for (int device = tutti_first_device (cluster, node);
         device < tutti_first_device (cluster, node + 1); device++)
      g_array_append_val (job->devices, device);
  }
  job->own_cluster =
      tutti_cluster_subset (cluster, (const int *) job->nodes->data, (int) job->nodes->len, error);
  if (job->own_cluster == NULL)
    return FALSE;

  const TuttiStudyRules rules = { job->own_cluster, .sizes = "1GiB" };
  job->study = tutti_study_new (&job->options, &rules, error);
  if (job->study == NULL)
    return FALSE;
  if (job->study->cluster->library != cluster->library)
    return tutti_refuse (error,
                         "--for: the cluster names no library; give it one with --set library=%s",
                         job->options.target);
  return job->study->cases->len == 1 ||
         tutti_refuse (error, "a job repeats one call; give one --op, one size and one --group");
}

static TuttiWorkload *
repeat_call (const TuttiStudy *study, GError **error)
{
  const TuttiRequest *request = &tutti_study_case (study, 0)->request;
  g_autoptr (TuttiJob) checked = tutti_study_job (study, 0, error);

  if (checked == NULL)
    return NULL;

  TuttiWorkload *workload = tutti_workload_new ("call", tutti_cluster_size (study->cluster), 1);
  const TuttiWorkloadCall call = { tutti_workload_shape (workload, "all", request->shape),
                                   .request = *request };
  tutti_workload_add (
      workload, 0,
      (TuttiAction){ TUTTI_ACTION_CALL, .call = tutti_workload_call (workload, &call) }, 0);
  return workload;
}

static gboolean
load_workload (PlacedJob *job, gboolean merges, GError **error)
{
  const TuttiOptions *options = &job->options;
  const int n_devices = (int) job->devices->len;
  g_autofree char *what = NULL;

  tutti_workload_free (g_steal_pointer (&job->workload));
  if (options->command == &tutti_sim_command) {
    what = tutti_study_describe (job->study, &tutti_study_case (job->study, 0)->request);
    job->workload = repeat_call (job->study, error);
  } else if (options->command == &tutti_capacity_command) {
    what = g_strdup (tutti_option_text (options, "model"));
    job->workload = tutti_capacity_step (options, job->study, merges, error);
  } else if (options->arguments[0] != NULL) {
    what = g_strdup (options->arguments[0]);
    job->workload = tutti_workload_load (
        options->arguments, (TuttiWorkloadDefaults){ n_devices, job->own_cluster }, error);
  } else {
    return tutti_refuse (error, "name the workload to replay");
  }
  if (job->workload == NULL)
    return FALSE;
  g_free (job->label);
  job->label = g_strdup_printf ("%s %s", job->name + strlen ("job "), what);

  const int n_ranks = job->workload->n_ranks;
  if (n_ranks > n_devices ||
      n_ranks <= tutti_first_device (job->own_cluster, job->own_cluster->nodes - 1))
    return tutti_refuse (error, "it has %d ranks, and its %u nodes have %d devices", n_ranks,
                         job->nodes->len, n_devices);
  return tutti_replay_check_devices (job->workload, job->own_cluster, error);
}

static TuttiTenant
tenant_of (const PlacedJob *job, TuttiFold fold)
{
  TuttiTenant tenant = { job->name, job->workload, tutti_study_setup (job->study, &job->options),
                         (const int *) job->devices->data,
                         job->options.command == &tutti_capacity_command };

  tenant.setup.cluster = job->own_cluster;
  tenant.setup.fold = fold;
  return tenant;
}

/* One job that needs all its ranks simulated makes all do so, and a step is then written again. */
static gboolean
prepare_jobs (const GPtrArray *jobs, TuttiFold fold, TuttiTenancy *tenancy, TuttiTenant *tenants,
              GError **error)
{
  g_autofree const char **owners = g_new0 (const char *, tenancy->cluster->nodes);

  for (guint i = 0; i < jobs->len; i++) {
    PlacedJob *job = jobs->pdata[i];

    if (!place_job (job, tenancy->cluster, owners, error) || !load_workload (job, TRUE, error))
      return tutti_fail_at (error, "%s: ", job->name);
    if (job->workload->warning != NULL)
      tutti_note ("warning: %s: %s", job->name, job->workload->warning);
    tenants[i] = tenant_of (job, fold);
    tenancy->runs_all_ranks |=
        tutti_replay_needs_all_ranks (job->workload, &tenants[i].setup, FALSE) ||
        !tutti_subset_is_faithful (tenancy->cluster, (const int *) job->nodes->data,
                                   (int) job->nodes->len);
  }
  for (guint i = 0; tenancy->runs_all_ranks && i < jobs->len; i++) {
    PlacedJob *job = jobs->pdata[i];

    if (job->options.command == &tutti_capacity_command && !load_workload (job, FALSE, error))
      return tutti_fail_at (error, "%s: ", job->name);
    tenants[i].workload = job->workload;
  }
  return TRUE;
}

static gboolean
print_times (const GPtrArray *jobs, const TuttiTenantTimes *times, unsigned shortcuts,
             TuttiFormat format, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_results_new ();

  for (guint i = 0; i < jobs->len; i++) {
    const PlacedJob *job = jobs->pdata[i];
    g_autoptr (GPtrArray) texts = g_ptr_array_new_with_free_func (g_free);

    tutti_table_add_row (table);
    tutti_table_text (table, "job", "job", job->label);
    tutti_table_text (table, "placement", "nodes", job->words[0]);
    tutti_table_integer (table, "ranks", "ranks", job->workload->n_ranks);
    tutti_table_number (table, "alone_s", "alone (s)", times[i].alone, 6);
    tutti_table_number (table, "iteration_s", "shared (s)", times[i].mean, 6);
    tutti_table_number (table, "worst_s", "worst (s)", times[i].worst, 6);
    tutti_table_number (table, "slowdown", "slowdown", times[i].mean / times[i].alone, 3);
    tutti_table_integer (table, "iterations", TUTTI_IF_ROOM ("iterations"), times[i].n_iterations);
    for (guint k = 0; k < job->workload->assumptions->len; k++)
      g_ptr_array_add (texts, g_strdup (job->workload->assumptions->pdata[k]));
    tutti_results_approximations (table, shortcuts, texts);
  }
  return tutti_table_print (table, format, error);
}

static gboolean
run_share (TuttiOptions *options, GError **error)
{
  const guint n_jobs = g_strv_length (options->arguments);
  g_autoptr (GPtrArray) jobs = g_ptr_array_new_with_free_func (free_job);
  int n_iterations = DEFAULT_ITERATIONS;

  if (n_jobs == 0 || n_jobs > MAX_JOBS)
    return tutti_refuse (error, "give 1 to %d jobs, each as in " EXAMPLE, MAX_JOBS);
  if (!tutti_own_int (options, "iterations", 1, MAX_ITERATIONS, &n_iterations, error))
    return FALSE;
  for (guint i = 0; i < n_jobs; i++) {
    PlacedJob *job = g_new (PlacedJob, 1);

    *job = (PlacedJob){ .name = g_strdup_printf ("job %u", i + 1),
                        .nodes = g_array_new (FALSE, FALSE, sizeof (int)),
                        .devices = g_array_new (FALSE, FALSE, sizeof (int)) };
    g_ptr_array_add (jobs, job);
    if (!read_job (job, options->arguments[i], error))
      return tutti_fail_at (error, "%s: ", job->name);
  }

  g_autoptr (TuttiCluster) cluster = load_cluster (options, jobs, error);
  g_autofree TuttiTenant *tenants = g_new0 (TuttiTenant, n_jobs);
  g_autofree TuttiTenantTimes *times = g_new0 (TuttiTenantTimes, n_jobs);
  TuttiTenancy tenancy = { cluster, tenants, (int) n_jobs, n_iterations, FALSE, tutti_progress };
  unsigned shortcuts = 0;

  return cluster != NULL && prepare_jobs (jobs, options->fold, &tenancy, tenants, error) &&
         tutti_tenancy_predict (&tenancy, times, &shortcuts, error) &&
         print_times (jobs, times, shortcuts, options->format, error);
}

const TuttiCommand tutti_share_command = {
  .name = "share",
  .brief = "predict how jobs on one fabric slow each other",
  .arguments = "'NODES COMMAND OPTION...'...",
  .summary =
      "Predict how jobs on one fabric slow each other. A job is its nodes and a command line\n"
      "of capacity, replay or sim, in one pair of quotes, as in\n" EXAMPLE
      " or '16-30:2 sim --op alltoall'.",
  .groups =
      TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_FOLD | TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_ARGUMENTS,
  .own = { { "iterations", "N", "Run until every job has made so many (default 5)", 0 } },
  .run = run_share,
};
