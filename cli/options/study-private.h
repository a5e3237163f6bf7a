/* The part of study.c that lists the cases. */
#pragma once

#include "cli/options/study.h"

/* Fills in the cases of a @study that has its cluster, and any plan and counts. Their choices are
 * the plan's, or else open. */
gboolean tutti_cases_list (TuttiStudy *study, const TuttiOptions *options,
                           const TuttiStudyRules *rules, GError **error);
