/* What a cluster file describes. Rates are bytes a second in each direction, times are seconds.
 * Links have the rates that they reach, after their efficiency. Devices are numbered node by node.
 * docs/reference/clusters.md gives each field's meaning. */
#pragma once

#include "base/text/json.h"
#include "topologies/cluster/costs.h"
#include "topologies/cluster/host.h"
#include "topologies/cluster/kernel-costs.h"
#include "topologies/cluster/uncertainty.h"

#include <stdint.h>

#define TUTTI_MAX_DEVICES (1 << 20)
#define TUTTI_MAX_DIMS 6

typedef enum {
  TUTTI_INTRA_MESH,
  TUTTI_INTRA_SWITCH,
  TUTTI_INTRA_PCIE,
  TUTTI_INTRA_PCIE_MIX,
  TUTTI_INTRA_UBX,
} TuttiIntraKind;

typedef enum {
  TUTTI_LIBRARY_NONE,
  TUTTI_LIBRARY_NCCL,
  TUTTI_LIBRARY_RCCL,
  TUTTI_LIBRARY_HCCL
} TuttiLibrary;

/* The ways to run a schedule on a device. HCCL's three are each a set of costs and a loop limit. */
typedef enum {
  TUTTI_ENGINE_DEFAULT = -1,
  TUTTI_ENGINE_AICPU,
  TUTTI_ENGINE_CCU,
  TUTTI_ENGINE_AIV,
  TUTTI_ENGINE_ROUNDS, /* on a GPU: groups of the library's sends and receives, and kernels */
  TUTTI_ENGINE_FUSED,  /* on a GPU: one ideal kernel */
  TUTTI_N_ENGINES
} TuttiEngineKind;

/* Each list of names follows its enum and ends with NULL. */
extern const char *const tutti_intra_kind_names[];
extern const char *const tutti_library_names[];
extern const char *const tutti_engine_names[];

/* Of a device's rates, against those of the cluster's `device`. */
typedef struct {
  double compute, reduce, copy;
} TuttiDeviceSpeeds;

/* All in which one node may differ from another. */
typedef struct {
  int devices, nics;
  double nic_bandwidth, intra_bandwidth;
  TuttiDeviceSpeeds speeds;
} TuttiNodeSpec;

typedef struct {
  TuttiNodeSpec common; /* of the nodes that no range names */
  TuttiNodeSpec *specs; /* by node */
  int *first_device;    /* by node, and one more */
  int *node_of;         /* by device; NULL if every node has devices_per_node */
  /* Of the NICs of any node, which the fabric is built for. */
  int most_links;
  double most_link_bandwidth, most_node_bandwidth;
} TuttiUnlikeNodes;

typedef struct {
  char *name;
  int nodes;
  int devices_per_node; /* no node has more */
  /* Read through nodes.h; NULL if all nodes are alike. Otherwise intra.bandwidth, nic.per_node,
   * nic.bandwidth and device.memory are the least of any node, which is what libraries plan for. */
  TuttiUnlikeNodes *unlike;
  /* NULL unless the file lists its links. Then `intra` and `nic` only sum up rank 0's routes. */
  const struct TuttiGraph *graph;
  const GPtrArray *vertex_names; /* that graph's */
  struct {
    TuttiIntraKind kind;
    double bandwidth, latency;
    int nodes;     /* that one switch joins into a domain; at most the cluster's, and else 1 */
    int island;    /* devices a mesh or PCIe switch (the last may have fewer); else the domain's */
    double uplink; /* pcie: what one switch's devices share */
    double bridge_bandwidth, bridge_latency; /* pcie-mix, ubx: a device's link between islands */
    double pair_bandwidth;   /* switch: of the link between devices 2i and 2i + 1, or 0 */
    double efficiency, ramp; /* the ramp as in TuttiDelay */
  } intra;
  struct {
    int per_node; /* 0 only on a single domain */
    double bandwidth, latency;
    double efficiency, ramp;
  } nic;
  struct {
    /* 0: that tier does not divide the cluster. A pod holds whole leaves. */
    int nodes_per_leaf, nodes_per_pod;
    double oversubscription, pod_oversubscription;
    double hop_latency; /* for each switch, or each hop of a torus, past the first */
    gboolean rail_optimized;
    int ecmp_uplinks; /* of each leaf; 0: traffic is spread over them perfectly */
    uint32_t ecmp_seed;
    int *slots; /* where in the fabric each node hangs; NULL if they hang in order */
    int n_dims, dims[TUTTI_MAX_DIMS]; /* of a torus, which has no leaves; else none */
    double link_bandwidth;            /* between two neighbours of a torus */
    gboolean spreads;                 /* a graph's messages over equal paths, or else hashes them */
    struct TuttiRouteTables *route_tables; /* of a graph */
  } fabric;
  struct {
    TuttiEngineKind engine; /* the default one; never TUTTI_ENGINE_DEFAULT */
    TuttiCosts costs[TUTTI_N_ENGINES];
    double flops, efficiency, memory;
    double reserved_memory;
    TuttiKernelCosts kernels;
    TuttiErrorRange step_interval; /* of a whole training step */
    double bandwidth;              /* over all its links; 0 is no limit */
  } device;
  TuttiHost host;
  TuttiLibrary library;
  TuttiVendor vendor;
  TuttiCalibrated calibrated;
  TuttiUncertainty uncertainty;
  GHashTable *faults;       /* read through faults.h; NULL if no part is slow or has failed */
  GPtrArray *imperfections; /* the names of all that could be mended, even if it has been */
  cJSON *json;              /* the description, with any overrides applied */
  GData **attached;         /* what later layers work out from it, which is freed with it */
} TuttiCluster;

/* Returns: a cluster with every field zero. */
TuttiCluster *tutti_cluster_new (void);
void tutti_cluster_free (TuttiCluster *cluster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCluster, tutti_cluster_free)

static inline gboolean
tutti_nodes_are_alike (const TuttiCluster *cluster)
{
  return cluster->faults == NULL && cluster->unlike == NULL && cluster->graph == NULL;
}

/* Whether every node has the same links and rates, and no route depends on chance. The last leaf or
 * pod may still hold fewer nodes, with uplinks in proportion, and a torus is even too: there it is
 * a shift along a dimension, not of the nodes' numbers, that maps routes on to routes. */
static inline gboolean
tutti_cluster_is_even (const TuttiCluster *cluster)
{
  return tutti_nodes_are_alike (cluster) && cluster->fabric.ecmp_uplinks == 0 &&
         cluster->fabric.slots == NULL;
}

static inline gboolean
tutti_cluster_has_mesh (const TuttiCluster *cluster)
{
  return cluster->intra.kind != TUTTI_INTRA_SWITCH && cluster->intra.kind != TUTTI_INTRA_PCIE;
}

/* Whether a device's port is its PCIe link, which its traffic to other nodes crosses too. */
static inline gboolean
tutti_cluster_has_pcie_ports (const TuttiCluster *cluster)
{
  return cluster->intra.kind == TUTTI_INTRA_PCIE || cluster->intra.kind == TUTTI_INTRA_PCIE_MIX;
}

static inline int
tutti_cluster_size (const TuttiCluster *cluster)
{
  return cluster->unlike != NULL ? cluster->unlike->first_device[cluster->nodes]
                                 : cluster->nodes * cluster->devices_per_node;
}
