#include "sim/simulate.h"

#include "sim/pass.h"

#include <string.h>

/* About a second's work. */
#define FOLD_BUDGET 1e6
#define FABRIC_BUDGET 2e6

/* A folded job of up to this many ranks still gets its hash. */
enum { MOST_HASHED_RANKS = 256 };

char *
tutti_approximations_describe (unsigned approximations)
{
  static const char *const names[] = { "mean slices", "repeated loops", "merged steps",
                                       "thin tree",   "mean fabric",    "late rates" };
  GString *text = g_string_new (NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (names); i++)
    if (approximations & 1U << i)
      g_string_append_printf (text, "%s%s", text->len > 0 ? ", " : "", names[i]);
  return g_string_free (text, approximations == 0);
}

static gboolean
hash_job (const TuttiJob *job, uint64_t *sum, GError **error)
{
  *sum = 0;
  for (int device = 0; device < tutti_cluster_size (job->cluster); device++) {
    g_autoptr (TuttiSchedule) schedule = tutti_job_schedule (job, device);
    uint64_t hash;

    if (!tutti_schedule_hash (schedule, &hash, error))
      return FALSE;
    *sum += hash;
  }
  return TRUE;
}

/* Every loop past the first few adds the same time, which a second, shorter run gives. */
static gboolean
extrapolate (const TuttiJob *job, const TuttiFolding *folding, const TuttiSimOptions *options,
             TuttiOutcome *outcome, GError **error)
{
  TuttiFolding shorter = *folding;
  TuttiOutcome start;

  shorter.sketch.skipped_loops += folding->loops_apart;
  if (!tutti_simulate_pass (job, &shorter, options, &start, error))
    return FALSE;

  const double a_loop = (outcome->seconds - start.seconds) / (double) folding->loops_apart;
  outcome->seconds += (double) folding->sketch.skipped_loops * a_loop;
  outcome->n_transfers += start.n_transfers;
  if (options->give_up_after > 0 && outcome->seconds > options->give_up_after)
    outcome->seconds = INFINITY;
  return TRUE;
}

static TuttiFolding
choose_folding (const TuttiJob *job, const TuttiSimOptions *options)
{
  if (options->fold == TUTTI_FOLD_OFF || options->trace_path != NULL || options->explainer != NULL)
    return tutti_folding_none (job);
  return tutti_folding_choose (job, options->fold_budget > 0 ? options->fold_budget : FOLD_BUDGET,
                               options->fabric_budget > 0 ? options->fabric_budget : FABRIC_BUDGET);
}

gboolean
tutti_simulate (const TuttiJob *job, const TuttiSimOptions *options, TuttiPrediction *prediction,
                GError **error)
{
  static const TuttiSimOptions defaults;
  const int n_devices = tutti_cluster_size (job->cluster);
  TuttiOutcome outcome;

  if (options == NULL)
    options = &defaults;

  const TuttiFolding folding = choose_folding (job, options);
  if (!tutti_simulate_pass (job, &folding, options, &outcome, error))
    return FALSE;
  if (folding.loops_apart > 0 && isfinite (outcome.seconds) &&
      !extrapolate (job, &folding, options, &outcome, error))
    return FALSE;
  *prediction = (TuttiPrediction){
    .seconds = MAX (outcome.seconds, job->recipes[0]->costs.floor),
    .n_transfers = outcome.n_transfers,
    .slack = outcome.slack,
    .n_simulated = tutti_fold_count (&folding.map),
    .approximations = folding.approximations | (outcome.slack > 0 ? TUTTI_LATE_RATES : 0),
  };
  memcpy (prediction->link_use, outcome.link_use, sizeof outcome.link_use);
  if (!isfinite (outcome.seconds))
    return TRUE;
  if (!folding.is_sketched && prediction->n_simulated == n_devices) {
    prediction->hash = outcome.hash;
    return TRUE;
  }
  return options->skips_hash || n_devices > MOST_HASHED_RANKS ||
         hash_job (job, &prediction->hash, error);
}
