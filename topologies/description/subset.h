/* Some nodes of a cluster, as a cluster of their own. */
#pragma once

#include "topologies/cluster/cluster.h"

/* Returns: (transfer full): a cluster of @nodes, in that order, on a fabric that never holds them
 * back. It keeps the faults inside their domains, but its JSON does not list those. */
TuttiCluster *tutti_cluster_subset (const TuttiCluster *cluster, const int *nodes, int n_nodes,
                                    GError **error);

/* Returns: whether that cluster differs from those nodes only in their NICs' faults and in what
 * lies beyond the NICs. It does not in a graph, among unlike nodes, or for uneven parts of domains.
 */
gboolean tutti_subset_is_faithful (const TuttiCluster *cluster, const int *nodes, int n_nodes);
