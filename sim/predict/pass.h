/* One run of a job, folded in a given way, through a world. */
#pragma once

#include "algos/rounds/lower.h"
#include "algos/vendor/vendor.h"
#include "sim/core/world.h"
#include "sim/fold/folding.h"
#include "sim/predict/options.h"

/* Returns: a task that runs @schedule, which came from @recipe, in @team. */
TuttiSimTask tutti_sim_task_of (const TuttiRecipe *recipe, const TuttiTeam *team,
                                TuttiSchedule *schedule, gboolean first_call);

/* Refuses a job that is too large before it starts. */
gboolean tutti_simulate_pass (const TuttiJob *job, const TuttiJob *check,
                              const TuttiFolding *folding, const TuttiSimOptions *options,
                              TuttiOutcome *outcome, GError **error);

/* Returns: the task that runs the argument check @schedule beside @task. */
TuttiSimTask tutti_sim_task_argcheck (TuttiSimTask task, TuttiSchedule *schedule);

/* The vendor's library makes no argument check, be it in its own collectives or in rounds. */
static inline gboolean
tutti_simulates_argcheck (const TuttiRecipe *recipe)
{
  return recipe->algorithm != &tutti_vendor && !tutti_recipe_is_lowered (recipe);
}
