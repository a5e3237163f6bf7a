/* One layer of a model: a mixer, through which tokens meet, and a feed-forward part. Either may be
 * absent. Sizes are in numbers, and operations are those of one token, forwards. */
#pragma once

#include "sim/capacity/formula.h"

#define TUTTI_MAX_WIDTH (1 << 20)
#define TUTTI_MAX_WEIGHTS 1e14

/* Parameters, in whole numbers. Matrices cost operations; vectors are biases and norms. */
typedef struct {
  double matrices, vectors;
} TuttiWeights;

typedef struct {
  int heads; /* what tensor slices share out; 0 without a mixer */
  TuttiWeights weights;
  double activations;
  /* Attention. A token sees the last @window tokens, or those of its chunk, or all for 0. */
  double key_flops, index_flops; /* for each token that it sees; for each earlier token */
  int window;
  gboolean is_chunked;
  double kv_width; /* a token's keys and values, compressed if they are */
  int kv_heads;    /* the most slices that they can be cut into */
  /* Recurrence. */
  double state, scan_flops;
} TuttiMixer;

typedef struct {
  TuttiWeights common; /* a dense MLP, or a router and shared experts; empty without either */
  double activations;
  int n_experts, active_experts;
  TuttiWeights expert;
  double expert_width, expert_activations; /* what a token brings to an expert, and leaves there */
} TuttiFeedForward;

typedef struct {
  TuttiMixer mixer;
  TuttiFeedForward feed;
  TuttiWeights others; /* norms, mostly */
} TuttiLayer;

/* Builds the scope's present layer. */
TuttiLayer tutti_layer_read (TuttiScope *scope);

/* For a token of a causal sequence of @length, on average. */
double tutti_layer_mixer_flops (const TuttiLayer *layer, int length);

/* For a token that goes to @n_visits experts. */
double tutti_layer_feed_flops (const TuttiLayer *layer, double n_visits);

/* Without those of routed experts. */
double tutti_layer_parameters (const TuttiLayer *layer);

static inline gboolean
tutti_layer_has_feed (const TuttiLayer *layer)
{
  return layer->feed.common.matrices > 0;
}

static inline double
tutti_weights_count (TuttiWeights weights)
{
  return weights.matrices + weights.vectors;
}

static inline double
tutti_weights_flops (TuttiWeights weights)
{
  return 2 * weights.matrices;
}
