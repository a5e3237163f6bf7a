/* Runs the searches side by side, and simulates each round of their proposals on all cores. */
#include "sim/tune/tune.h"

#include "base/core/workers.h"
#include "sim/budgets.h"
#include "sim/tune/search.h"

/* A search takes about this many rounds; each is given that share of the progress still to make. */
enum { DEFAULT_ROUNDS = 4 };

typedef struct {
  const TuttiCluster *cluster;
  TuttiTuning *tunings;
  TuttiLimits limits;
  const TuttiTuneOptions *options;
  GPtrArray *searches;
  GArray *trials; /* TuttiTrial, of this round */
  GArray *owners; /* guint: each trial's search */
  double done;    /* the fraction at the start of this round */
} Tuner;

static gboolean
simulate_trial (const Tuner *tuner, const TuttiTuning *tuning, TuttiTrial *trial, GError **error)
{
  g_autoptr (TuttiJob) job =
      tutti_job_new (tuner->cluster, &tuning->request, &trial->choice, tuner->limits, error);
  TuttiSimOptions options = tuner->options->sim;
  TuttiPrediction prediction;

  trial->seconds = INFINITY;
  options.give_up_after = trial->give_up_after;
  options.trace_path = NULL;
  options.skips_hash = options.skips_argcheck = TRUE;
  options.slack = TUTTI_TUNING_SLACK;
  options.fold_budget = TUTTI_QUICK_FOLD_BUDGET;
  options.max_ops = trial->give_up_after > 0 ? TUTTI_MAX_RIVAL_OPS : 0;
  if (job == NULL || !tutti_simulate (job, &options, &prediction, error))
    return FALSE;
  trial->seconds = prediction.seconds;
  trial->n_loops = job->recipes[0]->n_loops;
  trial->n_transfers = prediction.n_transfers;
  return TRUE;
}

/* A choice that a sibling team refuses, or that is too large to simulate, just loses. */
static void
run_trial (size_t index, void *result, void *data)
{
  const Tuner *tuner = data;
  TuttiTrial *trial = result;

  *trial = g_array_index (tuner->trials, TuttiTrial, index);
  simulate_trial (tuner, &tuner->tunings[g_array_index (tuner->owners, guint, index)], trial, NULL);
}

static double
fraction_done (const Tuner *tuner, size_t n_done)
{
  return tuner->done + (1 - tuner->done) / DEFAULT_ROUNDS * (double) n_done / tuner->trials->len;
}

static void
show_progress (size_t n_done, void *data)
{
  const Tuner *tuner = data;

  if (tuner->options->progress != NULL)
    tuner->options->progress (fraction_done (tuner, n_done), tuner->options->data);
}

/* Sizes usually ascend, so going backwards starts the longest simulations first. */
static void
collect_proposals (Tuner *tuner)
{
  g_array_set_size (tuner->trials, 0);
  g_array_set_size (tuner->owners, 0);
  for (guint i = tuner->searches->len; i-- > 0;) {
    tutti_search_propose (tuner->searches->pdata[i], tuner->trials);
    while (tuner->owners->len < tuner->trials->len)
      g_array_append_val (tuner->owners, i);
  }
}

static gboolean
run_rounds (Tuner *tuner, GError **error)
{
  for (collect_proposals (tuner); tuner->trials->len > 0; collect_proposals (tuner)) {
    const TuttiTaskSet work = { tuner->trials->len, sizeof (TuttiTrial), run_trial, show_progress,
                                .data = tuner };
    g_autofree TuttiTrial *results = g_new (TuttiTrial, work.n_tasks);

    if (!tutti_work (&work, tuner->options->n_workers, results, error))
      return FALSE;
    for (size_t i = 0; i < work.n_tasks; i++) {
      const guint owner = g_array_index (tuner->owners, guint, i);
      tutti_search_learn (tuner->searches->pdata[owner], &results[i]);
      tuner->tunings[owner].n_simulations++;
    }
    tuner->done = fraction_done (tuner, work.n_tasks);
  }
  return TRUE;
}

gboolean
tutti_tune (const TuttiCluster *cluster, TuttiTuning *tunings, size_t n_tunings, TuttiLimits limits,
            const TuttiTuneOptions *options, GError **error)
{
  g_autoptr (GPtrArray) searches =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_search_free);
  g_autoptr (GArray) trials = g_array_new (FALSE, FALSE, sizeof (TuttiTrial));
  g_autoptr (GArray) owners = g_array_new (FALSE, FALSE, sizeof (guint));
  Tuner tuner = { cluster, tunings, limits, options, searches, trials, owners, 0 };

  for (size_t i = 0; i < n_tunings; i++) {
    TuttiSearch *search = tutti_search_new (cluster, &tunings[i].request, &tunings[i].wanted,
                                            limits, options->target, error);
    if (search == NULL)
      return FALSE;
    g_ptr_array_add (searches, search);
    tunings[i].n_simulations = 0;
  }
  if (!run_rounds (&tuner, error))
    return FALSE;
  for (size_t i = 0; i < n_tunings; i++) {
    TuttiTrial best = *tutti_search_best (searches->pdata[i]);
    /* If every choice failed, simulating the first again tells why. */
    if (isinf (best.seconds) && !simulate_trial (&tuner, &tunings[i], &best, error))
      return FALSE;
    tunings[i].choice = best.choice;
    tunings[i].seconds = best.seconds;
  }
  return TRUE;
}
