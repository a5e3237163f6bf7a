/* A cluster in simulated time. It runs any schedules on its devices, several at once if need be,
 * and they contend for its links and for their devices. */
#pragma once

#include "algos/schedule/schedule.h"
#include "sim/explain/explain.h"
#include "sim/explain/trace.h"
#include "sim/fold/map.h"
#include "sim/simgrid/solver.h"

typedef struct TuttiWorld TuttiWorld;

typedef void (*TuttiWorldFunc) (TuttiWorld *world, void *data);

#define TUTTI_MAX_CONTEXTS (1 << 24)

/* One rank's part in one call. What it points to is borrowed until it is done. */
typedef struct {
  TuttiSchedule *schedule;
  const int *devices; /* of the team's ranks */
  const TuttiCosts *costs;
  gboolean launches_fast;
  gboolean
      is_lowered; /* nothing is sent ahead of its receive, and one kernel does all local work */
  gboolean is_argcheck; /* it runs beside the task with its context, whose data it overtakes */
  uint32_t context;     /* differs between the calls that one device makes */
  uint64_t *hash;       /* gets the hash of its operations added when it is done; or NULL */
  TuttiWorldFunc done;  /* or NULL */
  void *data;
} TuttiSimTask;

/* Hears now and then what share of a run's operations is done. A NULL @report hears nothing. */
typedef struct {
  void (*report) (void *data, double share);
  void *data;
} TuttiSimProgress;

/* All zero is the default. */
typedef struct {
  TuttiSolverKind solver;
  TuttiSliceSink slices;
  TuttiExplainer *explainer;
  double give_up_after; /* simulated seconds; 0 is never */
  double slack;         /* as in TuttiSimOptions */
  gboolean may_add_slack, adds_slack_late;
  uint64_t expected_ops;     /* lets a run that would take hours be refused after seconds */
  TuttiSimProgress progress; /* it needs those */
  const TuttiFoldMap *fold;  /* start tasks on its stand-ins only; NULL is no folding */
} TuttiWorldOptions;

typedef struct {
  double seconds; /* when the last thing happened; INFINITY after giving up */
  uint64_t hash;  /* the sum over the tasks that are done */
  uint64_t n_ops, n_transfers, n_rates_solved;
  double slack;
  double link_use[TUTTI_N_LINK_CLASSES]; /* the share of the time that its busiest link needs */
} TuttiOutcome;

/* Borrows @cluster. @options may be NULL. */
TuttiWorld *tutti_world_new (const TuttiCluster *cluster, const TuttiWorldOptions *options);
void tutti_world_free (TuttiWorld *world);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiWorld, tutti_world_free)

/* These three serve before the run, and in its callbacks. */
void tutti_world_start (TuttiWorld *world, const TuttiSimTask *task);
void tutti_world_after (TuttiWorld *world, double seconds, TuttiWorldFunc func, void *data);
double tutti_world_now (const TuttiWorld *world);

/* Runs, once, until nothing more can happen. If work is left then, the TUTTI_ERROR_FAULTY says who
 * waits for whom. Callbacks come on another thread, while this one waits. */
gboolean tutti_world_run (TuttiWorld *world, TuttiOutcome *outcome, GError **error);
