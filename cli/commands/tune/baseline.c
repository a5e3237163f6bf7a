#include "cli/commands/tune/baseline.h"

#include "algos/executors/executors.h"
#include "base/core/error.h"

#define DEFAULT_SPLIT 0.5

typedef struct {
  double seconds, formula_split;
} Baseline;

/* Leaves @trial as it is if the job is refused. */
static gboolean
try_split (const TuttiStudy *study, const TuttiTuning *tuned, double split,
           const TuttiSimOptions *how, Baseline *trial, GError **error)
{
  const char *asked = tuned->wanted.algo;
  TuttiChoice choice = tutti_choice_open ();
  TuttiSimOptions quickly = *how;
  TuttiPrediction prediction;
  g_autoptr (GError) fault = NULL;

  choice.algo = asked != NULL && g_str_has_prefix (asked, "parallel{")
                    ? asked
                    : g_intern_static_string ("parallel");
  choice.matcher = tuned->wanted.matcher;
  choice.engine = tuned->wanted.engine;
  choice.split = split;
  quickly.skips_hash = TRUE;

  g_autoptr (TuttiJob) job =
      tutti_job_new (study->cluster, &tuned->request, &choice, study->limits, &fault);
  if (job != NULL && tutti_simulate (job, &quickly, &prediction, &fault)) {
    *trial = (Baseline){ prediction.seconds, tutti_parallel_port_split (job->recipes[0]) };
  } else if (!g_error_matches (fault, TUTTI_ERROR, TUTTI_ERROR_INPUT)) {
    g_propagate_error (error, g_steal_pointer (&fault));
    return FALSE;
  }
  return TRUE;
}

gboolean
tutti_baseline_add (TuttiTable *table, const TuttiStudy *study, const TuttiTuning *tuned,
                    const TuttiSimOptions *how, GError **error)
{
  Baseline by_default = { NAN, NAN };

  if (!tutti_target_is_gpu (study->limits.target) &&
      !try_split (study, tuned, DEFAULT_SPLIT, how, &by_default, error))
    return FALSE;

  const double split = by_default.formula_split;
  Baseline formula = { split == DEFAULT_SPLIT ? by_default.seconds : NAN, split };
  if (isfinite (split) && split != DEFAULT_SPLIT &&
      !try_split (study, tuned, split, how, &formula, error))
    return FALSE;
  tutti_table_number (table, "hccl_default_us", TUTTI_IF_WIDE ("HCCL 0.5 (us)"),
                      by_default.seconds * 1e6, 2);
  tutti_table_number (table, "hccl_formula_split", TUTTI_IF_WIDE ("formula"), split, 3);
  tutti_table_number (table, "hccl_formula_us", TUTTI_IF_WIDE ("HCCL formula (us)"),
                      formula.seconds * 1e6, 2);
  tutti_table_number (table, "library_us", TUTTI_IF_ROOM ("library (us)"),
                      tuned->library_seconds * 1e6, 2);

  const double before = study->limits.target != TUTTI_FOR_TUTTI
                            ? tuned->library_seconds
                            : fmin (by_default.seconds, formula.seconds);
  tutti_table_number (table, "speedup", "speed-up (x)", before / tuned->prediction.seconds, 2);
  return TRUE;
}
