/* Two-way ring. Half of every slice goes round the ring to the right and half to the left, so that
 * both directions of each link work. Copy this file to algos/templates/ and name it in list.h.
 *
 * Paper: the ring is that of Patarasuk and Yuan, "Bandwidth Optimal All-reduce Algorithms for
 * Clusters of Workstations", 2009.
 * Cost: (p - 1) alpha + n beta (p - 1) / 2p a phase for n bytes.
 * Wins over one ring for large n where each neighbour has a link of its own. */
#include "algos/templates/template.h"

/* In step k, passes on the slice of the member that is k + @lag places behind. */
static void
circulate (const TuttiStep *step, int lag, TuttiTransferCall receive)
{
  for (int k = 0; k < step->size - 1; k++) {
    for (int half = 0; half < 2; half++) {
      const int way = half == 0 ? 1 : -1, sent = step->me - way * (k + lag);

      tutti_step_send (step, step->me + way, tutti_share (tutti_slice (sent), half, 2));
      receive (step, step->me - way, tutti_share (tutti_slice (sent - way), half, 2));
    }
  }
}

static void
reduce_scatter (const TuttiStep *step)
{
  circulate (step, 1, tutti_step_recv_reduce);
}

static void
all_gather (const TuttiStep *step)
{
  circulate (step, 0, tutti_step_recv);
}

/* The root deals with every other member directly. */
static void
with_root (const TuttiStep *step, TuttiTransferCall at_root, TuttiTransferCall elsewhere)
{
  if (step->me != step->root)
    elsewhere (step, step->root, tutti_slice (step->me));
  else
    for (int peer = step->me + 1; peer < step->me + step->size; peer++)
      at_root (step, peer, tutti_slice (peer));
}

static void
scatter (const TuttiStep *step)
{
  with_root (step, tutti_step_send, tutti_step_recv);
}

static void
gather (const TuttiStep *step)
{
  with_root (step, tutti_step_recv, tutti_step_send);
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  tutti_cost_rounds (sum, p - 1, 1, bytes / p / 2, tutti_phase_reduces (phase));
}

const TuttiTemplate tutti_two_way_ring = {
  .name = "two-way-ring",
  .summary = "a ring in each direction, with half of the data each",
  .phases = { reduce_scatter, all_gather, scatter, gather },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
};
