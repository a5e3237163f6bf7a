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

static TuttiStep *
step_new (TuttiTask *task, const TuttiOp *op)
{
  TuttiSteps *spare = &task->comm->engine->spare_steps;
  TuttiStep *step = TAILQ_FIRST (spare);

  if (step != NULL)
    TAILQ_REMOVE (spare, step, entry);
  else
    step = g_new (TuttiStep, 1);
  /* Clearing it whole would take a string instruction, which is slow to start. */
  step->task = task;
  step->op = op;
  step->bytes = op->count << task->operands.shift;
  step->done = step->loan = 0;
  step->work.op = NULL;
  step->eager = step->announced = step->is_copied = step->is_withdrawn = FALSE;
  return step;
}

static void
step_release (TuttiStep *step)
{
  TAILQ_INSERT_HEAD (&step->task->comm->engine->spare_steps, step, entry);
}

uint64_t
tutti_task_bytes (const TuttiTask *task)
{
  return MAX (task->demands.bytes[TUTTI_INPUT], task->demands.bytes[TUTTI_OUTPUT]);
}

/* A message that would land in the scratch only to be reduced is reduced as it arrives. A result
 * that nothing waits for need not stay in the cache. */
void
tutti_step_plan_work (TuttiStep *step)
{
  const TuttiTask *task = step->task;
  const TuttiOp *reduce =
      step->op->feeds_reduce ? tutti_cursor_claim_reduce (task->cursor, step->op) : NULL;

  if (reduce != NULL)
    step->work = (TuttiWork){ reduce, tutti_op_source_from (reduce, step->op), step->bytes };
  else
    step->work = (TuttiWork){ step->op, (int) step->op->n_sources, step->bytes };
  if (step->bytes > TUTTI_EAGER_BYTES && tutti_cursor_waiter (task->cursor, step->work.op) == NULL)
    step->work.whole = tutti_task_bytes (task);
}

void
tutti_step_complete (TuttiStep *step)
{
  TuttiTask *task = step->task;

  tutti_cursor_complete (task->cursor, step->op);
  if (step->work.op != NULL && step->work.op != step->op)
    tutti_cursor_complete (task->cursor, step->work.op);
  task->may_have_ready = task->has_moved = TRUE;
  step_release (step);
}

size_t
tutti_steps_drop_failed (TuttiSteps *steps)
{
  size_t n_dropped = 0;

  for (TuttiStep *step = TAILQ_FIRST (steps), *next; step != NULL; step = next) {
    next = TAILQ_NEXT (step, entry);
    if (step->task->comm->error == NULL)
      continue;
    TAILQ_REMOVE (steps, step, entry);
    step_release (step);
    n_dropped++;
  }
  return n_dropped;
}

static void
start_transfer (TuttiTask *task, const TuttiOp *op)
{
  TuttiComm *comm = task->comm;
  TuttiConnection *connection =
      tutti_connection_on (comm->engine, comm->members[op->peer], op->lane);
  TuttiStep *step = step_new (task, op);

  step->key = (TuttiKey){ task->pairing != NULL ? tutti_pairing_tag (task->pairing, op) : op->tag,
                          comm->id, task->sequence };
  if (task->checked != NULL)
    step->key.tag |= TUTTI_ARGCHECK_TAG;
  task->transports |= connection->transport_bit;
  connection->n_steps++;
  tutti_connection_mark_busy (connection);
  if (op->kind == TUTTI_OP_SEND)
    tutti_send_post (connection, step);
  else
    tutti_receive_post (connection, step);
}

static void
start_ready (TuttiTask *task)
{
  const TuttiOp *op;

  while (task->comm->error == NULL && (op = tutti_cursor_next (task->cursor)) != NULL) {
    if (tutti_op_is_transfer (op)) {
      start_transfer (task, op);
    } else if (op->kind == TUTTI_OP_FENCE) {
      tutti_cursor_complete (task->cursor, op);
    } else {
      TuttiStep *step = step_new (task, op);
      tutti_step_plan_work (step);
      TAILQ_INSERT_TAIL (&task->locals, step, entry);
    }
  }
  task->may_have_ready = FALSE;
}

/* Returns: the bytes done. */
static uint64_t
work_on (TuttiTask *task, TuttiStep *step)
{
  const uint64_t length = MIN (step->bytes - step->done, SLICE);

  tutti_operands_apply (&task->operands, &step->work, step->done, length, NULL);
  step->done += length;
  task->has_moved = TRUE;
  if (step->done == step->bytes) {
    TAILQ_REMOVE (&task->locals, step, entry);
    tutti_step_complete (step);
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

const TuttiSchedule *
tutti_task_schedule (const TuttiTask *task)
{
  return task->schedule;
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
