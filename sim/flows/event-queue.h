/* Simulated time, and the events that are due.
 *
 * Symmetric ranks set their events for the very same times. Such events form a batch, of which only
 * the first is in the heap, so that most cost no sifting. */
#pragma once

#include "base/core/list.h"

#include <stdint.h>

/* The @Type whose @member is at @pointer. */
#define TUTTI_OWNER(Type, member, pointer) ((Type *) ((char *) (pointer) -offsetof (Type, member)))

/* Lives in whatever it wakes. Zero-initialise it. */
typedef struct TuttiEvent {
  void (*fire) (struct TuttiEvent *event);
  struct TuttiEvent *previous, *next;
  uint64_t order;
  uint32_t place;  /* in the heap, if it is the first of its batch */
  uint32_t bucket; /* where its batch's last event is noted */
} TuttiEvent;

typedef struct {
  double time;
  uint64_t order; /* breaks ties: what was set first fires first */
  TuttiEvent *event;
} TuttiDue;

enum { TUTTI_BUCKET_BITS = 8 };

/* Zero-initialise it. */
typedef struct {
  double now;
  uint64_t n_set;
  TUTTI_LIST (TuttiDue) heap;
  struct {
    double time;
    TuttiEvent *last;
  } buckets[1 << TUTTI_BUCKET_BITS]; /* the newest batches, by a hash of their time */
} TuttiEventQueue;

void tutti_events_clear (TuttiEventQueue *events);

/* Set an event that is not due, and move one that is. */
void tutti_events_set (TuttiEventQueue *events, TuttiEvent *event, double time);
void tutti_events_move (TuttiEventQueue *events, TuttiEvent *event, double time);

/* Advances to the first event, which must exist, and fires it. */
void tutti_events_fire (TuttiEventQueue *events);

/* Whether only rounding parts @earlier from @now. */
static inline gboolean
tutti_times_tie (double earlier, double now)
{
  return now - earlier <= 1e-11 * now;
}

static inline gboolean
tutti_events_is_idle (const TuttiEventQueue *events)
{
  return events->heap.length == 0;
}

static inline double
tutti_events_next (const TuttiEventQueue *events)
{
  return events->heap.items[0].time;
}
