#include "base/core/error.h"
#include "exec/engine/private.h"

/* Both ends mostly go in the same order, so the search ends near the front. */
TuttiPendingOp *
tutti_connection_find (TuttiConnection *connection, TuttiQueueKind queue, const TuttiKey *key)
{
  TuttiPendingOp *pending;

  TAILQ_FOREACH (pending, &connection->queues[queue], entry)
    if (tutti_key_equal (&pending->key, key))
      return pending;
  return NULL;
}

TuttiFrame
tutti_pending_frame (const TuttiPendingOp *pending, TuttiFrameKind kind)
{
  return (TuttiFrame){
    .key = pending->key, .signature = pending->task->signature, .size = pending->bytes, .kind = kind
  };
}

static GError *
size_mismatch (const TuttiPendingOp *pending, const TuttiFrame *frame)
{
  const gboolean sends = pending->op->kind == TUTTI_OP_SEND;
  const int own = pending->task->comm->rank, peer = pending->op->peer;
  const uint64_t own_count = pending->op->count;
  const uint64_t peer_count = frame->size >> pending->task->operands.shift;

  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH,
                      "ranks disagree on the count: in %s, rank %d sends %" G_GUINT64_FORMAT
                      " elements, and rank %d expects %" G_GUINT64_FORMAT,
                      tutti_operator_names[frame->signature.op], sends ? own : peer,
                      sends ? own_count : peer_count, sends ? peer : own,
                      sends ? peer_count : own_count);
}

gboolean
tutti_pending_agrees (const TuttiPendingOp *pending, const TuttiFrame *frame)
{
  const TuttiTask *task = pending->task;

  if (!tutti_signature_equal (&task->signature, &frame->signature))
    tutti_comm_fail_all (task->comm,
                         tutti_signature_mismatch (&task->signature, task->comm->rank,
                                                   &frame->signature, pending->op->peer));
  else if (frame->size != pending->bytes)
    tutti_comm_fail_all (task->comm, size_mismatch (pending, frame));
  return task->comm->error == NULL;
}
