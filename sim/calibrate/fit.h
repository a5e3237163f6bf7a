/* Finds the most probable guess: Levenberg-Marquardt on the logarithms of the corrected estimates,
 * with Cauchy's loss for the measurements and a normal one for the priors. */
#pragma once

#include "sim/calibrate/fields.h"
#include "sim/calibrate/points.h"

typedef struct {
  TuttiGuess guess;
  double cost;
  /* Of the steps, once the measurements are known. That of the priors is the identity. */
  double covariance[TUTTI_MAX_FIELDS][TUTTI_MAX_FIELDS];
  double information[TUTTI_MAX_FIELDS][TUTTI_MAX_FIELDS]; /* its inverse, less the identity */
  double left[TUTTI_MAX_FIELDS]; /* of each prior's spread; see tutti_fit_determined() */
} TuttiFit;

/* Moves the steps of @fit's guess, and leaves its switches. With @from_afar it first makes large
 * errors count, which finds the right valley. */
void tutti_fit (TuttiFit *fit, const TuttiFields *fields, const TuttiPoint *points, int n_points,
                gboolean from_afar);
