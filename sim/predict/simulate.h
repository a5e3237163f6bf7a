/* Predicts how long a job takes. docs/internals/model.md describes the model. */
#pragma once

#include "sim/fold/folding.h"
#include "sim/predict/options.h"

typedef struct {
  double seconds;       /* of the slowest rank; INFINITY if it is past give_up_after */
  uint64_t hash;        /* the sum of the devices' schedule hashes; 0 if unknown */
  uint64_t n_transfers; /* how many were simulated */
  double slack;         /* the most that was used */
  int n_simulated;      /* devices; fewer than the cluster's if some stood for others */
  unsigned approximations;
  double link_use[TUTTI_N_LINK_CLASSES]; /* the share of the time that its busiest link needs */
} TuttiPrediction;

/* @options may be NULL. The same arguments always give the same bits. Fork between simulations, not
 * during one.
 * A deadlock is a TUTTI_ERROR_FAULTY, and a job too large to simulate a TUTTI_ERROR_INPUT. */
gboolean tutti_simulate (const TuttiJob *job, const TuttiSimOptions *options,
                         TuttiPrediction *prediction, GError **error);
