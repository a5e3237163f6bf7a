/* A route's latency is from device to device, so each of its two ends' links gets a half. */
#include "topologies/network/cluster-graph.h"

#include "topologies/network/route-private.h"
#include "topologies/network/torus.h"

#define KEY "graph of all links"

typedef struct {
  const TuttiCluster *cluster;
  TuttiGraph *graph;
  GHashTable *added; /* the ends of every edge, since many devices lead to one link */
} Maker;

static void
add_edge (const Maker *maker, int from, int to, TuttiLink link, double latency)
{
  if (g_hash_table_add (maker->added, GSIZE_TO_POINTER ((gsize) from * G_MAXINT + to)))
    tutti_graph_add_edge (maker->graph, (TuttiEdge){ from, to, link, MAX (latency, 0) });
}

/* An edge that only leads to or from @shared. */
static void
add_access (const Maker *maker, int from, int to, TuttiLink shared)
{
  shared.id = 0;
  add_edge (maker, from, to, shared, 0);
}

/* Both directions of the link of @class that @device uses. */
static void
add_link (const Maker *maker, int below, int above, TuttiLinkClass class, int device,
          double latency)
{
  add_edge (maker, below, above, tutti_link_of (maker->cluster, class, device, TUTTI_OUTWARD),
            latency);
  add_edge (maker, above, below, tutti_link_of (maker->cluster, class, device, TUTTI_INWARD),
            latency);
}

/* Returns: the vertex at which the links of @device end. */
static int
end_of (const Maker *maker, int device)
{
  return maker->cluster->device.bandwidth > 0 ? maker->graph->n_devices + device : device;
}

static void
add_devices (const Maker *maker)
{
  const TuttiCluster *cluster = maker->cluster;
  TuttiGraph *graph = maker->graph;

  for (int device = 0; device < graph->n_devices; device++)
    if (cluster->graph != NULL)
      tutti_graph_vertex (graph, "%s", tutti_vertex_name (cluster->graph, device));
    else
      tutti_graph_vertex (graph, "d%d", device);
  for (int device = 0; device < graph->n_devices && cluster->device.bandwidth > 0; device++) {
    const int end = tutti_graph_vertex (graph, "links of %s", tutti_vertex_name (graph, device));
    add_edge (maker, device, end, tutti_device_limit (cluster, device, TUTTI_OUTWARD), 0);
    add_edge (maker, end, device, tutti_device_limit (cluster, device, TUTTI_INWARD), 0);
  }
}

/* Every vertex of the given graph moves up by the number of devices. */
static void
add_limited_graph (const Maker *maker)
{
  const TuttiGraph *given = maker->cluster->graph;
  const int shift = given->n_devices;

  for (int vertex = given->n_devices; vertex < given->n_vertices; vertex++)
    tutti_graph_vertex (maker->graph, "%s", tutti_vertex_name (given, vertex));
  for (int i = 0; i < given->n_edges; i++) {
    const TuttiEdge *edge = &given->edges[i];
    add_edge (maker, edge->from + shift, edge->to + shift, edge->link, edge->latency);
  }
}

/* Returns: the switch that the port of @device leads to, or in a `pcie` node that of @island. */
static int
switch_of (const Maker *maker, int device, int island)
{
  const TuttiCluster *cluster = maker->cluster;
  const int domain = tutti_domain_of (cluster, device);

  if (cluster->intra.kind != TUTTI_INTRA_PCIE)
    return tutti_graph_vertex (maker->graph, "switch %d", domain);
  return island < 0 ? tutti_graph_vertex (maker->graph, "host %d", domain)
                    : tutti_graph_vertex (maker->graph, "pcie switch %d.%d", domain, island);
}

static double
port_latency (const TuttiCluster *cluster)
{
  return (tutti_cluster_has_mesh (cluster) ? cluster->intra.bridge_latency
                                           : cluster->intra.latency) /
         2;
}

static void
add_inside (const Maker *maker, int device)
{
  const TuttiCluster *cluster = maker->cluster;
  const int local = tutti_local_device (cluster, device), island = local / cluster->intra.island;
  const int size = tutti_node_spec (cluster, tutti_node_of (cluster, device)).devices;
  const int span = tutti_cluster_has_mesh (cluster)    ? cluster->intra.island
                   : cluster->intra.pair_bandwidth > 0 ? 2
                                                       : 1;
  const int first = local - local % span;

  for (int peer = first; peer < MIN (first + span, size); peer++)
    if (peer != local)
      add_edge (maker, end_of (maker, device), end_of (maker, device - local + peer),
                tutti_mesh_link (cluster, device, device - local + peer), cluster->intra.latency);
  if (cluster->intra.kind == TUTTI_INTRA_MESH || cluster->intra.bandwidth == 0)
    return;

  const int above = switch_of (maker, device, island);
  add_link (maker, end_of (maker, device), above, TUTTI_LINK_PORT, device, port_latency (cluster));
  if (cluster->intra.uplink > 0)
    add_link (maker, above, switch_of (maker, device, -1), TUTTI_LINK_PCIE_UPLINK, device, 0);
}

/* A NIC has a vertex for each direction, so that the devices which share it are not joined by it.
 */
static void
add_nic (const Maker *maker, int device, int fabric, double latency)
{
  const TuttiCluster *cluster = maker->cluster;
  const TuttiLink out = tutti_link_of (cluster, TUTTI_LINK_NIC, device, TUTTI_OUTWARD);
  const TuttiLink in = tutti_link_of (cluster, TUTTI_LINK_NIC, device, TUTTI_INWARD);
  const TuttiLinkPlace place = tutti_link_place (out.id);
  const TuttiNodeSpec node = tutti_node_spec (cluster, place.unit);
  int below = end_of (maker, device);

  if (tutti_cluster_has_pcie_ports (cluster)) {
    below = switch_of (maker, device, tutti_nic_pcie_switch (cluster, device));
    latency -= port_latency (cluster);
  } else if (node.nics >= node.devices && cluster->faults == NULL) {
    add_link (maker, below, fabric, TUTTI_LINK_NIC, device, latency);
    return;
  }

  const int sender = tutti_graph_vertex (maker->graph, "nic %d.%d out", place.unit, place.part);
  const int receiver = tutti_graph_vertex (maker->graph, "nic %d.%d in", place.unit, place.part);
  add_access (maker, below, sender, out);
  add_edge (maker, sender, fabric, out, latency);
  add_edge (maker, fabric, receiver, in, latency);
  add_access (maker, receiver, below, in);
}

static void
add_torus (const Maker *maker, int device)
{
  const TuttiCluster *cluster = maker->cluster;
  const int slot = tutti_slot_of (cluster, device);
  const int router = tutti_graph_vertex (maker->graph, "router %d", slot);
  int neighbours[2 * TUTTI_MAX_DIMS];

  add_nic (maker, device, router, (cluster->nic.latency - cluster->fabric.hop_latency) / 2);
  for (int i = tutti_torus_neighbours (cluster, slot, neighbours); i-- > 0;)
    add_edge (maker, router, tutti_graph_vertex (maker->graph, "router %d", neighbours[i]),
              tutti_torus_link (cluster, slot, neighbours[i]), cluster->fabric.hop_latency);
}

/* All spines of a pod share its uplinks, as devices share a NIC. */
static void
add_pod_uplinks (const Maker *maker, int device, int pod, int spine)
{
  const TuttiCluster *cluster = maker->cluster;
  const TuttiLink out = tutti_link_of (cluster, TUTTI_LINK_POD_UPLINK, device, TUTTI_OUTWARD);
  const TuttiLink in = tutti_link_of (cluster, TUTTI_LINK_POD_UPLINK, device, TUTTI_INWARD);
  const int core = tutti_graph_vertex (maker->graph, "core");
  int sender = spine, receiver = spine;

  if (cluster->fabric.ecmp_uplinks > 0) {
    sender = tutti_graph_vertex (maker->graph, "pod %d out", pod);
    receiver = tutti_graph_vertex (maker->graph, "pod %d in", pod);
    add_access (maker, spine, sender, out);
    add_access (maker, receiver, spine, in);
  }
  add_edge (maker, sender, core, out, cluster->fabric.hop_latency);
  add_edge (maker, core, receiver, in, cluster->fabric.hop_latency);
}

static void
add_clos (const Maker *maker, int device)
{
  const TuttiCluster *cluster = maker->cluster;
  const TuttiLinkPlace place =
      tutti_link_place (tutti_link_above (cluster, TUTTI_LINK_LEAF_UPLINK, device).id);
  const int pod = tutti_slot_of (cluster, device) / tutti_tier_nodes (cluster, TUTTI_TIER_POD);
  const int n_before = maker->graph->n_vertices, n_hashed = cluster->fabric.ecmp_uplinks;
  const int leaf = tutti_graph_vertex (maker->graph, "leaf %d.%d", place.unit, place.part);

  add_nic (maker, device, leaf, cluster->nic.latency / 2);
  if (leaf < n_before ||
      (!tutti_tier_divides (cluster, TUTTI_TIER_LEAF) && tutti_fabric_rails (cluster) == 1))
    return;
  for (int i = n_hashed > 0; i <= n_hashed; i++) {
    const int spine = tutti_graph_vertex (maker->graph, "spine %d.%d", pod, MAX (i - 1, 0));
    add_edge (maker, leaf, spine,
              tutti_uplink (cluster, TUTTI_LINK_LEAF_UPLINK, device, i, TUTTI_OUTWARD),
              cluster->fabric.hop_latency);
    add_edge (maker, spine, leaf,
              tutti_uplink (cluster, TUTTI_LINK_LEAF_UPLINK, device, i, TUTTI_INWARD),
              cluster->fabric.hop_latency);
    if (tutti_tier_divides (cluster, TUTTI_TIER_POD))
      add_pod_uplinks (maker, device, pod, spine);
  }
}

static TuttiGraph *
make_graph (const TuttiCluster *cluster)
{
  g_autoptr (GHashTable) added = g_hash_table_new (NULL, NULL);
  const Maker maker = { cluster, tutti_graph_new (tutti_cluster_size (cluster)), added };

  add_devices (&maker);
  if (cluster->graph != NULL)
    add_limited_graph (&maker);
  for (int device = 0; device < maker.graph->n_devices && cluster->graph == NULL; device++) {
    add_inside (&maker, device);
    if (tutti_has_several_domains (cluster))
      (tutti_fabric_is_torus (cluster) ? add_torus : add_clos) (&maker, device);
  }
  tutti_graph_index (maker.graph);
  return maker.graph;
}

const TuttiGraph *
tutti_cluster_graph (const TuttiCluster *cluster)
{
  static GMutex lock;

  if (cluster->graph != NULL && cluster->device.bandwidth == 0)
    return cluster->graph;

  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  if (g_datalist_get_data (cluster->attached, KEY) == NULL)
    g_datalist_set_data_full (cluster->attached, KEY, make_graph (cluster),
                              (GDestroyNotify) tutti_graph_free);
  return g_datalist_get_data (cluster->attached, KEY);
}

TuttiLane
tutti_lane_of_path (const TuttiCluster *cluster, const int *edges, const int *model, int n_edges)
{
  const TuttiGraph *graph = tutti_cluster_graph (cluster);
  TuttiRoute route;
  uint64_t name = 0;

  g_return_val_if_fail (n_edges > 0 && n_edges <= TUTTI_MAX_GRAPH_HOPS, TUTTI_LANE_NEAREST);
  route.latency = 0;
  route.ramp = cluster->intra.ramp;
  route.n_links = 0;
  for (int i = 0; i < n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[edges[i]];
    g_return_val_if_fail (i == 0 || graph->edges[edges[i - 1]].to == edge->from,
                          TUTTI_LANE_NEAREST);
    name = tutti_mix (name, graph->edges[model[i]].link.id);
    route.latency += edge->latency;
    if (edge->link.class == TUTTI_LINK_NIC)
      route.ramp = cluster->nic.ramp;
    if (edge->link.id != 0)
      route.links[route.n_links++] = edge->link;
  }
  return tutti_named_route_add (cluster, graph->edges[edges[0]].from,
                                graph->edges[edges[n_edges - 1]].to, name, &route);
}
