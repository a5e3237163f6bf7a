/* Writes down the shares of a packing as a forest. */
#include "algos/packing/packing-private.h"
#include "algos/packing/streams.h"

#include <string.h>

/* Returns: (transfer full): the number in @forest of each packed path that is in use. */
static int *
export_paths (const TuttiLinkPrices *prices, gboolean has_streams, TuttiForest *forest)
{
  const TuttiEdge *edges = prices->graph->edges;
  g_autofree int *streams = has_streams ? tutti_count_streams (prices) : NULL;
  int *numbers = g_new0 (int, prices->paths.length + 1);

  for (size_t number = 0; number < prices->paths.length; number++) {
    const TuttiPackedPath *path = &prices->paths.items[number];
    if (path->n_users == 0)
      continue;

    const TuttiForestEdge edge = { edges[path->edges[0]].from, path->others[0],
                                   has_streams ? streams[number] : 1, path->n_edges - 1,
                                   g_new (const char *, path->n_edges - 1) };
    for (int i = 0; i < edge.n_via; i++)
      edge.via[i] = g_intern_string (tutti_vertex_name (prices->graph, edges[path->edges[i]].to));
    numbers[number] = (int) forest->edges->len;
    g_array_append_val (forest->edges, edge);
  }
  return numbers;
}

typedef struct {
  const TuttiLinkPrices *prices;
  const int *numbers;
  int n_edges;
} Numbering;

/* Returns: the number that the shift of @path from @sender has once the forest is repeated. */
static int
edge_from (Numbering numbering, int path, int sender)
{
  return numbering.prices->shifts->onward[sender] * numbering.n_edges + numbering.numbers[path];
}

static TuttiEdgeList
export_way (Numbering numbering, TuttiIntList way, int root)
{
  const TuttiEdgeList edges = { g_new (int, way.length), (int) way.length };

  for (int i = 0, at = root; i < edges.length; i++) {
    const int path = way.items[edges.length - 1 - i];
    edges.items[i] = edge_from (numbering, path, at);
    at = tutti_path_other_end (numbering.prices, path, FALSE, at);
  }
  return edges;
}

/* Level by level. */
static TuttiEdgeList
export_tree (Numbering numbering, TuttiIntList tree, gboolean is_in)
{
  const int length = (int) tree.length;
  g_autofree int *depths = g_new0 (int, length + 1);
  TuttiEdgeList edges = { g_new (int, length), 0 };
  int deepest = 0;

  for (int device = 0; device < length; device++) {
    depths[device] = tutti_tree_depth (numbering.prices, tree.items, is_in, device);
    deepest = MAX (deepest, depths[device]);
  }
  for (int depth = 1; depth <= deepest; depth++) {
    for (int device = 0; device < length; device++) {
      const int path = tree.items[device];
      if (depths[device] == depth)
        edges.items[edges.length++] = edge_from (
            numbering, path,
            is_in ? device : tutti_path_other_end (numbering.prices, path, TRUE, device));
    }
  }
  return edges;
}

static gboolean
shares_are_twins (const TuttiTreeShare *a, const TuttiTreeShare *b)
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
  const TuttiTreeShare *shares = packing->shares.items;
  const size_t n_shares = packing->shares.length;
  TuttiForest *forest = tutti_forest_new (packing->op, packing->shape, packing->prices->n_devices);
  g_autofree int *numbers = export_paths (packing->prices, has_streams, forest);
  const Numbering numbering = { packing->prices, numbers, (int) forest->edges->len };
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
    tree.in = export_tree (numbering, shares[i].lists[1], TRUE);
    tree.out = tutti_operator_takes_paths (packing->op)
                   ? export_way (numbering, shares[i].lists[0], tree.root)
                   : export_tree (numbering, shares[i].lists[0], FALSE);
    g_array_append_val (forest->trees, tree);
  }
  forest->digits = packing->digits;
  tutti_forest_repeat (forest, packing->prices->shifts);
  return tutti_forest_finish (forest, error);
}
