#include "algos/checker/form.h"

#include "base/core/error.h"

gboolean
tutti_blame (GError **error, int rank, const TuttiOp *op, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *name = tutti_op_describe (op);
  return tutti_fail (error, TUTTI_ERROR_FAULTY, "rank %d: %s %s", rank, name, text);
}

TuttiPiece
tutti_locate (const TuttiCall *call, TuttiPiece piece)
{
  const TuttiAlias alias = tutti_call_alias (call);

  if (piece.buffer != alias.inner)
    return piece;
  return (TuttiPiece){ alias.outer, piece.offset + alias.offset, piece.length };
}

void
tutti_bounds_init (TuttiBounds *bounds, const TuttiSchedule *schedule)
{
  const TuttiCall *call = tutti_schedule_call (schedule);
  const TuttiAlias alias = tutti_call_alias (call);
  const uint64_t n_outputs = tutti_call_extent (call, TUTTI_OUTPUT);
  const TuttiPiece output = tutti_locate (call, (TuttiPiece){ TUTTI_OUTPUT, 0, n_outputs });

  *bounds = (TuttiBounds){
    .call = call,
    .extents = { tutti_call_extent (call, TUTTI_INPUT), n_outputs,
                 tutti_schedule_writer (schedule)->scratch_count },
    .results_buffer = output.buffer,
  };
  if (alias.inner != alias.outer)
    bounds->extents[alias.inner] = 0;
  if (!tutti_operator_lists_blocks (call->op) || call->op == TUTTI_REDUCESCATTERV) {
    tutti_intervals_set (&bounds->results, output.offset, output.offset + output.length, 1);
    return;
  }
  for (int i = 0; i < call->n_recvs; i++)
    tutti_intervals_set (&bounds->results, call->recvs[i].offset,
                         call->recvs[i].offset + call->recvs[i].count, 1);
}

static gboolean
has_operands_of_its_kind (const TuttiOp *op)
{
  switch (op->kind) {
  case TUTTI_OP_RECV:
    return op->n_sources == 0;
  case TUTTI_OP_REDUCE:
    return op->n_sources >= 1;
  case TUTTI_OP_FENCE:
  case TUTTI_OP_JOIN:
    return op->n_sources == 0 && op->count == 0;
  default:
    return op->n_sources == 1;
  }
}

static gboolean
check_range (const TuttiBounds *bounds, const TuttiOp *op, TuttiRange range, uint64_t count,
             GError **error)
{
  const int rank = bounds->call->rank;
  unsigned __int128 total = 0;

  for (uint32_t i = 0; i < range.n_runs; i++) {
    const TuttiRun *run = &range.runs[i];
    if (run->length == 0 || run->repeat == 0)
      return tutti_blame (error, rank, op, "has an empty piece");

    const unsigned __int128 last = (unsigned __int128) (run->repeat - 1) * run->stride;
    if (last + run->offset + run->length > bounds->extents[run->buffer])
      return tutti_blame (error, rank, op, "overruns the %s, which has %" PRIu64 " elements",
                          tutti_buffer_names[run->buffer], bounds->extents[run->buffer]);
    total += (unsigned __int128) run->length * run->repeat;
  }
  if (total != count || range.count != count)
    return tutti_blame (error, rank, op, "has a range of %" PRIu64 " elements instead of %" PRIu64,
                        total != count ? (uint64_t) total : range.count, count);
  return TRUE;
}

static gboolean
check_writable (const TuttiBounds *bounds, const TuttiOp *op, GError **error)
{
  TuttiPiece piece;

  for (TuttiWalk walk = tutti_walk (op->target); tutti_walk_next (&walk, &piece);) {
    if (piece.buffer == TUTTI_SCRATCH)
      continue;

    uint64_t end;
    const gboolean starts_in_results = tutti_intervals_get (&bounds->results, piece.offset, &end) &&
                                       piece.buffer == bounds->results_buffer;
    if (!starts_in_results || end < piece.offset + piece.length)
      return tutti_blame (error, bounds->call->rank, op,
                          "writes %s[%" PRIu64 "], which the call must leave as it is",
                          tutti_buffer_names[piece.buffer], starts_in_results ? end : piece.offset);
  }
  return TRUE;
}

gboolean
tutti_check_form (const TuttiBounds *bounds, const TuttiOp *op, TuttiOpId id, GError **error)
{
  const int rank = bounds->call->rank;

  if (op->id != id || op->kind > TUTTI_OP_JOIN || !has_operands_of_its_kind (op))
    return tutti_fail (error, TUTTI_ERROR_FAULTY,
                       "rank %d: operation %" PRIu64 " has a wrong id, kind or number of sources",
                       rank, id);
  if (tutti_op_is_transfer (op) &&
      (op->peer < 0 || op->peer >= bounds->call->n_ranks || op->peer == rank))
    return tutti_blame (error, rank, op, "names a rank that is no peer");
  for (uint32_t i = 0; i < op->n_needs; i++)
    if (op->needs[i] == TUTTI_NO_OP || op->needs[i] >= id)
      return tutti_blame (error, rank, op, "needs operation %" PRIu64 ", which is no earlier one",
                          op->needs[i]);
  for (uint32_t i = 0; i < op->n_sources; i++)
    if (!check_range (bounds, op, op->sources[i], op->count, error))
      return FALSE;
  return check_range (bounds, op, op->target, op->kind == TUTTI_OP_SEND ? 0 : op->count, error) &&
         check_writable (bounds, op, error);
}
