/* A collective as the command line describes it, and the ranks' calls that it stands for. */
#pragma once

#include "algos/call.h"
#include "topologies/team.h"

#define TUTTI_DEFAULT_SKEW 0.5

/* Element counts from a file: one row of a count for each rank (allgatherv, reducescatterv), or a
 * row for each sender (alltoallv, alltoallvc, sendrecv). */
typedef struct {
  int rows, columns;
  uint64_t *values;
} TuttiCounts;

typedef struct {
  TuttiOperator op;
  TuttiDtype dtype;
  TuttiRedop redop;
  int root;
  gboolean in_place;
  uint64_t bytes; /* the larger of a rank's two buffers; in alltoallv, what each rank sends */
  TuttiShape shape;
  /* Where blocks may differ, they come from @counts (borrowed), or else follow a Zipf law with the
   * exponent @skew, in an order drawn from @seed. Skew 0 is even. */
  const TuttiCounts *counts;
  double skew;
  uint64_t seed;
} TuttiRequest;

typedef struct TuttiCalls TuttiCalls;

/* The calls of a team of @n_ranks. */
TuttiCalls *tutti_calls_new (const TuttiRequest *request, int n_ranks, GError **error);
void tutti_calls_free (TuttiCalls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCalls, tutti_calls_free)

/* The call's blocks belong to @calls. */
TuttiCall tutti_calls_get (const TuttiCalls *calls, int rank);

/* The size that results report: the request's, rounded down to whole elements and blocks. */
uint64_t tutti_calls_bytes (const TuttiCalls *calls);
