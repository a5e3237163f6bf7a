#include "topologies/description/graph-form.h"

#include "topologies/description/quantities.h"
#include "topologies/faults/faults.h"
#include "topologies/network/shortest.h"

const char *const tutti_node_form_keys[] = {
  "nodes", "devices_per_node", "node_ranges", "intra", "nic", "fabric", NULL,
};

static void
refuse_other_form (TuttiReader *top)
{
  for (const char *const *key = tutti_node_form_keys; *key != NULL; key++)
    if (tutti_field_json (top, *key) != NULL)
      tutti_reader_refuse (top, *key,
                           "this cluster is a graph, which takes the place of nodes, "
                           "devices_per_node, node_ranges, intra, nic and fabric; drop the key");
}

/* Gives the devices of the ranks, in order. Returns: how many may have a rank. */
static int
read_placement (TuttiReader *reader, int n_devices, int *placement)
{
  const int n_placed =
      tutti_field_integers (reader, "placement", 0, n_devices - 1, placement, n_devices);
  g_autofree gboolean *is_taken = g_new0 (gboolean, n_devices);

  for (int rank = 0; rank < n_placed; rank++) {
    if (is_taken[placement[rank]])
      tutti_reader_refuse (reader, "placement", "the device %d has two ranks", placement[rank]);
    is_taken[placement[rank]] = TRUE;
  }
  for (int rank = 0; rank < n_devices && n_placed == 0; rank++)
    placement[rank] = rank;
  return n_placed > 0 ? n_placed : n_devices;
}

static void
read_size (TuttiReader *reader, int n_places, TuttiCluster *cluster)
{
  const int per_node = (int) tutti_field_integer (reader, "devices_per_node", 1, n_places, 1);
  const int nodes = (int) tutti_field_integer (reader, "nodes", 1, G_MAXINT, 0);

  if (nodes > n_places / per_node)
    tutti_reader_refuse (reader, "nodes",
                         "%d nodes of %d devices are more than the graph's %d, and a graph cannot "
                         "grow; `tutti topo generate` makes larger ones",
                         nodes, per_node, n_places);
  if (nodes == 0 && n_places % per_node != 0)
    tutti_reader_refuse (reader, "devices_per_node", "%d does not divide the %d devices", per_node,
                         n_places);
  cluster->devices_per_node = per_node;
  cluster->nodes = nodes > 0 ? MIN (nodes, n_places / per_node) : n_places / per_node;
}

static int
read_end (TuttiReader *link, const char *key, const TuttiGraph *graph, int n_devices)
{
  const char *name = tutti_field_text (link, tutti_reader_require (link, key, "\"d0\""), NULL);
  const int vertex = name != NULL ? tutti_graph_find_vertex (graph, name) : -1;
  const int n_switches = graph->n_vertices - n_devices;

  if (name != NULL && vertex < 0) {
    g_autofree char *shown = g_utf8_substring (name, 0, MIN (g_utf8_strlen (name, -1), 32));
    g_autofree char *switches =
        n_switches > 0 ? g_strdup_printf ("s0 to s%d", n_switches - 1) : g_strdup ("no switches");
    tutti_reader_refuse (link, key, "there is no \"%s\": the graph has d0 to d%d, and %s", shown,
                         n_devices - 1, switches);
  }
  return vertex;
}

static void
add_edge (TuttiGraph *graph, int from, int to, double bandwidth, double latency)
{
  const uint64_t id = tutti_link_id ((TuttiLinkPlace){ TUTTI_LINK_GRAPH, from, .part = to });

  tutti_graph_add_edge (
      graph, (TuttiEdge){ from, to, { id, TUTTI_LINK_GRAPH, FALSE, bandwidth }, latency });
}

/* What holds for all links. */
typedef struct {
  double efficiency, hop_latency;
} LinkLosses;

/* Returns: whether the link has all that it needs. */
static gboolean
read_link (TuttiReader *link, LinkLosses losses, TuttiGraph *graph, int n_devices)
{
  const int from = read_end (link, "from", graph, n_devices);
  const int to = read_end (link, "to", graph, n_devices);
  const double bandwidth =
      losses.efficiency *
      tutti_field_rate (link, tutti_reader_require (link, "bandwidth", "\"25 GB/s\""), 0);
  const double latency = losses.hop_latency + tutti_field_time (link, "latency", 0);
  const gboolean is_one_way = tutti_field_flag (link, "one_way", FALSE);

  if (from < 0 || to < 0 || bandwidth == 0)
    return FALSE;
  if (from == to)
    tutti_reader_refuse (link, NULL, "it joins %s to itself", tutti_vertex_name (graph, from));
  add_edge (graph, from, to, bandwidth, latency);
  if (!is_one_way)
    add_edge (graph, to, from, bandwidth, latency);
  return TRUE;
}

/* Returns: whether no key is missing or mistyped, which would be the cause of any later fault. */
static gboolean
read_links (TuttiReader *reader, TuttiGraph *graph, int n_devices)
{
  const cJSON *links = tutti_field_json (reader, "links");
  const double efficiency = tutti_field_efficiency (reader, "efficiency", 1);
  const LinkLosses losses = { efficiency, tutti_field_time (reader, "hop_latency", 0) };
  gboolean is_whole = links != NULL || n_devices == 1;

  if (!is_whole)
    tutti_reader_require (reader, "links",
                          "[{\"from\": \"d0\", \"to\": \"d1\", \"bandwidth\": \"25 GB/s\"}]");
  if (cJSON_GetArraySize (links) > TUTTI_MAX_GRAPH_LINKS)
    tutti_reader_refuse (reader, "links", "%d are more than the limit of %d",
                         cJSON_GetArraySize (links), TUTTI_MAX_GRAPH_LINKS);
  for (TuttiReader **link = tutti_field_objects (reader, "links");
       *link != NULL && !tutti_reader_has_fault (reader); link++)
    is_whole &= read_link (*link, losses, graph, n_devices);
  tutti_graph_index (graph);
  return is_whole;
}

/* @when is added to the message. */
static void
check_paths (TuttiReader *reader, const char *key, const TuttiGraph *graph, const char *when)
{
  g_autofree int *hops = g_new0 (int, graph->n_vertices);
  g_autofree int *order = g_new0 (int, graph->n_vertices);
  int through_first = 0;

  for (int is_reversed = 0; is_reversed < 2; is_reversed++) {
    int most = 0;
    tutti_graph_hops (graph, 0, is_reversed, hops, order);
    for (int device = 0; device < graph->n_devices; device++) {
      if (hops[device] < 0)
        tutti_reader_refuse (reader, key,
                             "%sthe graph is not connected: no path leads from %s to %s", when,
                             tutti_vertex_name (graph, is_reversed ? device : 0),
                             tutti_vertex_name (graph, is_reversed ? 0 : device));
      most = MAX (most, hops[device]);
    }
    through_first += most;
  }
  if (!tutti_reader_has_fault (reader) && through_first > TUTTI_MAX_GRAPH_HOPS &&
      tutti_graph_diameter (graph, TUTTI_MAX_GRAPH_HOPS) > TUTTI_MAX_GRAPH_HOPS)
    tutti_reader_refuse (reader, key, "%sa route would cross more than the limit of %d links", when,
                         TUTTI_MAX_GRAPH_HOPS);
}

static void
apply_faults (TuttiReader *top, const TuttiCluster *cluster, TuttiGraph *graph)
{
  for (int i = 0; i < graph->n_edges; i++) {
    TuttiLink *link = &graph->edges[i].link;
    *link = tutti_link_at (cluster, tutti_link_place (link->id), link->bandwidth);
  }
  tutti_graph_index (graph);
  check_paths (top, "faults", graph, "without the failed parts, ");
}

static void
measure_route (const TuttiCluster *cluster, int to, double *bandwidth, double *latency)
{
  TuttiRoute route;

  tutti_shortest_route (cluster, 0, 0, to, 0, &route);
  *latency = route.latency;
  *bandwidth = G_MAXDOUBLE;
  for (int i = 0; i < route.n_links; i++)
    *bandwidth = MIN (*bandwidth, route.links[i].bandwidth);
}

/* Libraries plan for nodes with a switch and NICs, so rank 0's routes stand for those. */
static void
summarise (TuttiCluster *cluster)
{
  if (cluster->devices_per_node > 1) {
    cluster->intra.kind = TUTTI_INTRA_SWITCH;
    measure_route (cluster, 1, &cluster->intra.bandwidth, &cluster->intra.latency);
  }
  if (cluster->nodes > 1) {
    cluster->nic.per_node = cluster->devices_per_node;
    measure_route (cluster, cluster->devices_per_node, &cluster->nic.bandwidth,
                   &cluster->nic.latency);
  }
}

/* The devices with ranks come first. */
static TuttiGraph *
read_vertices (TuttiReader *reader, int n_devices, TuttiCluster *cluster)
{
  const int n_switches =
      (int) tutti_field_integer (reader, "switches", 0, TUTTI_MAX_GRAPH_SWITCHES, 0);
  g_autofree int *placement = g_new0 (int, n_devices);

  read_size (reader, read_placement (reader, n_devices, placement), cluster);

  TuttiGraph *graph = tutti_graph_new (tutti_cluster_size (cluster));
  for (int rank = 0; rank < graph->n_devices; rank++)
    tutti_graph_vertex (graph, "d%d", placement[rank]);
  for (int device = 0; device < n_devices; device++)
    tutti_graph_vertex (graph, "d%d", device);
  for (int i = 0; i < n_switches; i++)
    tutti_graph_vertex (graph, "s%d", i);
  return graph;
}

void
tutti_graph_form_read (TuttiReader *top, TuttiCluster *cluster)
{
  static const char *const routings[] = { "hashed", "spread", NULL };
  TuttiReader *reader = tutti_field_object (top, "graph");
  const int given = (int) tutti_field_integer (
      reader, tutti_reader_require (reader, "devices", "8"), 1, TUTTI_MAX_GRAPH_DEVICES, 0);
  /* With the count missing, any name is taken, so that this stays the fault to report. */
  const int n_devices = given > 0 ? given : TUTTI_MAX_GRAPH_DEVICES;

  refuse_other_form (top);

  TuttiGraph *graph = read_vertices (reader, n_devices, cluster);
  cluster->graph = graph;
  cluster->vertex_names = graph->names;
  g_datalist_set_data_full (cluster->attached, "graph", graph, (GDestroyNotify) tutti_graph_free);
  cluster->intra.nodes = 1;
  cluster->intra.island = cluster->devices_per_node;
  cluster->intra.efficiency = cluster->nic.efficiency = 1;
  cluster->fabric.oversubscription = cluster->fabric.pod_oversubscription = 1;
  cluster->fabric.spreads = tutti_field_choice (reader, "routing", routings, 0) == 1;
  cluster->fabric.ecmp_seed = (uint32_t) tutti_field_integer (reader, "seed", 0, UINT32_MAX, 0);

  const gboolean is_whole = read_links (reader, graph, n_devices) && given > 0;
  if (!is_whole || tutti_reader_has_fault (top)) {
    tutti_reader_allow_unknown (top);
    return;
  }
  check_paths (reader, "links", graph, "");
  tutti_faults_read (top, cluster);
  if (cluster->faults != NULL)
    apply_faults (top, cluster, graph);
  if (tutti_reader_has_fault (top))
    return;
  tutti_shortest_prepare (cluster);
  summarise (cluster);
}
