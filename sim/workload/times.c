#include "sim/workload/times.h"

#include "algos/registry/registry.h"
#include "algos/select/auto.h"
#include "base/core/arith.h"
#include "base/text/names.h"
#include "base/text/units.h"
#include "sim/budgets.h"
#include "topologies/network/tiers.h"

#include <math.h>
#include <string.h>

TuttiChoice
tutti_setup_choice (const TuttiSetup *setup, TuttiOperator op)
{
  const char *algo = setup->choice.algo != NULL ? setup->choice.algo : "";
  g_autofree char *name = g_strndup (algo, strcspn (algo, "{"));
  unsigned operators = 0;

  for (const TuttiAlgorithm *const *each = tutti_algorithms (); *each != NULL; each++)
    operators |= tutti_names_equal (name, (*each)->name) ? (*each)->operators : 0;
  return operators == 0 || operators & TUTTI_OPERATOR_BIT (op) ? setup->choice
                                                               : tutti_choice_open ();
}

static TuttiSelector
selector_for (const TuttiSetup *setup, TuttiOperator op)
{
  return (TuttiSelector){ setup->plan, tutti_setup_choice (setup, op), setup->limits };
}

TuttiRecipe *
tutti_setup_recipe (const TuttiSetup *setup, const TuttiTeam *team, const TuttiCall *call,
                    GError **error)
{
  const TuttiSelector selector = selector_for (setup, call->op);
  TuttiSelection selection;

  if (!tutti_select (&selector, team, call, &selection, error))
    return NULL;
  return tutti_recipe_new (team, call, &selection.choice, setup->limits, error);
}

void
tutti_shortcuts_describe (unsigned shortcuts, GPtrArray *list)
{
  static const struct {
    TuttiShortcut shortcut;
    const char *text;
  } texts[] = {
    { TUTTI_ONE_RANK, "each distinct call is simulated once, with all groups of its shape starting "
                      "together, and takes as long as the slowest" },
    { TUTTI_PAIRED_CALLS, "calls that overlap are simulated in pairs, whose slowdowns add up" },
    { TUTTI_SUMMED_LINK_USE,
      "a pair too large to simulate together slows down by its summed use of a class of links" },
    { TUTTI_REPEATED_MICRO_BATCHES, "the step is extrapolated from two with fewer micro-batches" },
    { TUTTI_CLOSED_FORMS,
      "calls too large to simulate quickly take their algorithm's closed form" },
    { TUTTI_STEADY_CALLS, "a call loads the links between nodes at a steady rate while it runs" },
  };
  g_autofree char *folds = tutti_approximations_describe (shortcuts % TUTTI_ONE_RANK);

  for (size_t i = 0; i < G_N_ELEMENTS (texts); i++)
    if (shortcuts & texts[i].shortcut)
      g_ptr_array_add (list, g_strdup (texts[i].text));
  if (folds != NULL)
    g_ptr_array_add (list, g_strconcat ("calls are folded with ", folds, NULL));
}

static guint
hash_request (const void *key)
{
  const TuttiRequest *request = key;

  return tutti_mix (tutti_mix (request->bytes, request->op),
                    (uint64_t) request->shape.size << 32 | request->shape.stride);
}

static gboolean
requests_equal (const void *left, const void *right)
{
  const TuttiRequest *a = left, *b = right;

  return a->op == b->op && a->bytes == b->bytes && a->shape.size == b->shape.size &&
         a->shape.stride == b->shape.stride && a->dtype == b->dtype && a->redop == b->redop &&
         a->root == b->root && a->in_place == b->in_place && a->skew == b->skew;
}

static void
free_timing (void *data)
{
  TuttiTiming *timing = data;

  tutti_job_free (timing->job);
  g_hash_table_unref (timing->slowdowns);
  g_free (timing);
}

TuttiTimes *
tutti_times_new (const TuttiSetup *setup, gboolean estimates)
{
  TuttiTimes *times = g_new (TuttiTimes, 1);

  *times = (TuttiTimes){ setup, estimates,
                         g_hash_table_new_full (hash_request, requests_equal, NULL, free_timing),
                         g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) tutti_team_free),
                         FALSE };
  return times;
}

void
tutti_times_free (TuttiTimes *times)
{
  g_hash_table_unref (times->timings);
  g_hash_table_unref (times->teams);
  g_free (times);
}

static const TuttiTeam *
first_team (TuttiTimes *times, TuttiShape shape)
{
  void *key = GSIZE_TO_POINTER ((gsize) shape.size << 32 | shape.stride);
  TuttiTeam *team = g_hash_table_lookup (times->teams, key);

  if (team == NULL)
    g_hash_table_insert (times->teams, key,
                         team = tutti_team_of_shape (times->setup->cluster, shape, 0));
  return team;
}

static gboolean
estimate (TuttiTimes *times, TuttiTiming *timing, const TuttiCalls *calls, GError **error)
{
  const TuttiCall call = tutti_calls_get (calls, 0);
  const TuttiChoice open = tutti_choice_open ();
  g_autoptr (TuttiRecipe) recipe = tutti_recipe_new (first_team (times, timing->request.shape),
                                                     &call, &open, times->setup->limits, error);

  if (recipe != NULL)
    timing->alone.seconds = tutti_recipe_estimate (recipe, &call);
  return recipe != NULL;
}

/* Whether no link carries less than the devices behind it can send. */
static gboolean
is_uncontended (const TuttiCluster *cluster)
{
  for (TuttiTier tier = TUTTI_TIER_LEAF; tier <= TUTTI_TIER_POD; tier++)
    if (tutti_tier_oversubscription (cluster, tier) > 1)
      return FALSE;
  return tutti_cluster_is_even (cluster) && !tutti_fabric_is_torus (cluster) &&
         (cluster->intra.kind == TUTTI_INTRA_SWITCH || cluster->intra.kind == TUTTI_INTRA_MESH) &&
         tutti_nic_links (cluster) == cluster->devices_per_node;
}

/* A call between domains keeps the NICs busy. Within one, each device passes on the whole buffer.
 */
static void
take_closed_form (TuttiTiming *timing)
{
  const TuttiJob *job = timing->job;
  const TuttiCluster *cluster = job->cluster;
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const TuttiShape shape = timing->request.shape;
  const int domain = tutti_domain_size (cluster);
  const double bytes = (double) timing->request.bytes * (call.op == TUTTI_ALLREDUCE ? 2 : 1);
  TuttiPrediction *alone = &timing->alone;

  for (guint i = 0; i < job->distinct_recipes->len; i++)
    alone->seconds =
        MAX (alone->seconds, tutti_recipe_estimate (job->distinct_recipes->pdata[i], &call));
  alone->approximations = TUTTI_CLOSED_FORMS;
  alone->link_use[TUTTI_LINK_NIC] = domain % (shape.size * shape.stride) != 0;
  if (shape.stride < domain)
    alone->link_use[tutti_cluster_has_mesh (cluster) ? TUTTI_LINK_MESH : TUTTI_LINK_PORT] =
        MIN (bytes / cluster->intra.bandwidth / alone->seconds, 0.95);
}

/* The closed form of an exchange takes a group to lie evenly over its domains. */
static gboolean
is_worth_simulating (const TuttiJob *job)
{
  const TuttiFolding folding =
      tutti_folding_choose (job, TUTTI_BRIEF_FOLD_BUDGET, TUTTI_BRIEF_FOLD_BUDGET);
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const gboolean is_exchange = call.op == TUTTI_ALLTOALL;

  return tutti_job_count_ops (job, &folding, &folding.map) <=
             (is_exchange ? TUTTI_WORKLOAD_FOLD_BUDGET : TUTTI_BRIEF_OPS) ||
         call.op == TUTTI_ALLTOALLV || !isfinite (tutti_recipe_estimate (job->recipes[0], &call));
}

static gboolean
simulate (const TuttiSetup *setup, TuttiTiming *timing, GError **error)
{
  const TuttiSelector selector = selector_for (setup, timing->request.op);
  const gboolean is_exact = tutti_cluster_is_even (setup->cluster) ||
                            tutti_cluster_size (setup->cluster) <= TUTTI_MAX_EXACT_DEVICES;
  const gboolean is_brief = timing->is_brief && is_uncontended (setup->cluster);
  const TuttiSimOptions options = { .slack = is_exact ? 0 : TUTTI_UNEVEN_SLACK,
                                    .may_add_slack = TRUE,
                                    .fold_budget = is_brief ? TUTTI_BRIEF_FOLD_BUDGET
                                                            : TUTTI_WORKLOAD_FOLD_BUDGET,
                                    .rough_budget = is_brief           ? TUTTI_BRIEF_FOLD_BUDGET
                                                    : timing->is_brief ? TUTTI_WORKLOAD_FOLD_BUDGET
                                                                       : 0,
                                    .skips_hash = !setup->wants_hashes };
  TuttiSelection selection;

  if (!tutti_select_for_request (&selector, setup->cluster, &timing->request, &selection, error))
    return FALSE;
  timing->job =
      tutti_job_new (setup->cluster, &timing->request, &selection.choice, setup->limits, error);
  if (timing->job == NULL)
    return FALSE;
  if (!is_brief || is_worth_simulating (timing->job))
    return tutti_simulate (timing->job, &options, &timing->alone, error);
  take_closed_form (timing);
  return TRUE;
}

TuttiTiming *
tutti_times_get (TuttiTimes *times, const TuttiRequest *request, GError **error)
{
  TuttiTiming *timing = g_hash_table_lookup (times->timings, request);

  if (timing != NULL)
    return timing;
  timing = g_new (TuttiTiming, 1);
  *timing = (TuttiTiming){ *request, .slowdowns = g_hash_table_new_full (NULL, NULL, NULL, g_free),
                           .is_brief = times->is_brief };

  g_autoptr (TuttiCalls) calls = tutti_calls_new (request, request->shape.size, error);
  if (calls != NULL && (times->estimates ? estimate (times, timing, calls, error)
                                         : simulate (times->setup, timing, error))) {
    g_hash_table_insert (times->timings, &timing->request, timing);
    return timing;
  }

  g_autofree char *size = tutti_size_format (request->bytes);
  g_prefix_error (error, "%s of %s in groups of %d:%d: ", tutti_operator_names[request->op], size,
                  request->shape.size, request->shape.stride);
  free_timing (timing);
  return NULL;
}
