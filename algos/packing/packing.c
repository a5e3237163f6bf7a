/* Each pass takes every tree off the links in turn, grows another at the prices that the rest
 * leave, and keeps the cheaper. It then moves weight from a block's dear trees to its cheap ones.
 * The power in the links' costs rises from pass to pass. */
#include "algos/packing/packing-private.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "topologies/network/cluster-graph.h"

#include <math.h>

/* Against the mean price of a tree's edge: an edge of the graph, a level, and a new path. */
#define PER_EDGE 0.005
#define PER_LEVEL 0.03
#define PER_PATH 0.3
#define PER_LEVEL_IF_FEWEST 1e4
/* Against the links' own costs. Fewer paths on a link are quicker to run and to simulate. */
#define PER_CONTENTION 0.3

/* Arcs that all searches may visit, a few seconds' worth; and edges that all trees may have. */
#define WORK_BUDGET 4e8
#define EDGE_BUDGET 1e5
/* The first two forests take about this many times the first pass, and may take this much. */
#define FIRST_PASSES 24
#define MAX_WORK 3e9

/* The squarings of each pass. */
static const int first_passes[] = { 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 0 };
static const int later_passes[] = { 4, 5, 5, 6, 6, 7, 7, 0 };
static const int fewest_passes[] = { 1, 2, 3, 4, 0 };

TuttiShiftDigits
tutti_packing_digits (const TuttiCluster *cluster, TuttiShape shape, TuttiOperator op)
{
  return tutti_operator_is_symmetric (op) && shape.size == tutti_cluster_size (cluster)
             ? tutti_shift_digits_find (tutti_cluster_graph (cluster))
             : (TuttiShiftDigits){ 0 };
}

TuttiPacking *
tutti_packing_new (const TuttiCluster *cluster, TuttiShape shape, const TuttiCalls *calls)
{
  const TuttiOperator op = tutti_calls_get (calls, 0).op;
  TuttiPacking *packing = g_new (TuttiPacking, 1);

  *packing = (TuttiPacking){ op, shape, .digits = tutti_packing_digits (cluster, shape, op) };
  packing->prices = tutti_prices_new (cluster, shape, &packing->digits);
  packing->grower = tutti_grower_new (packing->prices);
  tutti_packing_list_demands (packing, calls);
  return packing;
}

static void
drop_shares (TuttiPacking *packing)
{
  for (size_t i = 0; i < packing->shares.length; i++) {
    g_free (packing->shares.items[i].lists[0].items);
    g_free (packing->shares.items[i].lists[1].items);
  }
  packing->shares.length = 0;
}

void
tutti_packing_free (TuttiPacking *packing)
{
  drop_shares (packing);
  tutti_grower_free (packing->grower);
  tutti_prices_free (packing->prices);
  g_free (packing->demands.items);
  g_free (packing->shares.items);
  g_free (packing->spare.items);
  g_free (packing);
}

static gboolean
has_list (const TuttiPacking *packing, gboolean is_in)
{
  return is_in ? tutti_operator_reduces (packing->op) : tutti_operator_sends_out (packing->op);
}

/* Puts @weight on the paths of @list, or takes it off. Returns: the change in cost. */
static double
load_list (const TuttiPacking *packing, TuttiIntList list, gboolean is_in, double weight)
{
  TuttiLinkPrices *prices = packing->prices;
  const gboolean is_way = tutti_operator_takes_paths (packing->op);
  double cost = 0;

  for (int i = 0; i < (int) list.length; i++)
    if (list.items[i] >= 0)
      cost += tutti_path_load (prices, list.items[i], weight) +
              prices->per_level * weight *
                  (is_way ? 1 : tutti_tree_depth (prices, list.items, is_in, i));
  return cost;
}

static double
load_share (const TuttiPacking *packing, const TuttiTreeShare *share, double weight)
{
  return load_list (packing, share->lists[0], FALSE, weight) +
         load_list (packing, share->lists[1], TRUE, weight);
}

/* Gives a new @list, which is on the links. */
static gboolean
grow (TuttiPacking *packing, const TuttiTreeShare *share, gboolean is_in, TuttiIntList *list)
{
  const TuttiDemand *demand = &packing->demands.items[share->demand];
  const TuttiTreeGoal goal = { demand->root, is_in, share->weight };

  if (demand->receiver >= 0) {
    const gboolean found =
        tutti_find_way (packing->grower, demand->root, demand->receiver, share->weight,
                        !tutti_operator_hides_size (packing->op), list);
    load_list (packing, *list, FALSE, share->weight);
    return found;
  }
  list->length = packing->prices->n_devices;
  tutti_list_reserve (*list, list->length);
  if (!tutti_grow_tree (packing->grower, goal, list->items))
    return FALSE;
  tutti_improve_tree (packing->grower, goal, list->items);
  return TRUE;
}

static gboolean
regrow (TuttiPacking *packing, TuttiTreeShare *share, gboolean is_in)
{
  const TuttiDemand *demand = &packing->demands.items[share->demand];
  const TuttiIntList old = share->lists[is_in];

  if (old.length > 0 && demand->receiver < 0)
    tutti_improve_tree (packing->grower, (TuttiTreeGoal){ demand->root, is_in, share->weight },
                        old.items);

  const double saved = -load_list (packing, old, is_in, -share->weight);
  const gboolean has_grown = grow (packing, share, is_in, &packing->spare);
  const double cost = -load_list (packing, packing->spare, is_in, -share->weight);
  if (has_grown && (old.length == 0 || cost <= saved)) {
    share->lists[is_in] = packing->spare;
    packing->spare = old;
  }
  load_list (packing, share->lists[is_in], is_in, share->weight);
  return has_grown || old.length > 0;
}

/* Returns: the change in cost. */
static double
reweigh (const TuttiPacking *packing, TuttiTreeShare *share, int change)
{
  const double cost = load_share (packing, share, -share->weight);

  share->weight += change;
  return cost + load_share (packing, share, share->weight);
}

static void
shift_weight (const TuttiPacking *packing, TuttiTreeShare *a, TuttiTreeShare *b, int least)
{
  for (int step = 4 * least; step >= least / 4 && step > 0; step /= 2) {
    for (int change = -step; change <= step; change += 2 * step) {
      if (a->weight + change < least || b->weight - change < least)
        continue;

      TuttiTreeShare *giver = change < 0 ? a : b, *taker = change < 0 ? b : a;
      const double saved = -reweigh (packing, giver, -step);
      if (reweigh (packing, taker, step) < saved)
        break;
      reweigh (packing, taker, -step);
      reweigh (packing, giver, step);
    }
  }
}

static size_t
draw (TuttiPacking *packing, size_t n)
{
  return tutti_mix (0, packing->draws++) % n;
}

static void
shift_weights (TuttiPacking *packing, int least)
{
  TuttiTreeShare *shares = packing->shares.items;

  for (size_t first = 0, end = 0; first < packing->shares.length; first = end) {
    while (end < packing->shares.length && shares[end].demand == shares[first].demand)
      end++;
    for (size_t i = first + 1; i < end; i++)
      shift_weight (packing, &shares[i], &shares[first + draw (packing, i - first)], least);
  }
}

static void
set_prices (const TuttiPacking *packing, int squarings, gboolean wants_fewest)
{
  TuttiLinkPrices *prices = packing->prices;
  const gboolean takes_paths = tutti_operator_takes_paths (packing->op);
  const double edges_a_share =
      takes_paths ? 1 : (has_list (packing, 0) + has_list (packing, 1)) * (packing->shape.size - 1);
  const double weight = (double) TUTTI_MEAN_WEIGHT * (double) packing->demands.length;
  double congestion = tutti_prices_congestion (prices);

  /* On empty links, as if all carried alike. */
  if (congestion == 0) {
    double bandwidth = 0;
    for (int i = 0; i < prices->graph->n_edges; i++)
      bandwidth += prices->bandwidths[i];
    congestion = weight * edges_a_share / bandwidth;
  }

  const double squares = fmax (tutti_prices_rescale (prices, congestion, 1), 1);
  const double sum = fmax (tutti_prices_rescale (prices, congestion, squarings), 1);
  const double mean = (1 << squarings) * sum / (weight * edges_a_share);
  prices->per_edge = mean * (wants_fewest && takes_paths ? PER_LEVEL_IF_FEWEST : PER_EDGE);
  prices->per_level = mean * (wants_fewest ? PER_LEVEL_IF_FEWEST : PER_LEVEL);
  prices->per_contention =
      takes_paths || wants_fewest ? 0 : PER_CONTENTION * (1 << squarings) * sum / squares;
  prices->per_path = takes_paths ? 0 : mean * PER_PATH * weight / (double) packing->shares.length;
}

static gboolean
check_work (const TuttiPacking *packing, size_t n_grown, GError **error)
{
  const double share_grown = (double) n_grown / (double) packing->shares.length;

  return packing->prices->work / share_grown * FIRST_PASSES <= MAX_WORK ||
         tutti_refuse (error,
                       "synth would take many minutes, since this network has too little symmetry "
                       "for its %d devices",
                       packing->prices->n_devices);
}

/* @limit is the weight of an average share. */
static gboolean
run_passes (TuttiPacking *packing, const int *passes, int limit, GError **error)
{
  const size_t n_shares = packing->shares.length;
  g_autofree size_t *order = g_new0 (size_t, n_shares + 1);

  for (const int *squarings = passes; *squarings > 0 && n_shares > 0; squarings++) {
    set_prices (packing, *squarings, passes == fewest_passes);
    for (size_t i = 0; i < n_shares; i++) {
      const size_t other = draw (packing, i + 1);
      order[i] = order[other];
      order[other] = i;
    }
    for (size_t i = 0; i < n_shares; i++) {
      TuttiTreeShare *share = &packing->shares.items[order[i]];
      for (int is_in = 0; is_in < 2; is_in++)
        if (has_list (packing, is_in) && !regrow (packing, share, is_in))
          return tutti_refuse (error,
                               "synth finds no way between device %d and all of its group that "
                               "avoids failed links and other groups' devices",
                               packing->demands.items[share->demand].root);
      if (squarings == fewest_passes && !check_work (packing, i + 1, error))
        return FALSE;
    }
    shift_weights (packing, limit / 8);
  }
  return TRUE;
}

/* Starts again, with empty links and a share for each demand. */
static void
list_shares (TuttiPacking *packing)
{
  for (size_t i = 0; i < packing->shares.length; i++)
    load_share (packing, &packing->shares.items[i], -packing->shares.items[i].weight);
  drop_shares (packing);
  for (size_t i = 0; i < packing->demands.length; i++)
    *tutti_list_push (packing->shares) =
        (TuttiTreeShare){ (int) i, .weight = (int) packing->demands.items[i].size };
}

static TuttiIntList
copy_list (TuttiIntList list)
{
  return (TuttiIntList){ g_memdup2 (list.items, list.length * sizeof *list.items), list.length,
                         list.length };
}

/* Cuts each share into parts that weigh about @limit. */
static void
split_shares (TuttiPacking *packing, int limit)
{
  const size_t n_old = packing->shares.length;
  g_autofree TuttiTreeShare *old = g_memdup2 (packing->shares.items, n_old * sizeof *old);

  packing->shares.length = 0;
  for (TuttiTreeShare *share = old; share < old + n_old; share++) {
    for (int n_parts = MAX ((share->weight + limit / 2) / limit, 1); n_parts > 1; n_parts--) {
      const TuttiTreeShare part = { share->demand,
                                    share->weight / n_parts,
                                    { copy_list (share->lists[0]), copy_list (share->lists[1]) } };
      reweigh (packing, share, -part.weight);
      load_share (packing, &part, part.weight);
      *tutti_list_push (packing->shares) = part;
    }
    *tutti_list_push (packing->shares) = *share;
  }
}

const TuttiForest *
tutti_packing_forest (TuttiPacking *packing, int number, GError **error)
{
  const int limit = TUTTI_MEAN_WEIGHT >> MAX (number - 1, 0);

  if (packing->forests[number] != NULL)
    return packing->forests[number];
  if (number <= 1)
    list_shares (packing);
  if (number > 0)
    split_shares (packing, limit);
  if (!run_passes (packing,
                   number == 0   ? fewest_passes
                   : number == 1 ? first_passes
                                 : later_passes,
                   limit, error))
    return NULL;
  packing->work[number] = packing->prices->work;
  return packing->forests[number] = tutti_packing_export (packing, number > 0, error);
}

gboolean
tutti_packing_affords (const TuttiPacking *packing, int number)
{
  /* A forest takes about as much work as all before it. */
  return number == 1 ||
         (number < TUTTI_MAX_FORESTS && 2 * packing->work[number - 1] <= WORK_BUDGET &&
          2.0 * (double) packing->forests[number - 1]->n_tree_edges <= EDGE_BUDGET);
}
