#include "algos/templates/view.h"

#include "base/core/arith.h"

/* Beyond any real buffer. */
#define REDUCED_CELLS (2 * TUTTI_MAX_BYTES)

typedef enum { AT_SOURCE, WRITTEN, AT_OUTPUT } Location;

TuttiSpan
tutti_span_part (TuttiSpan span, int index, int parts)
{
  const uint64_t first = tutti_scale (span.count, index, parts);

  return (TuttiSpan){ span.start + first, tutti_scale (span.count, index + 1, parts) - first };
}

gboolean
tutti_view_has_cells (TuttiOperator op)
{
  return op != TUTTI_ALLREDUCE && op != TUTTI_REDUCE && op != TUTTI_BROADCAST;
}

static gboolean
gathers (TuttiOperator op)
{
  return op == TUTTI_ALLGATHER || op == TUTTI_ALLGATHERV;
}

gboolean
tutti_view_needs_staging (TuttiOperator op)
{
  return op == TUTTI_REDUCE || (tutti_view_has_cells (op) && !gathers (op));
}

static uint64_t
count_cells (const TuttiLayout *layout)
{
  uint64_t cells = 1;

  for (int level = 0; level < layout->n_levels; level++)
    cells *= layout->levels[level].slots;
  return cells;
}

uint64_t
tutti_view_length (TuttiOperator op, const TuttiLayout *layout, uint64_t count)
{
  uint64_t fewest_held = 1;

  if (!tutti_view_has_cells (op))
    return count;
  for (int level = 0; level < layout->n_levels; level++)
    fewest_held *= layout->levels[level].slots / layout->levels[level].widest;
  return count_cells (layout) * tutti_ceil_div (count, fewest_held);
}

void
tutti_view_open (TuttiBufferView *view)
{
  const TuttiOperator op = tutti_builder_call (view->builder)->op;

  if (tutti_builder_reduced_form (view->builder) != NULL)
    view->reduced = *tutti_builder_reduced_form (view->builder);
  view->length = tutti_view_length (op, view->layout, view->part.count);
  view->cell = tutti_view_has_cells (op) ? view->length / count_cells (view->layout) : 0;
}

void
tutti_view_reserve (TuttiBufferView *view, TuttiSpan span, gboolean staged)
{
  TuttiSpan *free = &view->scratch->free;

  view->reserved = span;
  view->reserved_at = free->start;
  view->staged = staged;
  free->start += span.count;
  free->count -= span.count;
}

static void
add_housed (const TuttiBufferView *view, TuttiSpan span)
{
  const uint64_t offset = view->reserved_at + span.start - view->reserved.start;
  tutti_builder_add_piece (view->builder, (TuttiPiece){ TUTTI_SCRATCH, offset, span.count });
}

static TuttiHolder
cell_holder (const TuttiBufferView *view, uint64_t cell)
{
  TuttiSlot slot = { 0 };

  for (int depth = view->layout->n_levels - 1; depth >= 0; depth--) {
    const int level = view->order[depth], slots = view->layout->levels[level].slots;
    slot.at[level] = (int) (cell % slots);
    cell /= slots;
  }
  return tutti_layout_holder (view->layout, slot);
}

/* Returns: the elements of its holder's block, of @block_count in all, that a cell stands for. */
static TuttiSpan
cell_contents (const TuttiBufferView *view, TuttiHolder holder, uint64_t block_count)
{
  TuttiSpan part = view->part;

  if (block_count != view->whole) {
    const uint64_t end = tutti_scale (part.start + part.count, block_count, view->whole);
    part.start = tutti_scale (part.start, block_count, view->whole);
    part.count = end - part.start;
  }
  return holder.n_held == 1 ? part : tutti_span_part (part, holder.index, holder.n_held);
}

/* @span lies within one cell. */
static void
add_from_cell (const TuttiBufferView *view, TuttiSpan span, Location location)
{
  const TuttiCall *call = tutti_builder_call (view->builder);
  const TuttiBuffer blocks = gathers (call->op) ? TUTTI_OUTPUT : TUTTI_INPUT;
  const TuttiHolder holder = cell_holder (view, span.start / view->cell);
  const TuttiBlock block = tutti_call_block (call, blocks, holder.rank);
  const TuttiSpan contents = cell_contents (view, holder, block.count);
  const uint64_t skipped = span.start % view->cell;

  if (skipped >= contents.count)
    return;

  const TuttiBuffer buffer = location == AT_SOURCE ? TUTTI_INPUT : TUTTI_OUTPUT;
  const uint64_t offset = contents.start + skipped;
  span.count = MIN (span.count, contents.count - skipped);
  if (buffer == blocks)
    tutti_builder_add_piece (view->builder,
                             (TuttiPiece){ buffer, block.offset + offset, span.count });
  else if (holder.rank == call->rank)
    tutti_builder_add_piece (view->builder, (TuttiPiece){ buffer, offset, span.count });
  else if (location == WRITTEN)
    add_housed (view, span);
  else
    tutti_builder_fault (view->builder, "the block of rank %d is read before it has arrived",
                         holder.rank);
}

static gboolean
keeps_result (const TuttiCall *call)
{
  return call->op != TUTTI_REDUCE || call->rank == call->root;
}

/* Holes would become messages that the real schedule does not have. */
static gboolean
cells_adjoin (const TuttiBufferView *view)
{
  if (view->reduced.joins_cells)
    return view->layout->is_grid &&
           !tutti_operator_lists_blocks (tutti_builder_call (view->builder)->op);
  return view->reduced.evens && !view->reduced.keeps_layout;
}

/* A reduced schedule keeps cells side by side, so that any number of them are one piece. */
static void
add_reduced_cells (const TuttiBufferView *view, TuttiSpan span, Location location)
{
  const gboolean moves = location == AT_SOURCE && !tutti_builder_call (view->builder)->in_place;
  const uint64_t first = view->part.start * (view->length / view->cell);

  tutti_builder_add_piece (view->builder,
                           (TuttiPiece){ moves ? TUTTI_INPUT : TUTTI_SCRATCH,
                                         REDUCED_CELLS + first + span.start, span.count });
}

static void
add_span (const TuttiBufferView *view, TuttiSpan span, Location location)
{
  const uint64_t end = span.start + span.count;

  if (view->cell > 0 && cells_adjoin (view)) {
    add_reduced_cells (view, span, location);
  } else if (view->cell > 0) {
    for (uint64_t at = span.start, next; at < end; at = next) {
      next = MIN (end, (at / view->cell + 1) * view->cell);
      add_from_cell (view, (TuttiSpan){ at, next - at }, location);
    }
  } else if (location == WRITTEN &&
             (view->staged || !keeps_result (tutti_builder_call (view->builder)))) {
    add_housed (view, span);
  } else {
    const TuttiBuffer buffer = location == AT_SOURCE ? TUTTI_INPUT : TUTTI_OUTPUT;
    tutti_builder_add_piece (view->builder,
                             (TuttiPiece){ buffer, view->part.start + span.start, span.count });
  }
}

/* Takes from the front of @span the longest stretch that is all at its source or all at home. */
static TuttiSpan
take_stretch (const TuttiBufferView *view, TuttiSpan *span, Location *location)
{
  uint64_t end;

  *location = tutti_intervals_get (&view->written, span->start, &end) ? WRITTEN : AT_SOURCE;
  const TuttiSpan stretch = { span->start, MIN (span->count, end - span->start) };
  span->start += stretch.count;
  span->count -= stretch.count;
  return stretch;
}

void
tutti_view_read (const TuttiBufferView *view, TuttiSpan span)
{
  while (span.count > 0) {
    Location location;
    const TuttiSpan stretch = take_stretch (view, &span, &location);
    add_span (view, stretch, location);
  }
}

void
tutti_view_assume_written (TuttiBufferView *view, TuttiSpan span)
{
  tutti_intervals_set (&view->written, span.start, span.start + span.count, TRUE);
}

void
tutti_view_write (TuttiBufferView *view, TuttiSpan span)
{
  add_span (view, span, WRITTEN);
  tutti_view_assume_written (view, span);
}

static TuttiRange
range_at (const TuttiBufferView *view, TuttiSpan span, Location location)
{
  add_span (view, span, location);
  return tutti_builder_take_range (view->builder);
}

static void
deliver (const TuttiBufferView *view, TuttiSpan results)
{
  for (TuttiSpan rest = results; rest.count > 0;) {
    Location location;
    const TuttiSpan stretch = take_stretch (view, &rest, &location);
    if (location == AT_SOURCE || view->staged) {
      const TuttiRange source = range_at (view, stretch, location);
      tutti_builder_copy (view->builder, range_at (view, stretch, AT_OUTPUT), source);
    }
  }
  if (tutti_builder_call (view->builder)->redop == TUTTI_AVG)
    tutti_builder_average (view->builder, range_at (view, results, AT_OUTPUT));
}

/* Delivers this rank's own cells among @span, which the levels before @depth have cut out. */
static void
deliver_cells (const TuttiBufferView *view, const TuttiPlace *place, int depth, TuttiSpan span)
{
  if (depth == view->layout->n_levels) {
    deliver (view, span);
    return;
  }

  const int level = view->order[depth], slots = view->layout->levels[level].slots;
  const int end = tutti_first_slot (slots, place->size[level], place->coordinate[level] + 1);
  const uint64_t count = span.count / slots;
  for (int slot = tutti_first_slot (slots, place->size[level], place->coordinate[level]);
       slot < end; slot++)
    deliver_cells (view, place, depth + 1, (TuttiSpan){ span.start + slot * count, count });
}

void
tutti_view_close (TuttiBufferView *view)
{
  const TuttiCall *call = tutti_builder_call (view->builder);
  const TuttiSpan all = { 0, view->length };

  tutti_builder_label (view->builder, "result");
  if (view->cell > 0) {
    const TuttiPlace place = tutti_layout_place (view->layout, call->rank);
    deliver_cells (view, &place, 0, all);
  } else if (keeps_result (call)) {
    deliver (view, all);
  }
  tutti_intervals_clear (&view->written);
}

void
tutti_view_make_room (TuttiBufferView *view, uint64_t count)
{
  TuttiLoopScratch *scratch = view->scratch;

  if (count > scratch->free.count)
    tutti_builder_fault (view->builder, "no room in the scratch for a message to land");
  if (scratch->lent + count > scratch->free.count)
    scratch->lent = 0;
}

TuttiRange
tutti_view_borrow (TuttiBufferView *view, uint64_t count)
{
  TuttiLoopScratch *scratch = view->scratch;

  tutti_view_make_room (view, count);
  scratch->lent += count;
  return tutti_builder_range (view->builder, TUTTI_SCRATCH,
                              scratch->free.start + scratch->lent - count, count);
}
