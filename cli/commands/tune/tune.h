/* Tuning, for the commands that write a plan. */
#pragma once

#include "base/core/workers.h"
#include "cli/options/study.h"
#include "sim/tune/tune.h"

/* Tunes every case. With a @path it adds them to the study's plan, or a new one, and saves that.
 * Marks in @is_deployed the ways by which the choices reach a job.
 * Returns: (transfer full): a row for each case. */
TuttiTable *tutti_study_tune (TuttiStudy *study, const TuttiTuneOptions *options, const char *path,
                              gboolean is_deployed[TUTTI_N_DEPLOYMENTS], GError **error);

/* Says how to take each of those ways with the plan at @path, which may be NULL. */
void tutti_note_deployments (const gboolean *is_used, const char *path);
