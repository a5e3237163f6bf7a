/* Quick estimates for the executors of staged.h. */
#include "algos/executors/staged.h"

/* Balanced splits are multiples of this, and must beat a single part by MIN_GAIN. */
#define SPLIT_STEP (1.0 / 256)
#define MIN_GAIN 1.01

static void
add_load (TuttiCost *sum, const TuttiCost *more)
{
  for (int resource = 0; resource < TUTTI_N_RESOURCES; resource++)
    sum->busy[resource] += more->busy[resource];
}

/* All stages of one part, one after another. */
static TuttiCost
list_cost (const TuttiStageList *list, double bytes, const TuttiCosts *device)
{
  TuttiCost sum = { 0 }, roots = { 0 };

  for (int stage = 0; stage < list->n_stages && (bytes > 0 || list->op == TUTTI_BARRIER); stage++) {
    const TuttiCost cost = tutti_stage_list_cost (list, stage, bytes, device);
    const TuttiPhase phase = list->stages[stage].phase;
    const gboolean apart =
        list->spares_root && (phase == TUTTI_PHASE_GATHER || phase == TUTTI_PHASE_SCATTER);

    add_load (apart ? &roots : &sum, &cost);
    sum.seconds += cost.seconds;
    sum.turn = MAX (sum.turn, cost.turn);
  }
  /* A spared root's links carry nothing else. */
  for (int resource = 0; resource < TUTTI_N_RESOURCES; resource++)
    sum.busy[resource] = MAX (sum.busy[resource], roots.busy[resource]);
  return sum;
}

static void
run_beside (TuttiCost *sum, const TuttiCost *part)
{
  add_load (sum, part);
  sum->seconds = MAX (sum->seconds, part->seconds);
  sum->turn = MAX (sum->turn, part->turn);
}

static double
fenced_loop_seconds (const TuttiStaging *staging, const double *bytes, const TuttiCosts *device)
{
  double seconds = 0;

  for (int stage = 0; stage < staging->lists[0].n_stages; stage++) {
    TuttiCost both = { 0 };
    for (int part = 0; part < MIN (staging->n_parts, TUTTI_MAX_PARTS); part++) {
      const TuttiCost cost =
          tutti_stage_list_cost (&staging->lists[part], stage, bytes[part], device);
      if (bytes[part] > 0)
        run_beside (&both, &cost);
    }
    seconds += tutti_cost_of_loops (&both, 1, 1) + device->fence;
  }
  if (staging->lists[0].as_hccl && staging->lists[0].op == TUTTI_REDUCE)
    seconds += tutti_time_at (bytes[0] + bytes[1], device->copy);
  return seconds;
}

static gboolean
sums_whole_vector (const TuttiStaging *staging)
{
  const TuttiStageList *list = &staging->lists[0];

  return list->n_stages == 1 &&
         (list->templates[0] == &tutti_mesh_oneshot || list->templates[0] == &tutti_doubling);
}

/* What an AllReduce costs a host beyond its rounds. Out of place, a share of the sum that is sent
 * on must be fetched before it is written. One-shot sends on nothing, but in place it must store
 * each message until its own have left. Ranks need not all be in place, and must still choose
 * alike, so each algorithm is charged for its worse case. */
static double
extra_pass_seconds (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiHost *host = &recipe->team->cluster->host;
  const gboolean is_one_shot = sums_whole_vector (recipe->state);
  const double bytes = (double) tutti_call_bytes (call);

  if (call->op != TUTTI_ALLREDUCE || host->cores == 0)
    return 0;
  if (is_one_shot)
    return tutti_time_at (bytes, recipe->costs.copy);
  return bytes / call->n_ranks * tutti_host_refill (host, 2 * bytes);
}

/* Returns: the loops' turns that an AllReduce loses in a tree below other levels. Each hop finds
 * its link busy with those, and waits for half a turn. A hop adds two to the depth. */
static double
turns_lost_in_tree (const TuttiStageList *list, double n_loops)
{
  const int last = list->profile->layout->n_levels - 1;

  if (list->op != TUTTI_ALLREDUCE || last == 0 || list->templates[last] != &tutti_double_tree)
    return 0;
  return CLAMP (n_loops - 1, 0, tutti_stage_list_depth (list)) / 4;
}

double
tutti_staged_estimate (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const TuttiStaging *staging = recipe->state;
  const TuttiCosts *device = &recipe->costs;
  const double n_loops = (double) recipe->n_loops;
  const double loop_bytes =
      (double) (recipe->length * tutti_call_blocks_a_loop (call) * tutti_dtype_size (call->dtype)) /
      MAX (n_loops, 1);
  const double split = staging->n_parts > 1 ? recipe->choice.split : 1;
  const double bytes[TUTTI_MAX_PARTS] = { loop_bytes * split, loop_bytes * (1 - split) };
  TuttiCost both = { 0 };

  if (staging->fenced)
    return n_loops * fenced_loop_seconds (staging, bytes, device) +
           extra_pass_seconds (recipe, call);
  for (int part = 0; part < MIN (staging->n_parts, TUTTI_MAX_PARTS); part++) {
    const TuttiCost cost = list_cost (&staging->lists[part], bytes[part], device);
    run_beside (&both, &cost);
  }
  return tutti_cost_of_loops (&both, n_loops, recipe->window) +
         turns_lost_in_tree (&staging->lists[0], n_loops) * tutti_cost_bottleneck (&both) +
         extra_pass_seconds (recipe, call);
}

static double
mixed_bottleneck (const TuttiCost *first, const TuttiCost *second, double split)
{
  double longest = 0;

  for (int class = 0; class < TUTTI_N_LINK_CLASSES; class ++)
    longest = MAX (longest, split * first->busy[class] + (1 - split) * second->busy[class]);
  return longest;
}

double
tutti_staged_balance (const TuttiRecipe *recipe, TuttiStageList *first, TuttiStageList *second)
{
  tutti_stage_list_build (first);
  tutti_stage_list_build (second);

  const TuttiCost a = list_cost (first, 1, &recipe->costs);
  const TuttiCost b = list_cost (second, 1, &recipe->costs);
  double split = 1;
  /* The bottleneck is convex in the split. */
  while (split > 0 &&
         mixed_bottleneck (&a, &b, split - SPLIT_STEP) < mixed_bottleneck (&a, &b, split))
    split -= SPLIT_STEP;
  return mixed_bottleneck (&a, &b, split) * MIN_GAIN < mixed_bottleneck (&a, &b, 1) ? split : 1;
}
