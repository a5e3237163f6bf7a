#pragma once

#include "topologies/cluster/cluster.h"

/* Returns: (transfer full): an SVG picture of the fabric, and of one node's inside. */
char *tutti_cluster_draw (const TuttiCluster *cluster);
