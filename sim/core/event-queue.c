#include "sim/core/event-queue.h"

#include <string.h>

static inline gboolean
is_before (const TuttiDue *a, const TuttiDue *b)
{
  return a->time < b->time || (a->time == b->time && a->order < b->order);
}

static inline void
put (TuttiClock *clock, size_t index, TuttiDue due)
{
  clock->heap.items[index] = due;
  due.event->place = (uint32_t) index;
}

/* Fills the hole at @index with @due, moving it up or down the heap. */
static void
sift (TuttiClock *clock, size_t index, TuttiDue due)
{
  const TuttiDue *heap = clock->heap.items;

  for (; index > 0 && is_before (&due, &heap[(index - 1) / 2]); index = (index - 1) / 2)
    put (clock, index, heap[(index - 1) / 2]);
  for (size_t child; (child = 2 * index + 1) < clock->heap.length; index = child) {
    if (child + 1 < clock->heap.length && is_before (&heap[child + 1], &heap[child]))
      child++;
    if (!is_before (&heap[child], &due))
      break;
    put (clock, index, heap[child]);
  }
  put (clock, index, due);
}

void
tutti_clock_clear (TuttiClock *clock)
{
  g_free (clock->heap.items);
}

static void
push (TuttiClock *clock, TuttiEvent *event, double time)
{
  tutti_list_reserve (clock->heap, clock->heap.length + 1);
  sift (clock, clock->heap.length++, (TuttiDue){ time, event->order, event });
}

/* Takes @event out of its train. Returns: FALSE if it was alone, and so is still in the heap. */
static inline gboolean
uncouple (TuttiClock *clock, TuttiEvent *event)
{
  TuttiEvent *ahead = event->ahead, *behind = event->behind;

  if (clock->sidings[event->siding].last == event)
    clock->sidings[event->siding].last = ahead;
  if (behind != NULL)
    behind->ahead = ahead;
  if (ahead != NULL) {
    ahead->behind = behind;
  } else if (behind != NULL) {
    behind->place = event->place;
    clock->heap.items[event->place].event = behind;
  }
  event->ahead = event->behind = NULL;
  return ahead != NULL || behind != NULL;
}

static uint32_t
siding_of (double time)
{
  uint64_t bits;

  memcpy (&bits, &time, sizeof bits);
  return bits * 0x9e3779b97f4a7c15U >> (64 - TUTTI_SIDING_BITS);
}

void
tutti_clock_set (TuttiClock *clock, TuttiEvent *event, double time)
{
  const uint32_t siding = siding_of (time);
  TuttiEvent *last = clock->sidings[siding].last;

  event->order = ++clock->n_set;
  event->siding = siding;
  if (last != NULL && clock->sidings[siding].time == time) {
    last->behind = event;
    event->ahead = last;
  } else {
    push (clock, event, time);
  }
  clock->sidings[siding].time = time;
  clock->sidings[siding].last = event;
}

/* A moved event joins no train, so the order of moves, which is the solver's, breaks no ties. */
void
tutti_clock_move (TuttiClock *clock, TuttiEvent *event, double time)
{
  if (uncouple (clock, event))
    push (clock, event, time);
  else
    sift (clock, event->place, (TuttiDue){ time, event->order, event });
}

void
tutti_clock_fire (TuttiClock *clock)
{
  TuttiEvent *event = clock->heap.items[0].event;

  clock->now = MAX (clock->now, clock->heap.items[0].time);
  if (!uncouple (clock, event) && --clock->heap.length > 0)
    sift (clock, 0, clock->heap.items[clock->heap.length]);
  event->fire (event);
}
