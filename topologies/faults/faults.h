/* The slow and failed parts of a cluster. */
#pragma once

#include "base/text/reader.h"
#include "topologies/network/link.h"

/* Reads the list `faults`, after all that it may name, and adds those of the draw. */
void tutti_faults_read (TuttiReader *top, TuttiCluster *cluster);
