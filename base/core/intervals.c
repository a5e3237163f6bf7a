#include "base/core/intervals.h"

#include <string.h>

/* An index counts the stretches, and a slot is a place in the array. */
static size_t
slot_of (const TuttiIntervals *intervals, size_t index)
{
  return index < intervals->gap ? index : index + intervals->capacity - intervals->length;
}

static TuttiStretch *
stretch_at (const TuttiIntervals *intervals, size_t index)
{
  return &intervals->stretches[slot_of (intervals, index)];
}

/* Returns: the index of the stretch that holds @position, which is not before stretch @low. */
static size_t
find (const TuttiIntervals *intervals, size_t low, uint64_t position)
{
  size_t high = intervals->length;

  if (low < intervals->gap && intervals->gap < high) {
    if (stretch_at (intervals, intervals->gap)->start <= position)
      low = intervals->gap;
    else
      high = intervals->gap;
  }

  const TuttiStretch *side = stretch_at (intervals, low);
  size_t found = 0;
  for (size_t span = high - low; span > 1;) {
    const size_t half = span / 2;
    found += side[found + half].start <= position ? half : 0;
    span -= half;
  }
  return low + found;
}

static void
move_gap (TuttiIntervals *intervals, size_t index)
{
  const size_t width = intervals->capacity - intervals->length, gap = intervals->gap;
  TuttiStretch *all = intervals->stretches;

  if (index < gap)
    memmove (all + index + width, all + index, (gap - index) * sizeof *all);
  else if (index > gap)
    memmove (all + gap, all + gap + width, (index - gap) * sizeof *all);
  intervals->gap = index;
}

static void
insert (TuttiIntervals *intervals, size_t index, TuttiStretch stretch)
{
  if (intervals->length == intervals->capacity) {
    intervals->gap = intervals->length;
    intervals->capacity = MAX (16, 2 * intervals->capacity);
    intervals->stretches = g_renew (TuttiStretch, intervals->stretches, intervals->capacity);
  }
  move_gap (intervals, index);
  intervals->stretches[intervals->gap++] = stretch;
  intervals->length++;
}

static size_t
split (TuttiIntervals *intervals, size_t low, uint64_t position)
{
  /* A range is most often one stretch, whose end then needs no search. */
  const gboolean is_near =
      low + 1 == intervals->length || stretch_at (intervals, low + 1)->start > position;
  const size_t index = is_near ? low : find (intervals, low, position);
  const TuttiStretch holder = *stretch_at (intervals, index);

  if (holder.start == position)
    return index;
  insert (intervals, index + 1, (TuttiStretch){ position, holder.value });
  return index + 1;
}

static void
split_ends (TuttiIntervals *intervals, uint64_t start, uint64_t end, size_t *first, size_t *last)
{
  if (intervals->length == 0)
    insert (intervals, 0, (TuttiStretch){ 0, 0 });
  *first = split (intervals, 0, start);
  *last = *first + 1 < intervals->length && stretch_at (intervals, *first + 1)->start == end
              ? *first + 1
              : split (intervals, *first, end);
}

void
tutti_intervals_isolate (TuttiIntervals *intervals, uint64_t start, uint64_t end, size_t *first,
                         size_t *last)
{
  size_t from, to;

  split_ends (intervals, start, end, &from, &to);
  if (from < intervals->gap && intervals->gap <= to)
    move_gap (intervals, to + 1);
  *first = slot_of (intervals, from);
  *last = *first + to - from;
}

void
tutti_intervals_set (TuttiIntervals *intervals, uint64_t start, uint64_t end, uint64_t value)
{
  size_t first, last;

  if (start == end)
    return;
  split_ends (intervals, start, end, &first, &last);
  stretch_at (intervals, first)->value = value;

  const size_t kept =
      first > 0 && stretch_at (intervals, first - 1)->value == value ? first : first + 1;
  const size_t rest = stretch_at (intervals, last)->value == value ? last + 1 : last;
  if (kept < rest) {
    move_gap (intervals, rest);
    intervals->gap = kept;
    intervals->length -= rest - kept;
  }
}

uint64_t
tutti_intervals_get (const TuttiIntervals *intervals, uint64_t position, uint64_t *end)
{
  const size_t index = intervals->length > 0 ? find (intervals, 0, position) : 0;

  *end = index + 1 < intervals->length ? stretch_at (intervals, index + 1)->start : UINT64_MAX;
  return intervals->length > 0 ? stretch_at (intervals, index)->value : 0;
}

void
tutti_intervals_prune (TuttiIntervals *intervals, uint64_t least)
{
  size_t kept = 0;

  for (size_t i = 0; i < intervals->length; i++) {
    TuttiStretch stretch = *stretch_at (intervals, i);
    if (stretch.value < least)
      stretch.value = 0;
    if (kept == 0 || intervals->stretches[kept - 1].value != stretch.value)
      intervals->stretches[kept++] = stretch;
  }
  intervals->gap = intervals->length = kept;
}

void
tutti_intervals_clear (TuttiIntervals *intervals)
{
  g_free (intervals->stretches);
  *intervals = (TuttiIntervals){ 0 };
}
