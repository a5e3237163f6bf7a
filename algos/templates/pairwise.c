/* Pairwise exchange. In round k member i sends straight to i + k and receives from i - k. No data
 * is passed on, and none needs scratch.
 *
 * Paper: Thakur, Rabenseifner and Gropp, "Optimization of Collective Communication Operations in
 * MPICH", 2005.
 * Cost: (p - 1) alpha + n beta (p - 1) / p a phase for n bytes.
 * Wins for large n where many transfers at once would get in each other's way. */
#include "algos/templates/template.h"

static TuttiRound
round_at (const TuttiStep *step, int k)
{
  const int i = step->me;
  return (TuttiRound){ i + k, tutti_slice (i + k), i - k, tutti_slice (i) };
}

static void
reduce_scatter (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int k = 1; k < step->size; k++)
    tutti_step_round (step, &last, round_at (step, k), tutti_step_recv_reduce);
}

static void
all_gather (const TuttiStep *step)
{
  TuttiLastRound last = { 0 };

  for (int k = 1; k < step->size; k++)
    tutti_step_round (step, &last, tutti_reversed (round_at (step, k)), tutti_step_recv);
}

/* The root deals with one member after another. */
static void
in_turn (const TuttiStep *step, TuttiTransferCall at_root, TuttiTransferCall elsewhere)
{
  TuttiOpId last = TUTTI_NO_OP;

  if (step->me != step->root) {
    elsewhere (step, step->root, tutti_slice (step->me));
    return;
  }
  for (int peer = step->me + 1; peer < step->me + step->size; peer++) {
    tutti_step_after (step, last);
    last = at_root (step, peer, tutti_slice (peer));
  }
}

static void
scatter (const TuttiStep *step)
{
  in_turn (step, tutti_step_send, tutti_step_recv);
}

static void
gather (const TuttiStep *step)
{
  in_turn (step, tutti_step_recv, tutti_step_send);
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  /* Rounds k and p - k are alike, and each power of two stands for the distances up to the next. */
  for (int d = 1; 2 * d <= p; d *= 2) {
    const int end = MIN (2 * d, p / 2 + 1), twice_counted = p % 2 == 0 && end > p / 2;
    tutti_cost_rounds (sum, 2 * (end - d) - twice_counted, d, bytes / p,
                       tutti_phase_reduces (phase));
  }
}

const TuttiTemplate tutti_pairwise = {
  .name = "pairwise",
  .summary = "each slice straight to its owner, one peer at a time",
  .phases = { reduce_scatter, all_gather, scatter, gather },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
  .writes_own_slice_only = TRUE,
};
