/* Ring. In each of p - 1 steps every member passes one slice to the right and takes one from the
 * left. Several rings each carry a share of every slice, in orders that have no link in common:
 * Walecki's zigzag paths through each node, which also enter and leave it by different devices.
 *
 * Paper: Patarasuk and Yuan, "Bandwidth Optimal All-reduce Algorithms for Clusters of
 * Workstations", 2009.
 * Cost: (p - 1) alpha + n beta (p - 1) / p a phase for n bytes.
 * Wins for large n on a switch, and across thin uplinks, which only one step in a leaf crosses. */
#include "algos/templates/template.h"
#include "base/core/arith.h"

typedef struct {
  const TuttiStep *step;
  int index;
  int here; /* this member's position */
} Ring;

static int
member_at (const Ring *ring, int position)
{
  const int p = ring->step->size, width = ring->step->per_node;

  position = tutti_mod (position, p);
  if (ring->step->rings == 1)
    return position;
  if (width < p) {
    /* Every other node is walked backwards, so that a ring stays on its rail between nodes. */
    const int node = position / width, along = position % width;
    return node * width +
           tutti_zigzag (ring->index, node % 2 == 0 ? along : width - 1 - along, width);
  }
  /* The last member closes a path through the others; odd rings run the other way. */
  if (ring->index % 2 == 1)
    position = p - 1 - position;
  return position == p - 1 ? p - 1 : tutti_zigzag (ring->index / 2, position, p - 1);
}

static int
position_of (const Ring *ring, int member)
{
  if (ring->step->rings == 1)
    return member;

  int position = member - member % ring->step->per_node;
  while (member_at (ring, position) != member)
    position++;
  return position;
}

/* Returns: this ring's share of the slice of the member that is @ahead positions on. */
static TuttiSliceSet
slice_at (const Ring *ring, int ahead)
{
  return tutti_share (tutti_slice (member_at (ring, ring->here + ahead)), ring->index,
                      ring->step->rings);
}

static void
send_right (const Ring *ring, int ahead)
{
  tutti_step_send (ring->step, member_at (ring, ring->here + 1), slice_at (ring, ahead));
}

static void
take_from_left (const Ring *ring, int ahead, TuttiTransferCall receive)
{
  receive (ring->step, member_at (ring, ring->here - 1), slice_at (ring, ahead));
}

static int
steps_from_root (const Ring *ring)
{
  return tutti_mod (ring->here - position_of (ring, ring->step->root), ring->step->size);
}

/* Moves @ring, which starts as { step, -1 }, on to the next. Returns: FALSE after the last. */
static gboolean
next_ring (Ring *ring)
{
  if (++ring->index == ring->step->rings)
    return FALSE;
  ring->here = position_of (ring, ring->step->me);
  return TRUE;
}

static void
reduce_scatter (const TuttiStep *step)
{
  const int n_steps = tutti_builder_ring_steps (step->view->builder, step->size - 1);

  for (Ring ring = { step, .index = -1 }; next_ring (&ring);)
    for (int k = step->size - n_steps; k < step->size; k++) {
      tutti_builder_ring_step (step->view->builder, k - (step->size - n_steps), step->size - 1);
      send_right (&ring, -k);
      take_from_left (&ring, -k - 1, tutti_step_recv_reduce);
    }
  tutti_builder_merge (step->view->builder, 0);
}

static void
all_gather (const TuttiStep *step)
{
  const int n_steps = tutti_builder_ring_steps (step->view->builder, step->size - 1);

  for (Ring ring = { step, .index = -1 }; next_ring (&ring);)
    for (int k = 0; k < n_steps; k++) {
      tutti_builder_ring_step (step->view->builder, k, step->size - 1);
      send_right (&ring, -k);
      take_from_left (&ring, -k - 1, tutti_step_recv);
    }
  tutti_builder_merge (step->view->builder, 0);
  if (n_steps < step->size - 1) {
    const TuttiSpan all = step->partition.span,
                    own = tutti_partition_slice (&step->partition, step->me);
    const uint64_t own_end = own.start + own.count;
    tutti_view_assume_written (step->view, (TuttiSpan){ all.start, own.start - all.start });
    tutti_view_assume_written (step->view, (TuttiSpan){ own_end, all.start + all.count - own_end });
  }
}

/* The slice with the longest way leaves first. */
static void
scatter (const TuttiStep *step)
{
  for (Ring ring = { step, .index = -1 }; next_ring (&ring);) {
    const int behind = steps_from_root (&ring);
    for (int ahead = step->size - 1 - behind; ahead >= 0; ahead--) {
      if (behind > 0)
        take_from_left (&ring, ahead, tutti_step_recv);
      if (ahead > 0)
        send_right (&ring, ahead);
    }
  }
}

static void
gather (const TuttiStep *step)
{
  for (Ring ring = { step, .index = -1 }; next_ring (&ring);) {
    const int behind = steps_from_root (&ring);
    for (int k = 0; k < (behind > 0 ? behind : step->size); k++) {
      if (k > 0)
        take_from_left (&ring, -k, tutti_step_recv);
      if (behind > 0)
        send_right (&ring, -k);
    }
  }
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  tutti_cost_rounds (sum, p - 1, 1, bytes / p, tutti_phase_reduces (phase));
}

const TuttiTemplate tutti_ring = {
  .name = "ring",
  .summary = "one ring, or several at once",
  .phases = { reduce_scatter, all_gather, scatter, gather },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
};
