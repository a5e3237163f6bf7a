/* Fits a device to one measured training step. */
#pragma once

#include "sim/capacity/step/step.h"

/* Changes the device in @description, which is that of the cluster of @setup at any size, so that
 * @training takes @seconds, or comes as near as a device can. @unfitted is what it took before. */
gboolean tutti_step_fit (const TuttiTraining *training, const TuttiSetup *setup, double seconds,
                         cJSON *description, double *unfitted, GError **error);

/* Whether @cluster comes from such a description. */
gboolean tutti_step_was_fitted (const TuttiCluster *cluster);
