/* The costs that belong to a kind of hardware and its library, which a cluster's "costs" names. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

/* Adds the named costs, with their sources, to the description @json wherever it has no value. */
void tutti_fitted_costs_add (TuttiReader *top, cJSON *json);

/* Returns: the name of the costs that suit the GPUs of @cluster, or NULL for Ascend. */
const char *tutti_fitted_costs_name (const TuttiCluster *cluster);

/* Returns: (transfer full): the costs that @cluster names, or else those that suit its GPUs, as a
 * part of a cluster file. NULL if it has neither. */
cJSON *tutti_fitted_costs_of (const TuttiCluster *cluster);
