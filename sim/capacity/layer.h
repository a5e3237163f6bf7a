/* One layer of a model: a mixer, through which tokens meet, and a feed-forward part. Either may be
 * absent. Sizes are in numbers, and operations are those of one token, forwards. */
#pragma once

#include "sim/capacity/formula.h"
#include "sim/kernels/kernels.h"

#define TUTTI_MAX_WIDTH (1 << 20)
#define TUTTI_MAX_WEIGHTS 1e14
#define TUTTI_MAX_PROJECTIONS 5

/* Parameters, in whole numbers. Matrices cost operations; vectors are biases and norms. */
typedef struct {
  double matrices, vectors;
} TuttiWeights;

/* Tensor slices share out the heads. Latent attention first compresses a token, with a matrix that
 * every slice has whole, and then expands it to the heads. */
typedef struct {
  enum { TUTTI_TO_HEADS, TUTTI_FROM_HEADS, TUTTI_COMPRESSING, TUTTI_EXPANDING } kind;
  double inputs, outputs;
} TuttiProjection;

typedef struct {
  int heads; /* what tensor slices share out; 0 without a mixer */
  TuttiWeights weights;
  TuttiProjection projections[TUTTI_MAX_PROJECTIONS]; /* the large matrices among them */
  double activations;
  /* Attention. */
  int query_heads;
  double key_size, value_size;
  TuttiMask mask;
  double index_flops; /* for each earlier token */
  double kv_width;    /* a token's keys and values, compressed if they are */
  int kv_heads;       /* the most slices that they can be cut into */
  /* Recurrence. */
  double state, scan_flops;
} TuttiMixer;

typedef struct {
  TuttiWeights common; /* a dense MLP, or a router and shared experts; empty without either */
  double mlp_size;     /* of that MLP, or of the shared experts together */
  gboolean is_gated;
  int n_experts, active_experts;
  int active_groups; /* the most groups of experts that a token may go to; 0 for any */
  TuttiWeights expert;
  double expert_width, expert_size; /* what a token brings to an expert, and becomes there */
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
