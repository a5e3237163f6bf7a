/* What tuning is measured against: the parallel executor as HCCL would set it up. */
#pragma once

#include "cli/options/study.h"
#include "sim/predict/simulate.h"

/* Adds to the newest row its times with HCCL's default split and with the split of HCCL's port
 * formula, and the gain of @tuned_seconds over the faster. They are null where `parallel` does not
 * serve the case. */
gboolean tutti_baseline_add (TuttiTable *table, const TuttiStudy *study, const TuttiCase *tuned,
                             const TuttiSimOptions *how, double tuned_seconds, GError **error);
