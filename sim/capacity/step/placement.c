#include "sim/capacity/step/placement.h"

#include "topologies/description/load.h"
#include "topologies/network/tiers.h"

int
tutti_placement_nodes (const TuttiCluster *cluster)
{
  const int whole = cluster->intra.nodes;

  /* Faults and the like name particular nodes. */
  for (int nodes = whole; 3 * nodes >= 2 * whole && tutti_cluster_is_even (cluster); nodes--)
    if (cluster->nodes % nodes == 0)
      return nodes;
  return whole;
}

TuttiCluster *
tutti_placement_cluster (const TuttiCluster *cluster, GError **error)
{
  static const char *const keys[] = {
    [TUTTI_TIER_LEAF] = "fabric.nodes_per_leaf", [TUTTI_TIER_POD] = "fabric.nodes_per_pod"
  };
  const int whole = cluster->intra.nodes, used = tutti_placement_nodes (cluster);
  g_autoptr (GPtrArray) settings = g_ptr_array_new_with_free_func (g_free);

  if (used < whole)
    g_ptr_array_add (settings, g_strdup_printf ("intra.nodes=%d", used));
  for (TuttiTier tier = TUTTI_TIER_LEAF; tier <= TUTTI_TIER_POD && used < whole; tier++) {
    const int nodes = tutti_description_count (cluster->json, keys[tier]);
    if (nodes > 0 && nodes % whole == 0)
      g_ptr_array_add (settings, g_strdup_printf ("%s=%d", keys[tier], nodes / whole * used));
  }
  g_ptr_array_add (settings, NULL);
  return tutti_cluster_from_json (
      cluster->json, &(TuttiClusterOverrides){ .settings = (char **) settings->pdata }, error);
}
