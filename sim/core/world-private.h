/* What the world's files share: world.c runs the clock, task.c the operations, and stall.c explains
 * a standstill. */
#pragma once

#include "algos/schedule/cursor.h"
#include "sim/core/network.h"
#include "sim/core/pool.h"
#include "sim/core/world.h"

typedef struct TuttiProcessor TuttiProcessor;
typedef struct TuttiHandover TuttiHandover;

typedef struct {
  double issuing_until;
  TuttiResource reducer, copier; /* their work is in seconds */
  TuttiProcessor *processor;     /* of a host, once it has been used */
} TuttiDevice;

/* A task that has been started. */
typedef struct {
  TuttiTask task;
  TuttiWorld *world;
  TuttiCursor *cursor;
  GList in_world;
  int device;
  double element_size;
  TuttiEvent wake; /* ends the launch, or the issuing of @issued */
  const TuttiOp *issued;
  gboolean is_busy; /* launching or issuing */
} TuttiRunner;

/* One end of a transfer; zero until it is posted. */
typedef struct {
  TuttiRunner *runner;
  const TuttiOp *op;
} TuttiEnd;

typedef struct {
  TuttiEntry entry;
  TuttiMessage message;
  TuttiEnd send, recv;     /* the send's end is void after arrival */
  double posted;           /* when the receive was */
  uint64_t arrival;        /* counts arrivals from 1; 0 before its own */
  TuttiHandover *handover; /* NULL but between hosts' processors */
  gboolean is_eager;       /* does not wait for its receive */
} TuttiTransfer;

typedef void (*TuttiTransferFunc) (TuttiTransfer *transfer);

struct TuttiWorld {
  TuttiWorldOptions options;
  TuttiClock clock;
  TuttiFlows flows;
  TuttiNetwork network;
  TuttiArena arena;
  TuttiPool transfers, chores, timers, handovers;
  TuttiDevice *devices;
  GQueue runners;
  TuttiIndex unmatched; /* transfers with one end posted */
  TuttiOutcome outcome;
  GError *fault;
};

enum { TUTTI_DEVICE_BITS = 20 };
G_STATIC_ASSERT (TUTTI_MAX_DEVICES <= 1 << TUTTI_DEVICE_BITS);

static inline TuttiIndexKey
tutti_transfer_key (uint64_t context, int from, int to, uint64_t tag)
{
  return (TuttiIndexKey){ (context << TUTTI_DEVICE_BITS | from) << TUTTI_DEVICE_BITS | to, tag };
}

static inline int
tutti_transfer_sender (const TuttiTransfer *transfer)
{
  return (int) (transfer->entry.key.high >> TUTTI_DEVICE_BITS) & ((1 << TUTTI_DEVICE_BITS) - 1);
}

static inline int
tutti_transfer_receiver (const TuttiTransfer *transfer)
{
  return (int) transfer->entry.key.high & ((1 << TUTTI_DEVICE_BITS) - 1);
}

void tutti_runner_free (TuttiRunner *runner);
void tutti_transfer_arrived (TuttiMessage *message);

/* Sets the world's fault if transfers are left unmatched. */
void tutti_world_explain_stall (TuttiWorld *world);
