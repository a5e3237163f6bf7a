#include "base/core/error.h"
#include "base/core/workers.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/engines.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "cli/output/explain.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "sim/predict/simulate.h"
#include "topologies/description/fitted.h"

/* A smaller cluster is not worth a fork, and a larger one can take gigabytes for each call. */
enum { MIN_DEVICES_FOR_WORKERS = 65, MAX_DEVICES_FOR_WORKERS = 512 };

typedef struct {
  const TuttiStudy *study;
  const TuttiSimOptions *how;
} Sweep;

typedef struct {
  TuttiPrediction prediction;
  gboolean is_known;
} Answer;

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
simulate_case (const TuttiStudy *study, guint index, const TuttiSimOptions *how,
               const Answer *answer, TuttiTable *table, TuttiFormat format, GString *explanations,
               GError **error)
{
  TuttiPrediction prediction = answer->prediction;

  if (!answer->is_known)
    tutti_study_progress (study, index, 0);
  g_autoptr (TuttiJob) job = tutti_study_job (study, index, error);
  if (job == NULL || (!answer->is_known && !tutti_simulate (job, how, &prediction, error)))
    return FALSE;

  const TuttiErrorSources sources = tutti_error_sources (job, &prediction);
  tutti_engine_warn (job);
  tutti_results_begin (table, job);
  tutti_results_predicted_time (table, job, &sources);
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
run_sim (TuttiOptions *options, GError **error)
{
  const char *trace = tutti_option_text (options, "trace");
  const gboolean explain = tutti_option_text (options, "explain") != NULL;
  TuttiSimOptions how = { .first_call = tutti_option_text (options, "first-call") != NULL,
                          .trace_path = trace,
                          .fold = explain ? TUTTI_FOLD_OFF : options->fold,
                          .may_add_slack = TRUE };
  const TuttiStudyRules rules = { .sizes = trace != NULL || explain ? "64MiB" : NULL };
  g_autoptr (TuttiStudy) study = tutti_study_new (options, &rules, error);
  if (study == NULL)
    return FALSE;
  if (trace != NULL && study->cases->len > 1)
    return tutti_refuse (error,
                         "--trace: a timeline shows one call, but these options make %u; give one "
                         "--op and one size in --bytes",
                         study->cases->len);

  note_missing_costs (study);
  g_autofree Answer *answers = g_new0 (Answer, study->cases->len);
  if (!explain && !answer_on_all_cores (&(Sweep){ study, &how }, options, answers, error))
    return FALSE;

  g_autoptr (TuttiTable) table = tutti_results_new ();
  g_autoptr (GString) explanations = g_string_new (NULL);
  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiExplainer) explainer = explain ? tutti_explainer_new (study->cluster) : NULL;
    how.explainer = explainer;
    if (!simulate_case (study, i, &how, &answers[i], table, options->format, explanations, error))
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
    { "jobs", "N", "Calls at once (default: one a core for 65 to 512 devices)", 'j' },
},
.run = run_sim,
};
