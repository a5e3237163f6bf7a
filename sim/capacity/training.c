#include "sim/capacity/training.h"

#include "base/core/arith.h"
#include "base/core/error.h"

#include <math.h>

const char *const tutti_precision_names[] = { "bf16", "fp16", "fp8", NULL };
const char *const tutti_recompute_names[] = { "none", "selective", "full", NULL };
const char *const tutti_attention_names[] = { "flash", "unfused", NULL };
const char *const tutti_pipeline_names[] = { "1f1b", "gpipe", "zero-bubble", "dualpipe", NULL };

static gboolean
check_divides (const char *field, int degree, int64_t whole, const char *what, GError **error)
{
  return whole % degree == 0 ||
         tutti_refuse (error, "%s %d does not divide %s (%" G_GINT64_FORMAT ")", field, degree,
                       what, whole);
}

gboolean
tutti_training_check (const TuttiTraining *training, GError **error)
{
  const TuttiLanguageModel *model = training->model;

  if (training->pp > model->n_layers)
    return tutti_refuse (error, "pp %d is more than the model's %d layers", training->pp,
                         model->n_layers);
  if (model->n_experts == 0 && training->ep > 1)
    return tutti_refuse (error, "ep %d needs a model with experts, and %s has none", training->ep,
                         model->name);
  return check_divides ("tp", training->tp, model->heads, "the model's attention heads", error) &&
         check_divides ("cp", training->cp, training->length, "seq_len", error) &&
         check_divides ("dp", training->dp, training->global_batch, "global_batch", error) &&
         check_divides ("micro_batch", training->micro_batch, training->global_batch / training->dp,
                        "the sequences of one replica", error) &&
         check_divides ("ep", training->ep, model->n_experts, "the model's experts", error) &&
         check_divides ("ep", training->ep, tutti_training_stage_size (training),
                        "the devices of a stage, tp x cp x dp", error);
}

int
tutti_training_expert_tp (const TuttiTraining *training)
{
  return tutti_gcd (training->tp, tutti_training_stage_size (training) / training->ep);
}

TuttiShape
tutti_training_replicas (const TuttiTraining *training, gboolean of_experts)
{
  const int stride = of_experts ? tutti_training_expert_tp (training) * training->ep : training->tp;

  return (TuttiShape){ tutti_training_stage_size (training) / stride, stride };
}

double
tutti_training_imbalance (const TuttiTraining *training)
{
  double sum = 0;

  for (int place = 1; place <= training->ep; place++)
    sum += pow (place, -training->skew);
  return training->ep / sum;
}
