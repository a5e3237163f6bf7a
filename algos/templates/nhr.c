/* NHR, the nonuniform hierarchical ring. In round k, with d = 2^k, member i sends every 2d-th slice
 * from i - d downwards to member i - d, and folds in those from i downwards that i + d sends.
 * All-gather plays the rounds backwards with every arrow reversed. NB, the nonuniform Bruck
 * algorithm, is the mirror image.
 *
 * Paper: none for NHR and NB, which are HCCL's. Both reorder the concatenation of Bruck, Ho,
 * Kipnis, Upfal and Weathersby, "Efficient Algorithms for All-to-All Communications in Multiport
 * Message-Passing Systems", 1997.
 * Cost: ceil(log2 p) alpha + n beta (p - 1) / p a phase for n bytes, for any p.
 * Wins between many nodes at small and middle sizes, above all if p is no power of two. The largest
 * messages go to the nearest members. */
#include "algos/templates/template.h"
#include "base/core/arith.h"

typedef enum { NHR = -1, BRUCK = 1 } Way;

static int
slices_a_round (int p, int d)
{
  return (p - 1 + d) / (2 * d);
}

static TuttiSliceSet
slices_from (int member, int count, int d, Way way)
{
  return tutti_slices (way == NHR ? member - 2 * d * (count - 1) : member, count, 2 * d);
}

static Way
way_of (const TuttiStep *step)
{
  return step->template == &tutti_bruck ? BRUCK : NHR;
}

static TuttiRound
round_at (const TuttiStep *step, int d)
{
  const Way way = way_of (step);
  const int i = step->me, to = i + way * d, count = slices_a_round (step->size, d);

  /* As many slices, but adjoining: of those still held, the upper go and the lower stay. */
  if (step->view->reduced.evens && !step->view->reduced.keeps_layout) {
    const int held = (int) tutti_ceil_div (step->size, d);
    return (TuttiRound){ to, tutti_slices (i + held - count, count, 1), i - way * d,
                         tutti_slices (i, count, 1) };
  }
  return (TuttiRound){ to, slices_from (to, count, d, way), i - way * d,
                       slices_from (i, count, d, way) };
}

/* In a scatter, the d members that the root's data has reached send to the next d, and only the
 * slices that lie before the root again. */
static TuttiRound
rooted_round_at (const TuttiStep *step, int d)
{
  const Way way = way_of (step);
  const int p = step->size, behind_root = tutti_mod (way * (step->me - step->root), p);
  TuttiRound round = { step->me + way * d, TUTTI_NOTHING, step->me - way * d, TUTTI_NOTHING };

  if (behind_root < d)
    round.sent = slices_from (round.to, slices_a_round (p - behind_root, d), d, way);
  else if (behind_root < 2 * d)
    round.received = slices_from (step->me, slices_a_round (p - behind_root + d, d), d, way);
  return round;
}

static void
reduce_scatter (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int d = 1; d < step->size; d *= 2)
    tutti_step_round (step, &last, round_at (step, d), tutti_step_recv_reduce);
}

static void
all_gather (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int d = tutti_power_of_two_in (step->size - 1); d >= 1; d /= 2)
    tutti_step_round (step, &last, tutti_reversed (round_at (step, d)), tutti_step_recv);
}

static void
scatter (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int d = 1; d < step->size; d *= 2)
    tutti_step_round (step, &last, rooted_round_at (step, d), tutti_step_recv);
}

static void
gather (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int d = tutti_power_of_two_in (step->size - 1); d >= 1; d /= 2)
    tutti_step_round (step, &last, tutti_reversed (rooted_round_at (step, d)), tutti_step_recv);
}

/* The dissemination barrier: after round k a member has heard of the 2^(k+1) - 1 before it. */
static void
barrier (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int d = 1; d < step->size; d *= 2) {
    tutti_step_after (step, last.send);
    tutti_step_after (step, last.recv);
    last.send = tutti_step_signal (step, step->me + d);
    last.recv = tutti_step_await (step, step->me - d);
  }
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  for (int d = 1; d < p; d *= 2)
    tutti_cost_rounds (sum, 1, d, bytes * slices_a_round (p, d) / p, tutti_phase_reduces (phase));
}

const TuttiTemplate tutti_nhr = {
  .name = "nhr",
  .summary = "nonuniform hierarchical ring: log2 rounds for any rank count",
  .phases = { reduce_scatter, all_gather, scatter, gather, [TUTTI_PHASE_BARRIER] = barrier },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
};

const TuttiTemplate tutti_bruck = {
  .name = "bruck",
  .summary = "nonuniform Bruck (NB), the mirror image of nhr",
  .phases = { reduce_scatter, all_gather, scatter, gather, [TUTTI_PHASE_BARRIER] = barrier },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
};
