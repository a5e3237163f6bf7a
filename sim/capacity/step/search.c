#include "sim/capacity/step/search.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/core/workers.h"
#include "sim/capacity/step/outline.h"
#include "sim/capacity/step/placement.h"
#include "topologies/description/load.h"
#include "topologies/network/tiers.h"

#include <math.h>
#include <stdlib.h>

/* An estimate may be this much slower than the simulation. */
#define ESTIMATE_MARGIN 1.1

enum {
  ESTIMATES_A_ROUND = 32,
  MAX_ESTIMATES = 256,
  MIN_SIMULATED = 5,
  MAX_MICRO_BATCH = 8,
  MIN_CONTEXT_SLICE = 1024
};

/* After so many sizes have been estimated in vain, each next one is a quarter larger. */
enum { SIZES_IN_A_ROW = 32 };

typedef struct {
  const TuttiLayoutSearch *search;
  const TuttiTraining *wanted;
  const TuttiCluster *cluster;
  TuttiTimes *estimates;
  double limit;  /* seconds */
  GArray *steps; /* of TuttiTrainingStep, with a bound for its time */
  int n_valid;
  double least_memory;
} Lister;

typedef struct {
  const TuttiLayoutSearch *search;
  const TuttiTrainingStep *steps;
  size_t n_steps;
  TuttiTimes *times;
} Round;

static gboolean
admits (int wanted, int value)
{
  return wanted == TUTTI_OPEN || wanted == value;
}

/* Returns: FALSE if saving more memory could help. */
static gboolean
add_if_fitting (Lister *lister, const TuttiTraining *training)
{
  if (isfinite (lister->limit) &&
      tutti_step_quick_bound (training, lister->estimates) > lister->limit)
    return TRUE;

  const double memory = tutti_training_memory (training, lister->cluster).total;
  const double room = lister->cluster->device.memory;

  lister->least_memory = MIN (lister->least_memory, memory);
  if (room > 0 && memory > room)
    return FALSE;

  const TuttiTrainingStep step = { *training,
                                   .seconds = tutti_step_bound (training, lister->estimates) };
  if (step.seconds <= lister->limit)
    g_array_append_val (lister->steps, step);
  return TRUE;
}

/* Sharding and recomputing more only costs time, so each is raised just until the layout fits. */
static void
vary_savings (Lister *lister, TuttiTraining training)
{
  const TuttiTraining *wanted = lister->wanted;
  const int least_zero = wanted->zero == TUTTI_OPEN ? 1 : wanted->zero;
  int most_zero = wanted->zero == TUTTI_OPEN ? 3 : wanted->zero;

  lister->n_valid++;
  for (training.recompute = 0; training.recompute <= TUTTI_RECOMPUTE_FULL; training.recompute++)
    for (training.zero = least_zero; training.zero <= most_zero; training.zero++)
      if (admits (wanted->recompute, training.recompute) && add_if_fitting (lister, &training))
        most_zero = training.zero - 1;
}

/* Left open, a stage is cut into chunks only where the fullest stage divides evenly. */
static void
vary_chunks (Lister *lister, TuttiTraining training)
{
  const int wanted = lister->wanted->vpp;
  const int a_stage = (training.model->n_layers + training.pp - 1) / training.pp;

  for (int vpp = 1; vpp <= (wanted == TUTTI_OPEN && training.pp > 1 ? a_stage : 1); vpp++) {
    training.vpp = wanted == TUTTI_OPEN ? vpp : wanted;
    if (a_stage % vpp == 0 && tutti_training_check (&training, NULL))
      vary_savings (lister, training);
  }
}

static void
vary_within_stage (Lister *lister, TuttiTraining training)
{
  const TuttiTraining *wanted = lister->wanted;
  const int most_ep = MAX (wanted->model->n_experts, 1);

  for (training.ep = 1; training.ep <= most_ep; training.ep++) {
    if (!admits (wanted->ep, training.ep) || most_ep % training.ep != 0)
      continue;
    for (int size = 1; size <= (wanted->micro_batch == TUTTI_OPEN ? MAX_MICRO_BATCH : 1);
         size *= 2) {
      training.micro_batch = wanted->micro_batch == TUTTI_OPEN ? size : wanted->micro_batch;
      vary_chunks (lister, training);
    }
  }
}

/* Left open, tensor groups stay inside a domain and a context slice stays long. */
static void
vary_degrees (Lister *lister)
{
  const TuttiTraining *wanted = lister->wanted;
  const int n_devices = tutti_cluster_size (lister->cluster),
            per_domain = tutti_domain_size (lister->cluster);
  const int most_cp =
      wanted->cp == TUTTI_OPEN ? MAX (wanted->length / MIN_CONTEXT_SLICE, 1) : wanted->cp;
  TuttiTraining each = *wanted;

  for (each.tp = 1; each.tp <= MAX (wanted->model->heads, 1); each.tp++) {
    if (n_devices % each.tp != 0 ||
        (wanted->tp == TUTTI_OPEN ? per_domain % each.tp != 0 : each.tp != wanted->tp))
      continue;
    for (each.pp = 1; each.pp <= wanted->model->n_layers + 2; each.pp++) {
      const int rest = n_devices / each.tp / each.pp;
      if (!admits (wanted->pp, each.pp) || n_devices / each.tp % each.pp != 0)
        continue;
      if (lister->search->progress != NULL)
        lister->search->progress (log (each.tp) / log (2.0 * MAX (per_domain, each.tp)),
                                  "listing layouts");
      for (each.cp = 1; each.cp <= MIN (most_cp, rest); each.cp++) {
        each.dp = rest / each.cp;
        if (rest % each.cp == 0 && admits (wanted->cp, each.cp) && admits (wanted->dp, each.dp))
          vary_within_stage (lister, each);
      }
    }
  }
}

static int
compare_steps (const void *a, const void *b)
{
  return TUTTI_COMPARE (((const TuttiTrainingStep *) a)->seconds,
                        ((const TuttiTrainingStep *) b)->seconds);
}

static Lister
list_layouts (const TuttiLayoutSearch *search, TuttiTimes *estimates, double limit)
{
  Lister lister = {
    search,    &search->wanted, estimates->setup->cluster,
    estimates, limit,           g_array_new (FALSE, FALSE, sizeof (TuttiTrainingStep)),
    0,         INFINITY
  };

  vary_degrees (&lister);
  g_array_sort (lister.steps, compare_steps);
  return lister;
}

/* A layout that cannot be predicted just loses. */
static void
predict_one (size_t index, void *result, void *data)
{
  const Round *round = data;
  TuttiTrainingStep *step = result;

  if (!tutti_step_predict (&round->steps[index].training, round->times, step, NULL))
    *step = (TuttiTrainingStep){ round->steps[index].training, .seconds = INFINITY };
}

static void
show_progress (size_t n_done, void *data)
{
  const Round *round = data;

  if (round->search->progress != NULL)
    round->search->progress ((double) n_done / (double) round->n_steps,
                             round->times->estimates ? "estimating layouts"
                                                     : "simulating the best layouts");
}

static gboolean
predict_all (const TuttiLayoutSearch *search, TuttiTimes *times, TuttiTrainingStep *steps,
             size_t n_steps, GError **error)
{
  Round round = { search, steps, n_steps, times };
  const TuttiTaskSet work = { n_steps, sizeof *steps, predict_one, show_progress, .data = &round };

  return tutti_work (&work, search->n_workers, steps, error);
}

/* Estimates @steps in the order of their bounds, until none that is left can be among the best. */
static gboolean
keep_best_estimates (TuttiLayoutSearch *search, TuttiTimes *times, GArray *steps, GError **error)
{
  const guint n_best = MAX (search->n_best, MIN_SIMULATED);
  guint n_done = 0;

  while (n_done < MIN (steps->len, MAX_ESTIMATES) &&
         (n_done < n_best ||
          tutti_step_at (steps, n_done)->seconds < tutti_step_at (steps, n_best - 1)->seconds)) {
    const guint n_more = MIN (steps->len - n_done, ESTIMATES_A_ROUND);
    if (!predict_all (search, times, tutti_step_at (steps, n_done), n_more, error))
      return FALSE;
    n_done += n_more;
    qsort (steps->data, n_done, sizeof (TuttiTrainingStep), compare_steps);
  }
  search->n_estimated = (int) n_done;
  g_array_set_size (steps, MIN (n_done, n_best));
  return TRUE;
}

static gboolean
simulate_best (const TuttiLayoutSearch *search, const TuttiSetup *setup, GArray *steps,
               GError **error)
{
  g_autoptr (TuttiTimes) times = tutti_times_new (setup, FALSE);

  if (!predict_all (search, times, tutti_step_at (steps, 0), steps->len, error))
    return FALSE;
  g_array_sort (steps, compare_steps);
  g_array_set_size (steps, MIN (steps->len, (guint) search->n_best));
  while (steps->len > 1 && isinf (tutti_step_at (steps, steps->len - 1)->seconds))
    g_array_set_size (steps, steps->len - 1);

  /* If every layout failed, predicting the first again tells why. */
  const TuttiTrainingStep first = *tutti_step_at (steps, 0);
  return isfinite (first.seconds) ||
         tutti_step_predict (&first.training, times, tutti_step_at (steps, 0), error);
}

static gboolean
check_found (const Lister *lister, GError **error)
{
  const int n_devices = tutti_cluster_size (lister->cluster);

  if (lister->n_valid == 0)
    return tutti_refuse (error,
                         "no layout of %d devices divides this model and a batch of %d; change the "
                         "number of nodes, global_batch or the degrees given",
                         n_devices, lister->wanted->global_batch);
  return lister->steps->len > 0 ||
         tutti_refuse (error,
                       "no layout fits on %d devices of %.0f GB: the "
                       "least needs %.0f GB a device; raise the number of nodes",
                       n_devices, lister->cluster->device.memory / 1e9,
                       ceil (lister->least_memory / 1e9));
}

GArray *
tutti_search_layouts (TuttiLayoutSearch *search, const TuttiSetup *setup, GError **error)
{
  g_autoptr (TuttiTimes) estimates = tutti_times_new (setup, TRUE);
  const Lister lister = list_layouts (search, estimates, INFINITY);
  g_autoptr (GArray) steps = lister.steps;

  search->n_fitting = (int) steps->len;
  if (!check_found (&lister, error) || !keep_best_estimates (search, estimates, steps, error) ||
      !simulate_best (search, setup, steps, error))
    return NULL;
  return g_steal_pointer (&steps);
}

/* Returns: (transfer full): the best steps on @nodes that might meet @target; NULL on failure. */
static GArray *
try_nodes (TuttiLayoutSearch *search, const TuttiSetup *base, int nodes, double target,
           GError **error)
{
  g_autoptr (TuttiCluster) sized = tutti_cluster_from_json (
      base->cluster->json, &(TuttiClusterOverrides){ .nodes = nodes }, error);
  g_autoptr (TuttiCluster) cluster = sized == NULL || search->fills_domains
                                         ? g_steal_pointer (&sized)
                                         : tutti_placement_cluster (sized, error);
  TuttiSetup setup = *base;

  if (cluster == NULL)
    return NULL;
  setup.cluster = cluster;

  g_autoptr (TuttiTimes) estimates = tutti_times_new (&setup, TRUE);
  g_autoptr (GArray) steps = list_layouts (search, estimates, target).steps;
  search->n_fitting = (int) steps->len;
  if (!keep_best_estimates (search, estimates, steps, error))
    return NULL;
  if (steps->len > 0 && tutti_step_at (steps, 0)->seconds <= target * ESTIMATE_MARGIN &&
      !simulate_best (search, &setup, steps, error))
    return NULL;
  return g_steal_pointer (&steps);
}

/* With no waiting at all. */
static double
fewest_nodes (const TuttiTraining *training, const TuttiCluster *cluster, double target)
{
  const double flops = tutti_model_token_flops (training->model, training->length) *
                       training->length * training->global_batch;
  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);
  const double fp8 =
      training->precision == TUTTI_TRAIN_FP8 ? model.fp8_flops * model.costs->fp8_efficiency : 0;

  return ceil (flops / target / (MAX (model.flops, fp8) * cluster->devices_per_node) - 1e-9);
}

GArray *
tutti_search_nodes (TuttiLayoutSearch *search, const TuttiSetup *setup, double target,
                    int most_nodes, GError **error)
{
  const double fewest = fewest_nodes (&search->wanted, setup->cluster, target);
  TuttiTrainingStep best = { .seconds = INFINITY };
  int n_tried = 0;

  for (int nodes = (int) CLAMP (fewest, 1, most_nodes + 1); nodes <= most_nodes; nodes++) {
    g_autoptr (GArray) steps = try_nodes (search, setup, nodes, target, error);
    if (steps == NULL)
      return NULL;
    if (steps->len == 0)
      continue;
    if (tutti_step_at (steps, 0)->seconds <= target)
      return g_steal_pointer (&steps);
    if (tutti_step_at (steps, 0)->seconds < best.seconds)
      best = *tutti_step_at (steps, 0);
    search->skips_sizes = ++n_tried >= SIZES_IN_A_ROW;
    nodes += search->skips_sizes ? nodes / 4 : 0;
  }

  g_autofree char *reason =
      isfinite (best.seconds)
          ? g_strdup_printf ("the best was about %.3g s, on %d nodes", best.seconds, best.nodes)
      : fewest > most_nodes
          ? g_strdup_printf ("the computation alone needs %.0f nodes", fewest)
          : g_strdup ("every layout lacks memory or time, or does not divide the batch");
  return tutti_refuse_null (error, "no cluster of up to %d nodes takes a step in %.3g s: %s",
                            most_nodes, target, reason);
}
