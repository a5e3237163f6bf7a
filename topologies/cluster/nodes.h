/* Which node a device is in, and what that node has. Nodes may differ (`node_ranges`). */
#pragma once

#include "topologies/cluster/cluster.h"

static inline TuttiNodeSpec
tutti_node_spec (const TuttiCluster *cluster, int node)
{
  if (cluster->unlike != NULL)
    return cluster->unlike->specs[node];
  return (TuttiNodeSpec){ cluster->devices_per_node, cluster->nic.per_node, cluster->nic.bandwidth,
                          cluster->intra.bandwidth, .speeds = { 1, 1, 1 } };
}

static inline gboolean
tutti_node_specs_equal (const TuttiNodeSpec *a, const TuttiNodeSpec *b)
{
  return a->devices == b->devices && a->nics == b->nics && a->nic_bandwidth == b->nic_bandwidth &&
         a->intra_bandwidth == b->intra_bandwidth && a->speeds.compute == b->speeds.compute &&
         a->speeds.reduce == b->speeds.reduce && a->speeds.copy == b->speeds.copy;
}

static inline gboolean
tutti_nodes_differ_in_size (const TuttiCluster *cluster)
{
  return cluster->unlike != NULL && cluster->unlike->node_of != NULL;
}

/* @node may be one past the last. */
static inline int
tutti_first_device (const TuttiCluster *cluster, int node)
{
  return cluster->unlike != NULL ? cluster->unlike->first_device[node]
                                 : node * cluster->devices_per_node;
}

static inline int
tutti_node_of (const TuttiCluster *cluster, int device)
{
  return tutti_nodes_differ_in_size (cluster) ? cluster->unlike->node_of[device]
                                              : device / cluster->devices_per_node;
}

/* Returns: the number of @device in its node. */
static inline int
tutti_local_device (const TuttiCluster *cluster, int device)
{
  return device - tutti_first_device (cluster, tutti_node_of (cluster, device));
}
