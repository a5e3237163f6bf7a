/* Tuning, for the commands that write a plan. */
#pragma once

#include "base/core/workers.h"
#include "cli/options/study.h"
#include "sim/tune/tune.h"

/* Tunes every case. With a @path it adds them to the study's plan, or a new one, and saves that.
 * Returns: (transfer full): a row for each case. */
TuttiTable *tutti_study_tune (TuttiStudy *study, const TuttiTuneOptions *options, const char *path,
                              gboolean is_deployed[TUTTI_N_DEPLOYMENTS], GError **error);
