/* How a job is folded. Exact folds are always taken, and approximations one by one, the most
 * accurate first, until the simulation is affordable. */
#pragma once

#include "algos/job/job.h"
#include "sim/fold/map.h"

/* The ways in which a prediction may differ from that of a full simulation. */
typedef enum {
  TUTTI_MEAN_SLICES = 1 << 0,
  TUTTI_REPEATED_LOOPS = 1 << 1,
  TUTTI_MERGED_STEPS = 1 << 2,
  TUTTI_THIN_TREE = 1 << 3,
  TUTTI_MEAN_FABRIC = 1 << 4,
  TUTTI_LATE_RATES = 1 << 5, /* slack */
  TUTTI_SAMPLED_SWITCH = 1 << 6,
  TUTTI_STREAMED_LOOPS = 1 << 7,
} TuttiApproximation;

/* Returns: (transfer full): such as "mean slices, repeated loops"; NULL for none. */
char *tutti_approximations_describe (unsigned approximations);

typedef struct {
  TuttiFoldMap map;
  TuttiReducedForm reduced;
  gboolean is_reduced;  /* else the real schedules are simulated */
  uint64_t loops_apart; /* if loops are skipped: how many more a second run should skip */
  unsigned approximations;
} TuttiFolding;

/* The recipe's symmetry, in which `can_even` is set wherever that holds. */
TuttiSymmetry tutti_folding_symmetry (const TuttiRecipe *recipe, const TuttiCall *call);

TuttiFolding tutti_folding_none (const TuttiJob *job);

/* The budgets are those of TuttiSimOptions. */
TuttiFolding tutti_folding_choose (const TuttiJob *job, double budget, double rough_budget);

/* The same for a run that is watched, which must span the whole call. Within @budget it is not
 * folded at all. */
TuttiFolding tutti_folding_choose_watched (const TuttiJob *job, double budget, double rough_budget);

/* Returns: (transfer full): the schedule of @device. It borrows both. */
TuttiSchedule *tutti_folding_schedule (const TuttiFolding *folding, const TuttiJob *job,
                                       int device);

/* If @job runs in rounds, replaces @schedules, those of the stand-ins of @map, by their lowered
 * forms. After a failure they are NULL. */
gboolean tutti_folding_lower (const TuttiFolding *folding, const TuttiFoldMap *map,
                              const TuttiJob *job, TuttiSchedule **schedules, GError **error);
