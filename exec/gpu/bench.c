#include "exec/gpu/bench.h"

#include "base/core/error.h"
#include "exec/bench/checked.h"
#include "exec/bench/timing.h"
#include "exec/gpu/queue.h"
#include "exec/os/clock.h"

#include <sched.h>
#include <stdatomic.h>

typedef struct {
  const TuttiGpuBench *bench;
  TuttiGpuComms *comms;
  atomic_uint n_arrivals; /* at all barriers so far */
  atomic_bool has_failed;
} Bench;

/* One GPU's thread. The checked input and output are mirrored in the GPU's memory. */
typedef struct {
  Bench *shared;
  const TuttiGpuRuntime *runtime;
  TuttiCall call;
  TuttiGpuRank rank;
  TuttiCheckedBuffers *checked;
  void *mirrors[2];
  unsigned n_barriers;
  double *times;
  uint64_t wrong;
  GError *error;
  GThread *thread;
} Worker;

/* Returns: FALSE, with no error of its own, once another thread has failed. */
static gboolean
keep_waiting (Worker *worker, double start, const char *what)
{
  const double timeout = worker->shared->bench->timeout;

  sched_yield ();
  if (atomic_load (&worker->shared->has_failed))
    return FALSE;
  return tutti_now () - start < timeout ||
         tutti_fail (&worker->error, TUTTI_ERROR_TIMEOUT, "%s took more than %g s", what, timeout);
}

static gboolean
barrier (void *data, int index G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
  Worker *worker = data;
  const unsigned everyone = ++worker->n_barriers * worker->call.n_ranks;
  const double start = tutti_now ();

  atomic_fetch_add (&worker->shared->n_arrivals, 1);
  while ((int) (atomic_load (&worker->shared->n_arrivals) - everyone) < 0)
    if (!keep_waiting (worker, start, "waiting for the other GPUs"))
      return FALSE;
  return TRUE;
}

static gboolean
did (Worker *worker, int code, const char *what)
{
  return tutti_gpu_runtime_check (worker->runtime, code, what, &worker->error);
}

static gboolean
succeeded (TuttiGpuStatus status, GError **error)
{
  return status == TUTTI_GPU_OK ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s", tutti_gpu_last_error ());
}

static char *
on_device (const Worker *worker, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&worker->call);

  if (buffer != alias.inner)
    return worker->mirrors[buffer];
  return (char *) worker->mirrors[alias.outer] +
         alias.offset * tutti_dtype_size (worker->call.dtype);
}

static gboolean
mirror (Worker *worker, int direction)
{
  const TuttiBuffers *buffers = tutti_checked_get (worker->checked);

  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++) {
    void *host = buffer == TUTTI_INPUT ? (void *) buffers->input : buffers->output,
         *device = worker->mirrors[buffer];
    const gboolean up = direction == TUTTI_GPU_TO_DEVICE;
    if (!did (worker,
              worker->runtime->Memcpy (up ? device : host, up ? host : device,
                                       tutti_checked_own_bytes (&worker->call, buffer), direction),
              "copy a buffer"))
      return FALSE;
  }
  return did (worker, worker->runtime->DeviceSynchronize (), "copy a buffer");
}

static gboolean
make_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  Worker *worker = data;
  const double start = tutti_now ();
  int state;

  if (!succeeded (tutti_gpu_queue (worker->rank, &worker->call, on_device (worker, TUTTI_INPUT),
                                   on_device (worker, TUTTI_OUTPUT)),
                  error))
    return FALSE;
  while ((state = worker->runtime->StreamQuery (worker->rank.stream)) == TUTTI_GPU_NOT_READY)
    if (!succeeded (tutti_gpu_check (worker->rank), error) ||
        !keep_waiting (worker, start, "the call"))
      return FALSE;
  return did (worker, state, "complete the call");
}

static gboolean
time_calls (Worker *worker, int n)
{
  return tutti_time_calls (&(TuttiTimedCall){ barrier, make_call, NULL }, worker, worker->times, n,
                           &worker->error);
}

static gboolean
check_call (Worker *worker, uint64_t seed)
{
  tutti_checked_arm (worker->checked, seed);
  if (!mirror (worker, TUTTI_GPU_TO_DEVICE) || !barrier (worker, 0, &worker->error) ||
      !make_call (worker, 0, &worker->error) || !mirror (worker, TUTTI_GPU_TO_HOST))
    return FALSE;

  const uint64_t wrong = tutti_checked_wrong (worker->checked);
  worker->wrong = MAX (worker->wrong, wrong);
  return TRUE;
}

static gboolean
work (Worker *worker)
{
  const TuttiGpuBench *bench = worker->shared->bench;

  worker->checked = tutti_checked_new (bench->calls, worker->call.rank, 0, FALSE, &worker->error);
  if (worker->checked == NULL ||
      !did (worker, worker->runtime->SetDevice (worker->call.rank), "use the GPU") ||
      !did (worker, worker->runtime->StreamCreate (&worker->rank.stream), "make a stream"))
    return FALSE;
  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++)
    if (!did (worker,
              worker->runtime->Malloc (&worker->mirrors[buffer],
                                       MAX (tutti_checked_own_bytes (&worker->call, buffer), 1)),
              "allocate a buffer"))
      return FALSE;
  return check_call (worker, 1) && time_calls (worker, bench->warmup) &&
         time_calls (worker, bench->iters) && check_call (worker, 2);
}

static gpointer
run_worker (gpointer data)
{
  Worker *worker = data;

  if (!work (worker))
    atomic_store (&worker->shared->has_failed, TRUE);
  return NULL;
}

static void
clear_worker (Worker *worker)
{
  worker->runtime->SetDevice (worker->call.rank);
  for (int i = 0; i < 2; i++)
    worker->runtime->Free (worker->mirrors[i]);
  if (worker->rank.stream != NULL)
    worker->runtime->StreamDestroy (worker->rank.stream);
  tutti_checked_free (worker->checked);
  g_free (worker->times);
  g_clear_error (&worker->error);
}

static gboolean
sum_up (const TuttiGpuBench *bench, Worker *workers, double *seconds, uint64_t *wrong,
        GError **error)
{
  g_autofree double *slowest = g_new0 (double, bench->iters);

  *wrong = 0;
  for (int rank = 0; rank < bench->n_ranks; rank++) {
    if (workers[rank].error != NULL) {
      g_propagate_prefixed_error (error, g_steal_pointer (&workers[rank].error), "GPU %d: ", rank);
      return FALSE;
    }
    *wrong += workers[rank].wrong;
    for (int i = 0; i < bench->iters; i++)
      slowest[i] = MAX (slowest[i], workers[rank].times[i]);
  }
  *seconds = tutti_median_time (slowest, bench->iters);
  return TRUE;
}

gboolean
tutti_gpu_bench (const TuttiGpuBench *bench, double *seconds, uint64_t *wrong, GError **error)
{
  g_autofree int *devices = g_new (int, bench->n_ranks);
  g_autofree Worker *workers = g_new0 (Worker, bench->n_ranks);
  Bench shared = { .bench = bench };

  for (int rank = 0; rank < bench->n_ranks; rank++)
    devices[rank] = rank;
  if (!succeeded (tutti_gpu_comms_init (devices, bench->n_ranks, bench->timeout, &shared.comms),
                  error))
    return FALSE;
  for (int rank = 0; rank < bench->n_ranks; rank++) {
    Worker *worker = &workers[rank];
    *worker = (Worker){ &shared,
                        bench->runtime,
                        tutti_calls_get (bench->calls, rank),
                        { shared.comms, rank, NULL },
                        .times = g_new0 (double, MAX (bench->warmup, bench->iters)) };
    GError *refusal = NULL;
    worker->thread = g_thread_try_new ("tutti-gpu", run_worker, worker, &refusal);
    if (worker->thread == NULL) {
      worker->error = refusal;
      atomic_store (&shared.has_failed, TRUE);
    }
  }
  for (int rank = 0; rank < bench->n_ranks; rank++)
    if (workers[rank].thread != NULL)
      g_thread_join (workers[rank].thread);

  const gboolean went_well = sum_up (bench, workers, seconds, wrong, error);
  /* Freeing memory waits for the GPU, which a stuck call would hold for ever. */
  if (!went_well)
    tutti_gpu_comms_destroy (shared.comms, TRUE);
  for (int rank = 0; rank < bench->n_ranks; rank++)
    clear_worker (&workers[rank]);
  return went_well;
}
