/* A rank's place in one job: the engine and the plan that a communicator shares with those that are
 * cut out of it. */
#pragma once

#include "algos/select/plan.h"
#include "exec/runtime/core/device.h"
#include "exec/runtime/session/bootstrap.h"
#include "exec/runtime/session/config.h"

typedef struct {
  TuttiDevice *device;
  _Atomic int n_users;
  TuttiBootstrap bootstrap;
  TuttiEngine *engine;
  TuttiPlan *plan; /* or NULL */
  TuttiCluster *own_cluster;
  const TuttiCluster *cluster; /* the plan's, or the one before */
  int *places;                 /* by rank, its device in the cluster */
  GHashTable *generations;     /* how often each sub-communicator has been made */
} TuttiSession;

/* Takes what @bootstrap holds, and blocks until all ranks have joined. Returns: with one user. */
TuttiSession *tutti_session_new (TuttiDevice *device, TuttiBootstrap *bootstrap,
                                 const TuttiCommConfig *config, GError **error);

/* Not under the device's lock. */
void tutti_session_release (TuttiSession *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiSession, tutti_session_release)
