#include "algos/vector.h"

#include "base/arith.h"

/* Beyond any real buffer. */
#define SKETCHED_CELLS (2 * TUTTI_MAX_BYTES)

typedef enum { AT_SOURCE, AT_HOME, AT_OUTPUT } Location;

gboolean
tutti_vector_has_cells (TuttiOperator op)
{
  return op != TUTTI_ALLREDUCE && op != TUTTI_REDUCE && op != TUTTI_BROADCAST;
}

static gboolean
gathers (TuttiOperator op)
{
  return op == TUTTI_ALLGATHER || op == TUTTI_ALLGATHERV;
}

gboolean
tutti_vector_needs_homes (TuttiOperator op)
{
  return op == TUTTI_REDUCE || (tutti_vector_has_cells (op) && !gathers (op));
}

static uint64_t
count_cells (const TuttiLayout *layout)
{
  uint64_t cells = 1;

  for (int level = 0; level < layout->n_levels; level++)
    cells *= layout->levels[level].seats;
  return cells;
}

uint64_t
tutti_vector_length (TuttiOperator op, const TuttiLayout *layout, uint64_t count)
{
  uint64_t fewest_held = 1;

  if (!tutti_vector_has_cells (op))
    return count;
  for (int level = 0; level < layout->n_levels; level++)
    fewest_held *= layout->levels[level].seats / layout->levels[level].widest;
  return count_cells (layout) * tutti_ceil_div (count, fewest_held);
}

void
tutti_vector_open (TuttiVector *vector)
{
  const TuttiOperator op = tutti_builder_call (vector->builder)->op;

  if (tutti_builder_sketch (vector->builder) != NULL)
    vector->sketch = *tutti_builder_sketch (vector->builder);
  vector->length = tutti_vector_length (op, vector->layout, vector->part.count);
  vector->cell = tutti_vector_has_cells (op) ? vector->length / count_cells (vector->layout) : 0;
}

void
tutti_vector_house (TuttiVector *vector, TuttiSpan span, gboolean staged)
{
  TuttiSpan *free = &vector->scratch->free;

  vector->housed = span;
  vector->house = free->start;
  vector->staged = staged;
  free->start += span.count;
  free->count -= span.count;
}

static void
add_housed (const TuttiVector *vector, TuttiSpan span)
{
  const uint64_t offset = vector->house + span.start - vector->housed.start;
  tutti_builder_add_piece (vector->builder, (TuttiPiece){ TUTTI_SCRATCH, offset, span.count });
}

static TuttiHolder
cell_holder (const TuttiVector *vector, uint64_t cell)
{
  TuttiSeat seat = { 0 };

  for (int depth = vector->layout->n_levels - 1; depth >= 0; depth--) {
    const int level = vector->order[depth], seats = vector->layout->levels[level].seats;
    seat.at[level] = (int) (cell % seats);
    cell /= seats;
  }
  return tutti_layout_holder (vector->layout, seat);
}

/* Returns: the elements of its holder's block, of @block_count in all, that a cell stands for. */
static TuttiSpan
cell_contents (const TuttiVector *vector, TuttiHolder holder, uint64_t block_count)
{
  TuttiSpan part = vector->part;

  if (block_count != vector->whole) {
    const uint64_t end = tutti_scale (part.start + part.count, block_count, vector->whole);
    part.start = tutti_scale (part.start, block_count, vector->whole);
    part.count = end - part.start;
  }
  if (holder.n_held == 1)
    return part;
  const uint64_t first = tutti_scale (part.count, holder.index, holder.n_held);
  return (TuttiSpan){ part.start + first,
                      tutti_scale (part.count, holder.index + 1, holder.n_held) - first };
}

/* @span lies within one cell. */
static void
add_from_cell (const TuttiVector *vector, TuttiSpan span, Location location)
{
  const TuttiCall *call = tutti_builder_call (vector->builder);
  const TuttiBuffer blocks = gathers (call->op) ? TUTTI_OUTPUT : TUTTI_INPUT;
  const TuttiHolder holder = cell_holder (vector, span.start / vector->cell);
  const TuttiBlock block = tutti_call_block (call, blocks, holder.rank);
  const TuttiSpan contents = cell_contents (vector, holder, block.count);
  const uint64_t skipped = span.start % vector->cell;

  if (skipped >= contents.count)
    return;

  const TuttiBuffer buffer = location == AT_SOURCE ? TUTTI_INPUT : TUTTI_OUTPUT;
  const uint64_t offset = contents.start + skipped;
  span.count = MIN (span.count, contents.count - skipped);
  if (buffer == blocks)
    tutti_builder_add_piece (vector->builder,
                             (TuttiPiece){ buffer, block.offset + offset, span.count });
  else if (holder.rank == call->rank)
    tutti_builder_add_piece (vector->builder, (TuttiPiece){ buffer, offset, span.count });
  else if (location == AT_HOME)
    add_housed (vector, span);
  else
    tutti_builder_fault (vector->builder, "the block of rank %d is read before it has arrived",
                         holder.rank);
}

static gboolean
keeps_result (const TuttiCall *call)
{
  return call->op != TUTTI_REDUCE || call->rank == call->root;
}

/* A sketch keeps cells side by side, so that any number of them are one piece. */
static void
add_sketched_cells (const TuttiVector *vector, TuttiSpan span, Location location)
{
  const gboolean moves = location == AT_SOURCE && !tutti_builder_call (vector->builder)->in_place;
  const uint64_t first = vector->part.start * (vector->length / vector->cell);

  tutti_builder_add_piece (vector->builder,
                           (TuttiPiece){ moves ? TUTTI_INPUT : TUTTI_SCRATCH,
                                         SKETCHED_CELLS + first + span.start, span.count });
}

static void
add_span (const TuttiVector *vector, TuttiSpan span, Location location)
{
  const uint64_t end = span.start + span.count;

  if (vector->cell > 0 && vector->sketch.evens) {
    add_sketched_cells (vector, span, location);
  } else if (vector->cell > 0) {
    for (uint64_t at = span.start, next; at < end; at = next) {
      next = MIN (end, (at / vector->cell + 1) * vector->cell);
      add_from_cell (vector, (TuttiSpan){ at, next - at }, location);
    }
  } else if (location == AT_HOME &&
             (vector->staged || !keeps_result (tutti_builder_call (vector->builder)))) {
    add_housed (vector, span);
  } else {
    const TuttiBuffer buffer = location == AT_SOURCE ? TUTTI_INPUT : TUTTI_OUTPUT;
    tutti_builder_add_piece (vector->builder,
                             (TuttiPiece){ buffer, vector->part.start + span.start, span.count });
  }
}

/* Takes from the front of @span the longest stretch that is all at its source or all at home. */
static TuttiSpan
take_stretch (const TuttiVector *vector, TuttiSpan *span, Location *location)
{
  uint64_t end;

  *location = tutti_intervals_get (&vector->written, span->start, &end) ? AT_HOME : AT_SOURCE;
  const TuttiSpan stretch = { span->start, MIN (span->count, end - span->start) };
  span->start += stretch.count;
  span->count -= stretch.count;
  return stretch;
}

void
tutti_vector_read (const TuttiVector *vector, TuttiSpan span)
{
  while (span.count > 0) {
    Location location;
    const TuttiSpan stretch = take_stretch (vector, &span, &location);
    add_span (vector, stretch, location);
  }
}

void
tutti_vector_assume_written (TuttiVector *vector, TuttiSpan span)
{
  tutti_intervals_set (&vector->written, span.start, span.start + span.count, TRUE);
}

void
tutti_vector_write (TuttiVector *vector, TuttiSpan span)
{
  add_span (vector, span, AT_HOME);
  tutti_vector_assume_written (vector, span);
}

static TuttiRange
range_at (const TuttiVector *vector, TuttiSpan span, Location location)
{
  add_span (vector, span, location);
  return tutti_builder_take_range (vector->builder);
}

static void
deliver (const TuttiVector *vector, TuttiSpan results)
{
  for (TuttiSpan rest = results; rest.count > 0;) {
    Location location;
    const TuttiSpan stretch = take_stretch (vector, &rest, &location);
    if (location == AT_SOURCE || vector->staged) {
      const TuttiRange source = range_at (vector, stretch, location);
      tutti_builder_copy (vector->builder, range_at (vector, stretch, AT_OUTPUT), source);
    }
  }
  if (tutti_builder_call (vector->builder)->redop == TUTTI_AVG)
    tutti_builder_average (vector->builder, range_at (vector, results, AT_OUTPUT));
}

/* Delivers this rank's own cells among @span, which the levels before @depth have cut out. */
static void
deliver_cells (const TuttiVector *vector, const TuttiPlace *place, int depth, TuttiSpan span)
{
  if (depth == vector->layout->n_levels) {
    deliver (vector, span);
    return;
  }

  const int level = vector->order[depth], seats = vector->layout->levels[level].seats;
  const int end = tutti_first_seat (seats, place->size[level], place->coordinate[level] + 1);
  const uint64_t count = span.count / seats;
  for (int seat = tutti_first_seat (seats, place->size[level], place->coordinate[level]);
       seat < end; seat++)
    deliver_cells (vector, place, depth + 1, (TuttiSpan){ span.start + seat * count, count });
}

void
tutti_vector_close (TuttiVector *vector)
{
  const TuttiCall *call = tutti_builder_call (vector->builder);
  const TuttiSpan all = { 0, vector->length };

  tutti_builder_label (vector->builder, "result");
  if (vector->cell > 0) {
    const TuttiPlace place = tutti_layout_place (vector->layout, call->rank);
    deliver_cells (vector, &place, 0, all);
  } else if (keeps_result (call)) {
    deliver (vector, all);
  }
  tutti_intervals_clear (&vector->written);
}

void
tutti_vector_make_room (TuttiVector *vector, uint64_t count)
{
  TuttiScratch *scratch = vector->scratch;

  if (count > scratch->free.count)
    tutti_builder_fault (vector->builder, "no room in the scratch for a message to land");
  if (scratch->lent + count > scratch->free.count)
    scratch->lent = 0;
}

TuttiRange
tutti_vector_borrow (TuttiVector *vector, uint64_t count)
{
  TuttiScratch *scratch = vector->scratch;

  tutti_vector_make_room (vector, count);
  scratch->lent += count;
  return tutti_builder_range (vector->builder, TUTTI_SCRATCH,
                              scratch->free.start + scratch->lent - count, count);
}
