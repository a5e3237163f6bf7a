/* How a job is to be simulated. */
#pragma once

#include "sim/core/world.h"

typedef enum { TUTTI_FOLD_AUTO, TUTTI_FOLD_OFF } TuttiFold;

/* All zero is the default. */
typedef struct {
  gboolean first_call;    /* else a repeated call, which an engine may launch faster */
  const char *trace_path; /* where to write a Perfetto timeline */
  TuttiSliceSink slices;  /* takes the timeline instead */
  double give_up_after;   /* simulated seconds; 0 is never */
  TuttiFold fold;         /* whether one rank may stand for others like it */
  /* For searches: transfers that share links may miss each other's starts and ends for this share
   * of their duration, which saves solving. 0 is exact. */
  double slack;
  gboolean may_add_slack;    /* once a run proves slow; the caller must then say so */
  TuttiExplainer *explainer; /* a new one, to follow the call; over the budget, a folded one */
  /* Operations beyond which folding approximates; beyond which it does so more roughly;
   * and beyond which a job is refused. */
  double fold_budget, rough_budget, max_ops;
  TuttiSimProgress progress;
  gboolean skips_hash; /* where folding makes it extra work */
} TuttiSimOptions;
