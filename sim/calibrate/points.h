/* Measurements, with the two ways to predict them: the algorithms' estimates, which take
 * microseconds, and the simulator. */
#pragma once

#include "algos/call/request.h"
#include "sim/calibrate/readers/measurements.h"
#include "sim/predict/interval.h"

/* From this size on, a message is long: its time is set by rates more than by latencies. */
#define TUTTI_LONG_BYTES (16 << 20)

typedef struct {
  const TuttiMeasurement *measured;
  int index; /* of that measurement */
  TuttiCalls *calls;
  int scale, sweep;      /* counted from 0 */
  gboolean uses_network; /* its nodes are more than one switch joins */
  double weight;         /* in the fit */
  double correction;     /* the simulator's time over the estimate, when they were last compared */
} TuttiPoint;

/* Returns: (transfer full): a TuttiPoint for each, by scale, sweep and size. Refuses a measurement
 * that cannot be simulated on @cluster, with its place. */
GArray *tutti_points_new (const TuttiCluster *cluster, const GArray *measurements, GError **error);

/* Fills @seconds with the estimates for the cluster @json, without the corrections. */
void tutti_points_estimate (const TuttiPoint *points, int n, const cJSON *json, double *seconds);

/* Fills @seconds with times that no library can beat on the nominal rates of the cluster @json. */
void tutti_points_bound (const TuttiPoint *points, int n, const cJSON *json, double *seconds);

gboolean tutti_point_simulate (const TuttiPoint *point, const cJSON *json,
                               TuttiErrorSources *predicted, GError **error);
