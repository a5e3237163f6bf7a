/* Carries messages between devices. A message first spends its route's latency, and then queues for
 * the wire of its sender, receiver and lane, which passes one message at a time. Where the sender's
 * costs limit the rate of a transfer, each channel has a wire of its own. */
#pragma once

#include "base/core/arena.h"
#include "sim/core/flows.h"
#include "sim/core/index.h"
#include "sim/fold/router.h"
#include "topologies/network/route.h"

typedef struct TuttiWire TuttiWire;

typedef struct TuttiMessage {
  TuttiEvent latency_spent;
  TuttiWire *wire;
  struct TuttiMessage *next;
  double bytes;
  double steps;         /* how many messages of that size, one after another, it stands for */
  double latency, work; /* the latter in bytes of the links' time */
  double departure;     /* one latency before it got the wire */
} TuttiMessage;

/* Set the first six, and zero the rest. */
typedef struct {
  const TuttiCluster *cluster;
  TuttiFlows *flows;
  TuttiArena *arena;
  void (*arrived) (TuttiMessage *message);
  GError **fault;          /* set if a message has no way, after which the run must stop */
  TuttiFoldRouter *router; /* owned; NULL unless the world is folded */
  TuttiIndex links, wires;
  uint64_t n_hops; /* of all wires */
} TuttiNetwork;

/* What a message that was sent costs with the links to itself. */
typedef struct {
  double latency, work, seconds; /* @work is in bytes of the links' time, and takes @seconds */
} TuttiFare;

TuttiFare tutti_message_fare (const TuttiMessage *message);

/* Raises @uses, one for each class, to the share of @seconds that its busiest link has needed. */
void tutti_network_use (const TuttiNetwork *network, double seconds, double *uses);

void tutti_network_clear (TuttiNetwork *network);

typedef struct {
  int from, to;
  TuttiLane lane;
  int channel;
  const TuttiCosts *costs; /* the sender's */
  gboolean overtakes;      /* it does not queue behind the other messages of its lane */
} TuttiWay;

/* @message has its bytes and steps, and is otherwise zero. It arrives later, from an event. */
void tutti_network_send (TuttiNetwork *network, TuttiMessage *message, TuttiWay way);
