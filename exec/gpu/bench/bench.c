#include "algos/rounds/lower.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/bench/timing.h"
#include "exec/gpu/bench/private.h"
#include "exec/gpu/queue.h"
#include "exec/os/clock.h"

/* Those of nccl-tests. */
enum { DEFAULT_WARMUP = 5, DEFAULT_ITERS = 20 };

/* A thread that can notice a timeout itself gets the time to do so. */
#define GRACE_SECONDS 1
#define POLL_US 2000

gboolean
tutti_gpu_count (int *n_devices, GError **error)
{
  TuttiGpuRuntime runtime;

  return tutti_gpu_runtime_load (&runtime, n_devices, error);
}

static TuttiGpuBench *
bench_new (int n_workers, double timeout, int *n_devices, GError **error)
{
  TuttiGpuRuntime runtime;

  if (!tutti_gpu_runtime_load (&runtime, n_devices, error) ||
      (tutti_nccl ()->ncclCommInitRank == NULL &&
       !tutti_gpu_succeeded (tutti_nccl_lacks ("ncclCommInitRank"), error)))
    return NULL;
  if (n_workers > *n_devices)
    return tutti_refuse_null (
        error,
        "the options ask for %d ranks, and this machine has %d GPUs; for more, "
        "start a rank for each GPU with a launcher",
        n_workers, *n_devices);

  TuttiGpuBench *bench = g_new (TuttiGpuBench, 1);
  *bench = (TuttiGpuBench){ runtime, NULL, timeout, n_workers,
                            .workers = g_new (TuttiGpuWorker, n_workers) };
  for (int i = 0; i < n_workers; i++)
    bench->workers[i] = (TuttiGpuWorker){ bench, i, .gpu = i };
  return bench;
}

TuttiGpuBench *
tutti_gpu_bench_new (int n_ranks, double timeout, GError **error)
{
  int n_devices;

  return bench_new (n_ranks, timeout, &n_devices, error);
}

/* A launcher may show each rank only its own GPU. Where two do share one, the library says so. */
TuttiGpuBench *
tutti_gpu_bench_join (const TuttiEngine *engine, TuttiPeers *peers, double timeout, GError **error)
{
  const int rank = tutti_engine_rank (engine);
  int n_devices, local_rank = 0;
  TuttiGpuBench *bench = bench_new (1, timeout, &n_devices, error);

  if (bench == NULL)
    return NULL;
  for (int other = 0; other < rank; other++)
    local_rank +=
        tutti_engine_card (engine, other)->machine == tutti_engine_card (engine, rank)->machine;
  bench->peers = peers;
  bench->workers[0].device = rank;
  bench->workers[0].gpu = local_rank % n_devices;
  return bench;
}

void
tutti_gpu_bench_free (TuttiGpuBench *bench)
{
  if (bench == NULL || bench->is_stuck)
    return;
  for (TuttiGpuWorker *worker = bench->workers; worker < bench->workers + bench->n_workers;
       worker++) {
    bench->runtime.SetDevice (worker->gpu);
    if (worker->comm != NULL)
      TUTTI_NCCL_CALL (ncclCommAbort, worker->comm);
    if (worker->stream != NULL)
      bench->runtime.StreamDestroy (worker->stream);
  }
  g_free (bench->workers);
  g_free (bench);
}

gboolean
tutti_gpu_bench_has_first_rank (const TuttiGpuBench *bench)
{
  return bench->workers[0].device == 0;
}

gboolean
tutti_gpu_bench_max (TuttiGpuBench *bench, double *value, GError **error)
{
  return bench->peers == NULL || tutti_peers_max (bench->peers, value, 1, error);
}

void
tutti_gpu_bench_reconnect (TuttiGpuBench *bench)
{
  bench->shape = (TuttiShape){ 0, 0 };
}

gboolean
tutti_gpu_bench_check (const TuttiJob *job, GError **error)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const gboolean is_float = call.dtype == TUTTI_FP32 || call.dtype == TUTTI_FP16 ||
                            call.dtype == TUTTI_BF16 || call.dtype == TUTTI_FP64;

  if (tutti_recipe_is_lowered (job->recipes[0]))
    return TRUE;
  if (!tutti_choice_is_vendor (&job->recipes[0]->choice))
    return tutti_refuse (error,
                         "--engine: on GPUs only rounds can be run; the others can be simulated");
  if (tutti_operator_reduces (call.op) && call.redop == TUTTI_AVG && is_float &&
      (call.n_ranks & (call.n_ranks - 1)) != 0)
    return tutti_refuse (error,
                         "NCCL scales before it sums, so its average of %d ranks is not exact and "
                         "cannot be checked; use sum",
                         call.n_ranks);
  return tutti_gpu_check_call (&call, error);
}

static gboolean
add_over_ranks (const TuttiGpuBench *bench, void *values, TuttiDtype dtype, uint64_t count,
                GError **error)
{
  const TuttiCall sum = {
    .op = TUTTI_ALLREDUCE, .dtype = dtype, .redop = TUTTI_SUM, .in_place = TRUE, .count = count
  };

  return bench->peers == NULL || tutti_peers_run (bench->peers, sum, values, values, error);
}

/* Each team's first rank draws its id, and all others add zeros to it. */
static gboolean
share_ids (TuttiGpuBench *bench, GError **error)
{
  const TuttiJob *job = bench->job;

  bench->ids = g_new0 (TuttiNcclId, job->n_teams);
  for (int i = 0; i < job->n_teams; i++)
    if ((bench->peers == NULL || job->teams[i]->devices[0] == bench->workers[0].device) &&
        !tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclGetUniqueId, &bench->ids[i]), error))
      return FALSE;
  return add_over_ranks (bench, bench->ids, TUTTI_UINT8, job->n_teams * sizeof *bench->ids, error);
}

static gpointer
run_worker (gpointer data)
{
  TuttiGpuWorker *worker = data;

  if (!tutti_gpu_worker_run (worker))
    atomic_store (&worker->bench->has_failed, TRUE);
  worker->has_ended = TRUE;
  return NULL;
}

/* The library has no timeout of its own while it connects ranks. */
static gboolean
await_workers (TuttiGpuBench *bench, GError **error)
{
  for (;; g_usleep (POLL_US)) {
    const TuttiGpuWorker *stuck = NULL;
    int n_running = 0;

    for (const TuttiGpuWorker *worker = bench->workers; worker < bench->workers + bench->n_workers;
         worker++) {
      const double since = worker->blocked_since;
      if (since > 0 && tutti_now () - since > bench->timeout + GRACE_SECONDS)
        stuck = worker;
      else
        n_running += !worker->has_ended;
    }
    if (n_running > 0)
      continue;
    if (stuck == NULL)
      return TRUE;
    atomic_store (&bench->has_failed, TRUE);
    bench->is_stuck = TRUE;
    return tutti_fail (error, TUTTI_ERROR_TIMEOUT,
                       "GPU %d: the library has not reached the other ranks within %g s; "
                       "NCCL_DEBUG=WARN may tell why",
                       stuck->gpu, bench->timeout);
  }
}

static gboolean
run_workers (TuttiGpuBench *bench, GError **error)
{
  for (TuttiGpuWorker *worker = bench->workers; worker < bench->workers + bench->n_workers;
       worker++) {
    GError *refusal = NULL;

    worker->has_ended = FALSE;
    worker->thread = g_thread_try_new ("tutti-gpu", run_worker, worker, &refusal);
    if (worker->thread == NULL) {
      worker->error = refusal;
      worker->has_ended = TRUE;
      atomic_store (&bench->has_failed, TRUE);
    }
  }
  if (!await_workers (bench, error))
    return FALSE;
  for (int i = 0; i < bench->n_workers; i++)
    if (bench->workers[i].thread != NULL)
      g_thread_join (bench->workers[i].thread);
  return TRUE;
}

static gboolean
sum_up (const TuttiGpuBench *bench, TuttiBenchResult *result, GError **error)
{
  g_autofree double *slowest = g_new0 (double, bench->iters);

  for (TuttiGpuWorker *worker = bench->workers; worker < bench->workers + bench->n_workers;
       worker++) {
    if (worker->error != NULL) {
      g_propagate_prefixed_error (error, g_steal_pointer (&worker->error), "GPU %d: ", worker->gpu);
      return FALSE;
    }
    result->totals.wrong += worker->wrong;
    for (int i = 0; i < bench->iters && worker->times != NULL; i++)
      slowest[i] = MAX (slowest[i], worker->times[i]);
  }
  if (!add_over_ranks (bench, &result->totals.wrong, TUTTI_UINT64, 1, error) ||
      (bench->peers != NULL && !tutti_peers_max (bench->peers, slowest, bench->iters, error)))
    return FALSE;
  result->seconds = tutti_median_time (slowest, bench->iters);
  return TRUE;
}

/* Rounds make no argument check, but its hash counts, so that all ways to run a job print one. */
static gboolean
hash_job (const TuttiJob *job, uint64_t *hash, GError **error)
{
  g_autoptr (TuttiJob) check = NULL;
  uint64_t check_hash = 0;

  if (tutti_cluster_size (job->cluster) > TUTTI_MAX_HASHED_RANKS)
    return TRUE;
  if (!tutti_job_hash (job, hash, error) || !tutti_job_new_argcheck (job, &check, error) ||
      (check != NULL && !tutti_job_hash (check, &check_hash, error)))
    return FALSE;
  *hash += check_hash;
  return TRUE;
}

/* The library would not notice: it would hang, or add up the wrong bytes. */
static gboolean
check_agreement (const TuttiGpuBench *bench, const TuttiJob *job, uint64_t hash, GError **error)
{
  const TuttiRequest *request = &job->request;
  const uint64_t terms[] = { request->op,
                             request->dtype,
                             request->redop,
                             request->root,
                             request->bytes,
                             request->shape.size,
                             request->shape.stride,
                             g_str_hash (job->recipes[0]->name),
                             job->recipes[0]->limits.buffer_bytes };

  for (size_t i = 0; i < G_N_ELEMENTS (terms); i++)
    hash = tutti_mix (hash, terms[i]);

  double extremes[2] = { (double) (hash >> 12), -(double) (hash >> 12) };
  if (bench->peers != NULL && !tutti_peers_max (bench->peers, extremes, 2, error))
    return FALSE;
  return extremes[0] == -extremes[1] ||
         tutti_fail (
             error, TUTTI_ERROR_MISMATCH,
             "the ranks disagree on the call or its algorithm; give all the same options and plan");
}

gboolean
tutti_gpu_bench_measure (TuttiGpuBench *bench, const TuttiJob *job, int warmup, int iters,
                         TuttiBenchResult *result, GError **error)
{
  const TuttiShape shape = job->request.shape;
  const gboolean is_connected =
      shape.size == bench->shape.size && shape.stride == bench->shape.stride;

  *result = (TuttiBenchResult){ .iters = iters >= 0 ? iters : DEFAULT_ITERS };
  if (!tutti_gpu_bench_check (job, error) || !hash_job (job, &result->totals.hash, error) ||
      !check_agreement (bench, job, result->totals.hash, error))
    return FALSE;
  bench->job = job;
  bench->shape = shape;
  bench->warmup = warmup >= 0 ? warmup : DEFAULT_WARMUP;
  bench->iters = result->iters;

  const gboolean went_well = (is_connected || share_ids (bench, error)) &&
                             run_workers (bench, error) && sum_up (bench, result, error);
  if (bench->is_stuck)
    return FALSE;
  /* Freeing memory waits for the GPU, which a stuck call would hold for ever. */
  for (int i = 0; i < bench->n_workers && !went_well; i++)
    if (bench->workers[i].comm != NULL)
      TUTTI_NCCL_CALL (ncclCommAbort, g_steal_pointer (&bench->workers[i].comm));
  for (int i = 0; i < bench->n_workers; i++)
    tutti_gpu_worker_end_job (&bench->workers[i]);
  g_clear_pointer (&bench->ids, g_free);
  return went_well;
}
