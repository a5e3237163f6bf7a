/* A value for every position from 0 up, stored as a sorted array of stretches. All start as 0. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* It ends where the next one starts; the last one never does. */
typedef struct {
  uint64_t start, value;
} TuttiStretch;

/* Zero-initialise it. */
typedef struct {
  TuttiStretch *stretches;
  size_t length, capacity;
  size_t gap; /* the free room lies after this many stretches, where the next is likely to go */
} TuttiIntervals;

/* Makes stretches start at @start and at @end, and gives the places of those two in the array.
 * The stretches between them lie in a row. */
void tutti_intervals_isolate (TuttiIntervals *intervals, uint64_t start, uint64_t end,
                              size_t *first, size_t *last);

void tutti_intervals_set (TuttiIntervals *intervals, uint64_t start, uint64_t end, uint64_t value);

/* Returns: the value at @position; its stretch ends at @end. */
uint64_t tutti_intervals_get (const TuttiIntervals *intervals, uint64_t position, uint64_t *end);

/* Turns values below @least into 0, and merges equal neighbours. */
void tutti_intervals_prune (TuttiIntervals *intervals, uint64_t least);

void tutti_intervals_clear (TuttiIntervals *intervals);
