/* The shape of a decoder-only transformer, and the arithmetic that follows from it. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Parameters, in whole numbers. Matrices cost operations; vectors are biases and norms. */
typedef struct {
  double matrices, vectors;
} TuttiWeights;

typedef struct {
  char *name;
  gboolean is_guessed; /* its type is unknown, and was taken for Llama's */
  int layers, hidden, heads, kv_heads, vocabulary;
  int key_size, value_size; /* of one head */
  int kv_width;             /* what a token's keys and values take, compressed if they are */
  gboolean has_latent_kv;
  int mlp_size, mlp_matrices; /* 3 with a gate, else 2 */
  int n_experts, active_experts, expert_size, shared_size;
  int dense_layers; /* they come first; the others have experts */
  gboolean ties_embeddings;
  int usual_length;
  /* Attention includes the layer's norms, and @common is a router and any shared experts. */
  TuttiWeights attention, mlp, expert, common, embedding, head;
} TuttiModel;

/* Ends with NULL. */
extern const char *const tutti_model_names[];

/* @source is a preset's name, a Hugging Face config.json, or its folder. */
TuttiModel *tutti_model_load (const char *source, GError **error);
void tutti_model_free (TuttiModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiModel, tutti_model_free)

/* With @n_experts of each layer's: all of them, or those that one token uses. */
double tutti_model_parameters (const TuttiModel *model, int n_experts);

/* Operations for one token, forwards, in a causal sequence of @length. */
double tutti_model_attention_flops (const TuttiModel *model, int length);

/* Forwards and backwards, through the whole model. */
double tutti_model_token_flops (const TuttiModel *model, int length);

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
