#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/engines.h"
#include "cli/options/study.h"
#include "cli/output/console.h"
#include "cli/output/explain.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "sim/predict/simulate.h"
#include "topologies/description/fitted.h"

static gboolean
simulate_case (const TuttiStudy *study, guint index, const TuttiSimOptions *how, TuttiTable *table,
               TuttiFormat format, GString *explanations, GError **error)
{
  TuttiPrediction prediction;

  tutti_study_progress (study, index, 0);
  g_autoptr (TuttiJob) job = tutti_study_job (study, index, error);
  if (job == NULL || !tutti_simulate (job, how, &prediction, error))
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
  g_autoptr (TuttiTable) table = tutti_results_new ();
  g_autoptr (GString) explanations = g_string_new (NULL);
  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiExplainer) explainer = explain ? tutti_explainer_new (study->cluster) : NULL;
    how.explainer = explainer;
    if (!simulate_case (study, i, &how, table, options->format, explanations, error))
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
},
.run = run_sim,
};
