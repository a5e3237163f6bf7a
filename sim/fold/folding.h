/* Decides how to fold a job. Exact folds are always taken, and approximations one by one, the most
 * accurate first, until the simulation is affordable. */
#pragma once

#include "sim/fold/map.h"
#include "sim/predict/simulate.h"

typedef struct {
  TuttiFoldMap map;
  TuttiReducedForm reduced;
  gboolean is_reduced;  /* else the real schedules are simulated */
  uint64_t loops_apart; /* if loops are skipped: how many more a second run should skip */
  unsigned approximations;
} TuttiFolding;

TuttiFolding tutti_folding_none (const TuttiJob *job);

/* The budgets are those of TuttiSimOptions. */
TuttiFolding tutti_folding_choose (const TuttiJob *job, double budget, double fabric_budget);

/* Returns: (transfer full): the schedule of @device. It borrows both. */
TuttiSchedule *tutti_folding_schedule (const TuttiFolding *folding, const TuttiJob *job,
                                       int device);
