#include "cli/commands/tune/baseline.h"

#include "algos/executors/executors.h"
#include "base/core/error.h"

#define DEFAULT_SPLIT 0.5

typedef struct {
  double seconds, formula_split;
} Trial;

/* Leaves @trial as it is if the job is refused. */
static gboolean
try_split (const TuttiStudy *study, const TuttiCase *tuned, double split,
           const TuttiSimOptions *how, Trial *trial, GError **error)
{
  const char *asked = tuned->choice.algo;
  TuttiChoice choice = tutti_choice_open ();
  TuttiSimOptions quickly = *how;
  TuttiPrediction prediction;
  g_autoptr (GError) fault = NULL;

  choice.algo = asked != NULL && g_str_has_prefix (asked, "parallel{")
                    ? asked
                    : g_intern_static_string ("parallel");
  choice.matcher = tuned->choice.matcher;
  choice.engine = tuned->choice.engine;
  choice.split = split;
  quickly.skips_hash = TRUE;

  g_autoptr (TuttiJob) job =
      tutti_job_new (study->cluster, &tuned->request, &choice, study->limits, &fault);
  if (job != NULL && tutti_simulate (job, &quickly, &prediction, &fault)) {
    *trial = (Trial){ prediction.seconds, tutti_parallel_port_split (job->recipes[0]) };
  } else if (!g_error_matches (fault, TUTTI_ERROR, TUTTI_ERROR_INPUT)) {
    g_propagate_error (error, g_steal_pointer (&fault));
    return FALSE;
  }
  return TRUE;
}

gboolean
tutti_baseline_add (TuttiTable *table, const TuttiStudy *study, const TuttiCase *tuned,
                    const TuttiSimOptions *how, double tuned_seconds, GError **error)
{
  Trial default_value = { NAN, NAN };

  if (!try_split (study, tuned, DEFAULT_SPLIT, how, &default_value, error))
    return FALSE;

  const double split = default_value.formula_split;
  Trial formula = { split == DEFAULT_SPLIT ? default_value.seconds : NAN, split };
  if (isfinite (split) && split != DEFAULT_SPLIT &&
      !try_split (study, tuned, split, how, &formula, error))
    return FALSE;
  tutti_table_number (table, "hccl_default_us", "HCCL 0.5 (us)", default_value.seconds * 1e6, 2);
  tutti_table_number (table, "hccl_formula_split", "formula", split, 3);
  tutti_table_number (table, "hccl_formula_us", "HCCL formula (us)", formula.seconds * 1e6, 2);
  tutti_table_number (table, "speedup", "speed-up (x)",
                      fmin (default_value.seconds, formula.seconds) / tuned_seconds, 2);
  return TRUE;
}
