/* The field "node_ranges" of a cluster file: nodes that differ from the rest. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

/* Call it when `intra` and `nic` have been read, before anything is derived from their rates. */
void tutti_node_ranges_read (TuttiReader *top, TuttiCluster *cluster);

/* These change a description. The first drops what lies beyond @nodes. The second goes with a
 * change of all nodes from the top level's size @before to @devices. */
void tutti_node_ranges_trim (cJSON *json, int nodes);
void tutti_node_ranges_resize (cJSON *json, int before, int devices);

/* Adds ranges for those of the nodes' @sizes that are less than @devices. */
void tutti_node_ranges_add_sizes (cJSON *json, const int *sizes, int nodes, int devices);
