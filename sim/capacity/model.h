/* A decoder-only language model as a list of layers, and the arithmetic that follows from it. */
#pragma once

#include "sim/capacity/layer.h"

#include <stdint.h>

typedef struct {
  char *name;
  int n_layers;
  TuttiLayer *layers;
  int hidden, vocabulary, default_length;
  /* The greatest common divisors of the layers' own; 0 if no layer has any. */
  int heads, n_experts;
  TuttiWeights embedding, head;
  double tied; /* those of the head's parameters that are the embedding's */
} TuttiLanguageModel;

void tutti_model_free (TuttiLanguageModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiLanguageModel, tutti_model_free)

double tutti_model_parameters (const TuttiLanguageModel *model);

/* Without the experts that a token is not sent to. */
double tutti_model_active_parameters (const TuttiLanguageModel *model);

/* Forwards and backwards, through the whole model, in a causal sequence of @length. */
double tutti_model_token_flops (const TuttiLanguageModel *model, int length);

/* @source is a preset's name, a Hugging Face config.json, or its folder. */
TuttiLanguageModel *tutti_model_load (const char *source, GError **error);
