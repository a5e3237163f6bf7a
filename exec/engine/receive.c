#include "base/core/error.h"
#include "exec/engine/private.h"

void
tutti_receive_repay (TuttiConnection *connection, uint64_t credit)
{
  connection->credit_owed += credit;
  if (connection->credit_owed < TUTTI_CREDIT / 4)
    return;
  tutti_send_control (
      connection, (TuttiFrame){ .kind = TUTTI_FRAME_CREDIT, .credit = connection->credit_owed });
  connection->credit_owed = 0;
}

static void
announce (TuttiConnection *connection, TuttiStep *step)
{
  if (!step->announced)
    tutti_send_control (connection, tutti_step_frame (step, TUTTI_FRAME_READY));
  step->announced = TRUE;
}

static void
absorb (TuttiConnection *connection, TuttiStep *step, const void *payload, size_t length)
{
  if (step->work.op == NULL)
    tutti_step_plan_work (step);
  if (payload != NULL)
    tutti_operands_apply (&step->task->operands, &step->work, step->done, length, payload);
  step->done += length;
  step->task->has_moved = TRUE;
  if (step->done == step->bytes)
    tutti_connection_complete (connection, TUTTI_EXPECTED, step);
}

static void
reject (TuttiConnection *connection)
{
  tutti_connection_end (connection,
                        g_error_new (TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "a message is out of order"));
}

/* @frame is an EAGER or an ASK. */
static void
meet (TuttiConnection *connection, TuttiStep *step, const TuttiFrame *frame, const void *payload)
{
  if (!tutti_step_agrees (step, frame))
    return;
  if (frame->kind == TUTTI_FRAME_ASK)
    announce (connection, step);
  else if (step->announced)
    reject (connection);
  else
    absorb (connection, step, payload, frame->length);
}

void
tutti_receive_post (TuttiConnection *connection, TuttiStep *step)
{
  TuttiEarly *early = tutti_early_take (connection, &connection->early_sends, step);

  TAILQ_INSERT_TAIL (&connection->queues[TUTTI_EXPECTED], step, entry);
  if (early != NULL) {
    meet (connection, step, &early->frame, early->payload);
    tutti_early_release (connection, early);
  } else if (step->bytes > connection->eager_bytes) {
    announce (connection, step);
    tutti_send_pump (connection);
  } else if (step->op->feeds_reduce) {
    /* While the message is on its way. If its reduce is not free yet, that is looked at again. */
    tutti_step_plan_work (step);
    if (step->work.op == step->op)
      step->work.op = NULL;
  }
}

static void
on_send (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
{
  TuttiStep *step = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);

  if (step == NULL) {
    tutti_early_keep (connection, frame, payload);
    return;
  }
  meet (connection, step, frame, payload);
  if (frame->kind == TUTTI_FRAME_EAGER)
    tutti_receive_repay (connection, tutti_eager_cost (frame->length));
}

static gboolean
continues (const TuttiStep *step, const TuttiFrame *frame)
{
  return step->announced && frame->offset == step->done &&
         frame->length <= step->bytes - step->done &&
         tutti_signature_equal (&frame->signature, &step->task->signature);
}

/* Data without a receive is the rest of a call that has failed. */
static void
on_data (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
{
  TuttiStep *step = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);

  if (step == NULL || step->is_withdrawn)
    return;
  if (continues (step, frame))
    absorb (connection, step, payload, frame->length);
  else
    reject (connection);
}

/* An unfinished receive waits for the news of the cause. A finished one must not count. */
void
tutti_receive_on_withdrawn (void *owner, const TuttiFrame *frame)
{
  TuttiConnection *connection = owner;
  TuttiStep *step = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);
  TuttiComm *comm = tutti_comm_find (connection->engine, frame->key.comm);

  if (step != NULL)
    step->is_withdrawn = TRUE;
  else if (comm != NULL)
    tutti_comm_fail (comm, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST,
                                        "rank %d gave up in the middle of %s", connection->rank,
                                        tutti_operator_names[frame->signature.op]));
}

gboolean
tutti_receive_deliver (void *owner, const TuttiFrame *frame, const void *payload)
{
  TuttiConnection *connection = owner;

  if (frame->kind == TUTTI_FRAME_DATA)
    on_data (connection, frame, payload);
  else if (frame->kind == TUTTI_FRAME_READY)
    tutti_send_on_ready (connection, frame);
  else if (frame->kind == TUTTI_FRAME_CREDIT)
    connection->credit = MIN (connection->credit + frame->credit, TUTTI_CREDIT);
  else
    on_send (connection, frame, payload);
  return connection->n_steps > 0;
}

void *
tutti_receive_destination (void *owner, const TuttiFrame *frame)
{
  const gboolean is_data = frame->kind == TUTTI_FRAME_DATA;
  TuttiStep *step = is_data || frame->kind == TUTTI_FRAME_READY
                        ? tutti_connection_find (owner, TUTTI_EXPECTED, &frame->key)
                        : NULL;
  const size_t wanted = is_data ? frame->length : frame->size;
  struct iovec piece = { NULL, 0 };
  size_t length = wanted;

  if (step == NULL || (is_data && !continues (step, frame)))
    return NULL;
  if (step->work.op == NULL)
    tutti_step_plan_work (step);
  if (step->work.op->kind != TUTTI_OP_RECV)
    return NULL;
  tutti_operands_list (&step->task->operands, step->op->target, step->done, &length, &piece, 1);
  return length == wanted ? piece.iov_base : NULL;
}
