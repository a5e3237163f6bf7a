#include "sim/clock.h"

static inline gboolean
is_before (const TuttiDue *a, const TuttiDue *b)
{
  return a->time < b->time || (a->time == b->time && a->order < b->order);
}

static inline void
put (TuttiClock *clock, size_t index, TuttiDue due)
{
  clock->heap.items[index] = due;
  due.event->place = index + 1;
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

void
tutti_clock_set (TuttiClock *clock, TuttiEvent *event, double time)
{
  if (event->place > 0) {
    const size_t index = event->place - 1;
    sift (clock, index, (TuttiDue){ time, clock->heap.items[index].order, event });
  } else {
    tutti_list_reserve (clock->heap, clock->heap.length + 1);
    sift (clock, clock->heap.length++, (TuttiDue){ time, clock->n_set++, event });
  }
}

void
tutti_clock_fire (TuttiClock *clock)
{
  const TuttiDue first = clock->heap.items[0];

  if (--clock->heap.length > 0)
    sift (clock, 0, clock->heap.items[clock->heap.length]);
  clock->now = MAX (clock->now, first.time);
  first.event->place = 0;
  first.event->fire (first.event);
}
