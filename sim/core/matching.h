/* The ends of transfers that wait for their other ends.
 *
 * A rank may post thousands of receives long before their sends. The tags of one channel count up,
 * so its waiting ends lie side by side, and the next to be matched is mostly in the cache. */
#pragma once

#include "algos/schedule/schedule.h"
#include "sim/core/index.h"
#include "sim/core/pool.h"

/* A receive, or else a send, which already has its transfer. */
typedef struct {
  uint64_t tag;
  const TuttiOp *recv;
  void *owner; /* the receive's task, or the send's transfer; NULL if nothing waits */
  double posted;
} TuttiWaitingEnd;

/* Zero-initialise it. */
typedef struct {
  TuttiIndex channels;
  TuttiPool pool;
  TuttiArena arena;
} TuttiMatching;

void tutti_matching_clear (TuttiMatching *matching);

/* @key's low word is the tag. Takes out the end that waits under @key, or else leaves @own there.
 * Returns: that end, or one without an owner. */
TuttiWaitingEnd tutti_matching_meet (TuttiMatching *matching, TuttiIndexKey key,
                                     TuttiWaitingEnd own);

/* Visits all that wait, in the order of their channels. */
typedef void (*TuttiWaitingFunc) (const TuttiWaitingEnd *end, void *data);
void tutti_matching_foreach (const TuttiMatching *matching, TuttiWaitingFunc func, void *data);
