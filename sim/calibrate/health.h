/* Names the measurements that are far from what the described hardware should give. */
#pragma once

#include "sim/calibrate/fields.h"
#include "sim/calibrate/points.h"

typedef enum {
  TUTTI_FINDING_TOO_FAST,
  TUTTI_FINDING_SPIKE,
  TUTTI_FINDING_LATENCY,
  TUTTI_FINDING_NODE_RATE,
  TUTTI_FINDING_NETWORK_RATE,
} TuttiFindingKind;

extern const char *const tutti_finding_names[];

/* Neighbouring sizes of one sweep. */
typedef struct {
  TuttiFindingKind kind;
  const TuttiMeasurement *first, *last;
  int n_points;
  /* The median of their times over what was expected: the bound if they are too fast, the sizes
   * around a spike, and else the prediction before calibration. */
  double ratio;
  double link_share; /* of the links' normal rate that would explain a low rate, or NAN */
  const char *cause;
} TuttiFinding;

/* Returns: (transfer full): the TuttiFindings, by scale and sweep. */
GArray *tutti_health_check (const TuttiFields *fields, const TuttiPoint *points, int n_points);
