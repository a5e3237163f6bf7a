#include "cli/commands/tune/tune.h"

#include "algos/select/auto.h"
#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/engines.h"
#include "cli/commands/shared/workloads.h"
#include "cli/commands/tune/baseline.h"
#include "cli/options/file-lock.h"
#include "cli/options/files.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "cli/report/report.h"

#include <stdlib.h>
#include <unistd.h>

/* The search takes this share of the progress bar, and the comparison the rest. */
#define SEARCH_SHARE 0.9

/* A case's result, with the place that it gets in the plan. */
typedef struct {
  TuttiPlanEntry place;
  TuttiPlanSample sample;
} Finding;

/* The plan's other entries were tuned for what it holds. */
static gboolean
check_extends (const TuttiStudy *study, const char *path, GError **error)
{
  const TuttiPlan *plan = study->plan;
  const char *changed = NULL;

  if (study->has_bare_plan)
    changed = "use with --for tutti";
  else if (!cJSON_Compare (study->cluster->json, plan->cluster->json, TRUE))
    changed = "another cluster";
  else if (study->limits.buffer_bytes != plan->buffer_bytes)
    changed = "another --buffer";
  else if (study->limits.deterministic != plan->deterministic)
    changed = "use without --deterministic";
  return changed == NULL || tutti_refuse (error,
                                          "the plan %s was tuned for %s; leave that option out to "
                                          "extend it, or --plan to start a new one",
                                          path, changed);
}

static void
show_search (double fraction, G_GNUC_UNUSED void *data)
{
  tutti_progress (fraction * SEARCH_SHARE, "searching");
}

/* Returns: (transfer full): a tuning for each case. */
static TuttiTuning *
search (const TuttiStudy *study, const TuttiTuneOptions *how, GError **error)
{
  g_autofree TuttiTuning *tunings = g_new0 (TuttiTuning, study->cases->len);

  for (guint i = 0; i < study->cases->len; i++) {
    tunings[i].request = tutti_study_case (study, i)->request;
    tunings[i].wanted = tutti_study_case (study, i)->choice;
  }
  show_search (0, NULL);
  if (!tutti_tune (study->cluster, tunings, study->cases->len, study->limits, how, error))
    return NULL;
  return g_steal_pointer (&tunings);
}

static gboolean
report (const TuttiStudy *study, const TuttiTuning *tuning, const TuttiSimOptions *how,
        TuttiTable *table, Finding *finding, gboolean *is_deployed, GError **error)
{
  const TuttiRequest *request = &tuning->request;
  g_autoptr (TuttiJob) job =
      tutti_job_new (study->cluster, request, &tuning->choice, study->limits, error);
  const TuttiPrediction *prediction = &tuning->prediction;

  if (job == NULL)
    return FALSE;
  *finding = (Finding){
    .place = { .shape = request->shape, .op = request->op, .min_bytes = request->bytes },
    .sample = { request->bytes, job->request.bytes, tuning->choice, tuning->general,
                prediction->seconds },
  };

  const TuttiErrorSources sources = tutti_error_sources (job, prediction);
  tutti_engine_warn (job);
  tutti_results_begin (table, job);
  tutti_results_predicted_time (table, job, &sources);
  tutti_results_bound (table, job);
  if (!tutti_baseline_add (table, study, tuning, &sources, how, error))
    return FALSE;

  const TuttiSubject subject = { job->teams[0], tutti_calls_get (job->calls, 0),
                                 .limits = study->limits };
  const TuttiDeployment deployment = tutti_target_deployment (&subject, job->recipes[0]);
  is_deployed[deployment] = TRUE;
  tutti_table_text (table, "deploy", study->limits.target != TUTTI_FOR_TUTTI ? "deploy" : NULL,
                    tutti_deployment_names[deployment]);
  tutti_results_end_prediction (table, job, prediction, &sources);
  tutti_table_demote (table, "bound_us");
  if (study->limits.target != TUTTI_FOR_TUTTI) {
    tutti_table_demote (table, "vendor_choice");
    tutti_table_demote (table, "loop_bytes");
    tutti_table_demote (table, "approximations");
  }
  return TRUE;
}

static int
compare_findings (const void *a, const void *b)
{
  return tutti_plan_entry_compare (&((const Finding *) a)->place, &((const Finding *) b)->place);
}

static void
add_findings (TuttiPlan *plan, Finding *findings, guint n_findings)
{
  g_autofree TuttiPlanSample *samples = g_new (TuttiPlanSample, n_findings);
  int n_samples = 0;

  qsort (findings, n_findings, sizeof *findings, compare_findings);
  for (guint i = 0; i < n_findings; i++) {
    const TuttiPlanEntry *place = &findings[i].place;
    samples[n_samples++] = findings[i].sample;
    if (i + 1 < n_findings &&
        tutti_plan_entry_serves (&findings[i + 1].place, place->shape, place->op))
      continue;
    tutti_plan_add (plan, place->shape, place->op, samples, n_samples);
    n_samples = 0;
  }
}

static gboolean
reload_plan (TuttiStudy *study, const char *path, GError **error)
{
  TuttiPlan *latest = tutti_plan_load (path, error);

  if (latest == NULL)
    return FALSE;
  tutti_plan_free (study->plan);
  study->plan = latest;
  return (latest->deterministic == study->limits.deterministic &&
          check_extends (study, path, NULL)) ||
         tutti_fail (error, TUTTI_ERROR_SYSTEM,
                     "%s was replaced during the search by a plan for another cluster or other "
                     "limits, and is left as it is",
                     path);
}

/* Another search may have extended the file since it was read. */
static gboolean
extend_in_place (TuttiStudy *study, Finding *findings, const char *path, GError **error)
{
  const int lock = tutti_file_lock (path, error);

  if (lock < 0)
    return FALSE;

  gboolean well = reload_plan (study, path, error);
  if (well) {
    add_findings (study->plan, findings, study->cases->len);
    well = tutti_plan_save (study->plan, path, error);
  }
  close (lock);
  return well;
}

/* @path is NULL if no plan is wanted. */
static gboolean
write_plan (TuttiStudy *study, Finding *findings, const char *path, GError **error)
{
  if (path == NULL)
    return TRUE;
  if (study->plan != NULL && tutti_files_are_same (study->plan_path, path))
    return extend_in_place (study, findings, path, error);
  if (study->plan == NULL)
    study->plan = tutti_plan_new (study->cluster, study->limits.buffer_bytes,
                                  study->limits.deterministic, error);
  if (study->plan == NULL)
    return FALSE;
  add_findings (study->plan, findings, study->cases->len);
  return tutti_plan_save (study->plan, path, error);
}

void
tutti_note_deployments (const gboolean *is_used, const char *path)
{
  g_autofree char *plan = path != NULL ? g_shell_quote (path) : g_strdup ("PLAN");

  if (is_used[TUTTI_DEPLOY_PRELOAD])
    tutti_note ("preload: start the job with LD_PRELOAD=libtutti-nccl.so TUTTI_PLAN=%s", plan);
  if (is_used[TUTTI_DEPLOY_TUNER])
    tutti_note ("tuner: start the job with NCCL_TUNER_PLUGIN=libnccl-tuner-tutti.so TUTTI_PLAN=%s",
                plan);
  if (is_used[TUTTI_DEPLOY_PRELOAD] || is_used[TUTTI_DEPLOY_TUNER]) {
    tutti_note ("`tutti doctor` gives the full paths of these libraries");
    tutti_note ("to keep only what wins on your GPUs: tutti validate --plan %s -o won.json", plan);
  }
  if (is_used[TUTTI_DEPLOY_EXPORT])
    tutti_note ("export: HCCL takes one setting for all sizes, so name the call that matters: "
                "tutti export --plan %s --to hccl --op OP --bytes SIZE --target-version VERSION "
                "--allow-slower",
                plan);
  if (is_used[TUTTI_DEPLOY_IMPOSSIBLE])
    tutti_note ("none: the library cannot be made to run this, so its gain cannot be collected");
}

TuttiTable *
tutti_study_tune (TuttiStudy *study, const TuttiTuneOptions *options, const char *path,
                  gboolean is_deployed[TUTTI_N_DEPLOYMENTS], GError **error)
{
  const guint n = study->cases->len;
  TuttiTuneOptions how = *options;

  how.progress = show_search;

  g_autofree TuttiTuning *tunings = search (study, &how, error);
  g_autofree Finding *findings = g_new (Finding, n);
  g_autoptr (TuttiTable) table = tutti_results_new ();
  if (tunings == NULL)
    return NULL;
  for (guint i = 0; i < n; i++) {
    tutti_progress (SEARCH_SHARE + (1 - SEARCH_SHARE) * i / n, "comparing");
    if (!report (study, &tunings[i], &how.sim, table, &findings[i], is_deployed, error))
      return NULL;
    tutti_study_case (study, i)->choice = tunings[i].choice;
  }
  return write_plan (study, findings, path, error) ? g_steal_pointer (&table) : NULL;
}

static gboolean
tune (TuttiStudy *study, const TuttiTuneOptions *how, const char *path, const TuttiOptions *options,
      GError **error)
{
  gboolean is_deployed[TUTTI_N_DEPLOYMENTS] = { FALSE };
  g_autoptr (TuttiTable) table = tutti_study_tune (study, how, path, is_deployed, error);

  if (table == NULL || !tutti_table_print (table, options->format, error))
    return FALSE;
  tutti_note_deployments (is_deployed, path);
  return tutti_report_write (&(TuttiReport){ .results = table, .study = study }, options, error);
}

static gboolean
take_workload (TuttiStudy *study, const TuttiOptions *options, char *path, GError **error)
{
  if (options->ops != NULL || options->sizes != NULL || options->shapes != NULL ||
      options->counts != NULL || options->dtype != NULL)
    return tutti_refuse (
        error,
        "--workload gives the calls, so leave out --op, --bytes, --group, --counts and --dtype");

  g_autoptr (TuttiWorkload) workload =
      tutti_study_load_workload (study, options, (char *[]){ path, NULL }, error);
  const TuttiSetup setup = tutti_study_setup (study, options);
  return workload != NULL && tutti_study_take_calls (study, &setup, workload, error);
}

static gboolean
run_tune (TuttiOptions *options, GError **error)
{
  char *workload = (char *) tutti_option_text (options, "workload");
  const TuttiStudyRules rules = { .sizes = "1KiB..1GiB", .ignore_entries = TRUE };
  TuttiTuneOptions how = { 0 };

  if (!tutti_own_int (options, "jobs", 1, TUTTI_MAX_WORKERS, &how.n_workers, error))
    return FALSE;
  how.sim.fold = options->fold;
  how.is_strict = options->target != NULL;

  g_autoptr (TuttiStudy) study = tutti_study_new (options, &rules, error);
  if (study == NULL || (study->plan != NULL && !check_extends (study, options->plan, error)))
    return FALSE;
  if (workload != NULL && !take_workload (study, options, workload, error))
    return FALSE;
  if (options->output != NULL)
    return tune (study, &how, options->output, options, error);
  return tutti_option_output ("--plan", options->plan, error) &&
         tune (study, &how, options->plan, options, error);
}

const TuttiCommand tutti_tune_command = {
.name = "tune",
.brief = "search algorithm, split and loop, and write a plan",
.summary =
        "Search algorithm, split and loop for each size. -o writes a plan, and --plan extends one.",
    .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_FOLD | TUTTI_OPTIONS_OUTPUT |
              TUTTI_OPTIONS_REPORT | TUTTI_OPTIONS_MEASURED,
    .extends_plan = TRUE,
.own = {
    TUTTI_JOBS_OPTION,
    { "workload", "FILE", "Tune the calls of what `tutti replay` reads", 0 },
},
.run = run_tune,
};
