#include "cli/commands/capacity/capacity.h"
#include "sim/capacity/step/outline.h"

enum { MAX_DRAWN_PASSES = 40000 };

TuttiTable *
tutti_passes_table (const TuttiTraining *training, const TuttiSetup *setup)
{
  static const char *const kinds[] = { "forward", "backward", "backward for inputs",
                                       "backward for weights" };
  TuttiPipeline pipeline = tutti_training_pipeline (training);

  pipeline.n_micro_batches =
      MIN (pipeline.n_micro_batches, (training->pp <= 8 ? 3 : 2) * training->pp);
  if (training->pp == 1 ||
      2.0 * pipeline.n_micro_batches * tutti_pipeline_chunks (&pipeline) > MAX_DRAWN_PASSES)
    return NULL;

  g_autoptr (TuttiTimes) estimates = tutti_times_new (setup, TRUE);
  g_autoptr (GArray) timeline = tutti_step_timeline (training, &pipeline, estimates);
  TuttiTable *table = tutti_table_new ("passes");

  for (guint i = 0; i < timeline->len; i++) {
    const TuttiTimedPass *timed = &g_array_index (timeline, TuttiTimedPass, i);

    tutti_table_add_row (table);
    tutti_table_integer (table, "stage", NULL, timed->stage);
    tutti_table_text (table, "kind", NULL, kinds[timed->pass.kind]);
    tutti_table_integer (table, "chunk", NULL, timed->pass.chunk);
    tutti_table_integer (table, "micro_batch", NULL, timed->pass.micro_batch);
    tutti_table_number (table, "start_s", NULL, timed->start, 6);
    tutti_table_number (table, "end_s", NULL, timed->end, 6);
  }
  return table;
}
