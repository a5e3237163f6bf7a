/* Multiplicative weights: all blocks take their shortest paths, and each link gets longer by its
 * load. The mean of the lengths tends to the best ones, and that of the loads to the best flow. */
#include "algos/job/lengths.h"

#include "base/core/log.h"
#include "topologies/graphs/max-flow.h"

#include <math.h>
#include <string.h>

/* How many edges all searches for shortest paths may visit. */
#define BUDGET 8e6
#define GROWTH 0.6
#define CLOSE_ENOUGH 1.03

enum { MAX_ROUNDS = 320, ROUNDS_A_MEAN = 20 };

typedef struct {
  const TuttiVertexSet *set;
  TuttiFlowNetwork *network;
  int *inbound;  /* by vertex */
  double *loads; /* by edge */
} Router;

static void
route_block (const Router *router, int from, int to, double elements)
{
  const TuttiGraph *graph = router->set->graph;

  for (int at = to; at != from && router->inbound[at] >= 0;
       at = graph->edges[router->inbound[at]].from)
    router->loads[router->inbound[at]] += elements;
}

/* Sets the loads of the shortest paths, and raises @bound to what @lengths prove. */
static gboolean
route_all (const Router *router, const double *lengths, double *bound, GError **error)
{
  const TuttiGraph *graph = router->set->graph, *pairs = router->set->pairs;
  double needed = 0, offered = 0;

  memset (router->loads, 0, graph->n_edges * sizeof *router->loads);
  for (int from = 0; from < graph->n_devices; from++) {
    const TuttiTeam *team = tutti_job_team (router->set->job, from);
    if (!tutti_shortest_tree (router->network, lengths, from, router->inbound, error))
      return FALSE;
    if (pairs != NULL)
      for (int i = pairs->first_out[from]; i < pairs->first_out[from + 1]; i++)
        route_block (router, from, pairs->edges[i].to, pairs->edges[i].link.bandwidth);
    else
      for (int rank = 0; rank < team->size; rank++)
        route_block (router, from, team->devices[rank], 1);
  }
  for (int i = 0; i < graph->n_edges; i++) {
    needed += lengths[i] * router->loads[i];
    offered += lengths[i] * graph->edges[i].link.bandwidth;
  }
  *bound = fmax (*bound, needed / offered);
  return TRUE;
}

static gboolean
search (const Router *router, double known, double *bound, GError **error)
{
  const TuttiGraph *graph = router->set->graph;
  const int n_edges = graph->n_edges;
  const int n_rounds = (int) CLAMP (BUDGET / n_edges / graph->n_devices, 1, MAX_ROUNDS);
  g_autofree double *lengths = g_new (double, n_edges);
  g_autofree double *mean_lengths = g_new0 (double, n_edges);
  g_autofree double *all_loads = g_new0 (double, n_edges); /* over their bandwidths */

  for (int i = 0; i < n_edges; i++)
    lengths[i] = 1;
  for (int round = 1; round <= n_rounds; round++) {
    double most = 0, offered = 0;
    if (!route_all (router, lengths, bound, error))
      return FALSE;
    for (int i = 0; i < n_edges; i++) {
      all_loads[i] += router->loads[i] / graph->edges[i].link.bandwidth;
      most = fmax (most, all_loads[i]);
      offered += lengths[i] * graph->edges[i].link.bandwidth;
    }
    if (most / round <= CLOSE_ENOUGH * fmax (known, *bound))
      break;
    for (int i = 0; i < n_edges; i++) {
      mean_lengths[i] += round * lengths[i] / offered;
      lengths[i] =
          exp (GROWTH * sqrt (round) * (all_loads[i] / most - 1)) / graph->edges[i].link.bandwidth;
    }
    if (round % ROUNDS_A_MEAN == 0 && !route_all (router, mean_lengths, bound, error))
      return FALSE;
  }
  return TRUE;
}

double
tutti_lengths_search (const TuttiVertexSet *set, double known)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiFlowNetwork) network = tutti_flow_network_new (set->graph, FALSE, &error);
  g_autofree int *inbound = g_new (int, set->graph->n_vertices);
  g_autofree double *loads = g_new (double, set->graph->n_edges);
  double bound = 0;

  /* Any lengths give a true bound, so a failure only loosens it. */
  if (network == NULL || !search (&(Router){ set, network, inbound, loads }, known, &bound, &error))
    tutti_say ("the bound may be loose: %s", error->message);
  return bound;
}
