/* What is left to chance in a cluster: the fields `draw`, `fault_rates` and `mended`. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

#define TUTTI_MIN_FACTOR 1e-6

/* Returns: the seed that stands for @seed in the cluster's draw; @seed itself if it has none. */
uint64_t tutti_draw_seed (TuttiReader *top, uint64_t seed);

/* Returns: (transfer full): a list of the parts that the draw makes slow or fail, each in the form
 * of an entry of `faults`. */
cJSON *tutti_draw_faults (TuttiReader *top, TuttiCluster *cluster);

/* Adds @name to the cluster's imperfections. Returns: whether `mended` leaves it out. */
gboolean tutti_imperfection_is_mended (TuttiReader *top, TuttiCluster *cluster, const char *name);

/* Refuses a name in `mended` that the cluster has not turned out to have. */
void tutti_mended_check (TuttiReader *top, const TuttiCluster *cluster);
