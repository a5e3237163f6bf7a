#include "sim/capacity/training.h"

#include "base/core/arith.h"
#include "base/core/error.h"

#include <math.h>

const char *const tutti_precision_names[] = { "bf16", "fp16", "fp8", NULL };
const char *const tutti_recompute_names[] = { "none", "selective", "full", NULL };
const char *const tutti_attention_names[] = { "flash", "unfused", NULL };
const char *const tutti_role_names[] = { "tp", "cp", "ep", "dp", "edp", "pp", NULL };

static gboolean
check_divides (const char *field, int degree, int64_t whole, const char *what, GError **error)
{
  return whole % degree == 0 ||
         tutti_refuse (error, "%s %d does not divide %s (%" G_GINT64_FORMAT ")", field, degree,
                       what, whole);
}

/* The embedding and the head may have a chunk to themselves, and some chunks of the last round may
 * be empty. */
static gboolean
check_stages (const TuttiTraining *training, GError **error)
{
  const int n_layers = training->model->n_layers, pp = training->pp, vpp = training->vpp;
  int64_t n_named = 0;

  if (pp > n_layers + 2)
    return tutti_refuse (error, "pp %d is more than the model's %d layers and two ends", pp,
                         n_layers);
  if ((int64_t) pp * (vpp - 1) >= n_layers + 2)
    return tutti_refuse (error,
                         "vpp %d is too many chunks for %d layers on %d stages; the most is %d",
                         vpp, n_layers, pp, (n_layers + 1) / pp + 1);
  if (training->n_stage_layers == 0)
    return TRUE;
  if (training->n_stage_layers != pp && training->n_stage_layers != pp * vpp)
    return tutti_refuse (error, "stage_layers has %d numbers, for %d stages and %d chunks",
                         training->n_stage_layers, pp, pp * vpp);
  for (int i = 0; i < training->n_stage_layers; i++)
    n_named += training->stage_layers[i];
  return n_named == n_layers ||
         tutti_refuse (error,
                       "stage_layers add up to %" G_GINT64_FORMAT ", and the model has %d layers",
                       n_named, n_layers);
}

static gboolean
check_experts (const TuttiTraining *training, GError **error)
{
  const TuttiLanguageModel *model = training->model;
  const int stage_size = tutti_training_stage_size (training);

  if (model->n_experts == 0 && (training->ep > 1 || training->expert_tp > 1))
    return tutti_refuse (error, "%s %d needs a model with experts, and %s has none",
                         training->ep > 1 ? "ep" : "etp",
                         training->ep > 1 ? training->ep : training->expert_tp, model->name);
  return check_divides ("ep", training->ep, model->n_experts, "the model's experts", error) &&
         check_divides ("ep", training->ep, stage_size, "the devices of a stage, tp x cp x dp",
                        error) &&
         check_divides ("etp", tutti_training_expert_tp (training), stage_size / training->ep,
                        "the devices of a stage over ep", error);
}

gboolean
tutti_training_check (const TuttiTraining *training, GError **error)
{
  const TuttiLanguageModel *model = training->model;
  const TuttiPipeline pipeline = tutti_training_pipeline (training);

  if (training->shards > 1 && training->zero == 0)
    return tutti_refuse (error, "shards %d needs a zero stage above 0", training->shards);
  return check_stages (training, error) &&
         check_divides ("tp", training->tp, model->heads, "the model's attention heads", error) &&
         check_divides ("cp", training->cp, training->length, "seq_len", error) &&
         check_divides ("dp", training->dp, training->global_batch, "global_batch", error) &&
         check_divides ("micro_batch", training->micro_batch, training->global_batch / training->dp,
                        "the sequences of one replica", error) &&
         check_divides ("shards", MAX (training->shards, 1), (int64_t) training->cp * training->dp,
                        "the replicas, cp x dp", error) &&
         check_experts (training, error) && tutti_pipeline_check (&pipeline, error);
}

int
tutti_training_expert_tp (const TuttiTraining *training)
{
  return training->expert_tp > 0 ? training->expert_tp
                                 : training->tp / tutti_gcd (training->tp, training->ep);
}

TuttiShape
tutti_training_replicas (const TuttiTraining *training, gboolean of_experts)
{
  const int stride = of_experts ? tutti_training_expert_tp (training) * training->ep : training->tp;

  return (TuttiShape){ tutti_training_stage_size (training) / stride, stride };
}

TuttiShape
tutti_training_shards (const TuttiTraining *training, gboolean of_experts)
{
  TuttiShape shape = tutti_training_replicas (training, of_experts);

  if (training->zero == 0)
    shape.size = 1;
  else if (training->shards > 0)
    shape.size = tutti_gcd (shape.size, training->shards);
  return shape;
}

TuttiShape
tutti_role_shape (const TuttiTraining *training, TuttiRole role)
{
  switch (role) {
  case TUTTI_TP:
    return (TuttiShape){ training->tp, 1 };
  case TUTTI_CP:
    return (TuttiShape){ training->cp, training->tp };
  case TUTTI_EP:
    return (TuttiShape){ training->ep, tutti_training_expert_tp (training) };
  case TUTTI_PP:
    return (TuttiShape){ training->pp, tutti_training_stage_size (training) };
  default:
    return tutti_training_replicas (training, role == TUTTI_EDP);
  }
}

double
tutti_training_imbalance (const TuttiTraining *training)
{
  double sum = 0;

  for (int place = 1; place <= training->ep; place++)
    sum += pow (place, -training->skew);
  return training->ep / sum;
}
