#pragma once

#include "cli/options/study.h"
#include "exec/runtime/core/peers.h"

/* Returns: (transfer full): the study of a launcher's rank, by default on the ranks' hosts. */
TuttiStudy *tutti_run_launched_study (const TuttiEngine *engine, const TuttiOptions *options,
                                      TuttiStudyRules rules, GError **error);
