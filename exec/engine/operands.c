#include "exec/engine/operands.h"

#include "base/core/error.h"
#include "exec/kernels/kernels.h"

/* Operations with more sources than this allocate. */
#define STACK_SOURCES 64

TuttiDemands
tutti_demands_of (const TuttiSchedule *schedule)
{
  const TuttiCall *call = tutti_schedule_call (schedule);
  const size_t size = tutti_dtype_size (call->dtype);
  TuttiDemands demands = {
    .bytes = { tutti_call_extent (call, TUTTI_INPUT) * size,
               tutti_call_extent (call, TUTTI_OUTPUT) * size,
               tutti_schedule_writer (schedule)->scratch_count * size },
    .alias = tutti_call_alias (call),
    .may_interleave = tutti_operator_lists_blocks (call->op),
  };

  demands.alias.offset *= size;
  return demands;
}

static gboolean
check_overlap (char *const *buffers, const TuttiDemands *demands, GError **error)
{
  const uintptr_t input = (uintptr_t) buffers[TUTTI_INPUT];
  const uintptr_t output = (uintptr_t) buffers[TUTTI_OUTPUT];
  const TuttiAlias *alias = &demands->alias;

  if (demands->bytes[TUTTI_INPUT] == 0 || demands->bytes[TUTTI_OUTPUT] == 0)
    return TRUE;
  if (alias->inner != alias->outer)
    return buffers[alias->inner] == buffers[alias->outer] + alias->offset ||
           tutti_refuse (error, "in place, the %s must lie %" G_GUINT64_FORMAT " bytes into the %s",
                         tutti_buffer_names[alias->inner], alias->offset,
                         tutti_buffer_names[alias->outer]);
  return demands->may_interleave || input >= output + demands->bytes[TUTTI_OUTPUT] ||
         output >= input + demands->bytes[TUTTI_INPUT] ||
         tutti_refuse (error, "the input and the output overlap, but not as in a call in place");
}

gboolean
tutti_operands_bind (TuttiOperands *operands, const TuttiDemands *demands,
                     const TuttiBuffers *buffers, GError **error)
{
  operands->buffers[TUTTI_INPUT] = (char *) buffers->input;
  operands->buffers[TUTTI_OUTPUT] = buffers->output;
  operands->buffers[TUTTI_SCRATCH] = buffers->scratch;
  for (int i = 0; i < TUTTI_N_BUFFERS; i++)
    if (operands->buffers[i] == NULL && demands->bytes[i] > 0)
      return tutti_refuse (error, "the %s is NULL, but must hold %" G_GUINT64_FORMAT " bytes",
                           tutti_buffer_names[i], demands->bytes[i]);
  return check_overlap (operands->buffers, demands, error);
}

static gboolean
is_one_piece (const TuttiRange *range)
{
  return range->runs[0].length == range->count;
}

static char *
start_of (const TuttiOperands *operands, const TuttiRange *range)
{
  return operands->buffers[range->runs[0].buffer] + (range->runs[0].offset << operands->shift);
}

/* @skipped is less than the range's count. */
static TuttiWalk
walk_from (TuttiRange range, uint64_t skipped)
{
  TuttiWalk walk = tutti_walk (range);

  for (; skipped >= walk.run->length * walk.run->repeat; walk.run++)
    skipped -= walk.run->length * walk.run->repeat;
  if (skipped >= walk.run->length)
    walk.piece = skipped / walk.run->length;
  walk.done = skipped - walk.piece * walk.run->length;
  return walk;
}

/* Returns: the address of what comes next, and cuts @count to the elements that lie together. */
static char *
peek (const TuttiOperands *operands, const TuttiWalk *walk, uint64_t *count)
{
  const TuttiPiece piece = tutti_walk_peek (walk);

  *count = MIN (*count, piece.length);
  return operands->buffers[piece.buffer] + (piece.offset << operands->shift);
}

int
tutti_operands_list (const TuttiOperands *operands, TuttiRange range, uint64_t position,
                     size_t *length, struct iovec *pieces, int max_pieces)
{
  uint64_t left = *length >> operands->shift;
  int n_pieces = 0;

  if (left == 0)
    return 0;
  if (is_one_piece (&range)) {
    pieces[0] = (struct iovec){ start_of (operands, &range) + position, *length };
    return 1;
  }
  for (TuttiWalk walk = walk_from (range, position >> operands->shift);
       left > 0 && n_pieces < max_pieces; n_pieces++) {
    uint64_t count = left;
    pieces[n_pieces].iov_base = peek (operands, &walk, &count);
    pieces[n_pieces].iov_len = count << operands->shift;
    tutti_walk_advance (&walk, count);
    left -= count;
  }
  *length -= left << operands->shift;
  return n_pieces;
}

void
tutti_operands_pack (const TuttiOperands *operands, TuttiRange range, uint64_t position,
                     size_t length, void *packed)
{
  TuttiWalk walk = walk_from (range, position >> operands->shift);

  for (uint64_t left = length >> operands->shift, count; left > 0; left -= count) {
    count = left;
    const char *source = peek (operands, &walk, &count);
    packed = mempcpy (packed, source, count << operands->shift);
    tutti_walk_advance (&walk, count);
  }
}

static void
combine (const TuttiOperands *operands, const TuttiCompute *compute, char *target,
         const void **sources, const void *message, uint64_t count)
{
  const TuttiCall *call = operands->call;
  int n_sources = (int) compute->op->n_sources;

  if (message != NULL) {
    sources[compute->message_at] = message;
    n_sources += compute->message_at == n_sources;
  }
  if (n_sources > 1)
    tutti_reduce_part (call->dtype, call->redop, target, sources, n_sources, count, compute->whole);
  else if (n_sources == 1 && compute->op->kind == TUTTI_OP_DIVIDE)
    tutti_divide (call->dtype, target, sources[0], count, call->n_ranks);
  else if (n_sources == 1)
    tutti_copy_part (target, sources[0], count << operands->shift, compute->whole);
}

/* @walks and @sources have room for one more than the operation's sources. */
static void
apply_in_pieces (const TuttiOperands *operands, const TuttiCompute *compute, uint64_t first,
                 uint64_t left, const char *message, TuttiWalk *walks, const void **sources)
{
  const TuttiOp *op = compute->op;
  const int n = (int) op->n_sources;

  for (int i = 0; i <= n; i++)
    walks[i] = walk_from (i < n ? op->sources[i] : op->target, first);
  for (;;) {
    uint64_t count = left;
    char *target = peek (operands, &walks[n], &count);

    for (int i = 0; i < n; i++)
      sources[i] = peek (operands, &walks[i], &count);
    combine (operands, compute, target, sources, message, count);
    if ((left -= count) == 0)
      return;
    for (int i = 0; i <= n; i++)
      tutti_walk_advance (&walks[i], count);
    if (message != NULL)
      message += count << operands->shift;
  }
}

/* Returns: FALSE, with nothing done, unless each range is one piece. */
static gboolean
apply_at_once (const TuttiOperands *operands, const TuttiCompute *compute, uint64_t position,
               size_t length, const void *message)
{
  const TuttiOp *op = compute->op;
  const void *sources[STACK_SOURCES];

  if (op->n_sources >= STACK_SOURCES || !is_one_piece (&op->target))
    return FALSE;
  for (uint32_t i = 0; i < op->n_sources; i++) {
    if (!is_one_piece (&op->sources[i]))
      return FALSE;
    sources[i] = start_of (operands, &op->sources[i]) + position;
  }
  combine (operands, compute, start_of (operands, &op->target) + position, sources, message,
           length >> operands->shift);
  return TRUE;
}

void
tutti_operands_apply (const TuttiOperands *operands, const TuttiCompute *compute, uint64_t position,
                      size_t length, const void *message)
{
  const uint64_t first = position >> operands->shift, count = length >> operands->shift;

  if (count == 0 || apply_at_once (operands, compute, position, length, message))
    return;
  if (compute->op->n_sources < STACK_SOURCES) {
    TuttiWalk walks[STACK_SOURCES];
    const void *sources[STACK_SOURCES];
    apply_in_pieces (operands, compute, first, count, message, walks, sources);
  } else {
    g_autofree TuttiWalk *walks = g_new (TuttiWalk, compute->op->n_sources + 1);
    g_autofree const void **sources = g_new (const void *, compute->op->n_sources + 1);
    apply_in_pieces (operands, compute, first, count, message, walks, sources);
  }
}
