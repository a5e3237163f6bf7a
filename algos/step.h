/* What a template works with: one group of ranks, and a span of a vector that is cut into a slice
 * for each member. Members and slices are counted modulo the size of the group. */
#pragma once

#include "algos/vector.h"

#define TUTTI_NOBODY (-1)

typedef struct {
  const TuttiLayout *layout;
  int level, id;
  TuttiSeat seat; /* on the levels below */
  TuttiLane lane;
} TuttiGroup;

/* @span in @units nearly equal units, shared out among @members as seats are. */
typedef struct {
  TuttiSpan span;
  int members, units;
  int absent;    /* a member that gets nothing, or TUTTI_NOBODY; the others get a unit each */
  gboolean tail; /* as HCCL cuts: the last unit takes the whole remainder */
} TuttiCut;

typedef struct {
  const struct TuttiTemplate *template;
  TuttiVector *vector;
  TuttiGroup group;
  TuttiCut cut;
  int size, me, root;
  int source;          /* a member that has all the data already, or TUTTI_NOBODY */
  int rings, per_node; /* for rings: how many, and the consecutive members of one node */
} TuttiStep;

/* @count slices, @stride apart; of each, or of all if they adjoin, share @share of @shares. */
typedef struct {
  int first, count, stride;
  int share, shares;
} TuttiPick;

/* The transfers of the last round, which the next one's send waits for. Zero-initialise it. */
typedef struct {
  TuttiOpId send, recv;
} TuttiPace;

/* In one round a member sends one message and receives one; TUTTI_NOTHING leaves either out. */
typedef struct {
  int to;
  TuttiPick sent;
  int from;
  TuttiPick received;
} TuttiRound;

#define TUTTI_NOTHING ((TuttiPick){ 0 })

static inline TuttiPick
tutti_slices (int first, int count, int stride)
{
  return (TuttiPick){ first, count, stride, 0, 1 };
}

static inline TuttiPick
tutti_slice (int member)
{
  return tutti_slices (member, 1, 1);
}

static inline TuttiPick
tutti_everything (const TuttiStep *step)
{
  return tutti_slices (0, step->cut.members, 1);
}

static inline TuttiPick
tutti_share (TuttiPick pick, int share, int shares)
{
  return (TuttiPick){ pick.first, pick.count, pick.stride, share, shares };
}

/* The round that undoes @round: every arrow reversed. */
static inline TuttiRound
tutti_reversed (TuttiRound round)
{
  return (TuttiRound){ round.from, round.received, round.to, round.sent };
}

TuttiCut tutti_cut_evenly (TuttiSpan span, int members);
int tutti_cut_first_unit (const TuttiCut *cut, int member);
TuttiSpan tutti_cut_units (const TuttiCut *cut, int first, int end);
TuttiSpan tutti_cut_slice (const TuttiCut *cut, int member);

TuttiPeer tutti_step_peer (const TuttiStep *step, int member);

/* Where @pick is now, and where it goes when it is written. Read before you write. */
TuttiRange tutti_step_read (const TuttiStep *step, TuttiPick pick);
TuttiRange tutti_step_write (const TuttiStep *step, TuttiPick pick);

TuttiOpId tutti_step_send (const TuttiStep *step, int to, TuttiPick pick);
TuttiOpId tutti_step_recv (const TuttiStep *step, int from, TuttiPick pick);
TuttiOpId tutti_step_recv_reduce (const TuttiStep *step, int from, TuttiPick pick);

/* Returns: scratch that receives @count elements from @from, for one reduce to read. */
TuttiRange tutti_step_land (const TuttiStep *step, int from, uint64_t count);

typedef TuttiOpId (*TuttiTransfer) (const TuttiStep *step, int from, TuttiPick pick);

void tutti_step_round (const TuttiStep *step, TuttiPace *pace, TuttiRound round,
                       TuttiTransfer receive);

/* Empty messages, for barriers. */
TuttiOpId tutti_step_signal (const TuttiStep *step, int to);
TuttiOpId tutti_step_await (const TuttiStep *step, int from);

/* The next operation also waits for @earlier. */
void tutti_step_after (const TuttiStep *step, TuttiOpId earlier);
