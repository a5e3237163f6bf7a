#include "algos/rounds/lower.h"

#include "algos/recipe/algorithm.h"
#include "algos/schedule/cursor.h"
#include "algos/vendor/paths.h"
#include "base/core/arith.h"

#include <stdlib.h>

/* A transfer whose needs are met. */
typedef struct {
  const TuttiOp *op;
  const TuttiRoundEntry *entry;
  int turn;        /* when the library takes it up within a group */
  TuttiSpan part;  /* of its elements, in the current part of the round */
  uint64_t staged; /* where in the scratch that part lies, if it is staged */
} Message;

typedef struct {
  TuttiSchedule *source;
  TuttiCursor *cursor;
  GArray *entries;
  TuttiPaths paths;
  uint64_t alignment, staging[2]; /* in elements; where receives and sends are staged */
  GArray *ready, *group;          /* of Message: those of later rounds, and of the current one */
  uint64_t round;
  uint32_t part, n_parts;
} Lowering;

static TuttiRange
slice_of (TuttiBuilder *builder, TuttiRange range, TuttiSpan part)
{
  TuttiPiece piece;
  uint64_t at = 0;

  for (TuttiWalk walk = tutti_walk (range); tutti_walk_next (&walk, &piece); at += piece.length) {
    const uint64_t start = MAX (at, part.start);
    const uint64_t end = MIN (at + piece.length, part.start + part.count);
    if (start < end)
      tutti_builder_add_piece (
          builder, (TuttiPiece){ piece.buffer, piece.offset + start - at, end - start });
  }
  return tutti_builder_take_range (builder);
}

static void
write_local (TuttiBuilder *builder, const TuttiOp *op)
{
  const TuttiSpan all = { 0, op->count };
  g_autofree TuttiRange *sources = g_new (TuttiRange, op->n_sources);

  for (uint32_t i = 0; i < op->n_sources; i++)
    sources[i] = slice_of (builder, op->sources[i], all);
  tutti_builder_label (builder, op->label);
  if (op->kind == TUTTI_OP_DIVIDE)
    tutti_builder_average (builder, sources[0]);
  else
    tutti_builder_reduce (builder, slice_of (builder, op->target, all), sources,
                          (int) op->n_sources);
}

static TuttiRange
own_range (const TuttiOp *op)
{
  return op->kind == TUTTI_OP_SEND ? op->sources[0] : op->target;
}

static gboolean
is_staged (const TuttiOp *op)
{
  const TuttiRange range = own_range (op);

  return op->kind == TUTTI_OP_RECV_REDUCE || range.n_runs > 1 ||
         (range.n_runs == 1 && range.runs[0].repeat > 1);
}

/* Returns: what the library reads or writes for @message. */
static TuttiRange
wire_range (TuttiBuilder *builder, const Message *message)
{
  tutti_builder_label (builder, message->op->label);
  tutti_builder_merge (builder, message->op->merged);
  return is_staged (message->op)
             ? tutti_builder_range (builder, TUTTI_SCRATCH, message->staged, message->part.count)
             : slice_of (builder, own_range (message->op), message->part);
}

/* Puts in their places, or adds up, the staged messages that the last group received. */
static void
unpack (TuttiBuilder *builder, const Lowering *lowering)
{
  for (guint i = 0; i < lowering->group->len; i++) {
    const Message *message = &g_array_index (lowering->group, Message, i);
    const TuttiOp *op = message->op;
    if (op->kind == TUTTI_OP_SEND || !is_staged (op))
      continue;

    TuttiRange sources[2];
    if (op->kind == TUTTI_OP_RECV_REDUCE)
      sources[0] = slice_of (builder, op->sources[0], message->part);
    sources[op->n_sources] = wire_range (builder, message);
    tutti_builder_reduce (builder, slice_of (builder, op->target, message->part), sources,
                          (int) op->n_sources + 1);
  }
}

static void
add_ready (TuttiBuilder *builder, Lowering *lowering, const TuttiOp *op)
{
  const TuttiRoundEntry key = { op->tag, op->peer, .sends = op->kind == TUTTI_OP_SEND };
  const GArray *entries = lowering->entries;
  const Message message = {
    op,
    entries->len > 0
        ? bsearch (&key, entries->data, entries->len, sizeof key, tutti_round_entry_compare)
        : NULL,
    .turn =
        tutti_p2p_turn (&lowering->paths, tutti_builder_call (builder)->rank, op->peer, key.sends),
  };

  if (message.entry != NULL && message.entry->round > lowering->round)
    g_array_append_val (lowering->ready, message);
  else
    tutti_builder_fault (builder, "a transfer with rank %d is not ready in its round", op->peer);
}

/* Receives first, as the library orders them; those of one peer as their tags do. */
static int
compare_messages (const void *a, const void *b)
{
  const Message *left = a, *right = b;

  if (left->entry->sends != right->entry->sends)
    return left->entry->sends - right->entry->sends;
  return left->turn != right->turn ? left->turn - right->turn
                                   : TUTTI_COMPARE (left->op->tag, right->op->tag);
}

/* Ends the current round, writes the local operations that this frees, and starts the next. */
static void
next_round (TuttiBuilder *builder, Lowering *lowering)
{
  GArray *ready = lowering->ready;
  guint n_later = 0;

  for (guint i = 0; i < lowering->group->len; i++)
    tutti_cursor_complete (lowering->cursor, g_array_index (lowering->group, Message, i).op);
  g_array_set_size (lowering->group, 0);
  tutti_builder_merge (builder, 0);
  for (const TuttiOp *op; (op = tutti_cursor_next (lowering->cursor)) != NULL;) {
    if (tutti_op_is_transfer (op)) {
      add_ready (builder, lowering, op);
      continue;
    }
    if (op->kind != TUTTI_OP_FENCE)
      write_local (builder, op);
    tutti_cursor_complete (lowering->cursor, op);
  }
  if (tutti_cursor_fault (lowering->cursor) != NULL)
    tutti_builder_fault (builder, "%s", tutti_cursor_fault (lowering->cursor)->message);

  lowering->round = UINT64_MAX;
  for (guint i = 0; i < ready->len; i++)
    lowering->round = MIN (lowering->round, g_array_index (ready, Message, i).entry->round);
  for (guint i = 0; i < ready->len; i++) {
    const Message message = g_array_index (ready, Message, i);
    if (message.entry->round == lowering->round) {
      g_array_append_val (lowering->group, message);
      lowering->n_parts = message.entry->n_parts;
    } else {
      g_array_index (ready, Message, n_later++) = message;
    }
  }
  g_array_set_size (ready, n_later);
  g_array_sort (lowering->group, compare_messages);
  lowering->part = 0;
}

static uint64_t
part_start (const Lowering *lowering, uint64_t count, uint32_t part)
{
  if (part == lowering->n_parts)
    return count;
  return tutti_scale (count / lowering->alignment, part, lowering->n_parts) * lowering->alignment;
}

/* A staged message lies as its own elements do within 16 bytes, so that a kernel can move both in
 * whole vectors. */
static void
pack (TuttiBuilder *builder, Lowering *lowering)
{
  const uint64_t alignment = lowering->alignment;
  uint64_t next[2] = { lowering->staging[0], lowering->staging[1] };

  for (guint i = 0; i < lowering->group->len; i++) {
    Message *message = &g_array_index (lowering->group, Message, i);
    const TuttiOp *op = message->op;
    const uint64_t start = part_start (lowering, op->count, lowering->part);
    uint64_t *at = &next[message->entry->sends];

    message->part =
        (TuttiSpan){ start, part_start (lowering, op->count, lowering->part + 1) - start };
    if (!is_staged (op))
      continue;
    message->staged =
        tutti_ceil_div (*at, alignment) * alignment + own_range (op).runs[0].offset % alignment;
    *at = message->staged + message->part.count;
    if (op->kind == TUTTI_OP_SEND) {
      const TuttiRange packed = wire_range (builder, message);
      tutti_builder_copy (builder, packed, slice_of (builder, op->sources[0], message->part));
    }
  }
}

/* The library picks the paths and limits the sends in flight, so the schedule's lanes give way. */
static void
write_group (TuttiBuilder *builder, const Lowering *lowering)
{
  TuttiOpId in_flight[TUTTI_P2P_IN_FLIGHT] = { TUTTI_NO_OP };
  int n_far = 0;

  for (guint i = 0; i < lowering->group->len; i++) {
    const Message *message = &g_array_index (lowering->group, Message, i);
    const TuttiPeer peer = tutti_p2p_peer (&lowering->paths, message->op->peer, message->turn);
    const TuttiRange range = wire_range (builder, message);

    if (message->op->count == 0) {
      tutti_builder_signal (builder, message->op->kind, peer);
    } else if (!message->entry->sends) {
      tutti_builder_recv (builder, peer, range);
    } else if (message->turn < lowering->paths.width) {
      tutti_builder_send (builder, peer, range);
    } else {
      TuttiOpId *slot = &in_flight[n_far++ % TUTTI_P2P_IN_FLIGHT];
      tutti_builder_after (builder, *slot);
      *slot = tutti_builder_send (builder, peer, range);
    }
  }
}

static void
write_loop (TuttiBuilder *builder, uint64_t loop, void *state)
{
  Lowering *lowering = state;

  if (loop == 0) {
    tutti_cursor_rewind (lowering->cursor);
    g_array_set_size (lowering->ready, 0);
    g_array_set_size (lowering->group, 0);
    lowering->round = lowering->part = lowering->n_parts = 0;
  }
  tutti_builder_launch (builder, TUTTI_KERNEL_LAUNCH, 0);
  unpack (builder, lowering);
  if (++lowering->part >= lowering->n_parts)
    next_round (builder, lowering);
  pack (builder, lowering);
  tutti_builder_launch (builder, TUTTI_GROUP_LAUNCH,
                        lowering->round * TUTTI_MAX_LOOPS + lowering->part);
  write_group (builder, lowering);
}

static void
free_lowering (void *state)
{
  Lowering *lowering = state;

  tutti_cursor_free (lowering->cursor);
  tutti_schedule_free (lowering->source);
  g_array_unref (lowering->entries);
  g_array_unref (lowering->ready);
  g_array_unref (lowering->group);
  g_free (lowering);
}

static uint64_t
count_groups (const GArray *entries)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (g_int64_hash, g_int64_equal);
  uint64_t n_groups = 0;

  for (guint i = 0; i < entries->len; i++) {
    TuttiRoundEntry *entry = &g_array_index (entries, TuttiRoundEntry, i);
    n_groups += g_hash_table_add (seen, &entry->round) ? entry->n_parts : 0;
  }
  return n_groups;
}

TuttiSchedule *
tutti_lower_member (const TuttiRoundMember *member, const TuttiReducedForm *reduced)
{
  static const TuttiReducedForm unbounded;
  TuttiSchedule *source = tutti_recipe_reduced_schedule (member->recipe, &member->call, reduced);
  const TuttiWriter *inner = tutti_schedule_writer (source);
  const uint64_t size = tutti_dtype_size (member->call.dtype);
  const uint64_t alignment = TUTTI_STAGING_ALIGNMENT / size, scale = MAX (inner->subdivision, 1);
  const uint64_t start = tutti_ceil_div (inner->scratch_count, alignment) * alignment * scale;
  const uint64_t room = tutti_staging_bytes (member->recipe->limits) / size * scale;
  Lowering *lowering = g_new (Lowering, 1);

  *lowering = (Lowering){ source,
                          tutti_cursor_new (source),
                          g_array_ref (member->entries),
                          tutti_paths_of (member->recipe->team),
                          alignment,
                          { start, start + room },
                          .ready = g_array_new (FALSE, FALSE, sizeof (Message)),
                          .group = g_array_new (FALSE, FALSE, sizeof (Message)) };

  const TuttiWriter writer = { .n_loops = count_groups (lowering->entries) + 1,
                               .window = 1,
                               .scratch_count = start + 2 * room,
                               .write = write_loop,
                               .state = lowering,
                               .free_state = free_lowering,
                               .reduced = reduced != NULL ? &unbounded : NULL,
                               .subdivision = inner->subdivision };
  return tutti_schedule_new (&member->call, &writer);
}

/* Returns: (transfer full): @blocks, side by side. */
static TuttiBlock *
pack_blocks (const TuttiBlock *blocks, int n_blocks)
{
  TuttiBlock *packed = g_memdup2 (blocks, n_blocks * sizeof *blocks);

  for (int i = 0; i < n_blocks; i++)
    packed[i].offset = i > 0 ? packed[i - 1].offset + packed[i - 1].count : 0;
  return packed;
}

TuttiSchedule *
tutti_lower (const TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  g_autoptr (GArray) members = tutti_round_members_new ();
  TuttiRoundMember member = { recipe, *call, .devices = recipe->team->devices };

  /* Displacements are each rank's own, so they must not decide a round. */
  g_autofree TuttiBlock *sends = pack_blocks (call->sends, call->n_sends);
  g_autofree TuttiBlock *recvs = pack_blocks (call->recvs, call->n_recvs);
  member.call.sends = sends;
  member.call.recvs = recvs;
  for (member.call.rank = 0; member.call.rank < call->n_ranks; member.call.rank++) {
    member.is_wanted = member.call.rank == call->rank;
    g_array_append_val (members, member);
  }

  TuttiRoundMember *own = &g_array_index (members, TuttiRoundMember, call->rank);
  if (!tutti_rounds_check_size (recipe, &own->call, error) ||
      !tutti_rounds_agree (members, NULL, error))
    return NULL;
  own->call = *call;
  return tutti_lower_member (own, NULL);
}

GArray *
tutti_rounds_of_team (const TuttiRecipe *recipe, const TuttiTeam *team, const TuttiCalls *calls,
                      GError **error)
{
  g_autoptr (GArray) members = tutti_round_members_new ();

  for (int rank = 0; rank < team->size; rank++) {
    const TuttiRoundMember member = { recipe, tutti_calls_get (calls, rank), team->devices,
                                      .is_wanted = TRUE };
    g_array_append_val (members, member);
  }
  return tutti_rounds_agree (members, NULL, error) ? g_steal_pointer (&members) : NULL;
}
