#include "algos/job/graph-bound.h"

#include "algos/job/cut-search.h"
#include "algos/job/lengths.h"
#include "algos/job/shared-links.h"
#include "base/core/arith.h"
#include "topologies/network/cluster-graph.h"

#include <math.h>

#define KEY "cuts"

/* Parts are tried for this many of the graph's rates at most. */
enum { MAX_RATES = 16 };

/* Its bytes are elements, for each of those that size_of() counts. */
typedef struct {
  TuttiGraphCut cut;
  gboolean has[];
} FoundCut;

static void
keep_tighter (TuttiGraphCut *best, TuttiGraphCut other)
{
  if (other.bytes * best->bandwidth > best->bytes * other.bandwidth * (1 + 1e-9))
    *best = other;
}

/* Gives each device, and all that it reaches on edges faster than @rate, the number of a part. The
 * other vertices get -1. */
static void
find_parts (const TuttiGraph *graph, double rate, int *parts)
{
  g_autofree int *stack = g_new (int, graph->n_vertices);

  for (int vertex = 0; vertex < graph->n_vertices; vertex++)
    parts[vertex] = -1;
  for (int device = 0; device < graph->n_devices; device++) {
    int height = 0;
    if (parts[device] < 0)
      stack[height++] = parts[device] = device;
    while (height > 0) {
      const int at = stack[--height];
      for (int i = graph->first_out[at]; i < graph->first_out[at + 1]; i++) {
        const int next = graph->edges[i].to;
        if (parts[next] < 0 && graph->edges[i].link.bandwidth > rate)
          parts[stack[height++] = next] = device;
      }
    }
  }
}

/* An element crosses parts - 1 times before any part has its result, and as often after. */
static TuttiGraphCut
cut_into_parts (const TuttiJob *job, const TuttiGraph *graph, double rate)
{
  g_autofree int *parts = g_new0 (int, graph->n_vertices);
  g_autofree int *last_team = g_new0 (int, graph->n_devices); /* 1 + the last seen in a part */
  TuttiGraphCut cut = { .kind = TUTTI_CUT_PARTS };
  TuttiCrossing bandwidth = { 0, 0 };

  find_parts (graph, rate, parts);
  for (int team = 0; team < job->n_teams; team++) {
    cut.bytes -= 2;
    for (int rank = 0; rank < job->teams[team]->size; rank++) {
      int *last = &last_team[parts[job->teams[team]->devices[rank]]];
      cut.n_parts += *last == 0;
      cut.bytes += *last != team + 1 ? 2 : 0;
      *last = team + 1;
    }
  }
  for (int i = 0; i < graph->n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    if (parts[edge->from] != parts[edge->to]) {
      bandwidth.out += parts[edge->from] >= 0 ? edge->link.bandwidth : 0;
      bandwidth.in += parts[edge->to] >= 0 ? edge->link.bandwidth : 0;
    }
  }
  cut.bandwidth = fmin (bandwidth.out, bandwidth.in);
  return cut;
}

/* From the fastest rate down, where each device is a part, to parts such as nodes and racks. */
static void
try_parts (const TuttiJob *job, const TuttiGraph *graph, TuttiGraphCut *best)
{
  double above = INFINITY;

  for (int tried = 0; tried < MAX_RATES; tried++) {
    double rate = 0;
    for (int i = 0; i < graph->n_edges; i++)
      if (graph->edges[i].link.bandwidth < above)
        rate = fmax (rate, graph->edges[i].link.bandwidth);
    keep_tighter (best, cut_into_parts (job, graph, rate));
    above = rate;
  }
}

/* The lengths are scaled so that their mean, by bandwidth, is 1. */
static TuttiGraphCut
count_hops (const TuttiVertexSet *set)
{
  TuttiGraphCut cut = { .kind = TUTTI_CUT_HOPS };

  for (int i = 0; i < set->graph->n_edges; i++)
    cut.bandwidth += set->graph->edges[i].link.bandwidth;
  cut.bytes = cut.bandwidth * tutti_lengths_search (set, tutti_vertex_set_load (set));
  return cut;
}

/* Returns: the elements of a call, to which its cut is in proportion. */
static double
size_of (const TuttiJob *job)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0);

  return tutti_operator_lists_blocks (call.op)
             ? (double) MAX (job->request.bytes / tutti_dtype_size (call.dtype), 1)
             : (double) call.count;
}

static FoundCut *
find_cut (const TuttiJob *job)
{
  const TuttiGraph *graph = tutti_cluster_graph (job->cluster);
  g_autoptr (TuttiVertexSet) set = tutti_vertex_set_new (job, graph);
  FoundCut *found = g_malloc0 (sizeof *found + graph->n_vertices * sizeof (gboolean));

  tutti_cut_search (set);
  if (tutti_vertex_set_load (set) == 0)
    return found;

  /* What enters a set leaves the rest. */
  const TuttiCrossing elements = set->elements, bandwidth = set->bandwidth;
  const gboolean is_out = elements.out * bandwidth.in >= elements.in * bandwidth.out;
  for (int vertex = 0; vertex < graph->n_vertices; vertex++)
    found->has[vertex] = set->has[vertex] == is_out;
  found->cut = (TuttiGraphCut){ TUTTI_CUT_SET, is_out ? elements.out : elements.in,
                                is_out ? bandwidth.out : bandwidth.in, 2, found->has };
  if (set->call.op == TUTTI_ALLREDUCE)
    try_parts (job, graph, &found->cut);
  if (set->call.op == TUTTI_ALLTOALL || set->pairs != NULL)
    keep_tighter (&found->cut, count_hops (set));
  for (int way = 0; way < 2 && graph->n_vertices > graph->n_devices; way++) {
    TuttiGraphCut shared = { .kind = TUTTI_CUT_SHARED };
    tutti_shared_links_search (set, way, &shared.bytes, &shared.bandwidth);
    keep_tighter (&found->cut, shared);
  }
  if (tutti_operator_lists_blocks (set->call.op))
    found->cut.bytes /= size_of (job);
  return found;
}

/* Of all on which the cut depends. */
static uint64_t
hash_job (const TuttiJob *job)
{
  const TuttiShape shape = job->request.shape;
  const TuttiOperator op = job->request.op;
  uint64_t hash = tutti_mix (tutti_mix (tutti_mix (0, op), shape.size), shape.stride);

  for (int rank = 0; rank < (tutti_operator_lists_pairs (op) ? shape.size : 1); rank++) {
    const TuttiCall call = tutti_calls_get (job->calls, rank);
    const TuttiBlock *blocks = op == TUTTI_ALLGATHERV ? call.recvs : call.sends;
    const int n_blocks = op == TUTTI_ALLGATHERV ? call.n_recvs : call.n_sends;
    hash = tutti_mix (hash, call.root);
    for (int i = 0; i < n_blocks; i++)
      hash = tutti_mix (tutti_mix (hash, blocks[i].peer),
                        tutti_scale (blocks[i].count, TUTTI_MAX_BYTES, (uint64_t) size_of (job)));
  }
  return hash;
}

TuttiGraphCut
tutti_graph_cut (const TuttiJob *job)
{
  static GMutex lock;
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  GHashTable *cuts = g_datalist_get_data (job->cluster->attached, KEY);
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const gpointer key = GSIZE_TO_POINTER (hash_job (job));

  if (cuts == NULL) {
    cuts = g_hash_table_new_full (NULL, NULL, NULL, g_free);
    g_datalist_set_data_full (job->cluster->attached, KEY, cuts,
                              (GDestroyNotify) g_hash_table_unref);
  }
  if (!g_hash_table_contains (cuts, key))
    g_hash_table_insert (cuts, key, find_cut (job));

  TuttiGraphCut cut = ((const FoundCut *) g_hash_table_lookup (cuts, key))->cut;
  cut.bytes *= (double) tutti_dtype_size (call.dtype) * size_of (job);
  return cut.bytes > 0 ? cut : (TuttiGraphCut){ .kind = TUTTI_CUT_NONE };
}

/* A path is one edge between two devices, or else has one from a device and one to a device. */
static double
least_latency (const TuttiGraph *graph)
{
  double direct = INFINITY, leaving = INFINITY, arriving = INFINITY;

  for (int i = 0; i < graph->n_edges; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    double *least = edge->to >= graph->n_devices     ? &leaving
                    : edge->from >= graph->n_devices ? &arriving
                                                     : &direct;
    if (MIN (edge->from, edge->to) < graph->n_devices)
      *least = fmin (*least, edge->latency);
  }
  return fmin (direct, leaving + arriving);
}

double
tutti_graph_bound (const TuttiJob *job)
{
  const TuttiGraphCut cut = tutti_graph_cut (job);

  return cut.kind != TUTTI_CUT_NONE
             ? cut.bytes / cut.bandwidth + least_latency (tutti_cluster_graph (job->cluster))
             : 0;
}
