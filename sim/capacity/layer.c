/* The kinds of layer. Each reads only its own fields, so a family defines only what it uses. */
#include "sim/capacity/layer.h"

#include "base/core/arith.h"

#include <math.h>

enum { MAX_HEADS = 4096, MAX_EXPERTS = 4096 };

static double
size (TuttiScope *scope, const char *field)
{
  return tutti_scope_number (scope, field, 1, TUTTI_MAX_WIDTH);
}

static double
size_or_none (TuttiScope *scope, const char *field)
{
  return tutti_scope_number (scope, field, 0, TUTTI_MAX_WIDTH);
}

static double
count (TuttiScope *scope, const char *field)
{
  return tutti_scope_number (scope, field, 1, MAX_HEADS);
}

/* Returns: @amount if the flag @field is set, else 0. */
static double
with (TuttiScope *scope, const char *field, double amount)
{
  return tutti_scope_flag (scope, field) ? amount : 0;
}

static int
read_window (TuttiScope *scope)
{
  return (int) tutti_scope_number (scope, "Window", 0, G_MAXINT);
}

static TuttiMixer
no_mixer (G_GNUC_UNUSED TuttiScope *scope, G_GNUC_UNUSED double hidden)
{
  return (TuttiMixer){ 0 };
}

static TuttiMixer
attention (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "Heads"),
               kv_heads = tutti_scope_number (scope, "KvHeads", 1, heads);
  const double key = size (scope, "KeySize"), value = size (scope, "ValueSize");
  const double queries = heads * key + with (scope, "OutputGate", heads * value);
  const double kv =
      with (scope, "OwnKeys", kv_heads * key) + with (scope, "OwnValues", kv_heads * value);
  const double biases = with (scope, "QkvBias", queries + kv) + with (scope, "OutputBias", hidden);

  return (TuttiMixer){
    (int) heads,
    { hidden * (queries + kv + heads * value), biases + size_or_none (scope, "QkNorms") },
    { { TUTTI_TO_HEADS, hidden, queries + kv }, { TUTTI_FROM_HEADS, heads * value, hidden } },
    .activations = queries + kv + heads * value,
    .query_heads = (int) heads,
    .key_size = key,
    .value_size = value,
    .mask = { TRUE, tutti_scope_flag (scope, "Chunked"), read_window (scope) },
    .kv_width = kv,
    .kv_heads = (int) kv_heads,
  };
}

/* DeepSeek's: queries, keys and values each pass through a narrow waist with a norm. An indexer
 * scores all earlier tokens, and picks those that are seen. */
static TuttiMixer
latent_attention (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "Heads"), rotated = size_or_none (scope, "RotatedSize");
  const double key = tutti_scope_number (scope, "KeySize", MAX (rotated, 1), TUTTI_MAX_WIDTH);
  const double value = size (scope, "ValueSize");
  const double q_rank = size_or_none (scope, "QueryRank"), kv_rank = size (scope, "KvRank");
  const double index_heads = size_or_none (scope, "IndexHeads");
  const double index = index_heads > 0 ? size (scope, "IndexSize") : 0;
  const double queries = heads * key + index_heads * index, kv = kv_rank + rotated;
  const double biases = with (scope, "QkvBias", q_rank + kv) + with (scope, "OutputBias", hidden);

  return (TuttiMixer){
    (int) heads,
    { hidden * (q_rank + kv + index + index_heads) + (q_rank > 0 ? q_rank : hidden) * queries +
          heads * kv_rank * (key - rotated + value) + heads * value * hidden,
      q_rank + kv_rank + 2 * index + biases },
    { { TUTTI_COMPRESSING, hidden, kv },
      { TUTTI_COMPRESSING, hidden, q_rank },
      { TUTTI_EXPANDING, q_rank > 0 ? q_rank : hidden, queries },
      { TUTTI_EXPANDING, kv_rank, heads * (key - rotated + value) },
      { TUTTI_FROM_HEADS, heads * value, hidden } },
    .activations = 2 * heads * (key + value),
    .query_heads = (int) heads,
    .key_size = key,
    .value_size = value,
    .mask = { TRUE, FALSE, read_window (scope) },
    .index_flops = 2 * index_heads * index,
    .kv_width = kv + index,
    .kv_heads = 1,
  };
}

/* Projects a token to @inputs numbers, of which @channels come back. In between, it goes @n_passes
 * times through a state of @state_size numbers a channel, with a product and a sum each. */
static TuttiMixer
recurrence (double hidden, double heads, double inputs, double channels, double state_size,
            int n_passes)
{
  return (
      TuttiMixer){ (int) heads,
                   { hidden * (inputs + channels), 0 },
                   { { TUTTI_TO_HEADS, hidden, inputs }, { TUTTI_FROM_HEADS, channels, hidden } },
                   .activations = inputs + channels,
                   .state = channels * state_size,
                   .scan_flops = 2 * n_passes * channels * state_size };
}

/* Qwen's gated DeltaNet. The delta rule reads the state once more than other recurrences do. */
static TuttiMixer
delta_net (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "StateHeads"), channels = size (scope, "Channels");
  const double key = size (scope, "StateSize");
  const double convolved = 2 * count (scope, "StateGroups") * key + channels;
  TuttiMixer mixer = recurrence (hidden, heads, convolved + channels + 2 * heads, channels, key, 3);

  mixer.weights.matrices += convolved * size (scope, "Kernel");
  mixer.weights.vectors = 2 * heads + floor (channels / heads);
  return mixer;
}

/* Kimi's, whose two gates are of low rank. */
static TuttiMixer
kimi_delta (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "StateHeads"), key = size (scope, "StateSize");
  const double channels = heads * key;
  TuttiMixer mixer = recurrence (hidden, heads, 3 * channels + 2 * key + heads, channels, key, 3);

  mixer.weights.matrices += channels * (2 * key + 3 * size (scope, "Kernel"));
  mixer.weights.vectors = channels + heads + key;
  return mixer;
}

/* MiniMax's linear attention. */
static TuttiMixer
lightning (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "Heads"), key = size (scope, "KeySize");
  TuttiMixer mixer = recurrence (hidden, heads, 4 * heads * key, heads * key, key, 2);

  mixer.weights.vectors = heads * key;
  return mixer;
}

static TuttiMixer
mamba (TuttiScope *scope, double hidden)
{
  const double channels = size (scope, "Channels"), state = size (scope, "StateSize");
  TuttiMixer mixer = recurrence (hidden, channels, 2 * channels, channels, state, 2);

  mixer.weights.matrices += channels * 2 * (size (scope, "StepRank") + state);
  mixer.weights.matrices += channels * size (scope, "Kernel");
  mixer.weights.vectors = channels * (state + 2) + with (scope, "KernelBias", channels) +
                          with (scope, "StateBias", 2 * channels + hidden);
  return mixer;
}

static TuttiMixer
mamba2 (TuttiScope *scope, double hidden)
{
  const double heads = count (scope, "StateHeads"), channels = size (scope, "Channels");
  const double state = size (scope, "StateSize");
  const double convolved = channels + 2 * count (scope, "StateGroups") * state;
  const double inputs = convolved + channels + heads;
  TuttiMixer mixer = recurrence (hidden, heads, inputs, channels, state, 2);

  mixer.weights.matrices += convolved * size (scope, "Kernel");
  mixer.weights.vectors = 3 * heads + with (scope, "KernelBias", convolved) +
                          with (scope, "StateBias", inputs + hidden);
  return mixer;
}

/* Side by side, on the same input. */
static TuttiMixer
attention_and_mamba2 (TuttiScope *scope, double hidden)
{
  TuttiMixer both = attention (scope, hidden);
  const TuttiMixer second = mamba2 (scope, hidden);

  both.heads = tutti_gcd (both.heads, second.heads);
  both.weights.matrices += second.weights.matrices;
  both.weights.vectors += second.weights.vectors;
  both.projections[2] = second.projections[0];
  both.projections[3] = second.projections[1];
  both.activations += second.activations;
  both.state = second.state;
  both.scan_flops = second.scan_flops;
  return both;
}

/* A short one between two gates. Its state is the last few tokens. */
static TuttiMixer
convolution (TuttiScope *scope, double hidden)
{
  const double kernel = size (scope, "Kernel");
  TuttiMixer mixer = recurrence (hidden, hidden, 3 * hidden, hidden, kernel - 1, 0);

  mixer.weights.matrices += hidden * kernel;
  mixer.weights.vectors = with (scope, "KernelBias", 5 * hidden);
  return mixer;
}

static TuttiMixer
read_mixer (TuttiScope *scope, double hidden)
{
  static const struct {
    const char *name;
    TuttiMixer (*build) (TuttiScope *scope, double hidden);
  } kinds[] = {
    { "None", no_mixer },
    { "Attention", attention },
    { "Latent", latent_attention },
    { "Delta", delta_net },
    { "KimiDelta", kimi_delta },
    { "Lightning", lightning },
    { "Mamba", mamba },
    { "Mamba2", mamba2 },
    { "Convolution", convolution },
    { "AttentionAndMamba2", attention_and_mamba2 },
  };
  const char *names[G_N_ELEMENTS (kinds) + 1] = { NULL };

  for (size_t i = 0; i < G_N_ELEMENTS (kinds); i++)
    names[i] = kinds[i].name;
  return kinds[tutti_scope_choice (scope, "Mixer", names)].build (scope, hidden);
}

static TuttiWeights
mlp (double width, double inner, int n_matrices, gboolean is_biased)
{
  return (TuttiWeights){ n_matrices * inner * width,
                         is_biased && inner > 0 ? (n_matrices - 1) * inner + width : 0 };
}

static TuttiFeedForward
read_feed (TuttiScope *scope, double hidden)
{
  enum { NONE, DENSE, EXPERTS };
  const int kind = tutti_scope_choice (scope, "FeedForward",
                                       (const char *[]){ "None", "Dense", "Experts", NULL });
  if (kind == NONE)
    return (TuttiFeedForward){ 0 };

  const int n_matrices = tutti_scope_flag (scope, "Gated") ? 3 : 2;
  const gboolean is_biased = tutti_scope_flag (scope, "MlpBias");
  const double inner = kind == DENSE ? size (scope, "MlpSize") : size_or_none (scope, "SharedSize");
  TuttiFeedForward feed = { mlp (hidden, inner, n_matrices, is_biased), inner,
                            .is_gated = n_matrices == 3 };
  if (kind == DENSE)
    return feed;

  const double expert = size (scope, "ExpertSize"), width = size (scope, "ExpertWidth");
  feed.n_experts = (int) tutti_scope_number (scope, "Experts", 1, MAX_EXPERTS);
  feed.active_experts = (int) tutti_scope_number (scope, "ActiveExperts", 1, feed.n_experts);
  feed.active_groups = (int) tutti_scope_number (scope, "ActiveGroups", 0, MAX_EXPERTS);
  feed.expert = mlp (width, expert, n_matrices, tutti_scope_flag (scope, "ExpertBias"));
  feed.expert_width = width;
  feed.expert_size = expert;
  feed.common.matrices += hidden * feed.n_experts + with (scope, "SharedGate", hidden);
  /* Narrow experts have a projection before and after them. */
  if (width != hidden) {
    const TuttiWeights projections = mlp (hidden, width, 2, is_biased);
    feed.common.matrices += projections.matrices;
    feed.common.vectors += projections.vectors;
  }
  return feed;
}

TuttiLayer
tutti_layer_read (TuttiScope *scope)
{
  const double hidden = size (scope, "Hidden");
  TuttiLayer layer;

  layer.mixer = read_mixer (scope, hidden);
  layer.feed = read_feed (scope, hidden);
  layer.others.matrices = tutti_scope_number (scope, "LayerMatrices", 0, TUTTI_MAX_WEIGHTS);
  layer.others.vectors = tutti_scope_number (scope, "LayerVectors", 0, TUTTI_MAX_WEIGHTS);
  return layer;
}

double
tutti_layer_mixer_flops (const TuttiLayer *layer, int length)
{
  const TuttiMixer *mixer = &layer->mixer;
  const double key_flops = 2 * mixer->query_heads * (mixer->key_size + mixer->value_size);

  return tutti_weights_flops (mixer->weights) + mixer->scan_flops +
         key_flops * tutti_mask_tokens_seen (mixer->mask, length) + mixer->index_flops * length / 2;
}

double
tutti_layer_feed_flops (const TuttiLayer *layer, double n_visits)
{
  return tutti_weights_flops (layer->others) + tutti_weights_flops (layer->feed.common) +
         n_visits * tutti_weights_flops (layer->feed.expert);
}

double
tutti_layer_parameters (const TuttiLayer *layer)
{
  return tutti_weights_count (layer->mixer.weights) + tutti_weights_count (layer->feed.common) +
         tutti_weights_count (layer->others);
}
