/* Forests that have the symmetry of their network. */
#include "algos/synth/forest.h"
#include "topologies/network/cluster-graph.h"

static const char *
shift_name (const TuttiShifts *shifts, int shift, const char *name)
{
  const int vertex = tutti_graph_find_vertex (shifts->graph, name);

  return g_intern_string (
      tutti_vertex_name (shifts->graph, tutti_shift_vertex (shifts, shift, vertex)));
}

static TuttiForestEdge
shift_edge (const TuttiShifts *shifts, int shift, TuttiForestEdge edge)
{
  const char **via = g_new (const char *, edge.n_via);

  for (int i = 0; i < edge.n_via; i++)
    via[i] = shift_name (shifts, shift, edge.via[i]);
  return (TuttiForestEdge){ tutti_shift_vertex (shifts, shift, edge.from),
                            tutti_shift_vertex (shifts, shift, edge.to), edge.n_streams, edge.n_via,
                            via };
}

static TuttiEdgeList
shift_list (const TuttiShifts *shifts, int shift, TuttiEdgeList list, int n_edges)
{
  const TuttiEdgeList shifted = { g_new (int, list.length), list.length };

  for (int i = 0; i < list.length; i++)
    shifted.items[i] = tutti_shift_sum (shifts, list.items[i] / n_edges, shift) * n_edges +
                       list.items[i] % n_edges;
  return shifted;
}

void
tutti_forest_repeat (TuttiForest *forest, const TuttiShifts *shifts)
{
  const int n_edges = (int) forest->edges->len, n_trees = (int) forest->trees->len;

  forest->n_shifts = shifts->n_shifts;
  for (int shift = 1; shift < shifts->n_shifts && n_edges > 0; shift++) {
    for (int i = 0; i < n_edges; i++) {
      const TuttiForestEdge edge = shift_edge (shifts, shift, *tutti_forest_edge (forest, i));
      g_array_append_val (forest->edges, edge);
    }
    for (int i = 0; i < n_trees; i++) {
      const TuttiForestTree *first = tutti_forest_tree (forest, i);
      const TuttiForestTree tree = {
        tutti_shift_vertex (shifts, shift, first->root),
        first->weight,
        shift_list (shifts, shift, first->in, n_edges),
        shift_list (shifts, shift, first->out, n_edges),
        .shift = shift,
      };
      g_array_append_val (forest->trees, tree);
    }
  }
}

/* The cluster may differ from the plan's, by a fault for example. */
gboolean
tutti_forest_keeps_symmetry (const TuttiForest *forest, const TuttiCluster *cluster)
{
  g_autoptr (TuttiShifts) shifts =
      tutti_shifts_new (tutti_cluster_graph (cluster), &forest->digits);
  const int n_edges = tutti_forest_count_unshifted (forest);

  for (int device = 0; device < forest->n_devices; device++)
    if (shifts == NULL || tutti_device_factor (cluster, device) != 1)
      return FALSE;
  for (int i = n_edges; i < (int) forest->edges->len; i++) {
    const TuttiForestEdge *first = tutti_forest_edge (forest, i % n_edges);
    for (int j = 0; j < first->n_via; j++)
      if (shift_name (shifts, i / n_edges, first->via[j]) != tutti_forest_edge (forest, i)->via[j])
        return FALSE;
  }
  return TRUE;
}
