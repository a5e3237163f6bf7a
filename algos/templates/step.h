/* What a template works with: one group of ranks, and a span of a vector that is cut into a slice
 * for each member. Members and slices are counted modulo the size of the group. */
#pragma once

#include "algos/templates/view.h"
#include "base/core/arith.h"

#define TUTTI_NOBODY (-1)

typedef struct {
  const TuttiLayout *layout;
  int level, id;
  TuttiSlot slot; /* on the levels below */
  TuttiLane lane;
} TuttiGroup;

/* @span in @units nearly equal units, shared out among @members as slots are. */
typedef struct {
  TuttiSpan span;
  int members, units;
  int left_out;  /* a member that gets nothing, or TUTTI_NOBODY; the others get a unit each */
  gboolean tail; /* as HCCL cuts: the last unit takes the whole remainder */
} TuttiPartition;

typedef struct {
  const struct TuttiTemplate *template;
  TuttiBufferView *view;
  TuttiGroup group;
  TuttiPartition partition;
  int size, me, root;
  int source;          /* a member that has all the data already, or TUTTI_NOBODY */
  int rings, per_node; /* for rings: how many, and the consecutive members of one node */
} TuttiStep;

/* @count slices, @stride apart; of each, or of all if they adjoin, share @share of @shares. */
typedef struct {
  int first, count, stride;
  int share, shares;
} TuttiSliceSet;

/* The transfers of the last round, which the next one's send waits for. Zero-initialise it. */
typedef struct {
  TuttiOpId send, recv;
} TuttiLastRound;

/* In one round a member sends one message and receives one; TUTTI_NOTHING leaves either out. */
typedef struct {
  int to;
  TuttiSliceSet sent;
  int from;
  TuttiSliceSet received;
} TuttiRound;

#define TUTTI_NOTHING ((TuttiSliceSet){ 0 })

static inline TuttiSliceSet
tutti_slices (int first, int count, int stride)
{
  return (TuttiSliceSet){ first, count, stride, 0, 1 };
}

static inline TuttiSliceSet
tutti_slice (int member)
{
  return tutti_slices (member, 1, 1);
}

static inline TuttiSliceSet
tutti_everything (const TuttiStep *step)
{
  return tutti_slices (0, step->partition.members, 1);
}

static inline TuttiSliceSet
tutti_share (TuttiSliceSet slices, int share, int shares)
{
  return (TuttiSliceSet){ slices.first, slices.count, slices.stride, share, shares };
}

/* Walecki's order for rings: start, start + 1, start - 1, start + 2, ... modulo @n. */
static inline int
tutti_zigzag (int start, int position, int n)
{
  return tutti_mod (start + (position % 2 == 1 ? (position + 1) / 2 : -position / 2), n);
}

/* The round that undoes @round: every arrow reversed. */
static inline TuttiRound
tutti_reversed (TuttiRound round)
{
  return (TuttiRound){ round.from, round.received, round.to, round.sent };
}

TuttiPartition tutti_partition_evenly (TuttiSpan span, int members);
int tutti_partition_first_unit (const TuttiPartition *partition, int member);
TuttiSpan tutti_partition_units (const TuttiPartition *partition, int first, int end);
TuttiSpan tutti_partition_slice (const TuttiPartition *partition, int member);

TuttiPeer tutti_step_peer (const TuttiStep *step, int member);

/* Where @slices is now, and where it goes when it is written. Read before you write. */
TuttiRange tutti_step_read (const TuttiStep *step, TuttiSliceSet slices);
TuttiRange tutti_step_write (const TuttiStep *step, TuttiSliceSet slices);

TuttiOpId tutti_step_send (const TuttiStep *step, int to, TuttiSliceSet slices);
TuttiOpId tutti_step_recv (const TuttiStep *step, int from, TuttiSliceSet slices);
TuttiOpId tutti_step_recv_reduce (const TuttiStep *step, int from, TuttiSliceSet slices);

/* Returns: scratch that receives @count elements from @from, for one reduce to read. */
TuttiRange tutti_step_recv_buffered (const TuttiStep *step, int from, uint64_t count);

typedef TuttiOpId (*TuttiTransferCall) (const TuttiStep *step, int from, TuttiSliceSet slices);

void tutti_step_round (const TuttiStep *step, TuttiLastRound *last, TuttiRound round,
                       TuttiTransferCall receive);

/* Empty messages, for barriers. */
TuttiOpId tutti_step_signal (const TuttiStep *step, int to);
TuttiOpId tutti_step_await (const TuttiStep *step, int from);

/* The next operation also waits for @earlier. */
void tutti_step_after (const TuttiStep *step, TuttiOpId earlier);
