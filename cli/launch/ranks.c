#include "cli/launch/ranks.h"

#include "base/core/error.h"
#include "base/text/units.h"
#include "cli/launch/supervisor.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/server.h"
#include "exec/bootstrap/token.h"

#include <sched.h>
#include <sys/resource.h>

gboolean
tutti_ranks_read_settings (const char *transport, const char *timeout, TuttiRankSettings *settings,
                           GError **error)
{
  *settings = (TuttiRankSettings){ .timeout = TUTTI_DEFAULT_TIMEOUT };
  if (transport != NULL && !tutti_transport_find (transport, &settings->transport, error))
    return tutti_fail_at (error, "--transport: ");
  /* Seconds, or a time with its unit. */
  if (timeout != NULL && tutti_quantity_parse (timeout, TUTTI_SECONDS, &settings->timeout, NULL) &&
      settings->timeout > 0)
    return TRUE;
  return tutti_option_number ("--timeout", timeout, 0.001, 1e6, &settings->timeout, error);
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

/* A job whose ranks are all children of this process. */
typedef struct {
  const TuttiCluster *cluster;
  TuttiEngineMain engine_main;
  void *data;
  const TuttiRankSettings *settings;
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
      g_strdup_printf ("node %d", one_host ? 0 : tutti_node_of (job->cluster, rank));
  TuttiRendezvous rendezvous = job->rendezvous;

  bind_to_share (rank, rendezvous.n_ranks);
  rendezvous.rank = rank;
  rendezvous.host_id = host;
  g_autoptr (TuttiBootstrapServer) server =
      rank == 0 ? tutti_bootstrap_server_new (job->listener, rendezvous.token, FALSE, error) : NULL;
  if (rank == 0 && server == NULL)
    return FALSE;

  g_autoptr (TuttiEngine) engine = tutti_engine_new (&rendezvous, transport, error);
  return engine != NULL && job->engine_main (engine, job->data, error);
}

gboolean
tutti_ranks_check_count (int n_ranks, GError **error)
{
  return n_ranks <= TUTTI_MAX_LOCAL_RANKS ||
         tutti_refuse (error,
                       "%d ranks are more than the %d that tutti starts on one machine; use "
                       "--nodes and --devices-per-node, or a launcher",
                       n_ranks, TUTTI_MAX_LOCAL_RANKS);
}

gboolean
tutti_ranks_start (const TuttiCluster *cluster, const TuttiRankSettings *settings,
                   TuttiEngineMain engine_main, void *data, GError **error)
{
  const int n_ranks = tutti_cluster_size (cluster);
  g_autofree char *token = tutti_token_draw (error);
  LocalJob job = { cluster, engine_main, data, .settings = settings,
                   .rendezvous = { .n_ranks = n_ranks,
                                   .server = tutti_address_loopback (),
                                   .one_machine = TRUE,
                                   .token = token,
                                   .timeout = settings->timeout } };

  allow_all_descriptors ();
  job.listener = token != NULL ? tutti_rendezvous_listen (&job.rendezvous, error) : -1;
  if (job.listener < 0)
    return FALSE;
  job.rendezvous.server = tutti_socket_address (job.listener);

  const TuttiSupervisorRules rules = { n_ranks, run_local_rank, &job, &job.listener, .grace = 0 };
  const gboolean well = tutti_supervisor_run (&rules, error);
  tutti_close (&job.listener);
  tutti_supervisor_release_signals ();
  return well;
}

gboolean
tutti_ranks_join (const char *terms, const TuttiRankSettings *settings, TuttiEngineMain engine_main,
                  void *data, GError **error)
{
  g_autofree char *all_terms =
      g_strdup_printf ("tutti %s, transport %s, %s", TUTTI_VERSION,
                       settings->transport != NULL ? settings->transport->name : "auto", terms);
  g_autofree char *token = NULL;
  g_autoptr (TuttiBootstrapServer) server = NULL;
  TuttiLaunch launch;

  allow_all_descriptors ();
  if (!tutti_launch_read (&launch, error) || (token = tutti_job_token (launch.job, error)) == NULL)
    return FALSE;
  launch.rendezvous.token = token;
  launch.rendezvous.terms = all_terms;
  launch.rendezvous.timeout = settings->timeout;
  if (launch.rendezvous.rank == 0) {
    const int listener = tutti_rendezvous_listen (&launch.rendezvous, error);
    server = listener >= 0
                 ? tutti_bootstrap_server_new (listener, launch.rendezvous.token, FALSE, error)
                 : NULL;
    if (server == NULL)
      return FALSE;
    if (tutti_jobs_are_open () && !launch.rendezvous.one_machine)
      tutti_note ("TUTTI_TOKEN is none, so this job is open to its network");
  }

  g_autoptr (TuttiEngine) engine =
      tutti_engine_new (&launch.rendezvous, settings->transport, error);
  return engine != NULL && engine_main (engine, data, error);
}
