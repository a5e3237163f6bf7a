#include "sim/fold/router.h"

#include "base/core/arith.h"
#include "topologies/graphs/shifts.h"
#include "topologies/network/tiers.h"

/* Where the fabric is averaged, a route is compared with up to MANY_SAMPLES of those that it stands
 * for, or with FEW_SAMPLES once SAMPLE_BUDGET is spent. */
enum { MANY_SAMPLES = 1024, FEW_SAMPLES = 8, SAMPLE_BUDGET = 1000000 };

/* A prime above any node count, so that its multiples visit all moves. */
#define SAMPLE_STRIDE 2654435761U

enum { LEAF, POD, N_TIERS };

struct TuttiFoldRouter {
  const TuttiFoldMap *map;
  int spans[N_TIERS];      /* nodes */
  int *stand_ins[N_TIERS]; /* how many of its nodes are stand-ins, for each leaf or pod */
  int n_sampled;
  TuttiShifts *shifts; /* on a graph */
};

static TuttiShifts *
shifts_of (const TuttiFoldMap *map)
{
  TuttiShiftDigits digits = { 0 };

  for (const TuttiFoldDigit *digit = map->digits; digit < map->digits + map->n_digits; digit++)
    if (digit->symmetry_kind == TUTTI_SHIFT_SYMMETRIC)
      digits.items[digits.length++] = (TuttiShiftDigit){ digit->place, digit->radix };
  return tutti_shifts_new (map->cluster->graph, &digits);
}

TuttiFoldRouter *
tutti_fold_router_new (const TuttiFoldMap *map)
{
  const TuttiCluster *cluster = map->cluster;
  TuttiFoldRouter *router = g_new (TuttiFoldRouter, 1);

  *router =
      (TuttiFoldRouter){ .map = map, .shifts = cluster->graph != NULL ? shifts_of (map) : NULL };
  for (int tier = 0; tier < N_TIERS; tier++) {
    router->spans[tier] = tutti_tier_nodes (cluster, TUTTI_TIER_LEAF + tier);
    router->stand_ins[tier] = g_new0 (int, tutti_ceil_div (cluster->nodes, router->spans[tier]));
  }
  for (int node = 0, device = 0; node < cluster->nodes; node++, device += cluster->devices_per_node)
    for (int tier = 0; tier < N_TIERS && tutti_fold_stand_in (map, device) == device; tier++)
      router->stand_ins[tier][node / router->spans[tier]]++;
  return router;
}

void
tutti_fold_router_free (TuttiFoldRouter *router)
{
  for (int tier = 0; tier < N_TIERS; tier++)
    g_free (router->stand_ins[tier]);
  g_clear_pointer (&router->shifts, tutti_shifts_free);
  g_free (router);
}

static int
tier_of (TuttiLinkClass class)
{
  return class == TUTTI_LINK_LEAF_UPLINK ? LEAF : class == TUTTI_LINK_POD_UPLINK ? POD : -1;
}

/* Gives the longest of the routes that one stands for, with their mean latency, and the share of
 * them that climb each tier. */
static void
sample_routes (TuttiFoldRouter *router, int from, int to, TuttiLane lane, TuttiRoute *route,
               double *climbing)
{
  const TuttiFoldMap *map = router->map;
  const int n_moves = tutti_fold_count_moves (map);
  const int n_samples =
      MIN (n_moves, router->n_sampled < SAMPLE_BUDGET ? MANY_SAMPLES : FEW_SAMPLES);
  int most_links = 0, longest = 0, n_uplinks[N_TIERS] = { 0 };
  double latency = 0;

  router->n_sampled += router->n_sampled < SAMPLE_BUDGET ? n_samples : 0;
  for (uint64_t sample = 0; sample < (uint64_t) n_samples; sample++) {
    const int move = (int) (sample * SAMPLE_STRIDE % n_moves);
    tutti_route (map->cluster, tutti_fold_move (map, from, move), tutti_fold_move (map, to, move),
                 lane, route);
    latency += route->latency / n_samples;
    for (int i = 0; i < route->n_links; i++)
      if (tier_of (route->links[i].class) >= 0)
        n_uplinks[tier_of (route->links[i].class)]++;
    if (route->n_links > most_links) {
      most_links = route->n_links;
      longest = move;
    }
  }
  tutti_route (map->cluster, tutti_fold_move (map, from, longest),
               tutti_fold_move (map, to, longest), lane, route);
  route->latency = latency;
  for (int tier = 0; tier < N_TIERS; tier++)
    climbing[tier] = n_uplinks[tier] / (2.0 * n_samples);
}

/* @far_node is the other end's, seen from this end's stand-in. */
static void
narrow_uplink (const TuttiFoldRouter *router, TuttiRoute *route, int index, int near_node,
               int far_node, double climbing)
{
  TuttiLink *link = &route->links[index];
  TuttiLinkPlace place = tutti_link_place (link->id);
  const int tier = tier_of (link->class), span = router->spans[tier];
  const int nodes = MIN (span, router->map->cluster->nodes - place.unit * span);

  place.unit = near_node / span;
  link->id = tutti_link_id (place);
  link->bandwidth *= (double) router->stand_ins[tier][place.unit] / nodes;
  if (climbing == 1)
    return;

  /* Only some nodes' routes climb, and share the uplinks among themselves. If most do, they also
   * meet all other traffic there. */
  if (climbing > 0.5)
    route->links[route->n_links++] = *link;
  place.peer = far_node;
  link->id = tutti_link_id (place);
  link->bandwidth /= climbing;
}

/* The first link of an orbit stands for all. */
static TuttiLink
fold_graph_link (const TuttiShifts *shifts, TuttiLinkPlace place)
{
  const int orbit = shifts->orbits[tutti_graph_find_edge (shifts->graph, place.unit, place.part)];
  TuttiLink link = shifts->graph->edges[orbit].link;

  link.bandwidth *= shifts->orbit_shares[orbit];
  return link;
}

void
tutti_fold_route (TuttiFoldRouter *router, int from, int to, TuttiLane lane, TuttiRoute *route)
{
  const TuttiFoldMap *map = router->map;
  const int per_node = map->cluster->devices_per_node;
  double climbing[N_TIERS] = { 1, 1 };
  int receiver = to, seen_sender = from;

  if (map->averages_fabric && !tutti_shares_domain (map->cluster, from, to))
    sample_routes (router, from, to, lane, route, climbing);
  else
    tutti_route (map->cluster, from, to, lane, route);
  tutti_fold_pair (map, &receiver, &seen_sender);

  for (int i = 0, n_links = route->n_links; i < n_links; i++) {
    TuttiLinkPlace place = tutti_link_place (route->links[i].id);
    const int tier = tier_of (place.class);
    if (place.class == TUTTI_LINK_GRAPH) {
      route->links[i] = fold_graph_link (router->shifts, place);
    } else if (tier < 0) {
      place.unit = tutti_fold_stand_in (map, place.unit * per_node) / per_node;
      route->links[i].id = tutti_link_id (place);
    } else if (place.is_inward) {
      narrow_uplink (router, route, i, receiver / per_node, seen_sender / per_node, climbing[tier]);
    } else {
      narrow_uplink (router, route, i, from / per_node, to / per_node, climbing[tier]);
    }
  }
}
