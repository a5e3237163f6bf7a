/* The form of a cluster file that lists its links. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

/* Reads `graph` and `faults`, and gives the cluster its size. */
void tutti_graph_form_read (TuttiReader *top, TuttiCluster *cluster);
