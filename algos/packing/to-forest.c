/* Writes down the shares of a packing as a forest. */
#include "algos/packing/packing-private.h"
#include "algos/packing/streams.h"

#include <string.h>

/* Returns: the number in @forest of a packed @path. @numbers holds them, plus 1. */
static int
export_path (const TuttiPrices *prices, int number, TuttiForest *forest, int *numbers)
{
  const TuttiPackedPath *path = &prices->paths.items[number];

  if (numbers[number] > 0)
    return numbers[number] - 1;

  const TuttiForestEdge edge = { path->ends[0], path->ends[1], 1, path->n_edges - 1,
                                 g_new (const char *, path->n_edges - 1) };
  for (int i = 0; i < edge.n_via; i++)
    edge.via[i] = g_intern_string (
        tutti_vertex_name (prices->graph, prices->graph->edges[path->edges[i]].to));
  g_array_append_val (forest->edges, edge);
  numbers[number] = (int) forest->edges->len;
  return numbers[number] - 1;
}

/* Lists a tree level by level, and a way from its start. */
static TuttiEdgeList
export_list (const TuttiPacking *packing, TuttiIntList list, gboolean is_in, TuttiForest *forest,
             int *numbers)
{
  const int length = (int) list.length;
  g_autofree int *depths = g_new0 (int, length + 1);
  TuttiEdgeList edges = { g_new (int, length), 0 };
  int deepest = 0;

  for (int i = 0; i < length; i++) {
    depths[i] = tutti_operator_takes_paths (packing->op)
                    ? length - i
                    : tutti_tree_depth (packing->prices, list.items, is_in, i);
    deepest = MAX (deepest, depths[i]);
  }
  for (int depth = 1; depth <= deepest; depth++)
    for (int i = 0; i < length; i++)
      if (depths[i] == depth)
        edges.items[edges.length++] = export_path (packing->prices, list.items[i], forest, numbers);
  return edges;
}

static gboolean
shares_are_twins (const TuttiShare *a, const TuttiShare *b)
{
  for (int i = 0; i < 2; i++)
    if (a->lists[i].length != b->lists[i].length ||
        (a->lists[i].length > 0 &&
         memcmp (a->lists[i].items, b->lists[i].items, a->lists[i].length * sizeof (int)) != 0))
      return FALSE;
  return TRUE;
}

/* Equal trees of one demand become one. */
const TuttiForest *
tutti_packing_export (const TuttiPacking *packing, gboolean has_streams, GError **error)
{
  const TuttiShare *shares = packing->shares.items;
  const size_t n_shares = packing->shares.length;
  TuttiForest *forest = tutti_forest_new (packing->op, packing->shape, packing->prices->n_devices);
  g_autofree int *numbers = g_new0 (int, packing->prices->paths.length + 1);
  g_autofree gboolean *is_merged = g_new0 (gboolean, n_shares + 1);

  for (size_t i = 0; i < n_shares; i++) {
    if (is_merged[i])
      continue;

    TuttiForestTree tree = { packing->demands.items[shares[i].demand].root, .weight = 0 };
    for (size_t j = i; j < n_shares && shares[j].demand == shares[i].demand; j++) {
      if (shares_are_twins (&shares[i], &shares[j])) {
        tree.weight += shares[j].weight;
        is_merged[j] = TRUE;
      }
    }
    tree.in = export_list (packing, shares[i].lists[1], TRUE, forest, numbers);
    tree.out = export_list (packing, shares[i].lists[0], FALSE, forest, numbers);
    g_array_append_val (forest->trees, tree);
  }

  g_autofree int *streams = has_streams ? tutti_count_streams (packing->prices) : NULL;
  for (size_t i = 0; has_streams && i < packing->prices->paths.length; i++)
    if (numbers[i] > 0)
      g_array_index (forest->edges, TuttiForestEdge, numbers[i] - 1).n_streams = streams[i];
  return tutti_forest_finish (forest, error);
}
