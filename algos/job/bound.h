/* How fast a job could be at best. docs/internals/model.md has the argument. */
#pragma once

#include "algos/job/job.h"

/* Returns: seconds that no algorithm can beat if it reduces only at devices and passes data only
 * through a team's own ranks, or on a graph through any vertex. Zero if no byte has to move. */
double tutti_bound (const TuttiJob *job);
