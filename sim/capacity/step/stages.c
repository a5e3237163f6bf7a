#include "sim/capacity/step/stages.h"

#include <math.h>

/* The last stage holds the head, but every stage gets an equal share of its work. */
static TuttiPart
head_share (const TuttiTraining *training, const TuttiCluster *cluster, int stage)
{
  const TuttiPart head = tutti_head_part (training, cluster);
  TuttiPart part = stage == training->pp - 1 ? head : (TuttiPart){ 0 };

  for (int phase = 0; phase < TUTTI_N_PART_PHASES; phase++)
    part.costs[TUTTI_FEED][phase].seconds = head.costs[TUTTI_FEED][phase].seconds / training->pp;
  return part;
}

GArray *
tutti_training_parts (const TuttiTraining *training, const TuttiCluster *cluster, int stage)
{
  const TuttiLanguageModel *model = training->model;
  const TuttiPart embedding = tutti_embedding_part (training, cluster);
  const TuttiPart head = head_share (training, cluster, stage);
  GArray *parts = g_array_new (FALSE, FALSE, sizeof (TuttiPart));

  if (stage == 0)
    g_array_append_val (parts, embedding);
  for (int layer = stage * model->n_layers / training->pp;
       layer < (stage + 1) * model->n_layers / training->pp; layer++) {
    const TuttiPart part = tutti_layer_part (training, cluster, &model->layers[layer]);
    g_array_append_val (parts, part);
  }
  return g_array_append_val (parts, head);
}

static double
bytes_of (const TuttiPart *part)
{
  return (part->parameters[0] + part->parameters[1]) * TUTTI_NUMBER_BYTES;
}

/* A segment ends at the border between parts that is nearest to its percentage. */
GArray *
tutti_training_buckets (const TuttiTraining *training, const GArray *parts)
{
  const TuttiFusion *fusion = &training->fusion;
  const TuttiPart *all = (const TuttiPart *) parts->data;
  GArray *buckets = g_array_new (FALSE, FALSE, sizeof (TuttiBucket));
  TuttiBucket open = { .last = (int) parts->len - 1 };
  double total = 0, passed = 0, border = fusion->percents[0];
  int segment = 0;

  for (guint i = 0; i < parts->len; i++)
    total += bytes_of (&all[i]);
  for (open.first = open.last; open.first >= 0; open.first--) {
    for (int i = 0; i < 2; i++)
      open.bytes[i] += all[open.first].parameters[i] * TUTTI_NUMBER_BYTES;
    passed += bytes_of (&all[open.first]);

    const double reach =
        open.first > 0 ? 100 * (passed + bytes_of (&all[open.first - 1]) / 2) / total : INFINITY;
    const gboolean is_full = fusion->n_segments > 0
                                 ? reach >= border
                                 : open.bytes[0] + open.bytes[1] >= (double) training->bucket_bytes;
    if (open.first > 0 && (!is_full || passed == 0))
      continue;
    g_array_append_val (buckets, open);
    open = (TuttiBucket){ open.first, .last = open.first - 1 };
    while (border <= reach && ++segment < fusion->n_segments)
      border += fusion->percents[segment];
  }
  return buckets;
}

static double
activation_bytes (const GArray *parts, int n_in_flight)
{
  double kept = 0, passing = 0;

  for (const TuttiPart *part = (const TuttiPart *) parts->data;
       part < (const TuttiPart *) parts->data + parts->len; part++) {
    kept += part->activations;
    passing = MAX (passing, part->workspace);
  }
  return kept * n_in_flight + passing;
}

static TuttiMemory
stage_memory (const TuttiTraining *training, const TuttiCluster *cluster, int stage)
{
  g_autoptr (GArray) parts = tutti_training_parts (training, cluster, stage);
  g_autoptr (GArray) buckets = tutti_training_buckets (training, parts);
  double whole = 0, shard = 0, largest = 0;

  for (guint i = 0; i < buckets->len; i++) {
    const double *bytes = g_array_index (buckets, TuttiBucket, i).bytes;
    whole += bytes[0] + bytes[1];
    shard += bytes[0] / tutti_training_replicas (training, FALSE).size +
             bytes[1] / tutti_training_replicas (training, TRUE).size;
    largest = MAX (largest, bytes[0] + bytes[1]);
  }

  /* Of what is sharded, one bucket is in use and another on its way. */
  const double sharded = MIN (shard + 2 * largest, whole);
  const TuttiParameterBytes each = tutti_parameter_bytes (training);
  TuttiMemory memory = {
    .weights = (training->zero >= 3 ? sharded : whole) / TUTTI_NUMBER_BYTES * each.weight,
    .gradients = (training->zero >= 2 ? sharded : whole) / TUTTI_NUMBER_BYTES * each.gradient,
    .optimizer = (training->zero >= 1 ? shard : whole) / TUTTI_NUMBER_BYTES * each.optimizer,
    .activations = activation_bytes (
        parts, MIN (training->pp - stage, tutti_training_micro_batches (training))),
  };
  memory.total = memory.weights + memory.gradients + memory.optimizer + memory.activations;
  return memory;
}

TuttiMemory
tutti_training_memory (const TuttiTraining *training, const TuttiCluster *cluster)
{
  TuttiMemory most = { 0 };

  for (int stage = 0; stage < training->pp; stage++) {
    const TuttiMemory memory = stage_memory (training, cluster, stage);
    if (memory.total > most.total)
      most = memory;
  }
  return most;
}

/* A stage does all of its work after the first micro-batch has reached it, and before the last has
 * returned. */
double
tutti_training_bound (const TuttiTraining *training, const TuttiCluster *cluster)
{
  double before = 0, most = 0;

  for (int stage = 0; stage < training->pp; stage++) {
    g_autoptr (GArray) parts = tutti_training_parts (training, cluster, stage);
    double own = 0;

    for (guint i = 0; i < parts->len; i++) {
      const TuttiPart *part = &g_array_index (parts, TuttiPart, i);
      for (int phase = 0; phase < TUTTI_N_PART_PHASES; phase++)
        own += tutti_part_seconds (part, phase);
    }
    most = MAX (most, before + own * tutti_training_micro_batches (training));
    before += own;
  }
  return most;
}
