/* Predicts how long a job takes. docs/simulation.md describes the model. */
#pragma once

#include "algos/job/job.h"
#include "sim/explain/explain.h"

typedef enum { TUTTI_FOLD_AUTO, TUTTI_FOLD_OFF } TuttiFold;

/* The ways in which a prediction may differ from that of a full simulation. */
typedef enum {
  TUTTI_MEAN_SLICES = 1 << 0,
  TUTTI_REPEATED_LOOPS = 1 << 1,
  TUTTI_MERGED_STEPS = 1 << 2,
  TUTTI_THIN_TREE = 1 << 3,
  TUTTI_MEAN_FABRIC = 1 << 4,
  TUTTI_LATE_RATES = 1 << 5, /* slack */
} TuttiApproximation;

/* Returns: (transfer full): such as "mean slices, repeated loops"; NULL for none. */
char *tutti_approximations_describe (unsigned approximations);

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
  /* Operations beyond which folding approximates; beyond which it averages the fabric too, which is
   * rougher; and beyond which a job is refused. */
  double fold_budget, fabric_budget, most_ops;
  gboolean skips_argcheck; /* for searches, since it is the same beside every choice */
  gboolean skips_hash;     /* where folding makes it extra work */
} TuttiSimOptions;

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
