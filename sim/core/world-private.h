/* What the world's files share: world.c runs the event loop, task.c the operations, and deadlock.c
 * explains a deadlock. */
#pragma once

#include "algos/schedule/cursor.h"
#include "sim/core/matching.h"
#include "sim/core/network.h"
#include "sim/core/pool.h"
#include "sim/core/world.h"

typedef struct TuttiProcessor TuttiProcessor;
typedef struct TuttiHostTransfer TuttiHostTransfer;

typedef struct {
  double issuing_until;
  TuttiResource reducer, copier; /* their work is in seconds */
  TuttiResource issuer;          /* of streams' followers only */
  TuttiProcessor *processor;     /* of a host, once it has been used */
} TuttiSimDevice;

/* A task that has been started. */
typedef struct {
  TuttiSimTask task;
  TuttiWorld *world;
  TuttiCursor *cursor;
  GList in_world;
  int device;
  double element_size;
  TuttiEvent wake; /* ends the launch, or the issuing of @issued */
  const TuttiOp *issued;
  gboolean has_one_loop;
  gboolean has_followers; /* its merged operations are the heads of streams (reduced.h) */
  gboolean is_busy;       /* launching or issuing */
} TuttiActiveTask;

/* One end of a transfer; zero until it is posted. */
typedef struct {
  TuttiActiveTask *active;
  const TuttiOp *op;
} TuttiActiveOp;

/* It exists from when its send is posted. */
typedef struct {
  TuttiMessage message;
  int from, to;
  TuttiActiveOp send, recv;   /* the send's end is void after arrival */
  double posted;              /* when the receive was */
  uint64_t arrival;           /* counts arrivals from 1; 0 before its own */
  TuttiHostTransfer *on_host; /* NULL but between hosts' processors */
  gboolean is_eager;          /* does not wait for its receive */
} TuttiTransfer;

typedef void (*TuttiTransferFunc) (TuttiTransfer *transfer);

struct TuttiWorld {
  TuttiWorldOptions options;
  TuttiEventQueue events;
  TuttiFlows flows;
  TuttiNetwork network;
  TuttiArena arena;
  TuttiPool transfers, local_ops, timers, host_transfers;
  TuttiSimDevice *devices;
  GQueue active_tasks;
  TuttiMatching unmatched;
  TuttiIndex ring_members; /* of the rings that have yet to jump (laps.h) */
  TuttiOutcome outcome;
  uint64_t n_ops_reported;
  GError *fault;
};

enum { TUTTI_DEVICE_BITS = 20 };
G_STATIC_ASSERT (TUTTI_MAX_DEVICES <= 1 << TUTTI_DEVICE_BITS);

static inline TuttiIndexKey
tutti_transfer_key (uint64_t context, int from, int to, uint64_t tag)
{
  return (TuttiIndexKey){ (context << TUTTI_DEVICE_BITS | from) << TUTTI_DEVICE_BITS | to, tag };
}

void tutti_active_task_free (TuttiActiveTask *active);
void tutti_transfer_arrived (TuttiMessage *message);

/* Sets the world's fault if transfers are left unmatched. */
void tutti_world_explain_deadlock (TuttiWorld *world);
