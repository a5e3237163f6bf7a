/* NCCL loads a tuner plug-in once for a process, but tutti's reads TUTTI_PLAN for each
 * communicator. So the library's own times come from communicators that were made without that
 * variable, and the forced ones from communicators that were made with it. */
#include "exec/bench/timing.h"
#include "algos/export/nccl-tuning.h"
#include "base/core/settings.h"
#include "cli/commands/shared/libraries.h"
#include "cli/commands/validate/validate.h"
#include "cli/output/console.h"

#include <link.h>
#include <string.h>

#define TUNER_FILE "libnccl-tuner-tutti.so"

enum { WARMUP = 3 };

gboolean
tutti_validate_ask_for_tuner (const TuttiPlan *plan)
{
  const char *named = tutti_setting ("NCCL_TUNER_PLUGIN");
  gboolean is_needed = FALSE;

  /* The variable exists from now on, so that changing it never moves the environment under the
   * library's threads. */
  g_setenv ("TUTTI_PLAN", "", TRUE);
  for (guint i = 0; i < plan->entries->len; i++)
    is_needed |= tutti_nccl_entry_forces (tutti_plan_entry (plan, i));
  if (named != NULL)
    return g_str_equal (named, "tutti") || g_str_has_suffix (named, TUNER_FILE);

  g_autofree char *path = is_needed ? tutti_find_own_library (TUNER_FILE) : NULL;
  return path != NULL && g_setenv ("NCCL_TUNER_PLUGIN", path, TRUE);
}

static int
is_tuner (struct dl_phdr_info *object, size_t size G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
  return g_str_has_suffix (object->dlpi_name, TUNER_FILE);
}

/* The comparisons of one shape. */
typedef struct {
  TuttiGpuBench *bench;
  const TuttiStudy *study;
  const TuttiValidateSettings *settings;
  TuttiComparison *first, *end;
  double *times; /* for each of them, for each side, each repeat's */
} Series;

static double *
times_of (const Series *series, const TuttiComparison *comparison, int side)
{
  return series->times +
         ((comparison - series->first) * TUTTI_N_SIDES + side) * series->settings->repeats;
}

static gboolean
measure (const Series *series, TuttiComparison *comparison, int side, int repeat, GError **error)
{
  const TuttiJob *job = comparison->jobs[side];
  g_autofree char *what = tutti_study_describe (series->study, &job->request);
  TuttiBenchResult result;

  if (tutti_gpu_bench_has_first_rank (series->bench))
    tutti_progress ((double) repeat / series->settings->repeats, what);
  if (!tutti_gpu_bench_measure (series->bench, job, WARMUP, series->settings->iters, &result,
                                error)) {
    g_prefix_error (error, "%s: ", what);
    return FALSE;
  }
  times_of (series, comparison, side)[repeat] = result.seconds;
  comparison->wrong = MAX (comparison->wrong, result.totals.wrong);
  return TRUE;
}

static void
give_tuner (const Series *series, const char *plan_path)
{
  g_setenv ("TUTTI_PLAN", plan_path, TRUE);
  tutti_gpu_bench_reconnect (series->bench);
}

/* NCCL goes on without a plug-in that it cannot use, and ranks that choose differently hang. */
static gboolean
measure_forced (const Series *series, int repeat, GError **error)
{
  double lacks_tuner = !series->settings->has_tuner || dl_iterate_phdr (is_tuner, NULL) == 0;
  gboolean is_given = FALSE;

  if (!tutti_gpu_bench_max (series->bench, &lacks_tuner, error))
    return FALSE;
  for (TuttiComparison *each = series->first; each < series->end && lacks_tuner == 0; each++) {
    if (!each->needs_tuner)
      continue;
    if (!is_given)
      give_tuner (series, series->study->plan_path);
    is_given = TRUE;
    if (!measure (series, each, TUTTI_PLAN_SIDE, repeat, error))
      return FALSE;
  }
  if (is_given)
    give_tuner (series, "");
  return TRUE;
}

/* The two sides take turns to go first. */
static gboolean
measure_once (const Series *series, int repeat, GError **error)
{
  for (TuttiComparison *each = series->first; each < series->end; each++)
    for (int i = 0; i < TUTTI_N_SIDES; i++) {
      const int side = (i + repeat) % TUTTI_N_SIDES;
      if (!(side == TUTTI_PLAN_SIDE && each->needs_tuner) &&
          !measure (series, each, side, repeat, error))
        return FALSE;
    }
  return measure_forced (series, repeat, error);
}

static gboolean
measure_series (Series series, GError **error)
{
  const int n = series.settings->repeats;
  const size_t n_times = (series.end - series.first) * TUTTI_N_SIDES * n;
  g_autofree double *all_times = series.times = g_new (double, n_times);

  for (size_t i = 0; i < n_times; i++)
    all_times[i] = NAN;
  for (int repeat = 0; repeat < n; repeat++)
    if (!measure_once (&series, repeat, error))
      return FALSE;
  for (TuttiComparison *each = series.first; each < series.end; each++)
    for (int side = 0; side < TUTTI_N_SIDES; side++) {
      double *times = times_of (&series, each, side);
      each->measured[side] = isnan (times[0]) ? NAN : tutti_median_time (times, n);
      each->noise = fmax (each->noise, times[n - 1] - times[0]);
    }
  return TRUE;
}

gboolean
tutti_validate_measure (TuttiGpuBench *bench, const TuttiStudy *study,
                        const TuttiValidateSettings *settings, GArray *comparisons, GError **error)
{
  TuttiComparison *all = (TuttiComparison *) comparisons->data;
  gboolean went_well = TRUE;

  for (guint first = 0, end = 0; first < comparisons->len && went_well; first = end) {
    const TuttiShape shape = all[first].jobs[0]->request.shape;
    while (end < comparisons->len &&
           memcmp (&all[end].jobs[0]->request.shape, &shape, sizeof shape) == 0)
      end++;
    went_well =
        measure_series ((Series){ bench, study, settings, all + first, all + end, NULL }, error);
  }
  tutti_progress_end ();
  return went_well;
}
