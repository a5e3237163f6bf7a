/* Carries messages between devices. A message first spends its route's latency, and then queues for
 * the connection of its sender, receiver and lane, which passes one message at a time. Where the
 * sender's costs limit the rate of a transfer, each channel has a connection of its own. */
#pragma once

#include "base/core/arena.h"
#include "sim/core/index.h"
#include "sim/explain/explain.h"
#include "sim/flows/flows.h"
#include "sim/fold/router.h"
#include "topologies/network/route.h"

typedef struct TuttiSimConnection TuttiSimConnection;

typedef struct TuttiMessage {
  TuttiEvent latency_spent;
  TuttiSimConnection *connection;
  struct TuttiMessage *next;
  double bytes;
  double steps;         /* how many messages of that size, one after another, it stands for */
  double followers;     /* how many more pass behind it, after it has arrived */
  double latency, work; /* the latter in bytes of the links' time */
  double departure;     /* one latency before it got the connection */
  double ready;         /* when its latency was spent */
  uint64_t number;      /* of its send, in the sender's schedule */
  int channel;
  gboolean has_waited; /* for followers on its channel */
} TuttiMessage;

/* Set the first six, and zero the rest. */
typedef struct {
  const TuttiCluster *cluster;
  TuttiFlows *flows;
  TuttiArena *arena;
  void (*arrived) (TuttiMessage *message);
  GError **fault;          /* set if a message has no way, after which the run must stop */
  TuttiFoldRouter *router; /* owned; NULL unless the world is folded */
  TuttiIndex links, connections;
  uint64_t n_hops; /* of all connections */
} TuttiNetwork;

/* Returns: how long the work of a message that was sent takes with the links to itself. */
double tutti_message_uncontended_seconds (const TuttiMessage *message);

/* Raises @uses, one for each class, to the share of @seconds that its busiest link has needed. Also
 * tells @explainer, unless it is NULL, of every link. */
void tutti_network_use (const TuttiNetwork *network, double seconds, double *uses,
                        TuttiExplainer *explainer);

void tutti_network_clear (TuttiNetwork *network);

typedef struct {
  int from, to;
  TuttiLane lane;
  int channel;
  const TuttiCosts *costs; /* the sender's */
  gboolean overtakes;      /* it does not queue behind the other messages of its lane */
  gboolean is_likely_only; /* of its connection, which is then not worth keeping */
} TuttiMessagePath;

/* @message has its bytes, steps, followers and number, and is otherwise zero.
 * Returns: FALSE, with the network's fault set, if it has no way. */
gboolean tutti_network_route (TuttiNetwork *network, TuttiMessage *message, TuttiMessagePath path);

/* The routed @message arrives later, from an event. */
void tutti_network_send (TuttiMessage *message);

/* Or else it passes beside its connection's queue, evenly over at least @seconds. That takes slack.
 * Returns: how many times @ended will be called. */
int tutti_network_spread (TuttiMessage *message, double seconds, void (*ended) (void *data),
                          void *data);
