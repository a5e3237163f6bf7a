/* HCCL's parallel executor. Each loop is split in two: one part takes the intra level first and the
 * other the inter level, so that both kinds of link work in every step. A fence ends each step.
 *
 *   step   part 0                  part 1
 *   0.0    reduce-scatter intra    reduce-scatter inter
 *   0.1    reduce-scatter inter    reduce-scatter intra
 *   1.0    all-gather inter        all-gather intra
 *   1.1    all-gather intra        all-gather inter
 *
 * Reduce does all four in the scratch, and then the root copies. Broadcast scatters in the first
 * two steps; ReduceScatter and Scatter stop after them, and AllGather starts there.
 *
 * Paper: none; it is HCCL's. The idea of giving parts different orders of levels is also in Rashidi
 * et al., "Themis: A Network Bandwidth-Aware Collective Scheduling Policy for Distributed Training
 * of DL Models", 2022.
 * Cost: the sum over the steps of the slower part.
 * Wins for large n where the two levels are about equally fast. */
#include "algos/executors/executors.h"
#include "algos/executors/staged.h"
#include "base/core/arith.h"

#define DEFAULT_SPLIT 0.5

enum { PART_ALIGNMENT = 4096 };

typedef struct {
  double intra, inter; /* the sizes of the two levels */
} Grid;

static Grid
grid_of (const TuttiLayout *layout)
{
  const int intra = layout->levels[0].widest, inter = layout->n_ranks / intra;
  return (Grid){ intra, inter };
}

static uint64_t
round_down (uint64_t bytes, uint64_t alignment)
{
  return bytes >= alignment ? bytes - bytes % alignment : bytes;
}

/* The bytes of the vector, or of one block, that HCCL puts in a loop with @buffer of scratch. */
static uint64_t
loop_capacity (TuttiOperator op, Grid grid, double split, uint64_t buffer)
{
  const double p = grid.intra, q = grid.inter, n = p * q, f = split, g = 1 - split;
  const uint64_t largest_transfer = TUTTI_ENGINE_LOOP_BYTES;
  const uint64_t by_transfer = (uint64_t) ((double) largest_transfer / MAX (f / p, g / q));

  switch (op) {
  case TUTTI_REDUCE:
    return (uint64_t) ((long double) buffer / (1 + MAX ((long double) f, (long double) g / q)));
  case TUTTI_ALLREDUCE:
    return MIN (buffer / 2, by_transfer);
  case TUTTI_BROADCAST:
    return MIN (buffer, by_transfer);
  case TUTTI_SCATTER:
    return round_down (MIN (2 * buffer / (uint64_t) (MAX (p, q) + n), largest_transfer), 128);
  case TUTTI_ALLGATHER:
  case TUTTI_ALLGATHERV:
    buffer /= (uint64_t) (MAX (ceil (g * p), ceil (f * n)) + MAX (ceil (f * q), ceil (g * n)));
    return MIN (round_down (buffer, 128), largest_transfer);
  default:
    buffer /= (uint64_t) (ceil (f * n) + ceil (g * p) + ceil (f * q) + ceil (g * n));
    return MIN (round_down (buffer, 16384), largest_transfer);
  }
}

/* What remains is spread over the loops still planned. Rounding the parts pushes work towards the
 * end, which can add a loop. */
static TuttiParts
size_loop (const TuttiRecipe *recipe, size_t element_size, uint64_t index, uint64_t offset)
{
  const uint64_t planned = tutti_ceil_div (recipe->length, recipe->loop_length);
  const uint64_t to_go = planned > index ? planned - index : 1;
  const uint64_t count = MIN (tutti_ceil_div (recipe->length - offset, to_go), recipe->loop_length);
  const uint64_t first = (uint64_t) ((double) count * recipe->choice.split), second = count - first;
  const uint64_t unit = PART_ALIGNMENT / element_size;

  if (to_go == 1 || (first < unit && second < unit))
    return (TuttiParts){ { first, second } };
  return (TuttiParts){ { first - first % unit, second - second % unit } };
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  TuttiStaging staging = { .n_parts = 2, .fenced = TRUE, .size_loop = size_loop };
  TuttiStageList *intra_first = &staging.lists[0], *inter_first = &staging.lists[1];

  tutti_staged_default_templates (recipe, &tutti_nhr);
  if (isnan (recipe->choice.split))
    recipe->choice.split = DEFAULT_SPLIT;
  if (!tutti_staged_list (recipe, call, TRUE, intra_first, error))
    return FALSE;
  intra_first->as_hccl = TRUE;
  *inter_first = *intra_first;
  tutti_stage_list_swap_levels (inter_first);

  const uint64_t bytes = loop_capacity (call->op, grid_of (intra_first->profile->layout),
                                        recipe->choice.split, recipe->limits.buffer_bytes);
  staging.max_length = MAX (1, bytes / tutti_dtype_size (call->dtype));
  return tutti_staged_prepare (recipe, call, &staging, error);
}

static double
seconds_a_byte (TuttiLevelProfile *profile, int level)
{
  TuttiCost cost = { profile, level, .device = &(TuttiCosts){ 0 } };

  tutti_cost_rounds (&cost, 1, TUTTI_TO_ALL, 1, FALSE);
  return tutti_cost_bottleneck (&cost);
}

/* HCCL counts ports of one speed; link rates stand in for them here. */
double
tutti_parallel_port_split (const TuttiRecipe *recipe)
{
  const TuttiStageList *list = &((const TuttiStaging *) recipe->state)->lists[0];
  const Grid grid = grid_of (list->profile->layout);
  const gboolean gathers = list->op == TUTTI_ALLGATHER || list->op == TUTTI_ALLGATHERV;
  const double to_one_peer = seconds_a_byte (list->profile, 0) * (grid.intra - 1);
  double u = to_one_peer, v = (grid.inter - 1) * seconds_a_byte (list->profile, 1);

  if (list->op == TUTTI_SCATTER || u + v == 0)
    return DEFAULT_SPLIT;
  if (!gathers) {
    u *= (list->op == TUTTI_BROADCAST ? 1 : 1.05) / grid.intra;
    v /= grid.inter;
  }
  const double share = CLAMP (round (8 * v / (u + v)), 1, 7) / 8;
  return gathers ? 1 - MIN (share, 0.5) : share;
}

const TuttiAlgorithm tutti_parallel = {
  .name = "parallel",
  .summary = "HCCL's: two parts take the levels in opposite order, with a fence after each step",
  .operators = TUTTI_STAGED_OPERATORS,
  .min_templates = 2,
  .max_templates = TUTTI_MAX_LEVELS,
  .has_split = TRUE,
  .prepare = prepare,
  TUTTI_STAGED_METHODS,
};
