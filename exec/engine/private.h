/* What the files of the engine share.
 *
 *   engine.c      the passes that move everything on; spinning and sleeping
 *   comm.c        communicators, the order of their calls, and their failure
 *   task.c        takes operations from the cursor, and runs the local ones
 *   argcheck.c    the argument check that runs beside a rooted or V call
 *   pairs.c       which send of a sendrecv call meets which receive
 *   connection.c  opens a pipe to a peer on first use
 *   paths.c       which NICs the traffic to a peer takes
 *   match.c       which operation a frame is for, and whether they agree
 *   send.c        the sender's half of the protocol of frame.h
 *   receive.c     the receiver's half
 *   early.c       frames that come before their operation
 *   watchdog.c    lost, frozen and disagreeing ranks
 *   letters.c     notices from rank to rank, once the hub is gone
 *   ring.c        who watches whom for deaths, once the hub is gone
 *   absent.c      failures of communicators that this rank has yet to make
 *
 * Events from pipes only complete operations and note failures. New operations start, and failed
 * tasks are taken apart, between such events, so nothing is ever re-entered. */
#pragma once

#include "algos/schedule/cursor.h"
#include "base/core/list.h"
#include "exec/bootstrap/line.h"
#include "exec/engine/engine.h"
#include "exec/engine/operands.h"

#include <sys/queue.h>

typedef struct TuttiConnection TuttiConnection;

/* The first bytes of a connection to a rank's door. */
typedef struct {
  uint8_t secret[TUTTI_SECRET_BYTES];
  int32_t from, to;
  int32_t moves; /* the socket replaces that of an open pipe */
  int32_t is_bulk;
  int32_t watches; /* the connection is one of the ring */
  int32_t lane;
  TuttiNotice letter; /* unless its kind is 0, all that the connection is for */
} TuttiGreeting;

/* An operation under way. It is in exactly one list. */
typedef struct TuttiStep {
  TAILQ_ENTRY (TuttiStep) entry;
  TuttiTask *task;
  const TuttiOp *op;
  TuttiKey key;
  uint64_t bytes, done;
  TuttiWork work;        /* but for sends; its operation is NULL until the first byte */
  uint64_t loan;         /* the last of the connection's loans that holds its source */
  gboolean eager;        /* a send that has credit */
  gboolean announced;    /* its ASK or READY has been sent */
  gboolean is_copied;    /* a send that the pipe cannot lend */
  gboolean is_withdrawn; /* a receive whose sender has failed */
} TuttiStep;

typedef TAILQ_HEAD (TuttiSteps, TuttiStep) TuttiSteps;

/* A frame that came before the operation that it is for. */
typedef struct TuttiEarly {
  TAILQ_ENTRY (TuttiEarly) entry;
  TuttiFrame frame;
  char payload[];
} TuttiEarly;

typedef TAILQ_HEAD (TuttiEarlies, TuttiEarly) TuttiEarlies;

/* Spare early frames are kept by the logarithm of their payload. */
#define TUTTI_N_EARLY_SIZES 17

typedef enum {
  TUTTI_UNREADY,  /* sends that wait for READY */
  TUTTI_SENDABLE, /* sends in the order in which they became so */
  TUTTI_LENT,     /* sends whose source the pipe still holds */
  TUTTI_EXPECTED, /* receives */
  TUTTI_N_QUEUES
} TuttiQueue;

/* Where a transport is simplex, DATA has a further pipe each way, which its sender dials. */
typedef struct {
  gboolean is_used;
  TuttiWatch dial;
  TuttiPipe *out, *in; /* NULL until they are open */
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
  int next_socket; /* to move to once the pipe is open, or -1 */
  TuttiPipe *pipe; /* NULL until it is open */
  TuttiBulk bulk;
  int n_live_pipes;
  GError *error;       /* why nothing more will come */
  gboolean has_broken; /* and not because the peer has left */

  TuttiSteps queues[TUTTI_N_QUEUES];
  size_t n_steps;
  gboolean is_busy; /* is in the engine's list of those */

  TUTTI_LIST (TuttiFrame) controls; /* wait for room, ahead of all data */
  size_t controls_sent;
  uint64_t eager_bytes, credit;
  uint64_t n_loans, n_returns;
  void *packed; /* a payload of too many pieces */

  TuttiEarlies early_sends, early_readies;
  uint64_t credit_held, credit_owed; /* of the peer's: by early frames, and free to give back */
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
  TuttiSteps locals;
  unsigned transports;

  TuttiTask *check;      /* that runs beside it, or NULL */
  uint64_t check_hash;   /* of the check's last run for it */
  gboolean awaits_check; /* its own operations are done */
  TuttiTask *checked;    /* in a check that is running, the task that it is for */
  uint64_t *balances;    /* a check's buffer, followed by its scratch */

  /* The watchdog's. */
  gboolean has_moved;
  double still_since, next_complaint;
};

typedef TAILQ_HEAD (TuttiTasks, TuttiTask) TuttiTasks;

#define TUTTI_N_RECENT 16

/* After a timeout, one rank asks who is still there, and tells all the verdict. */
typedef struct {
  GError *timeout; /* NULL unless this rank has timed out */
  double started;
  int caller;      /* of the last roll call that the hub passed on */
  double heard;    /* when it did */
  guint8 *present; /* by rank of the job */
} TuttiRollCall;

struct TuttiComm {
  TuttiEngine *engine;
  uint32_t id;
  int rank, size;
  int *members;
  double timeout;
  GError *error;
  gboolean owes_news; /* this rank found the error, and the others may not have heard */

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
  TuttiLine *next;        /* to the rank that this one watches, or NULL */
  int distance;           /* to that rank */
  gboolean owes_farewell; /* it knows that it is watched, and has not said that it leaves */
  GSList *watchers;       /* of lines */
} TuttiRing;

struct TuttiEngine {
  int rank, size;
  TuttiMembership membership;
  const TuttiTransport *transport;
  gboolean crowded;        /* has no processor to itself */
  gboolean is_bound_apart; /* from the other ranks of its machine */
  int host_ranks;

  TuttiPoller *poller;
  TuttiDoor *local_door, *network_door, *standby_door;
  int standby_listener; /* until its door has it */
  TuttiRdma *rdma;      /* NULL without RDMA NICs */
  TuttiPath *paths;     /* by rank */
  TuttiLine *control;
  TuttiConnection **connections; /* the nearest lane's, by rank; NULL until first used */
  TUTTI_LIST (TuttiConnection *) busy;
  gboolean needs_poller; /* a busy connection makes no progress without it */

  GPtrArray *comms;
  TuttiTasks active;
  size_t n_running;
  uint64_t n_ended, n_passes;
  gboolean has_failures; /* tasks of a failed communicator are still to be taken apart */

  TuttiSteps spare_steps;
  TuttiEarlies spare_earlies[TUTTI_N_EARLY_SIZES];

  /* The watchdog's. */
  double last_round, last_bad_news;
  GArray *lost; /* ranks, in the order of the news */
  gboolean hub_has_left, has_timed_out;
  TuttiRing ring;
  GQueue early_aborts, freed_ids; /* of notices, and of ids */
};

#define TUTTI_FOREACH_LANE(connection, engine, rank)                                               \
  /* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration */                            \
  for (TuttiConnection *connection = (engine)->connections[rank]; connection != NULL;              \
       connection = connection->next_lane)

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
gboolean tutti_comm_has_ended (const TuttiComm *comm, uint32_t sequence);
void tutti_comm_submit (TuttiComm *comm, TuttiTask *task);
void tutti_comm_retire (TuttiComm *comm, TuttiTask *task);
void tutti_comms_clear_failures (TuttiEngine *engine);

/* task.c */
/* Returns: whether it did anything. */
gboolean tutti_task_advance (TuttiTask *task);
/* Returns: the size of the larger of its buffers. */
uint64_t tutti_task_bytes (const TuttiTask *task);
/* Settles what a step computes, before its first byte. */
void tutti_step_plan_work (TuttiStep *step);
/* Completes a step that is in no list any more. */
void tutti_step_complete (TuttiStep *step);
/* Drops the steps of failed communicators from @steps. Returns: how many. */
size_t tutti_steps_drop_failed (TuttiSteps *steps);

/* argcheck.c */
/* Readies the check of @task, which is about to become active. */
void tutti_argcheck_begin (TuttiTask *task);
/* For a check whose operations are done. */
void tutti_argcheck_end (TuttiTask *check);

/* pairs.c */
TuttiPairing *tutti_pairing_new (TuttiSchedule *schedule);
void tutti_pairing_free (TuttiPairing *pairing);
void tutti_pairing_start (TuttiPairing *pairing, TuttiComm *comm, const TuttiCall *call);
uint64_t tutti_pairing_tag (const TuttiPairing *pairing, const TuttiOp *op);

/* connection.c */
gboolean tutti_connections_listen (TuttiEngine *engine, GError **error);
void tutti_connections_free (TuttiEngine *engine);
/* Starts to open the connection if this is its first use. */
TuttiConnection *tutti_connection_to (TuttiEngine *engine, int rank);
TuttiConnection *tutti_connection_on (TuttiEngine *engine, int rank, TuttiLane lane);
/* Starts to move a pipe that this rank has dialled to a new socket along its path. */
gboolean tutti_connection_redial (TuttiConnection *connection, double deadline, GError **error);
/* Returns: the pipe for DATA to the peer, or NULL while that is being opened. */
TuttiPipe *tutti_connection_bulk (TuttiConnection *connection);
/* Takes @reason; NULL means that the peer has left. */
void tutti_connection_end (TuttiConnection *connection, GError *reason);
void tutti_connection_mark_busy (TuttiConnection *connection);
void tutti_connection_complete (TuttiConnection *connection, TuttiQueue queue, TuttiStep *step);

/* match.c */
TuttiStep *tutti_connection_find (TuttiConnection *connection, TuttiQueue queue,
                                  const TuttiKey *key);
/* Returns: whether the peer's @frame fits @step; if not, the communicator has failed. */
gboolean tutti_step_agrees (const TuttiStep *step, const TuttiFrame *frame);
TuttiFrame tutti_step_frame (const TuttiStep *step, TuttiFrameKind kind);

/* paths.c */
/* Joins the job with this rank's NICs on its card. */
gboolean tutti_paths_join (TuttiEngine *engine, TuttiRendezvous rendezvous, GError **error);
/* Follows the making of the poller. */
gboolean tutti_paths_settle (TuttiEngine *engine, GError **error);
/* Returns: (transfer full): why a link to a member of @comm has broken, or NULL. */
GError *tutti_paths_fault (const TuttiComm *comm);
void tutti_paths_free (TuttiEngine *engine);

/* early.c */
void tutti_early_keep (TuttiConnection *connection, const TuttiFrame *frame, const void *payload);
/* Returns: the frame for @step, taken from @earlies, or NULL. Release it afterwards. */
TuttiEarly *tutti_early_take (TuttiConnection *connection, TuttiEarlies *earlies,
                              const TuttiStep *step);
void tutti_early_release (TuttiConnection *connection, TuttiEarly *early);
void tutti_earlies_drop (TuttiConnection *connection, uint32_t comm);
void tutti_earlies_free (TuttiEarlies *earlies);

/* send.c */
void tutti_send_post (TuttiConnection *connection, TuttiStep *step);
void tutti_send_control (TuttiConnection *connection, TuttiFrame frame);
/* Writes what the pipe takes. Returns: whether it took anything. */
gboolean tutti_send_pump (TuttiConnection *connection);
void tutti_send_on_ready (TuttiConnection *connection, const TuttiFrame *frame);
void tutti_send_on_returned (void *owner);
/* Announces sends that wait for READY, in case their receiver expects another size. */
void tutti_send_remind (TuttiConnection *connection);

/* receive.c */
void tutti_receive_post (TuttiConnection *connection, TuttiStep *step);
gboolean tutti_receive_deliver (void *owner, const TuttiFrame *frame, const void *payload);
void *tutti_receive_destination (void *owner, const TuttiFrame *frame);
void tutti_receive_on_withdrawn (void *owner, const TuttiFrame *frame);
void tutti_receive_repay (TuttiConnection *connection, uint64_t credit);

/* letters.c; the first two do nothing while the hub is there. */
void tutti_letters_tell_failure (TuttiComm *comm);
/* Also finds those of the @awaited ranks that have gone without ever opening a pipe. */
void tutti_letters_complain (TuttiEngine *engine, const TuttiNotice *notice, const GArray *awaited);
void tutti_letters_read (TuttiEngine *engine, const TuttiNotice *letter);
/* Tells every other rank of the job, and this one. */
void tutti_letters_tell_loss (TuttiEngine *engine, int lost);
/* Returns: a connection of the ring to @rank, or -1. */
int tutti_letters_dial_watch (TuttiEngine *engine, int rank);

/* ring.c */
/* Finds the next rank to watch, if the hub or the last one has gone. */
void tutti_ring_mend (TuttiEngine *engine);
void tutti_ring_admit (TuttiEngine *engine, int fd);
void tutti_ring_leave (TuttiEngine *engine);

/* absent.c */
void tutti_absent_keep_abort (TuttiEngine *engine, const TuttiNotice *notice);
/* Fails @comm if its abort has come already. */
void tutti_absent_note_made (TuttiComm *comm);
void tutti_absent_note_freed (const TuttiComm *comm);
void tutti_absent_clear (TuttiEngine *engine);

/* watchdog.c */
#define TUTTI_ROUND_SECONDS 0.05
void tutti_watchdog_hear (void *data, const TuttiNotice *notice);
void tutti_watchdog_note_absence (TuttiEngine *engine, int rank);
void tutti_watchdog_round (TuttiEngine *engine, double now);
/* Returns: (transfer full): an error that names the first lost member of @comm, or NULL. */
GError *tutti_watchdog_loss (const TuttiComm *comm);
void tutti_watchdog_say (TuttiEngine *engine, TuttiNotice notice);
