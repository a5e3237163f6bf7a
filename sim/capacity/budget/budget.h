/* The time, energy and money that a whole training run takes. docs/reference/cost.md has the
 * formulas. */
#pragma once

#include "sim/capacity/budget/goodput.h"
#include "sim/capacity/step/step.h"

#define TUTTI_HOUR 3600.0
#define TUTTI_DAY (24 * TUTTI_HOUR)
#define TUTTI_YEAR (365.25 * TUTTI_DAY)
#define TUTTI_KWH (1000 * TUTTI_HOUR)

/* For one device, in any one currency. What is not known is 0. */
typedef struct {
  double hourly;
  double bought, lifetime; /* written off evenly over so many seconds */
  double watts, kwh;       /* the latter is the price of one */
} TuttiPrices;

/* Returns: what a second of one device costs, with its energy; NAN if nothing has a price. */
double tutti_device_second_cost (const TuttiPrices *prices);

/* Times are seconds. What is not known is 0. */
typedef struct {
  double tokens;
  TuttiPrices prices;
  double device_mtbf, node_mtbf;
  double storage_rate, checkpoint; /* one of them gives the time to write or read a checkpoint */
  double restart;                  /* without that reading */
  double interval;                 /* between checkpoints; 0 for the best */
} TuttiBudget;

/* What does not follow from the budget is NAN. */
typedef struct {
  TuttiFailures failures;
  double checkpoint_bytes, interval, goodput;
  double seconds, n_failures, joules, cost, token_cost, purchase;
} TuttiRunCost;

TuttiRunCost tutti_run_cost (const TuttiBudget *budget, const TuttiTrainingStep *step);

/* Returns: whether @a is as quick and as cheap as @b, and better in one. */
gboolean tutti_run_cost_beats (const TuttiRunCost *a, const TuttiRunCost *b);
