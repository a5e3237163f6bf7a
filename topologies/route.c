#include "topologies/route.h"

const char *const tutti_link_class_names[] = {
  "mesh", "port", "pcie-uplink", "nic", "leaf-uplink", "pod-uplink", NULL,
};

typedef enum { OUT, IN } Direction;

/* An id holds a class, a direction, and the place of the link: which @unit (a node, or a run of
 * nodes) and which of its @parts. A mesh link's part is its sender, and it has a @peer too. */
enum { FIELD_BITS = 20, FIELD_MASK = (1 << FIELD_BITS) - 1, CLASS_SHIFT = 3 * FIELD_BITS + 1 };
G_STATIC_ASSERT (TUTTI_MAX_DEVICES <= 1 << FIELD_BITS);
G_STATIC_ASSERT (TUTTI_N_LINK_CLASSES < 1 << (64 - CLASS_SHIFT));

static TuttiLink
make_link (TuttiLinkClass class, Direction direction, int unit, int part, double bandwidth)
{
  const uint64_t place = ((uint64_t) unit << FIELD_BITS | part) << FIELD_BITS;

  return (TuttiLink){ (uint64_t) (class + 1) << CLASS_SHIFT | place << 1 | direction, class,
                      bandwidth };
}

static TuttiLink
mesh_link (const TuttiCluster *cluster, int from, int to)
{
  const int devices = cluster->devices_per_node;
  TuttiLink link =
      make_link (TUTTI_LINK_MESH, OUT, from / devices, from % devices, cluster->intra.bandwidth);

  link.id |= (uint64_t) (to % devices) << 1;
  return link;
}

int
tutti_nic_link_of (const TuttiCluster *cluster, int device)
{
  const int devices = cluster->devices_per_node;

  return (int) ((int64_t) (device % devices) * tutti_nic_links (cluster) / devices);
}

static double
nic_bandwidth (const TuttiCluster *cluster, int device)
{
  const int64_t nics = cluster->nic.per_node, devices = cluster->devices_per_node;
  const int64_t local = device % devices;
  const int64_t own = (local + 1) * nics / devices - local * nics / devices;

  return (double) MAX (own, 1) * cluster->nic.bandwidth;
}

/* The uplinks of the leaf or pod that @device hangs on, a tier with @span nodes to each. */
static TuttiLink
uplink (const TuttiCluster *cluster, TuttiLinkClass class, int span, int device,
        Direction direction)
{
  const gboolean is_rail = class == TUTTI_LINK_LEAF_UPLINK && cluster->fabric.rail_optimized;
  const int run = span > 0 ? device / cluster->devices_per_node / span : 0;
  const int nodes = span > 0 ? MIN (span, cluster->nodes - run * span) : cluster->nodes;
  const double each =
      is_rail ? nic_bandwidth (cluster, device) : cluster->nic.per_node * cluster->nic.bandwidth;
  const double ratio = cluster->fabric.oversubscription *
                       (class == TUTTI_LINK_POD_UPLINK ? cluster->fabric.pod_oversubscription : 1);

  return make_link (class, direction, run, is_rail ? tutti_nic_link_of (cluster, device) : 0,
                    nodes * each / ratio);
}

static TuttiLink
link_of (const TuttiCluster *cluster, TuttiLinkClass class, int device, Direction direction)
{
  const int node = device / cluster->devices_per_node, local = device % cluster->devices_per_node;
  const double bridge = cluster->intra.bridge_bandwidth;

  switch (class) {
  case TUTTI_LINK_PORT:
    return make_link (class, direction, node, local,
                      bridge > 0 ? bridge : cluster->intra.bandwidth);
  case TUTTI_LINK_PCIE_UPLINK:
    return make_link (class, direction, node, local / cluster->intra.island, cluster->intra.uplink);
  case TUTTI_LINK_NIC:
    return make_link (class, direction, node, tutti_nic_link_of (cluster, device),
                      nic_bandwidth (cluster, device));
  case TUTTI_LINK_LEAF_UPLINK:
    return uplink (cluster, class, cluster->fabric.nodes_per_leaf, device, direction);
  default:
    return uplink (cluster, class, cluster->fabric.nodes_per_pod, device, direction);
  }
}

TuttiLink
tutti_link_above (const TuttiCluster *cluster, TuttiLinkClass class, int device)
{
  return link_of (cluster, class, device, OUT);
}

/* Climbs from @from through the classes @lowest to @highest, and comes down to @to. */
static void
climb (const TuttiCluster *cluster, int from, int to, TuttiLinkClass lowest, TuttiLinkClass highest,
       TuttiRoute *route)
{
  const int height = (int) (highest - lowest) + 1;

  route->n_links = 2 * height;
  for (int i = 0; i < height; i++) {
    route->links[i] = link_of (cluster, lowest + i, from, OUT);
    route->links[route->n_links - 1 - i] = link_of (cluster, lowest + i, to, IN);
  }
}

static void
route_inside_node (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  const TuttiIntraKind kind = cluster->intra.kind;
  const int devices = cluster->devices_per_node, island = cluster->intra.island;
  const gboolean near = from % devices / island == to % devices / island;
  const gboolean has_bridge = kind == TUTTI_INTRA_PCIE_MIX || kind == TUTTI_INTRA_UBX;

  route->latency = cluster->intra.latency;
  if (has_bridge && (!near || lane == TUTTI_LANE_BRIDGE)) {
    route->latency = cluster->intra.bridge_latency;
    climb (cluster, from, to, TUTTI_LINK_PORT, TUTTI_LINK_PORT, route);
  } else if (has_bridge || kind == TUTTI_INTRA_MESH) {
    route->n_links = 1;
    route->links[0] = mesh_link (cluster, from, to);
  } else {
    climb (cluster, from, to, TUTTI_LINK_PORT, near ? TUTTI_LINK_PORT : TUTTI_LINK_PCIE_UPLINK,
           route);
  }
}

static void
route_between_nodes (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  const int a = from / cluster->devices_per_node, b = to / cluster->devices_per_node;
  const int per_leaf = cluster->fabric.nodes_per_leaf, per_pod = cluster->fabric.nodes_per_pod;
  TuttiLinkClass highest = TUTTI_LINK_NIC;

  if (per_pod > 0 && a / per_pod != b / per_pod)
    highest = TUTTI_LINK_POD_UPLINK;
  else if ((per_leaf > 0 && a / per_leaf != b / per_leaf) ||
           (cluster->fabric.rail_optimized &&
            tutti_nic_link_of (cluster, from) != tutti_nic_link_of (cluster, to)))
    highest = TUTTI_LINK_LEAF_UPLINK;
  climb (cluster, from, to, TUTTI_LINK_NIC, highest, route);
  route->latency = cluster->nic.latency + (route->n_links - 2) * cluster->fabric.hop_latency;
}

void
tutti_route (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  if (from / cluster->devices_per_node == to / cluster->devices_per_node)
    route_inside_node (cluster, from, to, lane, route);
  else
    route_between_nodes (cluster, from, to, route);
}

char *
tutti_link_describe (const TuttiCluster *cluster, uint64_t id)
{
  const TuttiLinkClass class = (id >> CLASS_SHIFT) - 1;
  const int peer = (int) (id >> 1 & FIELD_MASK), part = (int) (id >> (FIELD_BITS + 1) & FIELD_MASK);
  const int unit = (int) (id >> (2 * FIELD_BITS + 1) & FIELD_MASK);
  const char *way = (id & 1) == IN ? "in" : "out";

  switch (class) {
  case TUTTI_LINK_MESH:
    return g_strdup_printf ("mesh link %d to %d of node %d", part, peer, unit);
  case TUTTI_LINK_PORT:
    return g_strdup_printf ("port %d of node %d, %s", part, unit, way);
  case TUTTI_LINK_PCIE_UPLINK:
    return g_strdup_printf ("uplink of PCIe switch %d of node %d, %s", part, unit, way);
  case TUTTI_LINK_NIC:
    return g_strdup_printf ("nic %d of node %d, %s", part, unit, way);
  case TUTTI_LINK_LEAF_UPLINK:
    return cluster->fabric.rail_optimized
               ? g_strdup_printf ("uplinks of leaf %d on rail %d, %s", unit, part, way)
               : g_strdup_printf ("uplinks of leaf %d, %s", unit, way);
  default:
    return g_strdup_printf ("uplinks of pod %d, %s", unit, way);
  }
}
