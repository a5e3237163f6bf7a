/* A second opinion on tutti_simulate(): the same schedules, played by actors on SimGrid's own
 * engine. docs/reference/simgrid.md says what the two have in common. */
#pragma once

#include "algos/job/job.h"
#include "sim/reference/models.h"

/* Gives the time of the slowest rank. It forks, so SimGrid can neither abort the caller nor leave
 * state in it. Call it before any tutti_simulate(), which may take the one engine that a process
 * and its forks can have. */
gboolean tutti_simulate_reference (const TuttiJob *job, TuttiNetworkModel model,
                                   gboolean first_call, double *seconds, GError **error);
