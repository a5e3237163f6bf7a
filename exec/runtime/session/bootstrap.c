#include "exec/runtime/session/bootstrap.h"

#include "base/core/log.h"
#include "exec/bootstrap/client.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/server.h"
#include "exec/bootstrap/token.h"
#include "exec/os/interface.h"
#include "exec/os/lock.h"

struct TuttiSharedServer {
  TuttiBootstrapServer *server;
  char token[sizeof ((TuttiRootInfo *) NULL)->token]; /* empty for a table's, which has one user */
  int n_users;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *servers;

/* Takes over @listener. A bootstrap server with no user yet is found by its token. */
static TuttiSharedServer *
share_server (int listener, const char *token, int n_users, GError **error)
{
  TuttiBootstrapServer *server =
      listener >= 0 ? tutti_bootstrap_server_new (listener, token, TRUE, error) : NULL;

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

/* A launcher knows whether its job is on one machine. Otherwise only the other ranks can tell which
 * of this host's networks they are on. */
static gboolean
find_root_address (TuttiRootInfo *root, GError **error)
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
way_to_root (const TuttiRootInfo *root)
{
  TuttiLaunch launch;

  if (root->choices.length == 0)
    return root->server;

  const TuttiAddress hint =
      tutti_launch_read (&launch, NULL) ? launch.rendezvous.server : root->server;
  TuttiAddress address = tutti_host_addresses_pick (&root->choices, &hint);
  tutti_address_set_port (&address, tutti_address_port (&root->server));
  return address;
}

static int
listen_on_offered_port (TuttiAddress address, const GArray *ports, GError **error)
{
  const guint n_ports = ports != NULL ? ports->len : 0;
  int fd = -1;

  for (guint i = 0; fd < 0 && i < MAX (n_ports, 1); i++) {
    tutti_address_set_port (&address, n_ports > 0 ? g_array_index (ports, int, i) : 0);
    fd = tutti_socket_listen (&address, i + 1 >= n_ports ? error : NULL);
  }
  return fd;
}

/* Returns: (transfer full): what opens the bootstrap server of @root. */
static char *
token_of (const TuttiRootInfo *root, GError **error)
{
  if (!root->is_public)
    return g_strdup (root->token);

  g_autofree char *own = tutti_job_token (NULL, error);
  return own != NULL ? g_compute_hmac_for_string (G_CHECKSUM_SHA256, (const guchar *) own,
                                                  strlen (own), root->token, -1)
                     : NULL;
}

gboolean
tutti_root_info_make (TuttiRootInfo *root, TuttiRootKind kind, const GArray *ports, GError **error)
{
  g_autofree char *drawn = tutti_token_draw (error);

  *root = (TuttiRootInfo){ .mark = TUTTI_ROOT_MARK,
                           .server = tutti_address_loopback (),
                           .is_public = kind == TUTTI_ROOT_PUBLIC };
  if (drawn == NULL || (kind != TUTTI_ROOT_LOCAL && !find_root_address (root, error)))
    return FALSE;

  g_autofree char *name = g_compute_checksum_for_string (G_CHECKSUM_SHA256, drawn, -1);
  g_strlcpy (root->token, drawn, sizeof root->token);
  g_snprintf (root->name, sizeof root->name, "comm_%.16s", name);

  g_autofree char *token = token_of (root, error);
  if (token == NULL)
    return FALSE;

  const int listener = listen_on_offered_port (root->server, ports, error);
  if (listener >= 0)
    root->server = tutti_socket_address (listener);
  return share_server (listener, token, 0, error) != NULL;
}

gboolean
tutti_root_info_is_valid (const TuttiRootInfo *root)
{
  return memcmp (root->mark, TUTTI_ROOT_MARK, sizeof root->mark) == 0 &&
         tutti_address_is_valid (&root->server) && root->server.any.sa_family != AF_UNIX &&
         strnlen (root->token, sizeof root->token) == 64 &&
         strnlen (root->name, sizeof root->name) < sizeof root->name;
}

gboolean
tutti_bootstrap_at_root (TuttiBootstrap *bootstrap, const TuttiRootInfo *root, int n_ranks,
                         int rank, GError **error)
{
  bootstrap->token = token_of (root, error);
  bootstrap->rendezvous =
      (TuttiRendezvous){ .rank = rank,
                         .n_ranks = n_ranks,
                         .server = way_to_root (root),
                         .one_machine = tutti_address_is_loopback (&root->server),
                         .token = bootstrap->token,
                         .server_is_up = TRUE };
  return bootstrap->token != NULL;
}

gboolean
tutti_bootstrap_by_launcher (TuttiBootstrap *bootstrap, GError **error)
{
  TuttiLaunch launch;

  if (!tutti_launch_read (&launch, error))
    return FALSE;
  bootstrap->is_world = TRUE;
  bootstrap->rendezvous = launch.rendezvous;
  bootstrap->rendezvous.token = bootstrap->token = tutti_job_token (launch.job, error);
  return bootstrap->token != NULL;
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
