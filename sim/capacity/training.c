#include "sim/capacity/training.h"

#include "base/core/arith.h"
#include "base/core/error.h"

#include <math.h>

/* A parameter's fp32 copy and Adam's two moments; and one logit. */
enum { OPTIMIZER_BYTES = 12, LOGIT_BYTES = 4 };

static gboolean
check_divides (const char *field, int degree, int64_t whole, const char *what, GError **error)
{
  return whole % degree == 0 ||
         tutti_refuse (error, "%s %d does not divide %s (%" G_GINT64_FORMAT ")", field, degree,
                       what, whole);
}

gboolean
tutti_training_check (const TuttiTraining *training, GError **error)
{
  const TuttiLanguageModel *model = training->model;

  if (training->pp > model->n_layers)
    return tutti_refuse (error, "pp %d is more than the model's %d layers", training->pp,
                         model->n_layers);
  if (model->n_experts == 0 && training->ep > 1)
    return tutti_refuse (error, "ep %d needs a model with experts, and %s has none", training->ep,
                         model->name);
  return check_divides ("tp", training->tp, model->heads, "the model's attention heads", error) &&
         check_divides ("cp", training->cp, training->length, "seq_len", error) &&
         check_divides ("dp", training->dp, training->global_batch, "global_batch", error) &&
         check_divides ("micro_batch", training->micro_batch, training->global_batch / training->dp,
                        "the sequences of one replica", error) &&
         check_divides ("ep", training->ep, model->n_experts, "the model's experts", error) &&
         check_divides ("ep", training->ep, tutti_training_stage_size (training),
                        "the devices of a stage, tp x cp x dp", error);
}

int
tutti_training_expert_tp (const TuttiTraining *training)
{
  return tutti_gcd (training->tp, tutti_training_stage_size (training) / training->ep);
}

TuttiShape
tutti_training_replicas (const TuttiTraining *training, gboolean of_experts)
{
  const int stride = of_experts ? tutti_training_expert_tp (training) * training->ep : training->tp;

  return (TuttiShape){ tutti_training_stage_size (training) / stride, stride };
}

double
tutti_training_imbalance (const TuttiTraining *training)
{
  double sum = 0;

  for (int place = 1; place <= training->ep; place++)
    sum += pow (place, -training->skew);
  return training->ep / sum;
}

static TuttiPart
layer_part (const TuttiTraining *training, const TuttiLayer *layer, double imbalance,
            double flops_a_second)
{
  const TuttiFeedForward *feed = &layer->feed;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double visits = feed->active_experts * imbalance;
  const int n_halves = (layer->mixer.heads > 0) + tutti_layer_has_feed (layer);
  /* Each half also keeps what goes into its norm and what comes out. */
  const double numbers = 2.0 * n_halves * training->model->hidden + layer->mixer.activations +
                         feed->activations + visits * feed->expert_activations;
  const double experts = feed->n_experts * tutti_weights_count (feed->expert);

  return (TuttiPart){
    layer,
    { tutti_layer_parameters (layer) / training->tp,
      experts / training->ep / tutti_training_expert_tp (training) },
    tokens * numbers * TUTTI_NUMBER_BYTES,
    { tokens * tutti_layer_mixer_flops (layer, training->length) / flops_a_second,
      tokens * tutti_layer_feed_flops (layer, visits) / flops_a_second },
  };
}

/* The last stage holds the head, but every stage gets an equal share of its work. */
static TuttiPart
head_part (const TuttiTraining *training, gboolean is_held, double flops_a_second)
{
  const TuttiLanguageModel *model = training->model;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double shared = training->pp == 1 ? model->tied : 0;
  TuttiPart part = { .seconds[1] = tokens * tutti_weights_flops (model->head) / training->pp /
                                   flops_a_second };

  if (is_held) {
    part.parameters[0] = (tutti_weights_count (model->head) - shared) / training->tp;
    part.activations = tokens * model->vocabulary * LOGIT_BYTES;
  }
  return part;
}

GArray *
tutti_training_parts (const TuttiTraining *training, const TuttiCluster *cluster, int stage)
{
  const TuttiLanguageModel *model = training->model;
  const double rate = cluster->device.flops * cluster->device.efficiency;
  const TuttiPart embedding = { .parameters[0] =
                                    tutti_weights_count (model->embedding) / training->tp };
  const double imbalance = tutti_training_imbalance (training);
  const TuttiPart head = head_part (training, stage == training->pp - 1, rate);
  GArray *parts = g_array_new (FALSE, FALSE, sizeof (TuttiPart));

  if (stage == 0)
    g_array_append_val (parts, embedding);
  for (int layer = stage * model->n_layers / training->pp;
       layer < (stage + 1) * model->n_layers / training->pp; layer++) {
    const TuttiPart part = layer_part (training, &model->layers[layer], imbalance, rate);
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
activation_bytes (const TuttiTraining *training, const GArray *parts, int n_in_flight)
{
  const double input = tutti_training_tokens (training) / training->tp * training->model->hidden *
                       TUTTI_NUMBER_BYTES;
  double kept = 0, passing = 0;

  for (const TuttiPart *part = (const TuttiPart *) parts->data;
       part < (const TuttiPart *) parts->data + parts->len; part++) {
    const gboolean is_recomputed = training->recomputes && part->activations > 0;
    kept += is_recomputed ? input : part->activations;
    passing = MAX (passing, is_recomputed ? part->activations : 0);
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
  TuttiMemory memory = {
    .weights = training->zero >= 3 ? sharded : whole,
    .gradients = training->zero >= 2 ? sharded : whole,
    .optimizer = (training->zero >= 1 ? shard : whole) / TUTTI_NUMBER_BYTES * OPTIMIZER_BYTES,
    .activations = activation_bytes (
        training, parts, MIN (training->pp - stage, tutti_training_micro_batches (training))),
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
      own += (part->seconds[0] + part->seconds[1]) *
             (training->recomputes && part->layer != NULL ? 4 : 3);
    }
    most = MAX (most, before + own * tutti_training_micro_batches (training));
    before += own;
  }
  return most;
}
