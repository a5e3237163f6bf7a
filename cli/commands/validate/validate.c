#include "cli/commands/validate/validate.h"

#include "algos/export/nccl-tuning.h"
#include "base/core/error.h"
#include "base/text/units.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/files.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/results.h"

#include <inttypes.h>

enum { MIN_REPEATS = 3, DEFAULT_REPEATS = 5, MAX_REPEATS = 1000 };
enum { DEFAULT_ITERS = 20, MAX_ITERS = 1000000 };

typedef enum { WON, TIED, LOST, NOT_CHECKED, WRONG } Verdict;

static const char *const verdict_names[] = { "won", "tied", "lost", "not checked", "wrong" };

typedef struct {
  const TuttiStudy *study;
  GArray *comparisons; /* of TuttiComparison */
} Outcome;

static void
clear_comparison (void *data)
{
  TuttiComparison *comparison = data;

  for (int side = 0; side < TUTTI_N_SIDES; side++)
    g_clear_pointer (&comparison->jobs[side], tutti_job_free);
}

/* Adds nothing where a job that follows the plan gets the library's own collective anyway. */
static gboolean
add_comparison (const Outcome *outcome, const TuttiRequest *request, const TuttiPlanPoint *point,
                GError **error)
{
  const TuttiStudy *study = outcome->study;
  const TuttiSelector selector = { study->plan, tutti_choice_open (), study->limits };
  const TuttiChoice library = tutti_choice_vendor (TUTTI_ENGINE_DEFAULT);
  TuttiLimits unordered = study->limits;
  TuttiSelection selection;
  TuttiPrediction prediction;

  if (!tutti_select_for_request (&selector, study->cluster, request, &selection, error))
    return FALSE;

  const gboolean needs_tuner = selection.entry != NULL && tutti_nccl_entry_forces (selection.entry);
  if (selection.use != TUTTI_PLANNED ||
      (tutti_choice_is_vendor (&selection.choice) && !needs_tuner))
    return TRUE;

  unordered.deterministic = FALSE;
  g_autoptr (TuttiJob) planned =
      tutti_job_new (study->cluster, request, &selection.choice, study->limits, error);
  g_autoptr (TuttiJob) baseline =
      planned != NULL ? tutti_job_new (study->cluster, request, &library, unordered, error) : NULL;
  if (baseline == NULL || !tutti_gpu_bench_check (planned, error) ||
      !tutti_gpu_bench_check (baseline, error) ||
      !tutti_simulate (baseline, &(TuttiSimOptions){ .skips_hash = TRUE }, &prediction, error))
    return FALSE;

  const TuttiComparison comparison = { { g_steal_pointer (&baseline), g_steal_pointer (&planned) },
                                       point->bytes,
                                       needs_tuner,
                                       .predicted = { prediction.seconds, point->time_us / 1e6 } };
  g_array_append_val (outcome->comparisons, comparison);
  return TRUE;
}

static gboolean
list_comparisons (const Outcome *outcome, TuttiDtype dtype, GError **error)
{
  const TuttiPlan *plan = outcome->study->plan;

  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    for (guint j = 0; j < entry->points->len; j++) {
      const TuttiPlanPoint *point = &g_array_index (entry->points, TuttiPlanPoint, j);
      const TuttiRequest request = { entry->op,
                                     dtype,
                                     .in_place = entry->op == TUTTI_BROADCAST,
                                     .bytes = point->bytes,
                                     .shape = entry->shape,
                                     .skew = TUTTI_DEFAULT_SKEW };
      if (!add_comparison (outcome, &request, point, error)) {
        g_autofree char *what = tutti_study_describe (outcome->study, &request);
        g_prefix_error (error, "%s: ", what);
        return FALSE;
      }
    }
  }
  return TRUE;
}

static Verdict
judge (const TuttiComparison *comparison)
{
  const double saved =
      comparison->measured[TUTTI_LIBRARY_SIDE] - comparison->measured[TUTTI_PLAN_SIDE];

  return comparison->wrong > 0        ? WRONG
         : isnan (saved)              ? NOT_CHECKED
         : saved > comparison->noise  ? WON
         : -saved > comparison->noise ? LOST
                                      : TIED;
}

/* Where each rank knows only its own size, one entry serves all sizes, and must win at all. */
static gboolean
is_kept (const Outcome *outcome, TuttiShape shape, TuttiOperator op, uint64_t tuned_bytes)
{
  gboolean has_won = FALSE;

  if (outcome->study->plan->deterministic && tutti_operator_reduces (op))
    return TRUE;
  for (guint i = 0; i < outcome->comparisons->len; i++) {
    const TuttiComparison *each = &g_array_index (outcome->comparisons, TuttiComparison, i);
    const TuttiRequest *request = &each->jobs[0]->request;
    if (request->op != op || request->shape.size != shape.size ||
        request->shape.stride != shape.stride ||
        (each->tuned_bytes != tuned_bytes && !tutti_operator_hides_size (op)))
      continue;
    if (judge (each) != WON)
      return FALSE;
    has_won = TRUE;
  }
  return has_won;
}

static void
add_row (TuttiTable *table, const Outcome *outcome, const TuttiComparison *comparison)
{
  const TuttiJob *job = comparison->jobs[TUTTI_PLAN_SIDE];
  const double *predicted = comparison->predicted, *measured = comparison->measured;

  tutti_results_begin (table, job);
  tutti_table_number (table, "predicted_library_us", TUTTI_IF_WIDE ("predicted library (us)"),
                      predicted[TUTTI_LIBRARY_SIDE] * 1e6, 1);
  tutti_table_number (table, "predicted_us", TUTTI_IF_ROOM ("predicted (us)"),
                      predicted[TUTTI_PLAN_SIDE] * 1e6, 1);
  tutti_table_number (table, "predicted_speedup", "predicted (x)",
                      predicted[TUTTI_LIBRARY_SIDE] / predicted[TUTTI_PLAN_SIDE], 2);
  tutti_table_number (table, "library_us", "library (us)", measured[TUTTI_LIBRARY_SIDE] * 1e6, 1);
  tutti_table_number (table, "time_us", "plan (us)", measured[TUTTI_PLAN_SIDE] * 1e6, 1);
  tutti_table_number (table, "noise_us", TUTTI_IF_MORE_ROOM ("noise (us)"), comparison->noise * 1e6,
                      1);
  tutti_table_number (table, "speedup", "gain (x)",
                      measured[TUTTI_LIBRARY_SIDE] / measured[TUTTI_PLAN_SIDE], 2);
  tutti_table_text (table, "verdict", "verdict", verdict_names[judge (comparison)]);
  tutti_table_flag (
      table, "kept", NULL,
      is_kept (outcome, job->request.shape, job->request.op, comparison->tuned_bytes));
  tutti_table_integer (table, "wrong", NULL, comparison->wrong);
}

static void
revise (TuttiPlanEntry *part, void *data)
{
  const Outcome *outcome = data;
  TuttiPlanPoint *point = part->points->len > 0 ? (TuttiPlanPoint *) part->points->data : NULL;

  if ((tutti_choice_is_vendor (&part->choice) && !tutti_nccl_entry_forces (part)) ||
      is_kept (outcome, part->shape, part->op, point != NULL ? point->bytes : UINT64_MAX))
    return;
  part->general = tutti_plan_entry_choice (part, TUTTI_FOR_TUTTI);
  part->choice = tutti_choice_vendor (TUTTI_ENGINE_DEFAULT);
  for (guint i = 0; i < outcome->comparisons->len && point != NULL; i++) {
    const TuttiComparison *each = &g_array_index (outcome->comparisons, TuttiComparison, i);
    const TuttiRequest *request = &each->jobs[0]->request;
    if (tutti_plan_entry_serves (part, request->shape, request->op) &&
        each->tuned_bytes == point->bytes)
      point->time_us = each->predicted[TUTTI_LIBRARY_SIDE] * 1e6;
  }
}

static void
note_gaps (const Outcome *outcome)
{
  const TuttiPlan *plan = outcome->study->plan;
  gboolean lacks_tuner = FALSE;

  for (guint i = 0; i < plan->entries->len; i++) {
    const TuttiPlanEntry *entry = tutti_plan_entry (plan, i);
    g_autofree char *min = tutti_size_format (entry->min_bytes);
    if (entry->points->len == 0 &&
        (!tutti_choice_is_vendor (&entry->choice) || tutti_nccl_entry_forces (entry)))
      tutti_note ("not checked: the entry for %s from %s lists no tuned sizes",
                  tutti_operator_names[entry->op], min);
  }
  for (guint i = 0; i < outcome->comparisons->len; i++)
    lacks_tuner |= judge (&g_array_index (outcome->comparisons, TuttiComparison, i)) == NOT_CHECKED;
  if (lacks_tuner)
    tutti_note ("not checked: the library has not loaded libnccl-tuner-tutti.so on every rank; see "
                "NCCL_TUNER_PLUGIN, and what NCCL_DEBUG=INFO says");
  if (plan->deterministic)
    tutti_note ("the plan is deterministic and the library is not, so all its reductions are kept");
  if (outcome->comparisons->len == 0)
    tutti_note ("the plan has no tuned size that differs from the library's own collective");
}

static gboolean
report (const Outcome *outcome, TuttiFormat format, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_results_new ();

  for (guint i = 0; i < outcome->comparisons->len; i++)
    add_row (table, outcome, &g_array_index (outcome->comparisons, TuttiComparison, i));
  if (!tutti_table_print (table, format, error) || !tutti_console_flush (error))
    return FALSE;
  note_gaps (outcome);
  return TRUE;
}

static gboolean
validate (TuttiGpuBench *bench, TuttiStudy *study, void *data, GError **error)
{
  const TuttiValidateSettings *settings = data;
  const gboolean is_first = tutti_gpu_bench_has_first_rank (bench);
  g_autoptr (GArray) comparisons = g_array_new (FALSE, FALSE, sizeof (TuttiComparison));
  Outcome outcome = { study, comparisons };
  uint64_t wrong = 0;

  g_array_set_clear_func (comparisons, clear_comparison);
  /* Other hosts need not have the folder. */
  if ((is_first && !tutti_option_output ("-o", settings->output, error)) ||
      !list_comparisons (&outcome, settings->dtype, error) ||
      !tutti_validate_measure (bench, study, settings, comparisons, error) ||
      (is_first && !report (&outcome, settings->format, error)))
    return FALSE;
  for (guint i = 0; i < comparisons->len; i++)
    wrong += g_array_index (comparisons, TuttiComparison, i).wrong;
  if (wrong > 0)
    return tutti_fail (error, TUTTI_ERROR_FAULTY,
                       "%" PRIu64 " elements are wrong, so no plan is written", wrong);
  if (!is_first || settings->output == NULL)
    return TRUE;
  tutti_plan_revise (study->plan, revise, &outcome);
  return tutti_plan_save (study->plan, settings->output, error);
}

static gboolean
run_validate (TuttiOptions *options, GError **error)
{
  TuttiValidateSettings settings = { .repeats = DEFAULT_REPEATS,
                                     .iters = DEFAULT_ITERS,
                                     .format = options->format,
                                     .output = options->output };
  int dtype = TUTTI_FP32;

  if (options->plan == NULL)
    return tutti_refuse (error, "no plan given; use --plan FILE");
  if (!tutti_output_spares ("output", options->output, "plan", options->plan, error) ||
      !tutti_own_int (options, "repeats", MIN_REPEATS, MAX_REPEATS, &settings.repeats, error) ||
      !tutti_own_int (options, "iters", 1, MAX_ITERS, &settings.iters, error) ||
      !tutti_option_name ("--dtype", tutti_option_text (options, "dtype"), tutti_dtype_names,
                          &dtype, error) ||
      !tutti_ranks_read_settings (NULL, tutti_option_text (options, "timeout"), &settings.ranks,
                                  error))
    return FALSE;

  g_autoptr (TuttiPlan) plan = tutti_plan_load (options->plan, error);
  if (plan == NULL)
    return FALSE;
  if (!tutti_target_is_gpu (tutti_target_of (plan->cluster)))
    return tutti_refuse (error,
                         "the plan %s was not tuned for GPUs; tune it with --for nccl or rccl",
                         options->plan);
  settings.dtype = dtype;
  settings.has_tuner = tutti_validate_ask_for_tuner (plan);

  g_autofree char *terms = g_strdup_printf (
      "plan %016" PRIx64 ", %d x %d", tutti_plan_digest (plan), settings.repeats, settings.iters);
  return tutti_on_gpus (options, (TuttiStudyRules){ .ignore_entries = TRUE }, &settings.ranks,
                        terms, validate, &settings, error);
}

const TuttiCommand tutti_validate_command = {
  .name = "validate",
  .brief = "time a plan against NCCL or RCCL on real GPUs, and keep what wins",
  .summary = "Time a plan against NCCL or RCCL on these GPUs. -o writes a plan of what really won.",
  .groups = TUTTI_OPTIONS_PLAN | TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_OUTPUT,
  .checks_outputs = TRUE,
  .own = {
    { "repeats", "N", "Measurements of each side, whose spread is the noise (default: 5)", 0 },
    { "iters", "N", "Timed calls in each measurement (default: 20)", 0 },
    { "dtype", "TYPE", "The type of the elements (default: fp32)", 0 },
    TUTTI_TIMEOUT_OPTION,
  },
  .run = run_validate,
};
