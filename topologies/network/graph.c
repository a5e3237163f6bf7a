/* The run-time libraries load graphs, so nothing here may need igraph. */
#include "topologies/network/graph.h"

#include "base/core/arith.h"
#include "base/core/list.h"

#include <stdlib.h>

TuttiGraph *
tutti_graph_new (int n_devices)
{
  TuttiGraph *graph = g_new (TuttiGraph, 1);

  *graph = (TuttiGraph){ n_devices, .names = g_ptr_array_new_with_free_func (g_free),
                         .by_name = g_hash_table_new (g_str_hash, g_str_equal) };
  return graph;
}

void
tutti_graph_free (TuttiGraph *graph)
{
  g_free (graph->edges);
  g_free (graph->first_out);
  g_free (graph->in_edges);
  g_free (graph->first_in);
  g_hash_table_unref (graph->by_name);
  g_ptr_array_unref (graph->names);
  g_free (graph);
}

int
tutti_graph_find_vertex (const TuttiGraph *graph, const char *name)
{
  g_autofree char *plain = g_ascii_strdown (name, -1);

  return GPOINTER_TO_INT (g_hash_table_lookup (graph->by_name, g_strstrip (plain))) - 1;
}

int
tutti_graph_vertex (TuttiGraph *graph, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *name = g_strdup_vprintf (format, arguments);
  va_end (arguments);

  const int found = tutti_graph_find_vertex (graph, name);
  if (found >= 0)
    return found;
  g_hash_table_insert (graph->by_name, name, GINT_TO_POINTER (graph->n_vertices + 1));
  g_ptr_array_add (graph->names, g_steal_pointer (&name));
  return graph->n_vertices++;
}

void
tutti_graph_add_edge (TuttiGraph *graph, TuttiEdge edge)
{
  graph->edges =
      tutti_list_grow (graph->edges, &graph->edge_capacity, graph->n_edges + 1, sizeof edge);
  graph->edges[graph->n_edges++] = edge;
}

static int
compare_ends (const void *first, const void *second)
{
  const TuttiEdge *a = first, *b = second;

  return a->from != b->from ? TUTTI_COMPARE (a->from, b->from) : TUTTI_COMPARE (a->to, b->to);
}

/* A total order, so that sums are the same with every C library. */
static int
compare_edges (const void *first, const void *second)
{
  const TuttiEdge *a = first, *b = second;
  const int by_ends = compare_ends (a, b);

  return by_ends != 0 ? by_ends : TUTTI_COMPARE (a->link.bandwidth, b->link.bandwidth);
}

static void
merge_edges (TuttiGraph *graph)
{
  TuttiEdge *edges = graph->edges;
  int n_kept = 0;

  if (graph->n_edges > 0)
    qsort (edges, graph->n_edges, sizeof *edges, compare_edges);
  for (int i = 0; i < graph->n_edges; i++) {
    if (edges[i].link.has_failed)
      continue;
    if (n_kept == 0 || compare_ends (&edges[n_kept - 1], &edges[i]) != 0) {
      edges[n_kept++] = edges[i];
    } else {
      edges[n_kept - 1].link.bandwidth += edges[i].link.bandwidth;
      edges[n_kept - 1].latency = MAX (edges[n_kept - 1].latency, edges[i].latency);
    }
  }
  graph->n_edges = n_kept;
}

void
tutti_graph_index (TuttiGraph *graph)
{
  g_autofree int *n_placed = g_new0 (int, graph->n_vertices);

  merge_edges (graph);
  g_free (graph->first_out);
  g_free (graph->first_in);
  graph->first_out = g_new0 (int, graph->n_vertices + 1);
  graph->first_in = g_new0 (int, graph->n_vertices + 1);
  graph->in_edges = g_renew (int, graph->in_edges, graph->n_edges);
  for (int i = 0; i < graph->n_edges; i++) {
    graph->first_out[graph->edges[i].from + 1]++;
    graph->first_in[graph->edges[i].to + 1]++;
  }
  for (int vertex = 0; vertex < graph->n_vertices; vertex++) {
    graph->first_out[vertex + 1] += graph->first_out[vertex];
    graph->first_in[vertex + 1] += graph->first_in[vertex];
  }
  for (int i = 0; i < graph->n_edges; i++) {
    const int to = graph->edges[i].to;
    graph->in_edges[graph->first_in[to] + n_placed[to]++] = i;
  }
}

int
tutti_graph_find_edge (const TuttiGraph *graph, int from, int to)
{
  const TuttiEdge key = { .from = from, .to = to };
  const TuttiEdge *edge =
      graph->n_edges > 0 ? bsearch (&key, graph->edges, graph->n_edges, sizeof key, compare_ends)
                         : NULL;

  return edge != NULL ? (int) (edge - graph->edges) : -1;
}

int
tutti_graph_hops (const TuttiGraph *graph, int start, gboolean is_reversed, int *hops, int *order)
{
  const int *first = is_reversed ? graph->first_in : graph->first_out;
  int n_reached = 1;

  for (int vertex = 0; vertex < graph->n_vertices; vertex++)
    hops[vertex] = -1;
  hops[start] = 0;
  order[0] = start;
  for (int done = 0; done < n_reached; done++) {
    const int at = order[done];
    for (int i = first[at]; i < first[at + 1]; i++) {
      const int next = is_reversed ? graph->edges[graph->in_edges[i]].from : graph->edges[i].to;
      if (hops[next] < 0) {
        hops[next] = hops[at] + 1;
        order[n_reached++] = next;
      }
    }
  }
  return n_reached;
}

int
tutti_graph_diameter (const TuttiGraph *graph, int limit)
{
  g_autofree int *hops = g_new0 (int, graph->n_vertices);
  g_autofree int *order = g_new0 (int, graph->n_vertices);
  int most = 0;

  for (int from = 0; from < graph->n_devices && most <= limit; from++) {
    tutti_graph_hops (graph, from, FALSE, hops, order);
    for (int to = 0; to < graph->n_devices; to++)
      most = MAX (most, hops[to]);
  }
  return most;
}
