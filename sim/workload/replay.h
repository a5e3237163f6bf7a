/* Predicts how long a workload takes. docs/reference/workloads.md describes the model. */
#pragma once

#include "sim/predict/interval.h"
#include "sim/workload/times.h"
#include "sim/workload/workload.h"

#define TUTTI_NO_LINK TUTTI_N_LINK_CLASSES

/* How a collective was done. */
typedef struct {
  int call; /* an index of the workload's calls; for a V operator, that of the first rank */
  const char *algo;
  double split;
  uint64_t n_loops;
  uint64_t hash; /* as in TuttiPrediction, over the ranks that make the call together */
} TuttiReplayedCall;

/* A typical training step. The three times mean what they do for the whole replay. */
typedef struct {
  double seconds, free_seconds, compute_seconds;
} TuttiReplayedStep;

typedef struct {
  double seconds;
  double free_seconds;    /* if communication took no time */
  double compute_seconds; /* of the busiest device */
  double *exposed;        /* for each call, its part of what communication adds */
  TuttiLinkClass limit;   /* the busiest links of the calls that add most */
  unsigned shortcuts;
  GArray *calls;              /* of TuttiReplayedCall; one that is repeated is listed once */
  TuttiErrorSources *sources; /* for each call, if every rank ran it; else NULL */
  /* If the workload keeps spans. */
  GPtrArray *spans; /* for each program, a TuttiActionSpan for each action of its first rank */
  TuttiReplayedStep step; /* all 0 if no program marks its steps */
} TuttiReplay;

/* With a program a rank, or with folding off, every rank runs every call on one world. Otherwise
 * one rank stands for its program, and its calls take what @times says. */
TuttiReplay *tutti_replay (const TuttiWorkload *workload, TuttiTimes *times, GError **error);
void tutti_replay_free (TuttiReplay *replay);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiReplay, tutti_replay_free)

/* Returns: whether it takes the first of those ways. */
gboolean tutti_replay_needs_all_ranks (const TuttiWorkload *workload, const TuttiSetup *setup,
                                       gboolean estimates);

/* Refuses a cluster in which a device of @workload has failed. */
gboolean tutti_replay_check_devices (const TuttiWorkload *workload, const TuttiCluster *cluster,
                                     GError **error);

/* Sums over the calls that tutti_workload_volume() would count. */
double tutti_replay_exposed (const TuttiReplay *replay, const TuttiWorkload *workload,
                             const char *name, unsigned operators);

/* The 80 % interval of the whole time, given the @times of the replay. Computation counts as exact.
 */
TuttiTimeInterval tutti_replay_interval (const TuttiReplay *replay, const TuttiWorkload *workload,
                                         const TuttiTimes *times);
