#include "algos/job/crossing.h"

#include <math.h>
#include <string.h>

double
tutti_elements_of (const TuttiCall *call, int first, int end)
{
  const TuttiBlock *blocks = call->op == TUTTI_ALLGATHERV ? call->recvs : call->sends;
  double elements = 0;

  if (!tutti_operator_lists_blocks (call->op))
    return (double) call->count * (end - first);
  for (int rank = first; rank < end; rank++)
    elements += (double) blocks[rank].count;
  return elements;
}

/* Reducing merges contributions, never elements. */
TuttiCrossing
tutti_elements_across (const TuttiCall *call, TuttiRankSet set, double all)
{
  const double vector = (double) call->count, own = set.own;

  switch (call->op) {
  case TUTTI_ALLREDUCE:
    return (TuttiCrossing){ vector, vector };
  case TUTTI_REDUCE:
    return set.has_root ? (TuttiCrossing){ .in = vector } : (TuttiCrossing){ .out = vector };
  case TUTTI_BROADCAST:
    return set.has_root ? (TuttiCrossing){ .out = vector } : (TuttiCrossing){ .in = vector };
  case TUTTI_SCATTER:
    return set.has_root ? (TuttiCrossing){ .out = all - own } : (TuttiCrossing){ .in = own };
  case TUTTI_ALLGATHER:
  case TUTTI_ALLGATHERV:
    return (TuttiCrossing){ .out = own, .in = all - own };
  case TUTTI_REDUCESCATTER:
  case TUTTI_REDUCESCATTERV:
    return (TuttiCrossing){ .out = all - own, .in = own };
  case TUTTI_ALLTOALL:
    return (TuttiCrossing){ (all - own) * set.n_ranks, (all - own) * set.n_ranks };
  default:
    return (TuttiCrossing){ 0, 0 };
  }
}

static TuttiGraph *
list_pairs (const TuttiJob *job, int n_devices)
{
  TuttiGraph *pairs = tutti_graph_new (n_devices);

  for (int device = 0; device < n_devices; device++) {
    int sibling, rank;
    tutti_shape_locate (job->request.shape, device, &sibling, &rank);

    const TuttiCall call = tutti_calls_get (job->calls, rank);
    tutti_graph_vertex (pairs, "%d", device);
    for (int i = 0; i < call.n_sends; i++)
      if (call.sends[i].peer != rank && call.sends[i].count > 0)
        tutti_graph_add_edge (pairs,
                              (TuttiEdge){ device, job->teams[sibling]->devices[call.sends[i].peer],
                                           .link.bandwidth = (double) call.sends[i].count });
  }
  tutti_graph_index (pairs);
  return pairs;
}

TuttiVertexSet *
tutti_vertex_set_new (const TuttiJob *job, const TuttiGraph *graph)
{
  TuttiVertexSet *set = g_new (TuttiVertexSet, 1);

  *set = (TuttiVertexSet){ job, graph, tutti_calls_get (job->calls, 0),
                           .has = g_new0 (gboolean, graph->n_vertices),
                           .sets = g_new0 (TuttiRankSet, job->n_teams) };
  set->call.count = 1;
  if (tutti_operator_lists_pairs (set->call.op))
    set->pairs = list_pairs (job, graph->n_devices);
  else
    set->all = tutti_elements_of (&set->call, 0, set->call.n_ranks);
  return set;
}

void
tutti_vertex_set_free (TuttiVertexSet *set)
{
  g_clear_pointer (&set->pairs, tutti_graph_free);
  g_free (set->has);
  g_free (set->sets);
  g_free (set);
}

/* @sign is 1 if @vertex joins the set, and -1 if it leaves. */
static void
move_edges (const TuttiGraph *graph, const gboolean *has, int vertex, int sign, TuttiCrossing *sums)
{
  for (int i = graph->first_out[vertex]; i < graph->first_out[vertex + 1]; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    if (has[edge->to])
      sums->in -= sign * edge->link.bandwidth;
    else
      sums->out += sign * edge->link.bandwidth;
  }
  for (int i = graph->first_in[vertex]; i < graph->first_in[vertex + 1]; i++) {
    const TuttiEdge *edge = &graph->edges[graph->in_edges[i]];
    if (has[edge->from])
      sums->out -= sign * edge->link.bandwidth;
    else
      sums->in += sign * edge->link.bandwidth;
  }
}

static TuttiCrossing
sum_edges (const TuttiGraph *graph, const gboolean *has)
{
  TuttiCrossing sums = { 0, 0 };

  for (int i = 0; i < graph->n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    if (has[edge->from] != has[edge->to])
      *(has[edge->from] ? &sums.out : &sums.in) += edge->link.bandwidth;
  }
  return sums;
}

static void
count_team (TuttiVertexSet *set, TuttiRankSet ranks, int sign)
{
  if (ranks.n_ranks == 0 || ranks.n_ranks == set->call.n_ranks)
    return;

  const TuttiCrossing elements = tutti_elements_across (&set->call, ranks, set->all);
  set->elements.out += sign * elements.out;
  set->elements.in += sign * elements.in;
}

static void
move_rank (TuttiVertexSet *set, int device, int sign)
{
  int sibling, rank;

  tutti_shape_locate (set->job->request.shape, device, &sibling, &rank);
  TuttiRankSet *ranks = &set->sets[sibling];
  count_team (set, *ranks, -1);
  ranks->n_ranks += sign;
  ranks->has_root ^= rank == set->call.root;
  ranks->own += sign * tutti_elements_of (&set->call, rank, rank + 1);
  count_team (set, *ranks, 1);
}

void
tutti_vertex_set_toggle (TuttiVertexSet *set, int vertex)
{
  const int sign = set->has[vertex] ? -1 : 1;

  move_edges (set->graph, set->has, vertex, sign, &set->bandwidth);
  if (vertex < set->graph->n_devices && set->pairs != NULL)
    move_edges (set->pairs, set->has, vertex, sign, &set->elements);
  else if (vertex < set->graph->n_devices)
    move_rank (set, vertex, sign);
  set->has[vertex] = sign > 0;
}

void
tutti_vertex_set_assign (TuttiVertexSet *set, const gboolean *has)
{
  for (int vertex = 0; vertex < set->graph->n_vertices; vertex++)
    set->has[vertex] = has != NULL && has[vertex];
  set->bandwidth = sum_edges (set->graph, set->has);
  set->elements = set->pairs != NULL ? sum_edges (set->pairs, set->has) : (TuttiCrossing){ 0, 0 };
  memset (set->sets, 0, set->job->n_teams * sizeof *set->sets);
  for (int device = 0; device < set->graph->n_devices && set->pairs == NULL; device++)
    if (set->has[device])
      move_rank (set, device, 1);
}

double
tutti_vertex_set_load (const TuttiVertexSet *set)
{
  const TuttiCrossing elements = set->elements, bandwidth = set->bandwidth;

  return fmax (bandwidth.out > 0 ? elements.out / bandwidth.out : 0,
               bandwidth.in > 0 ? elements.in / bandwidth.in : 0);
}
