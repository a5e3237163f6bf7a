/* Turns a fit into a cluster's description and a list of its fields. */
#pragma once

#include "sim/calibrate/calibrate.h"
#include "sim/calibrate/fit.h"

/* Sets the json and the fields of @calibration. */
void tutti_calibration_report (TuttiCalibration *calibration, const TuttiFields *fields,
                               const TuttiFit *fit, const gboolean *switch_is_clear,
                               const GArray *measurements);
