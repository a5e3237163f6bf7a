#include "algos/packing/prices.h"

#include "topologies/network/cluster-graph.h"

#include <math.h>

/* Under `device.bandwidth`, a device's links meet at a vertex outside it. Only a graph lets data
 * turn round there, so any other cluster gets a second such vertex, for what leaves the device. */
static int
vertex_of (const TuttiLinkPrices *prices, const TuttiEdge *edge, gboolean is_sender)
{
  const int n_devices = prices->graph->n_devices, vertex = is_sender ? edge->from : edge->to;
  const int device = vertex - n_devices, other = edge->from + edge->to - vertex;
  const gboolean is_split =
      prices->n_vertices > prices->graph->n_vertices && device >= 0 && device < n_devices;

  return is_split && (other == device) != is_sender ? prices->graph->n_vertices + device : vertex;
}

static void
list_arcs (TuttiLinkPrices *prices, int way)
{
  const TuttiGraph *graph = prices->graph;
  int *first = prices->first_arc[way] = g_new0 (int, prices->n_vertices + 1);

  prices->arcs[way] = g_new (TuttiArc, graph->n_edges);
  prices->paths_at[way] = g_new0 (TuttiIntList, graph->n_devices);
  for (int i = 0; i < graph->n_edges; i++)
    first[vertex_of (prices, &graph->edges[i], way == 0)]++;
  for (int vertex = 0; vertex < prices->n_vertices; vertex++)
    first[vertex + 1] += first[vertex];
  for (int i = graph->n_edges; i-- > 0;)
    prices->arcs[way][--first[vertex_of (prices, &graph->edges[i], way == 0)]] =
        (TuttiArc){ vertex_of (prices, &graph->edges[i], way != 0), i };
}

TuttiLinkPrices *
tutti_prices_new (const TuttiCluster *cluster, TuttiShape shape, const TuttiShiftDigits *digits)
{
  const TuttiGraph *graph = tutti_cluster_graph (cluster);
  const gboolean splits = cluster->graph == NULL && cluster->device.bandwidth > 0;
  TuttiLinkPrices *prices = g_new (TuttiLinkPrices, 1);

  *prices = (TuttiLinkPrices){
    cluster,
    graph,
    tutti_shifts_new (graph, digits),
    graph->n_devices,
    graph->n_vertices + splits * graph->n_devices,
    .sibling_of = g_new (int, graph->n_devices),
    .spans_domains = g_new0 (gboolean, graph->n_devices),
    .bandwidths = g_new0 (double, graph->n_edges),
    .loads = g_new0 (double, graph->n_edges),
    .scales = g_new0 (double, graph->n_edges),
    .path_numbers =
        g_hash_table_new_full (g_bytes_hash, g_bytes_equal, (GDestroyNotify) g_bytes_unref, NULL),
  };
  for (int device = 0, rank; device < graph->n_devices; device++)
    tutti_shape_locate (shape, device, &prices->sibling_of[device], &rank);
  for (int sibling = 0; sibling < graph->n_devices / shape.size; sibling++) {
    g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, shape, sibling);
    prices->spans_domains[sibling] = tutti_team_spans_domains (team);
  }
  for (int i = 0; i < graph->n_edges; i++)
    if (graph->edges[i].link.id != 0)
      prices->bandwidths[i] = graph->edges[i].link.bandwidth * prices->shifts->orbit_shares[i];
  list_arcs (prices, 0);
  list_arcs (prices, 1);
  return prices;
}

void
tutti_prices_free (TuttiLinkPrices *prices)
{
  for (int way = 0; way < 2; way++) {
    for (int device = 0; device < prices->n_devices; device++)
      g_free (prices->paths_at[way][device].items);
    g_free (prices->paths_at[way]);
    g_free (prices->arcs[way]);
    g_free (prices->first_arc[way]);
  }
  g_hash_table_unref (prices->path_numbers);
  g_free (prices->paths.items);
  g_free (prices->sibling_of);
  g_free (prices->spans_domains);
  tutti_shifts_free (prices->shifts);
  g_free (prices->bandwidths);
  g_free (prices->loads);
  g_free (prices->scales);
  g_free (prices);
}

double
tutti_prices_congestion (const TuttiLinkPrices *prices)
{
  double most = 0;

  for (int i = 0; i < prices->graph->n_edges; i++)
    if (prices->bandwidths[i] > 0)
      most = fmax (most, prices->loads[i] / prices->bandwidths[i]);
  return most;
}

double
tutti_prices_rescale (TuttiLinkPrices *prices, double congestion, int squarings)
{
  double sum = 0;

  prices->squarings = squarings;
  for (int i = 0; i < prices->graph->n_edges; i++) {
    prices->scales[i] = prices->bandwidths[i] > 0 ? 1 / (prices->bandwidths[i] * congestion) : 0;
    sum += tutti_link_cost (prices, i, prices->loads[i]);
  }
  return sum;
}

int
tutti_prices_path (TuttiLinkPrices *prices, const int *edges, int n_edges)
{
  const TuttiShifts *shifts = prices->shifts;
  const int ends[] = { prices->graph->edges[edges[0]].from,
                       prices->graph->edges[edges[n_edges - 1]].to };
  const int number = (int) prices->paths.length, back = shifts->back[ends[0]];
  int *shifted = g_new (int, n_edges);
  void *known;

  for (int i = 0; i < n_edges; i++)
    shifted[i] = back > 0 ? tutti_shift_edge (shifts, back, edges[i]) : edges[i];

  g_autoptr (GBytes) key = g_bytes_new_take (shifted, n_edges * sizeof *edges);
  if (g_hash_table_lookup_extended (prices->path_numbers, key, NULL, &known))
    return GPOINTER_TO_INT (known);

  const TuttiPackedPath path = {
    { tutti_shift_vertex (shifts, back, ends[1]),
      tutti_shift_vertex (shifts, shifts->back[ends[1]], ends[0]) },
    .n_edges = n_edges,
    .edges = g_bytes_get_data (key, NULL),
  };
  *tutti_list_push (prices->paths) = path;
  for (int way = 0; way < 2 && n_edges > 1; way++)
    *tutti_list_push (prices->paths_at[way][tutti_shift_base (shifts, ends[way])]) = number;
  g_hash_table_insert (prices->path_numbers, g_steal_pointer (&key), GINT_TO_POINTER (number));
  return number;
}

double
tutti_path_price (const TuttiLinkPrices *prices, int number, double weight)
{
  const TuttiPackedPath *path = &prices->paths.items[number];
  double price = 0;

  for (int i = 0; i < path->n_edges; i++)
    price +=
        tutti_edge_price (prices, tutti_prices_orbit (prices, path->edges[i]), path->load, weight);
  return price;
}

double
tutti_path_load (TuttiLinkPrices *prices, int number, double weight)
{
  TuttiPackedPath *path = &prices->paths.items[number];
  const double price = tutti_path_price (prices, number, weight);
  const int sign = weight > 0 ? 1 : -1;

  for (int i = 0; i < path->n_edges; i++)
    prices->loads[tutti_prices_orbit (prices, path->edges[i])] += weight;
  path->load += weight;
  path->n_users += sign;
  return price + (path->n_edges > 1 && path->n_users == (sign > 0) ? sign * prices->per_path : 0);
}
