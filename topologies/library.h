/* Reads what a cluster file says of its vendor's library, and of its calibration. */
#pragma once

#include "base/reader.h"
#include "topologies/cluster.h"

/* Call it when the links have been read. */
void tutti_library_read (TuttiReader *top, TuttiCluster *cluster);
