/* Finds the fastest algorithm, templates, split and loop by simulation. */
#pragma once

#include "algos/export/target.h"
#include "sim/predict/simulate.h"

typedef struct {
  TuttiRequest request;
  TuttiChoice wanted; /* what it leaves open is searched */
  /* Set by tutti_tune(). */
  TuttiChoice choice;
  double seconds; /* to within the search's approximations */
  int n_simulations;
} TuttiTuning;

/* All zero is the default. */
typedef struct {
  TuttiSimOptions sim;
  TuttiTarget target;
  int n_workers;                                  /* 0 is one for each core */
  void (*progress) (double fraction, void *data); /* may be NULL */
  void *data;
} TuttiTuneOptions;

/* Tunes all of @tunings together. The results do not depend on the number of workers. */
gboolean tutti_tune (const TuttiCluster *cluster, TuttiTuning *tunings, size_t n_tunings,
                     TuttiLimits limits, const TuttiTuneOptions *options, GError **error);
