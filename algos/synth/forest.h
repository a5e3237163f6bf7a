/* A forest is what synthesis finds and a plan stores: weighted trees in a cluster's graph, for one
 * operator on all sibling teams of one shape. Each tree carries its weight's share of a block.
 * docs/internals/synthesis.md has the method. */
#pragma once

#include "algos/call/call.h"
#include "topologies/graphs/shifts.h"
#include "topologies/groups/team.h"
#include "topologies/network/route.h"

#define TUTTI_MAX_FOREST_DEVICES 1024
#define TUTTI_MAX_TREE_WEIGHT (1 << 30)
/* Of all trees together, once they are repeated. */
#define TUTTI_MAX_TREE_EDGES (1 << 24)

/* From one device to a teammate. The vertices between them only pass the data on. */
typedef struct {
  int from, to;
  int n_streams; /* of its lane */
  int n_via;
  const char **via; /* their names in tutti_cluster_graph(), interned */
} TuttiForestEdge;

/* Numbers of a forest's edges, each listed after the one that joins it to the root. */
typedef struct {
  int *items;
  int length;
} TuttiEdgeList;

/* Data is reduced along @in to the @root device, and goes out from there along @out. Where a block
 * has one receiver, @out is a path to it. */
typedef struct {
  int root, weight;
  TuttiEdgeList in, out;
  int shift; /* that made it from a first tree */
  /* Set by tutti_forest_finish(). */
  int sibling, receiver;  /* the receiver is -1 unless @out is a path */
  uint64_t before, total; /* the weights of its block's earlier trees, and of all of them */
} TuttiForestTree;

typedef struct TuttiForest {
  TuttiOperator op;
  TuttiShape shape; /* resolved */
  int n_devices;
  GArray *edges, *trees; /* of those types; they own their lists */
  TuttiShiftDigits digits;
  int n_shifts;
  /* Set by tutti_forest_finish(). */
  int in_depth, out_depth;
  uint64_t n_tree_edges;
  double weight; /* of one team's trees */
} TuttiForest;

static inline const TuttiForestEdge *
tutti_forest_edge (const TuttiForest *forest, int index)
{
  return &g_array_index (forest->edges, TuttiForestEdge, index);
}

static inline TuttiForestTree *
tutti_forest_tree (const TuttiForest *forest, guint index)
{
  return &g_array_index (forest->trees, TuttiForestTree, index);
}

/* Returns: the count of the first edges, of which all later ones are shifts. */
static inline int
tutti_forest_count_unshifted (const TuttiForest *forest)
{
  return (int) forest->edges->len / forest->n_shifts;
}

static inline int
tutti_forest_rank (const TuttiForest *forest, int device)
{
  int sibling, rank;

  tutti_shape_locate (forest->shape, device, &sibling, &rank);
  return rank;
}

/* Whether each block of @op goes to one rank, so that its trees are paths. */
static inline gboolean
tutti_operator_takes_paths (TuttiOperator op)
{
  return op == TUTTI_SCATTER || op == TUTTI_ALLTOALL || tutti_operator_hides_size (op);
}

static inline gboolean
tutti_operator_sends_out (TuttiOperator op)
{
  return op == TUTTI_ALLREDUCE || !tutti_operator_reduces (op);
}

/* Whether all ranks of @op do alike. */
static inline gboolean
tutti_operator_is_symmetric (TuttiOperator op)
{
  return op == TUTTI_ALLREDUCE || op == TUTTI_ALLGATHER || op == TUTTI_REDUCESCATTER ||
         op == TUTTI_ALLTOALL;
}

/* To make a forest, append its edges and trees, and then finish it. */
TuttiForest *tutti_forest_new (TuttiOperator op, TuttiShape shape, int n_devices);
void tutti_forest_free (TuttiForest *forest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiForest, tutti_forest_free)

/* Appends all edges and trees again for each further one of @shifts, which are those of the
 * forest's digits. The first trees may already name such edges. The graph must have the edges'
 * vertices. */
void tutti_forest_repeat (TuttiForest *forest, const TuttiShifts *shifts);

/* Returns: whether the shifts of @forest, which fits @cluster, change nothing there. */
gboolean tutti_forest_keeps_symmetry (const TuttiForest *forest, const TuttiCluster *cluster);

/* Takes over @forest, and refuses it unless its trees bring every block to where it belongs.
 * Returns: (transfer none): the one forest with these contents, which lasts as long as the process,
 * so that a choice can name it as it names an interned string. */
const TuttiForest *tutti_forest_finish (TuttiForest *forest, GError **error);

/* Gives the depth of each device of the tree that @list makes. @is_in tells which way it points. */
void tutti_forest_depths (const TuttiForest *forest, int root, TuttiEdgeList list, gboolean is_in,
                          int *depths);

/* Refuses a @call that @forest was not made for: on another team or network, from another root, or
 * with blocks in other proportions. All ranks get the same answer. */
gboolean tutti_forest_fits (const TuttiForest *forest, const TuttiTeam *team, const TuttiCall *call,
                            GError **error);

/* Gives the numbers of the graph's edges that @edge takes, which are n_via + 1.
 * Returns: FALSE if @cluster lacks one. */
gboolean tutti_forest_path (const TuttiForestEdge *edge, const TuttiCluster *cluster, int *path);

/* Returns: the lane of the edge @number, whose path @cluster has. It is a named one only if it must
 * be, and shifts do not change it. */
TuttiLane tutti_forest_lane (const TuttiForest *forest, int number, const TuttiCluster *cluster);
