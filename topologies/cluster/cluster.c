#include "topologies/cluster/cluster.h"

const char *const tutti_intra_kind_names[] = { "mesh", "switch", "pcie", "pcie-mix", "ubx", NULL };
const char *const tutti_engine_names[] = { "aicpu", "ccu", "aiv", "rounds", "fused", NULL };
const char *const tutti_library_names[] = { "none", "nccl", "rccl", "hccl", NULL };

void
tutti_cluster_free (TuttiCluster *cluster)
{
  if (cluster == NULL)
    return;
  if (cluster->unlike != NULL) {
    g_free (cluster->unlike->specs);
    g_free (cluster->unlike->first_device);
    g_free (cluster->unlike->node_of);
    g_free (cluster->unlike);
  }
  g_free (cluster->name);
  g_free (cluster->fabric.slots);
  g_clear_pointer (&cluster->faults, g_hash_table_unref);
  cJSON_Delete (cluster->json);
  g_free (cluster);
}
