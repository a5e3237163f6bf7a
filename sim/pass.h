/* One run of a job, folded in a given way, through a world. */
#pragma once

#include "sim/fold/folding.h"
#include "sim/world.h"

/* Returns: a task that runs @schedule, which came from @recipe, in @team. */
TuttiTask tutti_task_of (const TuttiRecipe *recipe, const TuttiTeam *team, TuttiSchedule *schedule,
                         gboolean first_call);

/* Refuses a job that is too large before it starts. */
gboolean tutti_simulate_pass (const TuttiJob *job, const TuttiFolding *folding,
                              const TuttiSimOptions *options, TuttiOutcome *outcome,
                              GError **error);
