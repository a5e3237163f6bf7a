#include "algos/schedule/builder-private.h"

#include "algos/schedule/hazards.h"
#include "algos/schedule/reduced.h"
#include "base/core/arith.h"
#include "base/core/error.h"

#include <stdlib.h>

enum { MAX_CHANNEL = 0xffff, MAX_LOOP_OPS = 1 << 24 };

struct TuttiBuilder {
  const TuttiCall *call;
  const TuttiWriter *writer;
  TuttiAlias alias;
  uint64_t extents[TUTTI_N_BUFFERS];
  TuttiHazards hazards;
  GHashTable *sequences; /* transfers so far, by peer, channel and direction */
  TuttiStoredLoop *stored;
  TuttiOpId next_id, first_open, fence, gate;
  TuttiOpIds needs;           /* of the next operation */
  TUTTI_LIST (TuttiRun) runs; /* of the range being assembled */
  uint64_t assembled;
  const char *label;
  float merged;
  uint32_t ring, n_rings;
  TuttiLaunchKind next_launch;
  uint64_t launch_number;
  GError *fault;
};

TuttiBuilder *
tutti_builder_new (const TuttiCall *call, const TuttiWriter *writer)
{
  TuttiBuilder *builder = g_new (TuttiBuilder, 1);

  *builder = (TuttiBuilder){
    .call = call,
    .writer = writer,
    .alias = tutti_call_alias (call),
    .extents = { tutti_call_extent (call, TUTTI_INPUT), tutti_call_extent (call, TUTTI_OUTPUT),
                 writer->scratch_count },
    .sequences = g_hash_table_new (NULL, NULL),
    .next_id = 1,
    .label = "",
  };
  for (int buffer = 0; buffer < TUTTI_N_BUFFERS && writer->reduced != NULL; buffer++)
    builder->extents[buffer] = UINT64_MAX;
  return builder;
}

void
tutti_builder_free (TuttiBuilder *builder)
{
  tutti_hazards_clear (&builder->hazards);
  g_hash_table_unref (builder->sequences);
  g_free (builder->needs.items);
  g_free (builder->runs.items);
  g_clear_error (&builder->fault);
  g_free (builder);
}

const TuttiCall *
tutti_builder_call (const TuttiBuilder *builder)
{
  return builder->call;
}

void
tutti_builder_fault (TuttiBuilder *builder, const char *format, ...)
{
  va_list arguments;

  if (builder->fault != NULL)
    return;
  va_start (arguments, format);
  builder->fault = g_error_new_valist (TUTTI_ERROR, TUTTI_ERROR_FAULTY, format, arguments);
  va_end (arguments);
  g_prefix_error (&builder->fault, "rank %d, operation %" G_GUINT64_FORMAT ": ",
                  builder->call->rank, builder->next_id);
}

static gboolean
extend_run (TuttiRun *run, TuttiPiece piece)
{
  if (run->buffer != piece.buffer || piece.offset < run->offset + run->length)
    return FALSE;
  if (run->repeat == 1 && piece.offset == run->offset + run->length) {
    run->length += piece.length;
    return TRUE;
  }
  if (piece.length != run->length || run->repeat == UINT32_MAX)
    return FALSE;
  if (run->repeat == 1)
    run->stride = piece.offset - run->offset;
  else if (piece.offset != run->offset + run->repeat * run->stride)
    return FALSE;
  run->repeat++;
  return TRUE;
}

void
tutti_builder_add_piece (TuttiBuilder *builder, TuttiPiece piece)
{
  const uint64_t extent = builder->extents[piece.buffer];

  if (piece.length == 0)
    return;
  if (piece.length > extent || piece.offset > extent - piece.length) {
    tutti_builder_fault (builder,
                         "%s[%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT "] overruns that buffer's "
                         "%" G_GUINT64_FORMAT " elements",
                         tutti_buffer_names[piece.buffer], piece.offset,
                         piece.offset + piece.length, extent);
    return;
  }
  if (piece.buffer == builder->alias.inner) {
    piece.buffer = builder->alias.outer;
    piece.offset += builder->alias.offset;
  }
  builder->assembled += piece.length;
  if (builder->runs.length == 0 ||
      !extend_run (&builder->runs.items[builder->runs.length - 1], piece))
    *tutti_list_push (builder->runs) = (TuttiRun){ piece.offset, piece.length, 0, 1, piece.buffer };
}

static void *
keep (TuttiBuilder *builder, const void *items, size_t n_items, size_t item_size)
{
  return tutti_arena_copy (&builder->stored->arena, items, n_items * item_size);
}

TuttiRange
tutti_builder_take_range (TuttiBuilder *builder)
{
  const TuttiRange range = { keep (builder, builder->runs.items, builder->runs.length,
                                   sizeof (TuttiRun)),
                             builder->runs.length, builder->assembled };

  builder->runs.length = 0;
  builder->assembled = 0;
  return range;
}

TuttiRange
tutti_builder_range (TuttiBuilder *builder, TuttiBuffer buffer, uint64_t offset, uint64_t length)
{
  tutti_builder_add_piece (builder, (TuttiPiece){ buffer, offset, length });
  return tutti_builder_take_range (builder);
}

static int
compare_ids (const void *a, const void *b)
{
  const TuttiOpId left = *(const TuttiOpId *) a, right = *(const TuttiOpId *) b;
  return (left > right) - (left < right);
}

/* Keeps each need once, without those that the window or the last fence implies. */
static void
settle_needs (TuttiBuilder *builder, TuttiOp *op)
{
  TuttiOpIds *needs = &builder->needs;
  const TuttiOpId least = MAX (builder->first_open, builder->fence);
  gboolean sorted = TRUE;
  size_t kept = 0;

  for (size_t i = 0; i < needs->length; i++) {
    const TuttiOpId need = needs->items[i];
    if (need >= least && need < op->id) {
      sorted &= kept == 0 || needs->items[kept - 1] <= need;
      needs->items[kept++] = need;
    }
  }
  if (!sorted)
    qsort (needs->items, kept, sizeof (TuttiOpId), compare_ids);
  needs->length = 0;
  for (size_t i = 0; i < kept; i++)
    if (i == 0 || needs->items[i] != needs->items[needs->length - 1])
      needs->items[needs->length++] = needs->items[i];
  if (needs->length == 0 && builder->fence >= builder->first_open)
    *tutti_list_push (*needs) = builder->fence;

  op->needs = keep (builder, needs->items, needs->length, sizeof (TuttiOpId));
  op->n_needs = needs->length;
  needs->length = 0;
}

static TuttiOpId
skip_op (TuttiBuilder *builder)
{
  builder->needs.length = 0;
  return TUTTI_NO_OP;
}

/* The library runs a group's transfers in any order, so no hazard may lie between two of them.
 * The needs from @first_hazard on are those of hazards. */
static void
join_launch (TuttiBuilder *builder, const TuttiOp *op, size_t first_hazard)
{
  TuttiOp *fence = &builder->stored->ops.items[builder->fence - builder->stored->first_id];

  fence->n_launched += fence->launch != TUTTI_NO_LAUNCH;
  for (size_t i = first_hazard; i < builder->needs.length && fence->launch == TUTTI_GROUP_LAUNCH;
       i++)
    if (builder->needs.items[i] > fence->id && builder->needs.items[i] != op->id)
      tutti_builder_fault (builder, "two transfers of one group touch the same elements");
}

static TuttiOpId
add_op (TuttiBuilder *builder, TuttiOp op)
{
  if (builder->stored->ops.length == MAX_LOOP_OPS)
    tutti_builder_fault (builder, "a loop may have at most %d operations", MAX_LOOP_OPS);
  if (builder->next_launch != TUTTI_NO_LAUNCH && op.kind != TUTTI_OP_FENCE)
    tutti_builder_fence (builder);
  if (builder->fault != NULL)
    return skip_op (builder);

  const size_t n_asked = builder->needs.length;
  op.id = builder->next_id++;
  op.label = builder->label;
  op.merged = builder->merged;
  op.ring = builder->ring;
  op.sources = keep (builder, op.sources, op.n_sources, sizeof (TuttiRange));
  for (uint32_t i = 0; i < op.n_sources; i++)
    tutti_hazards_read (&builder->hazards, op.id, op.sources[i], &builder->needs);
  if (op.target.count > 0)
    tutti_hazards_write (&builder->hazards, op.id, op.target, &builder->needs);
  if (op.kind != TUTTI_OP_FENCE && builder->fence >= builder->stored->first_id)
    join_launch (builder, &op, n_asked);
  settle_needs (builder, &op);
  *tutti_list_push (builder->stored->ops) = op;
  return op.id;
}

static uint64_t
next_tag (TuttiBuilder *builder, TuttiPeer peer, gboolean sending)
{
  /* The table hashes only a key's low 32 bits, so the channel must show in them. */
  const gpointer key =
      GSIZE_TO_POINTER ((gsize) peer.rank << 17 | (gsize) peer.channel << 1 | sending);
  const uint64_t earlier = GPOINTER_TO_SIZE (g_hash_table_lookup (builder->sequences, key));

  g_hash_table_insert (builder->sequences, key, GSIZE_TO_POINTER (earlier + 1));
  return (uint64_t) peer.channel << TUTTI_CHANNEL_SHIFT | earlier;
}

static TuttiOpId
add_transfer (TuttiBuilder *builder, TuttiPeer peer, TuttiOp op)
{
  if (peer.rank < 0 || peer.rank >= builder->call->n_ranks || peer.rank == builder->call->rank)
    tutti_builder_fault (builder, "%s names rank %d, which is no peer",
                         tutti_op_kind_names[op.kind], peer.rank);
  if (peer.channel < 0 || peer.channel > MAX_CHANNEL)
    tutti_builder_fault (builder, "channel %d is not in 0 to %d", peer.channel, MAX_CHANNEL);
  if (op.kind == TUTTI_OP_SEND)
    tutti_builder_after (builder, builder->gate);
  op.peer = peer.rank;
  op.lane = peer.lane;
  op.tag = next_tag (builder, peer, op.kind == TUTTI_OP_SEND);
  return add_op (builder, op);
}

static TuttiOp
combining_op (TuttiBuilder *builder, TuttiOpKind kind, TuttiRange target, const TuttiRange *sources,
              int n_sources)
{
  for (int i = 0; i < n_sources; i++)
    if (sources[i].count != target.count)
      tutti_builder_fault (builder,
                           "%s has a source of %" G_GUINT64_FORMAT " elements for a target of "
                           "%" G_GUINT64_FORMAT,
                           tutti_op_kind_names[kind], sources[i].count, target.count);
  return (TuttiOp){ .kind = kind,
                    .peer = -1,
                    .count = target.count,
                    .target = target,
                    .sources = sources,
                    .n_sources = n_sources };
}

TuttiOpId
tutti_builder_send (TuttiBuilder *builder, TuttiPeer to, TuttiRange source)
{
  const TuttiOp op = {
    .kind = TUTTI_OP_SEND, .count = source.count, .sources = &source, .n_sources = 1
  };
  return op.count > 0 ? add_transfer (builder, to, op) : skip_op (builder);
}

TuttiOpId
tutti_builder_recv (TuttiBuilder *builder, TuttiPeer from, TuttiRange target)
{
  const TuttiOp op = combining_op (builder, TUTTI_OP_RECV, target, NULL, 0);
  return op.count > 0 ? add_transfer (builder, from, op) : skip_op (builder);
}

TuttiOpId
tutti_builder_recv_for_reduce (TuttiBuilder *builder, TuttiPeer from, TuttiRange target)
{
  const TuttiOpId id = tutti_builder_recv (builder, from, target);

  if (id != TUTTI_NO_OP)
    builder->stored->ops.items[builder->stored->ops.length - 1].feeds_reduce = TRUE;
  return id;
}

TuttiOpId
tutti_builder_recv_reduce (TuttiBuilder *builder, TuttiPeer from, TuttiRange target,
                           TuttiRange source)
{
  const TuttiOp op = combining_op (builder, TUTTI_OP_RECV_REDUCE, target, &source, 1);
  return op.count > 0 ? add_transfer (builder, from, op) : skip_op (builder);
}

TuttiOpId
tutti_builder_signal (TuttiBuilder *builder, TuttiOpKind kind, TuttiPeer peer)
{
  const TuttiRange nothing = { 0 };
  return add_transfer (
      builder, peer,
      (TuttiOp){ .kind = kind, .sources = &nothing, .n_sources = kind == TUTTI_OP_SEND });
}

TuttiOpId
tutti_builder_reduce (TuttiBuilder *builder, TuttiRange target, const TuttiRange *sources,
                      int n_sources)
{
  if (n_sources == 1)
    return tutti_builder_copy (builder, target, sources[0]);
  const TuttiOp op = combining_op (builder, TUTTI_OP_REDUCE, target, sources, n_sources);
  return op.count > 0 ? add_op (builder, op) : skip_op (builder);
}

TuttiOpId
tutti_builder_copy (TuttiBuilder *builder, TuttiRange target, TuttiRange source)
{
  const TuttiOp op = combining_op (builder, TUTTI_OP_COPY, target, &source, 1);
  return tutti_range_equal (target, source) ? skip_op (builder) : add_op (builder, op);
}

void
tutti_builder_average (TuttiBuilder *builder, TuttiRange sum)
{
  const TuttiCall *call = builder->call;

  if (call->redop == TUTTI_AVG && tutti_operator_reduces (call->op) && sum.count > 0)
    add_op (builder, combining_op (builder, TUTTI_OP_DIVIDE, sum, &sum, 1));
}

void
tutti_builder_after (TuttiBuilder *builder, TuttiOpId earlier)
{
  if (earlier != TUTTI_NO_OP)
    *tutti_list_push (builder->needs) = earlier;
}

void
tutti_builder_gate (TuttiBuilder *builder, TuttiOpId earlier)
{
  builder->gate = earlier;
}

TuttiOpId
tutti_builder_mark (const TuttiBuilder *builder)
{
  return builder->next_id;
}

TuttiOpId
tutti_builder_join_sends (TuttiBuilder *builder, TuttiOpId mark)
{
  const TuttiStoredLoop *stored = builder->stored;

  for (TuttiOpId id = mark; id < builder->next_id; id++)
    if (stored->ops.items[id - stored->first_id].kind == TUTTI_OP_SEND)
      tutti_builder_after (builder, id);
  if (builder->needs.length > 1)
    return add_op (builder, (TuttiOp){ .kind = TUTTI_OP_JOIN, .peer = -1 });

  const TuttiOpId only = builder->needs.length == 1 ? builder->needs.items[0] : TUTTI_NO_OP;
  skip_op (builder);
  return only;
}

void
tutti_builder_fence (TuttiBuilder *builder)
{
  for (TuttiOpId id = MAX (builder->fence + 1, builder->first_open); id < builder->next_id; id++)
    tutti_builder_after (builder, id);
  builder->fence = add_op (builder, (TuttiOp){ .kind = TUTTI_OP_FENCE,
                                               .peer = -1,
                                               .tag = builder->launch_number,
                                               .launch = builder->next_launch });
  builder->next_launch = TUTTI_NO_LAUNCH;
  tutti_hazards_forget (&builder->hazards, builder->fence);
}

void
tutti_builder_launch (TuttiBuilder *builder, TuttiLaunchKind launch, uint64_t number)
{
  builder->launch_number = number;
  builder->next_launch = launch;
}

void
tutti_builder_merge (TuttiBuilder *builder, double steps)
{
  builder->merged = (float) steps;
  builder->ring = 0;
}

int
tutti_builder_ring_steps (const TuttiBuilder *builder, int n_steps)
{
  return tutti_reduced_steps (builder->writer->reduced, n_steps);
}

void
tutti_builder_ring_step (TuttiBuilder *builder, int step, int n_steps)
{
  const int n_written = tutti_builder_ring_steps (builder, n_steps);

  if (n_written == n_steps)
    return;
  if (builder->writer->reduced->merges_evenly) {
    tutti_builder_merge (builder, (double) n_steps / n_written);
    return;
  }
  tutti_builder_merge (builder, step == n_written - 1 ? n_steps - step : 0);
  builder->ring = builder->n_rings += step == 0;
}

const struct TuttiReducedForm *
tutti_builder_reduced_form (const TuttiBuilder *builder)
{
  return builder->writer->reduced;
}

void
tutti_builder_label (TuttiBuilder *builder, const char *label)
{
  builder->label = label;
}

gboolean
tutti_builder_write (TuttiBuilder *builder, uint64_t index, TuttiOpId first_open,
                     TuttiStoredLoop *stored, GError **error)
{
  double stride = 1;

  tutti_arena_reset (&stored->arena);
  stored->ops.length = 0;
  stored->first_id = builder->next_id;
  builder->stored = stored;
  builder->first_open = first_open;
  builder->gate = skip_op (builder);
  tutti_hazards_forget (&builder->hazards, first_open);

  if (builder->writer->reduced != NULL && index + 1 == builder->writer->n_loops)
    index += builder->writer->reduced->skipped_loops;
  else
    stride = tutti_reduced_stride (builder->writer->reduced, builder->writer->n_loops);
  tutti_builder_merge (builder, stride > 1 ? stride : 0);
  builder->writer->write (builder, index, builder->writer->state);
  if (builder->fault != NULL) {
    g_propagate_error (error, g_error_copy (builder->fault));
    return FALSE;
  }
  stored->loop = (TuttiLoop){ stored->ops.items, stored->ops.length, 0 };
  if (index > 0 && builder->writer->hashes_one_loop)
    return TRUE;
  for (size_t i = 0; i < stored->ops.length; i++)
    stored->loop.hash = tutti_op_hash (&stored->ops.items[i], stored->loop.hash);
  return TRUE;
}
