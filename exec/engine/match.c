#include "base/core/error.h"
#include "exec/engine/private.h"

/* Both ends mostly go in the same order, so the search ends near the front. */
TuttiStep *
tutti_connection_find (TuttiConnection *connection, TuttiQueue queue, const TuttiKey *key)
{
  TuttiStep *step;

  TAILQ_FOREACH (step, &connection->queues[queue], entry)
    if (tutti_key_equal (&step->key, key))
      return step;
  return NULL;
}

TuttiFrame
tutti_step_frame (const TuttiStep *step, TuttiFrameKind kind)
{
  return (TuttiFrame){
    .key = step->key, .signature = step->task->signature, .size = step->bytes, .kind = kind
  };
}

static GError *
size_mismatch (const TuttiStep *step, const TuttiFrame *frame)
{
  const gboolean sends = step->op->kind == TUTTI_OP_SEND;
  const int own = step->task->comm->rank, peer = step->op->peer;
  const uint64_t own_count = step->op->count;
  const uint64_t peer_count = frame->size >> step->task->operands.shift;

  return g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH,
                      "ranks disagree on the count: in %s, rank %d sends %" G_GUINT64_FORMAT
                      " elements, and rank %d expects %" G_GUINT64_FORMAT,
                      tutti_operator_names[frame->signature.op], sends ? own : peer,
                      sends ? own_count : peer_count, sends ? peer : own,
                      sends ? peer_count : own_count);
}

gboolean
tutti_step_agrees (const TuttiStep *step, const TuttiFrame *frame)
{
  const TuttiTask *task = step->task;

  if (!tutti_signature_equal (&task->signature, &frame->signature))
    tutti_comm_fail_all (task->comm, tutti_signature_mismatch (&task->signature, task->comm->rank,
                                                               &frame->signature, step->op->peer));
  else if (frame->size != step->bytes)
    tutti_comm_fail_all (task->comm, size_mismatch (step, frame));
  return task->comm->error == NULL;
}
