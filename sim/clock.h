/* Simulated time, and the events that are due. */
#pragma once

#include "base/list.h"

#include <stdint.h>

/* The @Type whose @member is at @pointer. */
#define TUTTI_OWNER(Type, member, pointer) ((Type *) ((char *) (pointer) -offsetof (Type, member)))

/* Lives in whatever it wakes. Zero-initialise it. */
typedef struct TuttiEvent {
  void (*fire) (struct TuttiEvent *event);
  size_t place; /* in the heap, counting from 1; 0 if it is not due */
} TuttiEvent;

typedef struct {
  double time;
  uint64_t order; /* breaks ties: what was set first fires first */
  TuttiEvent *event;
} TuttiDue;

/* Zero-initialise it. */
typedef struct {
  double now;
  uint64_t n_set;
  TUTTI_LIST (TuttiDue) heap;
} TuttiClock;

void tutti_clock_clear (TuttiClock *clock);

/* Makes @event due at @time, or moves it there. */
void tutti_clock_set (TuttiClock *clock, TuttiEvent *event, double time);

/* Advances to the first event, which must exist, and fires it. */
void tutti_clock_fire (TuttiClock *clock);

static inline gboolean
tutti_clock_is_idle (const TuttiClock *clock)
{
  return clock->heap.length == 0;
}

static inline double
tutti_clock_next (const TuttiClock *clock)
{
  return clock->heap.items[0].time;
}
