/* A vector is one part of one loop of a call, as templates see it: a single array that they work on
 * in place. It knows where each element really is. An element is read from the call's input until
 * it is first written; from then on it is at its home, which is the output if this rank keeps the
 * result and the scratch if not. So no template copies, and none spoils the input.
 *
 * For operators with a block for each rank the array is a row of equal cells, one for each slot of
 * the layout, ordered so that every cut of an executor falls between cells. Where blocks differ in
 * size the rest of a cell is a hole, which is never sent. */
#pragma once

#include "algos/schedule/builder.h"
#include "algos/schedule/reduced.h"
#include "base/core/intervals.h"
#include "topologies/groups/layout.h"

#include <tutti/plugin.h> /* TuttiSpan */

/* The scratch of one loop: homes are taken from its front for good, and the rest is lent out in
 * turn for messages to land in. */
typedef struct {
  TuttiSpan free;
  uint64_t lent;
} TuttiLoopScratch;

typedef struct {
  TuttiBuilder *builder;
  TuttiLoopScratch *scratch;
  const TuttiLayout *layout;
  const int *order; /* the levels, from the one that cuts first */
  TuttiSpan part;   /* of the call's vector, or of its largest block */
  uint64_t whole;   /* the length of that */
  /* Set by the functions below. */
  uint64_t length, cell;
  TuttiSpan reserved; /* the elements that have a home in the scratch, from @reserved_at on */
  uint64_t reserved_at;
  gboolean staged;
  TuttiReducedForm reduced; /* all zero for a real schedule */
  TuttiIntervals written;
} TuttiBufferView;

/* Returns: part @index of @parts nearly equal ones. */
TuttiSpan tutti_span_part (TuttiSpan span, int index, int parts);

/* Returns: the length of the array for @count elements of the call's vector, or of each block. */
uint64_t tutti_view_length (TuttiOperator op, const TuttiLayout *layout, uint64_t count);

gboolean tutti_view_has_cells (TuttiOperator op);

/* Whether ranks hold data of @op that has no place in their output. */
gboolean tutti_view_needs_staging (TuttiOperator op);

/* Call it with the first fields filled in. */
void tutti_view_open (TuttiBufferView *view);

/* Gives @span a home in the scratch. With @staged even this rank's results live there. */
void tutti_view_reserve (TuttiBufferView *view, TuttiSpan span, gboolean staged);

/* Both add @span to the range that the builder is assembling. */
void tutti_view_read (const TuttiBufferView *view, TuttiSpan span);
void tutti_view_write (TuttiBufferView *view, TuttiSpan span);

/* For a reduced schedule that has skipped some of the writes to @span. */
void tutti_view_assume_written (TuttiBufferView *view, TuttiSpan span);

/* Copies to the output those of this rank's results that are not there yet, and divides averages.
 */
void tutti_view_close (TuttiBufferView *view);

/* Sees to it that the next @count elements borrowed are all different ones. */
void tutti_view_make_room (TuttiBufferView *view, uint64_t count);

/* Returns: @count elements of scratch; at most scratch->free.count. */
TuttiRange tutti_view_borrow (TuttiBufferView *view, uint64_t count);
