/* Each loop runs the whole program on one slice of every block. */
#include "algos/msccl/msccl.h"

#include "algos/msccl/program.h"
#include "algos/schedule/builder.h"
#include "base/core/arith.h"
#include "base/core/error.h"

typedef struct {
  TuttiAlgorithm algorithm;
  MscclProgram program;
  MscclLayout layouts[2]; /* for calls out of place, and in place */
} Msccl;

typedef struct {
  TuttiBuilder *builder;
  const MscclProgram *program;
  const MscclLayout *layout;
  uint64_t block_length, start, length, slot_length;
  GArray *last_receives; /* of each thread block */
} Slice;

static const MscclProgram *
program_of (const TuttiRecipe *recipe)
{
  const Msccl *msccl = recipe->algorithm->data;
  return &msccl->program;
}

static uint64_t
slot_length (const TuttiRecipe *recipe)
{
  return tutti_ceil_div (MIN (recipe->loop_length, recipe->length),
                         program_of (recipe)->block_chunks);
}

static const MscclLayout *
layout_for (const TuttiRecipe *recipe, const TuttiCall *call)
{
  const Msccl *msccl = recipe->algorithm->data;
  return &msccl->layouts[call->in_place != FALSE];
}

static TuttiPiece
piece_at (const Slice *slice, MscclPlace place)
{
  const int n_parts = slice->program->block_chunks;
  const uint64_t start = tutti_scale (slice->length, place.part, n_parts);
  const uint64_t length = tutti_scale (slice->length, place.part + 1, n_parts) - start;

  for (TuttiBuffer buffer = 0; buffer < TUTTI_SCRATCH; buffer++) {
    const uint64_t block = place.cell / n_parts;
    if (place.cell < slice->program->n_chunks[buffer])
      return (TuttiPiece){ buffer, block * slice->block_length + slice->start + start, length };
    place.cell -= slice->program->n_chunks[buffer];
  }
  return (TuttiPiece){ TUTTI_SCRATCH, place.cell * slice->slot_length, length };
}

static TuttiRange
range_at (const Slice *slice, int first_place, int count)
{
  for (int i = 0; first_place != MSCCL_NONE && i < count; i++)
    tutti_builder_add_piece (
        slice->builder,
        piece_at (slice, g_array_index (slice->layout->places, MscclPlace, first_place + i)));
  return tutti_builder_take_range (slice->builder);
}

/* A thread block receives one message at a time, which is what makes a pipeline of its steps. */
static void
write_receive (const Slice *slice, const MscclAction *action, TuttiRange target, TuttiRange source)
{
  const MscclStep *step = action->step;
  const TuttiPeer from = { step->recv_peer, TUTTI_LANE_NEAREST, step->channel };

  if (slice->last_receives->len <= (guint) step->block)
    g_array_set_size (slice->last_receives, step->block + 1);

  TuttiOpId *last = &g_array_index (slice->last_receives, TuttiOpId, step->block);
  tutti_builder_after (slice->builder, *last);
  const TuttiOpId id = action->kind == TUTTI_OP_RECV
                           ? tutti_builder_recv (slice->builder, from, target)
                           : tutti_builder_recv_reduce (slice->builder, from, target, source);
  *last = MAX (*last, id);
}

static void
write_action (const Slice *slice, const MscclAction *action)
{
  const MscclStep *step = action->step;
  const TuttiRange target = range_at (slice, action->target, action->count);
  TuttiRange sources[2] = { 0 };

  for (int i = 0; i < action->n_sources; i++)
    sources[i] = range_at (slice, action->sources[i], action->count);
  tutti_builder_label (slice->builder, step != NULL ? step->label : "results");
  if (step == NULL || action->kind == TUTTI_OP_COPY || action->kind == TUTTI_OP_REDUCE)
    tutti_builder_reduce (slice->builder, target, sources, action->n_sources);
  else if (action->kind == TUTTI_OP_SEND)
    tutti_builder_send (slice->builder,
                        (TuttiPeer){ step->send_peer, TUTTI_LANE_NEAREST, step->channel },
                        sources[0]);
  else
    write_receive (slice, action, target, sources[0]);
}

static void
write_loop (TuttiBuilder *builder, uint64_t loop, void *state)
{
  const TuttiRecipe *recipe = state;
  const TuttiCall *call = tutti_builder_call (builder);
  const uint64_t start = loop * recipe->loop_length;
  g_autoptr (GArray) last_receives = g_array_new (FALSE, TRUE, sizeof (TuttiOpId));
  const Slice slice = { .builder = builder,
                        .program = program_of (recipe),
                        .layout = layout_for (recipe, call),
                        .block_length = call->count,
                        .start = start,
                        .length = MIN (recipe->loop_length, call->count - start),
                        .slot_length = slot_length (recipe),
                        .last_receives = last_receives };
  const GArray *actions = slice.layout->actions[call->rank];

  for (guint i = 0; i < actions->len; i++)
    write_action (&slice, &g_array_index (actions, MscclAction, i));
  tutti_builder_average (builder, tutti_builder_range (builder, TUTTI_OUTPUT, start, slice.length));
}

static gboolean
prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error)
{
  const MscclProgram *program = program_of (recipe);
  const MscclLayout *layouts = ((const Msccl *) recipe->algorithm->data)->layouts;
  /* Ranks need not all be in place, and must still cut the same loops. */
  const uint64_t n_slots = MAX (layouts[0].n_slots, layouts[1].n_slots);
  const uint64_t size = tutti_dtype_size (call->dtype);
  uint64_t capacity = UINT64_MAX;

  if (call->n_ranks != program->n_ranks)
    return tutti_refuse (error, "%s is written for %d ranks, not %d", program->path,
                         program->n_ranks, call->n_ranks);
  if (n_slots > 0 && !g_uint64_checked_mul (&capacity, recipe->limits.buffer_bytes / size / n_slots,
                                            program->block_chunks))
    capacity = UINT64_MAX;
  if (!tutti_recipe_size_loops (recipe, call, capacity, error))
    return FALSE;
  recipe->scratch_bytes = layout_for (recipe, call)->n_slots * slot_length (recipe) * size;
  return TRUE;
}

static void
start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  /* The recipe may have been made for a rank that is otherwise in place. */
  writer->scratch_count = layout_for (recipe, call)->n_slots * slot_length (recipe);
  writer->write = write_loop;
  writer->state = (void *) recipe;
}

static gboolean
import (Msccl *msccl, const char *text, size_t length, GError **error)
{
  MscclProgram *program = &msccl->program;

  return tutti_msccl_read (program, text, length, error) && tutti_msccl_order (program, error) &&
         (!program->in_place || tutti_msccl_check_races (program, TRUE, error)) &&
         (!program->out_of_place || tutti_msccl_check_races (program, FALSE, error)) &&
         tutti_msccl_place (program, FALSE, &msccl->layouts[FALSE], error) &&
         tutti_msccl_place (program, TRUE, &msccl->layouts[TRUE], error);
}

TuttiAlgorithm *
tutti_msccl_load (const char *path, const char *contents, size_t length, GError **error)
{
  Msccl *msccl = g_new0 (Msccl, 1);

  msccl->program = (MscclProgram){ .path = g_strdup (path),
                                   .steps = g_array_new (FALSE, FALSE, sizeof (MscclStep)),
                                   .order = g_array_new (FALSE, FALSE, sizeof (int)),
                                   .labels = g_string_chunk_new (4096) };
  msccl->algorithm = (TuttiAlgorithm){ .name = msccl->program.path,
                                       .summary = "an MSCCL program",
                                       .bits_may_differ = TRUE,
                                       .prepare = prepare,
                                       .start = start,
                                       .data = msccl };
  if (!import (msccl, contents, length, error)) {
    tutti_msccl_free (&msccl->algorithm);
    return NULL;
  }
  msccl->algorithm.operators = TUTTI_OPERATOR_BIT (msccl->program.op);
  return &msccl->algorithm;
}

void
tutti_msccl_free (TuttiAlgorithm *algorithm)
{
  Msccl *msccl = (Msccl *) algorithm;

  for (MscclLayout *layout = msccl->layouts; layout <= &msccl->layouts[TRUE]; layout++) {
    for (int rank = 0; rank < layout->n_ranks; rank++)
      g_array_unref (layout->actions[rank]);
    g_clear_pointer (&layout->places, g_array_unref);
    g_free (layout->actions);
  }
  g_array_unref (msccl->program.steps);
  g_array_unref (msccl->program.order);
  g_string_chunk_free (msccl->program.labels);
  g_free (msccl->program.path);
  g_free (msccl);
}
