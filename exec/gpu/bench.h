/* Times and checks one collective on this machine's GPUs, with a thread for each. */
#pragma once

#include "algos/call/request.h"
#include "exec/gpu/runtime.h"

typedef struct {
  const TuttiGpuRuntime *runtime;
  const TuttiCalls *calls; /* rank r is GPU r */
  int n_ranks, warmup, iters;
  double timeout;
} TuttiGpuBench;

/* @seconds is the median, over calls that start together, of the slowest GPU's time. */
gboolean tutti_gpu_bench (const TuttiGpuBench *bench, double *seconds, uint64_t *wrong,
                          GError **error);
