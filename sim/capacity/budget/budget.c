#include "sim/capacity/budget/budget.h"

#include <math.h>

static double
if_known (double value)
{
  return value > 0 ? value : NAN;
}

static double
per (double count, double seconds)
{
  return seconds > 0 ? count / seconds : 0;
}

double
tutti_device_second_cost (const TuttiPrices *prices)
{
  return if_known (prices->hourly / TUTTI_HOUR + per (prices->bought, prices->lifetime) +
                   prices->watts * prices->kwh / TUTTI_KWH);
}

/* A checkpoint holds one copy of the weights and of the optimizer's state. */
static TuttiRunCost
plan_checkpoints (const TuttiBudget *budget, const TuttiTrainingStep *step, double n_devices)
{
  const TuttiParameterBytes each = tutti_parameter_bytes (&step->training);
  const double bytes =
      tutti_model_parameters (step->training.model) * (each.weight + each.optimizer);
  const double writing = budget->checkpoint + per (bytes, budget->storage_rate);
  const double rate = per (n_devices, budget->device_mtbf) + per (step->nodes, budget->node_mtbf);
  TuttiRunCost run = {
    { rate > 0 ? 1 / rate : INFINITY, writing, budget->restart + writing }, bytes, NAN, .goodput = 1
  };

  if (budget->interval > 0)
    run.interval = MAX (round (budget->interval / step->seconds), 1) * step->seconds;
  else if (rate > 0)
    run.interval = tutti_best_checkpoint_interval (run.failures, step->seconds);
  if (!isnan (run.interval))
    run.goodput = tutti_goodput (run.failures, run.interval);
  return run;
}

TuttiRunCost
tutti_run_cost (const TuttiBudget *budget, const TuttiTrainingStep *step)
{
  const TuttiTraining *training = &step->training;
  const double n_devices = (double) tutti_training_stage_size (training) * training->pp;
  TuttiRunCost run = plan_checkpoints (budget, step, n_devices);
  const double a_token = step->seconds / training->global_batch / training->length / run.goodput;

  run.seconds = if_known (budget->tokens) * a_token;
  run.n_failures = run.seconds / run.failures.mtbf;
  run.joules = run.seconds * n_devices * if_known (budget->prices.watts);
  run.token_cost = a_token * n_devices * tutti_device_second_cost (&budget->prices);
  run.cost = if_known (budget->tokens) * run.token_cost;
  run.purchase = n_devices * if_known (budget->prices.bought);
  return run;
}

gboolean
tutti_run_cost_beats (const TuttiRunCost *a, const TuttiRunCost *b)
{
  return a->seconds <= b->seconds && a->cost <= b->cost &&
         (a->seconds < b->seconds || a->cost < b->cost);
}
