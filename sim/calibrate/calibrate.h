/* Fits a cluster's fields to measured times. docs/internals/calibration.md describes the method. */
#pragma once

#include "sim/calibrate/health.h"
#include "sim/calibrate/readers/load.h"
#include "sim/calibrate/report.h"

#define TUTTI_MAX_CALIBRATED_POINTS 100000

typedef struct {
  int n_workers;                                     /* 0 is one a core */
  gboolean skip_folds;                               /* no cross-validation */
  void (*progress) (double done, const char *label); /* may be NULL */
} TuttiCalibrateOptions;

/* The same arguments always give the same result. */
TuttiCalibration *tutti_calibrate (const TuttiCluster *cluster, const GArray *measurements,
                                   const TuttiCalibrateOptions *options, GError **error);
void tutti_calibration_free (TuttiCalibration *calibration);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCalibration, tutti_calibration_free)
