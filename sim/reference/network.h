/* A cluster's links and routes, on SimGrid. */
#pragma once

#include "algos/schedule/schedule.h"
#include "sim/reference/models.h"
#include "topologies/cluster/cluster.h"

typedef struct {
  const TuttiCluster *cluster;
  TuttiNetworkModel model;
  GHashTable *links, *connections;
  guint n_ways;
} TuttiReferenceNetwork;

typedef struct {
  int from, to; /* devices */
  const TuttiOp *send;
  double bytes;
  const TuttiCosts *costs;
  gboolean overtakes; /* it has a queue apart from the data's */
} TuttiReferenceMessage;

TuttiReferenceNetwork tutti_reference_network (const TuttiCluster *cluster,
                                               TuttiNetworkModel model);

/* SimGrid takes no routes once it runs, so every message must be declared before. */
gboolean tutti_reference_network_declare (TuttiReferenceNetwork *network,
                                          const TuttiReferenceMessage *message, GError **error);

/* Blocks the actor of the activity @number until @message has arrived, and gives it control. */
void tutti_reference_network_send (const TuttiReferenceNetwork *network,
                                   const TuttiReferenceMessage *message, guint64 number);
