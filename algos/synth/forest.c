#include "algos/synth/forest.h"

#include "base/core/arith.h"
#include "base/core/error.h"

#include <string.h>

static void
clear_edge (void *edge)
{
  g_free (((TuttiForestEdge *) edge)->via);
}

static void
clear_tree (void *data)
{
  const TuttiForestTree *tree = data;

  g_free (tree->in.items);
  g_free (tree->out.items);
}

TuttiForest *
tutti_forest_new (TuttiOperator op, TuttiShape shape, int n_devices)
{
  TuttiForest *forest = g_new (TuttiForest, 1);

  *forest = (TuttiForest){ op,
                           shape,
                           n_devices,
                           g_array_new (FALSE, FALSE, sizeof (TuttiForestEdge)),
                           .trees = g_array_new (FALSE, FALSE, sizeof (TuttiForestTree)),
                           .n_shifts = 1 };
  g_array_set_clear_func (forest->edges, clear_edge);
  g_array_set_clear_func (forest->trees, clear_tree);
  return forest;
}

void
tutti_forest_free (TuttiForest *forest)
{
  g_array_unref (forest->edges);
  g_array_unref (forest->trees);
  g_free (forest);
}

void
tutti_forest_depths (const TuttiForest *forest, int root, TuttiEdgeList list, gboolean is_in,
                     int *depths)
{
  depths[root] = 0;
  for (int i = 0; i < list.length; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, list.items[i]);
    depths[is_in ? edge->from : edge->to] = depths[is_in ? edge->to : edge->from] + 1;
  }
}

static int
sibling_of (const TuttiForest *forest, int device)
{
  int sibling, rank;

  tutti_shape_locate (forest->shape, device, &sibling, &rank);
  return sibling;
}

/* Raises @deepest to the depth of the tree. */
static gboolean
check_list (const TuttiForest *forest, const TuttiForestTree *tree, gboolean is_in, int *deepest,
            GError **error)
{
  const TuttiEdgeList list = is_in ? tree->in : tree->out;
  const gboolean is_path = tutti_operator_takes_paths (forest->op);
  const gboolean is_used =
      is_in ? tutti_operator_reduces (forest->op) : tutti_operator_sends_out (forest->op);
  const int most = !is_used                                 ? 0
                   : tutti_operator_hides_size (forest->op) ? 1
                                                            : forest->shape.size - 1;
  const int least = is_path ? MIN (most, 1) : most;
  const char *key = is_in ? "in" : "out";
  g_autofree int *levels = g_new0 (int, forest->n_devices); /* 1 + the depth */

  if (list.length < least || list.length > most)
    return tutti_refuse (error, "%s: has %d edges, but %s on %d ranks takes %s%d", key, list.length,
                         tutti_operator_names[forest->op], forest->shape.size,
                         least < most ? "1 to " : "", most);
  levels[tree->root] = 1;
  for (int i = 0; i < list.length; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, list.items[i]);
    const int parent = is_in ? edge->to : edge->from, child = is_in ? edge->from : edge->to;

    if (levels[parent] == 0 || (is_path && levels[parent] != i + 1))
      return tutti_refuse (error, "%s[%d]: the edges before it do not lead to device %d", key, i,
                           parent);
    if (levels[child] > 0 || sibling_of (forest, child) != tree->sibling)
      return tutti_refuse (error, "%s[%d]: device %d is %s", key, i, child,
                           levels[child] > 0 ? "in the tree already" : "in another group");
    levels[child] = levels[parent] + 1;
    *deepest = MAX (*deepest, levels[parent]);
  }
  return TRUE;
}

static gboolean
check_trees (TuttiForest *forest, GError **error)
{
  for (guint i = 0; i < forest->trees->len; i++) {
    TuttiForestTree *tree = tutti_forest_tree (forest, i);

    tree->sibling = sibling_of (forest, tree->root);
    if (!check_list (forest, tree, TRUE, &forest->in_depth, error) ||
        !check_list (forest, tree, FALSE, &forest->out_depth, error))
      return tutti_fail_at (error, "trees[%u].", i);
    tree->receiver = tutti_operator_takes_paths (forest->op) && tree->out.length > 0
                         ? tutti_forest_edge (forest, tree->out.items[tree->out.length - 1])->to
                         : -1;
    forest->n_tree_edges += tree->in.length + tree->out.length;
    forest->weight += (double) tree->weight * forest->shape.size / forest->n_devices;
  }
  return TRUE;
}

/* The trees of an AllReduce share one block, whatever their roots. */
static int
compare_blocks (const void *a, const void *b, void *forest)
{
  const TuttiForestTree *left = a, *right = b;

  if (left->sibling != right->sibling || ((TuttiForest *) forest)->op == TUTTI_ALLREDUCE)
    return TUTTI_COMPARE (left->sibling, right->sibling);
  if (left->root != right->root)
    return TUTTI_COMPARE (left->root, right->root);
  return TUTTI_COMPARE (left->receiver, right->receiver);
}

/* Returns: how many blocks the trees serve. */
static int
share_out_blocks (TuttiForest *forest)
{
  TuttiForestTree *trees = (TuttiForestTree *) forest->trees->data;
  int n_blocks = 0;

  g_array_sort_with_data (forest->trees, compare_blocks, forest); /* stable */
  for (guint first = 0, end = 0; first < forest->trees->len; n_blocks++) {
    uint64_t total = 0;
    for (; end < forest->trees->len && compare_blocks (&trees[first], &trees[end], forest) == 0;
         end++) {
      trees[end].before = total;
      total += trees[end].weight;
    }
    while (first < end)
      trees[first++].total = total;
  }
  return n_blocks;
}

static int
blocks_a_team (TuttiOperator op, int n_ranks)
{
  if (op == TUTTI_ALLREDUCE || op == TUTTI_BROADCAST || op == TUTTI_REDUCE)
    return 1;
  return op == TUTTI_SCATTER    ? n_ranks - 1
         : op == TUTTI_ALLTOALL ? n_ranks * (n_ranks - 1)
                                : n_ranks;
}

/* A pair that has no path for its messages takes its nearest route. */
static gboolean
check_blocks (TuttiForest *forest, GError **error)
{
  const int n_blocks = share_out_blocks (forest);
  const int needed =
      blocks_a_team (forest->op, forest->shape.size) * (forest->n_devices / forest->shape.size);
  int first_root = -1;

  for (guint i = 0; i < forest->trees->len && tutti_operator_has_root (forest->op); i++) {
    const int root = tutti_forest_rank (forest, tutti_forest_tree (forest, i)->root);
    if (i > 0 && root != first_root)
      return tutti_refuse (error, "trees: all must start from one rank, not from %d and %d",
                           first_root, root);
    first_root = root;
  }
  return n_blocks == needed || tutti_operator_hides_size (forest->op) ||
         tutti_refuse (error, "trees: they serve %d blocks, but %s has %d here", n_blocks,
                       tutti_operator_names[forest->op], needed);
}

static void
add_to_digest (GChecksum *digest, const void *items, size_t n_items, size_t item_size)
{
  g_checksum_update (digest, (const guchar *) &n_items, sizeof n_items);
  g_checksum_update (digest, items, (gssize) (n_items * item_size));
}

static GQuark
digest_of (const TuttiForest *forest)
{
  g_autoptr (GChecksum) digest = g_checksum_new (G_CHECKSUM_SHA256);
  const int head[] = { forest->op, forest->shape.size, forest->shape.stride, forest->n_devices };

  add_to_digest (digest, head, 1, sizeof head);
  add_to_digest (digest, forest->digits.items, forest->digits.length, sizeof (TuttiShiftDigit));
  for (guint i = 0; i < forest->edges->len; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, (int) i);
    add_to_digest (digest, (int[]){ edge->from, edge->to, edge->n_streams }, 3, sizeof (int));
    add_to_digest (digest, edge->via, edge->n_via, sizeof *edge->via);
  }
  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    add_to_digest (digest, (int[]){ tree->root, tree->weight }, 2, sizeof (int));
    add_to_digest (digest, tree->in.items, tree->in.length, sizeof (int));
    add_to_digest (digest, tree->out.items, tree->out.length, sizeof (int));
  }
  return g_quark_from_string (g_checksum_get_string (digest));
}

const TuttiForest *
tutti_forest_finish (TuttiForest *made, GError **error)
{
  static GMutex lock;
  static GData *all;
  g_autoptr (TuttiForest) forest = made;

  if (!check_trees (forest, error) || !check_blocks (forest, error))
    return NULL;

  const GQuark digest = digest_of (forest);
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  if (g_datalist_id_get_data (&all, digest) == NULL)
    g_datalist_id_set_data (&all, digest, g_steal_pointer (&forest));
  return g_datalist_id_get_data (&all, digest);
}
