/* A communicator has one active collective at a time, so its calls share their check's task. */
#include "algos/select/argcheck.h"

#include "exec/engine/private.h"

TuttiTask *
tutti_task_new_argcheck (TuttiComm *comm, TuttiSchedule *schedule)
{
  const uint64_t count = tutti_schedule_call (schedule)->count;
  TuttiTask *check = tutti_task_new (comm, schedule, 0);
  uint64_t *balances = g_new (uint64_t, count + tutti_schedule_writer (schedule)->scratch_count);

  check->balances = balances;
  if (balances != NULL)
    tutti_operands_bind (&check->operands, &check->demands,
                         &(TuttiBuffers){ balances, balances, balances + count }, NULL);
  return check;
}

void
tutti_task_set_argcheck (TuttiTask *task, TuttiTask *check)
{
  task->check = check;
}

void
tutti_argcheck_begin (TuttiTask *task)
{
  TuttiTask *check = task->check;

  check->checked = task;
  check->signature = task->signature;
  check->sequence = task->sequence;
  tutti_argcheck_write (task->call, check->balances);
  tutti_cursor_rewind (check->cursor);
}

/* Between two ranks, a small call's own message brings the same signature at once. */
gboolean
tutti_argcheck_is_implied (const TuttiTask *check, const TuttiOp *transfer)
{
  const TuttiCall *call = check->checked->call;

  if (call->n_ranks != 2 || !tutti_operator_has_root (call->op) ||
      tutti_call_bytes (call) > TUTTI_EAGER_BYTES)
    return FALSE;

  const gboolean sends_data = (call->rank == call->root) != (call->op == TUTTI_REDUCE);
  return sends_data == (transfer->kind == TUTTI_OP_SEND);
}

void
tutti_argcheck_end (TuttiTask *check)
{
  TuttiTask *task = check->checked;
  GError *error = NULL;

  if (!tutti_argcheck_verify (task->call, check->balances, &error)) {
    tutti_comm_fail_all (task->comm, error);
    return;
  }
  task->check_hash = tutti_cursor_hash (check->cursor);
  task->may_have_ready = task->has_moved = TRUE;
  tutti_comm_retire (task->comm, check);
}
