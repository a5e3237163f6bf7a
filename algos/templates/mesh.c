/* Mesh: every member talks to all others at once. Two-shot ("mesh") sends slice j to member j,
 * which folds in all that arrives in one pass. One-shot sends the whole vector to all. "ordered" is
 * two-shot with every sum taken in rank order.
 *
 * Paper: it is the direct algorithm for p - 1 ports of Bruck, Ho, Kipnis, Upfal and Weathersby,
 * "Efficient Algorithms for All-to-All Communications in Multiport Message-Passing Systems", 1997.
 * Cost: alpha + n beta / p a phase for n bytes, on links of their own. One-shot saves the second
 * phase of an all-reduce, for p times the traffic.
 * Wins on a full mesh, all of whose links it uses, and for small n in small groups. */
#include "algos/templates/template.h"
#include "base/core/arith.h"

static void
send_slices (const TuttiStep *step)
{
  for (int peer = step->me + 1; peer < step->me + step->size; peer++)
    tutti_step_send (step, peer, tutti_slice (peer));
}

static void
recv_slices (const TuttiStep *step)
{
  for (int peer = step->me - 1; peer > step->me - step->size; peer--)
    tutti_step_recv (step, peer, tutti_slice (peer));
}

static void
send_to_all (const TuttiStep *step, TuttiSliceSet slices)
{
  for (int k = 1; k < step->size; k++)
    if ((step->me + k) % step->size != step->source)
      tutti_step_send (step, step->me + k, slices);
}

/* Starts from our own copy, as HCCL does. Messages for which the scratch has no room are folded in
 * as they arrive, one after another; a lone one always is. */
static void
fold_own_first (const TuttiStep *step, TuttiSliceSet slices)
{
  g_autofree TuttiRange *sources = g_new (TuttiRange, step->size);
  sources[0] = tutti_step_read (step, slices);
  const uint64_t count = sources[0].count;
  if (count == 0)
    return;

  const uint64_t room = step->size > 2 ? step->view->scratch->free.count / count : 0;
  const int n_landed = (int) MIN (room, (uint64_t) step->size - 1);
  tutti_view_make_room (step->view, n_landed * count);
  for (int k = 1; k < step->size; k++) {
    const int member = tutti_mod (step->me - k, step->size), other = member - (member > step->me);
    if (other < n_landed)
      sources[1 + other] = tutti_step_recv_buffered (step, member, count);
  }
  if (n_landed > 0)
    tutti_builder_reduce (step->view->builder, tutti_step_write (step, slices), sources,
                          1 + n_landed);
  for (int other = n_landed; other < step->size - 1; other++)
    tutti_step_recv_reduce (step, other + (other >= step->me), slices);
}

static void
fold_in_order (const TuttiStep *step, TuttiSliceSet slices)
{
  g_autofree TuttiRange *sources = g_new (TuttiRange, step->size);
  const TuttiRange own = tutti_step_read (step, slices);

  tutti_view_make_room (step->view, (step->size - 1) * own.count);
  sources[step->me] = own;
  for (int member = step->me - 1; member > step->me - step->size; member--)
    sources[tutti_mod (member, step->size)] = tutti_step_recv_buffered (step, member, own.count);
  tutti_builder_reduce (step->view->builder, tutti_step_write (step, slices), sources, step->size);
}

static void
reduce_scatter (const TuttiStep *step)
{
  send_slices (step);
  fold_own_first (step, tutti_slice (step->me));
}

/* An executor that uses this on uneven levels may leave it short of scratch, but claims no order.
 */
static void
reduce_scatter_in_order (const TuttiStep *step)
{
  const uint64_t needed =
      (step->size - 1) * tutti_partition_slice (&step->partition, step->me).count;

  send_slices (step);
  if (needed <= step->view->scratch->free.count)
    fold_in_order (step, tutti_slice (step->me));
  else
    fold_own_first (step, tutti_slice (step->me));
}

static void
all_gather (const TuttiStep *step)
{
  send_to_all (step, tutti_slice (step->me));
  if (step->me != step->source)
    recv_slices (step);
}

static void
scatter (const TuttiStep *step)
{
  if (step->me == step->root)
    send_slices (step);
  else
    tutti_step_recv (step, step->root, tutti_slice (step->me));
}

static void
gather (const TuttiStep *step)
{
  if (step->me == step->root)
    recv_slices (step);
  else
    tutti_step_send (step, step->root, tutti_slice (step->me));
}

static void
all_reduce_at_once (const TuttiStep *step)
{
  send_to_all (step, tutti_everything (step));
  fold_in_order (step, tutti_everything (step));
}

static void
reduce_at_once (const TuttiStep *step)
{
  if (step->me == step->root)
    fold_in_order (step, tutti_everything (step));
  else
    tutti_step_send (step, step->root, tutti_everything (step));
}

static void
broadcast_at_once (const TuttiStep *step)
{
  if (step->me == step->root)
    send_to_all (step, tutti_everything (step));
  else
    tutti_step_recv (step, step->root, tutti_everything (step));
}

static void
barrier (const TuttiStep *step)
{
  for (int k = 1; k < step->size; k++) {
    tutti_step_signal (step, step->me + k);
    tutti_step_await (step, step->me - k);
  }
}

static void
cost (TuttiCost *sum, TuttiPhase phase, int p, double bytes)
{
  const gboolean whole = phase >= TUTTI_PHASE_ALL_REDUCE;
  tutti_cost_rounds (sum, 1, TUTTI_TO_ALL, (p - 1) * (whole ? bytes : bytes / p),
                     tutti_phase_reduces (phase));
}

static uint64_t
recv_buffer (TuttiPhase phase, int p, uint64_t count, uint64_t slice)
{
  if (!tutti_phase_reduces (phase))
    return 0;
  return (p - 1) * (phase == TUTTI_PHASE_REDUCE_SCATTER ? slice : count);
}

const TuttiTemplate tutti_mesh = {
  .name = "mesh",
  .summary = "two-shot: each slice straight to its owner, and back",
  .phases = { reduce_scatter, all_gather, scatter, gather, [TUTTI_PHASE_BARRIER] = barrier },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
  .recv_buffer = recv_buffer,
  .writes_own_slice_only = TRUE,
};

const TuttiTemplate tutti_ordered = {
  .name = "ordered",
  .summary = "two-shot, with every sum taken in rank order",
  .in_rank_order = TRUE,
  .phases = { reduce_scatter_in_order, all_gather, scatter, gather },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
  .recv_buffer = recv_buffer,
  .writes_own_slice_only = TRUE,
};

const TuttiTemplate tutti_mesh_oneshot = {
  .name = "mesh-oneshot",
  .summary = "the whole vector straight to everyone",
  .in_rank_order = TRUE,
  .phases = { reduce_scatter_in_order, all_gather, scatter, gather, all_reduce_at_once,
              reduce_at_once, broadcast_at_once },
  .cost = cost,
  .symmetry_kind = TUTTI_SHIFT_SYMMETRIC,
  .recv_buffer = recv_buffer,
  .writes_own_slice_only = TRUE,
};
