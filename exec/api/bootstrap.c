#include "exec/api/bootstrap.h"

#include "base/core/error.h"
#include "base/core/settings.h"
#include "exec/api/report.h"
#include "exec/api/settings.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/server.h"
#include "exec/bootstrap/token.h"
#include "exec/os/interface.h"
#include "exec/os/subnet.h"
#include "topologies/groups/ranktable.h"

#define ROOT_MARK "tutti root info 1"
#define HCCL_BASE_PORT 60000
#define MAX_PATH_BYTES 4096

/* On one server a table picks its own port, below those that the kernel hands out, so that jobs
 * with different tables or tokens keep apart. */
#define FIRST_PORT 20000
#define N_PORTS 12000

/* What HcclRootInfo holds. */
typedef struct {
  char mark[sizeof ROOT_MARK];
  char name[32], token[65];
  TuttiAddress server;
  TuttiHostAddresses choices; /* if the bootstrap server listens on several addresses; else none */
  gboolean is_public;
} Root;

struct TuttiSharedServer {
  TuttiBootstrapServer *server;
  char token[sizeof ((Root *) NULL)->token]; /* empty for a table's, which has one user */
  int n_users;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *servers;

/* Takes over @listener. A bootstrap server with no user yet is found by its token. */
static TuttiSharedServer *
share_server (int listener, const char *token, int n_users, GError **error)
{
  TuttiBootstrapServer *server =
      listener >= 0 ? tutti_bootstrap_server_new_vacating (listener, token, error) : NULL;

  if (server == NULL)
    return NULL;

  TuttiSharedServer *shared = g_new0 (TuttiSharedServer, 1);
  shared->server = server;
  shared->n_users = n_users;
  if (n_users == 0)
    g_strlcpy (shared->token, token, sizeof shared->token);

  TUTTI_HOLD (&lock);
  servers = g_slist_prepend (servers, shared);
  return shared;
}

static TuttiSharedServer *
claim_server (const char *token)
{
  TUTTI_HOLD (&lock);

  for (const GSList *item = servers; item != NULL; item = item->next) {
    TuttiSharedServer *shared = item->data;
    if (g_str_equal (shared->token, token)) {
      shared->n_users++;
      return shared;
    }
  }
  return NULL;
}

static void
close_server (gpointer shared)
{
  tutti_bootstrap_server_free (((TuttiSharedServer *) shared)->server);
  g_free (shared);
}

static void
release_server (TuttiSharedServer *shared)
{
  pthread_mutex_lock (&lock);
  const gboolean is_last = --shared->n_users == 0;
  if (is_last)
    servers = g_slist_remove (servers, shared);
  pthread_mutex_unlock (&lock);
  if (is_last)
    close_server (shared);
}

void
tutti_servers_close_unused (void)
{
  TUTTI_HOLD (&lock);

  for (GSList *item = servers, *next; item != NULL; item = next) {
    next = item->next;
    if (((TuttiSharedServer *) item->data)->n_users == 0) {
      close_server (item->data);
      servers = g_slist_delete_link (servers, item);
    }
  }
}

void
tutti_bootstrap_clear (TuttiBootstrap *bootstrap)
{
  g_clear_pointer (&bootstrap->server, release_server);
  g_clear_pointer (&bootstrap->token, g_free);
  g_clear_pointer (&bootstrap->host_id, g_free);
}

static gboolean
read_launch (TuttiLaunch *launch)
{
  return tutti_is_launched () && tutti_launch_read (launch, NULL);
}

/* A launcher knows whether its job is on one machine. Otherwise only the other ranks can tell which
 * of this host's networks they are on. */
static gboolean
find_root_address (Root *root, GError **error)
{
  TuttiAddress chosen;

  if (!tutti_interface_chosen (&chosen, error))
    return FALSE;
  if (tutti_launch_is_on_one_machine ())
    return TRUE;
  if (chosen.length > 0) {
    root->server = chosen;
    return TRUE;
  }
  if (!tutti_interface_preferred (&root->server, error))
    return FALSE;
  if (root->server.any.sa_family != AF_INET || tutti_address_is_loopback (&root->server))
    return TRUE;

  const TuttiHostAddresses choices = tutti_host_addresses (&root->server);
  if (choices.length > 1) {
    root->choices = choices;
    root->server = tutti_address_wildcard (&root->server);
  }
  return TRUE;
}

static TuttiAddress
way_to_root (const Root *root)
{
  TuttiLaunch launch;

  if (root->choices.length == 0)
    return root->server;

  const TuttiAddress hint = read_launch (&launch) ? launch.rendezvous.server : root->server;
  TuttiAddress address = tutti_host_addresses_pick (&root->choices, &hint);
  tutti_address_set_port (&address, tutti_address_port (&root->server));
  return address;
}

static int
listen_on_offered_port (TuttiAddress address, GError **error)
{
  g_autoptr (GArray) ports = tutti_settings_ports (error);
  int fd = -1;

  for (guint i = 0; ports != NULL && fd < 0 && i < MAX (ports->len, 1); i++) {
    tutti_address_set_port (&address, ports->len > 0 ? g_array_index (ports, int, i) : 0);
    fd = tutti_socket_listen (&address, i + 1 >= ports->len ? error : NULL);
  }
  return fd;
}

/* Returns: (transfer full): what opens the bootstrap server of @root. */
static char *
token_of (const Root *root, GError **error)
{
  if (!root->is_public)
    return g_strdup (root->token);

  g_autofree char *own = tutti_job_token (NULL, error);
  return own != NULL ? g_compute_hmac_for_string (G_CHECKSUM_SHA256, (const guchar *) own,
                                                  strlen (own), root->token, -1)
                     : NULL;
}

static gboolean
open_root (Root *root, gboolean one_machine, GError **error)
{
  g_autofree char *drawn = tutti_token_draw (error);

  if (drawn == NULL || (!one_machine && !find_root_address (root, error)))
    return FALSE;

  g_autofree char *name = g_compute_checksum_for_string (G_CHECKSUM_SHA256, drawn, -1);
  g_strlcpy (root->token, drawn, sizeof root->token);
  g_snprintf (root->name, sizeof root->name, "comm_%.16s", name);

  g_autofree char *token = token_of (root, error);
  if (token == NULL)
    return FALSE;

  const int listener = listen_on_offered_port (root->server, error);
  if (listener >= 0)
    root->server = tutti_socket_address (listener);
  return share_server (listener, token, 0, error) != NULL;
}

HcclResult
tutti_root_info_make (HcclRootInfo *info, TuttiRootKind kind)
{
  Root root = { .mark = ROOT_MARK,
                .server = tutti_address_loopback (),
                .is_public = kind == TUTTI_ROOT_PUBLIC };
  GError *error = NULL;

  if (!open_root (&root, kind == TUTTI_ROOT_LOCAL, &error))
    return tutti_report (error);
  memset (info, 0, sizeof *info);
  memcpy (info, &root, sizeof root);
  return HCCL_SUCCESS;
}

HcclResult
tutti_bootstrap_at_root (TuttiBootstrap *bootstrap, const HcclRootInfo *info, uint32_t n_ranks,
                         uint32_t rank)
{
  GError *error = NULL;
  Root root;

  memcpy (&root, info, sizeof root);
  if (memcmp (root.mark, ROOT_MARK, sizeof ROOT_MARK) != 0 ||
      !tutti_address_is_valid (&root.server) || root.server.any.sa_family == AF_UNIX ||
      strnlen (root.token, sizeof root.token) != 64 ||
      strnlen (root.name, sizeof root.name) == sizeof root.name)
    return tutti_reject (HCCL_E_PARA, "the root info does not come from HcclGetRootInfo");
  g_strlcpy (bootstrap->name, root.name, sizeof bootstrap->name);
  if ((bootstrap->token = token_of (&root, &error)) == NULL)
    return tutti_report (error);
  bootstrap->rendezvous =
      (TuttiRendezvous){ .rank = (int) rank,
                         .n_ranks = (int) n_ranks,
                         .server = way_to_root (&root),
                         .one_machine = tutti_address_is_loopback (&root.server),
                         .token = bootstrap->token,
                         .server_is_up = TRUE };
  return HCCL_SUCCESS;
}

/* A table's addresses are often those of devices, which no host has. Returns: one of length 0
 * unless
 * @text is this host's. */
static TuttiAddress
own_address (const char *text)
{
  TuttiAddress address = { 0 };
  int fd = text != NULL && tutti_address_resolve (text, 0, &address, NULL)
               ? tutti_socket_listen (&address, NULL)
               : -1;

  if (fd < 0)
    return (TuttiAddress){ 0 };
  tutti_close (&fd);
  return address;
}

static char *
digest_of (const TuttiRankTable *table)
{
  g_autoptr (GString) text = g_string_new (NULL);

  for (const TuttiTableRank *rank = table->ranks; rank < table->ranks + table->n_ranks; rank++)
    g_string_append_printf (text, "%s %d %s\n", rank->server_id, rank->device,
                            rank->device_ip != NULL ? rank->device_ip : "");
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, text->str, -1);
}

/* The user's secret has no part in it, so a rank that lacks it is refused, and not left waiting. */
static guint
derive_port (const TuttiRankTable *table)
{
  const char *token = tutti_setting ("TUTTI_TOKEN");
  g_autofree char *digest = digest_of (table);

  return FIRST_PORT +
         g_str_hash (token != NULL && !tutti_jobs_are_open () ? token : digest) % N_PORTS;
}

static gboolean
find_table_port (const TuttiRankTable *table, int *port, GError **error)
{
  g_autoptr (GArray) offered = tutti_settings_ports (error);
  const TuttiTableRank *first = &table->ranks[0];

  *port = first->host_port;
  if (offered == NULL || !tutti_setting_int ("TUTTI_PORT", 1, G_MAXUINT16, port, error))
    return FALSE;
  if (*port == 0 && offered->len > 0)
    *port = g_array_index (offered, int, first->device % offered->len);
  if (*port == 0)
    *port = table->n_servers > 1 ? HCCL_BASE_PORT + first->device : (int) derive_port (table);
  return TRUE;
}

static gboolean
find_table_server (const TuttiRankTable *table, TuttiRendezvous *rendezvous, GError **error)
{
  const TuttiTableRank *first = &table->ranks[0];
  const char *master = tutti_setting ("MASTER_ADDR");
  const char *host = table->n_servers == 1                         ? "127.0.0.1"
                     : first->host_ip != NULL                      ? first->host_ip
                     : master != NULL                              ? master
                     : g_hostname_is_ip_address (first->server_id) ? first->server_id
                     : first->device_ip != NULL                    ? first->device_ip
                                                                   : first->server_id;
  int port = 0;

  if (!find_table_port (table, &port, error) ||
      !tutti_address_resolve (host, port, &rendezvous->server, error))
    return FALSE;
  rendezvous->one_machine =
      tutti_address_is_loopback (&rendezvous->server) && g_hostname_is_ip_address (host);
  return TRUE;
}

/* Where a launcher has started just these ranks, it knows best where they can meet. */
static gboolean
settle_place (TuttiBootstrap *bootstrap, const TuttiRankTable *table, GError **error)
{
  TuttiRendezvous *rendezvous = &bootstrap->rendezvous;
  g_autofree char *digest = digest_of (table);
  const char *job = digest;
  TuttiLaunch launch;

  if (table->ranks[0].host_port == 0 && read_launch (&launch) &&
      launch.rendezvous.n_ranks == table->n_ranks) {
    *rendezvous = launch.rendezvous;
    job = launch.job != NULL ? launch.job : digest;
    if (table->n_servers == 1 && !rendezvous->one_machine) {
      rendezvous->one_machine = TRUE;
      rendezvous->server = tutti_address_loopback ();
      tutti_address_set_port (&rendezvous->server, tutti_address_port (&launch.rendezvous.server));
    }
  }
  rendezvous->token = bootstrap->token = tutti_job_token (job, error);
  return bootstrap->token != NULL &&
         (rendezvous->server.length > 0 || find_table_server (table, rendezvous, error));
}

static HcclResult
load_table (const char *path, TuttiRankTable **table)
{
  static const HcclResult results[] = { [TUTTI_TABLE_UNREADABLE] = HCCL_E_INTERNAL,
                                        [TUTTI_TABLE_UNKNOWN_VERSION] = HCCL_E_NOT_SUPPORT,
                                        [TUTTI_TABLE_MISSING] = HCCL_E_NOT_FOUND,
                                        [TUTTI_TABLE_INVALID] = HCCL_E_PARA };
  g_autoptr (GError) error = NULL;
  TuttiTableFault fault;

  if (strnlen (path, MAX_PATH_BYTES) == MAX_PATH_BYTES)
    return tutti_reject (HCCL_E_PARA, "the rank table's path is too long");
  if ((*table = tutti_rank_table_load (path, &fault, &error)) == NULL)
    return tutti_reject (results[fault], "the rank table %s", error->message);
  return HCCL_SUCCESS;
}

HcclResult
tutti_bootstrap_by_table (TuttiBootstrap *bootstrap, const char *path, uint32_t rank,
                          const TuttiDevice *device)
{
  g_autoptr (TuttiRankTable) table = NULL;
  TuttiRendezvous *rendezvous = &bootstrap->rendezvous;
  GError *error = NULL;

  TUTTI_TRY (load_table (path, &table));
  if (rank >= (uint32_t) table->n_ranks)
    return tutti_reject (HCCL_E_PARA, "%s has no rank_id %u; its ranks are 0 to %d", path, rank,
                         table->n_ranks - 1);

  const TuttiTableRank *own = &table->ranks[rank];
  if (device == NULL || own->device != tutti_device_physical_id (device))
    return tutti_reject (HCCL_E_UNAVAIL,
                         "%s gives rank %u the device_id %d, which is not this thread's device",
                         path, rank, own->device);
  if (!settle_place (bootstrap, table, &error))
    return tutti_report (error);
  rendezvous->rank = (int) rank;
  rendezvous->n_ranks = table->n_ranks;
  if (table->n_servers > 1) {
    rendezvous->host_id = bootstrap->host_id = g_strdup_printf (
        "%" G_GINT64_MODIFIER "x %d", tutti_card_of_caller (NULL).host, own->server);
    rendezvous->address = own_address (own->device_ip);
  }
  rendezvous->standby = own_address (own->backup_ip);
  g_strlcpy (bootstrap->name, TUTTI_WORLD_NAME, sizeof bootstrap->name);
  bootstrap->is_world = TRUE;
  return HCCL_SUCCESS;
}

gboolean
tutti_bootstrap_open (TuttiBootstrap *bootstrap, GError **error)
{
  if (!bootstrap->is_world)
    bootstrap->server = claim_server (bootstrap->token);
  if (!bootstrap->is_world || bootstrap->rendezvous.rank != 0)
    return TRUE;
  if (!bootstrap->rendezvous.one_machine && tutti_jobs_are_open ())
    tutti_say ("TUTTI_TOKEN is none, so this job is open to its network");
  bootstrap->server = share_server (tutti_rendezvous_listen (&bootstrap->rendezvous, error),
                                    bootstrap->token, 1, error);
  return bootstrap->server != NULL;
}
