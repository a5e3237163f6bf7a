/* Test inputs and their reductions, computed without schedules or kernels.
 *
 * Values differ by rank and by position. For any number of ranks, every partial result is exact in
 * the element type, so there is one right answer whatever the order of reduction. Where a type is
 * too narrow for all ranks to count at once, those that count change with the position. */
#pragma once

#include "algos/call/call.h"

/* Positions this far apart have the same values. It is prime, so no common block length hides a
 * misplaced block. */
#define TUTTI_PATTERN_PERIOD 16381

/* In place of a rank: the reduction over all of them. */
#define TUTTI_REDUCED (-1)

/* Writes @count elements of the input of @rank, from @position on. @call is any rank's, and @seed
 * picks one of many patterns. */
void tutti_pattern_write (const TuttiCall *call, uint64_t seed, int rank, uint64_t position,
                          size_t count, void *elements);
