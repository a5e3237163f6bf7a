/* What NCCL's search of the topology would find, by a rule of thumb that gives the results in its
 * public logs: the highest listed speed that the links allow, and as many channels as fit. */
#include "algos/channels/nccl-graph.h"

#include "base/core/arith.h"

#define GB 1e9
#define ROUNDING 1.000001
/* Of a PCIe link's nominal rate, NCCL counts on this share, and half of it through the host. */
#define PCIE_SHARE 0.77

enum { MAX_RUN = 64, DOUBLED_FROM = 25, MAX_NVLS_HEADS = 32 };

typedef struct {
  double nvlink_share; /* of the nominal rate */
  double nvls_between;
  double inside[16], between[24]; /* each ends with 0 */
} Speeds;

static const Speeds before_hopper = {
  0.8,
  0,
  { 40, 30, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3 },
  { 48, 30, 28, 24, 20, 18, 15, 12, 10, 9, 7, 6, 5, 4, 3, 2.4, 1.2, 0.24, 0.12 },
};
static const Speeds hopper = {
  0.824,
  60,
  { 60, 50, 40, 30, 24, 20, 15, 12, 11, 6, 3 },
  { 48, 45, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12 },
};
static const Speeds blackwell = {
  0.802,
  96,
  { 90, 80, 70, 60, 50, 45, 40, 30, 24, 20, 19, 18 },
  { 96, 86, 80, 48, 45.1, 42, 40, 30, 24, 22, 20, 17.5, 15, 12, 6, 3, 2.4, 1.2, 0.24, 0.12 },
};

static const Speeds *
speeds_of (TuttiGeneration generation)
{
  return generation == TUTTI_BLACKWELL ? &blackwell
         : generation == TUTTI_HOPPER  ? &hopper
                                       : &before_hopper;
}

static double
highest_speed (const double *speeds, double most)
{
  while (speeds[1] > 0 && speeds[0] > most * ROUNDING)
    speeds++;
  return speeds[0];
}

/* Returns: what NCCL thinks that a device can send to the others of its node. */
static double
device_rate (const TuttiCluster *cluster, const TuttiNcclMachine *machine)
{
  const double link = cluster->intra.bandwidth / cluster->intra.efficiency / GB;
  const double bridge = cluster->intra.bridge_bandwidth / cluster->intra.efficiency / GB;
  const gboolean is_divided = machine->width > cluster->intra.island;

  if (machine->width == 1)
    return INFINITY;
  if (!machine->has_nvlink)
    return (bridge > 0 ? bridge : link) * PCIE_SHARE / (is_divided ? 2 : 1);
  return speeds_of (machine->generation)->nvlink_share *
         (is_divided ? bridge : link * (tutti_cluster_has_mesh (cluster) ? machine->width - 1 : 1));
}

static TuttiNcclGraph
split_fast_channels (TuttiNcclGraph graph, TuttiGeneration generation)
{
  const gboolean has_enough = generation >= TUTTI_HOPPER && graph.inside < 50 && graph.channels > 4;

  if (graph.inside < DOUBLED_FROM || has_enough || 2 * graph.channels > TUTTI_NCCL_MAX_FOUND)
    return graph;
  return (TuttiNcclGraph){ 2 * graph.channels, graph.inside / 2, graph.between / 2 };
}

static void
search_one_node (TuttiNcclMachine *machine, double rate)
{
  const Speeds *speeds = speeds_of (machine->generation);
  const double speed = highest_speed (speeds->inside, rate);
  const int channels = (int) CLAMP (rate * ROUNDING / speed, 1, TUTTI_NCCL_MAX_FOUND);

  machine->ring =
      split_fast_channels ((TuttiNcclGraph){ channels, speed, speed }, machine->generation);
  machine->tree = machine->ring;
  machine->nvls.between = speeds->nvls_between;
}

static void
search_nodes (TuttiNcclMachine *machine, double rate, int nics, double nic_rate)
{
  const double *speeds = speeds_of (machine->generation)->between;
  /* One hop in each node is the network's. */
  const double each = rate / nics * machine->width / MAX (machine->width - 1, 1);
  const double speed = highest_speed (speeds, MIN (nic_rate, each));

  machine->ring = split_fast_channels ((TuttiNcclGraph){ nics, speed, speed }, machine->generation);
  machine->tree = machine->ring;
  if (machine->generation > TUTTI_VOLTA)
    machine->tree.inside *= highest_speed (speeds, MIN (2 * speed, each)) / speed;
  machine->nvls.between = highest_speed (speeds, nic_rate * nics / machine->width);
}

static gboolean
has_nvls (const TuttiCluster *cluster, const TuttiNcclMachine *machine, int narrowest)
{
  return cluster->library == TUTTI_LIBRARY_NCCL && cluster->intra.kind == TUTTI_INTRA_SWITCH &&
         machine->generation >= TUTTI_HOPPER && narrowest > 2 &&
         !cluster->vendor.methods[TUTTI_METHOD_NVLS].disabled;
}

TuttiNcclMachine
tutti_nccl_machine (const TuttiCluster *cluster, const TuttiPaths *paths)
{
  const TuttiGeneration generation = cluster->vendor.generation;
  TuttiNcclMachine machine = {
    /* RCCL's own constants are not modelled. */
    generation == TUTTI_CDNA ? TUTTI_HOPPER : generation,
    (int) tutti_ceil_div (paths->n_ranks, paths->nodes),
    paths->nodes,
    .has_nvlink =
        cluster->intra.kind != TUTTI_INTRA_PCIE &&
        (cluster->intra.kind != TUTTI_INTRA_PCIE_MIX || paths->width <= cluster->intra.island),
    .amd_cpu = cluster->vendor.amd_cpu,
    .same_channels = paths->n_possible == 1,
  };
  const double rate = device_rate (cluster, &machine);
  const TuttiMethod *ll128 = &cluster->vendor.methods[TUTTI_METHOD_LL128];
  const int nics_each = MAX (1, cluster->nic.per_node / cluster->devices_per_node);

  machine.has_ll128 =
      machine.has_nvlink && !ll128->disabled && !(ll128->disabled_between && paths->nodes > 1);
  if (paths->nodes == 1)
    search_one_node (&machine, rate);
  else
    search_nodes (&machine, rate,
                  MIN ((int64_t) paths->n_possible * nics_each, TUTTI_NCCL_MAX_FOUND),
                  cluster->nic.bandwidth / cluster->nic.efficiency / GB);
  if (has_nvls (cluster, &machine, paths->narrowest)) {
    machine.nvls.channels = MIN (paths->narrowest, MAX_NVLS_HEADS);
    machine.nvls.inside =
        highest_speed (speeds_of (machine.generation)->inside, rate / machine.nvls.channels);
  }
  machine.channels = MIN (2 * machine.ring.channels, MAX_RUN);
  if (machine.generation >= TUTTI_HOPPER && machine.nodes > 1 && machine.ring.inside > 45 &&
      machine.channels < 16)
    machine.channels *= 2;
  return machine;
}
