/* Simulated time, and the events that are due.
 *
 * Like ranks set their events for the very same times. Such events form a train, of which only the
 * first is in the heap, so that most cost no sifting. */
#pragma once

#include "base/core/list.h"

#include <stdint.h>

/* The @Type whose @member is at @pointer. */
#define TUTTI_OWNER(Type, member, pointer) ((Type *) ((char *) (pointer) -offsetof (Type, member)))

/* Lives in whatever it wakes. Zero-initialise it. */
typedef struct TuttiEvent {
  void (*fire) (struct TuttiEvent *event);
  struct TuttiEvent *ahead, *behind;
  uint64_t order;
  uint32_t place;  /* in the heap, if none is ahead */
  uint32_t siding; /* where its train's last event is noted */
} TuttiEvent;

typedef struct {
  double time;
  uint64_t order; /* breaks ties: what was set first fires first */
  TuttiEvent *event;
} TuttiDue;

enum { TUTTI_SIDING_BITS = 8 };

/* Zero-initialise it. */
typedef struct {
  double now;
  uint64_t n_set;
  TUTTI_LIST (TuttiDue) heap;
  struct {
    double time;
    TuttiEvent *last;
  } sidings[1 << TUTTI_SIDING_BITS]; /* the newest trains, by a hash of their time */
} TuttiClock;

void tutti_clock_clear (TuttiClock *clock);

/* Set an event that is not due, and move one that is. */
void tutti_clock_set (TuttiClock *clock, TuttiEvent *event, double time);
void tutti_clock_move (TuttiClock *clock, TuttiEvent *event, double time);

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
