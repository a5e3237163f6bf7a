/* A forest on a cluster: whether it serves a call there, and on which lanes. */
#include "algos/synth/forest.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "topologies/network/cluster-graph.h"
#include "topologies/network/shortest.h"

#include <math.h>

/* The share of the elements that may lie in other blocks than those that the forest expects. */
#define MAX_SHIFTED 0.02

gboolean
tutti_forest_path (const TuttiForestEdge *edge, const TuttiCluster *cluster, int *path)
{
  const TuttiGraph *graph = tutti_cluster_graph (cluster);

  for (int i = 0, at = edge->from; i <= edge->n_via; i++) {
    const int next = i < edge->n_via ? tutti_graph_find_vertex (graph, edge->via[i]) : edge->to;
    if (next < 0 || (path[i] = tutti_graph_find_edge (graph, at, next)) < 0)
      return FALSE;
    at = next;
  }
  return TRUE;
}

static uint64_t
hash_links (const TuttiCluster *cluster, const TuttiForestEdge *edge, TuttiLane lane)
{
  TuttiRoute route;
  uint64_t hash = 0;

  tutti_route (cluster, edge->from, edge->to, lane, &route);
  for (int i = 0; i < route.n_links; i++)
    hash += tutti_mix (0, route.links[i].id);
  return hash;
}

/* Where a graph has several shortest paths, a shift may change the one that it chooses. */
static gboolean
has_one_route (const TuttiCluster *cluster, const TuttiForestEdge *edge)
{
  return cluster->graph == NULL || tutti_shortest_is_unique (cluster, edge->from, edge->to);
}

TuttiLane
tutti_forest_lane (const TuttiForest *forest, int number, const TuttiCluster *cluster)
{
  const TuttiForestEdge *edge = tutti_forest_edge (forest, number);
  int path[TUTTI_MAX_GRAPH_HOPS], first[TUTTI_MAX_GRAPH_HOPS];

  tutti_forest_path (edge, cluster, path);
  tutti_forest_path (tutti_forest_edge (forest, number % tutti_forest_count_unshifted (forest)),
                     cluster, first);

  const TuttiLane named = tutti_lane_of_path (cluster, path, first, edge->n_via + 1);
  const uint64_t links = hash_links (cluster, edge, named);
  for (TuttiLane lane = TUTTI_LANE_NEAREST; lane <= TUTTI_LANE_BRIDGE && edge->n_streams == 1;
       lane++)
    if (has_one_route (cluster, edge) && hash_links (cluster, edge, lane) == links)
      return lane;
  return tutti_lane_with_streams (named, edge->n_streams);
}

static gboolean
has_proportions (const TuttiForest *forest, const TuttiCall *call)
{
  const TuttiBlock *blocks = call->op == TUTTI_ALLGATHERV ? call->recvs : call->sends;
  const double all = (double) tutti_call_bytes (call) / (double) tutti_dtype_size (call->dtype);
  double shifted = 0;

  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    const double count = (double) blocks[tutti_forest_rank (forest, tree->root)].count;
    /* Counts are rounded to whole elements. */
    if (tree->sibling == 0 && tree->before == 0)
      shifted += fmax (count - all * (double) tree->total / forest->weight - 1, 0);
  }
  return shifted <= MAX_SHIFTED * all;
}

gboolean
tutti_forest_fits (const TuttiForest *forest, const TuttiTeam *team, const TuttiCall *call,
                   GError **error)
{
  const TuttiShape shape = tutti_team_shape (team);
  int path[TUTTI_MAX_GRAPH_HOPS];

  if (call->op != forest->op || forest->n_devices != tutti_cluster_size (team->cluster) ||
      shape.size != forest->shape.size || (shape.size > 1 && shape.stride != forest->shape.stride))
    return tutti_refuse (error, "the trees were made for %s in groups of %d:%d, of %d devices",
                         tutti_operator_names[forest->op], forest->shape.size, forest->shape.stride,
                         forest->n_devices);
  if (tutti_operator_has_root (call->op) && forest->trees->len > 0 &&
      tutti_forest_rank (forest, tutti_forest_tree (forest, 0)->root) != call->root)
    return tutti_refuse (error, "the trees were made for another root than %d", call->root);
  if ((call->op == TUTTI_ALLGATHERV || call->op == TUTTI_REDUCESCATTERV) &&
      !has_proportions (forest, call))
    return tutti_refuse (error, "the trees were made for other counts");
  for (guint i = 0; i < forest->edges->len; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, (int) i);
    if (!tutti_forest_path (edge, team->cluster, path))
      return tutti_refuse (error,
                           "the trees take a path from device %d to %d that this cluster lacks",
                           edge->from, edge->to);
  }
  return TRUE;
}
