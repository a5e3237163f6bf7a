/* How sure a prediction is. docs/internals/model.md describes the method. */
#pragma once

#include "sim/predict/simulate.h"

/* All that the error of a prediction depends on. A plain value. */
typedef struct {
  double seconds;
  double least_seconds; /* that the links allow */
  double latency_share; /* of the time: what the busiest link does not account for */
  double doublings;     /* by which the call lies beyond the measurements */
  gboolean leaves_domain, is_sends, is_own;
  guint method; /* the same for calls that pay the same costs of software */
} TuttiErrorSources;

/* Holds a real cluster's time in 8 cases of 10. */
typedef struct {
  double low, high; /* seconds */
} TuttiTimeInterval;

TuttiErrorSources tutti_error_sources (const TuttiJob *job, const TuttiPrediction *prediction);

/* Rougher, for one rank's call that was not simulated on its own. */
TuttiErrorSources tutti_error_sources_estimate (const TuttiRecipe *recipe, const TuttiCall *call);

/* @uncertainty is the cluster's. */
TuttiTimeInterval tutti_time_interval (const TuttiUncertainty *uncertainty,
                                       const TuttiErrorSources *sources);

/* Returns: the factor within which the ratio of two ways to make one call is known. */
double tutti_ratio_uncertainty (const TuttiUncertainty *uncertainty, const TuttiErrorSources *a,
                                const TuttiErrorSources *b);
