#include "exec/bench/measure.h"

#include "exec/bench/timing.h"

/* By default a case is timed for about this long, within the limits on its iterations. */
#define TARGET_SECONDS 0.1
#define MIN_ITERS 5
#define MAX_ITERS 10000
#define SLOW_CALL_SECONDS 1.0 /* from here on, three iterations do */

/* One case on one rank. */
typedef struct {
  TuttiPeers *peers;
  TuttiCache *cache;
  TuttiCall call;
  TuttiCheckedBuffers *checked;
  int n_calls, last_call; /* counted from 1, with the warm-up */
  uint64_t wrong;         /* of the worse of the checked calls */
} Case;

/* The first and the last call are checked, each on fresh inputs. */
static gboolean
is_checked (const Case *own)
{
  return own->n_calls == 1 || own->n_calls == own->last_call;
}

static gboolean
before_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  Case *own = data;

  own->n_calls++;
  if (is_checked (own))
    tutti_checked_arm (own->checked, own->n_calls);
  return tutti_peers_barrier (own->peers, error);
}

static gboolean
make_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  Case *own = data;

  return tutti_cache_run (own->cache, &own->call, tutti_checked_get (own->checked), error);
}

/* The check waits for the slowest rank, so that it takes no processor from a timed call. */
static gboolean
after_call (void *data, int index G_GNUC_UNUSED, GError **error)
{
  Case *own = data;

  if (!is_checked (own))
    return TRUE;
  if (!tutti_peers_barrier (own->peers, error))
    return FALSE;

  const uint64_t wrong = tutti_checked_wrong (own->checked);
  own->wrong = MAX (own->wrong, wrong);
  return TRUE;
}

/* Gives the fastest and the median of @n calls, each as slow as its slowest rank; 0 without any. */
static gboolean
time_calls (Case *own, int n, double *best, double *median, GError **error)
{
  static const TuttiTimedCall timed = { before_call, make_call, after_call };
  g_autofree double *times = g_new0 (double, n + 1);

  if (!tutti_time_calls (&timed, own, times, n, error) ||
      !tutti_peers_max (own->peers, times, n, error))
    return FALSE;
  *median = tutti_median_time (times, MAX (n, 1));
  *best = times[0];
  return TRUE;
}

static int
default_warmup (const TuttiJob *job)
{
  const double bytes = (double) job->request.bytes * tutti_cluster_size (job->cluster);

  return (int) CLAMP (16e6 / (bytes + 1), 2, 10);
}

/* @pilot is the fastest warm-up call, or 0. */
static int
default_iters (double pilot)
{
  if (pilot == 0)
    return MIN_ITERS;
  return pilot > SLOW_CALL_SECONDS ? 3
                                   : (int) CLAMP (TARGET_SECONDS / pilot / 2, MIN_ITERS, MAX_ITERS);
}

static gboolean
add_up (Case *own, TuttiBenchResult *result, GError **error)
{
  const TuttiCall sum = { .op = TUTTI_ALLREDUCE,
                          .dtype = TUTTI_UINT64,
                          .redop = TUTTI_SUM,
                          .in_place = TRUE,
                          .count = sizeof result->totals / sizeof (uint64_t) };
  TuttiPrepared *prepared = tutti_cache_acquire (own->cache, &own->call, error);

  if (prepared == NULL)
    return FALSE;
  result->totals.wrong = own->wrong;
  result->totals.hash = tutti_task_hash (prepared->task);
  for (int i = 0; tutti_transports[i] != NULL; i++)
    result->totals.users[i] = tutti_task_transports (prepared->task) >> i & 1;
  tutti_cache_release (own->cache, prepared);
  if (!tutti_peers_run (own->peers, sum, &result->totals, &result->totals, error))
    return FALSE;
  /* The sum comes through the engine under test, so it must not be able to hide a fault. */
  result->totals.wrong = MAX (result->totals.wrong, own->wrong);
  return TRUE;
}

static gboolean
choose_as_job (void *data, const TuttiCall *call G_GNUC_UNUSED, TuttiChoice *choice,
               GError **error G_GNUC_UNUSED)
{
  *choice = ((const TuttiRecipe *) data)->choice;
  return TRUE;
}

gboolean
tutti_bench_measure (const TuttiBench *bench, const TuttiJob *job, uint64_t comm_id,
                     TuttiBenchResult *result, GError **error)
{
  const int warmup = bench->warmup >= 0 ? bench->warmup : default_warmup (job);
  int sibling, rank;
  double best;

  *result = (TuttiBenchResult){ 0 };
  tutti_shape_locate (job->request.shape, tutti_engine_rank (bench->engine), &sibling, &rank);
  const TuttiTeam *team = job->teams[sibling];
  TuttiRecipe *recipe = job->recipes[sibling];
  g_autoptr (TuttiComm) comm =
      tutti_comm_new (bench->engine, comm_id, team->devices, team->size, bench->timeout, error);
  if (comm == NULL)
    return FALSE;

  g_autoptr (TuttiCache) cache =
      tutti_cache_new (comm, team, recipe->limits, choose_as_job, recipe);
  g_autoptr (TuttiCheckedBuffers) checked =
      tutti_checked_new (job->calls, rank, recipe->scratch_bytes, bench->is_shared, error);
  Case own = { bench->peers, cache, tutti_calls_get (job->calls, rank), .checked = checked };
  if (checked == NULL || !time_calls (&own, warmup, &best, &result->seconds, error))
    return FALSE;
  result->iters = bench->iters >= 0 ? bench->iters : default_iters (best);
  own.last_call = warmup + result->iters;
  return time_calls (&own, result->iters, &best, &result->seconds, error) &&
         add_up (&own, result, error);
}
