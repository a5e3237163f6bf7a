#include "base/core/error.h"
#include "cli/commands/run/run.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "exec/os/clock.h"
#include "exec/runtime/core/cache.h"

#include <stdlib.h>

/* By default a case is timed for about this long, within the limits on its iterations. */
#define TARGET_SECONDS 0.1
#define MIN_ITERS 5
#define MAX_ITERS 10000
#define SLOW_CALL_SECONDS 1.0 /* from here on, three iterations do */

/* Of the communicator that keeps all ranks in step and gathers their figures. */
#define WORLD_SCRATCH ((uint64_t) 1 << 20)

typedef struct {
  TuttiEngine *engine;
  const TuttiRunSettings *settings;
  TuttiCache *world;
  void *world_scratch;
} Rank;

/* One case on one rank. */
typedef struct {
  const Rank *rank;
  TuttiCache *cache;
  TuttiCall call;
  TuttiCheckedBuffers *checked;
  int n_calls;
  uint64_t wrong; /* of the worse of the checked calls */
} Bench;

/* What the ranks add up. */
typedef struct {
  uint64_t wrong, hash;
  uint64_t users[8]; /* of each transport */
} Totals;

static gboolean
call_world (const Rank *rank, TuttiCall call, void *data, GError **error)
{
  call.rank = tutti_engine_rank (rank->engine);
  call.n_ranks = tutti_engine_size (rank->engine);
  return tutti_cache_run (rank->world, &call, &(TuttiBuffers){ data, data, rank->world_scratch },
                          error);
}

static gboolean
combine (const Rank *rank, TuttiDtype dtype, TuttiRedop redop, void *data, uint64_t count,
         GError **error)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = dtype, .redop = redop, .in_place = TRUE, .count = count
  };

  return call_world (rank, call, data, error);
}

static gboolean
barrier (const Rank *rank, GError **error)
{
  return call_world (rank, (TuttiCall){ .op = TUTTI_BARRIER }, NULL, error);
}

/* The first and the last call are checked, each on fresh inputs. The check waits for the slowest
 * rank, so that it takes no processor from a call that is being timed. */
static gboolean
time_call (Bench *bench, gboolean is_last, double *seconds, GError **error)
{
  const gboolean checked = bench->n_calls++ == 0 || is_last;
  const TuttiBuffers *buffers = tutti_checked_get (bench->checked);

  if (checked)
    tutti_checked_arm (bench->checked, bench->n_calls);
  if (!barrier (bench->rank, error))
    return FALSE;

  const double start = tutti_now ();
  if (!tutti_cache_run (bench->cache, &bench->call, buffers, error))
    return FALSE;
  *seconds = tutti_now () - start;
  if (!checked)
    return TRUE;
  if (!barrier (bench->rank, error))
    return FALSE;

  const uint64_t wrong = tutti_checked_wrong (bench->checked);
  bench->wrong = MAX (bench->wrong, wrong);
  return TRUE;
}

static int
compare_times (const void *a, const void *b)
{
  const double left = *(const double *) a, right = *(const double *) b;
  return (left > right) - (left < right);
}

/* Returns: (transfer full): the slowest rank's time in each of @n calls, sorted. */
static double *
time_calls (Bench *bench, int n, gboolean are_last, GError **error)
{
  g_autofree double *times = g_new0 (double, n + 1);

  for (int i = 0; i < n; i++)
    if (!time_call (bench, are_last && i == n - 1, &times[i], error))
      return NULL;
  if (!combine (bench->rank, TUTTI_FP64, TUTTI_MAX, times, n, error))
    return NULL;
  qsort (times, n, sizeof *times, compare_times);
  return g_steal_pointer (&times);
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
measure (Bench *bench, const TuttiJob *job, int *iters, double *median, GError **error)
{
  const TuttiRunSettings *settings = bench->rank->settings;
  const int warmup = settings->warmup >= 0 ? settings->warmup : default_warmup (job);
  g_autofree double *pilots = time_calls (bench, warmup, FALSE, error);

  if (pilots == NULL)
    return FALSE;
  *iters = settings->iters >= 0 ? settings->iters : default_iters (pilots[0]);

  g_autofree double *times = time_calls (bench, *iters, TRUE, error);
  if (times == NULL)
    return FALSE;
  *median = (times[(*iters - 1) / 2] + times[*iters / 2]) / 2;
  return TRUE;
}

static gboolean
add_up (Bench *bench, Totals *totals, GError **error)
{
  TuttiPrepared *prepared = tutti_cache_acquire (bench->cache, &bench->call, error);

  if (prepared == NULL)
    return FALSE;
  *totals = (Totals){ .wrong = bench->wrong, .hash = tutti_task_hash (prepared->task) };
  for (int i = 0; tutti_transports[i] != NULL; i++)
    totals->users[i] = tutti_task_transports (prepared->task) >> i & 1;
  tutti_cache_release (bench->cache, prepared);
  if (!combine (bench->rank, TUTTI_UINT64, TUTTI_SUM, totals, sizeof *totals / sizeof (uint64_t),
                error))
    return FALSE;
  /* The sum comes through the engine under test, so it must not be able to hide a fault. */
  totals->wrong = MAX (totals->wrong, bench->wrong);
  return TRUE;
}

static void
add_row (TuttiTable *table, const TuttiJob *job, const Totals *totals, int iters, double seconds)
{
  g_autoptr (GString) transports = g_string_new (NULL);

  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (totals->users[i] > 0)
      g_string_append_printf (transports, "%s%s", transports->len > 0 ? "+" : "",
                              tutti_transports[i]->name);
  tutti_results_begin (table, job);
  tutti_results_time (table, job, seconds);
  tutti_table_text (table, "transport", "transport",
                    transports->len > 0 ? transports->str : "none");
  tutti_table_integer (table, "iters", NULL, iters);
  tutti_table_integer (table, "wrong", "wrong", totals->wrong);
  tutti_results_end (table, job, totals->hash);
}

static gboolean
choose_as_job (void *data, const TuttiCall *call G_GNUC_UNUSED, TuttiChoice *choice,
               GError **error G_GNUC_UNUSED)
{
  *choice = ((const TuttiRecipe *) data)->choice;
  return TRUE;
}

/* Adds the case's wrong elements to @wrong. */
static gboolean
run_job (const Rank *rank, const TuttiJob *job, uint64_t comm_id, TuttiTable *table,
         uint64_t *wrong, GError **error)
{
  int sibling, team_rank, iters = 0;
  double seconds = 0;
  Totals totals;

  tutti_shape_locate (job->request.shape, tutti_engine_rank (rank->engine), &sibling, &team_rank);
  const TuttiTeam *team = job->teams[sibling];
  TuttiRecipe *recipe = job->recipes[sibling];
  g_autoptr (TuttiComm) comm = tutti_comm_new (rank->engine, comm_id, team->devices, team->size,
                                               rank->settings->ranks.timeout, error);
  if (comm == NULL)
    return FALSE;

  g_autoptr (TuttiCache) cache =
      tutti_cache_new (comm, team, recipe->limits, choose_as_job, recipe);
  g_autoptr (TuttiCheckedBuffers) checked = tutti_checked_new (
      job->calls, team_rank, recipe->scratch_bytes, rank->settings->allocator, error);
  Bench bench = { .rank = rank,
                  .cache = cache,
                  .call = tutti_calls_get (job->calls, team_rank),
                  .checked = checked };
  if (checked == NULL || !measure (&bench, job, &iters, &seconds, error) ||
      !add_up (&bench, &totals, error))
    return FALSE;
  add_row (table, job, &totals, iters, seconds);
  *wrong += totals.wrong;
  return TRUE;
}

static gboolean
run_cases (const Rank *rank, const TuttiStudy *study, GError **error)
{
  const gboolean prints = tutti_engine_rank (rank->engine) == 0;
  g_autoptr (TuttiTable) table = tutti_results_new ();
  uint64_t wrong = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    if (prints)
      tutti_study_progress (study, i, 0);
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    if (job == NULL || !run_job (rank, job, i + 1, table, &wrong, error))
      return FALSE;
  }
  /* No rank may end the job before the results are out. */
  if ((prints && !(tutti_table_print (table, rank->settings->format, error) &&
                   tutti_console_flush (error))) ||
      !barrier (rank, error))
    return FALSE;
  return wrong == 0 ||
         tutti_fail (error, TUTTI_ERROR_FAULTY, "%" G_GUINT64_FORMAT " elements are wrong", wrong);
}

gboolean
tutti_run_rank (TuttiEngine *engine, const TuttiStudy *study, const TuttiRunSettings *settings,
                GError **error)
{
  const TuttiShape everyone = { tutti_engine_size (engine), 1 };
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (study->cluster, everyone, 0);
  g_autoptr (TuttiComm) comm = tutti_comm_new (engine, 0, NULL, 0, settings->ranks.timeout, error);
  g_autoptr (GError) failure = NULL;

  if (comm == NULL)
    return FALSE;

  g_autoptr (TuttiCache) world =
      tutti_cache_new (comm, team, (TuttiLimits){ .buffer_bytes = WORLD_SCRATCH }, NULL, NULL);
  g_autofree void *scratch = g_malloc (WORLD_SCRATCH);
  if (run_cases (&(Rank){ engine, settings, world, scratch }, study, &failure))
    return TRUE;
  tutti_progress_end ();
  tutti_comm_abort (comm, failure);
  g_propagate_error (error, g_steal_pointer (&failure));
  return FALSE;
}
