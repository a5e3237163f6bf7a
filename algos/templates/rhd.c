/* Recursive halving and doubling. Partners at distance p/2, p/4, ... 1 swap half of what they still
 * hold and fold it in; all-gather doubles back. "doubling" swaps the whole vector instead. If p is
 * no power of two, the first members merge in pairs until it is, and part again at the end.
 *
 * Paper: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", 2005.
 * Cost: log2(p) alpha + n beta (p - 1) / p a phase for n bytes. A whole all-reduce by doubling
 * takes log2(p) (alpha + n beta). Merging adds 2 alpha + 2 n beta to an all-reduce.
 * Wins where p is a power of two: halving at middle sizes, and doubling for small n. */
#include "algos/templates/template.h"
#include "base/core/arith.h"

/* The power of two that remains, numbered from 0. */
typedef struct {
  const TuttiStep *step;
  int size, n_pairs, me;
  gboolean merged_away;
} Core;

static Core
find_core (const TuttiStep *step)
{
  const int size = tutti_power_of_two_in (step->size), n_pairs = step->size - size;
  const gboolean paired = step->me < 2 * n_pairs;

  return (Core){ step, size, n_pairs, paired ? step->me / 2 : step->me - n_pairs,
                 paired && step->me % 2 == 1 };
}

static int
member_of (const Core *core, int index)
{
  return index + MIN (index, core->n_pairs);
}

/* The slices of the @count core members from @first, with those of their merged partners. */
static TuttiSliceSet
slices_of (const Core *core, int first, int count)
{
  if (core->step->partition.members == core->size)
    return tutti_slices (first, count, 1);
  return tutti_slices (member_of (core, first),
                       member_of (core, first + count) - member_of (core, first), 1);
}

static TuttiRound
halving_at (const Core *core, int d)
{
  const int partner = core->me ^ d, member = member_of (core, partner);
  return (TuttiRound){ member, slices_of (core, partner / d * d, d), member,
                       slices_of (core, core->me / d * d, d) };
}

static void
halve (const Core *core)
{
  TuttiLastRound last = { 0 };

  for (int d = core->size / 2; d >= 1 && !core->merged_away; d /= 2)
    tutti_step_round (core->step, &last, halving_at (core, d), tutti_step_recv_reduce);
}

static void
redouble (const Core *core)
{
  TuttiLastRound last = { 0 };

  for (int d = 1; d < core->size && !core->merged_away; d *= 2)
    tutti_step_round (core->step, &last, tutti_reversed (halving_at (core, d)), tutti_step_recv);
}

/* The odd member of a pair does @odd with @slices, and the even one @even. */
static void
within_pair (const Core *core, TuttiSliceSet slices, TuttiTransferCall odd, TuttiTransferCall even)
{
  if (core->me < core->n_pairs)
    (core->merged_away ? odd : even) (core->step, core->step->me ^ 1, slices);
}

static void
merge (const Core *core)
{
  within_pair (core, tutti_everything (core->step), tutti_step_send, tutti_step_recv_reduce);
}

static void
part (const Core *core, TuttiSliceSet slices)
{
  within_pair (core, slices, tutti_step_recv, tutti_step_send);
}

static void
reduce_scatter (const TuttiStep *step)
{
  const Core core = find_core (step);

  merge (&core);
  halve (&core);
  part (&core, tutti_slice (step->me | 1));
}

static void
all_gather (const TuttiStep *step)
{
  const Core core = find_core (step);

  within_pair (&core, tutti_slice (step->me | 1), tutti_step_send, tutti_step_recv);
  redouble (&core);
  part (&core, tutti_everything (step));
}

static void
all_reduce (const TuttiStep *step)
{
  TuttiStep recut = *step;
  recut.partition =
      tutti_partition_evenly (step->partition.span, tutti_power_of_two_in (step->size));
  const Core core = find_core (&recut);

  merge (&core);
  halve (&core);
  redouble (&core);
  part (&core, tutti_everything (&recut));
}

/* Both partners put the lower one's sum first, and so get the same bits. */
static void
all_reduce_by_doubling (const TuttiStep *step)
{
  const Core core = find_core (step);
  const TuttiSliceSet all = tutti_everything (step);

  merge (&core);
  for (int d = 1; d < core.size && !core.merged_away; d *= 2) {
    const int partner = member_of (&core, core.me ^ d), ours = (core.me & d) != 0;
    TuttiRange sums[2];

    sums[ours] = tutti_step_read (step, all);
    tutti_step_send (step, partner, all);
    sums[!ours] = tutti_step_recv_buffered (step, partner, sums[ours].count);
    tutti_builder_reduce (step->view->builder, tutti_step_write (step, all), sums, 2);
  }
  part (&core, all);
}

static void
cost_of_pairs (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  if (tutti_power_of_two_in (p) == p || phase == TUTTI_PHASE_SCATTER || phase == TUTTI_PHASE_GATHER)
    return;
  tutti_cost_rounds (sum, 1, 1, bytes, tutti_phase_reduces (phase));
  tutti_cost_rounds (sum, 1, 1, phase == TUTTI_PHASE_ALL_REDUCE ? bytes : bytes / p, FALSE);
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  const int size = tutti_power_of_two_in (p);

  cost_of_pairs (sum, phase, p, bytes);
  for (int d = 1; d < size; d *= 2) {
    tutti_cost_rounds (sum, 1, d, bytes * d / size, tutti_phase_reduces (phase));
    if (phase == TUTTI_PHASE_ALL_REDUCE)
      tutti_cost_rounds (sum, 1, d, bytes * d / size, FALSE);
  }
}

static void
doubling_cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  if (phase != TUTTI_PHASE_ALL_REDUCE) {
    cost (sum, phase, p, bytes);
    return;
  }
  cost_of_pairs (sum, phase, p, bytes);
  for (int d = 1; d < tutti_power_of_two_in (p); d *= 2)
    tutti_cost_rounds (sum, 1, d, bytes, TRUE);
}

static uint64_t
doubling_recv_buffer (TuttiPhase phase, G_GNUC_UNUSED int p, uint64_t count,
                      G_GNUC_UNUSED uint64_t slice)
{
  return phase == TUTTI_PHASE_ALL_REDUCE ? count : 0;
}

const TuttiTemplate tutti_rhd = {
  .name = "rhd",
  .summary = "recursive halving and doubling",
  .phases = { reduce_scatter, all_gather, tutti_tree_scatter, tutti_tree_gather, all_reduce },
  .cost = cost,
  .symmetry_kind = TUTTI_XOR_SYMMETRIC,
};

const TuttiTemplate tutti_doubling = {
  .name = "doubling",
  .summary = "recursive doubling of the whole vector",
  .is_for_all_reduce = TRUE,
  .phases = { reduce_scatter, all_gather, tutti_tree_scatter, tutti_tree_gather,
              all_reduce_by_doubling },
  .cost = doubling_cost,
  .symmetry_kind = TUTTI_XOR_SYMMETRIC,
  .recv_buffer = doubling_recv_buffer,
};
