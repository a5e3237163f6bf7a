/* A decoder-only language model as a list of layers, and the arithmetic that follows from it. */
#pragma once

#include "sim/capacity/layer.h"

#include <stdint.h>

typedef struct {
  char *name;
  int n_layers;
  TuttiLayer *layers;
  int hidden, vocabulary, usual_length;
  /* The greatest common divisors of the layers' own; 0 if no layer has any. */
  int heads, n_experts;
  TuttiWeights embedding, head;
  double tied; /* those of the head's parameters that are the embedding's */
} TuttiModel;

/* Ends with NULL. */
extern const char *const tutti_model_names[];

/* @source is a preset's name, a Hugging Face config.json, or its folder. */
TuttiModel *tutti_model_load (const char *source, GError **error);
void tutti_model_free (TuttiModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiModel, tutti_model_free)

double tutti_model_parameters (const TuttiModel *model);

/* Without the experts that a token is not sent to. */
double tutti_model_active_parameters (const TuttiModel *model);

/* Forwards and backwards, through the whole model, in a causal sequence of @length. */
double tutti_model_token_flops (const TuttiModel *model, int length);
