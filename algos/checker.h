/* Proves schedules right by running them on symbols: every output element ends with exactly the
 * right contributions, with no deadlock, race, stale read or access out of bounds, in any order of
 * execution and without assuming that a transport buffers anything. */
#pragma once

#include "algos/schedule.h"

/* Larger schedules are refused with a TUTTI_ERROR_INPUT. Both limits are totals over the ranks. A
 * step is an operation, or a consecutive piece of one of its ranges. */
#define TUTTI_CHECK_MAX_OPEN_OPS ((uint64_t) 1 << 23) /* in the loops of the window */
#define TUTTI_CHECK_MAX_STEPS ((uint64_t) 1 << 28)

/* What a right schedule may or may not offer. Where nothing is reduced, both hold. */
typedef enum {
  /* All ranks of an allreduce compute each element by the same expression. */
  TUTTI_SAME_BITS = 1 << 0,
  /* Every result is ((rank 0 + rank 1) + rank 2) + ..., and all are rounded at the same places. */
  TUTTI_RANK_ORDER = 1 << 1,
} TuttiGuarantee;

typedef struct {
  uint64_t hash;       /* the sum of the ranks' hashes */
  unsigned guarantees; /* all that hold */
} TuttiProof;

/* @schedules are those of one team's ranks, in order. The first fault becomes a
 * TUTTI_ERROR_FAULTY that names the rank and the operation. To lack one of the guarantees in
 * @required is a fault too. */
gboolean tutti_prove (TuttiSchedule *const *schedules, int n_ranks, unsigned required,
                      TuttiProof *proof, GError **error);

/* tutti_prove() with TUTTI_SAME_BITS required. @hash may be NULL. */
gboolean tutti_check (TuttiSchedule *const *schedules, int n_ranks, uint64_t *hash, GError **error);
