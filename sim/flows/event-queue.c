#include "sim/flows/event-queue.h"

#include <string.h>

static inline gboolean
is_before (const TuttiDue *a, const TuttiDue *b)
{
  return a->time < b->time || (a->time == b->time && a->order < b->order);
}

static inline void
put (TuttiEventQueue *events, size_t index, TuttiDue due)
{
  events->heap.items[index] = due;
  due.event->place = (uint32_t) index;
}

/* Fills the hole at @index with @due, moving it up or down the heap. */
static void
sift (TuttiEventQueue *events, size_t index, TuttiDue due)
{
  const TuttiDue *heap = events->heap.items;

  for (; index > 0 && is_before (&due, &heap[(index - 1) / 2]); index = (index - 1) / 2)
    put (events, index, heap[(index - 1) / 2]);
  for (size_t child; (child = 2 * index + 1) < events->heap.length; index = child) {
    if (child + 1 < events->heap.length && is_before (&heap[child + 1], &heap[child]))
      child++;
    if (!is_before (&heap[child], &due))
      break;
    put (events, index, heap[child]);
  }
  put (events, index, due);
}

void
tutti_events_clear (TuttiEventQueue *events)
{
  g_free (events->heap.items);
}

static void
push (TuttiEventQueue *events, TuttiEvent *event, double time)
{
  tutti_list_reserve (events->heap, events->heap.length + 1);
  sift (events, events->heap.length++, (TuttiDue){ time, event->order, event });
}

/* Takes @event out of its batch. Returns: FALSE if it was alone, and so is still in the heap. */
static inline gboolean
leave_batch (TuttiEventQueue *events, TuttiEvent *event)
{
  TuttiEvent *previous = event->previous, *next = event->next;

  if (events->buckets[event->bucket].last == event)
    events->buckets[event->bucket].last = previous;
  if (next != NULL)
    next->previous = previous;
  if (previous != NULL) {
    previous->next = next;
  } else if (next != NULL) {
    next->place = event->place;
    events->heap.items[event->place].event = next;
  }
  event->previous = event->next = NULL;
  return previous != NULL || next != NULL;
}

static uint32_t
bucket_of (double time)
{
  uint64_t bits;

  memcpy (&bits, &time, sizeof bits);
  return bits * 0x9e3779b97f4a7c15U >> (64 - TUTTI_BUCKET_BITS);
}

void
tutti_events_set (TuttiEventQueue *events, TuttiEvent *event, double time)
{
  const uint32_t bucket = bucket_of (time);
  TuttiEvent *last = events->buckets[bucket].last;

  event->order = ++events->n_set;
  event->bucket = bucket;
  if (last != NULL && events->buckets[bucket].time == time) {
    last->next = event;
    event->previous = last;
  } else {
    push (events, event, time);
  }
  events->buckets[bucket].time = time;
  events->buckets[bucket].last = event;
}

/* A moved event joins no batch, so the order of moves, which is the solver's, breaks no ties. */
void
tutti_events_move (TuttiEventQueue *events, TuttiEvent *event, double time)
{
  if (leave_batch (events, event))
    push (events, event, time);
  else
    sift (events, event->place, (TuttiDue){ time, event->order, event });
}

void
tutti_events_fire (TuttiEventQueue *events)
{
  TuttiEvent *event = events->heap.items[0].event;

  events->now = MAX (events->now, events->heap.items[0].time);
  if (!leave_batch (events, event) && --events->heap.length > 0)
    sift (events, 0, events->heap.items[events->heap.length]);
  event->fire (event);
}
