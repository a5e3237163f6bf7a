#include "base/core/intervals.h"

#include <string.h>

/* Returns: the index of the stretch that holds @position, which is not before stretch @low. */
static size_t
find (const TuttiIntervals *intervals, size_t low, uint64_t position)
{
  for (size_t span = intervals->length - low; span > 1;) {
    const size_t half = span / 2;
    low += intervals->stretches[low + half].start <= position ? half : 0;
    span -= half;
  }
  return low;
}

static void
insert (TuttiIntervals *intervals, size_t index, TuttiStretch stretch)
{
  if (intervals->length == intervals->capacity) {
    intervals->capacity = MAX (16, 2 * intervals->capacity);
    intervals->stretches = g_renew (TuttiStretch, intervals->stretches, intervals->capacity);
  }
  TuttiStretch *at = &intervals->stretches[index];
  memmove (at + 1, at, (intervals->length - index) * sizeof *at);
  *at = stretch;
  intervals->length++;
}

static size_t
split (TuttiIntervals *intervals, size_t low, uint64_t position)
{
  const size_t index = find (intervals, low, position);

  if (intervals->stretches[index].start == position)
    return index;
  insert (intervals, index + 1, (TuttiStretch){ position, intervals->stretches[index].value });
  return index + 1;
}

void
tutti_intervals_isolate (TuttiIntervals *intervals, uint64_t start, uint64_t end, size_t *first,
                         size_t *last)
{
  if (intervals->length == 0)
    insert (intervals, 0, (TuttiStretch){ 0, 0 });
  *first = split (intervals, 0, start);
  *last = split (intervals, *first, end);
}

void
tutti_intervals_set (TuttiIntervals *intervals, uint64_t start, uint64_t end, uint64_t value)
{
  size_t first, last;

  if (start == end)
    return;
  tutti_intervals_isolate (intervals, start, end, &first, &last);

  TuttiStretch *stretches = intervals->stretches;
  stretches[first].value = value;
  const size_t kept = first > 0 && stretches[first - 1].value == value ? first : first + 1;
  const size_t rest = stretches[last].value == value ? last + 1 : last;
  if (kept < rest) {
    memmove (&stretches[kept], &stretches[rest], (intervals->length - rest) * sizeof *stretches);
    intervals->length -= rest - kept;
  }
}

uint64_t
tutti_intervals_get (const TuttiIntervals *intervals, uint64_t position, uint64_t *end)
{
  const size_t index = find (intervals, 0, position);

  *end = index + 1 < intervals->length ? intervals->stretches[index + 1].start : UINT64_MAX;
  return intervals->length > 0 ? intervals->stretches[index].value : 0;
}

void
tutti_intervals_prune (TuttiIntervals *intervals, uint64_t least)
{
  size_t kept = 0;

  for (size_t i = 0; i < intervals->length; i++) {
    TuttiStretch stretch = intervals->stretches[i];
    if (stretch.value < least)
      stretch.value = 0;
    if (kept == 0 || intervals->stretches[kept - 1].value != stretch.value)
      intervals->stretches[kept++] = stretch;
  }
  intervals->length = kept;
}

void
tutti_intervals_clear (TuttiIntervals *intervals)
{
  g_free (intervals->stretches);
  *intervals = (TuttiIntervals){ 0 };
}
