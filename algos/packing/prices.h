/* The links of a cluster while trees are packed into them: their loads, the connections that the
 * trees use, and what more load would cost. The cost of a link is a high power of its load, so the
 * least sum of costs comes close to the least load on the busiest link. */
#pragma once

#include "base/core/list.h"
#include "topologies/groups/team.h"
#include "topologies/network/graph.h"

/* An edge of the graph, as seen from one end. */
typedef struct {
  int other, edge;
} TuttiArc;

/* A path between two teammates, which trees share. */
typedef struct {
  int ends[2]; /* the sender, and the receiver */
  int n_users, n_edges;
  double load;
  const int *edges;
} TuttiPackedPath;

typedef TUTTI_LIST (int) TuttiIntList;

typedef struct {
  const TuttiCluster *cluster;
  const TuttiGraph *graph;
  int n_devices, n_vertices;
  /* [0] follows the edges, and [1] goes against them. */
  TuttiArc *arcs[2];
  int *first_arc[2];
  TuttiIntList *paths_at[2]; /* by device: those of several edges that start, or end, there */
  int *sibling_of;           /* by device */
  gboolean *spans_domains;   /* by sibling */
  double *loads;             /* by edge, in the trees' weights */
  double *scales;            /* by edge: its load times this is 1 on the busiest link */
  TUTTI_LIST (TuttiPackedPath) paths;
  GHashTable *path_numbers;
  int squarings; /* the power is 2 to this */
  /* For each unit of weight: of an edge, and of each level in a tree or relay on a path. */
  double per_edge, per_level;
  double per_path;    /* of a path through switches that no other tree uses */
  double per_meeting; /* of the product of the loads of two paths on one link */
  double work;        /* arcs visited so far */
} TuttiPrices;

TuttiPrices *tutti_prices_new (const TuttiCluster *cluster, TuttiShape shape);
void tutti_prices_free (TuttiPrices *prices);

/* Returns: the largest load over bandwidth. */
double tutti_prices_congestion (const TuttiPrices *prices);

/* Makes a link at @congestion cost 1. Returns: the sum of all links' costs. */
double tutti_prices_rescale (TuttiPrices *prices, double congestion, int squarings);

static inline double
tutti_link_cost (const TuttiPrices *prices, int edge, double load)
{
  /* The limit keeps the power finite. */
  double cost = MIN (load * prices->scales[edge], prices->squarings > 4 ? 32 : 1e15);

  for (int i = 0; i < prices->squarings; i++)
    cost *= cost;
  return cost;
}

/* For a path that has the load @own already. */
static inline double
tutti_edge_price (const TuttiPrices *prices, int edge, double own, double weight)
{
  const double load = prices->loads[edge], scale = prices->scales[edge];

  return tutti_link_cost (prices, edge, load + weight) - tutti_link_cost (prices, edge, load) +
         weight * (prices->per_edge + prices->per_meeting * (load - own) * scale * scale);
}

/* Returns: the number of the path along @edges, which is added if it is new. */
int tutti_prices_path (TuttiPrices *prices, const int *edges, int n_edges);

/* Returns: what it would cost to put @weight on the links of @path. */
double tutti_path_price (const TuttiPrices *prices, int path, double weight);

/* Puts a tree's @weight on @path, or takes it off if it is negative. Returns: the change in cost.
 */
double tutti_path_load (TuttiPrices *prices, int path, double weight);
