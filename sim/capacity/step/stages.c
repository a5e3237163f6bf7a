#include "sim/capacity/step/stages.h"

#include <math.h>
#include <string.h>

static const TuttiPart *
keep_part (TuttiStages *stages, TuttiPart part)
{
  g_ptr_array_add (stages->distinct_parts, g_memdup2 (&part, sizeof part));
  return stages->distinct_parts->pdata[stages->distinct_parts->len - 1];
}

/* Padding may make equal layers differ, which costs only time. */
static gboolean
layers_match (const void *a, const void *b)
{
  return memcmp (a, b, sizeof (TuttiLayer)) == 0;
}

static void
list_parts (TuttiStages *stages)
{
  const TuttiCluster *cluster = stages->cluster;
  const TuttiTraining *training = stages->training;
  const TuttiLayer *layers = training->model->layers;

  stages->parts[0] = keep_part (stages, tutti_embedding_part (training, cluster));
  for (int i = 0; i < training->model->n_layers; i++)
    stages->parts[i + 1] =
        i > 0 && layers_match (&layers[i], &layers[i - 1])
            ? stages->parts[i]
            : keep_part (stages, tutti_layer_part (training, cluster, &layers[i]));
  stages->parts[stages->n_parts - 1] = keep_part (stages, tutti_head_part (training, cluster));
}

static double
all_seconds (const TuttiPart *part)
{
  double seconds = 0;

  for (TuttiPartPhase phase = 0; phase < TUTTI_N_PART_PHASES; phase++)
    seconds += tutti_part_seconds (part, phase);
  return seconds;
}

/* Gives each layer to the place that has least to do. A tie goes to the later one, which holds
 * fewer micro-batches. */
static void
deal_layers (int n_layers, int n_places, int stride, int *counts, double first, double last)
{
  for (; n_layers > 0; n_layers--) {
    double least = INFINITY;
    int best = 0;

    for (int i = 0; i < n_places * stride; i += stride) {
      const double load =
          counts[i] + (i == 0 ? first : 0) + (i + stride == n_places * stride ? last : 0);
      if (load <= least) {
        least = load;
        best = i;
      }
    }
    counts[best]++;
  }
}

/* Layers that divide are shared out equally, as frameworks do. Others are balanced with the ends
 * of the model: first over the stages, and then over each stage's chunks. */
static void
count_layers (const TuttiStages *stages, int *counts)
{
  const TuttiTraining *training = stages->training;
  const int n_layers = training->model->n_layers, pp = training->pp, vpp = training->vpp;
  double first = 0, last = 0, mean = 0;

  if (n_layers % (pp * vpp) != 0) {
    for (int i = 1; i <= n_layers; i++)
      mean += all_seconds (stages->parts[i]) / n_layers;
    /* The embedding's weights count for something, however quick it is. */
    first = MAX (all_seconds (stages->parts[0]) / mean, 0.01);
    last = all_seconds (stages->parts[n_layers + 1]) / mean;
  }
  if (training->n_stage_layers > 0)
    memcpy (counts, training->stage_layers, training->n_stage_layers * sizeof *counts);
  else
    deal_layers (n_layers, pp, 1, counts, first, last);
  for (int stage = 0; stage < pp && training->n_stage_layers <= pp; stage++) {
    const int n_own = counts[stage];
    counts[stage] = 0;
    deal_layers (n_own, vpp, pp, counts + stage, stage == 0 ? first : 0,
                 stage == pp - 1 ? last : 0);
  }
}

static double
bytes_of (const TuttiPart *part)
{
  return (part->parameters[0] + part->parameters[1]) * TUTTI_NUMBER_BYTES;
}

/* A segment ends at the border between parts that is nearest to its percentage. */
static void
fill_buckets (const TuttiStages *stages, TuttiChunk *chunk)
{
  const TuttiFusion *fusion = &stages->training->fusion;
  const TuttiPart *const *parts = stages->parts;
  TuttiBucket open = { .last = chunk->last };
  double total = 0, passed = 0, in_open = 0, border = fusion->percents[0];
  int segment = 0;

  chunk->buckets = g_array_new (FALSE, FALSE, sizeof (TuttiBucket));
  for (int i = chunk->first; i <= chunk->last; i++)
    total += bytes_of (parts[i]);
  for (open.first = open.last; open.first >= chunk->first; open.first--) {
    const gboolean has_more = open.first > chunk->first;

    for (int i = 0; i < 2; i++)
      open.parameters[i] += parts[open.first]->parameters[i];
    passed += bytes_of (parts[open.first]);
    in_open += bytes_of (parts[open.first]);

    const double reach =
        has_more ? 100 * (passed + bytes_of (parts[open.first - 1]) / 2) / total : INFINITY;
    const gboolean is_full = fusion->n_segments > 0
                                 ? reach >= border
                                 : in_open >= (double) stages->training->bucket_bytes;
    if (has_more && (!is_full || passed == 0))
      continue;
    g_array_append_val (chunk->buckets, open);
    open = (TuttiBucket){ open.first, .last = open.first - 1 };
    in_open = 0;
    while (border <= reach && ++segment < fusion->n_segments)
      border += fusion->percents[segment];
  }
}

TuttiStages *
tutti_stages_new (const TuttiTraining *training, const TuttiCluster *cluster)
{
  const int n_parts = training->model->n_layers + 2, n_chunks = training->pp * training->vpp;
  g_autofree int *counts = g_new0 (int, n_chunks);
  TuttiStages *stages = g_new (TuttiStages, 1);

  *stages = (TuttiStages){ training,
                           cluster,
                           tutti_training_pipeline (training),
                           n_parts,
                           g_new (const TuttiPart *, n_parts),
                           g_new (TuttiChunk, n_chunks),
                           g_ptr_array_new_with_free_func (g_free) };
  list_parts (stages);
  count_layers (stages, counts);
  for (int i = 0, first = 0; i < n_chunks; first = stages->chunks[i++].last + 1) {
    stages->chunks[i] =
        (TuttiChunk){ first, .last = first + counts[i] + (i == 0) + (i == n_chunks - 1) - 1 };
    fill_buckets (stages, &stages->chunks[i]);
  }
  return stages;
}

void
tutti_stages_free (TuttiStages *stages)
{
  for (int i = 0; i < tutti_pipeline_chunks (&stages->pipeline); i++)
    g_array_unref (stages->chunks[i].buckets);
  g_ptr_array_unref (stages->distinct_parts);
  g_free (stages->chunks);
  g_free (stages->parts);
  g_free (stages);
}

int
tutti_stages_count_layers (const TuttiStages *stages, int chunk)
{
  return MIN (stages->chunks[chunk].last, stages->n_parts - 2) -
         MAX (stages->chunks[chunk].first, 1) + 1;
}

double
tutti_stages_shard (const TuttiStages *stages, const double parameters[2])
{
  return parameters[0] / tutti_training_shards (stages->training, FALSE).size +
         parameters[1] / tutti_training_shards (stages->training, TRUE).size;
}

double
tutti_stages_updated (const TuttiStages *stages, int stage)
{
  double own[2] = { 0, 0 };

  for (int i = 0, chunk; (chunk = tutti_pipeline_held (&stages->pipeline, stage, i)) >= 0; i++)
    for (int part = stages->chunks[chunk].first; part <= stages->chunks[chunk].last; part++)
      for (int kind = 0; kind < 2; kind++)
        own[kind] += stages->parts[part]->parameters[kind];
  if (stages->training->zero == 0)
    return own[0] + own[1];
  /* DualPipe's two copies of a chunk are replicas too. */
  return tutti_stages_shard (stages, own) / (stages->pipeline.kind == TUTTI_DUALPIPE ? 2 : 1);
}
