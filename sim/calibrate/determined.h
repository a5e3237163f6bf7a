/* Decides which fields the measurements determine. */
#pragma once

#include "sim/calibrate/fit.h"

/* Takes a @fit of all fields, puts those that the @points do not determine back at their priors,
 * and fits the others again. */
void tutti_fit_determined (TuttiFit *fit, const TuttiFields *fields, const TuttiPoint *points,
                           int n_points);
