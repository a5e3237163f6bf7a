/* Finds the forest of `--algo synth` for a job. */
#pragma once

#include "algos/job/job.h"

/* Gives @choice the forest whose estimate is the best for @job, which has its teams but needs no
 * recipes. The forests are made once for all sizes of a call. */
gboolean tutti_synthesise (const TuttiJob *job, TuttiChoice *choice, TuttiLimits limits,
                           GError **error);
