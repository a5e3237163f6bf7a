#include "topologies/network/shortest.h"

#include "base/core/arith.h"

#include <math.h>

/* How narrow an edge counts as: in inverse proportion to its rate, up to a limit. */
enum { WIDEST_COST = 8, NARROWEST_COST = 1 << 18 };
#define MAX_COUNTED_PATHS 1e30F

/* Of the shortest paths from a vertex to one device. */
typedef struct {
  float count;
  uint32_t narrowness;
  uint16_t hops;
} Shortest;

struct TuttiRouteTables {
  int n_devices;
  uint32_t *narrowness; /* by edge */
  Shortest *to[];       /* by device and then by vertex, made on first use */
};

static void
free_tables (void *data)
{
  struct TuttiRouteTables *tables = data;

  for (int device = 0; device < tables->n_devices; device++)
    g_free (tables->to[device]);
  g_free (tables->narrowness);
  g_free (tables);
}

static double
nominal_bandwidth (const TuttiCluster *cluster, const TuttiEdge *edge)
{
  return edge->link.bandwidth / tutti_link_factor (cluster, tutti_link_place (edge->link.id));
}

void
tutti_shortest_prepare (TuttiCluster *cluster)
{
  const TuttiGraph *graph = cluster->graph;
  struct TuttiRouteTables *tables =
      g_malloc0 (sizeof *tables + graph->n_devices * sizeof (Shortest *));
  double widest = 0;

  tables->n_devices = graph->n_devices;
  tables->narrowness = g_new (uint32_t, graph->n_edges);
  for (int i = 0; i < graph->n_edges; i++)
    widest = fmax (widest, nominal_bandwidth (cluster, &graph->edges[i]));
  for (int i = 0; i < graph->n_edges; i++)
    tables->narrowness[i] = (uint32_t) fmin (
        round (WIDEST_COST * widest / nominal_bandwidth (cluster, &graph->edges[i])),
        NARROWEST_COST);
  cluster->fabric.route_tables = tables;
  g_datalist_set_data_full (cluster->attached, "route tables", tables, free_tables);
}

static Shortest *
make_table (const TuttiCluster *cluster, int to)
{
  const TuttiGraph *graph = cluster->graph;
  Shortest *table = g_new0 (Shortest, graph->n_vertices);
  g_autofree int *hops = g_new (int, graph->n_vertices);
  g_autofree int *order = g_new (int, graph->n_vertices);
  const int n_reached = tutti_graph_hops (graph, to, TRUE, hops, order);

  table[to].count = 1;
  for (const int *at = order + 1; at < order + n_reached; at++) {
    Shortest best = { 0, UINT32_MAX, (uint16_t) hops[*at] };
    for (int i = graph->first_out[*at]; i < graph->first_out[*at + 1]; i++) {
      const int next = graph->edges[i].to;
      const uint32_t narrowness =
          table[next].narrowness + cluster->fabric.route_tables->narrowness[i];
      if (hops[next] != best.hops - 1 || narrowness > best.narrowness)
        continue;
      best.count = (narrowness == best.narrowness ? best.count : 0) + table[next].count;
      best.narrowness = narrowness;
    }
    best.count = MIN (best.count, MAX_COUNTED_PATHS);
    table[*at] = best;
  }
  return table;
}

static const Shortest *
table_to (const TuttiCluster *cluster, int to)
{
  Shortest **table = &cluster->fabric.route_tables->to[to];

  if (g_once_init_enter (table))
    g_once_init_leave (table, make_table (cluster, to));
  return *table;
}

gboolean
tutti_shortest_is_unique (const TuttiCluster *cluster, int from, int to)
{
  return table_to (cluster, to)[from].count == 1;
}

int
tutti_shortest_ways (const TuttiCluster *cluster, int from, int to)
{
  return cluster->fabric.spreads ? (int) MIN (table_to (cluster, to)[from].count, TUTTI_MAX_WAYS)
                                 : 1;
}

/* Returns: how many of the shortest paths from its sender start with the edge @number. */
static double
paths_through (const TuttiCluster *cluster, const Shortest *table, int number)
{
  const TuttiEdge *edge = &cluster->graph->edges[number];
  const Shortest *here = &table[edge->from], *next = &table[edge->to];

  return next->hops + 1 == here->hops &&
                 next->narrowness + cluster->fabric.route_tables->narrowness[number] ==
                     here->narrowness
             ? next->count
             : 0;
}

/* Returns: the first edge of the path at @position, from 0 to 1, among those from @at. The position
 * becomes that among the paths which start so. */
static const TuttiEdge *
next_edge (const TuttiCluster *cluster, const Shortest *table, int at, double *position)
{
  const TuttiGraph *graph = cluster->graph;
  double left = *position * table[at].count;
  int chosen = graph->first_out[at];

  for (int i = graph->first_out[at]; i < graph->first_out[at + 1] && left >= 0; i++) {
    const double count = paths_through (cluster, table, i);
    if (count == 0)
      continue;
    chosen = i;
    *position = left / count;
    left -= count;
  }
  return &graph->edges[chosen];
}

static void
extend_route (const TuttiCluster *cluster, int from, int to, int way, TuttiRoute *route)
{
  const Shortest *table = table_to (cluster, to);
  const uint64_t hash = tutti_mix (tutti_mix (tutti_mix (0, cluster->fabric.ecmp_seed), from), to);
  double position =
      (way + ((double) (hash >> 32) + 0.5) * 0x1p-32) / tutti_shortest_ways (cluster, from, to);

  for (int at = from; at != to;) {
    const TuttiEdge *edge = next_edge (cluster, table, at, &position);
    route->links[route->n_links++] = edge->link;
    route->latency += edge->latency;
    at = edge->to;
  }
}

void
tutti_shortest_route (const TuttiCluster *cluster, int from, int relay, int to, int way,
                      TuttiRoute *route)
{
  route->latency = route->ramp = 0;
  route->n_links = 0;
  if (relay != from)
    extend_route (cluster, from, relay, 0, route);
  extend_route (cluster, relay, to, way, route);
}

int
tutti_shortest_relay (const TuttiCluster *cluster, int from, int to)
{
  const int per_node = cluster->devices_per_node, relay = from - from % per_node + to % per_node;
  const Shortest *onward = table_to (cluster, to);

  return relay != to &&
                 table_to (cluster, relay)[from].hops + onward[relay].hops == onward[from].hops
             ? relay
             : from;
}
