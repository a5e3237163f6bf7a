/* Finds how much two calls slow each other, by running both on one world. */
#pragma once

#include "sim/predict/simulate.h"

/* Shortcuts of a workload, beside each call's own TuttiApproximation. */
typedef enum {
  TUTTI_ONE_RANK = 1 << 16,
  TUTTI_PAIRED_CALLS = 1 << 17,
  TUTTI_SUMMED_LINK_USE = 1 << 18,
  TUTTI_REPEATED_MICRO_BATCHES = 1 << 19,
  TUTTI_CLOSED_FORMS = 1 << 20,
  TUTTI_STEADY_CALLS = 1 << 21,
} TuttiShortcut;

typedef struct {
  TuttiRequest request;
  TuttiJob *job; /* NULL for an estimate */
  TuttiPrediction alone;
  GHashTable *slowdowns;
  gboolean is_brief; /* as in TuttiTimes */
} TuttiTiming;

typedef struct {
  double factor; /* at least 1 */
  unsigned shortcuts;
} TuttiSlowdown;

/* Returns: (transfer none): how much longer @timing takes while @other runs too. */
const TuttiSlowdown *tutti_timing_beside (TuttiTiming *timing, TuttiTiming *other, GError **error);

/* Returns: about how many operations @job takes on the stand-ins of @map. */
double tutti_job_count_ops (const TuttiJob *job, const TuttiFolding *folding,
                            const TuttiFoldMap *map);
