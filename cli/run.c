#include "cli/run.h"

#include "base/error.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/values.h"
#include "exec/bootstrap/hub.h"
#include "exec/bootstrap/launcher.h"

#include <sys/resource.h>

#define DEFAULT_TIMEOUT 120
#define DEFAULT_SIZES "1KiB,64KiB,1MiB,16MiB"
#define MAX_CALLS 10000000

typedef struct {
  char *transport, *memory, *iters, *warmup, *timeout;
} RunOptions;

static void
run_options_clear (RunOptions *options)
{
  g_free (options->transport);
  g_free (options->memory);
  g_free (options->iters);
  g_free (options->warmup);
  g_free (options->timeout);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (RunOptions, run_options_clear)

/* Seconds, or a time with its unit. */
static gboolean
read_timeout (const char *text, double *seconds, GError **error)
{
  if (text != NULL && tutti_quantity_parse (text, TUTTI_SECONDS, seconds, NULL) && *seconds > 0)
    return TRUE;
  return tutti_option_number ("--timeout", text, 0.001, 1e6, seconds, error);
}

static gboolean
read_settings (const RunOptions *options, TuttiRunSettings *settings, GError **error)
{
  static const char *const memory_names[] = { "malloc", "registered", NULL };
  int memory = 0;

  if (options->transport != NULL &&
      !tutti_transport_find (options->transport, &settings->transport, error)) {
    g_prefix_error (error, "--transport: ");
    return FALSE;
  }
  if (!tutti_option_name ("--memory", options->memory, memory_names, &memory, error))
    return FALSE;
  settings->allocator = memory == 0 ? &tutti_malloc_allocator : &tutti_shared_allocator;
  return tutti_option_int ("--iters", options->iters, 1, MAX_CALLS, &settings->iters, error) &&
         tutti_option_int ("--warmup", options->warmup, 0, MAX_CALLS, &settings->warmup, error) &&
         read_timeout (options->timeout, &settings->timeout, error);
}

/* Rank 0 needs a descriptor for each rank, and every rank one for each peer. */
static void
allow_all_descriptors (void)
{
  struct rlimit limit;

  if (getrlimit (RLIMIT_NOFILE, &limit) != 0)
    return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit (RLIMIT_NOFILE, &limit);
}

/* A job whose ranks are all children of this process. */
typedef struct {
  const TuttiStudy *study;
  const TuttiRunSettings *settings;
  TuttiRendezvous rendezvous;
  int listener;
} LocalJob;

static gboolean
run_local_rank (int rank, void *data, GError **error)
{
  const LocalJob *job = data;
  const TuttiTransport *transport = job->settings->transport;
  const gboolean one_host = transport != NULL && transport->local;
  g_autofree char *host =
      g_strdup_printf ("node %d", one_host ? 0 : rank / job->study->cluster->devices_per_node);
  TuttiRendezvous rendezvous = job->rendezvous;

  rendezvous.rank = rank;
  rendezvous.host_id = host;
  g_autoptr (TuttiHub) hub =
      rank == 0 ? tutti_hub_new (job->listener, rendezvous.token, error) : NULL;
  if (rank == 0 && hub == NULL)
    return FALSE;

  g_autoptr (TuttiEngine) engine = tutti_engine_new (&rendezvous, transport, error);
  return engine != NULL && tutti_run_rank (engine, job->study, job->settings, error);
}

static gboolean
run_locally (const TuttiOptions *options, const TuttiRunSettings *settings, GError **error)
{
  g_autoptr (TuttiStudy) study =
      tutti_study_new (options, &(TuttiStudyRules){ .sizes = DEFAULT_SIZES }, error);

  if (study == NULL)
    return FALSE;

  const int n_ranks = tutti_cluster_size (study->cluster);
  if (n_ranks > TUTTI_MAX_LOCAL_RANKS)
    return tutti_refuse (error,
                         "%d ranks are more than the %d that run starts on one machine; use "
                         "--nodes and --devices-per-node, or a launcher",
                         n_ranks, TUTTI_MAX_LOCAL_RANKS);
  if (!tutti_run_check_cases (study, NULL, error))
    return FALSE;

  g_autofree char *token = g_uuid_string_random ();
  LocalJob job = { .study = study,
                   .settings = settings,
                   .rendezvous = { .n_ranks = n_ranks,
                                   .hub = tutti_address_loopback (),
                                   .one_machine = TRUE,
                                   .token = token,
                                   .timeout = settings->timeout } };
  job.listener = tutti_rendezvous_listen (&job.rendezvous, error);
  if (job.listener < 0)
    return FALSE;
  job.rendezvous.hub = tutti_socket_address (job.listener);
  return tutti_run_spawn (n_ranks, job.listener, run_local_rank, &job, error);
}

/* Hosts become nodes if each holds the same number of consecutive ranks. Otherwise each rank does.
 */
static TuttiCluster *
cluster_of_ranks (const TuttiEngine *engine, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  int per_host = 1;

  while (per_host < n_ranks &&
         tutti_engine_card (engine, per_host)->host == tutti_engine_card (engine, 0)->host)
    per_host++;
  for (int rank = 0; rank < n_ranks; rank++)
    if (n_ranks % per_host != 0 || tutti_engine_card (engine, rank)->host !=
                                       tutti_engine_card (engine, rank - rank % per_host)->host)
      per_host = 1;
  return tutti_cluster_of_hosts (n_ranks / per_host, per_host, error);
}

static gboolean
check_launched_cases (const TuttiEngine *engine, const TuttiStudy *study, GError **error)
{
  const int n_ranks = tutti_engine_size (engine);
  const uint64_t machine = tutti_engine_card (engine, tutti_engine_rank (engine))->machine;
  g_autofree gboolean *is_here = g_new (gboolean, n_ranks);

  if (tutti_cluster_size (study->cluster) != n_ranks)
    return tutti_refuse (error, "the launcher started %d ranks, but the options ask for %d",
                         n_ranks, tutti_cluster_size (study->cluster));
  for (int rank = 0; rank < n_ranks; rank++)
    is_here[rank] = tutti_engine_card (engine, rank)->machine == machine;
  return tutti_run_check_cases (study, is_here, error);
}

static gboolean
run_joined (TuttiEngine *engine, const TuttiOptions *options, const TuttiRunSettings *settings,
            GError **error)
{
  g_autoptr (TuttiCluster) hosts = cluster_of_ranks (engine, error);

  if (hosts == NULL)
    return FALSE;

  const TuttiStudyRules rules = { .cluster = hosts,
                                  .sizes = DEFAULT_SIZES,
                                  .quiet = tutti_engine_rank (engine) != 0 };
  g_autoptr (TuttiStudy) study = tutti_study_new (options, &rules, error);
  return study != NULL && check_launched_cases (engine, study, error) &&
         tutti_run_rank (engine, study, settings, error);
}

static gboolean
run_launched (const TuttiOptions *options, const TuttiRunSettings *settings, GError **error)
{
  g_autofree char *terms =
      g_strdup_printf ("tutti %s, transport %s, iters %d, warmup %d", TUTTI_VERSION,
                       settings->transport != NULL ? settings->transport->name : "auto",
                       settings->iters, settings->warmup);
  g_autoptr (TuttiHub) hub = NULL;
  TuttiLaunch launch;

  if (!tutti_launch_read (&launch, error))
    return FALSE;
  launch.rendezvous.terms = terms;
  launch.rendezvous.timeout = settings->timeout;
  if (launch.rendezvous.rank == 0) {
    const int listener = tutti_rendezvous_listen (&launch.rendezvous, error);
    hub = listener >= 0 ? tutti_hub_new (listener, launch.rendezvous.token, error) : NULL;
    if (hub == NULL)
      return FALSE;
    if (launch.is_open)
      tutti_note ("this job is open to its network; set TUTTI_TOKEN to one secret on all ranks");
  }

  g_autoptr (TuttiEngine) engine =
      tutti_engine_new (&launch.rendezvous, settings->transport, error);
  return engine != NULL && run_joined (engine, options, settings, error);
}

gboolean
tutti_command_run (char **argv, GError **error)
{
  g_auto (RunOptions) own = { 0 };
  const GOptionEntry entries[] = {
    { "transport", 0, 0, G_OPTION_ARG_FILENAME, &own.transport, "auto (default), shm, tcp or verbs",
      "NAME" },
    { "memory", 0, 0, G_OPTION_ARG_FILENAME, &own.memory,
      "Where buffers come from: malloc (default) or registered", "KIND" },
    { "iters", 0, 0, G_OPTION_ARG_FILENAME, &own.iters, "Timed calls (default: by their speed)",
      "N" },
    { "warmup", 0, 0, G_OPTION_ARG_FILENAME, &own.warmup, "Calls before those (default: by size)",
      "N" },
    { "timeout", 0, 0, G_OPTION_ARG_FILENAME, &own.timeout,
      "Give up on a rank after this long (default: " G_STRINGIFY (DEFAULT_TIMEOUT) ")", "SECONDS" },
    { 0 },
  };
  const TuttiUsage usage = { .summary = "Run collectives for real, time them and check them.",
                             .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_RANKS,
                             .entries = entries };
  g_auto (TuttiOptions) options = { 0 };
  TuttiRunSettings settings = { .iters = -1, .warmup = -1, .timeout = DEFAULT_TIMEOUT };

  if (!tutti_options_parse (&options, &usage, argv, error) ||
      !read_settings (&own, &settings, error))
    return FALSE;
  settings.format = options.format;
  allow_all_descriptors ();
  return tutti_is_launched () ? run_launched (&options, &settings, error)
                              : run_locally (&options, &settings, error);
}
