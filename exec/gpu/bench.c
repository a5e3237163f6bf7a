#include "exec/gpu/bench.h"

#include "base/core/error.h"
#include "exec/bench/trial.h"
#include "exec/gpu/queue.h"
#include "exec/os/clock.h"

#include <sched.h>
#include <stdatomic.h>

typedef struct {
  const TuttiGpuBench *bench;
  TuttiGpuComms *comms;
  atomic_uint n_arrivals; /* at all meetings so far */
  atomic_bool has_failed;
} Crew;

/* One GPU's thread. The trial's input and output are mirrored in the GPU's memory. */
typedef struct {
  Crew *crew;
  const TuttiGpuRuntime *runtime;
  TuttiCall call;
  TuttiGpuRank rank;
  TuttiTrial *trial;
  void *mirrors[2];
  unsigned n_meetings;
  double *times;
  uint64_t wrong;
  GError *error;
  GThread *thread;
} Hand;

/* Returns: FALSE, with no error of its own, once another thread has failed. */
static gboolean
keep_waiting (Hand *hand, double start, const char *what)
{
  const double timeout = hand->crew->bench->timeout;

  sched_yield ();
  if (atomic_load (&hand->crew->has_failed))
    return FALSE;
  return tutti_now () - start < timeout ||
         tutti_fail (&hand->error, TUTTI_ERROR_TIMEOUT, "%s took more than %g s", what, timeout);
}

static gboolean
meet (Hand *hand)
{
  const unsigned everyone = ++hand->n_meetings * hand->call.n_ranks;
  const double start = tutti_now ();

  atomic_fetch_add (&hand->crew->n_arrivals, 1);
  while ((int) (atomic_load (&hand->crew->n_arrivals) - everyone) < 0)
    if (!keep_waiting (hand, start, "waiting for the other GPUs"))
      return FALSE;
  return TRUE;
}

static gboolean
did (Hand *hand, int code, const char *what)
{
  return tutti_gpu_runtime_check (hand->runtime, code, what, &hand->error);
}

static gboolean
succeeded (TuttiGpuStatus status, GError **error)
{
  return status == TUTTI_GPU_OK ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM, "%s", tutti_gpu_last_error ());
}

/* In place, the inner buffer has no memory of its own. */
static size_t
own_bytes (const Hand *hand, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&hand->call);
  const gboolean is_inner = alias.inner != alias.outer && buffer == alias.inner;

  return is_inner ? 0
                  : tutti_call_extent (&hand->call, buffer) * tutti_dtype_size (hand->call.dtype);
}

static char *
on_device (const Hand *hand, TuttiBuffer buffer)
{
  const TuttiAlias alias = tutti_call_alias (&hand->call);

  if (buffer != alias.inner)
    return hand->mirrors[buffer];
  return (char *) hand->mirrors[alias.outer] + alias.offset * tutti_dtype_size (hand->call.dtype);
}

static gboolean
mirror (Hand *hand, int direction)
{
  const TuttiBuffers *buffers = tutti_trial_buffers (hand->trial);

  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++) {
    void *host = buffer == TUTTI_INPUT ? (void *) buffers->input : buffers->output,
         *device = hand->mirrors[buffer];
    const gboolean up = direction == TUTTI_GPU_TO_DEVICE;
    if (!did (hand,
              hand->runtime->Memcpy (up ? device : host, up ? host : device,
                                     own_bytes (hand, buffer), direction),
              "copy a buffer"))
      return FALSE;
  }
  return did (hand, hand->runtime->DeviceSynchronize (), "copy a buffer");
}

static gboolean
time_call (Hand *hand, double *seconds)
{
  if (!meet (hand))
    return FALSE;

  const double start = tutti_now ();
  int state;
  if (!succeeded (tutti_gpu_queue (hand->rank, &hand->call, on_device (hand, TUTTI_INPUT),
                                   on_device (hand, TUTTI_OUTPUT)),
                  &hand->error))
    return FALSE;
  while ((state = hand->runtime->StreamQuery (hand->rank.stream)) == TUTTI_GPU_NOT_READY)
    if (!succeeded (tutti_gpu_check (hand->rank), &hand->error) ||
        !keep_waiting (hand, start, "the call"))
      return FALSE;
  *seconds = tutti_now () - start;
  return did (hand, state, "complete the call");
}

static gboolean
check_call (Hand *hand, uint64_t seed)
{
  double seconds;

  tutti_trial_arm (hand->trial, seed);
  if (!mirror (hand, TUTTI_GPU_TO_DEVICE) || !time_call (hand, &seconds) ||
      !mirror (hand, TUTTI_GPU_TO_HOST))
    return FALSE;

  const uint64_t wrong = tutti_trial_wrong (hand->trial);
  hand->wrong = MAX (hand->wrong, wrong);
  return TRUE;
}

static gboolean
work (Hand *hand)
{
  const TuttiGpuBench *bench = hand->crew->bench;

  hand->trial =
      tutti_trial_new (bench->calls, hand->call.rank, 0, &tutti_malloc_allocator, &hand->error);
  if (hand->trial == NULL ||
      !did (hand, hand->runtime->SetDevice (hand->call.rank), "use the GPU") ||
      !did (hand, hand->runtime->StreamCreate (&hand->rank.stream), "make a stream"))
    return FALSE;
  for (TuttiBuffer buffer = TUTTI_INPUT; buffer <= TUTTI_OUTPUT; buffer++)
    if (!did (hand,
              hand->runtime->Malloc (&hand->mirrors[buffer], MAX (own_bytes (hand, buffer), 1)),
              "allocate a buffer"))
      return FALSE;
  if (!check_call (hand, 1))
    return FALSE;
  for (int i = -bench->warmup; i < bench->iters; i++)
    if (!time_call (hand, &hand->times[MAX (i, 0)]))
      return FALSE;
  return check_call (hand, 2);
}

static gpointer
run_hand (gpointer data)
{
  Hand *hand = data;

  if (!work (hand))
    atomic_store (&hand->crew->has_failed, TRUE);
  return NULL;
}

static void
clear_hand (Hand *hand)
{
  hand->runtime->SetDevice (hand->call.rank);
  for (int i = 0; i < 2; i++)
    hand->runtime->Free (hand->mirrors[i]);
  if (hand->rank.stream != NULL)
    hand->runtime->StreamDestroy (hand->rank.stream);
  tutti_trial_free (hand->trial);
  g_free (hand->times);
  g_clear_error (&hand->error);
}

static int
compare_times (const void *a, const void *b)
{
  return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

static gboolean
sum_up (const TuttiGpuBench *bench, Hand *hands, double *seconds, uint64_t *wrong, GError **error)
{
  g_autofree double *slowest = g_new0 (double, bench->iters);

  *wrong = 0;
  for (int rank = 0; rank < bench->n_ranks; rank++) {
    if (hands[rank].error != NULL) {
      g_propagate_prefixed_error (error, g_steal_pointer (&hands[rank].error), "GPU %d: ", rank);
      return FALSE;
    }
    *wrong += hands[rank].wrong;
    for (int i = 0; i < bench->iters; i++)
      slowest[i] = MAX (slowest[i], hands[rank].times[i]);
  }
  qsort (slowest, bench->iters, sizeof *slowest, compare_times);
  *seconds = (slowest[(bench->iters - 1) / 2] + slowest[bench->iters / 2]) / 2;
  return TRUE;
}

gboolean
tutti_gpu_bench (const TuttiGpuBench *bench, double *seconds, uint64_t *wrong, GError **error)
{
  g_autofree int *devices = g_new (int, bench->n_ranks);
  g_autofree Hand *hands = g_new0 (Hand, bench->n_ranks);
  Crew crew = { .bench = bench };

  for (int rank = 0; rank < bench->n_ranks; rank++)
    devices[rank] = rank;
  if (!succeeded (tutti_gpu_comms_init (devices, bench->n_ranks, bench->timeout, &crew.comms),
                  error))
    return FALSE;
  for (int rank = 0; rank < bench->n_ranks; rank++) {
    Hand *hand = &hands[rank];
    *hand = (Hand){ &crew,
                    bench->runtime,
                    tutti_calls_get (bench->calls, rank),
                    { crew.comms, rank, NULL },
                    .times = g_new0 (double, bench->iters) };
    GError *refusal = NULL;
    hand->thread = g_thread_try_new ("tutti-gpu", run_hand, hand, &refusal);
    if (hand->thread == NULL) {
      hand->error = refusal;
      atomic_store (&crew.has_failed, TRUE);
    }
  }
  for (int rank = 0; rank < bench->n_ranks; rank++)
    if (hands[rank].thread != NULL)
      g_thread_join (hands[rank].thread);

  const gboolean went_well = sum_up (bench, hands, seconds, wrong, error);
  /* Freeing memory waits for the GPU, which a stuck call would hold for ever. */
  if (!went_well)
    tutti_gpu_comms_destroy (crew.comms, TRUE);
  for (int rank = 0; rank < bench->n_ranks; rank++)
    clear_hand (&hands[rank]);
  return went_well;
}
