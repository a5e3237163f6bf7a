#include "sim/capacity/training.h"

#include "base/arith.h"
#include "base/error.h"

#include <math.h>

/* A parameter's fp32 copy and Adam's two moments; and one logit. */
enum { OPTIMIZER_BYTES = 12, LOGIT_BYTES = 4 };

static gboolean
check_divides (const char *option, int degree, int64_t whole, const char *what, GError **error)
{
  return whole % degree == 0 ||
         tutti_refuse (error, "%s %d does not divide %s (%" G_GINT64_FORMAT ")", option, degree,
                       what, whole);
}

gboolean
tutti_training_check (const TuttiTraining *training, GError **error)
{
  const TuttiModel *model = training->model;

  if (training->pp > model->layers)
    return tutti_refuse (error, "--pp %d is more than the model's %d layers", training->pp,
                         model->layers);
  if (model->n_experts == 0 && training->ep > 1)
    return tutti_refuse (error, "--ep %d needs a model with experts, and %s has none", training->ep,
                         model->name);
  return check_divides ("--tp", training->tp, model->heads, "the model's attention heads", error) &&
         check_divides ("--cp", training->cp, training->length, "--seq-len", error) &&
         check_divides ("--dp", training->dp, training->global_batch, "--global-batch", error) &&
         check_divides ("--micro-batch", training->micro_batch,
                        training->global_batch / training->dp, "the sequences of one replica",
                        error) &&
         check_divides ("--ep", training->ep, model->n_experts, "the model's experts", error) &&
         check_divides ("--ep", training->ep, tutti_training_stage_size (training),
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
layer_part (const TuttiTraining *training, gboolean has_experts, double flops_a_second)
{
  const TuttiModel *model = training->model;
  const TuttiWeights mlp = has_experts ? model->common : model->mlp;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double visits =
      has_experts ? model->active_experts * tutti_training_imbalance (training) : 0;
  const double inner =
      (has_experts ? model->shared_size : model->mlp_size) + visits * model->expert_size;
  /* Into and out of two norms; queries, keys, values and their result; inside the MLP; dispatched.
   */
  const double numbers =
      4.0 * model->hidden +
      (double) (model->heads + model->kv_heads) * (model->key_size + model->value_size) +
      model->mlp_matrices * inner + visits * model->hidden;
  const double experts = has_experts ? model->n_experts * tutti_weights_count (model->expert) : 0;

  return (TuttiPart){
    has_experts ? TUTTI_PART_EXPERTS : TUTTI_PART_DENSE,
    { (tutti_weights_count (model->attention) + tutti_weights_count (mlp)) / training->tp,
      experts / training->ep / tutti_training_expert_tp (training) },
    tokens * numbers * TUTTI_NUMBER_BYTES,
    { tokens *
          (tutti_weights_flops (model->attention) +
           tutti_model_attention_flops (model, training->length)) /
          flops_a_second,
      tokens * (tutti_weights_flops (mlp) + visits * tutti_weights_flops (model->expert)) /
          flops_a_second },
  };
}

/* The last stage holds the head, but every stage gets an equal share of its work. */
static TuttiPart
head_part (const TuttiTraining *training, gboolean is_held, double flops_a_second)
{
  const TuttiModel *model = training->model;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const gboolean shares_embedding = model->ties_embeddings && training->pp == 1;
  TuttiPart part = { TUTTI_PART_HEAD, .seconds[1] = tokens * tutti_weights_flops (model->head) /
                                                    training->pp / flops_a_second };

  if (is_held) {
    part.parameters[0] =
        (model->head.vectors + (shares_embedding ? 0 : model->head.matrices)) / training->tp;
    part.activations = tokens * model->vocabulary * LOGIT_BYTES;
  }
  return part;
}

GArray *
tutti_training_parts (const TuttiTraining *training, const TuttiCluster *cluster, int stage)
{
  const TuttiModel *model = training->model;
  const double rate = cluster->device.flops * cluster->device.efficiency;
  const TuttiPart embedding = { TUTTI_PART_EMBEDDING,
                                .parameters[0] =
                                    tutti_weights_count (model->embedding) / training->tp };
  const TuttiPart layers[] = { layer_part (training, FALSE, rate),
                               layer_part (training, TRUE, rate) };
  const TuttiPart head = head_part (training, stage == training->pp - 1, rate);
  GArray *parts = g_array_new (FALSE, FALSE, sizeof (TuttiPart));

  if (stage == 0)
    g_array_append_val (parts, embedding);
  for (int layer = stage * model->layers / training->pp;
       layer < (stage + 1) * model->layers / training->pp; layer++)
    g_array_append_val (parts, layers[layer >= model->dense_layers]);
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
             (training->recomputes && part->kind != TUTTI_PART_HEAD ? 4 : 3);
    }
    most = MAX (most, before + own * tutti_training_micro_batches (training));
    before += own;
  }
  return most;
}
