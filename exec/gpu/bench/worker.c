#include "base/core/error.h"
#include "exec/bench/timing.h"
#include "exec/gpu/bench/private.h"
#include "exec/gpu/queue.h"
#include "exec/os/clock.h"

#include <sched.h>

/* Returns: FALSE, with no error of its own, once another thread has failed. */
static gboolean
keep_waiting (TuttiGpuWorker *worker, double start, const char *what)
{
  const double timeout = worker->bench->timeout;

  sched_yield ();
  if (atomic_load (&worker->bench->has_failed))
    return FALSE;
  return tutti_now () - start < timeout ||
         tutti_fail (&worker->error, TUTTI_ERROR_TIMEOUT, "%s took more than %g s", what, timeout);
}

static gboolean
barrier (void *data, int index G_GNUC_UNUSED, GError **error)
{
  TuttiGpuWorker *worker = data;
  TuttiGpuBench *bench = worker->bench;
  const unsigned everyone = ++worker->n_barriers * bench->n_workers;
  const double start = tutti_now ();

  if (bench->peers != NULL)
    return tutti_peers_barrier (bench->peers, error);
  atomic_fetch_add (&bench->n_arrivals, 1);
  while ((int) (atomic_load (&bench->n_arrivals) - everyone) < 0)
    if (!keep_waiting (worker, start, "waiting for the other GPUs"))
      return FALSE;
  return TRUE;
}

static gboolean
did (TuttiGpuWorker *worker, int code, const char *what)
{
  return tutti_gpu_runtime_check (&worker->bench->runtime, code, what, &worker->error);
}

static char *
on_device (const TuttiGpuWorker *worker, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&worker->work.call);

  if (buffer != alias.inner)
    return worker->mirrors[buffer];
  return (char *) worker->mirrors[alias.outer] +
         alias.offset * tutti_dtype_size (worker->work.call.dtype);
}

static gboolean
mirror (TuttiGpuWorker *worker, int direction)
{
  const TuttiGpuRuntime *runtime = &worker->bench->runtime;
  const TuttiBuffers *buffers = tutti_checked_get (worker->checked);
  const gboolean up = direction == TUTTI_GPU_TO_DEVICE;

  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++) {
    void *host = buffer == TUTTI_INPUT ? (void *) buffers->input : buffers->output,
         *device = worker->mirrors[buffer];
    const uint64_t bytes = tutti_checked_own_bytes (&worker->work.call, buffer);
    if (!did (worker, runtime->Memcpy (up ? device : host, up ? host : device, bytes, direction),
              "copy a buffer"))
      return FALSE;
  }
  return did (worker, runtime->DeviceSynchronize (), "copy a buffer");
}

/* A thread that comes back after the bench has given it up must not go on. */
static gboolean
unblock (TuttiGpuWorker *worker, gboolean has_succeeded)
{
  worker->blocked_since = 0;
  return has_succeeded && !atomic_load (&worker->bench->has_failed);
}

static gboolean
check_library (TuttiGpuWorker *worker)
{
  TuttiNcclResult pending = 0;

  return tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclCommGetAsyncError, worker->comm, &pending),
                              &worker->error) &&
         tutti_gpu_succeeded (tutti_nccl_status ("a queued call", pending), &worker->error);
}

static gboolean
make_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  TuttiGpuWorker *worker = data;
  const double start = tutti_now ();
  int state;

  worker->blocked_since = start;
  if (!unblock (worker, tutti_gpu_enqueue (&worker->work, 1, error)))
    return FALSE;
  while ((state = worker->bench->runtime.StreamQuery (worker->stream)) == TUTTI_GPU_NOT_READY)
    if (!check_library (worker) || !keep_waiting (worker, start, "the call"))
      return FALSE;
  return did (worker, state, "complete the call") && check_library (worker);
}

static gboolean
time_calls (TuttiGpuWorker *worker, int n)
{
  return tutti_time_calls (&(TuttiTimedCall){ barrier, make_call, NULL }, worker, worker->times, n,
                           &worker->error);
}

/* The check waits for the slowest rank, so that it does not disturb a timed call. */
static gboolean
check_call (TuttiGpuWorker *worker, uint64_t seed)
{
  if (!barrier (worker, 0, &worker->error))
    return FALSE;
  tutti_checked_arm (worker->checked, seed);
  if (!mirror (worker, TUTTI_GPU_TO_DEVICE) || !barrier (worker, 0, &worker->error) ||
      !make_call (worker, 0, &worker->error) || !mirror (worker, TUTTI_GPU_TO_HOST))
    return FALSE;

  const uint64_t wrong = tutti_checked_wrong (worker->checked);
  worker->wrong = MAX (worker->wrong, wrong);
  return TRUE;
}

/* The barrier spares the others a wait in the library for a rank that has already failed. */
static gboolean
connect_team (TuttiGpuWorker *worker, int sibling, int rank)
{
  const TuttiGpuBench *bench = worker->bench;
  TuttiNcclComm old = g_steal_pointer (&worker->comm);

  if ((old != NULL &&
       !tutti_gpu_succeeded (TUTTI_NCCL_CALL (ncclCommDestroy, old), &worker->error)) ||
      !barrier (worker, 0, &worker->error))
    return FALSE;

  worker->blocked_since = tutti_now ();

  const TuttiNcclResult result = tutti_nccl ()->ncclCommInitRank (
      &worker->comm, bench->job->request.shape.size, bench->ids[sibling], rank);
  const TuttiGpuStatus status =
      tutti_nccl_finish ("ncclCommInitRank", result, &worker->comm, 1, bench->timeout);
  return unblock (worker, tutti_gpu_succeeded (status, &worker->error));
}

static gboolean
set_up (TuttiGpuWorker *worker)
{
  const TuttiGpuBench *bench = worker->bench;
  const TuttiJob *job = bench->job;
  TuttiGpuWork *work = &worker->work;
  gboolean is_lowered;
  int sibling, rank;

  tutti_shape_locate (job->request.shape, worker->device, &sibling, &rank);
  if (!did (worker, bench->runtime.SetDevice (worker->gpu), "use the GPU") ||
      (worker->stream == NULL &&
       !did (worker, bench->runtime.StreamCreate (&worker->stream), "make a stream")) ||
      (bench->ids != NULL && !connect_team (worker, sibling, rank)))
    return FALSE;

  const TuttiRecipe *recipe = job->recipes[sibling];
  const TuttiSelector selector = { NULL, recipe->choice, recipe->limits };
  *work = (TuttiGpuWork){ tutti_gpu_communicator_new (worker->comm, job->teams[sibling], &selector,
                                                      bench->timeout, &worker->error),
                          tutti_calls_get (job->calls, rank), .stream = worker->stream };
  if (work->communicator == NULL ||
      !tutti_gpu_is_lowered (work->communicator, &work->call, &is_lowered, &worker->error))
    return FALSE;
  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++)
    if (!did (worker,
              bench->runtime.Malloc (&worker->mirrors[buffer],
                                     MAX (tutti_checked_own_bytes (&work->call, buffer), 1)),
              "allocate a buffer"))
      return FALSE;
  work->input = on_device (worker, TUTTI_INPUT);
  work->output = on_device (worker, TUTTI_OUTPUT);
  worker->checked = tutti_checked_new (job->calls, rank, 0, FALSE, &worker->error);
  return worker->checked != NULL;
}

gboolean
tutti_gpu_worker_run (TuttiGpuWorker *worker)
{
  const TuttiGpuBench *bench = worker->bench;

  worker->times = g_new0 (double, MAX (bench->warmup, bench->iters));
  worker->wrong = 0;
  return set_up (worker) && check_call (worker, 1) && time_calls (worker, bench->warmup) &&
         time_calls (worker, bench->iters) && check_call (worker, 2);
}

void
tutti_gpu_worker_end_job (TuttiGpuWorker *worker)
{
  const TuttiGpuRuntime *runtime = &worker->bench->runtime;

  runtime->SetDevice (worker->gpu);
  g_clear_pointer (&worker->work.communicator, tutti_gpu_communicator_free);
  for (size_t i = 0; i < G_N_ELEMENTS (worker->mirrors); i++)
    runtime->Free (g_steal_pointer (&worker->mirrors[i]));
  g_clear_pointer (&worker->checked, tutti_checked_free);
  g_clear_pointer (&worker->times, g_free);
  g_clear_error (&worker->error);
}
