/* The form of a cluster file that lists its links. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

/* The keys whose place `graph` takes, and then NULL. */
extern const char *const tutti_node_form_keys[];

/* Reads `graph` and `faults`, and gives the cluster its size. */
void tutti_graph_form_read (TuttiReader *top, TuttiCluster *cluster);
