#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "exec/engine/private.h"

/* A local operation is done in slices of this size, between which messages keep moving. */
#define SLICE ((uint64_t) 512 << 10)

TuttiTask *
tutti_task_new (TuttiComm *comm, TuttiSchedule *schedule, uint16_t recipe)
{
  const TuttiCall *call = tutti_schedule_call (schedule);
  TuttiTask *task = g_new0 (TuttiTask, 1);

  task->comm = comm;
  task->schedule = schedule;
  task->call = call;
  task->cursor = tutti_cursor_new (schedule);
  task->signature = tutti_signature_of (call, recipe);
  task->demands = tutti_demands_of (schedule);
  task->operands.call = call;
  task->operands.shift = __builtin_ctzl (tutti_dtype_size (call->dtype));
  TAILQ_INIT (&task->locals);
  if (call->op == TUTTI_SENDRECV)
    task->pairing = tutti_pairing_new (schedule);
  return task;
}

void
tutti_task_free (TuttiTask *task)
{
  if (task == NULL)
    return;
  if (tutti_task_is_running (task)) {
    g_autoptr (GError) reason =
        g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "rank %d gave up in the middle of %s",
                     task->comm->engine->rank, tutti_operator_names[task->call->op]);
    tutti_comm_abort (task->comm, reason);
  }
  tutti_cursor_free (task->cursor);
  tutti_schedule_free (task->schedule);
  tutti_pairing_free (task->pairing);
  g_free (task->balances);
  g_free (task);
}

static TuttiPendingOp *
op_new (TuttiTask *task, const TuttiOp *op)
{
  TuttiPendingOps *spare = &task->comm->engine->spare_ops;
  TuttiPendingOp *pending = TAILQ_FIRST (spare);

  if (pending != NULL)
    TAILQ_REMOVE (spare, pending, entry);
  else
    pending = g_new (TuttiPendingOp, 1);
  /* Clearing it whole would take a string instruction, which is slow to start. */
  pending->task = task;
  pending->op = op;
  pending->bytes = op->count << task->operands.shift;
  pending->done = pending->zcopy = 0;
  pending->compute.op = NULL;
  pending->eager = pending->announced = pending->is_copied = pending->is_cancelled = FALSE;
  return pending;
}

static void
op_release (TuttiPendingOp *pending)
{
  TAILQ_INSERT_HEAD (&pending->task->comm->engine->spare_ops, pending, entry);
}

uint64_t
tutti_task_bytes (const TuttiTask *task)
{
  return MAX (task->demands.bytes[TUTTI_INPUT], task->demands.bytes[TUTTI_OUTPUT]);
}

/* A message that would land in the scratch only to be reduced is reduced as it arrives. A result
 * that nothing waits for need not stay in the cache. */
void
tutti_pending_plan_compute (TuttiPendingOp *pending)
{
  const TuttiTask *task = pending->task;
  const TuttiOp *reduce =
      pending->op->feeds_reduce ? tutti_cursor_claim_reduce (task->cursor, pending->op) : NULL;

  if (reduce != NULL)
    pending->compute =
        (TuttiCompute){ reduce, tutti_op_source_from (reduce, pending->op), pending->bytes };
  else
    pending->compute = (TuttiCompute){ pending->op, (int) pending->op->n_sources, pending->bytes };
  if (pending->bytes > TUTTI_EAGER_BYTES &&
      tutti_cursor_waiter (task->cursor, pending->compute.op) == NULL)
    pending->compute.whole = tutti_task_bytes (task);
}

void
tutti_pending_complete (TuttiPendingOp *pending)
{
  TuttiTask *task = pending->task;

  tutti_cursor_complete (task->cursor, pending->op);
  if (pending->compute.op != NULL && pending->compute.op != pending->op)
    tutti_cursor_complete (task->cursor, pending->compute.op);
  task->may_have_ready = task->has_moved = TRUE;
  op_release (pending);
}

size_t
tutti_pending_drop_failed (TuttiPendingOps *ops)
{
  size_t n_dropped = 0;

  for (TuttiPendingOp *pending = TAILQ_FIRST (ops), *next; pending != NULL; pending = next) {
    next = TAILQ_NEXT (pending, entry);
    if (pending->task->comm->error == NULL)
      continue;
    TAILQ_REMOVE (ops, pending, entry);
    op_release (pending);
    n_dropped++;
  }
  return n_dropped;
}

static void
start_transfer (TuttiTask *task, const TuttiOp *op)
{
  TuttiComm *comm = task->comm;
  TuttiConnection *connection =
      tutti_connection_on (comm->engine, comm->members[op->peer],
                           tutti_lane_names_path (op->lane) ? TUTTI_LANE_NEAREST : op->lane);
  TuttiPendingOp *pending = op_new (task, op);

  pending->key =
      (TuttiKey){ task->pairing != NULL ? tutti_pairing_tag (task->pairing, op) : op->tag, comm->id,
                  task->sequence };
  if (task->checked != NULL)
    pending->key.tag |= TUTTI_ARGCHECK_TAG;
  task->transports |= connection->transport_bit;
  connection->n_pending++;
  tutti_connection_mark_busy (connection);
  if (op->kind == TUTTI_OP_SEND)
    tutti_send_post (connection, pending);
  else
    tutti_receive_post (connection, pending);
}

static void
start_ready (TuttiTask *task)
{
  const TuttiOp *op;

  while (task->comm->error == NULL && (op = tutti_cursor_next (task->cursor)) != NULL) {
    if (tutti_op_is_transfer (op)) {
      if (task->checked != NULL && tutti_argcheck_is_implied (task, op))
        tutti_cursor_complete (task->cursor, op);
      else
        start_transfer (task, op);
    } else if (op->kind == TUTTI_OP_FENCE) {
      tutti_cursor_complete (task->cursor, op);
    } else {
      TuttiPendingOp *pending = op_new (task, op);
      tutti_pending_plan_compute (pending);
      TAILQ_INSERT_TAIL (&task->locals, pending, entry);
    }
  }
  task->may_have_ready = FALSE;
}

/* Returns: the bytes done. */
static uint64_t
work_on (TuttiTask *task, TuttiPendingOp *pending)
{
  const uint64_t length = MIN (pending->bytes - pending->done, SLICE);

  tutti_operands_apply (&task->operands, &pending->compute, pending->done, length, NULL);
  pending->done += length;
  task->has_moved = TRUE;
  if (pending->done == pending->bytes) {
    TAILQ_REMOVE (&task->locals, pending, entry);
    tutti_pending_complete (pending);
  }
  return length;
}

/* For a task whose operations are done. */
static void
finish (TuttiTask *task)
{
  if (task->checked != NULL)
    tutti_argcheck_end (task);
  else if (task->check != NULL && tutti_task_is_running (task->check))
    task->awaits_check = TRUE;
  else
    tutti_comm_retire (task->comm, task);
}

gboolean
tutti_task_advance (TuttiTask *task)
{
  if (!task->may_have_ready && TAILQ_EMPTY (&task->locals))
    return FALSE;

  for (uint64_t worked = 0;;) {
    if (task->may_have_ready)
      start_ready (task);
    if (TAILQ_EMPTY (&task->locals) || worked >= SLICE)
      break;
    worked += work_on (task, TAILQ_FIRST (&task->locals));
  }
  if (tutti_cursor_fault (task->cursor) != NULL)
    tutti_comm_fail_all (task->comm, g_error_copy (tutti_cursor_fault (task->cursor)));
  else if (task->comm->error == NULL && tutti_cursor_finished (task->cursor))
    finish (task);
  return TRUE;
}

gboolean
tutti_task_is_running (const TuttiTask *task)
{
  return task->state != TUTTI_TASK_IDLE;
}

gboolean
tutti_task_is_stalled (const TuttiTask *task, double seconds)
{
  return !task->has_moved && task->comm->engine->last_round >= task->still_since + seconds;
}

void
tutti_task_sign (TuttiTask *task, uint32_t n_skipped, TuttiFloat8 float8)
{
  task->signature.n_skipped = n_skipped;
  task->signature.float8 = float8;
}

void
tutti_task_await_receivers (TuttiTask *task)
{
  task->awaits_receivers = TRUE;
}

uint64_t
tutti_task_hash (const TuttiTask *task)
{
  return tutti_cursor_hash (task->cursor) + task->check_hash;
}

unsigned
tutti_task_transports (const TuttiTask *task)
{
  return task->transports;
}
