/* Routes on a cluster that is given as a graph. The shortest paths have the fewest links, and among
 * those the widest ones, by their rates before any fault. */
#pragma once

#include "topologies/network/graph.h"

#define TUTTI_MAX_WAYS 16

/* Call it once, when the graph and its faults have been read. */
void tutti_shortest_prepare (TuttiCluster *cluster);

gboolean tutti_shortest_is_unique (const TuttiCluster *cluster, int from, int to);

/* Returns: over how many paths, in equal shares, the cluster sends a message. */
int tutti_shortest_ways (const TuttiCluster *cluster, int from, int to);

/* Returns: the device of the sender's node on the receiver's rail, if that is on a way with the
 * fewest links; otherwise @from. */
int tutti_shortest_relay (const TuttiCluster *cluster, int from, int to);

/* @relay is @from, or a device on the way. The ways are those from there on. */
void tutti_shortest_route (const TuttiCluster *cluster, int from, int relay, int to, int way,
                           TuttiRoute *route);
