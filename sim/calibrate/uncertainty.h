/* Turns the errors of a calibration into the cluster's field "uncertainty". */
#pragma once

#include "sim/calibrate/points.h"
#include "sim/calibrate/report.h"

/* Adds that field to the json of @calibration. @sources has those of each measurement's fitted
 * time. */
void tutti_calibration_add_uncertainty (TuttiCalibration *calibration, const TuttiPoint *points,
                                        int n_points, const TuttiErrorSources *sources);
