/* What must cross the edge of a set of ranks, whatever the algorithm. */
#pragma once

#include "algos/job/job.h"
#include "topologies/network/graph.h"

typedef struct {
  double out, in;
} TuttiCrossing;

/* Whether its blocks are listed for pairs of ranks. */
static inline gboolean
tutti_operator_lists_pairs (TuttiOperator op)
{
  return op == TUTTI_ALLTOALLV || op == TUTTI_ALLTOALLVC || op == TUTTI_SENDRECV;
}

/* The elements of the blocks that belong to the ranks @first to @end - 1. */
double tutti_elements_of (const TuttiCall *call, int first, int end);

/* Some ranks of a team, but neither none nor all. */
typedef struct {
  int n_ranks;
  gboolean has_root;
  double own; /* the elements of their blocks */
} TuttiRankSet;

/* For an operator that lists no pairs. @all is the elements of all ranks' blocks. */
TuttiCrossing tutti_elements_across (const TuttiCall *call, TuttiRankSet set, double all);

/* A set of vertices, which knows what crosses its edge as they come and go. */
typedef struct {
  const TuttiJob *job;
  const TuttiGraph *graph;
  TuttiCall call;     /* with a count of 1, unless it lists its blocks */
  double all;         /* the elements of a team's blocks */
  TuttiGraph *pairs;  /* if the call lists pairs: each edge's bandwidth is their elements */
  gboolean *has;      /* by vertex */
  TuttiRankSet *sets; /* by team */
  TuttiCrossing elements, bandwidth;
} TuttiVertexSet;

/* It starts empty. Borrows both arguments. */
TuttiVertexSet *tutti_vertex_set_new (const TuttiJob *job, const TuttiGraph *graph);
void tutti_vertex_set_free (TuttiVertexSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiVertexSet, tutti_vertex_set_free)

/* Makes it those vertices for which @has, or none if that is NULL. Its sums are then exact, while
 * toggling lets their rounding errors add up. */
void tutti_vertex_set_assign (TuttiVertexSet *set, const gboolean *has);
void tutti_vertex_set_toggle (TuttiVertexSet *set, int vertex);

/* Returns: elements over bandwidth, in the tighter direction. */
double tutti_vertex_set_load (const TuttiVertexSet *set);
