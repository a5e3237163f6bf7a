/* The nested parts of a cluster. Code outside this folder asks here which domain, leaf, pod or
 * rail a device is on, and never works that out from the description. */
#pragma once

#include "base/core/arith.h"
#include "topologies/network/graph.h"

/* Each part of a tier is a run of consecutive devices. With rails, a leaf stands for all the leaves
 * of its nodes. Placement moves nodes between leaves for routes only. */
typedef enum {
  TUTTI_TIER_DEVICE,
  TUTTI_TIER_ISLAND, /* one mesh, or the devices under one PCIe switch */
  TUTTI_TIER_DOMAIN, /* the devices that need no NIC to reach each other: mostly one node */
  TUTTI_TIER_LEAF,
  TUTTI_TIER_POD,
  TUTTI_TIER_CLUSTER,
} TuttiTier;

/* Returns: the devices of a domain. The last may hold fewer, and so may one with smaller nodes. */
static inline int
tutti_domain_size (const TuttiCluster *cluster)
{
  return cluster->intra.nodes * cluster->devices_per_node;
}

static inline int
tutti_domain_of (const TuttiCluster *cluster, int device)
{
  return tutti_nodes_differ_in_size (cluster)
             ? tutti_node_of (cluster, device) / cluster->intra.nodes
             : device / tutti_domain_size (cluster);
}

/* Whether a transfer between two devices is "inside". Only what concerns hosts asks for nodes. */
static inline gboolean
tutti_shares_domain (const TuttiCluster *cluster, int a, int b)
{
  return tutti_domain_of (cluster, a) == tutti_domain_of (cluster, b);
}

static inline gboolean
tutti_has_several_domains (const TuttiCluster *cluster)
{
  return cluster->nodes > cluster->intra.nodes;
}

static inline int
tutti_domain_nic_links (const TuttiCluster *cluster)
{
  return cluster->intra.nodes * tutti_nic_links (cluster);
}

/* Returns: the fewest nodes that make both whole domains and whole runs of @nodes, or else all. */
static inline int
tutti_whole_domains (const TuttiCluster *cluster, int nodes)
{
  const int64_t n_runs = cluster->intra.nodes / tutti_gcd (nodes, cluster->intra.nodes);

  return (int) CLAMP (n_runs * nodes, 1, MAX (cluster->nodes, 1));
}

/* Returns: how many nodes one leaf or pod holds, which is all of them if there is no such tier. The
 * last may hold fewer. */
static inline int
tutti_tier_nodes (const TuttiCluster *cluster, TuttiTier tier)
{
  const int nodes = tier == TUTTI_TIER_LEAF  ? cluster->fabric.nodes_per_leaf
                    : tier == TUTTI_TIER_POD ? cluster->fabric.nodes_per_pod
                                             : 0;
  return nodes > 0 ? nodes : cluster->nodes;
}

static inline gboolean
tutti_tier_divides (const TuttiCluster *cluster, TuttiTier tier)
{
  return tutti_tier_nodes (cluster, tier) < cluster->nodes;
}

/* Returns: a number for the part of @tier that holds @device. It is never more than @device. Leaves
 * or pods that share a domain are one part, so that the parts nest. */
static inline int
tutti_tier_part (const TuttiCluster *cluster, TuttiTier tier, int device)
{
  if (tier == TUTTI_TIER_DEVICE)
    return device;
  if (tier == TUTTI_TIER_ISLAND) {
    const int first =
        tutti_first_device (cluster, tutti_domain_of (cluster, device) * cluster->intra.nodes);
    return device - (device - first) % cluster->intra.island;
  }
  if (tier == TUTTI_TIER_DOMAIN)
    return tutti_domain_of (cluster, device);
  return tutti_node_of (cluster, device) /
         tutti_whole_domains (cluster, tutti_tier_nodes (cluster, tier));
}

/* Of the uplinks of a leaf or pod, against what is below them. */
static inline double
tutti_tier_oversubscription (const TuttiCluster *cluster, TuttiTier tier)
{
  return tier == TUTTI_TIER_POD ? cluster->fabric.pod_oversubscription
                                : cluster->fabric.oversubscription;
}

/* Returns: whether a transfer can take longer for leaving its leaf or pod. */
static inline gboolean
tutti_tier_costs_time (const TuttiCluster *cluster, TuttiTier tier)
{
  return cluster->fabric.hop_latency > 0 || cluster->fabric.oversubscription > 1 ||
         tutti_tier_oversubscription (cluster, tier) > 1;
}

/* Returns: the devices of the largest part that repeats: a pod, or else a leaf, or else a domain.
 * Among unlike nodes, and in a graph, nothing repeats. */
static inline int
tutti_fabric_period (const TuttiCluster *cluster)
{
  const int nodes = MAX (cluster->fabric.nodes_per_pod, cluster->fabric.nodes_per_leaf);

  if (cluster->unlike != NULL || cluster->graph != NULL)
    return tutti_cluster_size (cluster);
  return cluster->devices_per_node * tutti_whole_domains (cluster, MAX (nodes, 1));
}

static inline gboolean
tutti_fabric_has_rails (const TuttiCluster *cluster)
{
  return cluster->fabric.rail_optimized;
}

/* Returns: how many leaves one node hangs on. */
static inline int
tutti_fabric_rails (const TuttiCluster *cluster)
{
  return cluster->fabric.rail_optimized ? tutti_most_nic_links (cluster) : 1;
}

static inline gboolean
tutti_fabric_is_torus (const TuttiCluster *cluster)
{
  return cluster->fabric.n_dims > 0;
}

/* Returns: whether the nodes hang on the leaves in another order than that of their numbers. */
static inline gboolean
tutti_fabric_is_scattered (const TuttiCluster *cluster)
{
  return cluster->fabric.slots != NULL;
}

/* Returns: at least the number of a graph's or torus's links or of hashed uplinks, in one
 * direction. */
static inline size_t
tutti_fabric_count_links (const TuttiCluster *cluster)
{
  const size_t n_leaves = cluster->nodes / tutti_tier_nodes (cluster, TUTTI_TIER_LEAF) + 1;

  if (cluster->graph != NULL)
    return cluster->graph->n_edges;
  return n_leaves * tutti_fabric_rails (cluster) * cluster->fabric.ecmp_uplinks +
         (size_t) cluster->nodes * cluster->fabric.n_dims;
}
