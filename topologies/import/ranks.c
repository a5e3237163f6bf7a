/* Rank tables: HCCL's own, and those of the programs around it, which list the same devices under
 * other keys. They give the size of a job, and its super-pods. */
#include "topologies/groups/ranktable.h"
#include "topologies/import/import-private.h"

/* Each maps a name to the set of its members' names. */
typedef struct {
  GHashTable *devices_of_server, *servers_of_pod;
  GPtrArray *servers; /* their names, as they first appear */
} Census;

typedef struct {
  int count, least, most;
} Sizes;

static GHashTable *
sets_new (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free,
                                (GDestroyNotify) g_hash_table_unref);
}

static void
add_member (GHashTable *sets, const char *name, const char *member)
{
  if (!g_hash_table_contains (sets, name))
    g_hash_table_insert (sets, g_strdup (name),
                         g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL));
  g_hash_table_add (g_hash_table_lookup (sets, name), g_strdup (member));
}

static Sizes
sizes_of (GHashTable *sets)
{
  Sizes sizes = { (int) g_hash_table_size (sets), G_MAXINT, 0 };
  GHashTableIter each;
  gpointer set;

  for (g_hash_table_iter_init (&each, sets); g_hash_table_iter_next (&each, NULL, &set);) {
    sizes.least = MIN (sizes.least, (int) g_hash_table_size (set));
    sizes.most = MAX (sizes.most, (int) g_hash_table_size (set));
  }
  return sizes;
}

/* Returns: (transfer full): @key of @object, be it text or a number; else a copy of @outer. */
static char *
label_of (const cJSON *object, const char *key, const char *outer)
{
  const cJSON *value = tutti_json_member (object, key);

  return cJSON_IsNumber (value) ? g_strdup_printf ("%.17g", value->valuedouble)
                                : g_strdup (cJSON_IsString (value) ? value->valuestring : outer);
}

/* A server_id or a super_pod_id holds for all that lies inside its object. */
static void
take_census (Census *census, const cJSON *json, const char *outer_server, const char *outer_pod)
{
  g_autofree char *server = label_of (json, "server_id", outer_server);
  g_autofree char *pod = label_of (json, "super_pod_id", outer_pod);
  g_autofree char *device = label_of (json, "device_id", NULL);

  if (server != NULL && device != NULL &&
      !g_hash_table_contains (census->devices_of_server, server))
    g_ptr_array_add (census->servers, g_strdup (server));
  if (server != NULL && device != NULL)
    add_member (census->devices_of_server, server, device);
  if (server != NULL && pod != NULL)
    add_member (census->servers_of_pod, pod, server);
  for (const cJSON *child = json->child; child != NULL; child = child->next)
    if (child->child != NULL)
      take_census (census, child, server, pod);
}

static gboolean
put_servers (TuttiImport *import, const int *sizes, int n_servers, GError **error)
{
  int n_ranks = 0;

  for (int server = 0; server < n_servers; server++)
    n_ranks += sizes[server];
  tutti_import_remark (import, "a rank table: %d ranks on %d servers", n_ranks, n_servers);
  return tutti_import_node_sizes (import, sizes, n_servers, error);
}

static void
put_super_pods (TuttiImport *import, Sizes pods)
{
  if (pods.count < 2)
    return;
  tutti_import_kind (import, "fabric", "clos");
  tutti_import_number (import, "fabric.nodes_per_leaf", pods.most);
  tutti_import_assume (import, "fabric.oversubscription", "1", "a rank table has no rates");
  tutti_import_remark (import, "super-pods of %d to %d servers become leaves of %d", pods.least,
                       pods.most, pods.most);
}

/* Such as vllm-ascend's prefill_device_list and decode_device_list, or a server_group_list. */
static gboolean
read_other_table (TuttiImport *import, const cJSON *json, const Census *census, GError **error)
{
  const int n_servers = (int) census->servers->len;
  g_autofree int *sizes = g_new (int, n_servers);

  if (n_servers == 0 && tutti_json_member (json, "peer_list") != NULL)
    return tutti_refuse (error,
                         "this is the topology file of one Ascend server, which has no "
                         "rates; import the rank table, with ascend-950 as the base cluster");
  if (n_servers == 0)
    return tutti_refuse (error, "this rank table lists nothing with a server_id and a device_id");
  for (int i = 0; i < n_servers; i++)
    sizes[i] = (int) g_hash_table_size (
        g_hash_table_lookup (census->devices_of_server, census->servers->pdata[i]));
  if (!put_servers (import, sizes, n_servers, error))
    return FALSE;
  tutti_import_remark (import, "it is not in a form that libhccl reads; the devices of all its "
                               "lists become one cluster, numbered server by server");
  return TRUE;
}

/* Returns: whether the rules for HCCL's own tables apply, and their messages are of use. */
static gboolean
is_hccls (const cJSON *json)
{
  const char *version = cJSON_GetStringValue (tutti_json_member (json, "version"));

  return g_strcmp0 (version, "1.1") != 0 && (tutti_json_member (json, "server_list") != NULL ||
                                             tutti_json_member (json, "group_list") != NULL ||
                                             tutti_json_member (json, "rank_list") != NULL);
}

static gboolean
read_hccl_table (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (TuttiRankTable) table = tutti_rank_table_parse (text, NULL, error);
  if (table == NULL)
    return FALSE;

  g_autofree int *sizes = g_new0 (int, table->n_servers);
  gboolean is_in_order = TRUE;
  for (int rank = 0; rank < table->n_ranks; rank++) {
    sizes[table->ranks[rank].server]++;
    is_in_order &= rank == 0 || table->ranks[rank].server >= table->ranks[rank - 1].server;
  }
  if (!put_servers (import, sizes, table->n_servers, error))
    return FALSE;
  if (!is_in_order)
    tutti_import_remark (import, "ranks are renumbered server by server");
  return TRUE;
}

gboolean
tutti_import_ranks (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse_bounded (text, TUTTI_MAX_TABLE_VALUES, error);
  g_autoptr (GHashTable) devices_of_server = sets_new ();
  g_autoptr (GHashTable) servers_of_pod = sets_new ();
  g_autoptr (GPtrArray) servers = g_ptr_array_new_with_free_func (g_free);
  Census census = { devices_of_server, servers_of_pod, servers };

  if (json == NULL || (is_hccls (json) && !read_hccl_table (import, text, error)))
    return FALSE;
  take_census (&census, json, NULL, NULL);
  if (!is_hccls (json) && !read_other_table (import, json, &census, error))
    return FALSE;
  put_super_pods (import, sizes_of (servers_of_pod));
  if (tutti_json_member (json, "rank_list") != NULL)
    tutti_import_remark (import, "its levels above the servers are left out");
  return TRUE;
}
