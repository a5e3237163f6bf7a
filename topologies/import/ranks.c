/* HCCL's rank tables. They give the size of a job, and its super-pods. */
#include "topologies/import/reader.h"
#include "topologies/ranktable.h"

static void
put_super_pods (TuttiImport *import, const char *text)
{
  g_autoptr (cJSON) json = tutti_json_parse (text, NULL);
  const cJSON *pods = tutti_json_member (json, "super_pod_list"), *pod;
  int least = G_MAXINT, most = 0;

  cJSON_ArrayForEach (pod, pods) {
    const int servers = cJSON_GetArraySize (tutti_json_member (pod, "server_list"));
    least = MIN (least, servers);
    most = MAX (most, servers);
  }
  if (cJSON_GetArraySize (pods) > 1 && most > 0) {
    tutti_import_kind (import, "fabric", "clos");
    tutti_import_number (import, "fabric.nodes_per_leaf", most);
    tutti_import_assume (import, "fabric.oversubscription", "1", "a rank table has no rates");
    tutti_import_remark (import, "super-pods of %d to %d servers become leaves of %d", least, most,
                         most);
  }
  if (tutti_json_member (json, "rank_list") != NULL)
    tutti_import_remark (import, "its levels above the servers are left out");
}

gboolean
tutti_import_ranks (TuttiImport *import, const char *text, GError **error)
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
  for (int rank = 0; rank < table->n_ranks; rank++)
    if (sizes[table->ranks[rank].server] != sizes[0])
      return tutti_refuse (error,
                           "the server of rank 0 has %d ranks, and that of rank %d has %d; the "
                           "nodes of a cluster are all alike",
                           sizes[0], rank, sizes[table->ranks[rank].server]);

  tutti_import_remark (import, "a rank table: %d ranks on %d servers", table->n_ranks,
                       table->n_servers);
  if (!is_in_order)
    tutti_import_remark (import, "ranks are renumbered server by server");
  if (!tutti_import_resize (import, sizes[0], error))
    return FALSE;
  tutti_import_number (import, "nodes", table->n_servers);
  put_super_pods (import, text);
  return TRUE;
}
