/* A training step pass by pass, without the calls between stages and replicas. That is quick enough
 * to sift thousands of layouts, and simple enough to draw. */
#pragma once

#include "sim/capacity/training.h"
#include "sim/workload/times.h"

/* Returns: seconds that the step cannot beat; infinite if a call cannot be timed. */
double tutti_step_bound (const TuttiTraining *training, TuttiTimes *times);

/* No more than that, but found without walking through the pipeline. */
double tutti_step_quick_bound (const TuttiTraining *training, TuttiTimes *times);

/* Returns: (transfer full): an array of the TuttiTimedPass of a step that follows @pipeline. */
GArray *tutti_step_timeline (const TuttiTraining *training, const TuttiPipeline *pipeline,
                             TuttiTimes *times);
