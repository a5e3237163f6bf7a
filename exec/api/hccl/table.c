/* Where the ranks of a rank table find each other. */
#include "base/core/settings.h"
#include "exec/api/hccl/private.h"
#include "exec/bootstrap/launcher.h"
#include "exec/bootstrap/token.h"
#include "topologies/groups/ranktable.h"

#define HCCL_BASE_PORT 60000
#define MAX_PATH_BYTES 4096

/* A table's addresses are often those of devices, which no host has. Returns: one of length 0
 * unless @text is this host's. */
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

/* On one server a table picks its own port, so that jobs with different tables or tokens keep
 * apart. The user's secret has no part in it, so a rank that lacks it is refused, and not left
 * waiting. */
static int
derive_port (const TuttiRankTable *table)
{
  const char *token = tutti_setting ("TUTTI_TOKEN");
  g_autofree char *digest = digest_of (table);

  return TUTTI_PORT_FROM (g_str_hash (token != NULL && !tutti_jobs_are_open () ? token : digest));
}

static gboolean
find_table_port (const TuttiRankTable *table, int *port, GError **error)
{
  g_autoptr (GArray) offered = tutti_hccl_ports (error);
  const TuttiTableRank *first = &table->ranks[0];

  *port = first->host_port;
  if (offered == NULL || !tutti_setting_int ("TUTTI_PORT", 1, G_MAXUINT16, port, error))
    return FALSE;
  if (*port == 0 && offered->len > 0)
    *port = g_array_index (offered, int, first->device % offered->len);
  if (*port == 0)
    *port = table->n_servers > 1 ? HCCL_BASE_PORT + first->device : derive_port (table);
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

  if (table->ranks[0].host_port == 0 && tutti_launch_read (&launch, NULL) &&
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
  if (device == NULL || own->device != tutti_acl_physical_id (device))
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
  bootstrap->is_world = TRUE;
  return HCCL_SUCCESS;
}
