/* A forest as part of a plan's JSON. */
#pragma once

#include "algos/synth/forest.h"
#include "base/text/reader.h"

/* Returns: (transfer full): its object. */
cJSON *tutti_forest_write (const TuttiForest *forest);

/* Returns: NULL if @reader has recorded a fault. */
const TuttiForest *tutti_forest_read (TuttiReader *reader, const TuttiCluster *cluster);
