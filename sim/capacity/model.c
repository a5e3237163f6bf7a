#include "sim/capacity/model.h"

void
tutti_model_free (TuttiLanguageModel *model)
{
  if (model == NULL)
    return;
  g_free (model->name);
  g_free (model->layers);
  g_free (model);
}

static double
count_parameters (const TuttiLanguageModel *model, gboolean only_active)
{
  double sum =
      tutti_weights_count (model->embedding) + tutti_weights_count (model->head) - model->tied;

  for (const TuttiLayer *layer = model->layers; layer < model->layers + model->n_layers; layer++)
    sum += tutti_layer_parameters (layer) +
           tutti_weights_count (layer->feed.expert) *
               (only_active ? layer->feed.active_experts : layer->feed.n_experts);
  return sum;
}

double
tutti_model_parameters (const TuttiLanguageModel *model)
{
  return count_parameters (model, FALSE);
}

double
tutti_model_active_parameters (const TuttiLanguageModel *model)
{
  return count_parameters (model, TRUE);
}

double
tutti_model_token_flops (const TuttiLanguageModel *model, int length)
{
  double forwards = tutti_weights_flops (model->head);

  for (const TuttiLayer *layer = model->layers; layer < model->layers + model->n_layers; layer++)
    forwards += tutti_layer_mixer_flops (layer, length) +
                tutti_layer_feed_flops (layer, layer->feed.active_experts);
  return 3 * forwards;
}
