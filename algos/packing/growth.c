#include "algos/packing/growth.h"

#include <math.h>

typedef struct {
  double cost;
  int vertex;
} Offer;

/* What Dijkstra's search knows of a vertex. */
typedef struct {
  double cost;
  int before, edge, n_edges;
  int last_device; /* the last teammate before it */
  uint64_t search; /* the rest is of that search only */
} Label;

typedef struct {
  Label *labels;
  TUTTI_LIST (Offer) heap;
  uint64_t number;
  int way, sibling;
  double weight;
  double per_path;
} PathSearch;

struct TuttiGrower {
  TuttiLinkPrices *prices;
  PathSearch frontier, single;
  int *sizes; /* of the subtree of each device */
};

TuttiGrower *
tutti_grower_new (TuttiLinkPrices *prices)
{
  TuttiGrower *grower = g_new (TuttiGrower, 1);

  *grower = (TuttiGrower){ prices,
                           { .labels = g_new0 (Label, prices->n_vertices) },
                           { .labels = g_new0 (Label, prices->n_vertices) },
                           g_new0 (int, prices->n_devices) };
  return grower;
}

void
tutti_grower_free (TuttiGrower *grower)
{
  g_free (grower->frontier.labels);
  g_free (grower->frontier.heap.items);
  g_free (grower->single.labels);
  g_free (grower->single.heap.items);
  g_free (grower->sizes);
  g_free (grower);
}

static void
push (PathSearch *search, Offer offer)
{
  size_t at = search->heap.length;

  *tutti_list_push (search->heap) = offer;
  for (Offer *heap = search->heap.items; at > 0 && heap[(at - 1) / 2].cost > offer.cost;
       at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  search->heap.items[at] = offer;
}

static Offer
pop (PathSearch *search)
{
  Offer *heap = search->heap.items;
  const Offer first = heap[0], last = heap[--search->heap.length];
  size_t at = 0;

  for (size_t child = 1; child < search->heap.length; at = child, child = 2 * at + 1) {
    child += child + 1 < search->heap.length && heap[child + 1].cost < heap[child].cost;
    if (heap[child].cost >= last.cost)
      break;
    heap[at] = heap[child];
  }
  heap[at] = last;
  return first;
}

/* Returns: the nearest vertex that is not settled, or -1 if none is nearer than @limit. */
static int
settle_next (PathSearch *search, double limit)
{
  while (search->heap.length > 0 && search->heap.items[0].cost < limit) {
    const Offer offer = pop (search);
    if (offer.cost == search->labels[offer.vertex].cost)
      return offer.vertex;
  }
  return -1;
}

static gboolean
is_teammate (const TuttiLinkPrices *prices, const PathSearch *search, int vertex)
{
  return vertex < prices->n_devices && prices->sibling_of[vertex] == search->sibling;
}

/* Only in a graph does data pass through another team's device, or leave a team's only domain. */
static gboolean
may_take (const TuttiLinkPrices *prices, const PathSearch *search, const TuttiArc *arc)
{
  if (prices->cluster->graph != NULL)
    return TRUE;
  if (arc->other < prices->n_devices && !is_teammate (prices, search, arc->other))
    return FALSE;
  return prices->spans_domains[search->sibling] ||
         prices->graph->edges[arc->edge].link.class != TUTTI_LINK_NIC;
}

/* Follows the arcs of @vertex, from a cost of @start. */
static void
expand (TuttiLinkPrices *prices, PathSearch *search, int vertex, double start)
{
  const Label here = search->labels[vertex];
  const gboolean is_device = is_teammate (prices, search, vertex);
  const TuttiArc *arc = prices->arcs[search->way] + prices->first_arc[search->way][vertex];
  const TuttiArc *end = prices->arcs[search->way] + prices->first_arc[search->way][vertex + 1];

  prices->work += (double) (end - arc);
  for (; arc < end; arc++) {
    Label *known = &search->labels[arc->other];
    if ((known->search == search->number && known->cost <= start) ||
        !may_take (prices, search, arc))
      continue;

    const gboolean opens = is_device && !is_teammate (prices, search, arc->other);
    const int orbit = tutti_prices_orbit (prices, arc->edge);
    const Label label = {
      start +
          tutti_edge_price (prices, orbit, is_device && !opens ? prices->loads[orbit] : 0,
                            search->weight) +
          (opens ? search->per_path : 0),
      vertex,
      arc->edge,
      here.n_edges + 1,
      is_device ? vertex : here.last_device,
      search->number,
    };
    if ((known->search != search->number || label.cost < known->cost) &&
        label.n_edges <= TUTTI_MAX_GRAPH_HOPS) {
      *known = label;
      push (search, (Offer){ label.cost, arc->other });
    }
  }
}

static void
begin (TuttiLinkPrices *prices, PathSearch *search, int device, int way, double weight,
       double per_path)
{
  *search = (PathSearch){
    search->labels, search->heap, search->number + 1, way, prices->sibling_of[device],
    weight,         per_path
  };
  search->heap.length = 0;
  search->labels[device] = (Label){ .cost = -INFINITY, .before = -1, .search = search->number };
  expand (prices, search, device, 0);
}

/* Returns: the number of the path that @search found from the device @first to @last. */
static int
path_found (TuttiLinkPrices *prices, const PathSearch *search, int first, int last)
{
  const int n_edges = search->labels[last].n_edges - search->labels[first].n_edges;
  int edges[TUTTI_MAX_GRAPH_HOPS];

  for (int i = 0, at = last; i < n_edges; i++, at = search->labels[at].before)
    edges[search->way == 0 ? n_edges - 1 - i : i] = search->labels[at].edge;
  return tutti_prices_path (prices, edges, n_edges);
}

static int
parent_of (const TuttiLinkPrices *prices, const int *tree, gboolean is_in, int device)
{
  return tutti_path_other_end (prices, tree[device], !is_in, device);
}

int
tutti_tree_depth (const TuttiLinkPrices *prices, const int *tree, gboolean is_in, int device)
{
  int depth = 0;

  for (; tree[device] >= 0; depth++)
    device = parent_of (prices, tree, is_in, device);
  return depth;
}

/* Returns: what the levels above @parent add to each device below it; infinite if it does not lead
 * to the root. */
static double
price_of_parent (const TuttiLinkPrices *prices, TuttiTreeGoal goal, const int *tree, int parent)
{
  int depth = 0;

  for (; tree[parent] >= 0; depth++)
    parent = parent_of (prices, tree, goal.is_in, parent);
  return parent == goal.root ? depth * prices->per_level * goal.weight : INFINITY;
}

static void
resize_above (const TuttiGrower *grower, TuttiTreeGoal goal, const int *tree, int device,
              int change)
{
  while (tree[device] >= 0) {
    device = parent_of (grower->prices, tree, goal.is_in, device);
    grower->sizes[device] += change;
  }
}

/* Joins @device to the cheapest parent: by a path in use, by the path @old, or by a new one. */
static void
attach (TuttiGrower *grower, TuttiTreeGoal goal, int *tree, int device, int old)
{
  TuttiLinkPrices *prices = grower->prices;
  PathSearch *search = &grower->single;
  const TuttiIntList *known =
      &prices->paths_at[!goal.is_in][tutti_shift_base (prices->shifts, device)];
  const double size = grower->sizes[device];
  double least = INFINITY;
  int best = -1, parent = -1;

  prices->work += (double) known->length;
  for (size_t i = 0; i <= known->length; i++) {
    const int number = i < known->length ? known->items[i] : old;
    const TuttiPackedPath *path = number >= 0 ? &prices->paths.items[number] : NULL;
    if (path == NULL || (path->n_users == 0 && number != old))
      continue;

    double cost =
        size * price_of_parent (prices, goal, tree,
                                tutti_path_other_end (prices, number, !goal.is_in, device));
    cost += path->n_users == 0 && path->n_edges > 1 ? prices->per_path : 0;
    if (cost < least && (cost += tutti_path_price (prices, number, goal.weight)) < least) {
      least = cost;
      best = number;
    }
  }
  begin (prices, search, device, !goal.is_in, goal.weight, prices->per_path);
  for (int vertex; (vertex = settle_next (search, least)) >= 0;) {
    const double cost = search->labels[vertex].cost;
    if (!is_teammate (prices, search, vertex)) {
      expand (prices, search, vertex, cost);
    } else if (cost + size * price_of_parent (prices, goal, tree, vertex) < least) {
      least = cost + size * price_of_parent (prices, goal, tree, vertex);
      parent = vertex;
    }
  }
  tree[device] = parent >= 0 ? path_found (prices, search, device, parent) : best;
  if (tree[device] >= 0)
    tutti_path_load (prices, tree[device], goal.weight);
  resize_above (grower, goal, tree, device, grower->sizes[device]);
}

/* Prim's algorithm gives the order in which the devices join. */
gboolean
tutti_grow_tree (TuttiGrower *grower, TuttiTreeGoal goal, int *tree)
{
  TuttiLinkPrices *prices = grower->prices;
  PathSearch *frontier = &grower->frontier;
  gboolean spans = TRUE;

  for (int device = 0; device < prices->n_devices; device++) {
    tree[device] = -1;
    grower->sizes[device] = 1;
  }
  begin (prices, frontier, goal.root, goal.is_in, goal.weight, 0);
  for (int vertex; (vertex = settle_next (frontier, INFINITY)) >= 0;) {
    Label *label = &frontier->labels[vertex];
    if (!is_teammate (prices, frontier, vertex)) {
      expand (prices, frontier, vertex, label->cost);
      continue;
    }
    attach (grower, goal, tree, vertex, -1);
    label->n_edges = 0;
    label->cost = -INFINITY;
    expand (prices, frontier, vertex, price_of_parent (prices, goal, tree, vertex));
  }
  for (int device = 0; device < prices->n_devices; device++)
    spans &= tree[device] >= 0 || device == goal.root || !is_teammate (prices, frontier, device);
  return spans;
}

void
tutti_improve_tree (TuttiGrower *grower, TuttiTreeGoal goal, int *tree)
{
  TuttiLinkPrices *prices = grower->prices;

  for (int device = 0; device < prices->n_devices; device++)
    grower->sizes[device] = 1;
  for (int device = 0; device < prices->n_devices; device++)
    resize_above (grower, goal, tree, device, 1);
  for (int device = 0; device < prices->n_devices; device++) {
    const int old = tree[device];
    if (old < 0)
      continue;
    resize_above (grower, goal, tree, device, -grower->sizes[device]);
    tutti_path_load (prices, old, -goal.weight);
    tree[device] = -1;
    attach (grower, goal, tree, device, old);
  }
}

gboolean
tutti_find_way (TuttiGrower *grower, int from, int to, double weight, gboolean relays,
                TuttiIntList *paths)
{
  TuttiLinkPrices *prices = grower->prices;
  PathSearch *search = &grower->single;
  int vertex;

  begin (prices, search, from, 0, weight, 0);
  while ((vertex = settle_next (search, INFINITY)) != to && vertex >= 0)
    expand (prices, search, vertex,
            search->labels[vertex].cost +
                is_teammate (prices, search, vertex) * prices->per_level * weight);
  paths->length = 0;
  for (int last = to, first; vertex == to && last != from; last = first) {
    first = relays ? search->labels[last].last_device : from;
    *tutti_list_push (*paths) = path_found (prices, search, first, last);
  }
  return vertex == to;
}
