/* Where a scheduler puts a job on racks whose nodes share a switch. */
#pragma once

#include "topologies/cluster/cluster.h"

/* A job that does not fill whole domains takes equally many nodes of each, such as 16 of 18, so
 * that its groups do not straddle two. Returns: so many, or all of a domain if no number near that
 * will do. */
int tutti_placement_nodes (const TuttiCluster *cluster);

/* Returns: (transfer full): @cluster as such a job sees it. */
TuttiCluster *tutti_placement_cluster (const TuttiCluster *cluster, GError **error);
