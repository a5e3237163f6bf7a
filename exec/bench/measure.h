/* Times and checks one case of `tutti run`. All ranks call it, and get the same figures. */
#pragma once

#include "algos/job/job.h"
#include "exec/bench/checked.h"
#include "exec/runtime/core/peers.h"

typedef struct {
  TuttiEngine *engine;
  TuttiPeers *peers;
  gboolean is_shared;
  int iters, warmup; /* -1 adapts to the case */
  double timeout;
} TuttiBench;

typedef struct {
  double seconds; /* the median, over the calls, of the slowest rank's time */
  int iters;
  /* Sums over the ranks. */
  struct {
    uint64_t wrong, hash;
    uint64_t users[8]; /* of each transport */
  } totals;
} TuttiBenchResult;

/* @comm_id is one that the ranks have never used. */
gboolean tutti_bench_measure (const TuttiBench *bench, const TuttiJob *job, uint64_t comm_id,
                              TuttiBenchResult *result, GError **error);
