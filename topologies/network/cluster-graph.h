/* Any cluster as a graph, and lanes that name paths in it. This is what a schedule is made for. */
#pragma once

#include "topologies/network/graph.h"
#include "topologies/network/route.h"

/* Its edges are the links of tutti_route(), with the same ids and rates, so traffic on paths and on
 * routes shares them. It is made on first use, in time and memory that grow with the links. Where
 * `device.bandwidth` limits a device, its links end at a vertex of their own, behind that limit.
 * Returns: (transfer none): the graph, which lives as long as @cluster. */
const TuttiGraph *tutti_cluster_graph (const TuttiCluster *cluster);

/* @edges are a path in that graph from one device to another, of at most TUTTI_MAX_GRAPH_HOPS.
 * Returns: the lane on which tutti_route() gives that path, between those two devices of @cluster.
 * Every process gets the same lane for a path, so a stored schedule keeps the path and asks again.
 * It is named after @model, a path as long, so that shifted paths can have one lane. Real
 * networks choose their own paths, and run it as the nearest lane. */
TuttiLane tutti_lane_of_path (const TuttiCluster *cluster, const int *edges, const int *model,
                              int n_edges);
