#include "topologies/network/route.h"

#include "base/core/arith.h"
#include "topologies/network/route-private.h"
#include "topologies/network/shortest.h"
#include "topologies/network/torus.h"

static TuttiLink
make_link (const TuttiCluster *cluster, TuttiLinkClass class, TuttiLinkDirection direction,
           int unit, int part, double bandwidth)
{
  return tutti_link_at (
      cluster, (TuttiLinkPlace){ class, unit, part, 0, direction == TUTTI_INWARD }, bandwidth);
}

static TuttiNodeSpec
node_round (const TuttiCluster *cluster, int device)
{
  return tutti_node_spec (cluster, tutti_node_of (cluster, device));
}

TuttiLink
tutti_mesh_link (const TuttiCluster *cluster, int from, int to)
{
  const TuttiLinkPlace place = { TUTTI_LINK_MESH, tutti_node_of (cluster, from),
                                 tutti_local_device (cluster, from),
                                 .peer = tutti_local_device (cluster, to) };
  const double pair = cluster->intra.pair_bandwidth;

  return tutti_link_at (cluster, place,
                        pair > 0 ? pair : node_round (cluster, from).intra_bandwidth);
}

int
tutti_nic_link_of (const TuttiCluster *cluster, int device)
{
  const TuttiNodeSpec node = node_round (cluster, device);

  return (int) ((int64_t) tutti_local_device (cluster, device) * tutti_node_nic_links (node) /
                node.devices);
}

/* Returns: the NIC link of @device, or the next of its node that works. */
static int
nic_link_in_use (const TuttiCluster *cluster, int device)
{
  const int own = tutti_nic_link_of (cluster, device);
  const int links =
      cluster->faults != NULL ? tutti_node_nic_links (node_round (cluster, device)) : 0;

  for (int i = 0; i < links; i++) {
    const TuttiLinkPlace place = { TUTTI_LINK_NIC, tutti_node_of (cluster, device),
                                   .part = (own + i) % links };
    if (tutti_link_factor (cluster, place) > 0)
      return place.part;
  }
  return own;
}

static int
rail_of (const TuttiCluster *cluster, int device)
{
  const int64_t link = nic_link_in_use (cluster, device);

  if (cluster->unlike == NULL)
    return (int) link;
  return (int) (link * cluster->unlike->most_links /
                MAX (tutti_node_nic_links (node_round (cluster, device)), 1));
}

static double
nic_bandwidth (TuttiNodeSpec node, int link)
{
  return tutti_nics_in_link (node, link) * node.nic_bandwidth;
}

/* Returns: what the uplinks are sized by for each node: its NICs on @rail, or all if that is -1. */
static double
downlink_bandwidth (const TuttiCluster *cluster, int rail)
{
  if (cluster->unlike != NULL)
    return rail >= 0 ? cluster->unlike->most_link_bandwidth : cluster->unlike->most_node_bandwidth;
  return rail >= 0 ? nic_bandwidth (tutti_node_spec (cluster, 0), rail)
                   : cluster->nic.per_node * cluster->nic.bandwidth;
}

int
tutti_slot_of (const TuttiCluster *cluster, int device)
{
  const int node = tutti_node_of (cluster, device);

  return cluster->fabric.slots != NULL ? cluster->fabric.slots[node] : node;
}

TuttiLink
tutti_uplink (const TuttiCluster *cluster, TuttiLinkClass class, int device, int spine,
              TuttiLinkDirection direction)
{
  const gboolean is_pod = class == TUTTI_LINK_POD_UPLINK;
  const gboolean is_rail = !is_pod && cluster->fabric.rail_optimized;
  const int span = tutti_tier_nodes (cluster, is_pod ? TUTTI_TIER_POD : TUTTI_TIER_LEAF);
  const int run = tutti_slot_of (cluster, device) / span,
            nodes = MIN (span, cluster->nodes - run * span);
  const int rail = is_rail ? rail_of (cluster, device) : 0;
  const double each = downlink_bandwidth (cluster, is_rail ? rail : -1);
  const double ratio = cluster->fabric.oversubscription *
                       (is_pod ? cluster->fabric.pod_oversubscription : 1) *
                       (spine > 0 ? cluster->fabric.ecmp_uplinks : 1);

  return tutti_link_at (cluster,
                        (TuttiLinkPlace){ class, run, rail, spine, direction == TUTTI_INWARD },
                        nodes * each / ratio);
}

TuttiLink
tutti_link_of (const TuttiCluster *cluster, TuttiLinkClass class, int device,
               TuttiLinkDirection direction)
{
  const int node = tutti_node_of (cluster, device),
            local = device - tutti_first_device (cluster, node);
  const TuttiNodeSpec spec = tutti_node_spec (cluster, node);
  const double bridge = cluster->intra.bridge_bandwidth;

  switch (class) {
  case TUTTI_LINK_PORT:
    return make_link (cluster, class, direction, node, local,
                      bridge > 0 ? bridge : spec.intra_bandwidth);
  case TUTTI_LINK_PCIE_UPLINK:
    return make_link (cluster, class, direction, node, local / cluster->intra.island,
                      cluster->intra.uplink);
  case TUTTI_LINK_NIC: {
    const int link = nic_link_in_use (cluster, device);
    return make_link (cluster, class, direction, node, link, nic_bandwidth (spec, link));
  }
  default:
    return tutti_uplink (cluster, class, device, 0, direction);
  }
}

TuttiLink
tutti_link_above (const TuttiCluster *cluster, TuttiLinkClass class, int device)
{
  return tutti_link_of (cluster, class, device, TUTTI_OUTWARD);
}

const TuttiLink *
tutti_route_failure (const TuttiRoute *route)
{
  for (int i = 0; i < route->n_links; i++)
    if (route->links[i].has_failed)
      return &route->links[i];
  return NULL;
}

/* Climbs from @from through the classes @lowest to @highest, and comes down to @to. */
static void
climb (const TuttiCluster *cluster, int from, int to, TuttiLinkClass lowest, TuttiLinkClass highest,
       TuttiRoute *route)
{
  const int height = (int) (highest - lowest) + 1;

  route->n_links = 2 * height;
  for (int i = 0; i < height; i++) {
    route->links[i] = tutti_link_of (cluster, lowest + i, from, TUTTI_OUTWARD);
    route->links[route->n_links - 1 - i] = tutti_link_of (cluster, lowest + i, to, TUTTI_INWARD);
  }
}

/* Each of these three returns whether its route works. */
static gboolean
cross_bridge (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  route->latency = cluster->intra.bridge_latency;
  climb (cluster, from, to, TUTTI_LINK_PORT, TUTTI_LINK_PORT, route);
  return tutti_route_failure (route) == NULL;
}

static gboolean
cross_mesh (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  route->latency = cluster->intra.latency;
  route->n_links = 1;
  route->links[0] = tutti_mesh_link (cluster, from, to);
  return !route->links[0].has_failed;
}

/* Through a third device of the island, the same in both directions. */
static gboolean
relay_in_mesh (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  const int local = tutti_local_device (cluster, from), island = cluster->intra.island;
  const int first = from - local % island;
  const int size = MIN (island, node_round (cluster, from).devices - (local - local % island));

  route->latency = 2 * cluster->intra.latency;
  route->n_links = 2;
  for (int i = 1; i < size; i++) {
    const int relay = first + (MAX (from, to) - first + i) % size;
    route->links[0] = tutti_mesh_link (cluster, from, relay);
    route->links[1] = tutti_mesh_link (cluster, relay, to);
    if (relay != MIN (from, to) && tutti_route_failure (route) == NULL)
      return TRUE;
  }
  return FALSE;
}

static void
route_inside_island (const TuttiCluster *cluster, int from, int to, TuttiLane lane,
                     TuttiRoute *route)
{
  const gboolean has_bridge = cluster->intra.kind != TUTTI_INTRA_MESH;

  if (has_bridge && lane == TUTTI_LANE_BRIDGE && cross_bridge (cluster, from, to, route))
    return;
  if (cross_mesh (cluster, from, to, route) ||
      (has_bridge && cross_bridge (cluster, from, to, route)))
    return;
  if (!relay_in_mesh (cluster, from, to, route))
    cross_mesh (cluster, from, to, route);
}

static void
cross_switch (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  route->latency = cluster->intra.latency;
  route->n_links = 1;
  if (lane == TUTTI_LANE_SUMMED) {
    route->links[0] = tutti_link_of (cluster, TUTTI_LINK_PORT, from, TUTTI_OUTWARD);
  } else if (lane == TUTTI_LANE_MULTICAST) {
    route->links[0] = tutti_link_of (cluster, TUTTI_LINK_PORT, to, TUTTI_INWARD);
  } else if (cluster->intra.pair_bandwidth > 0 && lane != TUTTI_LANE_BRIDGE &&
             tutti_node_of (cluster, from) == tutti_node_of (cluster, to) &&
             (tutti_local_device (cluster, from) ^ tutti_local_device (cluster, to)) == 1) {
    route->links[0] = tutti_mesh_link (cluster, from, to);
  } else {
    climb (cluster, from, to, TUTTI_LINK_PORT, TUTTI_LINK_PORT, route);
  }
}

static void
route_inside_domain (const TuttiCluster *cluster, int from, int to, TuttiLane lane,
                     TuttiRoute *route)
{
  const int island = cluster->intra.island;
  const gboolean near =
      tutti_local_device (cluster, from) / island == tutti_local_device (cluster, to) / island;

  if (cluster->intra.kind == TUTTI_INTRA_SWITCH) {
    cross_switch (cluster, from, to, lane, route);
  } else if (cluster->intra.kind == TUTTI_INTRA_PCIE) {
    route->latency = cluster->intra.latency;
    climb (cluster, from, to, TUTTI_LINK_PORT, near ? TUTTI_LINK_PORT : TUTTI_LINK_PCIE_UPLINK,
           route);
  } else if (near) {
    route_inside_island (cluster, from, to, lane, route);
  } else {
    cross_bridge (cluster, from, to, route);
  }
}

/* Puts one spine's uplinks in place of all of the two leaves'. Each spine draws a number for the
 * connection and the highest that works wins, so that a failure moves only its own connections. */
static void
hash_on_to_spine (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  const uint64_t connection =
      tutti_mix (tutti_mix (tutti_mix (0, cluster->fabric.ecmp_seed), from), to);
  TuttiLink *up = &route->links[1], *down = &route->links[route->n_links - 2];
  uint64_t highest = 0;

  for (int spine = 1; spine <= cluster->fabric.ecmp_uplinks; spine++) {
    const uint64_t draw = tutti_mix (connection, spine) | 1;
    if (draw <= highest)
      continue;

    const TuttiLink out =
        tutti_uplink (cluster, TUTTI_LINK_LEAF_UPLINK, from, spine, TUTTI_OUTWARD);
    const TuttiLink in = tutti_uplink (cluster, TUTTI_LINK_LEAF_UPLINK, to, spine, TUTTI_INWARD);
    const gboolean works = !out.has_failed && !in.has_failed;
    if (works || highest == 0) {
      *up = out;
      *down = in;
    }
    if (works)
      highest = draw;
  }
}

static void
route_through_switches (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  const int a = tutti_slot_of (cluster, from), b = tutti_slot_of (cluster, to);
  const int per_leaf = cluster->fabric.nodes_per_leaf, per_pod = cluster->fabric.nodes_per_pod;
  TuttiLinkClass highest = TUTTI_LINK_NIC;

  if (per_pod > 0 && a / per_pod != b / per_pod)
    highest = TUTTI_LINK_POD_UPLINK;
  else if ((per_leaf > 0 && a / per_leaf != b / per_leaf) ||
           (cluster->fabric.rail_optimized && rail_of (cluster, from) != rail_of (cluster, to)))
    highest = TUTTI_LINK_LEAF_UPLINK;
  climb (cluster, from, to, TUTTI_LINK_NIC, highest, route);
  if (highest != TUTTI_LINK_NIC)
    hash_on_to_spine (cluster, from, to, route);
  route->latency = cluster->nic.latency + (route->n_links - 2) * cluster->fabric.hop_latency;
}

static void
route_through_torus (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  route->n_links = 1;
  route->links[0] = tutti_link_of (cluster, TUTTI_LINK_NIC, from, TUTTI_OUTWARD);
  tutti_torus_route (cluster, tutti_slot_of (cluster, from), tutti_slot_of (cluster, to), route);
  route->latency = cluster->nic.latency + (route->n_links - 2) * cluster->fabric.hop_latency;
  route->links[route->n_links++] = tutti_link_of (cluster, TUTTI_LINK_NIC, to, TUTTI_INWARD);
}

/* Returns: the first of a node's devices that use its NIC link @link. */
static int
first_user_of_nic (TuttiNodeSpec node, int link)
{
  return (int) tutti_ceil_div ((int64_t) link * node.devices, tutti_node_nic_links (node));
}

/* A NIC hangs on the PCIe switch of its devices, or on the host if they have several. */
int
tutti_nic_pcie_switch (const TuttiCluster *cluster, int device)
{
  const TuttiNodeSpec node = node_round (cluster, device);
  const int link = nic_link_in_use (cluster, device), island = cluster->intra.island;
  const int first = first_user_of_nic (node, link) / island;

  return first == (first_user_of_nic (node, link + 1) - 1) / island ? first : -1;
}

/* The links between @device and the NIC of @exit, a device of its node. */
static void
add_pcie_links (const TuttiCluster *cluster, int device, int exit, TuttiLinkDirection direction,
                TuttiRoute *route)
{
  const int local = tutti_local_device (cluster, device), island = cluster->intra.island;
  const int nic_switch = tutti_nic_pcie_switch (cluster, exit);

  route->links[route->n_links++] = tutti_link_of (cluster, TUTTI_LINK_PORT, device, direction);
  if (cluster->intra.kind != TUTTI_INTRA_PCIE || nic_switch == local / island)
    return;
  route->links[route->n_links++] =
      tutti_link_of (cluster, TUTTI_LINK_PCIE_UPLINK, device, direction);
  if (nic_switch >= 0)
    route->links[route->n_links++] =
        tutti_link_of (cluster, TUTTI_LINK_PCIE_UPLINK, device - local + nic_switch * island,
                       direction == TUTTI_OUTWARD ? TUTTI_INWARD : TUTTI_OUTWARD);
}

TuttiLink
tutti_device_limit (const TuttiCluster *cluster, int device, TuttiLinkDirection direction)
{
  const TuttiLinkPlace place = { TUTTI_LINK_PORT, tutti_node_of (cluster, device),
                                 tutti_local_device (cluster, device), .peer = 1,
                                 .is_inward = direction == TUTTI_INWARD };

  return (TuttiLink){ tutti_link_id (place), TUTTI_LINK_PORT,
                      .bandwidth = cluster->device.bandwidth };
}

/* Returns: the device of @from's node that has the same place there as @to in its own. */
static int
counterpart (const TuttiCluster *cluster, int from, int to)
{
  const int64_t place = tutti_local_device (cluster, to);

  return from - tutti_local_device (cluster, from) +
         (int) (place * node_round (cluster, from).devices / node_round (cluster, to).devices);
}

static void
route_among_nodes (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  const gboolean is_inside = !route->leaves_domain;
  const int exit = lane == TUTTI_LANE_RAIL ? counterpart (cluster, from, to) : from;

  route->ramp = is_inside ? cluster->intra.ramp : cluster->nic.ramp;
  if (is_inside)
    route_inside_domain (cluster, from, to, lane, route);
  else if (cluster->fabric.n_dims > 0)
    route_through_torus (cluster, exit, to, route);
  else
    route_through_switches (cluster, exit, to, route);
  if (!is_inside && tutti_cluster_has_pcie_ports (cluster)) {
    add_pcie_links (cluster, from, exit, TUTTI_OUTWARD, route);
    add_pcie_links (cluster, to, to, TUTTI_INWARD, route);
  }
}

static int
relay_in_graph (const TuttiCluster *cluster, int from, int to, TuttiLane lane)
{
  return lane == TUTTI_LANE_RAIL ? tutti_shortest_relay (cluster, from, to) : from;
}

int
tutti_route_ways (const TuttiCluster *cluster, int from, int to, TuttiLane lane)
{
  return cluster->graph == NULL || tutti_lane_names_path (lane)
             ? tutti_lane_streams (lane)
             : tutti_shortest_ways (cluster, relay_in_graph (cluster, from, to, lane), to);
}

void
tutti_route_way (const TuttiCluster *cluster, int from, int to, TuttiLane lane, int way,
                 TuttiRoute *route)
{
  route->leaves_domain = !tutti_shares_domain (cluster, from, to);
  if (tutti_lane_names_path (lane) && tutti_named_route_find (cluster, from, to, lane, route))
    return;
  if (cluster->graph != NULL)
    tutti_shortest_route (cluster, from, relay_in_graph (cluster, from, to, lane), to, way, route);
  else
    route_among_nodes (cluster, from, to, lane, route);
  if (cluster->device.bandwidth > 0 && lane != TUTTI_LANE_MULTICAST)
    route->links[route->n_links++] = tutti_device_limit (cluster, from, TUTTI_OUTWARD);
  if (cluster->device.bandwidth > 0 && lane != TUTTI_LANE_SUMMED)
    route->links[route->n_links++] = tutti_device_limit (cluster, to, TUTTI_INWARD);
}

void
tutti_route (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  tutti_route_way (cluster, from, to, lane, 0, route);
}
