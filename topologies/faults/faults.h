/* The slow and failed parts of a cluster. */
#pragma once

#include "base/text/reader.h"
#include "topologies/network/link.h"

/* Reads the list `faults`, after all that it may name, and adds those of the draw. */
void tutti_faults_read (TuttiReader *top, TuttiCluster *cluster);

/* Gives @subset the faults of the devices and of the links inside the domains, where its node i is
 * @nodes[i] of @cluster. */
void tutti_faults_copy_inside (const TuttiCluster *cluster, const int *nodes, TuttiCluster *subset);
