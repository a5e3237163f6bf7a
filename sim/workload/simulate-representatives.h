/* A workload in which one rank stands for each program, on a clock that others may share. */
#pragma once

#include "sim/flows/event-queue.h"
#include "sim/workload/replay.h"

typedef struct TuttiRepresentatives TuttiRepresentatives;
typedef struct TuttiTimedAction TuttiTimedAction;

/* Hears of each call or send that takes time, and of the workload's end, at which it may start the
 * workload again. */
typedef struct {
  void (*started) (TuttiTimedAction *call, int program, const TuttiAction *action, void *data);
  void (*ended) (TuttiTimedAction *call, void *data);
  void (*all_ended) (void *data);
  void *data;
} TuttiCallWatcher;

/* Without @times communication is free. @watcher may be NULL, and is copied. */
TuttiRepresentatives *tutti_representatives_new (const TuttiWorkload *workload,
                                                 const TuttiCluster *cluster, TuttiTimes *times,
                                                 TuttiEventQueue *events,
                                                 const TuttiCallWatcher *watcher, GError **error);
void tutti_representatives_free (TuttiRepresentatives *sim);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiRepresentatives, tutti_representatives_free)

/* The caller then fires the events. */
void tutti_representatives_start (TuttiRepresentatives *sim);

/* From now on @call takes at least @slowdown times as long as it does alone. */
void tutti_timed_action_slow (TuttiTimedAction *call, double slowdown);

/* Reports a fault, or actions that are left unless the run @was_stopped. Adds to @shortcuts. */
gboolean tutti_representatives_check (TuttiRepresentatives *sim, gboolean was_stopped,
                                      unsigned *shortcuts, GError **error);
