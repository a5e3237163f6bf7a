#include "sim/capacity/parts.h"

/* A parameter's fp32 copy and Adam's two moments; and one logit. */
enum { OPTIMIZER_BYTES = 12, LOGIT_BYTES = 4 };

static double
seconds_for (const TuttiCluster *cluster, double flops)
{
  return flops / (cluster->device.flops * cluster->device.efficiency);
}

static void
set_costs (TuttiPartCost costs[TUTTI_N_PART_PHASES], double products, double attention,
           TuttiRecompute recompute)
{
  const TuttiPartCost forwards = { products + attention, products, attention, 0 };

  costs[TUTTI_FORWARDS] = forwards;
  costs[TUTTI_FOR_INPUTS] = (TuttiPartCost){ products + 2 * attention, products, 2 * attention, 0 };
  costs[TUTTI_FOR_WEIGHTS] = (TuttiPartCost){ products, products, 0, 0 };
  if (recompute == TUTTI_RECOMPUTE_FULL)
    costs[TUTTI_RECOMPUTING] = forwards;
  if (recompute == TUTTI_RECOMPUTE_SELECTIVE)
    costs[TUTTI_RECOMPUTING] = (TuttiPartCost){ attention, 0, attention, 0 };
}

TuttiPart
tutti_layer_part (const TuttiTraining *training, const TuttiCluster *cluster,
                  const TuttiLayer *layer)
{
  const TuttiFeedForward *feed = &layer->feed;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double visits = feed->active_experts * tutti_training_imbalance (training);
  const int n_halves = (layer->mixer.heads > 0) + tutti_layer_has_feed (layer);
  /* Each half also keeps what goes into its norm and what comes out. */
  const double numbers = 2.0 * n_halves * training->model->hidden + layer->mixer.activations +
                         feed->activations + visits * feed->expert_activations;
  const double experts = feed->n_experts * tutti_weights_count (feed->expert);
  const double projections = tutti_weights_flops (layer->mixer.weights);
  const double attention = tutti_layer_mixer_flops (layer, training->length) - projections;
  TuttiPart part = {
    layer,
    { tutti_layer_parameters (layer) / training->tp,
      experts / training->ep / tutti_training_expert_tp (training) },
    .activations = tokens * numbers * TUTTI_NUMBER_BYTES,
  };

  if (training->recompute == TUTTI_RECOMPUTE_FULL) {
    part.workspace = part.activations;
    part.activations = tokens * training->model->hidden * TUTTI_NUMBER_BYTES;
  }
  set_costs (part.costs[TUTTI_MIXER], seconds_for (cluster, tokens * projections),
             seconds_for (cluster, tokens * attention), training->recompute);
  set_costs (part.costs[TUTTI_FEED],
             seconds_for (cluster, tokens * tutti_layer_feed_flops (layer, visits)), 0,
             training->recompute);
  return part;
}

TuttiPart
tutti_embedding_part (const TuttiTraining *training, const TuttiCluster *cluster G_GNUC_UNUSED)
{
  return (TuttiPart){ .parameters[0] =
                          tutti_weights_count (training->model->embedding) / training->tp };
}

TuttiPart
tutti_head_part (const TuttiTraining *training, const TuttiCluster *cluster)
{
  const TuttiLanguageModel *model = training->model;
  const double tokens = tutti_training_tokens (training) / training->tp;
  const double shared = training->pp == 1 ? model->tied : 0;
  const double logits = tokens * model->vocabulary * LOGIT_BYTES;
  TuttiPart part = { .parameters[0] = (tutti_weights_count (model->head) - shared) / training->tp };

  if (training->recompute == TUTTI_RECOMPUTE_FULL) {
    part.workspace = logits;
    part.activations = tokens * model->hidden * TUTTI_NUMBER_BYTES;
  } else {
    part.activations = logits;
  }
  set_costs (part.costs[TUTTI_FEED],
             seconds_for (cluster, tokens * tutti_weights_flops (model->head)), 0,
             TUTTI_RECOMPUTE_NONE);
  return part;
}

TuttiParameterBytes
tutti_parameter_bytes (const TuttiTraining *training G_GNUC_UNUSED)
{
  return (TuttiParameterBytes){ TUTTI_NUMBER_BYTES, TUTTI_NUMBER_BYTES, OPTIMIZER_BYTES,
                                TUTTI_NUMBER_BYTES, TUTTI_NUMBER_BYTES };
}

double
tutti_optimizer_seconds (const TuttiTraining *training G_GNUC_UNUSED,
                         const TuttiCluster *cluster G_GNUC_UNUSED,
                         double n_parameters G_GNUC_UNUSED)
{
  return 0;
}
