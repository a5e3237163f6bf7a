/* The simulator takes HCCL's engines for sets of costs, and runs anything on them. The real CCU
 * and AIV engines leave some calls to AICPU. */
#pragma once

#include "algos/job/job.h"

/* Says so on standard error, once for each reason, if the real engine could not run @job. */
void tutti_engine_warn (const TuttiJob *job);
