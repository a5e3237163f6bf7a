#include "exec/probe/stopwatch.h"

#include "base/core/error.h"
#include "exec/os/clock.h"
#include "exec/runtime/core/cache.h"

#define WORLD_SCRATCH ((uint64_t) 1 << 20)
#define MIN_CAPACITY ((uint64_t) 1 << 20)
#define MAX_CAPACITY ((uint64_t) 64 << 20)

#define FILLING 0x30 /* bytes of a small, normal float */

#define FAILED_SECONDS 1.0
#define BUDGET_SECONDS 0.008
enum { MIN_CALLS = 3, CALLS_FOR_A_MEDIAN = 7, MAX_CALLS = 101, STEADY_TRIES = 5 };
enum { WARMING_TOURS = 2, SWEEP_CALLS = 32 };

/* A call is long from here on. Each then follows a rest, so that all find a shaper's bucket full.
 */
#define LONG_SECONDS 0.015
#define REST_MICROSECONDS 5000
#define NAP_MICROSECONDS 1000

struct TuttiStopwatch {
  TuttiComm *comm;
  TuttiCache *world;
  void *world_scratch;
  uint64_t capacity;
  void *input, *output;
  GError *error;
};

static void
call_world (TuttiStopwatch *watch, TuttiCall call, void *data)
{
  call.rank = tutti_comm_rank (watch->comm);
  call.n_ranks = tutti_comm_size (watch->comm);
  if (watch->error == NULL)
    tutti_cache_run (watch->world, &call, &(TuttiBuffers){ data, data, watch->world_scratch },
                     &watch->error);
}

static void
barrier (TuttiStopwatch *watch)
{
  call_world (watch, (TuttiCall){ .op = TUTTI_BARRIER }, NULL);
}

static void
take_largest (TuttiStopwatch *watch, double *values, int n)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_FP64, .redop = TUTTI_MAX, .in_place = TRUE, .count = n
  };

  call_world (watch, call, values);
  for (int i = 0; watch->error != NULL && i < n; i++)
    values[i] = FAILED_SECONDS;
}

/* Untouched memory would be one shared page of zeros, which never leaves the cache. */
static void *
allocate (uint64_t bytes)
{
  void *memory = g_try_malloc (bytes);

  return memory != NULL ? memset (memory, FILLING, bytes) : NULL;
}

static void
make_buffers (TuttiStopwatch *watch, uint64_t memory)
{
  double negated = -(double) memory;

  take_largest (watch, &negated, 1);
  watch->capacity = MAX_CAPACITY;
  while (watch->capacity > MIN_CAPACITY && 2 * (double) watch->capacity > -negated)
    watch->capacity /= 2;
  watch->input = allocate (watch->capacity);
  watch->output = allocate (watch->capacity);
  if (watch->error == NULL && (watch->input == NULL || watch->output == NULL))
    g_set_error (&watch->error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM,
                 "there is no memory for two buffers of %d MiB", (int) (watch->capacity >> 20));
}

TuttiStopwatch *
tutti_stopwatch_new (TuttiEngine *engine, const TuttiTeam *team, double timeout, uint64_t memory,
                     GError **error)
{
  TuttiComm *comm = tutti_comm_new (engine, 0, NULL, 0, timeout, error);

  if (comm == NULL)
    return NULL;

  g_autoptr (TuttiStopwatch) watch = g_new0 (TuttiStopwatch, 1);
  watch->comm = comm;
  watch->world =
      tutti_cache_new (comm, team, (TuttiLimits){ .buffer_bytes = WORLD_SCRATCH }, NULL, NULL);
  watch->world_scratch = g_malloc (WORLD_SCRATCH);
  make_buffers (watch, memory);
  return tutti_stopwatch_check (watch, error) ? g_steal_pointer (&watch) : NULL;
}

void
tutti_stopwatch_free (TuttiStopwatch *watch)
{
  if (watch == NULL)
    return;
  tutti_cache_free (watch->world);
  tutti_comm_free (watch->comm);
  g_free (watch->world_scratch);
  g_free (watch->input);
  g_free (watch->output);
  g_clear_error (&watch->error);
  g_free (watch);
}

gboolean
tutti_stopwatch_check (TuttiStopwatch *watch, GError **error)
{
  barrier (watch);
  if (watch->error == NULL)
    return TRUE;
  tutti_comm_abort (watch->comm, watch->error);
  g_propagate_error (error, g_error_copy (watch->error));
  return FALSE;
}

uint64_t
tutti_stopwatch_capacity (const TuttiStopwatch *watch)
{
  return watch->capacity;
}

static TuttiTask *
task_of (const TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  const int rank = tutti_comm_rank (watch->comm), n_ranks = tutti_comm_size (watch->comm);

  g_assert (tutti_traffic_extent (traffic) <= watch->capacity);
  return tutti_task_new (watch->comm, tutti_traffic_schedule (traffic, rank, n_ranks), 0);
}

static gboolean
start (TuttiStopwatch *watch, TuttiTask *task)
{
  return watch->error == NULL &&
         tutti_task_start (task, &(TuttiBuffers){ watch->input, watch->output, NULL },
                           &watch->error);
}

/* Returns: this rank's time. */
static double
time_call (TuttiStopwatch *watch, TuttiTask *task)
{
  barrier (watch);

  const double began = tutti_now ();
  if (start (watch, task))
    tutti_task_wait (task, &watch->error);
  return tutti_now () - began;
}

static double
time_slowest (TuttiStopwatch *watch, TuttiTask *task)
{
  double seconds = time_call (watch, task);

  take_largest (watch, &seconds, 1);
  return seconds;
}

double
tutti_stopwatch_once (TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  g_autoptr (TuttiTask) task = task_of (watch, traffic);

  return time_slowest (watch, task);
}

const TuttiTransport *
tutti_stopwatch_transport (TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  g_autoptr (TuttiTask) task = task_of (watch, traffic);
  double last = 0;

  time_call (watch, task);
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (tutti_task_transports (task) >> i & 1)
      last = i;
  take_largest (watch, &last, 1);
  return tutti_transports[watch->error == NULL ? (int) last : 0];
}

static int
compare_times (const void *a, const void *b)
{
  const double left = *(const double *) a, right = *(const double *) b;
  return (left > right) - (left < right);
}

void
tutti_sort_times (double *times, int n)
{
  qsort (times, n, sizeof *times, compare_times);
}

void
tutti_stopwatch_gather (TuttiStopwatch *watch, double value, double *by_rank)
{
  memset (by_rank, 0, tutti_comm_size (watch->comm) * sizeof *by_rank);
  by_rank[tutti_comm_rank (watch->comm)] = value;
  take_largest (watch, by_rank, tutti_comm_size (watch->comm));
}

double
tutti_stopwatch_time (TuttiStopwatch *watch, const TuttiTraffic *traffic, double *by_rank)
{
  g_autoptr (TuttiTask) task = task_of (watch, traffic);
  double times[MAX_CALLS] = { 0 }, own_best = G_MAXDOUBLE, pilot = time_slowest (watch, task);

  /* The first call builds the schedule and finds the caches cold. */
  if (pilot < LONG_SECONDS)
    pilot = time_slowest (watch, task);

  const int n = (int) CLAMP (BUDGET_SECONDS / pilot, MIN_CALLS, MAX_CALLS);
  for (int i = 0; i < n; i++) {
    if (pilot >= LONG_SECONDS) {
      barrier (watch);
      g_usleep (REST_MICROSECONDS);
    }
    times[i] = time_call (watch, task);
    own_best = MIN (own_best, times[i]);
  }
  if (by_rank != NULL)
    tutti_stopwatch_gather (watch, own_best, by_rank);
  take_largest (watch, times, n);
  tutti_sort_times (times, n);
  return times[n >= CALLS_FOR_A_MEDIAN ? n / 2 : 0];
}

double
tutti_stopwatch_steady (TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  double best = G_MAXDOUBLE;

  for (int i = 0; i < STEADY_TRIES; i++) {
    const double seconds = tutti_stopwatch_time (watch, traffic, NULL);
    best = MIN (best, seconds);
  }
  return best;
}

double
tutti_stopwatch_sweep (TuttiStopwatch *watch, TuttiTraffic traffic)
{
  g_autoptr (GPtrArray) tasks = g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_task_free);
  double times[SWEEP_CALLS];

  for (traffic.offset = 0; traffic.offset < traffic.span; traffic.offset += traffic.bytes)
    g_ptr_array_add (tasks, task_of (watch, &traffic));
  for (guint i = 0; i < WARMING_TOURS * tasks->len; i++)
    time_call (watch, tasks->pdata[i % tasks->len]);
  for (guint i = 0; i < SWEEP_CALLS; i++)
    times[i] = time_call (watch, tasks->pdata[i % tasks->len]);
  take_largest (watch, times, SWEEP_CALLS);
  tutti_sort_times (times, SWEEP_CALLS);
  return times[SWEEP_CALLS / 2];
}

static double
processor_seconds (void)
{
  struct timespec used;

  clock_gettime (CLOCK_THREAD_CPUTIME_ID, &used);
  return (double) used.tv_sec + (double) used.tv_nsec * 1e-9;
}

/* A waiting engine spins, so here it is driven between naps instead. */
double
tutti_stopwatch_cpu_time (TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  g_autoptr (TuttiTask) task = task_of (watch, traffic);

  barrier (watch);

  double seconds = -processor_seconds ();
  if (start (watch, task)) {
    while (!tutti_task_test (task)) {
      seconds += processor_seconds ();
      g_usleep (NAP_MICROSECONDS);
      seconds -= processor_seconds ();
    }
    tutti_task_wait (task, &watch->error);
  }
  seconds += processor_seconds ();
  take_largest (watch, &seconds, 1);
  return seconds;
}
