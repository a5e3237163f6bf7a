/* Element ranges of a rank's buffers. */
#pragma once

#include "algos/call/call.h"

/* @repeat pieces of @length elements, whose starts lie @stride apart. No piece is empty. */
typedef struct {
  uint64_t offset, length, stride;
  uint32_t repeat;
  TuttiBuffer buffer;
} TuttiRun;

/* The elements of @runs, in order. The ranges of one operation, and the two ends of a transfer,
 * have the same @count but may be cut differently. */
typedef struct {
  const TuttiRun *runs;
  uint32_t n_runs;
  uint64_t count;
} TuttiRange;

/* Consecutive elements of one buffer. */
typedef struct {
  TuttiBuffer buffer;
  uint64_t offset, length;
} TuttiPiece;

/* A position in a range. */
typedef struct {
  const TuttiRun *run, *end;
  uint32_t piece;
  uint64_t done;
} TuttiWalk;

static inline TuttiWalk
tutti_walk (TuttiRange range)
{
  return (TuttiWalk){ range.runs, range.n_runs > 0 ? range.runs + range.n_runs : range.runs, 0, 0 };
}

/* Returns: the consecutive elements that come next; none at the end of the range. */
static inline TuttiPiece
tutti_walk_peek (const TuttiWalk *walk)
{
  if (walk->run == walk->end)
    return (TuttiPiece){ TUTTI_INPUT, 0, 0 };
  const TuttiRun *run = walk->run;
  return (TuttiPiece){ run->buffer, run->offset + walk->piece * run->stride + walk->done,
                       run->length - walk->done };
}

/* @count is at least 1 and at most the length that tutti_walk_peek() gave. */
static inline void
tutti_walk_advance (TuttiWalk *walk, uint64_t count)
{
  walk->done += count;
  if (walk->done < walk->run->length)
    return;
  walk->done = 0;
  if (++walk->piece == walk->run->repeat) {
    walk->piece = 0;
    walk->run++;
  }
}

/* Takes the next whole piece. Returns: FALSE at the end. */
static inline gboolean
tutti_walk_next (TuttiWalk *walk, TuttiPiece *piece)
{
  *piece = tutti_walk_peek (walk);
  if (piece->length > 0)
    tutti_walk_advance (walk, piece->length);
  return piece->length > 0;
}

gboolean tutti_range_equal (TuttiRange a, TuttiRange b);

/* Appends such as "scratch[0:8] input[16:20 x3 step 8]". */
void tutti_range_describe (TuttiRange range, GString *text);
