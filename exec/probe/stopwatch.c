#include "exec/probe/stopwatch.h"

#include "base/core/error.h"
#include "exec/runtime/core/peers.h"

#include <time.h>

#define MIN_CAPACITY ((uint64_t) 1 << 20)
#define MAX_CAPACITY ((uint64_t) 64 << 20)

#define FILLING 0x30 /* bytes of a small, normal float */

#define FAILED_SECONDS 1.0
#define BUDGET_SECONDS 0.008
enum { MIN_CALLS = 3, CALLS_FOR_A_MEDIAN = 7, MAX_CALLS = 101, STEADY_TRIES = 5 };
enum { WARMING_SWEEPS = 2, SWEEP_CALLS = 32 };

/* A call is long from here on. Each then follows a rest, so that all find a shaper's bucket full.
 */
#define LONG_SECONDS 0.015
#define REST_MICROSECONDS 5000
#define NAP_MICROSECONDS 1000

struct TuttiStopwatch {
  TuttiPeers *peers;
  uint64_t capacity;
  void *input, *output;
  GError *error;
};

static void
barrier (TuttiStopwatch *watch)
{
  if (watch->error == NULL)
    tutti_peers_barrier (watch->peers, &watch->error);
}

static void
take_largest (TuttiStopwatch *watch, double *values, int n)
{
  if (watch->error == NULL)
    tutti_peers_max (watch->peers, values, n, &watch->error);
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
  TuttiPeers *peers = tutti_peers_new (engine, team, 0, timeout, error);

  if (peers == NULL)
    return NULL;

  g_autoptr (TuttiStopwatch) watch = g_new0 (TuttiStopwatch, 1);
  watch->peers = peers;
  make_buffers (watch, memory);
  return tutti_stopwatch_check (watch, error) ? g_steal_pointer (&watch) : NULL;
}

void
tutti_stopwatch_free (TuttiStopwatch *watch)
{
  tutti_peers_free (watch->peers);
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
  tutti_comm_abort (watch->peers->comm, watch->error);
  return tutti_propagate (error, g_error_copy (watch->error));
}

uint64_t
tutti_stopwatch_capacity (const TuttiStopwatch *watch)
{
  return watch->capacity;
}

static TuttiTask *
task_of (const TuttiStopwatch *watch, const TuttiTraffic *traffic)
{
  const int rank = tutti_comm_rank (watch->peers->comm),
            n_ranks = tutti_comm_size (watch->peers->comm);

  g_assert (tutti_traffic_extent (traffic) <= watch->capacity);
  return tutti_task_new (watch->peers->comm, tutti_traffic_schedule (traffic, rank, n_ranks), 0);
}

static gboolean
start (TuttiStopwatch *watch, TuttiTask *task)
{
  return watch->error == NULL &&
         tutti_task_start (task, &(TuttiBuffers){ watch->input, watch->output, NULL },
                           &watch->error);
}

/* Calls that take the tasks in turn. */
typedef struct {
  TuttiStopwatch *watch;
  TuttiTask **tasks;
  guint n_tasks;
  gboolean rests;
} Series;

static gboolean
before_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  const Series *series = data;

  if (series->rests) {
    barrier (series->watch);
    g_usleep (REST_MICROSECONDS);
  }
  barrier (series->watch);
  return *error == NULL;
}

static gboolean
make_call (void *data, int index, GError **error)
{
  const Series *series = data;
  TuttiTask *task = series->tasks[index % series->n_tasks];

  return start (series->watch, task) && tutti_task_wait (task, error);
}

static void
time_series (Series series, double *times, int n)
{
  tutti_time_calls (&(TuttiTimedCall){ before_call, make_call, NULL }, &series, times, n,
                    &series.watch->error);
}

static double
time_slowest (TuttiStopwatch *watch, TuttiTask *task)
{
  double seconds = 0;

  time_series ((Series){ watch, &task, 1, FALSE }, &seconds, 1);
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

  time_slowest (watch, task);
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (tutti_task_transports (task) >> i & 1)
      last = i;
  take_largest (watch, &last, 1);
  return tutti_transports[watch->error == NULL ? (int) last : 0];
}

void
tutti_stopwatch_gather (TuttiStopwatch *watch, double value, double *by_rank)
{
  memset (by_rank, 0, tutti_comm_size (watch->peers->comm) * sizeof *by_rank);
  by_rank[tutti_comm_rank (watch->peers->comm)] = value;
  take_largest (watch, by_rank, tutti_comm_size (watch->peers->comm));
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
  time_series ((Series){ watch, &task, 1, pilot >= LONG_SECONDS }, times, n);
  for (int i = 0; i < n; i++)
    own_best = MIN (own_best, times[i]);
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
  double times[SWEEP_CALLS] = { 0 };

  for (traffic.offset = 0; traffic.offset < traffic.span; traffic.offset += traffic.bytes)
    g_ptr_array_add (tasks, task_of (watch, &traffic));

  const Series series = { watch, (TuttiTask **) tasks->pdata, tasks->len, FALSE };
  g_autofree double *warming = g_new (double, tasks->len);
  for (int i = 0; i < WARMING_SWEEPS; i++)
    time_series (series, warming, (int) tasks->len);
  time_series (series, times, SWEEP_CALLS);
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
