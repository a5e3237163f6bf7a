#include "sim/capacity/step/memory.h"

#include "sim/capacity/step/stages.h"

/* @kept has the bytes that a micro-batch leaves in each chunk. */
static TuttiMemory
stage_memory (const TuttiStages *stages, int stage, const double *kept)
{
  const TuttiTraining *training = stages->training;
  const TuttiParameterBytes each = tutti_parameter_bytes (training);
  double whole = 0, shard = 0, largest = 0, workspace = 0;

  for (int i = 0, index; (index = tutti_pipeline_held (&stages->pipeline, stage, i)) >= 0; i++) {
    const TuttiChunk *chunk = &stages->chunks[index];

    for (guint j = 0; j < chunk->buckets->len; j++) {
      const double *parameters = g_array_index (chunk->buckets, TuttiBucket, j).parameters;
      whole += parameters[0] + parameters[1];
      shard += tutti_stages_shard (stages, parameters);
      largest = MAX (largest, parameters[0] + parameters[1]);
    }
    for (int part = chunk->first; part <= chunk->last; part++)
      workspace = MAX (workspace, stages->parts[part]->workspace);
  }

  /* Of what is sharded, one bucket is in use and another on its way. */
  const double sharded = MIN (shard + 2 * largest, whole);
  TuttiMemory memory = {
    .weights = (tutti_training_frees_weights (training) ? sharded : whole) * each.weight,
    .gradients = (tutti_training_frees_gradients (training) ? sharded : whole) * each.gradient,
    .optimizer = tutti_stages_updated (stages, stage) * each.optimizer,
    .activations = tutti_pipeline_peak (&stages->pipeline, stage, kept) + workspace,
  };
  memory.total = memory.weights + memory.gradients + memory.optimizer + memory.activations;
  return memory;
}

TuttiMemory
tutti_training_memory (const TuttiTraining *training, const TuttiCluster *cluster)
{
  g_autoptr (TuttiStages) stages = tutti_stages_new (training, cluster);
  const int n_chunks = tutti_pipeline_chunks (&stages->pipeline);
  g_autofree double *kept = g_new0 (double, n_chunks);
  TuttiMemory most = { 0 };

  for (int i = 0; i < n_chunks; i++)
    for (int part = stages->chunks[i].first; part <= stages->chunks[i].last; part++)
      kept[i] += stages->parts[part]->activations;
  for (int stage = 0; stage < training->pp; stage++) {
    const TuttiMemory memory = stage_memory (stages, stage, kept);
    if (memory.total > most.total)
      most = memory;
  }
  most.reserved = tutti_reserved_bytes (training, cluster, most.total);
  most.total += most.reserved;
  return most;
}
