#include "topologies/description/subset.h"

#include "topologies/description/load.h"
#include "topologies/faults/faults.h"
#include "topologies/network/tiers.h"

static int
count_in_first_domain (const TuttiCluster *cluster, const int *nodes, int n_nodes)
{
  int count = 1;

  while (count < n_nodes && nodes[count] / cluster->intra.nodes == nodes[0] / cluster->intra.nodes)
    count++;
  return count;
}

gboolean
tutti_subset_is_faithful (const TuttiCluster *cluster, const int *nodes, int n_nodes)
{
  const int run = count_in_first_domain (cluster, nodes, n_nodes);
  g_autofree gboolean *is_entered = g_new0 (gboolean, cluster->nodes);

  for (int i = 0; i < n_nodes; i++) {
    const int domain = nodes[i] / cluster->intra.nodes;
    if (i % run == 0 ? is_entered[domain] : domain != nodes[i - 1] / cluster->intra.nodes)
      return FALSE;
    is_entered[domain] = TRUE;
  }
  return cluster->graph == NULL && cluster->unlike == NULL;
}

TuttiCluster *
tutti_cluster_subset (const TuttiCluster *cluster, const int *nodes, int n_nodes, GError **error)
{
  static const char *const dropped[] = {
    "faults",         "fault_rates",
    "draw",           "mended",
    "node_ranges",    "fabric.ecmp",
    "fabric.jobs",    "fabric.oversubscription",
    "fabric.scatter", "fabric.pod_oversubscription",
  };
  g_autoptr (cJSON) json = cJSON_Duplicate (cluster->json, TRUE);
  g_autofree int *sizes = g_new (int, n_nodes);

  for (size_t i = 0; i < G_N_ELEMENTS (dropped); i++)
    if (tutti_json_given (json, dropped[i]) != NULL)
      tutti_json_set (json, dropped[i], NULL, NULL);
  if (tutti_fabric_is_torus (cluster))
    tutti_json_set (json, "fabric", NULL, NULL);
  if (cluster->intra.nodes > 1)
    tutti_json_set (json, "intra.nodes",
                    cJSON_CreateNumber (count_in_first_domain (cluster, nodes, n_nodes)), NULL);
  for (int i = 0; i < n_nodes; i++)
    sizes[i] = tutti_node_spec (cluster, nodes[i]).devices;

  TuttiCluster *subset = tutti_cluster_with_sizes (json, sizes, n_nodes, error);
  if (subset != NULL)
    tutti_faults_copy_inside (cluster, nodes, subset);
  return subset;
}
