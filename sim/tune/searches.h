/* Runs searches side by side, and simulates each round of their proposals on all cores. */
#pragma once

#include "sim/predict/simulate.h"
#include "sim/tune/search.h"

/* All zero is the default. */
typedef struct {
  TuttiSimOptions sim;
  gboolean is_strict; /* an algorithm that was asked for is refused if the target cannot run it */
  int n_workers;      /* 0 is one for each core */
  void (*progress) (double fraction, void *data); /* may be NULL */
  void *data;
} TuttiTuneOptions;

/* @searches is an array of TuttiSearch. Progress is shown as going from @from to @to. */
gboolean tutti_searches_run (GPtrArray *searches, const TuttiTuneOptions *options, double from,
                             double to, GError **error);

/* Returns: FALSE, with the reason, if the search's first choice cannot be simulated. */
gboolean tutti_search_explain (const TuttiSearch *search, const TuttiTuneOptions *options,
                               GError **error);
