#include "exec/runtime/session/session.h"

#include "base/core/error.h"
#include "base/core/log.h"
#include "exec/bootstrap/launcher.h"
#include "exec/runtime/core/peers.h"
#include "topologies/description/load.h"

static gboolean
load_model (TuttiSession *session, const char *plan, const char *cluster, GError **error)
{
  if (plan != NULL && (session->plan = tutti_plan_load (plan, error)) == NULL)
    return tutti_fail_at (error, "TUTTI_PLAN: ");
  if (plan == NULL && cluster != NULL &&
      (session->own_cluster = tutti_cluster_load (cluster, NULL, error)) == NULL)
    return tutti_fail_at (error, "TUTTI_CLUSTER: ");
  return TRUE;
}

/* All that decides a schedule. An error shows two ranks' terms side by side. */
static char *
describe_terms (const TuttiSession *session, const TuttiCommConfig *config)
{
  GString *terms = g_string_new ("tutti version " TUTTI_VERSION);

  if (session->plan != NULL)
    g_string_append_printf (terms, ", plan %016" G_GINT64_MODIFIER "x",
                            tutti_plan_digest (session->plan));
  else
    g_string_append (terms, ", no plan");
  if (session->own_cluster != NULL) {
    g_autofree char *text = tutti_json_print (session->own_cluster->json);
    g_string_append_printf (terms, ", cluster %08x", g_str_hash (text));
  }
  if (config->buffer_bytes != 0)
    g_string_append_printf (terms, ", buffer %" G_GUINT64_FORMAT " MiB",
                            config->buffer_bytes >> 20);
  if (config->deterministic == TUTTI_STRICT)
    g_string_append (terms, ", strictly deterministic");
  if (config->algo_text != NULL)
    g_string_append_printf (terms, ", %s %08x", config->names.algo, g_str_hash (config->algo_text));
  if (!isnan (config->split_ratio))
    g_string_append_printf (terms, ", split ratio %.15g", config->split_ratio);
  return g_string_free (terms, FALSE);
}

static gboolean
join (TuttiSession *session, const TuttiCommConfig *config, GError **error)
{
  TuttiRendezvous rendezvous = session->bootstrap.rendezvous;
  g_autofree char *terms = describe_terms (session, config);
  g_autofree char *own_host = g_strdup_printf ("rank %d alone", rendezvous.rank);

  rendezvous.terms = terms;
  rendezvous.timeout = config->connect_timeout;
  if (config->avoids_shared_memory)
    rendezvous.host_id = own_host;
  return tutti_bootstrap_open (&session->bootstrap, error) &&
         (session->engine = tutti_engine_new (&rendezvous, NULL, error)) != NULL;
}

static gboolean
is_listed (char *const *addresses, TuttiAddress address)
{
  TuttiAddress listed;

  tutti_address_set_port (&address, 0);
  for (; *addresses != NULL; addresses++)
    if (tutti_address_resolve (*addresses, 0, &listed, NULL) && listed.length == address.length &&
        memcmp (&listed, &address, address.length) == 0)
      return TRUE;
  return FALSE;
}

static gboolean
check_addresses (const TuttiEngine *engine, const TuttiCommConfig *config, GError **error)
{
  g_auto (GStrv) addresses =
      config->allowed_addresses != NULL ? g_strsplit (config->allowed_addresses, ",", 0) : NULL;

  for (int rank = 0; addresses != NULL && rank < tutti_engine_size (engine); rank++) {
    const TuttiAddress *address = &tutti_engine_card (engine, rank)->network;
    g_autofree char *where = tutti_address_describe (address);
    if (!is_listed (addresses, *address))
      return tutti_refuse (error, "rank %d at %s is not in %s", rank, where,
                           config->names.allowed_addresses);
  }
  return TRUE;
}

/* TUTTI_CLUSTER may be a preset of another size, which then takes the shape of the hosts. */
static gboolean
settle_own_cluster (TuttiSession *session, GError **error)
{
  if (session->own_cluster == NULL) {
    session->own_cluster = tutti_cluster_of_job (session->engine, NULL, error);
  } else if (tutti_cluster_size (session->own_cluster) != tutti_engine_size (session->engine)) {
    g_autoptr (TuttiCluster) given = session->own_cluster;
    session->own_cluster = tutti_cluster_of_job (session->engine, given, error);
    g_prefix_error (error, "TUTTI_CLUSTER, ");
  }
  session->cluster = session->own_cluster;
  return session->cluster != NULL;
}

/* Frameworks make their tensor- and data-parallel groups from root infos of their own. The ranks
 * that a launcher gave them then say where in the plan's cluster they are. Gives -1 for none. */
static gboolean
gather_places (TuttiSession *session, double timeout, int *places, GError **error)
{
  const int n_ranks = tutti_engine_size (session->engine);
  const TuttiCall call = { .op = TUTTI_ALLGATHER, .dtype = TUTTI_INT32, .count = 1 };
  g_autoptr (TuttiTeam) team = tutti_team_new (session->cluster, session->places, n_ranks);
  g_autoptr (TuttiPeers) peers =
      tutti_peers_new (session->engine, team, UINT64_MAX, timeout, error);
  TuttiLaunch launch;
  int place = -1;

  if (tutti_launch_read (&launch, NULL) &&
      launch.rendezvous.n_ranks == tutti_cluster_size (session->plan->cluster))
    place = launch.rendezvous.rank;
  return peers != NULL && tutti_peers_run (peers, call, &place, places, error);
}

static gboolean
are_distinct_places (const int *places, int n_ranks, int n_devices)
{
  g_autofree guint8 *taken = g_new0 (guint8, n_devices);

  for (int rank = 0; rank < n_ranks; rank++)
    if (places[rank] < 0 || places[rank] >= n_devices || taken[places[rank]]++)
      return FALSE;
  return TRUE;
}

static gboolean
find_places (TuttiSession *session, double timeout, GError **error)
{
  const int n_ranks = tutti_engine_size (session->engine);
  const int planned = session->plan != NULL ? tutti_cluster_size (session->plan->cluster) : 0;

  session->places = g_new (int, n_ranks);
  for (int rank = 0; rank < n_ranks; rank++)
    session->places[rank] = rank;
  if (planned != n_ranks && !settle_own_cluster (session, error))
    return FALSE;
  if (session->plan == NULL)
    return TRUE;

  g_autofree int *places = g_memdup2 (session->places, n_ranks * sizeof *places);
  if (planned != n_ranks && !gather_places (session, timeout, places, error))
    return FALSE;
  if (are_distinct_places (places, n_ranks, planned)) {
    memcpy (session->places, places, n_ranks * sizeof *places);
    session->cluster = session->plan->cluster;
    return TRUE;
  }
  if (tutti_engine_rank (session->engine) == 0)
    tutti_say ("TUTTI_PLAN is for %d ranks, and these %d have no place in it, so they use auto",
               planned, n_ranks);
  g_clear_pointer (&session->plan, tutti_plan_free);
  return TRUE;
}

static gboolean
check_plan_size (const TuttiSession *session, GError **error)
{
  const int n_ranks = session->bootstrap.rendezvous.n_ranks;
  const int planned = session->plan != NULL ? tutti_cluster_size (session->plan->cluster) : n_ranks;

  return planned == n_ranks || (!session->bootstrap.is_world && n_ranks < planned) ||
         tutti_refuse (error, "TUTTI_PLAN is for %d ranks, but the job has %d", planned, n_ranks);
}

/* A device keeps one recording for good, of all its communicators. A framework's first session may
 * hold only some of the ranks that its launcher started. */
static gboolean
begin_recording (TuttiSession *session, const char *folder, GError **error)
{
  TUTTI_LOCK_DEVICE (session->device);
  TuttiRendezvous job = session->bootstrap.rendezvous;
  TuttiLaunch launch;

  if (folder == NULL || session->device->recorder != NULL)
    return TRUE;
  if (tutti_launch_read (&launch, NULL) && launch.rendezvous.n_ranks >= job.n_ranks)
    job = launch.rendezvous;
  session->device->recorder = tutti_recorder_new (folder, job.rank, job.n_ranks, error);
  return session->device->recorder != NULL || tutti_fail_at (error, "TUTTI_RECORD: ");
}

static void
flush_recording (TuttiDevice *device)
{
  TUTTI_LOCK_DEVICE (device);
  g_autoptr (GError) error = NULL;

  if (device->recorder != NULL && !tutti_recorder_flush (device->recorder, &error))
    tutti_say ("TUTTI_RECORD: %s", error->message);
}

TuttiSession *
tutti_session_new (TuttiDevice *device, TuttiBootstrap *bootstrap, const TuttiCommConfig *config,
                   GError **error)
{
  if (!tutti_device_hold (device, error))
    return NULL;

  g_autoptr (TuttiSession) session = g_new0 (TuttiSession, 1);
  session->device = device;
  session->n_users = 1;
  session->generations = g_hash_table_new (NULL, NULL);
  session->bootstrap = *bootstrap;
  *bootstrap = (TuttiBootstrap){ 0 };
  if (!load_model (session, config->plan, config->cluster, error) ||
      !check_plan_size (session, error) || !join (session, config, error) ||
      !check_addresses (session->engine, config, error) ||
      !find_places (session, config->connect_timeout, error) ||
      !begin_recording (session, config->record_folder, error))
    return NULL;
  tutti_device_attach (device, session->engine);
  return g_steal_pointer (&session);
}

void
tutti_session_release (TuttiSession *session)
{
  if (session == NULL || --session->n_users > 0)
    return;
  flush_recording (session->device);
  tutti_device_detach (session->device, session->engine);
  tutti_engine_free (session->engine);
  tutti_bootstrap_clear (&session->bootstrap);
  tutti_device_release (session->device);
  g_clear_pointer (&session->plan, tutti_plan_free);
  tutti_cluster_free (session->own_cluster);
  g_hash_table_unref (session->generations);
  g_free (session->places);
  g_free (session);
}
