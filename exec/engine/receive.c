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
announce (TuttiConnection *connection, TuttiPendingOp *pending)
{
  if (!pending->announced)
    tutti_send_control (connection, tutti_pending_frame (pending, TUTTI_FRAME_CTS));
  pending->announced = TRUE;
}

static void
absorb (TuttiConnection *connection, TuttiPendingOp *pending, const void *payload, size_t length)
{
  if (pending->compute.op == NULL)
    tutti_pending_plan_compute (pending);
  if (payload != NULL)
    tutti_operands_apply (&pending->task->operands, &pending->compute, pending->done, length,
                          payload);
  pending->done += length;
  pending->task->has_moved = TRUE;
  if (pending->done == pending->bytes)
    tutti_connection_complete (connection, TUTTI_EXPECTED, pending);
}

static void
reject (TuttiConnection *connection)
{
  tutti_connection_end (connection,
                        g_error_new (TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "a message is out of order"));
}

/* @frame is an EAGER or an RTS. */
static void
meet (TuttiConnection *connection, TuttiPendingOp *pending, const TuttiFrame *frame,
      const void *payload)
{
  if (!tutti_pending_agrees (pending, frame))
    return;
  if (frame->kind == TUTTI_FRAME_RTS)
    announce (connection, pending);
  else if (pending->announced)
    reject (connection);
  else
    absorb (connection, pending, payload, frame->length);
}

void
tutti_receive_post (TuttiConnection *connection, TuttiPendingOp *pending)
{
  TuttiUnexpected *unexpected =
      tutti_unexpected_take (connection, &connection->unexpected_sends, pending);

  TAILQ_INSERT_TAIL (&connection->queues[TUTTI_EXPECTED], pending, entry);
  if (unexpected != NULL) {
    meet (connection, pending, &unexpected->frame, unexpected->payload);
    tutti_unexpected_release (connection, unexpected);
  } else if (pending->bytes > connection->eager_bytes) {
    announce (connection, pending);
    tutti_send_pump (connection);
  } else if (pending->op->feeds_reduce) {
    /* While the message is on its way. If its reduce is not free yet, that is looked at again. */
    tutti_pending_plan_compute (pending);
    if (pending->compute.op == pending->op)
      pending->compute.op = NULL;
  }
}

/* A large message's receive asks for it by itself, and its DATA may overtake its RTS. */
static gboolean
is_needless (const TuttiConnection *connection, const TuttiFrame *frame)
{
  if (frame->kind != TUTTI_FRAME_RTS || frame->size <= connection->eager_bytes)
    return FALSE;

  const TuttiComm *comm = tutti_comm_find (connection->engine, frame->key.comm);
  const int peer = comm != NULL ? tutti_comm_rank_of (comm, connection->rank) : -1;
  return peer >= 0 && frame->key.sequence == 0 && tutti_pairing_has_begun (comm, peer, &frame->key);
}

static void
on_send (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
{
  TuttiPendingOp *pending = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);

  if (pending == NULL) {
    if (!is_needless (connection, frame))
      tutti_unexpected_keep (connection, frame, payload);
    return;
  }
  meet (connection, pending, frame, payload);
  if (frame->kind == TUTTI_FRAME_EAGER)
    tutti_receive_repay (connection, tutti_eager_cost (frame->length));
}

static gboolean
continues (const TuttiPendingOp *pending, const TuttiFrame *frame)
{
  return pending->announced && frame->offset == pending->done &&
         frame->length <= pending->bytes - pending->done &&
         tutti_signature_equal (&frame->signature, &pending->task->signature);
}

/* Data without a receive is the rest of a call that has failed. */
static void
on_data (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
{
  TuttiPendingOp *pending = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);

  if (pending == NULL || pending->is_cancelled)
    return;
  if (continues (pending, frame))
    absorb (connection, pending, payload, frame->length);
  else
    reject (connection);
}

/* An unfinished receive waits for the report of the cause. A finished one must not count. */
void
tutti_receive_on_cancelled (void *owner, const TuttiFrame *frame)
{
  TuttiConnection *connection = owner;
  TuttiPendingOp *pending = tutti_connection_find (connection, TUTTI_EXPECTED, &frame->key);
  TuttiComm *comm = tutti_comm_find (connection->engine, frame->key.comm);

  if (pending != NULL)
    pending->is_cancelled = TRUE;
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
  else if (frame->kind == TUTTI_FRAME_CTS)
    tutti_send_on_cts (connection, frame);
  else if (frame->kind == TUTTI_FRAME_CREDIT)
    connection->credit = MIN (connection->credit + frame->credit, TUTTI_CREDIT);
  else
    on_send (connection, frame, payload);
  return connection->n_pending > 0;
}

void *
tutti_receive_destination (void *owner, const TuttiFrame *frame)
{
  const gboolean is_data = frame->kind == TUTTI_FRAME_DATA;
  TuttiPendingOp *pending = is_data || frame->kind == TUTTI_FRAME_CTS
                                ? tutti_connection_find (owner, TUTTI_EXPECTED, &frame->key)
                                : NULL;
  const size_t wanted = is_data ? frame->length : frame->size;
  struct iovec piece = { NULL, 0 };
  size_t length = wanted;

  if (pending == NULL || (is_data && !continues (pending, frame)))
    return NULL;
  if (pending->compute.op == NULL)
    tutti_pending_plan_compute (pending);
  if (pending->compute.op->kind != TUTTI_OP_RECV)
    return NULL;
  tutti_operands_list (&pending->task->operands, pending->op->target, pending->done, &length,
                       &piece, 1);
  return length == wanted ? piece.iov_base : NULL;
}
