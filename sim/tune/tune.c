/* The library's own collective is simulated first, and sets the time to beat. Searches find the
 * best of each kind of rival. These are then simulated in full, and the fastest wins. */
#include "sim/tune/tune.h"

#include "algos/synth/synth.h"
#include "base/core/workers.h"

/* What it takes to replace the library's own choice. HCCL's rivals are priced by the same costs as
 * its own. On GPUs each protocol, and a round, has costs of its own, which are fitted apart and
 * are each some per cent off. */
#define MIN_GAIN_ON_ASCEND 1.02
#define MIN_GAIN_ON_GPUS 1.1

/* A synthesised schedule serves fewer calls than a general one, and makes a longer plan. */
#define MIN_GAIN_OF_SYNTH 1.03
/* On an ordinary cluster, a call that takes this many times its bound is waiting for latencies. */
#define LATENCY_BOUND 12

/* Unless it is asked for, synthesis is tried on up to this many devices: for pairs of ranks on a
 * graph, and on any other cluster. That also needs a call of so many bytes. */
enum { MAX_PAIRWISE_SYNTHESISED = 256, MAX_SYNTHESISED = 128, MIN_SYNTHESISED_BYTES = 1 << 20 };

/* The shares of the progress at which the steps end. */
#define LIBRARY_TIMED 0.2
#define HALF_SEARCHED 0.4
#define SEARCHED 0.6
#define JUDGED 0.7

/* Those for which NCCL asks a tuner plug-in. */
#define TUNABLE_OPERATORS                                                                          \
  (TUTTI_OPERATOR_BIT (TUTTI_ALLREDUCE) | TUTTI_OPERATOR_BIT (TUTTI_REDUCE) |                      \
   TUTTI_OPERATOR_BIT (TUTTI_BROADCAST) | TUTTI_OPERATOR_BIT (TUTTI_ALLGATHER) |                   \
   TUTTI_OPERATOR_BIT (TUTTI_REDUCESCATTER))

/* The library as it is, the library with its choice forced, and one of tutti's schedules. */
typedef enum { LIBRARY, FORCED, OWN, N_RIVALS } Rival;

typedef struct {
  Rival winner; /* N_RIVALS if none could be simulated */
  TuttiPrediction prediction;
  TuttiErrorSources library;
  double to_beat;
} Verdict;

typedef struct {
  Verdict verdict;                 /* so far */
  TuttiSearch *searches[N_RIVALS]; /* NULL where there is nothing to search */
  TuttiChoice choices[N_RIVALS];   /* with no algorithm for a rival that is missing */
  gboolean library_competes;       /* else it only gives the time to compare with */
  size_t leader;                   /* the tuning whose searches decide for this one */
  TuttiSearch *synth, *general;
} Contest;

typedef struct {
  const TuttiCluster *cluster;
  TuttiTuning *tunings;
  size_t n_tunings;
  TuttiLimits limits;
  const TuttiTuneOptions *options;
  Contest *contests;
  GPtrArray *searches; /* owns all */
  Rival first_judged;  /* in the current step */
} Tuner;

/* Where ranks know only their own sizes, a job makes the choice of the largest for all. */
static size_t
find_leader (const Tuner *tuner, size_t index)
{
  const TuttiRequest *request = &tuner->tunings[index].request;

  for (size_t i = 0; i < tuner->n_tunings && tutti_operator_hides_size (request->op); i++) {
    const TuttiRequest *other = &tuner->tunings[i].request;
    if (other->op == request->op && other->shape.size == request->shape.size &&
        other->shape.stride == request->shape.stride &&
        other->bytes > tuner->tunings[index].request.bytes)
      index = i;
  }
  return index;
}

static TuttiSearch *
start_search (Tuner *tuner, const TuttiTuning *tuning, const TuttiChoice *wanted,
              TuttiLimits limits, gboolean is_free, GError **error)
{
  TuttiSearch *search =
      tutti_search_new (tuner->cluster, &tuning->request, wanted, limits, is_free, error);

  if (search != NULL)
    g_ptr_array_add (tuner->searches, search);
  return search;
}

/* What the user asks for is searched within what the target can do if possible, and else freely. */
static TuttiSearch *
start_asked_search (Tuner *tuner, const TuttiTuning *tuning, GError **error)
{
  const TuttiChoice *wanted = &tuning->wanted;
  const gboolean is_strict = tuner->options->is_strict && !tutti_choice_is_vendor (wanted);
  TuttiSearch *search =
      is_strict || wanted->loop_bytes == 0
          ? start_search (tuner, tuning, wanted, tuner->limits, FALSE, is_strict ? error : NULL)
          : NULL;

  return search != NULL || is_strict
             ? search
             : start_search (tuner, tuning, wanted, tuner->limits, TRUE, error);
}

static gboolean
open_contest (Tuner *tuner, size_t index, GError **error)
{
  const TuttiTuning *tuning = &tuner->tunings[index];
  const TuttiOperator op = tuning->request.op;
  const TuttiChoice open = tutti_choice_open ();
  const TuttiChoice vendor = tutti_choice_vendor (
      tuner->limits.target == TUTTI_FOR_HCCL ? tuning->wanted.engine : TUTTI_ENGINE_DEFAULT);
  Contest *contest = &tuner->contests[index];

  contest->verdict = (Verdict){ N_RIVALS, .library.seconds = NAN, .to_beat = INFINITY };
  contest->leader = find_leader (tuner, index);
  if (tuner->cluster->library != TUTTI_LIBRARY_NONE &&
      tutti_library_may_serve (&open, op, tuner->limits)) {
    contest->choices[LIBRARY] = vendor;
    contest->library_competes = tutti_library_may_serve (&tuning->wanted, op, tuner->limits) ||
                                tutti_choice_equal (&tuning->wanted, &vendor);
  }
  if (contest->leader != index)
    return TRUE;
  if (!contest->library_competes)
    return (contest->searches[OWN] = start_asked_search (tuner, tuning, error)) != NULL;
  /* One choice would serve all sizes, and none beats the library at all of them. */
  if (tutti_operator_hides_size (op))
    return TRUE;
  if (tutti_target_is_gpu (tuner->limits.target) && (TUTTI_OPERATOR_BIT (op) & TUNABLE_OPERATORS))
    contest->searches[FORCED] = start_search (tuner, tuning, &vendor, tuner->limits, FALSE, NULL);
  if (!tutti_choice_is_vendor (&tuning->wanted))
    contest->searches[OWN] =
        start_search (tuner, tuning, &tuning->wanted, tuner->limits, FALSE, NULL);
  return TRUE;
}

/* HCCL cannot be given a schedule, and on a host the processor sets the pace rather than links. */
static gboolean
may_synthesise (const Tuner *tuner, size_t index)
{
  const TuttiTuning *tuning = &tuner->tunings[index];
  const TuttiOperator op = tuning->request.op;
  const gboolean is_pairwise = tutti_operator_takes_paths (op) && op != TUTTI_SCATTER;

  return tuner->contests[index].searches[OWN] != NULL && tuner->limits.target != TUTTI_FOR_HCCL &&
         tuner->cluster->host.cores == 0 && tutti_choice_is_auto (&tuning->wanted) &&
         isnan (tuning->wanted.split) && tuning->wanted.n_settings == 0 &&
         tutti_cluster_size (tuner->cluster) <= (tuner->cluster->graph == NULL ? MAX_SYNTHESISED
                                                 : is_pairwise ? MAX_PAIRWISE_SYNTHESISED
                                                               : TUTTI_MAX_FOREST_DEVICES);
}

/* Whether the general schedules, which have been searched, leave much to gain. */
static gboolean
is_far_from_bound (const Tuner *tuner, size_t index)
{
  const Contest *contest = &tuner->contests[index];
  const double bound = tutti_search_bound (contest->searches[OWN]);
  const double seconds =
      MIN (tutti_search_best (contest->searches[OWN])->seconds, contest->verdict.to_beat);

  return tuner->tunings[index].request.bytes >= MIN_SYNTHESISED_BYTES &&
         seconds > MIN_GAIN_OF_SYNTH * MIN_GAIN_OF_SYNTH * bound && seconds < LATENCY_BOUND * bound;
}

/* Appends to @started the searches of `synth` that may win. */
static void
start_synthesis (Tuner *tuner, GPtrArray *started)
{
  for (size_t i = 0; i < tuner->n_tunings; i++) {
    Contest *contest = &tuner->contests[i];
    TuttiChoice wanted = tuner->tunings[i].wanted;

    if (!may_synthesise (tuner, i) ||
        (tuner->cluster->graph == NULL && !is_far_from_bound (tuner, i)))
      continue;
    wanted.algo = g_intern_static_string (tutti_synth.name);
    contest->synth = start_search (tuner, &tuner->tunings[i], &wanted, tuner->limits, FALSE, NULL);
    if (contest->synth == NULL)
      continue;
    tutti_search_demand (contest->synth, MIN (contest->verdict.to_beat,
                                              tutti_search_best (contest->searches[OWN])->seconds /
                                                  MIN_GAIN_OF_SYNTH));
    g_ptr_array_add (started, contest->synth);
  }
}

/* On an ordinary cluster the general schedules often leave nothing to gain, so they go first. On a
 * graph they are far off and slow to simulate, so `synth` sets the time for them to beat. */
static gboolean
run_searches (Tuner *tuner, GError **error)
{
  const gboolean is_graph = tuner->cluster->graph != NULL;
  g_autoptr (GPtrArray) started = g_ptr_array_new ();

  if (is_graph)
    start_synthesis (tuner, started);
  if (!tutti_searches_run (is_graph ? started : tuner->searches, tuner->options, LIBRARY_TIMED,
                           HALF_SEARCHED, error))
    return FALSE;
  for (Contest *contest = tuner->contests; contest < tuner->contests + tuner->n_tunings; contest++)
    if (contest->synth != NULL)
      tutti_search_demand (contest->searches[OWN],
                           tutti_search_best (contest->synth)->seconds * MIN_GAIN_OF_SYNTH);
  if (!is_graph)
    start_synthesis (tuner, started);
  if (!tutti_searches_run (tuner->searches, tuner->options, HALF_SEARCHED, SEARCHED, error))
    return FALSE;
  for (Contest *contest = tuner->contests; contest < tuner->contests + tuner->n_tunings;
       contest++) {
    if (contest->synth != NULL && tutti_search_best (contest->synth)->seconds * MIN_GAIN_OF_SYNTH <
                                      tutti_search_best (contest->searches[OWN])->seconds) {
      contest->general = contest->searches[OWN];
      contest->searches[OWN] = contest->synth;
    }
  }
  return TRUE;
}

/* If every choice failed and nothing else competes, simulating the first again tells why. */
static gboolean
take_finalists (const Tuner *tuner, Contest *contest, GError **error)
{
  for (Rival rival = FORCED; rival < N_RIVALS; rival++) {
    const TuttiSearch *search = tuner->contests[contest->leader].searches[rival];
    if (search == NULL ||
        (isinf (tutti_search_best (search)->seconds) && contest->library_competes))
      continue;
    if (isinf (tutti_search_best (search)->seconds) &&
        !tutti_search_explain (search, tuner->options, error))
      return FALSE;
    contest->choices[rival] = tutti_search_best (search)->choice;
  }
  return TRUE;
}

/* @sources may be NULL. */
static gboolean
simulate (const Tuner *tuner, size_t index, const TuttiChoice *choice, TuttiPrediction *prediction,
          TuttiErrorSources *sources, GError **error)
{
  g_autoptr (TuttiJob) job =
      tutti_job_new (tuner->cluster, &tuner->tunings[index].request, choice, tuner->limits, error);

  if (job == NULL || !tutti_simulate (job, &tuner->options->sim, prediction, error))
    return FALSE;
  if (sources != NULL)
    *sources = tutti_error_sources (job, prediction);
  return TRUE;
}

/* On GPUs a gain must also exceed one launch, since that of tutti's kernel is only assumed. */
static double
time_to_beat (const Tuner *tuner, double library)
{
  if (!tutti_target_is_gpu (tuner->limits.target))
    return library / MIN_GAIN_ON_ASCEND;
  return MIN (library / MIN_GAIN_ON_GPUS,
              library - tuner->cluster->device.costs[TUTTI_ENGINE_ROUNDS].launch);
}

/* Simulates the choices that the contest has got since its last verdict. Sizes usually ascend, so
 * going backwards starts the longest simulations first. */
static void
judge (size_t task, void *result, void *data)
{
  const Tuner *tuner = data;
  const size_t index = tuner->n_tunings - 1 - task;
  const Contest *contest = &tuner->contests[index];
  Verdict *verdict = result;

  *verdict = contest->verdict;
  for (Rival rival = tuner->first_judged; rival < N_RIVALS; rival++) {
    const TuttiSearch *search = contest->searches[rival];
    TuttiPrediction prediction;

    if (contest->choices[rival].algo == NULL ||
        (search != NULL && tutti_search_best (search)->seconds > verdict->to_beat) ||
        !simulate (tuner, index, &contest->choices[rival], &prediction,
                   rival == LIBRARY ? &verdict->library : NULL, NULL))
      continue;
    if ((rival != LIBRARY || contest->library_competes) && prediction.seconds < verdict->to_beat) {
      verdict->winner = rival;
      verdict->prediction = prediction;
      verdict->to_beat =
          rival == LIBRARY ? time_to_beat (tuner, prediction.seconds) : prediction.seconds;
    }
  }
}

static void
show_judged (size_t n_done, void *data)
{
  const Tuner *tuner = data;
  const double share = (double) n_done / (double) tuner->n_tunings;

  if (tuner->options->progress != NULL)
    tuner->options->progress (tuner->first_judged == LIBRARY
                                  ? share * LIBRARY_TIMED
                                  : SEARCHED + share * (JUDGED - SEARCHED),
                              tuner->options->data);
}

static gboolean
judge_all (Tuner *tuner, Rival first, GError **error)
{
  const TuttiTaskSet work = { tuner->n_tunings, sizeof (Verdict), judge, show_judged,
                              .data = tuner };
  g_autofree Verdict *verdicts = g_new (Verdict, tuner->n_tunings);

  tuner->first_judged = first;
  if (!tutti_work (&work, tuner->options->n_workers, verdicts, error))
    return FALSE;
  for (size_t i = 0; i < tuner->n_tunings; i++) {
    Contest *contest = &tuner->contests[i];
    contest->verdict = verdicts[tuner->n_tunings - 1 - i];
    for (Rival rival = FORCED; rival < N_RIVALS; rival++)
      if (contest->searches[rival] != NULL)
        tutti_search_set_bar (contest->searches[rival], contest->verdict.to_beat);
  }
  return TRUE;
}

static gboolean
choose_winners (Tuner *tuner, GError **error)
{
  for (size_t i = 0; i < tuner->n_tunings; i++)
    if (!take_finalists (tuner, &tuner->contests[i], error))
      return FALSE;
  if (!judge_all (tuner, FORCED, error))
    return FALSE;
  for (size_t i = 0; i < tuner->n_tunings; i++) {
    const Contest *contest = &tuner->contests[i];
    const Verdict *verdict = &contest->verdict;
    const Rival fallback = contest->library_competes ? LIBRARY : OWN;
    TuttiTuning *tuning = &tuner->tunings[i];

    tuning->choice = contest->choices[verdict->winner < N_RIVALS ? verdict->winner : fallback];
    tuning->prediction = verdict->prediction;
    tuning->library = verdict->library;
    /* A worker cannot hand back its error. */
    if (verdict->winner == N_RIVALS &&
        !simulate (tuner, i, &tuning->choice, &tuning->prediction, NULL, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
find_general_choices (Tuner *tuner, GError **error)
{
  const TuttiLimits limits = { tuner->limits.buffer_bytes, tuner->limits.deterministic,
                               TUTTI_FOR_TUTTI };
  const TuttiChoice open = tutti_choice_open ();

  for (size_t i = 0; i < tuner->n_tunings; i++) {
    const TuttiTuning *tuning = &tuner->tunings[i];
    Contest *contest = &tuner->contests[i];
    const gboolean is_synth = tuning->choice.forest != NULL;

    if (is_synth && contest->general != NULL && tuner->limits.target == TUTTI_FOR_TUTTI)
      continue;
    contest->general =
        (is_synth || tutti_choice_is_vendor (&tuning->choice)) && contest->leader == i
            ? start_search (tuner, tuning, &open, limits, FALSE, NULL)
            : NULL;
    if (contest->general != NULL && is_synth && tuner->cluster->graph != NULL)
      tutti_search_demand (contest->general, tuning->prediction.seconds * MIN_GAIN_OF_SYNTH);
  }
  if (!tutti_searches_run (tuner->searches, tuner->options, JUDGED, 1, error))
    return FALSE;
  for (size_t i = 0; i < tuner->n_tunings; i++) {
    const TuttiSearch *search = tuner->contests[tuner->contests[i].leader].general;
    tuner->tunings[i].general = search != NULL ? tutti_search_best (search)->choice : open;
  }
  return TRUE;
}

gboolean
tutti_tune (const TuttiCluster *cluster, TuttiTuning *tunings, size_t n_tunings, TuttiLimits limits,
            const TuttiTuneOptions *options, GError **error)
{
  g_autoptr (GPtrArray) searches =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_search_free);
  g_autofree Contest *contests = g_new0 (Contest, n_tunings);
  Tuner tuner = { cluster, tunings, n_tunings, limits, options, contests, .searches = searches };

  for (size_t i = 0; i < n_tunings; i++)
    if (!open_contest (&tuner, i, error))
      return FALSE;
  if (!judge_all (&tuner, LIBRARY, error) || !run_searches (&tuner, error) ||
      !choose_winners (&tuner, error) || !find_general_choices (&tuner, error))
    return FALSE;
  for (size_t i = 0; i < n_tunings; i++) {
    tunings[i].n_simulations = 0;
    for (Rival rival = FORCED; rival < N_RIVALS; rival++)
      if (contests[i].searches[rival] != NULL)
        tunings[i].n_simulations += tutti_search_count_trials (contests[i].searches[rival]);
  }
  return TRUE;
}
