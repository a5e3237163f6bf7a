#include "algos/job/cut-search.h"

#include "base/core/arith.h"
#include "base/core/log.h"
#include "topologies/graphs/max-flow.h"

#include <string.h>

/* How many edges all maximum flows, or all sweeps, may visit: a few seconds' worth. */
#define FLOW_BUDGET 2e7
#define SWEEP_BUDGET 2e7
enum { MAX_SWEEPS = 256, MAX_PASSES = 8 };

/* A gain below this may be rounding. */
#define GAIN (1 + 1e-9)

typedef struct {
  TuttiVertexSet *set;
  const TuttiGraph *graph;
  gboolean *best;
  double load; /* of the best */
} CutSearch;

/* Returns: whether the set is better than the best, which it then becomes. */
static gboolean
try_set (CutSearch *search, const gboolean *has)
{
  tutti_vertex_set_assign (search->set, has);
  if (tutti_vertex_set_load (search->set) <= search->load * GAIN)
    return FALSE;
  search->load = tutti_vertex_set_load (search->set);
  memcpy (search->best, search->set->has, search->graph->n_vertices * sizeof *search->best);
  return TRUE;
}

static void
try_devices (CutSearch *search)
{
  TuttiVertexSet *set = search->set;
  double most = 0;
  int tightest = 0;

  for (int device = 0; device < search->graph->n_devices; device++) {
    tutti_vertex_set_toggle (set, device);
    if (tutti_vertex_set_load (set) > most * GAIN) {
      most = tutti_vertex_set_load (set);
      tightest = device;
    }
    tutti_vertex_set_toggle (set, device);
    set->bandwidth = set->elements = (TuttiCrossing){ 0, 0 };
  }
  tutti_vertex_set_toggle (set, tightest);
  try_set (search, set->has);
}

/* Gives the elements that must flow from each device to @sink, as far as its team is concerned.
 * Where data spreads out from @sink or is reduced, they flow against the edges. */
static void
list_supplies (const TuttiVertexSet *set, int sink, double *supplies)
{
  const TuttiTeam *team = tutti_job_team (set->job, sink);
  const TuttiOperator op = set->call.op;

  memset (supplies, 0, set->graph->n_devices * sizeof *supplies);
  if (set->pairs != NULL)
    for (int i = set->pairs->first_out[sink]; i < set->pairs->first_out[sink + 1]; i++)
      supplies[set->pairs->edges[i].to] = set->pairs->edges[i].link.bandwidth;
  else if (op == TUTTI_BROADCAST || op == TUTTI_REDUCE || op == TUTTI_ALLREDUCE)
    supplies[team->devices[op == TUTTI_ALLREDUCE ? 0 : set->call.root]] = 1;
  else if (op != TUTTI_SCATTER || sink == team->devices[set->call.root])
    for (int rank = 0; rank < team->size; rank++)
      supplies[team->devices[rank]] = tutti_elements_of (&set->call, rank, rank + 1);
  supplies[sink] = 0;
}

/* Newton's iteration: a flow that does not fit into the best time so far shows a tighter set. */
static gboolean
try_flows (CutSearch *search, gboolean is_reversed, GError **error)
{
  const TuttiGraph *graph = search->graph;
  const int n_devices = graph->n_devices;
  const int n_sinks = search->set->call.op == TUTTI_SCATTER
                          ? n_devices
                          : (int) CLAMP (FLOW_BUDGET / (graph->n_edges + n_devices), 1, n_devices);
  g_autoptr (TuttiFlowNetwork) network = tutti_flow_network_new (graph, is_reversed, error);
  g_autofree double *supplies = g_new (double, n_devices);
  g_autofree gboolean *blocked = g_new (gboolean, graph->n_vertices);

  for (int i = 0; network != NULL && i < n_sinks; i++) {
    const int sink = (int) tutti_scale (i, n_devices, n_sinks);
    gboolean fit = FALSE;
    list_supplies (search->set, sink, supplies);
    do {
      if (!tutti_flow_fits (network, supplies, sink, search->load, &fit, blocked, error))
        return FALSE;
    } while (!fit && try_set (search, blocked));
  }
  return network != NULL;
}

/* Moves single vertices in or out while that helps. */
static void
improve (CutSearch *search)
{
  TuttiVertexSet *set = search->set;
  double load = tutti_vertex_set_load (set), before = 0;

  for (int pass = 0; pass < MAX_PASSES && load > before; pass++) {
    before = load;
    for (int vertex = 0; vertex < search->graph->n_vertices; vertex++) {
      tutti_vertex_set_toggle (set, vertex);
      if (tutti_vertex_set_load (set) > load * GAIN)
        load = tutti_vertex_set_load (set);
      else
        tutti_vertex_set_toggle (set, vertex);
    }
  }
  try_set (search, set->has);
}

/* Takes the best of the sets that start @order. */
static void
sweep (CutSearch *search, const int *order)
{
  TuttiVertexSet *set = search->set;
  const int n_vertices = search->graph->n_vertices;
  double most = 0;
  int n_best = 0;

  tutti_vertex_set_assign (set, NULL);
  for (int i = 0; i < n_vertices - 1; i++) {
    tutti_vertex_set_toggle (set, order[i]);
    if (tutti_vertex_set_load (set) > most * GAIN) {
      most = tutti_vertex_set_load (set);
      n_best = i + 1;
    }
  }
  for (int i = n_best; i < n_vertices - 1; i++)
    tutti_vertex_set_toggle (set, order[i]);
  improve (search);
}

/* The vertices nearer to the sender of @edge than to its receiver come first. In a torus, mesh or
 * hypercube those are one side of a plane. */
static void
order_by_side (const TuttiGraph *graph, const TuttiEdge *edge, int *order)
{
  g_autofree int *from_sender = g_new (int, graph->n_vertices);
  g_autofree int *from_receiver = g_new (int, graph->n_vertices);
  int n_ordered = 0;

  tutti_graph_hops (graph, edge->from, FALSE, from_sender, order);
  tutti_graph_hops (graph, edge->to, FALSE, from_receiver, order);
  for (int side = -1; side <= 1; side++)
    for (int vertex = 0; vertex < graph->n_vertices; vertex++)
      if (TUTTI_COMPARE (from_sender[vertex], from_receiver[vertex]) == side)
        order[n_ordered++] = vertex;
}

/* Next comes the vertex with the largest share of its bandwidth towards those before it, so a
 * node, leaf or group is completed before the order leaves it. */
static void
order_by_closeness (const TuttiGraph *graph, int start, int *order)
{
  g_autofree double *totals = g_new0 (double, graph->n_vertices);
  g_autofree double *shares = g_new0 (double, graph->n_vertices);

  for (int i = 0; i < graph->n_edges; i++)
    totals[graph->edges[i].to] += graph->edges[i].link.bandwidth;
  for (int n_ordered = 0, next = start; n_ordered < graph->n_vertices; n_ordered++) {
    order[n_ordered] = next;
    shares[next] = -G_MAXDOUBLE;
    for (int i = graph->first_out[next]; i < graph->first_out[next + 1]; i++)
      shares[graph->edges[i].to] += graph->edges[i].link.bandwidth / totals[graph->edges[i].to];
    for (int vertex = 0; vertex < graph->n_vertices; vertex++)
      next = shares[vertex] > shares[next] ? vertex : next;
  }
}

/* The sparsest cut is NP-hard to find, so this tries likely ones. */
static void
try_sweeps (CutSearch *search)
{
  const TuttiGraph *graph = search->graph;
  const TuttiGraph *pairs = search->set->pairs;
  const double cost = (double) graph->n_vertices * graph->n_vertices / 8 +
                      MAX_PASSES * (graph->n_edges + (pairs != NULL ? pairs->n_edges : 0.0));
  const int n_sweeps = (int) CLAMP (SWEEP_BUDGET / cost, 2, MAX_SWEEPS);
  const int n_edges = MIN (n_sweeps, graph->n_edges), n_starts = MIN (n_sweeps, graph->n_devices);
  g_autofree int *order = g_new0 (int, graph->n_vertices);

  for (int i = 0; i < n_edges; i++) {
    const uint64_t edge =
        n_edges == graph->n_edges ? (uint64_t) i : tutti_mix (0, i) % graph->n_edges;
    order_by_side (graph, &graph->edges[edge], order);
    sweep (search, order);
  }
  for (int i = 0; i < n_starts; i++) {
    order_by_closeness (graph, (int) tutti_scale (i, graph->n_devices, n_starts), order);
    sweep (search, order);
  }
}

void
tutti_cut_search (TuttiVertexSet *set)
{
  const TuttiOperator op = set->call.op;
  const gboolean is_forward =
      op == TUTTI_ALLGATHER || op == TUTTI_ALLGATHERV || op == TUTTI_BROADCAST;
  g_autofree gboolean *best = g_new0 (gboolean, set->graph->n_vertices);
  CutSearch search = { set, set->graph, best, 0 };
  g_autoptr (GError) error = NULL;

  tutti_vertex_set_assign (set, NULL);
  try_devices (&search);
  if (search.load > 0 && (op == TUTTI_ALLTOALL || set->pairs != NULL || set->job->n_teams > 1))
    try_sweeps (&search);
  /* Any set gives a true bound, so a failure only loosens it. */
  if (search.load > 0 && (!try_flows (&search, !is_forward, &error) ||
                          (op == TUTTI_ALLREDUCE && !try_flows (&search, FALSE, &error))))
    tutti_say ("the bound may be loose: %s", error->message);
  tutti_vertex_set_assign (set, best);
}
