#pragma once

#include "topologies/cluster/cluster.h"

/* Returns: (transfer full): the cluster's graph as SimGrid's platform XML. Rank k is the k-th host.
 */
char *tutti_cluster_platform (const TuttiCluster *cluster, GError **error);
