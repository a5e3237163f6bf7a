/* Reads measurements from a file of any format. */
#pragma once

#include "sim/calibrate/readers/measurements.h"

/* Appends the measurements of the file at @path, whatever its format, to @measurements, an array of
 * TuttiMeasurement, and adds to the counts in @skipped. Refuses a file with no measurement, and one
 * whose operator or shape neither it nor @defaults gives; it then changes neither. */
gboolean tutti_measurements_read (const char *path, const TuttiMeasurementDefaults *defaults,
                                  GArray *measurements, TuttiSkipped *skipped, GError **error);

/* Returns: (transfer full): such as "2 rows of 0 bytes, 31 lines of other output", or NULL if
 * nothing was skipped. */
char *tutti_skipped_describe (const TuttiSkipped *skipped);
