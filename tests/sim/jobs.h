/* Whole jobs for the simulator's tests. */
#pragma once

#include "sim/predict/simulate.h"
#include "tests/sim/scenario.h"

/* Large enough for one loop in every test that does not ask for more. */
#define AMPLE_BUFFER ((uint64_t) 1 << 40)

TuttiChoice choice_of (const char *algo);

/* Fails the test if the job is refused. */
TuttiJob *job_of (const TuttiCluster *cluster, TuttiRequest request, TuttiChoice choice);

/* Simulates and frees @job. @options may be NULL. */
TuttiPrediction predict (TuttiJob *job, const TuttiSimOptions *options);
