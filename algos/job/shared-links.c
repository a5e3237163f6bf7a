#include "algos/job/shared-links.h"

#include "base/core/log.h"
#include "topologies/graphs/max-flow.h"

/* Returns: (transfer full): @graph, turned round unless @is_out, in which all edges to devices lead
 * to one last vertex instead. */
static TuttiGraph *
join_receivers (const TuttiGraph *graph, gboolean is_out)
{
  TuttiGraph *joined = tutti_graph_new (graph->n_devices);

  for (int vertex = 0; vertex <= graph->n_vertices; vertex++)
    tutti_graph_vertex (joined, "%d", vertex);
  for (int i = 0; i < graph->n_edges; i++) {
    TuttiEdge edge = graph->edges[i];
    const int to = is_out ? edge.to : edge.from;
    edge.from = is_out ? edge.from : edge.to;
    edge.to = to < graph->n_devices ? graph->n_vertices : to;
    tutti_graph_add_edge (joined, edge);
  }
  tutti_graph_index (joined);
  return joined;
}

static double
bandwidth_out (const TuttiGraph *graph, const gboolean *has)
{
  double sum = 0;

  for (const TuttiEdge *edge = graph->edges; edge < graph->edges + graph->n_edges; edge++)
    sum += has[edge->from] && !has[edge->to] ? edge->link.bandwidth : 0;
  return sum;
}

/* Newton's iteration, as for a cut. */
void
tutti_shared_links_search (TuttiVertexSet *set, gboolean is_out, double *elements,
                           double *bandwidth)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiGraph) graph = join_receivers (set->graph, is_out);
  g_autoptr (TuttiFlowNetwork) network = tutti_flow_network_new (graph, FALSE, &error);
  g_autofree double *needs = g_new0 (double, graph->n_devices);
  g_autofree gboolean *blocked = g_new0 (gboolean, graph->n_vertices);
  gboolean fit = FALSE;

  tutti_vertex_set_assign (set, NULL);
  for (int device = 0; device < graph->n_devices; device++) {
    tutti_vertex_set_toggle (set, device);
    needs[device] = is_out ? set->elements.out : set->elements.in;
    tutti_vertex_set_toggle (set, device);
    set->bandwidth = set->elements = (TuttiCrossing){ 0, 0 };
  }
  *elements = 0;
  *bandwidth = 1;
  while (network != NULL &&
         tutti_flow_fits (network, needs, graph->n_vertices - 1, *elements / *bandwidth, &fit,
                          blocked, &error) &&
         !fit) {
    const double shared = bandwidth_out (graph, blocked);
    double needed = 0;
    for (int device = 0; device < graph->n_devices; device++)
      needed += blocked[device] ? needs[device] : 0;
    if (shared == 0 || needed / shared <= *elements / *bandwidth)
      break;
    *elements = needed;
    *bandwidth = shared;
  }
  /* Any devices give a true bound, so a failure only loosens it. */
  if (error != NULL)
    tutti_say ("the bound may be loose: %s", error->message);
}
