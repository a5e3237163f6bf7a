#include "algos/step.h"

#include "base/arith.h"

TuttiCut
tutti_cut_evenly (TuttiSpan span, int members)
{
  return (TuttiCut){ span, members, members, TUTTI_NOBODY, FALSE };
}

int
tutti_cut_first_unit (const TuttiCut *cut, int member)
{
  if (cut->absent != TUTTI_NOBODY)
    return member - (member > cut->absent);
  return cut->units == cut->members ? member : tutti_first_seat (cut->units, cut->members, member);
}

static uint64_t
unit_start (const TuttiCut *cut, int unit)
{
  if (cut->tail && unit < cut->units)
    return unit * (cut->span.count / cut->units);
  return tutti_scale (cut->span.count, unit, cut->units);
}

TuttiSpan
tutti_cut_units (const TuttiCut *cut, int first, int end)
{
  const uint64_t start = unit_start (cut, first);
  return (TuttiSpan){ cut->span.start + start, unit_start (cut, end) - start };
}

static TuttiSpan
cut_slices (const TuttiCut *cut, int first, int end)
{
  return tutti_cut_units (cut, tutti_cut_first_unit (cut, first), tutti_cut_first_unit (cut, end));
}

TuttiSpan
tutti_cut_slice (const TuttiCut *cut, int member)
{
  return cut_slices (cut, member, member + 1);
}

TuttiPeer
tutti_step_peer (const TuttiStep *step, int member)
{
  const TuttiGroup *group = &step->group;
  const int rank = tutti_layout_member (group->layout, group->level, group->id,
                                        tutti_mod (member, step->size), group->seat);
  return (TuttiPeer){ rank, group->lane, 0 };
}

static TuttiRange
assemble (const TuttiStep *step, TuttiPick pick, gboolean writing)
{
  const int members = step->cut.members;

  for (int first = tutti_mod (pick.first, members); pick.count > 0;) {
    const int adjoining = pick.stride == 1 ? MIN (pick.count, members - first) : 1;
    TuttiSpan span = cut_slices (&step->cut, first, first + adjoining);
    if (pick.shares > 1) {
      const TuttiCut shares = tutti_cut_evenly (span, pick.shares);
      span = tutti_cut_slice (&shares, pick.share);
    }
    if (writing)
      tutti_vector_write (step->vector, span);
    else
      tutti_vector_read (step->vector, span);
    pick.count -= adjoining;
    first = (first + adjoining * pick.stride) % members;
  }
  return tutti_builder_take_range (step->vector->builder);
}

TuttiRange
tutti_step_read (const TuttiStep *step, TuttiPick pick)
{
  return assemble (step, pick, FALSE);
}

TuttiRange
tutti_step_write (const TuttiStep *step, TuttiPick pick)
{
  return assemble (step, pick, TRUE);
}

TuttiOpId
tutti_step_send (const TuttiStep *step, int to, TuttiPick pick)
{
  return tutti_builder_send (step->vector->builder, tutti_step_peer (step, to),
                             tutti_step_read (step, pick));
}

TuttiOpId
tutti_step_recv (const TuttiStep *step, int from, TuttiPick pick)
{
  return tutti_builder_recv (step->vector->builder, tutti_step_peer (step, from),
                             tutti_step_write (step, pick));
}

TuttiOpId
tutti_step_recv_reduce (const TuttiStep *step, int from, TuttiPick pick)
{
  const TuttiRange own = tutti_step_read (step, pick);
  return tutti_builder_recv_reduce (step->vector->builder, tutti_step_peer (step, from),
                                    tutti_step_write (step, pick), own);
}

TuttiRange
tutti_step_land (const TuttiStep *step, int from, uint64_t count)
{
  const TuttiRange landing = tutti_vector_borrow (step->vector, count);

  tutti_builder_land (step->vector->builder, tutti_step_peer (step, from), landing);
  return landing;
}

void
tutti_step_round (const TuttiStep *step, TuttiPace *pace, TuttiRound round, TuttiTransfer receive)
{
  tutti_step_after (step, pace->send);
  tutti_step_after (step, pace->recv);

  const TuttiOpId send = tutti_step_send (step, round.to, round.sent);
  const TuttiOpId recv = receive (step, round.from, round.received);
  pace->send = MAX (pace->send, send);
  pace->recv = MAX (pace->recv, recv);
}

TuttiOpId
tutti_step_signal (const TuttiStep *step, int to)
{
  return tutti_builder_signal (step->vector->builder, TUTTI_OP_SEND, tutti_step_peer (step, to));
}

TuttiOpId
tutti_step_await (const TuttiStep *step, int from)
{
  return tutti_builder_signal (step->vector->builder, TUTTI_OP_RECV, tutti_step_peer (step, from));
}

void
tutti_step_after (const TuttiStep *step, TuttiOpId earlier)
{
  tutti_builder_after (step->vector->builder, earlier);
}
