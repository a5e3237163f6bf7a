/* Runs searches side by side, and simulates each round of their proposals on all cores. */
#pragma once

#include "sim/tune/search.h"
#include "sim/tune/tune.h"

/* @searches is an array of TuttiSearch. Progress is shown as going from @from to @to. */
gboolean tutti_searches_run (GPtrArray *searches, const TuttiTuneOptions *options, double from,
                             double to, GError **error);

/* Returns: FALSE, with the reason, if the search's first choice cannot be simulated. */
gboolean tutti_search_explain (const TuttiSearch *search, const TuttiTuneOptions *options,
                               GError **error);
