/* Times and checks jobs on GPUs: all ranks in this process, with a thread for each, or one rank of
 * a launcher's. */
#pragma once

#include "exec/bench/measure.h"

typedef struct TuttiGpuBench TuttiGpuBench;

/* Gives the number of this machine's GPUs, at least 1. */
gboolean tutti_gpu_count (int *n_devices, GError **error);

/* Device d of the jobs' cluster is this machine's GPU d. */
TuttiGpuBench *tutti_gpu_bench_new (int n_ranks, double timeout, GError **error);

/* The ranks on each machine take its GPUs in turn. Borrows @engine and @peers. */
TuttiGpuBench *tutti_gpu_bench_join (const TuttiEngine *engine, TuttiPeers *peers, double timeout,
                                     GError **error);

void tutti_gpu_bench_free (TuttiGpuBench *bench);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiGpuBench, tutti_gpu_bench_free)

/* Returns: whether rank 0 is in this process. */
gboolean tutti_gpu_bench_has_first_rank (const TuttiGpuBench *bench);

/* Leaves in @value the largest that any process has there. */
gboolean tutti_gpu_bench_max (TuttiGpuBench *bench, double *value, GError **error);

/* The next job gets new communicators of the library. Every process calls it. */
void tutti_gpu_bench_reconnect (TuttiGpuBench *bench);

/* Refuses a job that cannot be run or checked on GPUs. */
gboolean tutti_gpu_bench_check (const TuttiJob *job, GError **error);

/* Every process calls it, and gets the same figures, with the hash that `sim` gives. @job is for
 * GPUs, on a cluster with as many devices as there are ranks. @warmup and @iters may be -1 for the
 * defaults. After a failure, only free the bench. */
gboolean tutti_gpu_bench_measure (TuttiGpuBench *bench, const TuttiJob *job, int warmup, int iters,
                                  TuttiBenchResult *result, GError **error);
