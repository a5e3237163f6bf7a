#include "base/core/error.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/engines.h"
#include "cli/options/study.h"
#include "cli/options/values.h"
#include "cli/output/explain.h"
#include "cli/output/results.h"
#include "cli/report/report.h"
#include "sim/predict/simulate.h"

static gboolean
simulate_case (const TuttiStudy *study, guint index, const TuttiSimOptions *how, TuttiTable *table,
               TuttiExplaining *explaining, GError **error)
{
  TuttiPrediction prediction;

  tutti_study_progress (study, index, 0);
  g_autoptr (TuttiJob) job = tutti_study_job (study, index, error);
  if (job == NULL || !tutti_simulate (job, how, &prediction, error))
    return FALSE;
  tutti_engine_warn (job);
  tutti_results_begin (table, job);
  tutti_results_time (table, job, prediction.seconds);
  tutti_results_bound (table, job);
  tutti_results_end_prediction (table, job, &prediction);
  if (how->explainer != NULL)
    tutti_explaining_add (explaining, how->explainer, job, table);
  return TRUE;
}

gboolean
tutti_command_sim (char **argv, GError **error)
{
  g_autofree char *trace = NULL;
  gboolean explain = FALSE;
  TuttiSimOptions how = { .may_add_slack = TRUE };
  const GOptionEntry entries[] = {
    { "trace", 0, 0, G_OPTION_ARG_FILENAME, &trace, "Write a timeline for ui.perfetto.dev",
      "FILE" },
    { "explain", 0, 0, G_OPTION_ARG_NONE, &explain,
      "Show the busiest links, the critical path and where its time goes", NULL },
    { "first-call", 0, 0, G_OPTION_ARG_NONE, &how.first_call,
      "Time a first call, with no fast launch", NULL },
    { 0 },
  };
  const TuttiUsage usage = { .summary = "Predict how long collectives take on a cluster.",
                             .groups = TUTTI_OPTIONS_STUDY | TUTTI_OPTIONS_FOLD |
                                       TUTTI_OPTIONS_REPORT | TUTTI_OPTIONS_MEASURED,
                             .entries = entries };
  g_auto (TuttiOptions) options = { 0 };

  if (!tutti_options_parse (&options, &usage, argv, error))
    return FALSE;
  how.trace_path = trace;
  how.fold = explain ? TUTTI_FOLD_OFF : options.fold;

  const TuttiStudyRules rules = { .sizes = trace != NULL || explain ? "64MiB" : NULL };
  g_autoptr (TuttiStudy) study = tutti_study_new (&options, &rules, error);
  if (study == NULL)
    return FALSE;
  if (trace != NULL && study->cases->len > 1)
    return tutti_refuse (error,
                         "--trace: a timeline shows one call, but these options make %u; give one "
                         "--op and one size in --bytes",
                         study->cases->len);

  g_autoptr (TuttiTable) table = tutti_results_new ();
  g_auto (TuttiExplaining) explaining = tutti_explaining (options.format);
  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiExplainer) explainer = explain ? tutti_explainer_new (study->cluster) : NULL;
    how.explainer = explainer;
    if (!simulate_case (study, i, &how, table, &explaining, error))
      return FALSE;
  }
  return tutti_table_print (table, options.format, error) &&
         tutti_explaining_print (&explaining, error) &&
         tutti_report_write (
             &(TuttiReport){ .results = table, .study = study, .first_call = how.first_call },
             &options, error);
}
