/* The parts of a report that take further simulations. Each returns a new tree. */
#pragma once

#include "cli/report/report.h"

/* For the largest call of each group and operator: its heat map, link use and timeline. A part
 * that cannot be had gives the reason instead. */
cJSON *tutti_report_details (const TuttiStudy *study, const TuttiSimOptions *how);

/* The slices of the first devices. */
cJSON *tutti_report_timeline (const TuttiJob *job, TuttiSimOptions how, GError **error);

/* A report leaves out the link use and timeline of a call that has more operations even if folded.
 */
#define MAX_WATCHED_OPS 3e6
