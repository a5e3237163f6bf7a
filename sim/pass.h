/* One run of a job, folded in a given way, through a world. */
#pragma once

#include "sim/fold/folding.h"
#include "sim/world.h"

/* Refuses a job that is too large before it starts. */
gboolean tutti_simulate_pass (const TuttiJob *job, const TuttiFolding *folding,
                              const TuttiSimOptions *options, TuttiOutcome *outcome,
                              GError **error);
