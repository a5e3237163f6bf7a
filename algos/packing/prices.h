/* The links of a cluster while trees are packed into them: their loads, the connections that the
 * trees use, and what more load would cost. The cost of a link is a high power of its load, so the
 * least sum of costs comes close to the least load on the busiest link.
 *
 * Each tree and path stands for all its shifts, so the first edge of an orbit takes the loads of
 * all its edges. */
#pragma once

#include "base/core/list.h"
#include "topologies/graphs/shifts.h"
#include "topologies/groups/team.h"

/* An edge of the graph, as seen from one end. */
typedef struct {
  int other, edge;
} TuttiArc;

/* A path between two teammates, which trees share. */
typedef struct {
  int others[2]; /* the receiver if the sender is a base device, and the reverse */
  int n_users, n_edges;
  double load;
  const int *edges; /* from a base device */
} TuttiPackedPath;

typedef TUTTI_LIST (int) TuttiIntList;

typedef struct {
  const TuttiCluster *cluster;
  const TuttiGraph *graph;
  TuttiShifts *shifts;
  int n_devices, n_vertices;
  /* [0] follows the edges, and [1] goes against them. */
  TuttiArc *arcs[2];
  int *first_arc[2];
  TuttiIntList *paths_at[2]; /* by base device: those of several edges that start, or end, there */
  int *sibling_of;           /* by device */
  gboolean *spans_domains;   /* by sibling */
  double *bandwidths;        /* by orbit; 0 if it limits nothing */
  double *loads;             /* by orbit, in the trees' weights */
  double *scales;            /* by orbit: its load times this is 1 on the busiest link */
  TUTTI_LIST (TuttiPackedPath) paths;
  GHashTable *path_numbers;
  int squarings; /* the power is 2 to this */
  /* For each unit of weight: of an edge, and of each level in a tree or relay on a path. */
  double per_edge, per_level;
  double per_path;       /* of a path through switches that no other tree uses */
  double per_contention; /* of the product of the loads of two paths on one link */
  double work;           /* arcs visited so far */
} TuttiLinkPrices;

TuttiLinkPrices *tutti_prices_new (const TuttiCluster *cluster, TuttiShape shape,
                                   const TuttiShiftDigits *digits);
void tutti_prices_free (TuttiLinkPrices *prices);

/* Returns: the largest load over bandwidth. */
double tutti_prices_congestion (const TuttiLinkPrices *prices);

/* Makes a link at @congestion cost 1. Returns: the sum of all links' costs. */
double tutti_prices_rescale (TuttiLinkPrices *prices, double congestion, int squarings);

static inline double
tutti_link_cost (const TuttiLinkPrices *prices, int orbit, double load)
{
  /* The limit keeps the power finite. */
  double cost = MIN (load * prices->scales[orbit], prices->squarings > 4 ? 32 : 1e15);

  for (int i = 0; i < prices->squarings; i++)
    cost *= cost;
  return cost;
}

static inline int
tutti_prices_orbit (const TuttiLinkPrices *prices, int edge)
{
  return prices->shifts->orbits[edge];
}

/* For a path that has the load @own already. */
static inline double
tutti_edge_price (const TuttiLinkPrices *prices, int orbit, double own, double weight)
{
  const double load = prices->loads[orbit], scale = prices->scales[orbit];

  return tutti_link_cost (prices, orbit, load + weight) - tutti_link_cost (prices, orbit, load) +
         weight * (prices->per_edge + prices->per_contention * (load - own) * scale * scale);
}

/* Returns: the number of the path along @edges, which is added if it is new. */
int tutti_prices_path (TuttiLinkPrices *prices, const int *edges, int n_edges);

/* Returns: the other end of the shift of @path that starts at @device, or ends there. */
static inline int
tutti_path_other_end (const TuttiLinkPrices *prices, int path, gboolean ends_there, int device)
{
  return tutti_shift_vertex (prices->shifts, prices->shifts->onward[device],
                             prices->paths.items[path].others[ends_there]);
}

/* Returns: what it would cost to put @weight on the links of @path. */
double tutti_path_price (const TuttiLinkPrices *prices, int path, double weight);

/* Puts a tree's @weight on @path, or takes it off if it is negative. Returns: the change in cost.
 */
double tutti_path_load (TuttiLinkPrices *prices, int path, double weight);
