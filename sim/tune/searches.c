#include "sim/tune/searches.h"

#include "base/core/workers.h"
#include "sim/budgets.h"

/* A search takes about this many rounds; each is given that share of the progress still to make. */
enum { DEFAULT_ROUNDS = 4 };

typedef struct {
  const TuttiTuneOptions *options;
  GPtrArray *searches;
  GArray *trials;   /* TuttiTrial, of this round */
  GArray *owners;   /* guint: each trial's search */
  double done, end; /* the fractions at the start of this round, and after the last */
} Tuner;

static gboolean
simulate_trial (const TuttiSearch *search, TuttiSimOptions options, TuttiTrial *trial,
                GError **error)
{
  g_autoptr (TuttiJob) job = tutti_search_job (search, &trial->choice, error);
  TuttiPrediction prediction;

  trial->seconds = INFINITY;
  options.give_up_after = trial->give_up_after;
  options.trace_path = NULL;
  options.skips_hash = TRUE;
  options.slack = TUTTI_TUNING_SLACK;
  options.fold_budget = TUTTI_QUICK_FOLD_BUDGET;
  options.rough_budget = TUTTI_TUNING_ROUGH_BUDGET;
  options.max_ops = trial->give_up_after > 0 ? TUTTI_MAX_RIVAL_OPS : 0;
  if (trial->max_ops > 0)
    options.max_ops = trial->max_ops;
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
  simulate_trial (tuner->searches->pdata[g_array_index (tuner->owners, guint, index)],
                  tuner->options->sim, trial, NULL);
}

static double
fraction_done (const Tuner *tuner, size_t n_done)
{
  return tuner->done +
         (tuner->end - tuner->done) / DEFAULT_ROUNDS * (double) n_done / tuner->trials->len;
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
    for (size_t i = 0; i < work.n_tasks; i++)
      tutti_search_learn (tuner->searches->pdata[g_array_index (tuner->owners, guint, i)],
                          &results[i]);
    tuner->done = fraction_done (tuner, work.n_tasks);
  }
  return TRUE;
}

gboolean
tutti_searches_run (GPtrArray *searches, const TuttiTuneOptions *options, double from, double to,
                    GError **error)
{
  g_autoptr (GArray) trials = g_array_new (FALSE, FALSE, sizeof (TuttiTrial));
  g_autoptr (GArray) owners = g_array_new (FALSE, FALSE, sizeof (guint));

  return run_rounds (&(Tuner){ options, searches, trials, owners, from, to }, error);
}

gboolean
tutti_search_explain (const TuttiSearch *search, const TuttiTuneOptions *options, GError **error)
{
  TuttiTrial first = *tutti_search_best (search);

  return simulate_trial (search, options->sim, &first, error);
}
