/* Each part's luck is a hash of the draw and of the part's name. So a part that is slow in a draw
 * stays so in a larger cluster, at a higher rate, and whatever else is mended. Comparisons between
 * such clusters then need far fewer draws (the method of common random numbers). */
#include "topologies/faults/draw.h"

#include "base/core/arith.h"
#include "topologies/network/tiers.h"
#include "topologies/network/torus.h"

#include <string.h>

enum { NO_DRAW = -1, MAX_PARTS = 1 << 24, MAX_DRAWN = 100000, MAX_NAMES = 3 };
enum { FAILED, SLOW, N_STATES, FACTOR = N_STATES };

static const char *const state_names[] = { "failed", "slow" };

/* The draw of one kind of part. */
typedef struct {
  const TuttiCluster *cluster;
  TuttiReader *reader;
  const char *kind;
  uint64_t seed;
  double rates[N_STATES], least_factor, most_factor;
  int n_parts, n_drawn;
  cJSON *entries;
} Draw;

/* A key of an entry of `faults`, with a number or with the two ends of a link. */
typedef struct {
  const char *key;
  int number;
  gboolean has_other;
  int other;
} PartName;

static int64_t
read_draw (TuttiReader *top)
{
  return tutti_field_integer (top, "draw", 0, UINT32_MAX, NO_DRAW);
}

uint64_t
tutti_draw_seed (TuttiReader *top, uint64_t seed)
{
  const int64_t draw = read_draw (top);

  return draw == NO_DRAW ? seed : tutti_mix (tutti_mix (1, seed), draw);
}

static gboolean
is_mended (TuttiReader *top, const char *name)
{
  const cJSON *mended = tutti_field_json (top, "mended"), *item;

  cJSON_ArrayForEach (item, mended)
    if (g_strcmp0 (cJSON_GetStringValue (item), name) == 0)
      return TRUE;
  return cJSON_IsString (mended);
}

gboolean
tutti_imperfection_is_mended (TuttiReader *top, TuttiCluster *cluster, const char *name)
{
  g_ptr_array_add (cluster->imperfections, g_strdup (name));
  return is_mended (top, name);
}

static char *
name_rate (const char *kind, int state)
{
  return g_strdup_printf ("any %s %s", state_names[state], kind);
}

static gboolean
names_a_rate (TuttiReader *top, const char *name)
{
  g_auto (GStrv) words = g_strsplit (name, " ", 3);

  return g_strv_length (words) == 3 && g_str_equal (words[0], "any") &&
         tutti_json_member (tutti_json_member (tutti_field_json (top, "fault_rates"), words[2]),
                            words[1]) != NULL;
}

void
tutti_mended_check (TuttiReader *top, const TuttiCluster *cluster)
{
  const cJSON *mended = tutti_field_json (top, "mended"), *item;

  if (mended == NULL || g_strcmp0 (cJSON_GetStringValue (mended), "all") == 0)
    return;
  if (!cJSON_IsArray (mended))
    tutti_reader_refuse (top, "mended", "expected \"all\", or a list such as [\"node 1 nic 3\"]");
  cJSON_ArrayForEach (item, mended) {
    const char *name = cJSON_IsString (item) ? item->valuestring : "";
    if (!tutti_reader_has_fault (top) && !names_a_rate (top, name) &&
        !g_ptr_array_find_with_equal_func (cluster->imperfections, name, g_str_equal, NULL))
      tutti_reader_refuse (top, "mended",
                           "the cluster has no imperfection \"%s\"; `tutti sweep --mend` names "
                           "those that it has",
                           strlen (name) < 64 ? name : "...");
  }
}

static double
uniform (uint64_t hash, int purpose)
{
  return (double) (tutti_mix (hash, purpose) >> 11) / 0x1p53;
}

static cJSON *
write_name (const Draw *draw, PartName name)
{
  const TuttiGraph *graph = draw->cluster->graph;

  if (!name.has_other)
    return cJSON_CreateNumber (name.number);
  if (graph == NULL)
    return cJSON_CreateIntArray ((int[]){ name.number, name.other }, 2);
  return cJSON_CreateStringArray ((const char *[]){ tutti_vertex_name (graph, name.number),
                                                    tutti_vertex_name (graph, name.other) },
                                  2);
}

/* Returns: FALSE once a limit is passed. */
static gboolean
draw_part (Draw *draw, const PartName names[MAX_NAMES])
{
  uint64_t hash = draw->seed;

  for (int i = 0; i < MAX_NAMES; i++)
    hash = tutti_mix (hash, (uint64_t) names[i].number << 32 | (guint) names[i].other);

  const gboolean has_failed = uniform (hash, FAILED) < draw->rates[FAILED];
  if (has_failed || uniform (hash, SLOW) < draw->rates[SLOW]) {
    const double range = draw->most_factor - draw->least_factor;
    cJSON *entry = cJSON_CreateObject ();

    for (int i = 0; i < MAX_NAMES; i++)
      if (names[i].key != NULL)
        cJSON_AddItemToObject (entry, names[i].key, write_name (draw, names[i]));
    if (has_failed)
      cJSON_AddTrueToObject (entry, "failed");
    else
      cJSON_AddNumberToObject (entry, "factor",
                               draw->least_factor + range * uniform (hash, FACTOR));
    cJSON_AddItemToArray (draw->entries, entry);
    draw->n_drawn++;
  }
  if (++draw->n_parts > MAX_PARTS || draw->n_drawn > MAX_DRAWN)
    tutti_reader_refuse (draw->reader, NULL,
                         "a draw takes at most %d parts of a kind, and %d faults among them",
                         MAX_PARTS, MAX_DRAWN);
  return !tutti_reader_has_fault (draw->reader);
}

#define DRAW_PART(draw, ...) draw_part (draw, (PartName[MAX_NAMES]){ __VA_ARGS__ })

static void
draw_numbered (Draw *draw, int count)
{
  for (int i = 0; i < count && DRAW_PART (draw, { draw->kind, .number = i }); i++)
    ;
}

static void
draw_devices (Draw *draw)
{
  draw_numbered (draw, tutti_cluster_size (draw->cluster));
}

static void
draw_in_nodes (Draw *draw)
{
  const TuttiCluster *cluster = draw->cluster;

  for (int node = 0; node < cluster->nodes; node++) {
    const TuttiNodeSpec spec = tutti_node_spec (cluster, node);
    const int count = g_str_equal (draw->kind, "nic") ? spec.nics
                      : g_str_equal (draw->kind, "port")
                          ? spec.devices
                          : (int) tutti_ceil_div (spec.devices, cluster->intra.island);
    for (int i = 0; i < count; i++)
      if (!DRAW_PART (draw, { "node", .number = node }, { draw->kind, .number = i }))
        return;
  }
}

static void
draw_meshes (Draw *draw)
{
  const TuttiCluster *cluster = draw->cluster;

  for (int node = 0; node < cluster->nodes; node++)
    for (int b = 0; b < tutti_node_spec (cluster, node).devices; b++)
      for (int a = b - b % cluster->intra.island; a < b; a++)
        if (!DRAW_PART (draw, { "node", .number = node }, { "mesh", a, TRUE, b }))
          return;
}

static int
count_runs (const TuttiCluster *cluster, TuttiTier tier)
{
  return (int) tutti_ceil_div (cluster->nodes, tutti_tier_nodes (cluster, tier));
}

static void
draw_leaves (Draw *draw)
{
  const TuttiCluster *cluster = draw->cluster;
  const gboolean has_rails = tutti_fabric_has_rails (cluster);
  const int n_leaves = count_runs (cluster, TUTTI_TIER_LEAF);
  const int n_uplinks = cluster->fabric.ecmp_uplinks;

  for (int leaf = 0; leaf < n_leaves && (n_leaves > 1 || has_rails); leaf++)
    for (int rail = 0; rail < tutti_fabric_rails (cluster); rail++)
      for (int uplink = 0; uplink < MAX (n_uplinks, 1); uplink++)
        if (!DRAW_PART (draw, { "leaf", .number = leaf },
                        { has_rails ? "rail" : NULL, .number = rail },
                        { n_uplinks > 0 ? "uplink" : NULL, .number = uplink }))
          return;
}

static void
draw_pods (Draw *draw)
{
  if (tutti_tier_divides (draw->cluster, TUTTI_TIER_POD))
    draw_numbered (draw, count_runs (draw->cluster, TUTTI_TIER_POD));
}

static void
draw_torus (Draw *draw)
{
  int neighbours[2 * TUTTI_MAX_DIMS];

  for (int node = 0; node < draw->cluster->nodes; node++)
    for (int i = tutti_torus_neighbours (draw->cluster, node, neighbours); i-- > 0;)
      if (node < neighbours[i] && !DRAW_PART (draw, { "torus", node, TRUE, neighbours[i] }))
        return;
}

static void
draw_links (Draw *draw)
{
  const TuttiGraph *graph = draw->cluster->graph;

  for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++)
    if ((edge->from < edge->to || tutti_graph_find_edge (graph, edge->to, edge->from) < 0) &&
        !DRAW_PART (draw, { "link", edge->from, TRUE, edge->to }))
      return;
}

static void
draw_switches (Draw *draw)
{
  const TuttiGraph *graph = draw->cluster->graph;

  draw_numbered (draw, graph->n_vertices - tutti_graph_find_vertex (graph, "s0"));
}

static void
read_factors (Draw *draw)
{
  if (!cJSON_IsObject (tutti_field_json (draw->reader, "factor"))) {
    draw->least_factor = draw->most_factor =
        tutti_field_number (draw->reader, "factor", TUTTI_MIN_FACTOR, 1, 0.5);
    return;
  }

  TuttiReader *range = tutti_field_object (draw->reader, "factor");
  draw->least_factor = tutti_field_number (range, tutti_reader_require (range, "low", "0.5"),
                                           TUTTI_MIN_FACTOR, 1, TUTTI_MIN_FACTOR);
  draw->most_factor = tutti_field_number (range, "high", draw->least_factor, 1, 1);
}

/* In a draw, the imperfections are the parts themselves. Outside one, they are the rates. */
static void
read_rates (TuttiReader *top, TuttiCluster *cluster, Draw *draw)
{
  for (int state = 0; state < N_STATES; state++) {
    g_autofree char *name = name_rate (draw->kind, state);
    const double rate = tutti_field_number (draw->reader, state_names[state], 0, 1, -1);

    if (rate >= 0 && read_draw (top) == NO_DRAW)
      tutti_imperfection_is_mended (top, cluster, name);
    else if (rate >= 0 && !is_mended (top, name))
      draw->rates[state] = rate;
  }
  read_factors (draw);
}

cJSON *
tutti_draw_faults (TuttiReader *top, TuttiCluster *cluster)
{
  const TuttiGraph *graph = cluster->graph;
  const gboolean has_pods = tutti_json_given (cluster->json, "fabric.nodes_per_pod") != NULL;
  const struct {
    const char *key;
    void (*draw) (Draw *draw);
    gboolean exists; /* at least once the cluster is large enough */
  } kinds[] = {
    { "device", draw_devices, TRUE },
    { "mesh", draw_meshes, graph == NULL && tutti_cluster_has_mesh (cluster) },
    { "port", draw_in_nodes, graph == NULL && cluster->intra.kind != TUTTI_INTRA_MESH },
    { "pcie_uplink", draw_in_nodes, cluster->intra.uplink > 0 },
    { "nic", draw_in_nodes, graph == NULL && cluster->nic.per_node > 0 },
    { "leaf", draw_leaves,
      has_pods || tutti_fabric_has_rails (cluster) ||
          tutti_json_given (cluster->json, "fabric.nodes_per_leaf") != NULL },
    { "pod", draw_pods, has_pods },
    { "torus", draw_torus, tutti_fabric_is_torus (cluster) },
    { "link", draw_links, graph != NULL },
    { "switch", draw_switches, graph != NULL && tutti_graph_find_vertex (graph, "s0") >= 0 },
  };
  TuttiReader *rates = tutti_field_object (top, "fault_rates");
  cJSON *entries = cJSON_CreateArray ();

  for (size_t i = 0; i < G_N_ELEMENTS (kinds); i++) {
    Draw draw = { cluster, tutti_field_object (rates, kinds[i].key), kinds[i].key,
                  tutti_draw_seed (top, g_str_hash (kinds[i].key)), .entries = entries };

    if (!kinds[i].exists && tutti_field_json (rates, draw.kind) != NULL)
      tutti_reader_refuse (rates, draw.kind, "this cluster has no such parts");
    read_rates (top, cluster, &draw);
    if (draw.rates[FAILED] + draw.rates[SLOW] > 0 && !tutti_reader_has_fault (top))
      kinds[i].draw (&draw);
  }
  return entries;
}
