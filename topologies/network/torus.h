/* Nodes joined directly, in a ring in each dimension. The first dimension's coordinate changes
 * fastest with a node's number. */
#pragma once

#include "base/text/reader.h"
#include "topologies/network/tiers.h"

/* Reads `dims` and `link_bandwidth`, after the cluster's size and NICs. */
void tutti_torus_read (TuttiReader *fabric, gboolean is_ring, TuttiCluster *cluster);

/* Changes the `dims` of the description @fabric, if it has any, to as many that hold @nodes.
 * Returns: whether it did. */
gboolean tutti_torus_refit (cJSON *fabric, int nodes);

/* Returns: how many neighbours @node has. */
int tutti_torus_neighbours (const TuttiCluster *cluster, int node,
                            int neighbours[2 * TUTTI_MAX_DIMS]);

TuttiLink tutti_torus_link (const TuttiCluster *cluster, int node, int neighbour);

/* Returns: how many dimensions there are, and gives their lengths. */
int tutti_torus_dims (const TuttiCluster *cluster, const int **dims);

/* Returns: how many nodes, from the first on, make up one half. */
int tutti_torus_half (const TuttiCluster *cluster);

/* Returns: the node that is farthest from the first. */
int tutti_torus_farthest (const TuttiCluster *cluster);

/* Returns: the nominal bandwidth between two neighbours. */
double tutti_torus_bandwidth (const TuttiCluster *cluster);

/* Appends the links from the node @from to the node @to. */
void tutti_torus_route (const TuttiCluster *cluster, int from, int to, TuttiRoute *route);
