#include "sim/predict/simulate.h"

#include "sim/budgets.h"
#include "sim/predict/pass.h"

#include <string.h>

/* Every loop past the first few adds the same time, which a second, shorter run gives. In runs so
 * short the busiest links may still be working off a backlog or have none yet, so a loop also
 * counts for no less than the time that it keeps them busy. */
static gboolean
extrapolate (const TuttiJob *job, const TuttiJob *check, const TuttiFolding *folding,
             const TuttiSimOptions *options, TuttiOutcome *outcome, GError **error)
{
  const double repeats = (double) folding->reduced.skipped_loops / (double) folding->loops_apart;
  TuttiFolding shorter = *folding;
  TuttiOutcome start;

  shorter.reduced.skipped_loops += folding->loops_apart;
  if (!tutti_simulate_pass (job, check, &shorter, options, &start, error))
    return FALSE;

  double added = outcome->seconds - start.seconds, busy[TUTTI_N_LINK_CLASSES];
  for (int class = 0; class < TUTTI_N_LINK_CLASSES; class ++) {
    const double so_far = outcome->link_use[class] * outcome->seconds;
    const double more = so_far - start.link_use[class] * start.seconds;
    busy[class] = so_far + repeats * more;
    added = MAX (added, more);
  }
  outcome->seconds += repeats * added;
  for (int class = 0; class < TUTTI_N_LINK_CLASSES && outcome->seconds > 0; class ++)
    outcome->link_use[class] = busy[class] / outcome->seconds;
  outcome->n_transfers += start.n_transfers;
  if (options->give_up_after > 0 && outcome->seconds > options->give_up_after)
    outcome->seconds = INFINITY;
  return TRUE;
}

static TuttiFolding
choose_folding (const TuttiJob *job, const TuttiSimOptions *options)
{
  const gboolean is_watched = options->slices.add != NULL || options->explainer != NULL;

  if (options->fold == TUTTI_FOLD_OFF || options->trace_path != NULL)
    return tutti_folding_none (job);
  return (is_watched ? tutti_folding_choose_watched : tutti_folding_choose) (
      job, options->fold_budget > 0 ? options->fold_budget : TUTTI_FOLD_BUDGET,
      options->rough_budget > 0 ? options->rough_budget : TUTTI_ROUGH_BUDGET);
}

/* Where one rank stands for others of its team, the check folds in its own way, and runs apart. */
static gboolean
simulate_folded (const TuttiJob *job, const TuttiJob *check, const TuttiFolding *folding,
                 const TuttiSimOptions *options, TuttiOutcome *outcome, GError **error)
{
  const TuttiJob *beside = tutti_fold_keeps_teams (&folding->map) ? check : NULL;
  TuttiSimOptions unhashed = *options;
  TuttiPrediction apart = { 0 };

  unhashed.skips_hash = TRUE;
  if (!tutti_simulate_pass (job, beside, folding, options, outcome, error) ||
      (folding->loops_apart > 0 && isfinite (outcome->seconds) &&
       !extrapolate (job, beside, folding, options, outcome, error)) ||
      (check != beside && !tutti_simulate (check, &unhashed, &apart, error)))
    return FALSE;
  outcome->seconds = MAX (outcome->seconds, apart.seconds);
  return TRUE;
}

gboolean
tutti_simulate (const TuttiJob *job, const TuttiSimOptions *options, TuttiPrediction *prediction,
                GError **error)
{
  static const TuttiSimOptions defaults;
  const int n_devices = tutti_cluster_size (job->cluster);
  const gboolean times_check = tutti_simulates_argcheck (job->recipes[0]);
  g_autoptr (TuttiJob) check = NULL;
  TuttiOutcome outcome;

  if (options == NULL)
    options = &defaults;
  if ((times_check || !options->skips_hash) && !tutti_job_new_argcheck (job, &check, error))
    return FALSE;

  const TuttiFolding folding = choose_folding (job, options);
  if (!simulate_folded (job, times_check ? check : NULL, &folding, options, &outcome, error))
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

  const gboolean ran_all = !folding.is_reduced && prediction->n_simulated == n_devices;
  uint64_t check_hash = 0;
  if (ran_all && !tutti_recipe_is_lowered (job->recipes[0]) &&
      (check == NULL || (times_check && tutti_fold_keeps_teams (&folding.map)))) {
    prediction->hash = outcome.hash;
  } else if (!options->skips_hash && (ran_all || n_devices <= TUTTI_MAX_HASHED_RANKS)) {
    if (!tutti_job_hash (job, &prediction->hash, error) ||
        (check != NULL && !tutti_job_hash (check, &check_hash, error)))
      return FALSE;
    prediction->hash += check_hash;
  }
  return TRUE;
}
