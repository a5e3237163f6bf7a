#include "cli/commands/tune/baseline.h"

#include "algos/executors/executors.h"
#include "base/core/error.h"

#define DEFAULT_SPLIT 0.5

typedef struct {
  TuttiErrorSources predicted;
  double formula_split;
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
    *trial = (Baseline){ tutti_error_sources (job, &prediction),
                         tutti_parallel_port_split (job->recipes[0]) };
  } else if (!g_error_matches (fault, TUTTI_ERROR, TUTTI_ERROR_INPUT)) {
    g_propagate_error (error, g_steal_pointer (&fault));
    return FALSE;
  }
  return TRUE;
}

static void
add_gain (TuttiTable *table, const TuttiCluster *cluster, const TuttiErrorSources *before,
          const TuttiErrorSources *after)
{
  const double speedup = before->seconds / after->seconds;
  const double within =
      isfinite (speedup) ? tutti_ratio_uncertainty (&cluster->uncertainty, before, after) : NAN;

  tutti_table_number (table, "speedup", "speed-up (x)", speedup, 2);
  tutti_table_number (table, "speedup_uncertainty", TUTTI_IF_WIDE ("within (x)"), within, 2);
  tutti_table_text (table, "gain", "gain",
                    !(speedup > 1)     ? NULL
                    : speedup > within ? "clear"
                                       : "unsure");
}

gboolean
tutti_baseline_add (TuttiTable *table, const TuttiStudy *study, const TuttiTuning *tuned,
                    const TuttiErrorSources *sources, const TuttiSimOptions *how, GError **error)
{
  const Baseline none = { { .seconds = NAN }, NAN };
  Baseline by_default = none;

  if (!tutti_target_is_gpu (study->limits.target) &&
      !try_split (study, tuned, DEFAULT_SPLIT, how, &by_default, error))
    return FALSE;

  const double split = by_default.formula_split;
  Baseline formula = split == DEFAULT_SPLIT ? by_default : none;
  if (isfinite (split) && split != DEFAULT_SPLIT &&
      !try_split (study, tuned, split, how, &formula, error))
    return FALSE;
  tutti_table_number (table, "hccl_default_us", TUTTI_IF_WIDE ("HCCL 0.5 (us)"),
                      by_default.predicted.seconds * 1e6, 2);
  tutti_table_number (table, "hccl_formula_split", TUTTI_IF_WIDE ("formula"), split, 3);
  tutti_table_number (table, "hccl_formula_us", TUTTI_IF_WIDE ("HCCL formula (us)"),
                      formula.predicted.seconds * 1e6, 2);
  tutti_table_number (table, "library_us", TUTTI_IF_ROOM ("library (us)"),
                      tuned->library.seconds * 1e6, 2);

  const Baseline *faster =
      formula.predicted.seconds < by_default.predicted.seconds ? &formula : &by_default;
  add_gain (table, study->cluster,
            study->limits.target != TUTTI_FOR_TUTTI ? &tuned->library : &faster->predicted,
            sources);
  return TRUE;
}
