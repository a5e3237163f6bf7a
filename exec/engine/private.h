/* What the files of the engine share.
 *
 *   engine.c          the passes that move everything on; spinning and sleeping
 *   comm.c            communicators, the order of their calls, and their failure
 *   task.c            takes operations from the cursor, and runs the local ones
 *   argcheck.c        the argument check that runs beside a rooted or V call
 *   pairs.c           which send of a sendrecv call meets which receive
 *   connection.c      opens an endpoint to a peer on first use
 *   paths.c           which NICs the traffic to a peer takes
 *   match.c           which operation a frame is for, and whether they agree
 *   send.c            the sender's half of the protocol of frame.h
 *   receive.c         the receiver's half
 *   unexpected.c      frames that come before their operation
 *   watchdog.c        lost, frozen and disagreeing ranks
 *   notifications.c   messages from rank to rank, once the bootstrap server is gone
 *   ring.c            who watches whom for deaths, once the bootstrap server is gone
 *   pending-aborts.c  failures of communicators that this rank has yet to make
 *
 * Events from endpoints only complete operations and note failures. New operations start, and
 * failed tasks are taken apart, between such events, so nothing is ever re-entered. */
#pragma once

#include "algos/schedule/cursor.h"
#include "base/core/list.h"
#include "exec/bootstrap/control.h"
#include "exec/engine/engine.h"
#include "exec/engine/operands.h"

#include <sys/queue.h>

typedef struct TuttiConnection TuttiConnection;

/* The first bytes of a connection to a rank's listener. */
typedef struct {
  uint8_t secret[TUTTI_SECRET_BYTES];
  int32_t from, to;
  int32_t moves; /* the socket replaces that of an open endpoint */
  int32_t is_bulk;
  int32_t watches; /* the connection is one of the ring */
  int32_t lane;
  TuttiControlMessage notification; /* unless its kind is 0, all that the connection is for */
} TuttiHandshake;

/* An operation under way. It is in exactly one list. */
typedef struct TuttiPendingOp {
  TAILQ_ENTRY (TuttiPendingOp) entry;
  TuttiTask *task;
  const TuttiOp *op;
  TuttiKey key;
  uint64_t bytes, done;
  TuttiCompute compute; /* but for sends; its operation is NULL until the first byte */
  uint64_t zcopy;       /* the last of the connection's zero-copy transfers that holds its source */
  gboolean eager;       /* a send that has credit */
  gboolean announced;   /* its RTS or CTS has been sent */
  gboolean is_copied;   /* a send that the endpoint cannot expose */
  gboolean is_cancelled; /* a receive whose sender has failed */
} TuttiPendingOp;

typedef TAILQ_HEAD (TuttiPendingOps, TuttiPendingOp) TuttiPendingOps;

/* A frame that came before the operation that it is for. */
typedef struct TuttiUnexpected {
  TAILQ_ENTRY (TuttiUnexpected) entry;
  TuttiFrame frame;
  char payload[];
} TuttiUnexpected;

typedef TAILQ_HEAD (TuttiUnexpectedList, TuttiUnexpected) TuttiUnexpectedList;

/* Spare unexpected frames are kept by the logarithm of their payload. */
#define TUTTI_N_UNEXPECTED_SIZES 17

typedef enum {
  TUTTI_AWAITING_CTS, /* sends that wait for CTS */
  TUTTI_SENDABLE,     /* sends in the order in which they became so */
  TUTTI_EXPOSED,      /* sends whose source the endpoint still holds */
  TUTTI_EXPECTED,     /* receives */
  TUTTI_N_QUEUES
} TuttiQueueKind;

/* Where a transport is simplex, DATA has a further endpoint each way, which its sender dials. */
typedef struct {
  gboolean is_used;
  TuttiWatch dial;
  TuttiEndpoint *out, *in; /* NULL until they are open */
} TuttiBulk;

/* All that this rank has to do with one peer on one lane. Lanes do not wait for each other. */
struct TuttiConnection {
  TuttiEngine *engine;
  int rank; /* the peer's, in the job */
  TuttiLane lane;
  TuttiConnection *next_lane; /* to the same peer, or NULL */
  const TuttiTransport *transport;
  unsigned transport_bit;
  TuttiWatch dial;
  int next_socket;         /* to move to once the endpoint is open, or -1 */
  TuttiEndpoint *endpoint; /* NULL until it is open */
  TuttiBulk bulk;
  int n_live_endpoints;
  GError *error;       /* why nothing more will come */
  gboolean has_broken; /* and not because the peer has left */

  TuttiPendingOps queues[TUTTI_N_QUEUES];
  size_t n_pending;
  gboolean is_busy; /* is in the engine's list of those */

  TUTTI_LIST (TuttiFrame) controls; /* wait for room, ahead of all data */
  size_t controls_sent;
  uint64_t eager_bytes, credit;
  uint64_t n_zcopies, n_zcopies_done;
  void *packed; /* a payload of too many pieces */

  TuttiUnexpectedList unexpected_sends, unexpected_cts;
  uint64_t credit_held,
      credit_owed; /* of the peer's: by unexpected frames, and free to give back */
};

/* How many sendrecv messages have been started with one peer. */
typedef struct {
  uint64_t sent, received;
} TuttiPairCount;

typedef struct TuttiPairing TuttiPairing;

typedef enum { TUTTI_TASK_IDLE, TUTTI_TASK_QUEUED, TUTTI_TASK_ACTIVE } TuttiTaskState;

struct TuttiTask {
  TuttiComm *comm;
  TuttiSchedule *schedule;
  const TuttiCall *call;
  TuttiCursor *cursor;
  TuttiSignature signature;
  TuttiDemands demands;

  TuttiTaskState state;
  TAILQ_ENTRY (TuttiTask) entry; /* among its communicator's queued or its engine's active */
  gboolean failed;
  gboolean awaits_receivers; /* sends nothing eagerly */
  gboolean may_have_ready;   /* an operation has completed since the cursor was last asked */
  uint32_t sequence;
  TuttiPairing *pairing; /* NULL but in sendrecv */
  TuttiOperands operands;
  TuttiPendingOps locals;
  unsigned transports;

  TuttiTask *check;      /* that runs beside it, or NULL */
  uint64_t check_hash;   /* of the check's last run for it */
  gboolean awaits_check; /* its own operations are done */
  TuttiTask *checked;    /* in a check that is running, the task that it is for */
  uint64_t *balances;    /* a check's buffer, followed by its scratch */

  /* The watchdog's. */
  gboolean has_moved;
  double still_since, next_stall_report;
};

typedef TAILQ_HEAD (TuttiTasks, TuttiTask) TuttiTasks;

#define TUTTI_N_RECENT 16

/* After a timeout, one rank asks who is still there, and tells all the verdict. */
typedef struct {
  GError *timeout; /* NULL unless this rank has timed out */
  double started;
  int caller;      /* of the last roll call that the bootstrap server passed on */
  double received; /* when it did */
  guint8 *present; /* by rank of the job */
} TuttiRollCall;

struct TuttiComm {
  TuttiEngine *engine;
  uint32_t id;
  int rank, size;
  int *members;
  double timeout;
  GError *error;
  gboolean must_notify; /* this rank found the error, and the others may not know */

  uint32_t last_started, last_ended; /* sequence numbers of collectives */
  struct {
    uint32_t sequence;
    TuttiSignature signature;
  } recent[TUTTI_N_RECENT];
  gboolean has_active_collective;
  TuttiTasks queued;
  TuttiPairCount *pairs;
  TuttiRollCall roll_call;
};

typedef struct {
  TuttiControl *next;    /* to the rank that this one watches, or NULL */
  int distance;          /* to that rank */
  gboolean owes_goodbye; /* it knows that it is watched, and has not said that it leaves */
  GSList *watchers;      /* of TuttiControl */
} TuttiRing;

struct TuttiEngine {
  int rank, size;
  TuttiMembership membership;
  const TuttiTransport *transport;
  gboolean oversubscribed; /* has no processor to itself */
  gboolean is_bound_apart; /* from the other ranks of its machine */
  int host_ranks;

  TuttiPoller *poller;
  TuttiListener *local_listener, *network_listener, *standby_listener;
  int standby_listen_fd; /* until its listener has it */
  TuttiRdma *rdma;       /* NULL without RDMA NICs */
  TuttiPath *paths;      /* by rank */
  TuttiControl *control;
  TuttiConnection **connections; /* the nearest lane's, by rank; NULL until first used */
  TUTTI_LIST (TuttiConnection *) busy;
  gboolean needs_poller; /* a busy connection makes no progress without it */

  GPtrArray *comms;
  TuttiTasks active;
  size_t n_running;
  uint64_t n_ended, n_passes;
  gboolean has_failures; /* tasks of a failed communicator are still to be taken apart */

  TuttiPendingOps spare_ops;
  TuttiUnexpectedList spare_unexpected[TUTTI_N_UNEXPECTED_SIZES];

  /* The watchdog's. */
  double last_round, last_failure;
  GArray *lost; /* ranks, in the order of their reports */
  gboolean server_has_left, has_timed_out;
  TuttiRing ring;
  GQueue pending_aborts, freed_ids; /* of messages, and of ids */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define TUTTI_FOREACH_LANE(connection, engine, rank)                                               \
  for (TuttiConnection *connection = (engine)->connections[rank]; connection != NULL;              \
       connection = connection->next_lane)
/* NOLINTEND(bugprone-macro-parentheses) */

/* comm.c */
TuttiComm *tutti_comm_find (const TuttiEngine *engine, uint32_t id);
/* Returns: the communicator's rank for one of the job, or -1. */
int tutti_comm_rank_of (const TuttiComm *comm, int member);
/* Both take @reason. The first keeps it to this rank; the second tells all members. */
void tutti_comm_fail (TuttiComm *comm, GError *reason);
void tutti_comm_fail_all (TuttiComm *comm, GError *reason);
/* Fails all members if @member's call differs from this rank's of that number, as far as known. */
void tutti_comm_compare (TuttiComm *comm, int member, uint32_t sequence,
                         const TuttiSignature *signature);
void tutti_comm_submit (TuttiComm *comm, TuttiTask *task);
void tutti_comm_retire (TuttiComm *comm, TuttiTask *task);
void tutti_comms_clear_failures (TuttiEngine *engine);

/* task.c */
/* Returns: whether it did anything. */
gboolean tutti_task_advance (TuttiTask *task);
/* Returns: the size of the larger of its buffers. */
uint64_t tutti_task_bytes (const TuttiTask *task);
/* Settles what an operation computes, before its first byte. */
void tutti_pending_plan_compute (TuttiPendingOp *pending);
/* Completes an operation that is in no list any more. */
void tutti_pending_complete (TuttiPendingOp *pending);
/* Drops the operations of failed communicators from @ops. Returns: how many. */
size_t tutti_pending_drop_failed (TuttiPendingOps *ops);

/* argcheck.c */
/* Readies the check of @task, which is about to become active. */
void tutti_argcheck_begin (TuttiTask *task);
/* Returns: whether both ends leave out that @transfer of a running @check. */
gboolean tutti_argcheck_is_implied (const TuttiTask *check, const TuttiOp *transfer);
/* For a check whose operations are done. */
void tutti_argcheck_end (TuttiTask *check);

/* pairs.c */
TuttiPairing *tutti_pairing_new (TuttiSchedule *schedule);
void tutti_pairing_free (TuttiPairing *pairing);
void tutti_pairing_start (TuttiPairing *pairing, TuttiComm *comm, const TuttiCall *call);
uint64_t tutti_pairing_tag (const TuttiPairing *pairing, const TuttiOp *op);
/* Returns: whether the receive has started that takes @peer's sendrecv message @key. */
gboolean tutti_pairing_has_begun (const TuttiComm *comm, int peer, const TuttiKey *key);

/* connection.c */
gboolean tutti_connections_listen (TuttiEngine *engine, GError **error);
void tutti_connections_free (TuttiEngine *engine);
/* Starts to open the connection if this is its first use. */
TuttiConnection *tutti_connection_to (TuttiEngine *engine, int rank);
TuttiConnection *tutti_connection_on (TuttiEngine *engine, int rank, TuttiLane lane);
/* Starts to move an endpoint that this rank has dialled to a new socket along its path. */
gboolean tutti_connection_redial (TuttiConnection *connection, double deadline, GError **error);
/* Returns: the endpoint for DATA to the peer, or NULL while that is being opened. */
TuttiEndpoint *tutti_connection_bulk (TuttiConnection *connection);
/* Takes @reason; NULL means that the peer has left. */
void tutti_connection_end (TuttiConnection *connection, GError *reason);
void tutti_connection_mark_busy (TuttiConnection *connection);
void tutti_connection_complete (TuttiConnection *connection, TuttiQueueKind queue,
                                TuttiPendingOp *pending);

/* match.c */
TuttiPendingOp *tutti_connection_find (TuttiConnection *connection, TuttiQueueKind queue,
                                       const TuttiKey *key);
/* Returns: whether the peer's @frame fits @pending; if not, the communicator has failed. */
gboolean tutti_pending_agrees (const TuttiPendingOp *pending, const TuttiFrame *frame);
TuttiFrame tutti_pending_frame (const TuttiPendingOp *pending, TuttiFrameKind kind);

/* paths.c */
/* Joins the job with this rank's NICs on its card. */
gboolean tutti_paths_join (TuttiEngine *engine, TuttiRendezvous rendezvous, GError **error);
/* Follows the making of the poller. */
gboolean tutti_paths_settle (TuttiEngine *engine, GError **error);
/* Returns: (transfer full): why a link to a member of @comm has broken, or NULL. */
GError *tutti_paths_fault (const TuttiComm *comm);

/* unexpected.c */
void tutti_unexpected_keep (TuttiConnection *connection, const TuttiFrame *frame,
                            const void *payload);
/* Returns: the frame for @pending, taken from @list, or NULL. Release it afterwards. */
TuttiUnexpected *tutti_unexpected_take (TuttiConnection *connection, TuttiUnexpectedList *list,
                                        const TuttiPendingOp *pending);
void tutti_unexpected_release (TuttiConnection *connection, TuttiUnexpected *unexpected);
void tutti_unexpected_drop (TuttiConnection *connection, uint32_t comm);
void tutti_unexpected_free_all (TuttiUnexpectedList *list);

/* send.c */
void tutti_send_post (TuttiConnection *connection, TuttiPendingOp *pending);
void tutti_send_control (TuttiConnection *connection, TuttiFrame frame);
/* Writes what the endpoint takes. Returns: whether it took anything. */
gboolean tutti_send_pump (TuttiConnection *connection);
void tutti_send_on_cts (TuttiConnection *connection, const TuttiFrame *frame);
void tutti_send_on_returned (void *owner);
/* Announces sends that wait for CTS, in case their receiver expects another size. */
void tutti_send_remind (TuttiConnection *connection);

/* receive.c */
void tutti_receive_post (TuttiConnection *connection, TuttiPendingOp *pending);
gboolean tutti_receive_deliver (void *owner, const TuttiFrame *frame, const void *payload);
void *tutti_receive_destination (void *owner, const TuttiFrame *frame);
void tutti_receive_on_cancelled (void *owner, const TuttiFrame *frame);
void tutti_receive_repay (TuttiConnection *connection, uint64_t credit);

/* notifications.c; the first two do nothing while the bootstrap server is there. */
void tutti_notify_failure (TuttiComm *comm);
/* Also finds those of the @awaited ranks that have gone without ever opening an endpoint. */
void tutti_notify_stall (TuttiEngine *engine, const TuttiControlMessage *message,
                         const GArray *awaited);
void tutti_notification_receive (TuttiEngine *engine, const TuttiControlMessage *notification);
/* Tells every other rank of the job, and this one. */
void tutti_notify_loss (TuttiEngine *engine, int lost);
/* Returns: a connection of the ring to @rank, or -1. */
int tutti_notifications_dial_ring (TuttiEngine *engine, int rank);

/* ring.c */
/* Finds the next rank to watch, if the bootstrap server or the last one has gone. */
void tutti_ring_mend (TuttiEngine *engine);
void tutti_ring_accept (TuttiEngine *engine, int fd);
void tutti_ring_leave (TuttiEngine *engine);

/* pending-aborts.c */
void tutti_pending_aborts_add (TuttiEngine *engine, const TuttiControlMessage *message);
/* Fails @comm if its abort has come already. */
void tutti_pending_aborts_apply (TuttiComm *comm);
void tutti_pending_aborts_forget (const TuttiComm *comm);

/* watchdog.c */
#define TUTTI_ROUND_SECONDS 0.05
void tutti_watchdog_receive (void *data, const TuttiControlMessage *message);
void tutti_watchdog_note_absence (TuttiEngine *engine, int rank);
void tutti_watchdog_round (TuttiEngine *engine, double now);
/* Returns: (transfer full): an error that names the first lost member of @comm, or NULL. */
GError *tutti_watchdog_loss (const TuttiComm *comm);
void tutti_watchdog_send (TuttiEngine *engine, TuttiControlMessage message);
