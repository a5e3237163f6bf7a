/* Operations are cut into segments until any two operands that overlap, where one is written, are
 * the same bytes. Segments that share such an operand form a chain. The same thread then has the
 * same element in all of them, so its own order is all the order that is needed. */
#include "exec/gpu/rounds/chains.h"

#include "base/core/arith.h"

#include <string.h>

/* Operands that overlap with a shift go on cutting each other, a little in each pass. */
enum { MAX_PASSES = 4, MAX_GROWTH = 4 };

/* An accumulator is at most four times as wide as its element. */
#define MAX_SPILLED_BYTES (TUTTI_SPILL_BYTES / 4)

/* An operation whose operands are one piece each: those of its sources, and then its target's. */
typedef struct {
  guint first, n_operands;
  uint64_t skipped, bytes; /* the stretch of those operands that it covers */
} Segment;

typedef struct {
  uint64_t start, end;
} Extent;

typedef struct {
  GArray *operands; /* of TuttiKernelWord */
  TuttiKernelWord words[TUTTI_KERNEL_WORDS];
  int n_words, chain; /* where the open chain starts, or -1 */
  uint64_t n_tiles;
  TuttiTableFunc emit;
  void *data;
} Tables;

static TuttiKernelWord
word_of (TuttiKernelAction action, int buffer, uint64_t offset)
{
  return (uint64_t) action << TUTTI_ACTION_SHIFT | (uint64_t) buffer << TUTTI_BUFFER_SHIFT | offset;
}

static TuttiKernelWord
operand_of (const Tables *tables, const Segment *segment, guint index)
{
  return g_array_index (tables->operands, TuttiKernelWord, segment->first + index) +
         segment->skipped;
}

/* The buffers lie far apart on one line of addresses. */
static Extent
extent_of (const Tables *tables, const Segment *segment, guint index)
{
  const uint64_t start = operand_of (tables, segment, index) & (word_of (1, 0, 0) - 1);
  return (Extent){ start, start + segment->bytes };
}

static void
end_launch (Tables *tables)
{
  if (tables->n_words > 0)
    tables->emit (tables->words, tables->n_words, tables->n_tiles, tables->data);
  tables->n_words = 0;
  tables->n_tiles = 0;
  tables->chain = -1;
}

static void
add_word (Tables *tables, uint64_t bytes, TuttiKernelWord operand)
{
  if (tables->chain < 0) {
    tables->chain = tables->n_words++;
    tables->words[tables->chain] = bytes;
    tables->n_tiles += tutti_ceil_div (bytes, TUTTI_TILE_BYTES);
  }
  tables->words[tables->chain] += 1ULL << TUTTI_COUNT_SHIFT;
  tables->words[tables->n_words++] = operand;
}

/* For a reduction with more sources than a launch holds. */
static void
add_spilling (Tables *tables, Segment part)
{
  for (uint64_t left = part.bytes; left > 0; left -= part.bytes, part.skipped += part.bytes) {
    part.bytes = MIN (left, MAX_SPILLED_BYTES);
    for (guint i = 0; i < part.n_operands; i++) {
      if (tables->n_words == TUTTI_KERNEL_WORDS - 1) {
        add_word (tables, part.bytes, word_of (TUTTI_DO_SAVE, TUTTI_SPILL_BUFFER, 0));
        end_launch (tables);
        add_word (tables, part.bytes, word_of (TUTTI_DO_RESTORE, TUTTI_SPILL_BUFFER, 0));
      }
      add_word (tables, part.bytes, operand_of (tables, &part, i));
    }
    end_launch (tables);
  }
}

static void
add_segment (Tables *tables, const Segment *segment)
{
  if (tables->n_words + 1 + segment->n_operands > TUTTI_KERNEL_WORDS)
    end_launch (tables);
  if (1 + segment->n_operands > TUTTI_KERNEL_WORDS)
    add_spilling (tables, *segment);
  else
    for (guint i = 0; i < segment->n_operands; i++)
      add_word (tables, segment->bytes, operand_of (tables, segment, i));
}

/* Orders addresses, and extents by their starts. */
static int
compare_addresses (const void *a, const void *b)
{
  return TUTTI_COMPARE (*(const uint64_t *) a, *(const uint64_t *) b);
}

/* Returns: the index of the first of the ascending @addresses that lies after @address. */
static guint
first_after (const GArray *addresses, uint64_t address)
{
  guint low = 0, high = addresses->len;

  while (low < high) {
    const guint middle = (low + high) / 2;
    if (g_array_index (addresses, uint64_t, middle) > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

/* Returns: (transfer full): the starts and ends, in turn, of all that @segments write. */
static GArray *
list_written (const Tables *tables, const GArray *segments)
{
  g_autoptr (GArray) targets = g_array_new (FALSE, FALSE, sizeof (Extent));
  GArray *written = g_array_new (FALSE, FALSE, sizeof (uint64_t));

  for (guint i = 0; i < segments->len; i++) {
    const Segment *segment = &g_array_index (segments, Segment, i);
    const Extent target = extent_of (tables, segment, segment->n_operands - 1);
    g_array_append_val (targets, target);
  }
  g_array_sort (targets, compare_addresses);
  for (guint i = 0; i < targets->len; i++) {
    const Extent target = g_array_index (targets, Extent, i);
    uint64_t *end = i > 0 ? &g_array_index (written, uint64_t, written->len - 1) : NULL;
    if (end != NULL && target.start <= *end)
      *end = MAX (*end, target.end);
    else
      g_array_append_vals (written, &target, 2);
  }
  return written;
}

static gboolean
is_written (const GArray *written, Extent extent)
{
  const guint next = first_after (written, extent.start);
  return next % 2 == 1 ||
         (next < written->len && g_array_index (written, uint64_t, next) < extent.end);
}

/* Returns: (transfer full): the ends of all operands that touch what is written, ascending. */
static GArray *
list_bounds (const Tables *tables, const GArray *segments, const GArray *written)
{
  GArray *bounds = g_array_new (FALSE, FALSE, sizeof (uint64_t));

  for (guint i = 0; i < segments->len; i++) {
    const Segment *segment = &g_array_index (segments, Segment, i);
    for (guint j = 0; j < segment->n_operands; j++) {
      const Extent extent = extent_of (tables, segment, j);
      if (is_written (written, extent))
        g_array_append_vals (bounds, &extent, 2);
    }
  }
  g_array_sort (bounds, compare_addresses);
  return bounds;
}

/* Returns: (transfer full): @segments, cut at each bound that lies inside a written operand. It
 * stops early if that gives more than @limit. */
static GArray *
cut_once (const Tables *tables, const GArray *segments, const GArray *written, guint limit)
{
  g_autoptr (GArray) bounds = list_bounds (tables, segments, written);
  GArray *parts = g_array_new (FALSE, FALSE, sizeof (Segment));

  for (guint i = 0; i < segments->len; i++) {
    for (Segment rest = g_array_index (segments, Segment, i);
         rest.bytes > 0 && parts->len <= limit;) {
      Segment part = rest;
      for (guint j = 0; j < rest.n_operands; j++) {
        const Extent extent = extent_of (tables, &rest, j);
        if (is_written (written, extent))
          part.bytes = MIN (part.bytes,
                            g_array_index (bounds, uint64_t, first_after (bounds, extent.start)) -
                                extent.start);
      }
      g_array_append_val (parts, part);
      rest.skipped += part.bytes;
      rest.bytes -= part.bytes;
    }
  }
  return parts;
}

static guint
find_first (guint *earlier, guint index)
{
  while (earlier[index] != index)
    index = earlier[index] = earlier[earlier[index]];
  return index;
}

static void
add_chains (Tables *tables, const GArray *segments, const GArray *written)
{
  g_autoptr (GArray) bounds = list_bounds (tables, segments, written);
  g_autofree guint *users = g_new0 (guint, bounds->len + 1); /* by an operand's start, plus 1 */
  g_autofree guint *earlier = g_new (guint, segments->len);
  g_autofree uint64_t *order = g_new (uint64_t, segments->len);

  for (guint i = 0; i < segments->len; i++) {
    const Segment *segment = &g_array_index (segments, Segment, i);
    earlier[i] = i;
    for (guint j = 0; j < segment->n_operands; j++) {
      const Extent extent = extent_of (tables, segment, j);
      if (!is_written (written, extent))
        continue;
      guint *user = &users[first_after (bounds, extent.start)];
      const guint ours = find_first (earlier, i);
      const guint theirs = *user > 0 ? find_first (earlier, *user - 1) : ours;
      earlier[MAX (ours, theirs)] = MIN (ours, theirs);
      *user = i + 1;
    }
  }
  for (guint i = 0; i < segments->len; i++)
    order[i] = (uint64_t) find_first (earlier, i) << 32 | i;
  qsort (order, segments->len, sizeof *order, compare_addresses);
  for (guint i = 0; i < segments->len; i++) {
    if (i > 0 && order[i] >> 32 != order[i - 1] >> 32)
      tables->chain = -1;
    add_segment (tables, &g_array_index (segments, Segment, (guint) order[i]));
  }
  end_launch (tables);
}

static void
write_launches (Tables *tables, const Segment *whole, guint n_whole) /* NOLINT(misc-no-recursion) */
{
  const guint limit = MAX_GROWTH * n_whole + TUTTI_KERNEL_WORDS;
  g_autoptr (GArray) segments =
      g_array_append_vals (g_array_new (FALSE, FALSE, sizeof (Segment)), whole, n_whole);
  g_autoptr (GArray) written = list_written (tables, segments);
  gboolean is_settled = n_whole == 1; /* a target is apart from a source, or the same */

  for (int pass = 0; pass < MAX_PASSES && !is_settled && segments->len <= limit; pass++) {
    g_autoptr (GArray) before = segments;
    segments = cut_once (tables, before, written, limit);
    is_settled = segments->len == before->len;
  }
  if (is_settled) {
    add_chains (tables, segments, written);
  } else {
    write_launches (tables, whole, n_whole / 2);
    write_launches (tables, whole + n_whole / 2, n_whole - n_whole / 2);
  }
}

static TuttiKernelAction
action_of (const TuttiOp *op, guint operand)
{
  if (operand == op->n_sources)
    return op->kind == TUTTI_OP_DIVIDE ? TUTTI_DO_STORE_DIVIDED : TUTTI_DO_STORE;
  if (operand > 0)
    return TUTTI_DO_COMBINE;
  return op->n_sources == 1 && op->kind != TUTTI_OP_DIVIDE ? TUTTI_DO_COPY : TUTTI_DO_LOAD;
}

static void
list_segments (Tables *tables, const TuttiOp *op, size_t size, GArray *segments)
{
  const guint n_operands = op->n_sources + 1;
  g_autofree TuttiWalk *walks = g_new (TuttiWalk, n_operands);

  for (guint i = 0; i < n_operands; i++)
    walks[i] = tutti_walk (i < op->n_sources ? op->sources[i] : op->target);
  for (uint64_t left = op->count, count; left > 0; left -= count) {
    count = left;
    for (guint i = 0; i < n_operands; i++)
      count = MIN (count, tutti_walk_peek (&walks[i]).length);

    const Segment segment = { tables->operands->len, n_operands, 0, count * size };
    g_array_append_val (segments, segment);
    for (guint i = 0; i < n_operands; i++) {
      const TuttiPiece piece = tutti_walk_peek (&walks[i]);
      const TuttiKernelWord word = word_of (action_of (op, i), piece.buffer, piece.offset * size);
      g_array_append_val (tables->operands, word);
      tutti_walk_advance (&walks[i], count);
    }
  }
}

void
tutti_chains_write (const TuttiOp *ops, uint32_t n_ops, size_t size, TuttiTableFunc emit,
                    void *data)
{
  g_autoptr (GArray) operands = g_array_new (FALSE, FALSE, sizeof (TuttiKernelWord));
  g_autoptr (GArray) segments = g_array_new (FALSE, FALSE, sizeof (Segment));
  Tables tables = { operands, .chain = -1, .emit = emit, .data = data };

  for (uint32_t i = 0; i < n_ops; i++)
    if (ops[i].n_sources > 0)
      list_segments (&tables, &ops[i], size, segments);
  if (segments->len > 0)
    write_launches (&tables, (const Segment *) segments->data, segments->len);
}
