/* Gives Python the estimates by which `tutti calibrate` fits, since a fit asks for millions. */
#include "sim/calibrate/points.h"
#include "sim/calibrate/readers/load.h"
#include "topologies/description/load.h"

#include <stdio.h>

#define EXPORTED __attribute__ ((visibility ("default")))

/* Returns: the points of the measurements file at @path, which last as long as the process, or NULL
 * after a message. */
EXPORTED GArray *
fit_read_points (const char *description, const char *path)
{
  const TuttiMeasurementDefaults defaults = tutti_measurement_defaults_none ();
  GArray *measurements = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement)), *points = NULL;
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiCluster) cluster = tutti_cluster_parse (description, &error);
  TuttiSkipped skipped = { 0 };

  if (cluster != NULL && tutti_measurements_read (path, &defaults, measurements, &skipped, &error))
    points = tutti_points_new (cluster, measurements, &error);
  if (points == NULL)
    fprintf (stderr, "%s\n", error->message);
  return points;
}

/* Fills @seconds in the order of the file. */
EXPORTED void
fit_estimate (const GArray *array, const char *description, double *seconds)
{
  const TuttiPoint *points = (const TuttiPoint *) array->data;
  g_autoptr (cJSON) json = cJSON_Parse (description);
  g_autofree double *sorted = g_new (double, array->len);

  tutti_points_estimate (points, (int) array->len, json, sorted);
  for (guint i = 0; i < array->len; i++)
    seconds[points[i].index] = sorted[i];
}
