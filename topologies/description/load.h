/* Finds a cluster's description, and applies the command line's changes to it. */
#pragma once

#include "topologies/cluster/cluster.h"
#include "topologies/description/quantities.h"

/* Changes from the command line. Zero and NULL leave the description as it is. */
typedef struct {
  int nodes, devices_per_node;
  char **settings; /* "nic.bandwidth=400Gb/s" */
} TuttiClusterOverrides;

/* @source is a preset's name or a file's path. @overrides may be NULL. */
TuttiCluster *tutti_cluster_load (const char *source, const TuttiClusterOverrides *overrides,
                                  GError **error);
TuttiCluster *tutti_cluster_from_json (const cJSON *json, const TuttiClusterOverrides *overrides,
                                       GError **error);
TuttiCluster *tutti_cluster_parse (const char *text, GError **error);

/* Changes the number of nodes in the description @json, of either form. */
void tutti_description_set_nodes (cJSON *json, int nodes);

/* The cluster of @json, with @nodes that have so many devices each. */
TuttiCluster *tutti_cluster_with_sizes (const cJSON *json, const int *sizes, int nodes,
                                        GError **error);

/* Host memory and Ethernet at default rates, for jobs that name no cluster. */
TuttiCluster *tutti_cluster_of_hosts (int hosts, int ranks_per_host, GError **error);
