/* Finds out why a task stands still. It makes its rounds only while a rank is waiting, so calls
 * that go well never pay for it. */
#include "base/core/error.h"
#include "exec/engine/private.h"
#include "exec/os/clock.h"

/* After bad news a task gets this long to finish with what is already on its way, and for the
 * news of the first cause to arrive. */
#define GRACE_SECONDS 0.25

/* When a task that stands still shows its call to the others, and how often again. */
#define FIRST_COMPLAINT 0.5
#define COMPLAINT_PERIOD 2.0

#define ROLL_CALL_SECONDS 0.5
#define VERDICT_SECONDS 1.5

void
tutti_watchdog_say (TuttiEngine *engine, TuttiNotice notice)
{
  notice.rank = engine->rank;
  tutti_line_say (engine->control, &notice);
}

static void
note_loss (TuttiEngine *engine, int rank)
{
  g_array_append_val (engine->lost, rank);
  engine->last_bad_news = tutti_now ();
}

void
tutti_watchdog_note_absence (TuttiEngine *engine, int rank)
{
  /* An open pipe ends by itself, after its last frame. */
  if (rank >= 0 && rank < engine->rank && tutti_connection_to (engine, rank)->pipe == NULL)
    tutti_connection_end (engine->connections[rank], NULL);
}

static void
note_leaving (TuttiEngine *engine, int rank)
{
  if (rank < 0) {
    engine->hub_has_left = TRUE;
    rank = engine->membership.hub_rank;
  }
  tutti_watchdog_note_absence (engine, rank);
}

static void
hear_member (TuttiComm *comm, const TuttiNotice *notice)
{
  TuttiRollCall *roll_call = &comm->roll_call;

  if (notice->kind == TUTTI_NOTICE_STALLED) {
    tutti_comm_compare (comm, notice->rank, notice->sequence, &notice->signature);
  } else if (notice->kind == TUTTI_NOTICE_ABORT) {
    tutti_comm_fail (comm, tutti_notice_error (notice));
    comm->owes_news = FALSE;
    comm->engine->has_timed_out |= notice->code == TUTTI_ERROR_TIMEOUT;
  } else if (notice->kind == TUTTI_NOTICE_ROLL_CALL) {
    roll_call->caller = notice->rank;
    roll_call->heard = tutti_now ();
    tutti_watchdog_say (
        comm->engine,
        (TuttiNotice){ .kind = TUTTI_NOTICE_PRESENT, .peer = notice->rank, .comm = comm->id });
  } else if (notice->kind == TUTTI_NOTICE_PRESENT && roll_call->present != NULL) {
    roll_call->present[notice->rank] = TRUE;
  }
}

void
tutti_watchdog_hear (void *data, const TuttiNotice *notice)
{
  TuttiEngine *engine = data;
  TuttiComm *comm;

  if (notice == NULL) {
    if (!engine->hub_has_left && engine->membership.hub_rank >= 0)
      note_loss (engine, engine->membership.hub_rank);
  } else if (notice->kind == TUTTI_NOTICE_LOST) {
    note_loss (engine, notice->rank);
  } else if (notice->kind == TUTTI_NOTICE_LEFT) {
    note_leaving (engine, notice->rank);
  } else if ((comm = tutti_comm_find (engine, notice->comm)) != NULL) {
    hear_member (comm, notice);
  } else if (notice->kind == TUTTI_NOTICE_ABORT) {
    tutti_absent_keep_abort (engine, notice);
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
has_step_of (const TuttiConnection *connection, const TuttiTask *task)
{
  const TuttiStep *step;

  for (int queue = 0; queue < TUTTI_N_QUEUES; queue++)
    TAILQ_FOREACH (step, &connection->queues[queue], entry)
      if (step->task == task)
        return TRUE;
  return FALSE;
}

/* Of the lanes to its peer on which @task has a transfer. */
static gboolean
is_first_lane_of (const TuttiConnection *lane, const TuttiTask *task)
{
  TUTTI_FOREACH_LANE (connection, lane->engine, lane->rank)
    if (has_step_of (connection, task))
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
    if (connection->pipe == NULL && rank < engine->rank)
      reason = tutti_door_fault (connection->transport->local ? engine->local_door
                                                              : engine->network_door);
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
complain (TuttiTask *task, const GArray *awaited)
{
  TuttiEngine *engine = task->comm->engine;
  const int *ranks = (const int *) awaited->data;

  if (awaited->len == 0)
    return;

  const TuttiNotice notice = { .kind = TUTTI_NOTICE_STALLED,
                               .peer = ranks[0],
                               .comm = task->comm->id,
                               .sequence = task->sequence,
                               .signature = task->signature };
  for (guint i = 0; i < awaited->len; i++)
    TUTTI_FOREACH_LANE (connection, engine, ranks[i])
      tutti_send_remind (connection);
  if (!tutti_line_is_backed_up (engine->control))
    tutti_watchdog_say (engine, notice);
  tutti_letters_complain (engine, &notice, awaited);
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
  tutti_watchdog_say (comm->engine,
                      (TuttiNotice){ .kind = TUTTI_NOTICE_ROLL_CALL, .comm = comm->id });
}

static GError *
verdict (const TuttiComm *comm, gboolean hub_answered)
{
  const TuttiEngine *engine = comm->engine;
  g_autoptr (GArray) silent = g_array_new (FALSE, FALSE, sizeof (int));
  g_autoptr (GString) text = g_string_new (NULL);

  if (!hub_answered && tutti_line_is_open (engine->control) && engine->membership.hub_rank >= 0)
    g_array_append_val (silent, engine->membership.hub_rank);
  for (int i = 0; hub_answered && comm->roll_call.caller == engine->rank && i < comm->size; i++)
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

/* Only the rank whose roll call the hub passed on hears the answers; the rest await its verdict. */
static void
finish_roll_call (TuttiComm *comm, double now)
{
  const TuttiRollCall *roll_call = &comm->roll_call;
  const gboolean heard = roll_call->heard > roll_call->started - VERDICT_SECONDS;
  const gboolean is_caller = heard && roll_call->caller == comm->engine->rank;

  if (!tutti_line_is_open (comm->engine->control) ||
      (is_caller ? now > roll_call->heard + ROLL_CALL_SECONDS
                 : now > roll_call->started + VERDICT_SECONDS))
    tutti_comm_fail_all (comm, verdict (comm, heard));
}

static void
examine (TuttiTask *task, double now)
{
  TuttiComm *comm = task->comm;

  if (task->has_moved) {
    task->has_moved = FALSE;
    task->still_since = now;
    task->next_complaint = now + FIRST_COMPLAINT;
  }
  if (task->awaits_check || now < task->still_since + MIN (GRACE_SECONDS, comm->timeout))
    return;

  g_autoptr (GArray) awaited = awaited_ranks (task);
  if (now >= comm->engine->last_bad_news + GRACE_SECONDS)
    fail_if_hopeless (comm, awaited);
  if (comm->error != NULL)
    return;
  if (now >= task->next_complaint) {
    task->next_complaint = now + COMPLAINT_PERIOD;
    complain (task, awaited);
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
    /* The hub may have gone before it passed the abort on. */
    tutti_letters_tell_failure (comm);
  }
}
