/* The fields of a cluster file. */
#pragma once

#include "topologies/cluster.h"

/* Takes @json, which the cluster keeps. It is called @name unless it names itself. */
TuttiCluster *tutti_description_read (cJSON *json, const char *name, GError **error);
