/* Turns a fit into a cluster's description and a list of its fields. */
#pragma once

#include "sim/calibrate/fit.h"

typedef struct {
  const char *path;
  char *value;
  double spread; /* the factor by which it is uncertain; NAN for a choice among names */
  gboolean is_determined;
} TuttiFittedField;

typedef struct {
  cJSON *json;      /* the fitted description */
  GArray *fields;   /* of TuttiFittedField */
  GArray *findings; /* of TuttiFinding; they point into the measurements */
  /* Simulated seconds for each measurement, from the fit to all and from a fit without its fold.
   * NAN for those that the sample passed over. */
  double *fitted, *held_out;
  const char *folds; /* what was left out in turn: "scale", "sweep" or "size"; or NULL */
} TuttiCalibration;

/* Sets the json and the fields of @calibration. */
void tutti_calibration_report (TuttiCalibration *calibration, const TuttiFields *fields,
                               const TuttiFit *fit, const gboolean *switch_is_clear,
                               const GArray *measurements);
