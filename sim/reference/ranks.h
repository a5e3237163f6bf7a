/* Plays schedules as SimGrid's actors. It frees nothing, since its process ends with the run. */
#pragma once

#include "algos/schedule/schedule.h"
#include "sim/reference/models.h"
#include "topologies/cluster/cluster.h"

/* What one device does in a call, or in its argument check. */
typedef struct {
  TuttiSchedule *schedule;
  const int *devices; /* of the team's ranks */
  const TuttiCosts *costs;
  gboolean launches_fast, is_lowered, is_argcheck;
} TuttiReferenceTask;

/* Gives the time at which the last of the @tasks ends, on SimGrid's clock. */
gboolean tutti_reference_run (const TuttiCluster *cluster, TuttiNetworkModel model,
                              const GArray *tasks, double *seconds, GError **error);
