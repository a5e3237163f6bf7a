/* Fits a cluster's fields to measured times. docs/calibration.md describes the method. */
#pragma once

#include "sim/calibrate/fields.h"
#include "sim/calibrate/readers/measurements.h"

#define TUTTI_MAX_CALIBRATED_POINTS 100000

typedef struct {
  int n_workers;                                     /* 0 is one a core */
  gboolean skip_folds;                               /* no cross-validation */
  void (*progress) (double done, const char *label); /* may be NULL */
} TuttiCalibrateOptions;

typedef struct {
  const char *path;
  char *value;
  double spread; /* the factor by which it is uncertain; NAN for a choice among names */
  gboolean is_determined;
} TuttiFittedField;

typedef struct {
  cJSON *json;    /* the fitted description */
  GArray *fields; /* of TuttiFittedField */
  /* Simulated seconds for each measurement, from the fit to all and from a fit without its fold.
   * NAN for those that the sample passed over. */
  double *fitted, *held_out;
  const char *folds; /* what was left out in turn: "scale", "sweep" or "size"; or NULL */
} TuttiCalibration;

/* The same arguments always give the same result. */
TuttiCalibration *tutti_calibrate (const TuttiCluster *cluster, const GArray *measurements,
                                   const TuttiCalibrateOptions *options, GError **error);
void tutti_calibration_free (TuttiCalibration *calibration);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiCalibration, tutti_calibration_free)
