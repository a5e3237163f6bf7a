/* Finds out why a task stands still. It makes its rounds only while a rank is waiting, so calls
 * that go well never pay for it. */
#include "base/core/error.h"
#include "exec/engine/private.h"
#include "exec/os/clock.h"

/* After a failure a task gets this long to finish with what is already on its way, and for the
 * report of the first cause to arrive. */
#define GRACE_SECONDS 0.25

/* When a task that stands still shows its call to the others, and how often again. */
#define FIRST_STALL_REPORT 0.5
#define STALL_REPORT_PERIOD 2.0

#define ROLL_CALL_SECONDS 0.5
#define VERDICT_SECONDS 1.5

void
tutti_watchdog_send (TuttiEngine *engine, TuttiControlMessage message)
{
  message.rank = engine->rank;
  tutti_control_send (engine->control, &message);
}

static void
note_loss (TuttiEngine *engine, int rank)
{
  g_array_append_val (engine->lost, rank);
  engine->last_failure = tutti_now ();
}

void
tutti_watchdog_note_absence (TuttiEngine *engine, int rank)
{
  /* An open endpoint ends by itself, after its last frame. */
  if (rank >= 0 && rank < engine->rank && tutti_connection_to (engine, rank)->endpoint == NULL)
    tutti_connection_end (engine->connections[rank], NULL);
}

static void
on_member_message (TuttiComm *comm, const TuttiControlMessage *message)
{
  TuttiRollCall *roll_call = &comm->roll_call;

  if (message->kind == TUTTI_MESSAGE_STALLED) {
    tutti_comm_compare (comm, message->rank, message->sequence, &message->signature);
  } else if (message->kind == TUTTI_MESSAGE_ABORT) {
    tutti_comm_fail (comm, tutti_message_error (message));
    comm->must_notify = FALSE;
    comm->engine->has_timed_out |= message->code == TUTTI_ERROR_TIMEOUT;
  } else if (message->kind == TUTTI_MESSAGE_ROLL_CALL) {
    roll_call->caller = message->rank;
    roll_call->received = tutti_now ();
    tutti_watchdog_send (comm->engine, (TuttiControlMessage){ .kind = TUTTI_MESSAGE_PRESENT,
                                                              .peer = message->rank,
                                                              .comm = comm->id });
  } else if (message->kind == TUTTI_MESSAGE_PRESENT && roll_call->present != NULL) {
    roll_call->present[message->rank] = TRUE;
  }
}

void
tutti_watchdog_receive (void *data, const TuttiControlMessage *message)
{
  TuttiEngine *engine = data;
  TuttiComm *comm;

  if (message == NULL) {
    if (!engine->server_has_left && engine->membership.server_rank >= 0)
      note_loss (engine, engine->membership.server_rank);
  } else if (message->kind == TUTTI_MESSAGE_LOST) {
    note_loss (engine, message->rank);
  } else if (message->kind == TUTTI_MESSAGE_LEFT) {
    engine->server_has_left |= message->rank < 0;
    tutti_watchdog_note_absence (engine, message->rank < 0 ? engine->membership.server_rank
                                                           : message->rank);
  } else if ((comm = tutti_comm_find (engine, message->comm)) != NULL) {
    on_member_message (comm, message);
  } else if (message->kind == TUTTI_MESSAGE_ABORT) {
    tutti_pending_aborts_add (engine, message);
  }
}

GError *
tutti_watchdog_loss (const TuttiComm *comm)
{
  for (guint i = 0; i < comm->engine->lost->len; i++) {
    const int rank = g_array_index (comm->engine->lost, int, i);
    if (tutti_comm_rank_of (comm, rank) >= 0)
      return g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                          "rank %d is lost: its process has ended, or its machine is out of reach",
                          rank);
  }
  return NULL;
}

static gboolean
has_op_of (const TuttiConnection *connection, const TuttiTask *task)
{
  const TuttiPendingOp *pending;

  for (int queue = 0; queue < TUTTI_N_QUEUES; queue++)
    TAILQ_FOREACH (pending, &connection->queues[queue], entry)
      if (pending->task == task)
        return TRUE;
  return FALSE;
}

/* Of the lanes to its peer on which @task has a transfer. */
static gboolean
is_first_lane_of (const TuttiConnection *lane, const TuttiTask *task)
{
  TUTTI_FOREACH_LANE (connection, lane->engine, lane->rank)
    if (has_op_of (connection, task))
      return connection == lane;
  return FALSE;
}

/* Returns: (transfer full): the ranks that @task has transfers under way with. */
static GArray *
awaited_ranks (const TuttiTask *task)
{
  const TuttiEngine *engine = task->comm->engine;
  GArray *ranks = g_array_new (FALSE, FALSE, sizeof (int));

  for (size_t i = 0; i < engine->busy.length; i++)
    if (is_first_lane_of (engine->busy.items[i], task))
      g_array_append_val (ranks, engine->busy.items[i]->rank);
  return ranks;
}

/* Returns: why a transfer with @rank can never finish, or NULL. */
static const GError *
obstacle (const TuttiEngine *engine, int rank)
{
  const GError *reason = NULL;

  TUTTI_FOREACH_LANE (connection, engine, rank) {
    if (connection->error != NULL)
      return connection->error;
    if (connection->endpoint == NULL && rank < engine->rank)
      reason = tutti_listener_fault (connection->transport->local ? engine->local_listener
                                                                  : engine->network_listener);
  }
  return reason;
}

static void
fail_if_hopeless (TuttiComm *comm, const GArray *awaited)
{
  GError *loss = tutti_watchdog_loss (comm);

  if (loss != NULL)
    tutti_comm_fail_all (comm, loss);
  for (guint i = 0; i < awaited->len; i++) {
    const GError *reason = obstacle (comm->engine, g_array_index (awaited, int, i));
    if (reason != NULL)
      tutti_comm_fail_all (comm, g_error_copy (reason));
  }
}

static void
report_stall (TuttiTask *task, const GArray *awaited)
{
  TuttiEngine *engine = task->comm->engine;
  const int *ranks = (const int *) awaited->data;

  if (awaited->len == 0)
    return;

  const TuttiControlMessage message = { .kind = TUTTI_MESSAGE_STALLED,
                                        .peer = ranks[0],
                                        .comm = task->comm->id,
                                        .sequence = task->sequence,
                                        .signature = task->signature };
  for (guint i = 0; i < awaited->len; i++)
    TUTTI_FOREACH_LANE (connection, engine, ranks[i])
      tutti_send_remind (connection);
  if (!tutti_control_is_backed_up (engine->control))
    tutti_watchdog_send (engine, message);
  tutti_notify_stall (engine, &message, awaited);
}

/* The rank that this one waits for may itself be waiting, so all are asked. */
static void
start_roll_call (TuttiTask *task, const GArray *awaited, double now)
{
  TuttiComm *comm = task->comm;
  g_autoptr (GString) names = g_string_new (NULL);

  if (awaited->len > 0)
    tutti_ranks_describe (awaited, names);
  comm->engine->has_timed_out = TRUE;
  comm->roll_call.started = now;
  comm->roll_call.present = g_new0 (guint8, comm->engine->size);
  comm->roll_call.timeout = g_error_new (
      TUTTI_ERROR, TUTTI_ERROR_TIMEOUT, "%s timed out after %g s, with rank %d waiting for %s",
      tutti_operator_names[task->signature.op], comm->timeout, comm->engine->rank, names->str);
  tutti_watchdog_send (comm->engine,
                       (TuttiControlMessage){ .kind = TUTTI_MESSAGE_ROLL_CALL, .comm = comm->id });
}

static GError *
verdict (const TuttiComm *comm, gboolean server_answered)
{
  const TuttiEngine *engine = comm->engine;
  g_autoptr (GArray) silent = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GString) text = g_string_new (NULL);

  if (!server_answered && tutti_control_is_open (engine->control) &&
      engine->membership.server_rank >= 0)
    g_array_append_val (silent, engine->membership.server_rank);
  for (int i = 0; server_answered && comm->roll_call.caller == engine->rank && i < comm->size; i++)
    if (!comm->roll_call.present[comm->members[i]])
      g_array_append_val (silent, comm->members[i]);
  if (silent->len > 0) {
    tutti_ranks_describe (silent, text);
    g_string_append (text, silent->len == 1 ? " is frozen or has not made the call: "
                                            : " are frozen or have not made the call: ");
  }
  g_string_append (text, comm->roll_call.timeout->message);
  return g_error_new_literal (TUTTI_ERROR, TUTTI_ERROR_TIMEOUT, text->str);
}

/* Only the rank whose roll call the bootstrap server passed on gets the answers; the rest await its
 * verdict. */
static void
finish_roll_call (TuttiComm *comm, double now)
{
  const TuttiRollCall *roll_call = &comm->roll_call;
  const gboolean received = roll_call->received > roll_call->started - VERDICT_SECONDS;
  const gboolean is_caller = received && roll_call->caller == comm->engine->rank;

  if (!tutti_control_is_open (comm->engine->control) ||
      (is_caller ? now > roll_call->received + ROLL_CALL_SECONDS
                 : now > roll_call->started + VERDICT_SECONDS))
    tutti_comm_fail_all (comm, verdict (comm, received));
}

static void
examine (TuttiTask *task, double now)
{
  TuttiComm *comm = task->comm;

  if (task->has_moved) {
    task->has_moved = FALSE;
    task->still_since = now;
    task->next_stall_report = now + FIRST_STALL_REPORT;
  }
  if (task->awaits_check || now < task->still_since + MIN (GRACE_SECONDS, comm->timeout))
    return;

  g_autoptr (GArray) awaited = awaited_ranks (task);
  if (now >= comm->engine->last_failure + GRACE_SECONDS)
    fail_if_hopeless (comm, awaited);
  if (comm->error != NULL)
    return;
  if (now >= task->next_stall_report) {
    task->next_stall_report = now + STALL_REPORT_PERIOD;
    report_stall (task, awaited);
  }
  if (comm->roll_call.timeout == NULL && now >= task->still_since + comm->timeout)
    start_roll_call (task, awaited, now);
}

void
tutti_watchdog_round (TuttiEngine *engine, double now)
{
  TuttiTask *task;

  engine->last_round = now;
  tutti_ring_mend (engine);
  TAILQ_FOREACH (task, &engine->active, entry)
    examine (task, now);
  for (guint i = 0; i < engine->comms->len; i++) {
    TuttiComm *comm = engine->comms->pdata[i];
    if (comm->roll_call.timeout != NULL && comm->error == NULL)
      finish_roll_call (comm, now);
    /* The bootstrap server may have gone before it passed the abort on. */
    tutti_notify_failure (comm);
  }
}
