/* What the checker can require, and what it finds. */
#pragma once

#include "algos/schedule/schedule.h"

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
