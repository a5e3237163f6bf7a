#include "algos/templates/step.h"

#include "base/core/arith.h"

TuttiPartition
tutti_partition_evenly (TuttiSpan span, int members)
{
  return (TuttiPartition){ span, members, members, TUTTI_NOBODY, FALSE };
}

int
tutti_partition_first_unit (const TuttiPartition *partition, int member)
{
  if (partition->left_out != TUTTI_NOBODY)
    return member - (member > partition->left_out);
  return partition->units == partition->members
             ? member
             : tutti_first_slot (partition->units, partition->members, member);
}

static uint64_t
unit_start (const TuttiPartition *partition, int unit)
{
  if (partition->tail && unit < partition->units)
    return unit * (partition->span.count / partition->units);
  return tutti_scale (partition->span.count, unit, partition->units);
}

TuttiSpan
tutti_partition_units (const TuttiPartition *partition, int first, int end)
{
  const uint64_t start = unit_start (partition, first);
  return (TuttiSpan){ partition->span.start + start, unit_start (partition, end) - start };
}

static TuttiSpan
cut_slices (const TuttiPartition *partition, int first, int end)
{
  return tutti_partition_units (partition, tutti_partition_first_unit (partition, first),
                                tutti_partition_first_unit (partition, end));
}

TuttiSpan
tutti_partition_slice (const TuttiPartition *partition, int member)
{
  return cut_slices (partition, member, member + 1);
}

TuttiPeer
tutti_step_peer (const TuttiStep *step, int member)
{
  const TuttiGroup *group = &step->group;
  const int rank = tutti_layout_member (group->layout, group->level, group->id,
                                        tutti_mod (member, step->size), group->slot);
  return (TuttiPeer){ rank, group->lane, 0 };
}

static TuttiRange
assemble (const TuttiStep *step, TuttiSliceSet slices, gboolean writing)
{
  const int members = step->partition.members;

  for (int first = tutti_mod (slices.first, members); slices.count > 0;) {
    const int adjoining = slices.stride == 1 ? MIN (slices.count, members - first) : 1;
    TuttiSpan span = cut_slices (&step->partition, first, first + adjoining);
    if (slices.shares > 1)
      span = tutti_span_part (span, slices.share, slices.shares);
    if (writing)
      tutti_view_write (step->view, span);
    else
      tutti_view_read (step->view, span);
    slices.count -= adjoining;
    first = (first + adjoining * slices.stride) % members;
  }
  return tutti_builder_take_range (step->view->builder);
}

TuttiRange
tutti_step_read (const TuttiStep *step, TuttiSliceSet slices)
{
  return assemble (step, slices, FALSE);
}

TuttiRange
tutti_step_write (const TuttiStep *step, TuttiSliceSet slices)
{
  return assemble (step, slices, TRUE);
}

TuttiOpId
tutti_step_send (const TuttiStep *step, int to, TuttiSliceSet slices)
{
  return tutti_builder_send (step->view->builder, tutti_step_peer (step, to),
                             tutti_step_read (step, slices));
}

TuttiOpId
tutti_step_recv (const TuttiStep *step, int from, TuttiSliceSet slices)
{
  return tutti_builder_recv (step->view->builder, tutti_step_peer (step, from),
                             tutti_step_write (step, slices));
}

TuttiOpId
tutti_step_recv_reduce (const TuttiStep *step, int from, TuttiSliceSet slices)
{
  const TuttiRange own = tutti_step_read (step, slices);
  return tutti_builder_recv_reduce (step->view->builder, tutti_step_peer (step, from),
                                    tutti_step_write (step, slices), own);
}

TuttiRange
tutti_step_recv_buffered (const TuttiStep *step, int from, uint64_t count)
{
  const TuttiRange recv_buffer = tutti_view_borrow (step->view, count);

  tutti_builder_recv_for_reduce (step->view->builder, tutti_step_peer (step, from), recv_buffer);
  return recv_buffer;
}

void
tutti_step_round (const TuttiStep *step, TuttiLastRound *last, TuttiRound round,
                  TuttiTransferCall receive)
{
  tutti_step_after (step, last->send);
  tutti_step_after (step, last->recv);

  const TuttiOpId send = tutti_step_send (step, round.to, round.sent);
  const TuttiOpId recv = receive (step, round.from, round.received);
  last->send = MAX (last->send, send);
  last->recv = MAX (last->recv, recv);
}

TuttiOpId
tutti_step_signal (const TuttiStep *step, int to)
{
  return tutti_builder_signal (step->view->builder, TUTTI_OP_SEND, tutti_step_peer (step, to));
}

TuttiOpId
tutti_step_await (const TuttiStep *step, int from)
{
  return tutti_builder_signal (step->view->builder, TUTTI_OP_RECV, tutti_step_peer (step, from));
}

void
tutti_step_after (const TuttiStep *step, TuttiOpId earlier)
{
  tutti_builder_after (step->view->builder, earlier);
}
