/* Finds the fastest algorithm, templates, split and loop by simulation. */
#pragma once

#include "sim/predict/interval.h"
#include "sim/tune/searches.h"

typedef struct {
  TuttiRequest request;
  TuttiChoice wanted; /* what it leaves open is searched */
  /* Set by tutti_tune(). */
  TuttiChoice choice;
  TuttiChoice general;        /* for `vendor` or `synth`, the best for tutti's engine; else open */
  TuttiPrediction prediction; /* of the choice, as `sim` gives it */
  TuttiErrorSources library;  /* its own collective; of NAN seconds if the target has none */
  int n_simulations;
} TuttiTuning;

/* Tunes all of @tunings together, for the target of @limits. The results do not depend on the
 * number of workers. */
gboolean tutti_tune (const TuttiCluster *cluster, TuttiTuning *tunings, size_t n_tunings,
                     TuttiLimits limits, const TuttiTuneOptions *options, GError **error);
