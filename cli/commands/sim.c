#include "algos/select/file.h"
#include "base/core/error.h"
#include "base/core/workers.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/engines.h"
#include "cli/options/study.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/explain.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "sim/predict/simulate.h"
#include "sim/reference/reference.h"
#include "topologies/description/fitted.h"

/* A smaller cluster is not worth a fork, and a larger one can take gigabytes for each call. */
enum { MIN_DEVICES_FOR_WORKERS = 65, MAX_DEVICES_FOR_WORKERS = 512 };
enum { MAX_BRIEF_LOOPS = 32 };

typedef struct {
  const TuttiStudy *study;
  const TuttiSimOptions *how;
} Sweep;

typedef struct {
  TuttiPrediction prediction;
  gboolean is_known;
} Answer;

typedef struct {
  int model;
  double *seconds; /* of each case */
} Reference;

/* A case that fails here is simulated again by the caller, which reports why. */
static void
answer_case (size_t index, void *result, void *data)
{
  const Sweep *sweep = data;
  Answer *answer = result;
  g_autoptr (TuttiJob) job = tutti_study_job (sweep->study, index, NULL);

  answer->is_known = job != NULL && tutti_simulate (job, sweep->how, &answer->prediction, NULL);
}

static void
show_progress (size_t n_done, void *data)
{
  const TuttiStudy *study = ((const Sweep *) data)->study;

  tutti_study_progress (study, MIN (n_done, study->cases->len - 1), 0);
}

static gboolean
answer_on_all_cores (Sweep *sweep, const TuttiOptions *options, Answer *answers, GError **error)
{
  const int n_devices = tutti_cluster_size (sweep->study->cluster);
  const TuttiTaskSet tasks = { sweep->study->cases->len, sizeof *answers, answer_case,
                               show_progress, .data = sweep };
  int n_workers = 0;

  if (!tutti_own_int (options, "jobs", 1, TUTTI_MAX_WORKERS, &n_workers, error))
    return FALSE;
  if (n_workers == 0 &&
      (n_devices < MIN_DEVICES_FOR_WORKERS || n_devices > MAX_DEVICES_FOR_WORKERS))
    n_workers = 1;
  return n_workers == 1 || tasks.n_tasks == 1 || tutti_work (&tasks, n_workers, answers, error);
}

static gboolean
read_reference_options (const TuttiOptions *options, int *model, GError **error)
{
  const char *name = tutti_option_text (options, "network-model");
  const char *other = tutti_option_text (options, "explain") != NULL ? "--explain"
                      : tutti_option_text (options, "trace") != NULL ? "--trace"
                      : options->report != NULL                      ? "--report"
                                                                     : NULL;

  if (tutti_option_text (options, "reference") == NULL)
    return name == NULL ||
           tutti_refuse (error,
                         "--network-model chooses among SimGrid's models, so it needs --reference");
  if (other != NULL)
    return tutti_refuse (
        error, "%s shows what the fast simulator does, so it cannot go with --reference", other);
  return name == NULL ||
         tutti_option_name ("--network-model", name, tutti_network_model_names, model, error);
}

static gboolean
play_on_simgrid (const TuttiStudy *study, gboolean first_call, Reference *reference, GError **error)
{
  for (guint i = 0; i < study->cases->len; i++) {
    tutti_study_progress (study, i, 0);
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    if (job == NULL || !tutti_simulate_reference (job, reference->model, first_call,
                                                  &reference->seconds[i], error))
      return FALSE;
  }
  return TRUE;
}

static void
show_difference (TuttiTable *table, int model, double seconds, double fast_seconds)
{
  tutti_table_text (table, "network_model", TUTTI_IF_WIDE ("model"),
                    tutti_network_model_names[model]);
  tutti_table_number (table, "fast_time_us", "fast (us)", 1e6 * fast_seconds, 2);
  tutti_table_number (table, "time_over_fast", "ratio",
                      seconds == fast_seconds ? 1 : seconds / fast_seconds, 4);
}

typedef struct {
  const TuttiStudy *study;
  guint index;
} Case;

static void
show_case_progress (void *data, double share)
{
  const Case *running = data;

  tutti_study_progress (running->study, running->index, share);
}

static gboolean
simulate_case (const TuttiStudy *study, guint index, const TuttiSimOptions *how,
               const Answer *answer, const Reference *reference, TuttiTable *table,
               TuttiFormat format, GString *explanations, GError **error)
{
  TuttiPrediction prediction = answer->prediction;
  TuttiSimOptions shown = *how;

  shown.progress = (TuttiSimProgress){ show_case_progress, &(Case){ study, index } };
  if (!answer->is_known)
    tutti_study_progress (study, index, 0);
  g_autoptr (TuttiJob) job = tutti_study_job (study, index, error);
  if (job == NULL || (!answer->is_known && !tutti_simulate (job, &shown, &prediction, error)))
    return FALSE;

  const double fast_seconds = prediction.seconds;
  if (reference != NULL)
    prediction.seconds = reference->seconds[index];

  const TuttiErrorSources sources = tutti_error_sources (job, &prediction);
  tutti_engine_warn (job);
  tutti_results_begin (table, job);
  tutti_results_predicted_time (table, job, &sources);
  if (reference != NULL)
    show_difference (table, reference->model, prediction.seconds, fast_seconds);
  tutti_results_bound (table, job);
  tutti_results_end_prediction (table, job, &prediction, &sources);
  if (how->explainer != NULL)
    tutti_results_explain (table, job, how->explainer, format, explanations);
  return TRUE;
}

static void
note_missing_costs (const TuttiStudy *study)
{
  const TuttiCluster *cluster = study->cluster;

  if (tutti_target_is_gpu (study->limits.target) &&
      cluster->device.costs[TUTTI_ENGINE_FUSED].launch == 0 &&
      tutti_json_given (cluster->json, "costs") == NULL &&
      tutti_fitted_costs_name (cluster) != NULL)
    tutti_note ("this cluster has no costs of its library, so real calls take longer; for those "
                "measured elsewhere, add \"costs\": \"%s\" to its file",
                tutti_fitted_costs_name (cluster));
}

static gboolean
has_plain_options (const TuttiOptions *options)
{
  for (const TuttiOption *own = options->command->own; own->name != NULL; own++)
    if (tutti_option_text (options, own->name) != NULL)
      return FALSE;
  return options->report == NULL && options->plan == NULL &&
         !tutti_user_names_file (options->algo) &&
         (options->algo == NULL || !tutti_names_equal (options->algo, "synth"));
}

/* The work grows with the devices and with the loops. Graphs need cuts and flows besides. */
static gboolean
is_brief (const TuttiStudy *study)
{
  uint64_t n_loops = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    const TuttiCase *each = tutti_study_case (study, i);
    const uint64_t loop = each->choice.loop_bytes > 0 ? each->choice.loop_bytes : UINT64_MAX;
    n_loops += 1 + each->request.bytes / MIN (loop, study->limits.buffer_bytes);
  }
  return study->cluster->graph == NULL && n_loops <= MAX_BRIEF_LOOPS &&
         tutti_cluster_size (study->cluster) < MIN_DEVICES_FOR_WORKERS;
}

static gboolean
run_sim (TuttiOptions *options, GError **error)
{
  const char *trace = tutti_option_text (options, "trace");
  const gboolean explain = tutti_option_text (options, "explain") != NULL;
  TuttiSimOptions how = { .first_call = tutti_option_text (options, "first-call") != NULL,
                          .trace_path = trace,
                          .fold = explain ? TUTTI_FOLD_OFF : options->fold,
                          .may_add_slack = TRUE };
  const TuttiStudyRules rules = { .sizes = trace != NULL || explain ? "64MiB" : NULL };
  const gboolean has_reference = tutti_option_text (options, "reference") != NULL;
  Reference reference = { TUTTI_MODEL_FLUID, NULL };
  if ((options->only_if_brief && !has_plain_options (options)) ||
      !read_reference_options (options, &reference.model, error))
    return FALSE;

  g_autoptr (TuttiStudy) study = tutti_study_new (options, &rules, error);
  if (study == NULL || (options->only_if_brief && !is_brief (study)))
    return FALSE;
  if (trace != NULL && study->cases->len > 1)
    return tutti_refuse (error,
                         "--trace: a timeline shows one call, but these options make %u; give one "
                         "--op and one size in --bytes",
                         study->cases->len);

  note_missing_costs (study);
  g_autofree double *reference_seconds = g_new (double, study->cases->len);
  reference.seconds = reference_seconds;
  if (has_reference && !play_on_simgrid (study, how.first_call, &reference, error))
    return FALSE;

  g_autofree Answer *answers = g_new0 (Answer, study->cases->len);
  if (!explain && !answer_on_all_cores (&(Sweep){ study, &how }, options, answers, error))
    return FALSE;

  g_autoptr (TuttiTable) table = tutti_results_new ();
  g_autoptr (GString) explanations = g_string_new (NULL);
  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiExplainer) explainer = explain ? tutti_explainer_new (study->cluster) : NULL;
    how.explainer = explainer;
    if (!simulate_case (study, i, &how, &answers[i], has_reference ? &reference : NULL, table,
                        options->format, explanations, error))
      return FALSE;
  }
  return tutti_table_print (table, options->format, error) &&
         tutti_console_print (explanations->str, error) &&
         tutti_report_write (
             &(TuttiReport){ .results = table, .study = study, .first_call = how.first_call },
             options, error);
}

const TuttiCommand tutti_sim_command = {
.name = "sim",
.brief = "predict how long collectives take on a cluster",
.summary = "Predict how long collectives take on a cluster.",
                             .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_FOLD |
                                       TUTTI_OPTIONS_REPORT | TUTTI_OPTIONS_MEASURED,
.own = {
    { "trace", "FILE", "Write a timeline for ui.perfetto.dev", 0 },
    { "explain", NULL, "Show the busiest links, the critical path and where its time goes", 0 },
    { "first-call", NULL, "Time a first call, with no fast launch", 0 },
    { "reference", NULL, "Play the schedules on SimGrid's own engine, and compare", 0 },
    { "network-model", "NAME", "For --reference: fluid (default), raw, CM02, LV08 or SMPI", 0 },
    { "jobs", "N", "Calls at once (default: one a core for 65 to 512 devices)", 'j' },
},
.run = run_sim,
};
