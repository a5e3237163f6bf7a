/* Estimates order the candidates. The first is simulated, then those whose estimate leaves them a
 * chance, and then the best few are refined by a pattern search over split and loop. The search
 * stops early at the lower bound. */
#include "sim/tune/search.h"

#include "algos/job/bound.h"
#include "algos/rounds/lower.h"
#include "algos/select/auto.h"
#include "base/core/arith.h"
#include "sim/budgets.h"

#define MIN_GAIN 1.001      /* to replace a choice by another */
#define MIN_LOOP_GAIN 1.008 /* to pay for twice the loops */
#define AT_THE_BOUND 1.015
#define CONFIRMED_ERROR 0.02
#define ESTIMATE_ERROR 1.6 /* candidates whose estimate is this much worse are dropped */
#define CONTENDER 1.08     /* candidates this close to the best are refined too */
#define REFINABLE 1.15     /* refining gains less than this */
#define FINEST_SPLIT_STEP (1.0 / 512)

enum {
  MAX_LEADS = 3,
  MAX_LOOPS = 512,
  SCANNED_SPLITS = 16,
  MIN_LOOP_BYTES = 1024,
  /* The wide rounds simulate about this many transfers, but at least MIN_RIVALS candidates. */
  TRANSFER_BUDGET = 400000,
  MIN_RIVALS = 4,
  /* A rival that takes over a second gets so many operations for each of the best one's transfers.
   */
  RIVAL_OPS_PER_TRANSFER = 32,
};

typedef enum { FIRST, RIVALS, REFINING, STOPPED } Phase;

/* A candidate under refinement. */
typedef struct {
  TuttiTrial best;
  double split_step;
  gboolean moved, scanned;
} Lead;

struct TuttiSearch {
  TuttiChoice wanted;
  TuttiSubject subject;
  TuttiJob *job; /* owns the subject's team and blocks */
  double bound, to_beat;
  GArray *candidates; /* TuttiCandidate */
  GArray *tried;      /* TuttiChoice */
  Phase phase;
  TuttiTrial best;
  GArray *leads; /* Lead, fastest first when refining starts */
};

TuttiSearch *
tutti_search_new (const TuttiCluster *cluster, const TuttiRequest *request,
                  const TuttiChoice *wanted, TuttiLimits limits, gboolean is_free, GError **error)
{
  g_autoptr (TuttiJob) job = tutti_job_new (cluster, request, wanted, limits, error);
  if (job == NULL)
    return NULL;

  TuttiChoice settled = *wanted;
  settled.forest = job->recipes[0]->choice.forest;

  const TuttiSubject subject = { job->teams[0], tutti_calls_get (job->calls, 0), limits, is_free };
  GArray *candidates = tutti_target_candidates (&subject, &settled, error);
  if (candidates == NULL)
    return NULL;

  TuttiSearch *search = g_new (TuttiSearch, 1);
  *search = (TuttiSearch){
    *wanted,
    subject,
    job,
    tutti_bound (job),
    INFINITY,
    candidates,
    .tried = g_array_new (FALSE, FALSE, sizeof (TuttiChoice)),
    .best = { g_array_index (candidates, TuttiCandidate, 0).choice, .seconds = INFINITY },
    .leads = g_array_new (FALSE, FALSE, sizeof (Lead)),
  };
  job = NULL;
  return search;
}

void
tutti_search_free (TuttiSearch *search)
{
  tutti_job_free (search->job);
  g_array_unref (search->candidates);
  g_array_unref (search->tried);
  g_array_unref (search->leads);
  g_free (search);
}

const TuttiTrial *
tutti_search_best (const TuttiSearch *search)
{
  return &search->best;
}

void
tutti_search_set_bar (TuttiSearch *search, double seconds)
{
  search->to_beat = seconds;
}

void
tutti_search_demand (TuttiSearch *search, double seconds)
{
  const double estimate = g_array_index (search->candidates, TuttiCandidate, 0).seconds;

  search->to_beat = MIN (search->to_beat, seconds);
  if (search->bound >= search->to_beat || estimate > ESTIMATE_ERROR * search->to_beat)
    search->phase = STOPPED;
}

double
tutti_search_bound (const TuttiSearch *search)
{
  return search->bound;
}

int
tutti_search_count_trials (const TuttiSearch *search)
{
  return (int) search->tried->len;
}

TuttiJob *
tutti_search_job (const TuttiSearch *search, const TuttiChoice *choice, GError **error)
{
  const TuttiSubject *subject = &search->subject;
  g_autoptr (TuttiJob) job =
      tutti_job_new (search->job->cluster, &search->job->request, choice, subject->limits, error);

  if (job == NULL || (tutti_recipe_is_lowered (job->recipes[0]) && !subject->is_free &&
                      !tutti_rounds_check_size (job->recipes[0], &subject->call, error)))
    return NULL;
  return g_steal_pointer (&job);
}

static void
propose (TuttiSearch *search, GArray *trials, const TuttiChoice *choice, int lead,
         double give_up_after)
{
  give_up_after = MIN (give_up_after, REFINABLE * search->to_beat);

  TuttiTrial trial = { *choice, isinf (give_up_after) ? 0 : give_up_after, .lead = lead };

  tutti_target_round_loop (&search->subject, &trial.choice);

  for (guint i = 0; i < search->tried->len; i++)
    if (tutti_choice_equal (&trial.choice, &g_array_index (search->tried, TuttiChoice, i)))
      return;
  g_array_append_val (search->tried, trial.choice);
  g_array_append_val (trials, trial);
}

/* How many simulations as large as the best one's a wide round can afford. */
static uint64_t
affordable (const TuttiSearch *search)
{
  return TRANSFER_BUDGET / MAX (search->best.n_transfers, 1);
}

static void
propose_rivals (TuttiSearch *search, GArray *trials)
{
  const TuttiCandidate *candidates = (const TuttiCandidate *) search->candidates->data;
  const double hopeless =
      ESTIMATE_ERROR * MIN (MAX (candidates[0].seconds, search->best.seconds), search->to_beat);
  /* A user's algorithm has no estimates to go by. */
  const uint64_t most =
      isinf (candidates[0].seconds) ? G_MAXUINT : MAX (MIN_RIVALS, affordable (search));
  const double max_ops = CLAMP ((double) RIVAL_OPS_PER_TRANSFER * search->best.n_transfers,
                                TUTTI_FOLD_BUDGET, TUTTI_MAX_RIVAL_OPS);
  const guint first = trials->len;

  for (guint i = 1; i < search->candidates->len && i <= most && candidates[i].seconds <= hopeless;
       i++)
    propose (search, trials, &candidates[i].choice, -1, CONTENDER * search->best.seconds);
  for (guint i = first; i < trials->len && isfinite (search->best.seconds); i++)
    g_array_index (trials, TuttiTrial, i).max_ops = max_ops;
}

static int
compare_leads (gconstpointer a, gconstpointer b)
{
  return TUTTI_COMPARE (((const Lead *) a)->best.seconds, ((const Lead *) b)->best.seconds);
}

static void
choose_leads (TuttiSearch *search)
{
  const guint most = CLAMP (affordable (search) / SCANNED_SPLITS, 1, MAX_LEADS);
  guint kept = 0;

  g_array_sort (search->leads, compare_leads);
  /* Equal times mean one schedule under two names, as with any template on a level of two. */
  for (guint i = search->leads->len; i-- > 1;)
    if (compare_leads (&g_array_index (search->leads, Lead, i),
                       &g_array_index (search->leads, Lead, i - 1)) == 0)
      g_array_remove_index (search->leads, i);
  while (kept < MIN (search->leads->len, most) &&
         g_array_index (search->leads, Lead, kept).best.seconds <= CONTENDER * search->best.seconds)
    kept++;
  g_array_set_size (search->leads, kept);
}

static void
propose_split (TuttiSearch *search, GArray *trials, int index, double split)
{
  const Lead *lead = &g_array_index (search->leads, Lead, index);
  TuttiChoice choice = lead->best.choice;

  choice.split = CLAMP (split, 0, 1);
  propose (search, trials, &choice, index, lead->best.seconds);
}

static void
propose_splits (TuttiSearch *search, GArray *trials, int index)
{
  Lead *lead = &g_array_index (search->leads, Lead, index);
  const double split = lead->best.choice.split;

  if (isnan (split) || !isnan (search->wanted.split))
    return;
  /* A scan finds the dips that latency makes, above all at the ends, where one part vanishes. */
  for (int i = 0; !lead->scanned && affordable (search) >= SCANNED_SPLITS && i <= SCANNED_SPLITS;
       i++)
    propose_split (search, trials, index, (double) i / SCANNED_SPLITS);
  lead->scanned = TRUE;
  if (lead->split_step >= FINEST_SPLIT_STEP) {
    propose_split (search, trials, index, split - lead->split_step);
    propose_split (search, trials, index, split + lead->split_step);
  }
}

static void
propose_loops (TuttiSearch *search, GArray *trials, int index)
{
  const TuttiTrial *best = &g_array_index (search->leads, Lead, index).best;
  const uint64_t length = tutti_ceil_div (search->job->request.bytes, MAX (best->n_loops, 1));
  TuttiChoice choice = best->choice;

  if (search->wanted.loop_bytes > 0 || tutti_operator_hides_size (search->subject.call.op))
    return;
  if (length > MIN_LOOP_BYTES && 2 * best->n_loops <= MAX_LOOPS) {
    choice.loop_bytes = (uint64_t) 1 << (g_bit_storage (length * 2 / 3) - 1);
    if (best->choice.loop_bytes > 0)
      choice.loop_bytes = MIN (choice.loop_bytes, best->choice.loop_bytes / 2);
    propose (search, trials, &choice, index, best->seconds);
  }
  if (best->choice.loop_bytes > 0) {
    choice.loop_bytes =
        2 * best->choice.loop_bytes < search->job->request.bytes ? 2 * best->choice.loop_bytes : 0;
    propose (search, trials, &choice, index, best->seconds);
  }
}

static void
propose_neighbours (TuttiSearch *search, GArray *trials, int index)
{
  Lead *lead = &g_array_index (search->leads, Lead, index);
  const guint before = trials->len;

  do {
    if (!lead->moved)
      lead->split_step /= 2;
    if (!lead->scanned || lead->moved)
      propose_loops (search, trials, index);
    lead->moved = FALSE;
    propose_splits (search, trials, index);
    lead->scanned = TRUE;
  } while (trials->len == before && lead->split_step >= FINEST_SPLIT_STEP);
}

/* The estimate of a forest has chosen its loops, so if it proves right there is nothing to refine.
 */
static gboolean
confirms_estimate (const TuttiSearch *search)
{
  const double estimate = g_array_index (search->candidates, TuttiCandidate, 0).seconds;

  return search->best.choice.forest != NULL &&
         fabs (search->best.seconds / estimate - 1) < CONFIRMED_ERROR;
}

void
tutti_search_propose (TuttiSearch *search, GArray *trials)
{
  const guint before = trials->len;

  if (search->phase == STOPPED)
    return;
  if (search->tried->len == 0) {
    propose (search, trials, &search->best.choice, -1, INFINITY);
    return;
  }
  if (search->best.seconds <= AT_THE_BOUND * search->bound || confirms_estimate (search))
    return;
  if (search->phase == FIRST) {
    search->phase = RIVALS;
    propose_rivals (search, trials);
    if (trials->len > before)
      return;
  }
  if (search->phase == RIVALS) {
    search->phase = REFINING;
    choose_leads (search);
  }
  for (guint i = 0; i < search->leads->len; i++)
    propose_neighbours (search, trials, (int) i);
}

static gboolean
beats (const TuttiTrial *trial, const TuttiTrial *holder)
{
  return trial->seconds * (trial->n_loops > holder->n_loops ? MIN_LOOP_GAIN : MIN_GAIN) <
         holder->seconds;
}

void
tutti_search_learn (TuttiSearch *search, const TuttiTrial *trial)
{
  if (isinf (trial->seconds))
    return;
  if (beats (trial, &search->best))
    search->best = *trial;
  if (trial->lead < 0) {
    const Lead lead = { *trial, 1.0 / SCANNED_SPLITS, .moved = FALSE };
    g_array_append_val (search->leads, lead);
    return;
  }

  Lead *lead = &g_array_index (search->leads, Lead, trial->lead);
  if (beats (trial, &lead->best)) {
    lead->best = *trial;
    lead->moved = TRUE;
  }
}
