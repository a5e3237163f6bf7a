/* An operation as a hash and as text. */
#include "algos/schedule/schedule.h"

#include "base/core/arith.h"

const char *const tutti_op_kind_names[] = { "send",   "recv",  "recv-reduce", "reduce", "copy",
                                            "divide", "fence", "join",        NULL };

/* One multiplication a field; tutti_op_hash() mixes thoroughly once an operation. */
static uint64_t
fold (uint64_t hash, uint64_t value)
{
  return ((hash << 23 | hash >> 41) ^ value) * 0x9e3779b97f4a7c15U;
}

static uint64_t
fold_range (uint64_t hash, TuttiRange range)
{
  for (uint32_t i = 0; i < range.n_runs; i++) {
    const TuttiRun *run = &range.runs[i];
    hash = fold (fold (fold (hash, run->offset), run->length), run->stride);
    hash = fold (hash, (uint64_t) run->repeat << 8 | run->buffer);
  }
  return fold (hash, range.n_runs);
}

uint64_t
tutti_op_hash (const TuttiOp *op, uint64_t hash)
{
  const TuttiLane lane = MIN (op->lane, TUTTI_N_LANES);

  hash = fold (hash, (uint64_t) (op->peer + 1) << 16 | lane << 8 | op->kind);
  if (tutti_lane_names_path (op->lane))
    hash = fold (hash, op->lane);
  hash = fold_range (fold (hash, op->tag), op->target);
  for (uint32_t i = 0; i < op->n_sources; i++)
    hash = fold_range (hash, op->sources[i]);
  for (uint32_t i = 0; i < op->n_needs; i++)
    hash = fold (hash, op->needs[i]);
  return tutti_mix (hash, op->n_needs);
}

static uint64_t
count_pieces (TuttiRange range)
{
  uint64_t n_pieces = 0;

  for (uint32_t i = 0; i < range.n_runs; i++)
    n_pieces += range.runs[i].repeat;
  return n_pieces;
}

uint64_t
tutti_op_count_pieces (const TuttiOp *op)
{
  uint64_t n_pieces = count_pieces (op->target);

  for (uint32_t i = 0; i < op->n_sources; i++)
    n_pieces += count_pieces (op->sources[i]);
  return n_pieces;
}

char *
tutti_op_describe (const TuttiOp *op)
{
  GString *text = g_string_new (NULL);

  g_string_printf (text, "operation %" G_GUINT64_FORMAT " (", op->id);
  if (op->label != NULL && op->label[0] != '\0')
    g_string_append_printf (text, "%s: ", op->label);
  g_string_append (text, tutti_op_kind_names[op->kind]);
  if (op->kind == TUTTI_OP_SEND || op->kind == TUTTI_OP_COPY) {
    g_string_append_c (text, ' ');
    tutti_range_describe (op->sources[0], text);
  }
  if (tutti_op_is_transfer (op))
    g_string_append_printf (text, " %s rank %d", op->kind == TUTTI_OP_SEND ? "to" : "from",
                            op->peer);
  if (op->target.count > 0) {
    g_string_append (text, " into ");
    tutti_range_describe (op->target, text);
  }
  g_string_append_c (text, ')');
  return g_string_free (text, FALSE);
}
