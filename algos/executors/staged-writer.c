/* Writes the loops of the executors of staged.h. */
#include "algos/executors/staged.h"

typedef struct {
  const TuttiRecipe *recipe;
  uint64_t offset, subdivision;
  TuttiStageWriter stage_writers[TUTTI_MAX_PARTS];
  TuttiOpId sent[TUTTI_MAX_PARTS][TUTTI_MAX_STAGES]; /* by each stage of the loop before */
} Progress;

static void
write_stage (TuttiBuilder *builder, Progress *progress, int part, int stage, uint64_t loop)
{
  const TuttiStaging *staging = progress->recipe->state;
  const TuttiOpId mark = tutti_builder_mark (builder);
  TuttiOpId *sent = &progress->sent[part][stage];

  /* Left to share the links fairly, loops in flight would move in lockstep. */
  tutti_builder_gate (builder, loop > 0 ? *sent : TUTTI_NO_OP);
  tutti_stage_writer_run (&progress->stage_writers[part], stage);
  if (staging->overlaps && loop + 1 < progress->recipe->n_loops &&
      !tutti_stage_list_streams (&staging->lists[part], stage))
    *sent = tutti_builder_join_sends (builder, mark);
}

static void
write_loop (TuttiBuilder *builder, uint64_t loop, void *state)
{
  Progress *progress = state;
  const TuttiRecipe *recipe = progress->recipe;
  const TuttiStaging *staging = recipe->state;
  const TuttiCall *call = tutti_builder_call (builder);
  const uint64_t scale = progress->subdivision, slot_count = staging->slot_count * scale;
  TuttiLoopScratch scratch = { { loop % recipe->window * slot_count, slot_count }, 0 };

  if (loop == 0)
    progress->offset = 0;
  else if (loop + 1 == recipe->n_loops)
    progress->offset = staging->last_offset; /* a reduced schedule may have skipped to here */

  const TuttiParts parts = tutti_staged_size_loop (recipe, call, loop, progress->offset);
  for (int part = 0; part < staging->n_parts; part++) {
    const TuttiSpan span = { progress->offset * scale, parts.counts[part] * scale };
    tutti_stage_writer_begin (&progress->stage_writers[part], builder, &scratch, span,
                              recipe->length);
    progress->offset += parts.counts[part];
  }
  for (int stage = 0; stage < TUTTI_MAX_STAGES; stage++) {
    for (int part = 0; part < staging->n_parts; part++)
      if (stage < staging->lists[part].n_stages &&
          (parts.counts[part] > 0 || call->op == TUTTI_BARRIER))
        write_stage (builder, progress, part, stage, loop);
    if (staging->fenced && stage < staging->lists[0].n_stages) {
      tutti_builder_fence (builder);
      scratch.lent = 0;
    }
  }
  for (int part = 0; part < staging->n_parts; part++)
    tutti_view_close (&progress->stage_writers[part].view);
}

void
tutti_staged_start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer)
{
  const TuttiStaging *staging = recipe->state;
  Progress *progress = g_new0 (Progress, 1);

  if (writer->reduced != NULL && writer->reduced->evens && !tutti_view_has_cells (call->op))
    writer->subdivision = call->n_ranks;
  progress->recipe = recipe;
  progress->subdivision = MAX (writer->subdivision, 1);
  for (int part = 0; part < staging->n_parts; part++)
    progress->stage_writers[part] = tutti_stage_writer_new (&staging->lists[part], call);
  writer->write = write_loop;
  writer->state = progress;
  writer->free_state = g_free;
}
