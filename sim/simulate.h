/* Predicts how long a job takes. docs/simulation.md describes the model. */
#pragma once

#include "algos/job.h"
#include "sim/explain.h"

typedef enum { TUTTI_FOLD_AUTO, TUTTI_FOLD_OFF } TuttiFold;

/* All zero is the default. */
typedef struct {
  gboolean first_call;    /* else a repeated call, which an engine may launch faster */
  const char *trace_path; /* where to write a Perfetto timeline */
  double give_up_after;   /* simulated seconds; 0 is never */
  TuttiFold fold;         /* whether one rank may stand for others like it */
  /* For searches: transfers that share links may miss each other's starts and ends for this share
   * of their duration, which saves solving. 0 is exact. */
  double slack;
  gboolean may_add_slack;    /* once a run proves slow; the caller must then say so */
  TuttiExplainer *explainer; /* a new one, to follow the call; it needs the full simulation */
} TuttiSimOptions;

typedef struct {
  double seconds;       /* of the slowest rank; INFINITY if it is past give_up_after */
  uint64_t hash;        /* the sum of the devices' schedule hashes; 0 after giving up */
  uint64_t n_transfers; /* how many were simulated */
  double slack;         /* the most that was used */
} TuttiPrediction;

/* @options may be NULL. The same arguments always give the same bits. Fork between simulations, not
 * during one.
 * A deadlock is a TUTTI_ERROR_FAULTY, and a job too large to simulate a TUTTI_ERROR_INPUT. */
gboolean tutti_simulate (const TuttiJob *job, const TuttiSimOptions *options,
                         TuttiPrediction *prediction, GError **error);
