/* Tunes how gradients are fused into calls, as HCCL's set_split_strategy_by_size takes it. */
#pragma once

#include "sim/capacity/step.h"

/* Gives the step with the best fusion found, whose percentages add up to exactly 100, and the step
 * with the default. */
gboolean tutti_fusion_tune (const TuttiTraining *training, TuttiTimes *times,
                            TuttiTrainingStep *best, TuttiTrainingStep *by_default, GError **error);
