/* What a tuned choice is compared with: the library's own collective where a library runs the
 * calls, and else HCCL's parallel executor with the better of its two splits. */
#pragma once

#include "cli/options/study.h"
#include "sim/tune/tune.h"

/* Adds those times and the speed-up to the row of @tuned. */
gboolean tutti_baseline_add (TuttiTable *table, const TuttiStudy *study, const TuttiTuning *tuned,
                             const TuttiErrorSources *sources, const TuttiSimOptions *how,
                             GError **error);
