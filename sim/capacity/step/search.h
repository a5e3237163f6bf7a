/* Searches the ways to cut up training, and the size of the cluster. */
#pragma once

#include "sim/capacity/step/step.h"

#define TUTTI_OPEN (-1)

typedef struct {
  TuttiTraining wanted;   /* degrees, micro-batch, vpp, zero and recompute may be TUTTI_OPEN */
  gboolean fills_domains; /* else each size that is tried is placed as in placement.h */
  int n_best;
  int n_workers;                                        /* 0 is one for each core */
  void (*progress) (double fraction, const char *what); /* may be NULL */
  /* Set by a search. */
  int n_fitting, n_estimated;
  gboolean skips_sizes;
} TuttiLayoutSearch;

static inline TuttiTrainingStep *
tutti_step_at (const GArray *steps, guint index)
{
  return &g_array_index (steps, TuttiTrainingStep, index);
}

/* Ranks the layouts that fit in memory by quick estimates, and simulates the best few.
 * Returns: (transfer full): an array of at least one TuttiTrainingStep, fastest first. */
GArray *tutti_search_layouts (TuttiLayoutSearch *search, const TuttiSetup *setup, GError **error);

/* The same on the fewest nodes, up to @most_nodes, whose step takes at most @target seconds. */
GArray *tutti_search_nodes (TuttiLayoutSearch *search, const TuttiSetup *setup, double target,
                            int most_nodes, GError **error);
