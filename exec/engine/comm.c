#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/engine/private.h"

static gboolean
check_members (const TuttiComm *comm, GError **error)
{
  const TuttiEngine *engine = comm->engine;
  g_autofree guint8 *seen = g_new0 (guint8, engine->size);

  for (int i = 0; i < comm->size; i++) {
    const int member = comm->members[i];
    if (member < 0 || member >= engine->size)
      return tutti_refuse (error, "rank %d is not among the job's %d", member, engine->size);
    if (seen[member]++)
      return tutti_refuse (error, "rank %d is in the communicator twice", member);
  }
  if (comm->rank < 0)
    return tutti_refuse (error, "rank %d is not in its own communicator", engine->rank);
  return tutti_comm_find (engine, comm->id) == NULL ||
         tutti_refuse (error, "these ranks have a communicator with this id already");
}

TuttiComm *
tutti_comm_new (TuttiEngine *engine, uint64_t id, const int *members, int n_members, double timeout,
                GError **error)
{
  TuttiComm *comm = g_new0 (TuttiComm, 1);

  comm->engine = engine;
  comm->size = members != NULL ? MAX (n_members, 0) : engine->size;
  comm->members = g_new (int, comm->size);
  /* Siblings may be given one id, and must not take each other's messages for their own. */
  id = tutti_mix (0, id);
  for (int i = 0; i < comm->size; i++) {
    comm->members[i] = members != NULL ? members[i] : i;
    id = tutti_mix (id, comm->members[i]);
  }
  comm->id = (uint32_t) id;
  comm->rank = tutti_comm_rank_of (comm, engine->rank);
  comm->timeout = timeout;
  comm->pairs = g_new0 (TuttiPairCount, comm->size);
  TAILQ_INIT (&comm->queued);
  if (!check_members (comm, error)) {
    tutti_comm_free (comm);
    return NULL;
  }
  g_ptr_array_add (engine->comms, comm);
  tutti_pending_aborts_apply (comm);
  return comm;
}

static void
drop_unexpected (TuttiComm *comm)
{
  for (int i = 0; i < comm->size; i++)
    TUTTI_FOREACH_LANE (connection, comm->engine, comm->members[i])
      tutti_unexpected_drop (connection, comm->id);
}

void
tutti_comm_free (TuttiComm *comm)
{
  if (comm == NULL)
    return;
  if (g_ptr_array_remove (comm->engine->comms, comm)) {
    drop_unexpected (comm);
    tutti_pending_aborts_forget (comm);
  }
  g_clear_error (&comm->error);
  g_clear_error (&comm->roll_call.timeout);
  g_free (comm->roll_call.present);
  g_free (comm->pairs);
  g_free (comm->members);
  g_free (comm);
}

int
tutti_comm_rank (const TuttiComm *comm)
{
  return comm->rank;
}

int
tutti_comm_size (const TuttiComm *comm)
{
  return comm->size;
}

const GError *
tutti_comm_error (const TuttiComm *comm)
{
  return comm->error;
}

TuttiComm *
tutti_comm_find (const TuttiEngine *engine, uint32_t id)
{
  for (guint i = 0; i < engine->comms->len; i++) {
    TuttiComm *comm = engine->comms->pdata[i];
    if (comm->id == id)
      return comm;
  }
  return NULL;
}

int
tutti_comm_rank_of (const TuttiComm *comm, int member)
{
  for (int i = 0; i < comm->size; i++)
    if (comm->members[i] == member)
      return i;
  return -1;
}

static void
activate (TuttiTask *task)
{
  if (task->check != NULL) {
    tutti_argcheck_begin (task);
    task->comm->engine->n_running++;
    activate (task->check);
  }
  task->state = TUTTI_TASK_ACTIVE;
  task->awaits_check = FALSE;
  task->may_have_ready = task->has_moved = TRUE;
  task->comm->has_active_collective |= task->sequence != 0;
  TAILQ_INSERT_TAIL (&task->comm->engine->active, task, entry);
}

static void
number_collective (TuttiComm *comm, TuttiTask *task)
{
  comm->last_started = comm->last_started == UINT32_MAX ? 1 : comm->last_started + 1;
  task->sequence = comm->last_started;
  comm->recent[task->sequence % TUTTI_N_RECENT].sequence = task->sequence;
  comm->recent[task->sequence % TUTTI_N_RECENT].signature = task->signature;
}

void
tutti_comm_submit (TuttiComm *comm, TuttiTask *task)
{
  comm->engine->n_running++;
  if (task->pairing != NULL)
    tutti_pairing_start (task->pairing, comm, task->call);
  else
    number_collective (comm, task);
  if (task->sequence != 0 && comm->has_active_collective) {
    task->state = TUTTI_TASK_QUEUED;
    TAILQ_INSERT_TAIL (&comm->queued, task, entry);
  } else {
    activate (task);
  }
}

void
tutti_comm_retire (TuttiComm *comm, TuttiTask *task)
{
  TuttiTask *next = TAILQ_FIRST (&comm->queued);

  TAILQ_REMOVE (&comm->engine->active, task, entry);
  task->state = TUTTI_TASK_IDLE;
  task->failed = comm->error != NULL;
  comm->engine->n_running--;
  if (g_steal_pointer (&task->checked) != NULL)
    return;
  comm->engine->n_ended++;
  if (task->sequence == 0)
    return;
  comm->last_ended = task->sequence;
  comm->has_active_collective = FALSE;
  if (next != NULL) {
    TAILQ_REMOVE (&comm->queued, next, entry);
    activate (next);
  }
}

void
tutti_comm_compare (TuttiComm *comm, int member, uint32_t sequence, const TuttiSignature *signature)
{
  const TuttiSignature *own = &comm->recent[sequence % TUTTI_N_RECENT].signature;

  if (sequence != 0 && comm->recent[sequence % TUTTI_N_RECENT].sequence == sequence &&
      !tutti_signature_equal (own, signature))
    tutti_comm_fail_all (comm, tutti_signature_mismatch (own, comm->rank, signature,
                                                         tutti_comm_rank_of (comm, member)));
}

void
tutti_comm_fail (TuttiComm *comm, GError *reason)
{
  if (comm->error != NULL) {
    g_error_free (reason);
    return;
  }
  comm->error = reason;
  comm->engine->has_failures = TRUE;
}

void
tutti_comm_fail_all (TuttiComm *comm, GError *reason)
{
  if (comm->error == NULL) {
    TuttiControlMessage message = tutti_message_of_error (TUTTI_MESSAGE_ABORT, reason);
    message.comm = comm->id;
    tutti_watchdog_send (comm->engine, message);
    comm->must_notify = TRUE;
  }
  tutti_comm_fail (comm, reason);
}

void
tutti_comm_abort (TuttiComm *comm, const GError *reason)
{
  tutti_comm_fail_all (comm, g_error_copy (reason));
  tutti_comms_clear_failures (comm->engine);
}

static void
drop_failed_transfers (TuttiConnection *connection)
{
  TuttiPendingOp *pending;

  if (connection->endpoint != NULL && connection->transport->reclaim != NULL)
    connection->transport->reclaim (connection->endpoint);
  if (connection->bulk.out != NULL && connection->transport->reclaim != NULL)
    connection->transport->reclaim (connection->bulk.out);
  TAILQ_FOREACH (pending, &connection->queues[TUTTI_SENDABLE], entry)
    if (pending->task->comm->error != NULL && pending->eager)
      connection->credit += tutti_eager_cost (pending->bytes);
  for (int queue = 0; queue < TUTTI_N_QUEUES; queue++)
    connection->n_pending -= tutti_pending_drop_failed (&connection->queues[queue]);
}

static TuttiTask *
first_failed_task (const TuttiEngine *engine)
{
  TuttiTask *task;

  TAILQ_FOREACH (task, &engine->active, entry)
    if (task->comm->error != NULL)
      return task;
  return NULL;
}

void
tutti_comms_clear_failures (TuttiEngine *engine)
{
  engine->has_failures = FALSE;
  for (size_t i = 0; i < engine->busy.length; i++)
    drop_failed_transfers (engine->busy.items[i]);
  for (TuttiTask *task; (task = first_failed_task (engine)) != NULL;) {
    tutti_pending_drop_failed (&task->locals);
    tutti_comm_retire (task->comm, task);
  }
  for (guint i = 0; i < engine->comms->len; i++) {
    TuttiComm *comm = engine->comms->pdata[i];
    if (comm->error != NULL)
      drop_unexpected (comm);
    tutti_notify_failure (comm);
  }
}
