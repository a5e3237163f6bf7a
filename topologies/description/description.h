/* The fields of a cluster file. */
#pragma once

#include "base/text/reader.h"
#include "topologies/cluster/cluster.h"

/* Takes @json, which the cluster keeps. It is called @name unless it names itself. */
TuttiCluster *tutti_description_read (cJSON *json, const char *name, GError **error);

/* Reads the field "host" of a cluster file. */
TuttiHost tutti_host_read (TuttiReader *top, int devices_per_node);

/* Reads the field "uncertainty". What it leaves out has the default. */
TuttiUncertainty tutti_uncertainty_read (TuttiReader *top);

/* Call it when the links have been read. */
void tutti_library_read (TuttiReader *top, TuttiCluster *cluster);
TuttiKernelCosts tutti_kernel_costs_read (TuttiReader *device, double efficiency);
TuttiErrorRange tutti_step_interval_read (TuttiReader *device);
