/* A collective as the command line describes it, and the ranks' calls that it stands for. */
#pragma once

#include "algos/call/call.h"
#include "algos/call/counts.h"
#include "topologies/groups/team.h"

#define TUTTI_DEFAULT_SKEW 0.5
#define TUTTI_MAX_SKEW 10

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

/* The calls of a team of @n_ranks. Refuses what tutti_call_check() would, counts of the wrong
 * shape, and an alltoallv or alltoallvc of more than TUTTI_MAX_MATRIX_RANKS. */
TuttiCalls *tutti_calls_new (const TuttiRequest *request, int n_ranks, GError **error);
void tutti_calls_free (TuttiCalls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCalls, tutti_calls_free)

/* The call's blocks belong to @calls, which makes a rank's on first use. Safe from many threads. */
TuttiCall tutti_calls_get (const TuttiCalls *calls, int rank);

/* The size that results report: the request's, rounded down to whole elements and blocks. With
 * counts it is their sum, or for a matrix the most that one rank sends. */
uint64_t tutti_calls_bytes (const TuttiCalls *calls);

/* Returns: the number of bytes of which every size of @op is a multiple. */
uint64_t tutti_request_granule (TuttiOperator op, TuttiDtype dtype, int n_ranks);
