/* How far real times lie from predicted ones: the 10th and 90th percentile of measured over
 * predicted. sim/predict/interval.h makes an interval of them. */
#pragma once

typedef struct {
  double low, high; /* at most 1, and at least 1 */
} TuttiErrorRange;

/* Of a call that waits all its time, and of one that keeps a link busy all its time. */
typedef struct {
  TuttiErrorRange latency, bandwidth;
} TuttiErrorRanges;

typedef struct {
  TuttiErrorRanges inside, between; /* one domain, or several */
  double sends;                     /* the power to which an operator made of sends raises those */
  /* Further factors at both ends. */
  double own_algorithms; /* for a schedule that is not the library's */
  double beyond;         /* for each doubling beyond the measurements */
  int nodes;             /* where those end, for a cluster that was never calibrated */
} TuttiUncertainty;

/* On clusters that no fit has seen. */
extern const TuttiUncertainty tutti_default_uncertainty;
