#include "base/core/error.h"
#include "cli/commands/run/run.h"
#include "cli/output/console.h"
#include "cli/output/results.h"
#include "exec/bench/measure.h"

static void
add_row (TuttiTable *table, const TuttiJob *job, const TuttiBenchResult *result)
{
  g_autoptr (GString) transports = g_string_new (NULL);

  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (result->totals.users[i] > 0)
      g_string_append_printf (transports, "%s%s", transports->len > 0 ? "+" : "",
                              tutti_transports[i]->name);
  tutti_results_begin (table, job);
  tutti_results_time (table, job, result->seconds);
  tutti_table_text (table, "transport", "transport",
                    transports->len > 0 ? transports->str : "none");
  tutti_table_integer (table, "iters", NULL, result->iters);
  tutti_table_integer (table, "wrong", "wrong", result->totals.wrong);
  tutti_results_end (table, job, result->totals.hash);
}

static gboolean
run_cases (const TuttiBench *bench, const TuttiStudy *study, TuttiFormat format, GError **error)
{
  const gboolean prints = tutti_engine_rank (bench->engine) == 0;
  g_autoptr (TuttiTable) table = tutti_results_new ();
  uint64_t wrong = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    if (prints)
      tutti_study_progress (study, i, 0);
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    TuttiBenchResult result;
    if (job == NULL || !tutti_bench_measure (bench, job, i + 1, &result, error))
      return FALSE;
    add_row (table, job, &result);
    wrong += result.totals.wrong;
  }
  /* No rank may end the job before the results are out. */
  if ((prints && !(tutti_table_print (table, format, error) && tutti_console_flush (error))) ||
      !tutti_peers_barrier (bench->peers, error))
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
  g_autoptr (TuttiPeers) peers = tutti_peers_new (engine, team, 0, settings->ranks.timeout, error);
  const TuttiBench bench = {
    engine, peers, settings->is_shared, settings->iters, settings->warmup, settings->ranks.timeout
  };
  g_autoptr (GError) failure = NULL;

  if (peers == NULL)
    return FALSE;
  if (run_cases (&bench, study, settings->format, &failure))
    return TRUE;
  tutti_progress_end ();
  tutti_comm_abort (peers->comm, failure);
  g_propagate_error (error, g_steal_pointer (&failure));
  return FALSE;
}

static void
add_gpu_row (TuttiTable *table, TuttiJob *job, const TuttiBenchResult *result)
{
  /* That is the model's guess, and the library does not tell what it really chose. */
  job->recipes[0]->vendor_choice = NULL;
  tutti_results_begin (table, job);
  tutti_results_time (table, job, result->seconds);
  tutti_table_text (table, "transport", "transport", "vendor");
  tutti_table_integer (table, "iters", NULL, result->iters);
  tutti_table_integer (table, "wrong", "wrong", result->totals.wrong);
  tutti_results_end (table, job, result->totals.hash);
}

gboolean
tutti_run_on_gpus (TuttiGpuBench *bench, TuttiStudy *study, void *data, GError **error)
{
  const TuttiRunSettings *settings = data;
  const gboolean prints = tutti_gpu_bench_has_first_rank (bench);
  g_autoptr (TuttiTable) table = tutti_results_new ();
  uint64_t wrong = 0;

  for (guint i = 0; i < study->cases->len; i++) {
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    if (job == NULL || !tutti_gpu_bench_check (job, error))
      return FALSE;
  }
  for (guint i = 0; i < study->cases->len; i++) {
    if (prints)
      tutti_study_progress (study, i, 0);
    g_autoptr (TuttiJob) job = tutti_study_job (study, i, error);
    TuttiBenchResult result;
    if (job == NULL ||
        !tutti_gpu_bench_measure (bench, job, settings->warmup, settings->iters, &result, error)) {
      tutti_progress_end ();
      return FALSE;
    }
    add_gpu_row (table, job, &result);
    wrong += result.totals.wrong;
  }
  if (prints &&
      !(tutti_table_print (table, settings->format, error) && tutti_console_flush (error)))
    return FALSE;
  return wrong == 0 ||
         tutti_fail (error, TUTTI_ERROR_FAULTY, "%" G_GUINT64_FORMAT " elements are wrong", wrong);
}
