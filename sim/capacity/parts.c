/* Layers as lists of kernels, fused as far as Megatron and its like fuse them. Unfused attention
 * stands for the recipe of its time, which also has dropout and an unfused loss. */
#include "sim/capacity/parts.h"

#include "sim/capacity/cache.h"

/* A parameter's fp32 copy and Adam's two moments; and one probability of the loss. */
enum { OPTIMIZER_BYTES = 12, LOGIT_BYTES = 4 };
/* Clearing a gradient, its norm and its clipping; Adam's reading and writing; the new weight. */
enum { UPDATE_BYTES = 12 + 2 * OPTIMIZER_BYTES + 4, UPDATE_KERNELS = 200 };
/* Saving and restoring the random state and the graph costs the host as much as these would. */
enum { CHECKPOINT_KERNELS = 4 };

static const TuttiElementwise norm = { 4, 8, 1, 2 }, residual = { 6, 6, 1, 1 };
static const TuttiElementwise dropout = { 1, 5, 0, 1 }, bias = { 0, 2, 0, 1 };
/* With the copies that part queries, keys and values, and join their gradients. */
static const TuttiElementwise rotation = { 4, 8, 2, 3 };
static const TuttiElementwise activation = { 4, 6, 1, 1 }, gated_activation = { 6, 10, 1, 1 };
/* Convolutions, gates and norms, for each number of a recurrence's projections. */
static const TuttiElementwise gating = { 8, 14, 4, 6 };
/* For each further context slice, attention's output is rescaled and added, as are gradients. */
static const TuttiElementwise merging = { 6, 12, 3, 4 };
/* For each score of the router: softmax, top-k, counts and the balancing loss, in fp32. */
static const TuttiElementwise routing = { 40, 24, 20, 10 };
/* Into the order of the experts, and back. */
static const TuttiElementwise permutation = { 8, 8, 4, 4 };
static const TuttiElementwise lookup = { 4, 4, 4, 4 }, table_gradient = { 0, 8, 0, 2 };
static const TuttiElementwise fused_loss = { 12, 8, 8, 4 }, unfused_loss = { 38, 14, 20, 8 };

static gboolean
is_unfused (const TuttiKernelList *list)
{
  return list->training->attention == TUTTI_UNFUSED_ATTENTION;
}

/* Fused attention keeps no scores, so beside it selective recomputation takes on what else is cheap
 * to repeat: norms, activations and the expansion of latent heads. */
static unsigned
if_cheap (const TuttiKernelList *list)
{
  return is_unfused (list) ? 0 : TUTTI_IS_SELECTED;
}

/* Of a number that is kept only as the input of a product. */
static double
operand_bytes (const TuttiKernelList *list)
{
  return list->training->precision == TUTTI_TRAIN_FP8 ? 1 : TUTTI_NUMBER_BYTES;
}

/* The norm before a half, and the sum after it. */
static void
add_frame (TuttiKernelList *list)
{
  const double numbers = list->own_tokens * list->training->model->hidden;

  tutti_list_elementwise (list, norm, numbers, if_cheap (list));
  tutti_list_elementwise (list, residual, numbers, 0);
  tutti_list_keep (list, numbers * TUTTI_NUMBER_BYTES, 0);
  tutti_list_keep (list, numbers * operand_bytes (list), if_cheap (list));
  if (is_unfused (list)) {
    tutti_list_elementwise (list, dropout, numbers, 0);
    tutti_list_keep (list, numbers, 0);
  }
  if (list->training->recompute == TUTTI_RECOMPUTE_FULL)
    tutti_list_add (list, TUTTI_FORWARDS, 0, CHECKPOINT_KERNELS, 0);
}

/* The small matrices that have no shape of their own in the layer, taken as one. */
static void
add_other_weights (TuttiKernelList *list, double n_weights)
{
  const double hidden = list->training->model->hidden;

  tutti_list_product (list, 1, list->tokens / list->training->tp, hidden, n_weights / hidden,
                      TUTTI_STAYS_16_BIT);
}

static void
add_projections (TuttiKernelList *list, const TuttiMixer *mixer)
{
  const int tp = list->training->tp;
  double rest = mixer->weights.matrices;

  for (const TuttiProjection *each = mixer->projections;
       each < mixer->projections + TUTTI_MAX_PROJECTIONS; each++) {
    const unsigned flags =
        TUTTI_IS_PROJECTION | (each->kind == TUTTI_EXPANDING ? if_cheap (list) : 0);

    if (each->kind == TUTTI_FROM_HEADS)
      tutti_list_product (list, 1, list->tokens, each->inputs / tp, each->outputs, flags);
    else if (each->kind != TUTTI_COMPRESSING)
      tutti_list_product (list, 1, list->tokens, each->inputs, each->outputs / tp, flags);
    else {
      tutti_list_product (list, 1, list->own_tokens, each->inputs, each->outputs, 0);
      tutti_list_elementwise (list, norm, list->own_tokens * each->outputs, 0);
      tutti_list_keep (list, 2 * list->own_tokens * each->outputs * TUTTI_NUMBER_BYTES, 0);
    }
    rest -= each->inputs * each->outputs;
  }
  add_other_weights (list, rest);
}

static void
add_attention (TuttiKernelList *list, const TuttiMixer *mixer)
{
  /* A probability, its dropout's mask, and what the dropout leaves. */
  enum { SCORE_BYTES = 5 };
  const TuttiTraining *training = list->training;
  const gboolean is_portable = training->has_native_kernels && !is_unfused (list);
  const unsigned flags = TUTTI_IS_INDEPENDENT | (is_portable ? 0 : TUTTI_IS_SELECTED);
  const double speed = is_portable ? list->model.costs->native.attention : 1;
  const double heads = (double) mixer->query_heads / training->tp;
  const int n_pieces = is_unfused (list) ? 1 : training->cp;
  /* A context slice meets the keys of each slice in a kernel of its own. */
  const TuttiAttentionShape shape = {
    training->micro_batch, heads,           list->tokens / training->micro_batch,
    training->length,      mixer->key_size, mixer->value_size,
    mixer->mask,
  };
  const TuttiAttentionSeconds seconds = is_unfused (list)
                                            ? tutti_unfused_attention_seconds (&list->model, shape)
                                            : tutti_fused_attention_seconds (&list->model, shape);

  tutti_list_add (list, TUTTI_FORWARDS, seconds.forwards / speed,
                  is_unfused (list) ? TUTTI_UNFUSED_FORWARD_KERNELS : 2 * n_pieces, flags);
  tutti_list_add (list, TUTTI_FOR_INPUTS, seconds.backwards / speed,
                  is_unfused (list) ? TUTTI_UNFUSED_BACKWARD_KERNELS : 3 * n_pieces, flags);
  if (is_unfused (list)) {
    const double scores = list->tokens * heads * training->length;
    tutti_list_keep (list, scores * SCORE_BYTES, flags);
    list->widest = MAX (list->widest, scores * TUTTI_NUMBER_BYTES);
  }

  const TuttiElementwise all_merging = { merging.forwards, merging.backwards,
                                         merging.n_forwards * (n_pieces - 1),
                                         merging.n_backwards * (n_pieces - 1) };
  tutti_list_elementwise (list, all_merging,
                          (n_pieces - 1) * list->tokens * heads * mixer->value_size, 0);
}

/* A scan or an indexer: operations that run as matrix products, twice as many backwards. */
static void
add_operations (TuttiKernelList *list, double flops)
{
  const double seconds = flops / MIN (list->model.flops, list->model.attention_flops);

  if (flops == 0)
    return;
  tutti_list_add (list, TUTTI_FORWARDS, seconds, 2, TUTTI_IS_INDEPENDENT);
  tutti_list_add (list, TUTTI_FOR_INPUTS, 2 * seconds, 4, TUTTI_IS_INDEPENDENT);
}

static void
add_mixer (TuttiKernelList *list, const TuttiMixer *mixer)
{
  const double tokens = list->tokens / list->training->tp;
  const double numbers = tokens * mixer->activations;
  const double outputs = tokens * mixer->query_heads * mixer->value_size;
  const gboolean is_latent = mixer->projections[0].kind == TUTTI_COMPRESSING;

  add_frame (list);
  add_projections (list, mixer);
  if (list->training->serving.context > 0)
    tutti_list_cache (list, mixer);
  else if (mixer->query_heads > 0)
    add_attention (list, mixer);
  add_operations (list,
                  tokens * (mixer->scan_flops + mixer->index_flops * list->training->length / 2));
  tutti_list_elementwise (list, mixer->state > 0 ? gating : rotation, numbers - outputs, 0);
  tutti_list_keep (list, (numbers - outputs) * TUTTI_NUMBER_BYTES, is_latent ? if_cheap (list) : 0);
  tutti_list_keep (list, outputs * TUTTI_NUMBER_BYTES, 0);
}

/* @count MLPs of @inner numbers, for @rows tokens each. */
static void
add_mlp (TuttiKernelList *list, const TuttiFeedForward *feed, double count, double rows,
         double width, double inner, unsigned flags)
{
  const int n_inputs = feed->is_gated ? 2 : 1;
  const double numbers = count * rows * inner;

  tutti_list_product (list, count, rows, width, n_inputs * inner, flags);
  tutti_list_elementwise (list, feed->is_gated ? gated_activation : activation, numbers,
                          if_cheap (list));
  tutti_list_product (list, count, rows, inner, width, flags);
  if (feed->common.vectors > 0)
    tutti_list_elementwise (list, bias, numbers + count * rows * width, 0);
  tutti_list_keep (list, n_inputs * numbers * TUTTI_NUMBER_BYTES / 2, 0);
  tutti_list_keep (list, n_inputs * numbers * TUTTI_NUMBER_BYTES / 2,
                   list->training->has_native_kernels ? TUTTI_IS_SELECTED : 0);
  tutti_list_keep (list, numbers * operand_bytes (list), if_cheap (list));
}

/* A few tokens reach only some of a device's @n_own experts, and the others' weights are not read.
 * Returns: how many on the busiest device, which the rest wait for. */
static double
count_touched (const TuttiTraining *training, const TuttiFeedForward *feed, int n_own,
               double tokens)
{
  const double chance = 1 - pow (1 - (double) feed->active_experts / feed->n_experts, tokens);
  const double above_mean = sqrt (2 * log (training->ep) * n_own * chance * (1 - chance));

  return CLAMP (n_own * chance + above_mean, 1, MIN (n_own, tokens * feed->active_experts));
}

/* Tokens are sorted once for their devices, and once more there for their experts. */
static void
add_experts (TuttiKernelList *list, const TuttiFeedForward *feed)
{
  const TuttiTraining *training = list->training;
  const int slices = tutti_training_expert_tp (training), n_own = feed->n_experts / training->ep;
  const double tokens = list->tokens / training->tp, sent = tokens * feed->active_experts;
  const double received = sent * tutti_training_imbalance (training) * slices;
  const double touched = training->serving.is_on
                             ? count_touched (training, feed, n_own, tokens * slices * training->ep)
                             : n_own;

  tutti_list_elementwise (list, routing, tokens * feed->n_experts, 0);
  tutti_list_elementwise (list, permutation, sent * feed->expert_width, 0);
  if (n_own > 1 && training->ep * slices > 1)
    tutti_list_elementwise (list, permutation, received * feed->expert_width, 0);
  add_mlp (list, feed, touched, received / touched, feed->expert_width, feed->expert_size / slices,
           0);
  tutti_list_keep (list, received * feed->expert_width * operand_bytes (list), 0);
  if (training->serving.is_on)
    return;

  /* The host must read each expert's count of tokens, so it cannot work ahead: the device waits
   * while it issues the expert's two products, and their casts. */
  const int n_products = 2 * n_own,
            n_casts = training->precision == TUTTI_TRAIN_FP8 ? n_products : 0;
  for (TuttiPartPhase phase = 0; phase <= TUTTI_FOR_WEIGHTS; phase++) {
    const int n_kernels = n_products + (phase == TUTTI_FOR_WEIGHTS ? 0 : n_casts);
    tutti_list_add (list, phase, tutti_issue_seconds (&list->model, n_kernels), n_kernels, 0);
  }
}

static void
add_feed (TuttiKernelList *list, const TuttiFeedForward *feed)
{
  const double hidden = list->training->model->hidden;

  add_frame (list);
  add_mlp (list, feed, 1, list->tokens, hidden, feed->mlp_size / list->training->tp,
           feed->n_experts > 0 ? TUTTI_IS_INDEPENDENT : TUTTI_IS_PROJECTION);
  add_other_weights (list,
                     feed->common.matrices - (feed->is_gated ? 3 : 2) * hidden * feed->mlp_size);
  if (feed->n_experts > 0)
    add_experts (list, feed);
}

TuttiPart
tutti_layer_part (const TuttiTraining *training, const TuttiCluster *cluster,
                  const TuttiLayer *layer)
{
  const double experts = layer->feed.n_experts * tutti_weights_count (layer->feed.expert);
  TuttiPart part = { layer, .parameters = { tutti_layer_parameters (layer) / training->tp,
                                            experts / training->ep /
                                                tutti_training_expert_tp (training) } };
  TuttiKernelList list = tutti_kernel_list (training, cluster, part.costs[TUTTI_MIXER]);

  if (layer->mixer.heads > 0)
    add_mixer (&list, &layer->mixer);
  add_other_weights (&list, layer->others.matrices);
  list.costs = part.costs[TUTTI_FEED];
  if (tutti_layer_has_feed (layer))
    add_feed (&list, &layer->feed);

  part.activations = training->recompute == TUTTI_RECOMPUTE_FULL
                         ? list.own_tokens * training->model->hidden * TUTTI_NUMBER_BYTES
                         : list.kept;
  part.workspace = list.dropped + list.widest;
  return part;
}

/* The ends of a model are never recomputed. */
static TuttiPart
without_recomputing (TuttiPart part)
{
  part.costs[TUTTI_FEED][TUTTI_RECOMPUTING] = (TuttiPartCost){ 0 };
  return part;
}

TuttiPart
tutti_embedding_part (const TuttiTraining *training, const TuttiCluster *cluster)
{
  TuttiPart part = { .parameters[0] =
                         tutti_weights_count (training->model->embedding) / training->tp };
  TuttiKernelList list = tutti_kernel_list (training, cluster, part.costs[TUTTI_FEED]);

  tutti_list_elementwise (&list, lookup, list.tokens * training->model->hidden, 0);
  tutti_list_elementwise (&list, table_gradient, part.parameters[0], 0);
  return without_recomputing (part);
}

/* A server needs the logits of a sequence's last token only. */
static double
count_scored (const TuttiTraining *training)
{
  return training->serving.is_on ? training->micro_batch : tutti_training_tokens (training);
}

static double
count_logits (const TuttiTraining *training)
{
  return count_scored (training) * training->model->vocabulary / training->tp;
}

TuttiPart
tutti_head_part (const TuttiTraining *training, const TuttiCluster *cluster)
{
  const TuttiLanguageModel *model = training->model;
  const double shared = training->pp == 1 ? model->tied : 0;
  TuttiPart part = { .parameters[0] = (tutti_weights_count (model->head) - shared) / training->tp };
  TuttiKernelList list = tutti_kernel_list (training, cluster, part.costs[TUTTI_FEED]);
  const double logits = count_logits (training);

  tutti_list_elementwise (&list, norm, list.own_tokens * model->hidden, 0);
  tutti_list_product (&list, 1, count_scored (training), model->hidden,
                      model->head.matrices / model->hidden / training->tp,
                      TUTTI_IS_PROJECTION | TUTTI_STAYS_16_BIT);
  tutti_list_elementwise (&list, is_unfused (&list) ? unfused_loss : fused_loss, logits,
                          TUTTI_STAYS_FUSED);
  part.activations = logits * (training->has_native_kernels ? TUTTI_NUMBER_BYTES : LOGIT_BYTES);
  part.workspace = logits * TUTTI_NUMBER_BYTES;
  return without_recomputing (part);
}

/* PyTorch's loss copies the logits, twice in fp32. The allocator keeps such blocks, but
 * only while there is room, and a job that has none fuses its loss. */
double
tutti_reserved_bytes (const TuttiTraining *training, const TuttiCluster *cluster, double needed)
{
  const double fixed = cluster->device.reserved_memory;
  const double room = floor (cluster->device.memory - needed - fixed) - 1;
  const double cached = training->has_native_kernels
                            ? (2 * LOGIT_BYTES + TUTTI_NUMBER_BYTES) * count_logits (training)
                            : 0;

  return fixed + (cluster->device.memory > 0 ? CLAMP (room, 0, cached) : cached);
}

/* Between a pipeline's micro-batches, PyTorch's FSDP adds up gradients in fp32. */
TuttiParameterBytes
tutti_parameter_bytes (const TuttiTraining *training)
{
  const double gradient = training->has_native_kernels && training->pp > 1 ? 4 : TUTTI_NUMBER_BYTES;

  return (TuttiParameterBytes){ TUTTI_NUMBER_BYTES, gradient, OPTIMIZER_BYTES, TUTTI_NUMBER_BYTES,
                                TUTTI_NUMBER_BYTES };
}

/* The host waits for the gradients' norm, so here it cannot work ahead. */
double
tutti_optimizer_seconds (const TuttiTraining *training G_GNUC_UNUSED, const TuttiCluster *cluster,
                         double n_parameters)
{
  const TuttiKernelModel model = tutti_kernel_model (cluster, TUTTI_SUSTAINED);

  return tutti_elementwise_seconds (&model, n_parameters * UPDATE_BYTES) +
         tutti_issue_seconds (&model, UPDATE_KERNELS);
}
