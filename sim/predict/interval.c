/* The latencies and the rates of a cluster err independently, each in proportion to its share of
 * the time, so their logarithms add in squares. scripts/fit/uncertainty.py fits the same formula.
 */
#include "sim/predict/interval.h"

#include "algos/job/bound.h"
#include "algos/select/auto.h"
#include "algos/vendor/vendor.h"

/* Times level off at both ends of a sweep, so a further size is less of a risk than a further
 * scale. */
#define DOUBLINGS_OF_A_SIZE 0.25
#define DOUBLINGS_OF_AN_OPERATOR 1.0

static double
doublings_outside (uint64_t value, uint64_t least, uint64_t most)
{
  const double at = fmax ((double) value, 1);

  return log2 (fmax (1, fmax ((double) least / at, at / fmax ((double) most, 1))));
}

static double
count_doublings (const TuttiTeam *team, TuttiOperator op, uint64_t bytes)
{
  const TuttiCluster *cluster = team->cluster;
  const TuttiCalibrated *seen = &cluster->calibrated;
  /* The rest of the cluster does not matter to a group that stays in one domain. */
  const int nodes = tutti_team_spans_domains (team) ? cluster->nodes : cluster->intra.nodes;
  const uint64_t scales[] = { nodes, cluster->devices_per_node, bytes };

  if (seen->operators == NULL)
    return doublings_outside (nodes, 1, cluster->uncertainty.nodes);

  g_auto (GStrv) operators = g_strsplit_set (seen->operators, ", ", -1);
  double doublings = g_strv_contains ((const char *const *) operators, tutti_operator_names[op])
                         ? 0
                         : DOUBLINGS_OF_AN_OPERATOR;
  for (int scale = 0; scale < TUTTI_N_SCALES; scale++)
    doublings += doublings_outside (scales[scale], seen->least[scale], seen->most[scale]) *
                 (scale == TUTTI_BY_BYTES ? DOUBLINGS_OF_A_SIZE : 1);
  return doublings;
}

static TuttiErrorSources
sources_of_recipe (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const char *method = recipe->vendor_choice;

  return (TuttiErrorSources){
    .doublings = count_doublings (recipe->team, call->op, tutti_call_bytes (call)),
    .leaves_domain = tutti_team_spans_domains (recipe->team),
    .is_sends = call->op >= TUTTI_ALLTOALL && call->op <= TUTTI_SENDRECV,
    .is_own = method == NULL,
    .method = g_str_hash (method != NULL ? method : "") + recipe->choice.engine,
  };
}

TuttiErrorSources
tutti_error_sources (const TuttiJob *job, const TuttiPrediction *prediction)
{
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const gboolean reduces_in_switch = !tutti_vendor_check_runnable (job->recipes[0], NULL);
  TuttiErrorSources sources = sources_of_recipe (job->recipes[0], &call);
  double busy = 0;

  for (int class = 0; class < TUTTI_N_LINK_CLASSES; class ++)
    busy = fmax (busy, prediction->link_use[class]);
  for (int team = 1; team < job->n_teams; team++)
    sources.leaves_domain |= tutti_team_spans_domains (job->teams[team]);
  sources.seconds = prediction->seconds;
  /* The bound is for devices that reduce. A switch that does so halves their traffic at best. */
  sources.least_seconds = tutti_bound (job) / (reduces_in_switch ? 2 : 1);
  sources.latency_share = fmax (1 - busy, 0);
  return sources;
}

/* The latency is taken to be the time of the shortest AllReduce. */
TuttiErrorSources
tutti_error_sources_estimate (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiCall shortest = { TUTTI_ALLREDUCE, .n_ranks = call->n_ranks, .count = 1 };
  const TuttiChoice open = tutti_choice_open ();
  g_autoptr (TuttiRecipe) quickest =
      tutti_recipe_new (recipe->team, &shortest, &open, recipe->limits, NULL);
  const double latency = quickest != NULL ? tutti_recipe_estimate (quickest, &shortest) : 0;
  const double seconds = tutti_recipe_estimate (recipe, call);
  TuttiErrorSources sources = sources_of_recipe (recipe, call);

  sources.seconds = isfinite (seconds) ? seconds : latency;
  sources.latency_share = sources.seconds > latency ? latency / sources.seconds : 1;
  return sources;
}

/* The logarithms of the factors by which each source may move one end of the interval. */
typedef struct {
  double latency, bandwidth, own, beyond;
} EndErrors;

static EndErrors
errors_at_end (const TuttiUncertainty *uncertainty, const TuttiErrorSources *sources,
               gboolean is_high)
{
  const TuttiErrorRanges *ranges =
      sources->leaves_domain ? &uncertainty->between : &uncertainty->inside;
  const double power = sources->is_sends ? uncertainty->sends : 1, share = sources->latency_share;

  return (EndErrors){
    power * share * log (is_high ? ranges->latency.high : 1 / ranges->latency.low),
    power * (1 - share) * log (is_high ? ranges->bandwidth.high : 1 / ranges->bandwidth.low),
    sources->is_own ? log (uncertainty->own_algorithms) : 0,
    sources->doublings * log (uncertainty->beyond),
  };
}

static double
factor_at_end (const TuttiUncertainty *uncertainty, const TuttiErrorSources *sources,
               gboolean is_high)
{
  const EndErrors errors = errors_at_end (uncertainty, sources, is_high);

  return exp (hypot (errors.latency, errors.bandwidth) + errors.own + errors.beyond);
}

TuttiTimeInterval
tutti_time_interval (const TuttiUncertainty *uncertainty, const TuttiErrorSources *sources)
{
  const double seconds = sources->seconds;
  const double low = seconds / factor_at_end (uncertainty, sources, FALSE);

  return (TuttiTimeInterval){ fmin (fmax (low, sources->least_seconds), seconds),
                              seconds * factor_at_end (uncertainty, sources, TRUE) };
}

/* Both use the same links at the same scale, so those errors cancel as far as their shares agree.
 * The costs of software cancel only within one method. */
double
tutti_ratio_uncertainty (const TuttiUncertainty *uncertainty, const TuttiErrorSources *a,
                         const TuttiErrorSources *b)
{
  double sum = 0;

  for (int is_high = 0; is_high < 2; is_high++) {
    const EndErrors x = errors_at_end (uncertainty, a, is_high);
    const EndErrors y = errors_at_end (uncertainty, b, is_high);
    const double software = a->method == b->method ? fabs (x.latency - y.latency)
                                                   : hypot (x.latency + x.own, y.latency + y.own);
    sum += hypot (software, x.bandwidth - y.bandwidth);
  }
  return exp (sum / 2);
}
