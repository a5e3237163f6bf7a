#pragma once

#include "exec/gpu/bench/bench.h"
#include "exec/gpu/communicator.h"
#include "exec/gpu/runtime.h"

#include <stdatomic.h>

/* One rank. Its checked input and output are mirrored in the GPU's memory. */
typedef struct {
  TuttiGpuBench *bench;
  int device, gpu;    /* in the cluster, and on this machine */
  TuttiNcclComm comm; /* of its team; kept for the next job of the same shape */
  void *stream;
  unsigned n_barriers;
  GThread *thread;
  _Atomic double blocked_since; /* in a call of the library that waits for peers; else 0 */
  atomic_bool has_ended;
  GError *error; /* stays NULL if it stops because another has failed */

  /* For one job. */
  TuttiGpuWork work;
  TuttiCheckedBuffers *checked;
  void *mirrors[2];
  double *times;
  uint64_t wrong;
} TuttiGpuWorker;

struct TuttiGpuBench {
  TuttiGpuRuntime runtime;
  TuttiPeers *peers; /* NULL if all ranks are here */
  double timeout;
  int n_workers;
  TuttiGpuWorker *workers;
  atomic_uint n_arrivals; /* at all barriers so far */
  atomic_bool has_failed;
  gboolean is_stuck; /* threads are left in the library, so nothing may be freed */
  TuttiShape shape;  /* of the workers' communicators */

  /* For one job. */
  const TuttiJob *job;
  TuttiNcclId *ids; /* one a team, if new communicators are needed */
  int warmup, iters;
};

/* Times and checks the bench's job. */
gboolean tutti_gpu_worker_run (TuttiGpuWorker *worker);

/* Frees what it took for that. */
void tutti_gpu_worker_end_job (TuttiGpuWorker *worker);
