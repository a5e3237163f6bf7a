/* The slow and failed parts of a cluster. A factor scales a part's rates; 0 means failed. */
#pragma once

#include "base/reader.h"
#include "topologies/link.h"

/* Reads the list `faults`, after all that it may name. */
void tutti_faults_read (TuttiReader *top, TuttiCluster *cluster);

/* The same in both directions. For a link made of several, the mean of theirs. */
double tutti_link_factor (const TuttiCluster *cluster, TuttiLinkPlace place);

double tutti_device_factor (const TuttiCluster *cluster, int device);
