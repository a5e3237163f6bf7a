#include "topologies/cluster/cluster.h"

const char *const tutti_intra_kind_names[] = { "mesh", "switch", "pcie", "pcie-mix", "ubx", NULL };
const char *const tutti_engine_names[] = { "aicpu", "ccu", "aiv", "rounds", "fused", NULL };
const char *const tutti_library_names[] = { "none", "nccl", "rccl", "hccl", NULL };

TuttiCluster *
tutti_cluster_new (void)
{
  TuttiCluster *cluster = g_new0 (TuttiCluster, 1);

  cluster->attached = g_new0 (GData *, 1);
  cluster->imperfections = g_ptr_array_new_with_free_func (g_free);
  return cluster;
}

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
  g_datalist_clear (cluster->attached);
  g_free ((void *) cluster->attached);
  g_free (cluster->name);
  g_free (cluster->fabric.slots);
  g_clear_pointer (&cluster->faults, g_hash_table_unref);
  g_ptr_array_unref (cluster->imperfections);
  cJSON_Delete (cluster->json);
  g_free (cluster);
}
