#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/engine/private.h"

G_STATIC_ASSERT (TUTTI_MAX_EAGER <= 1 << (TUTTI_N_UNEXPECTED_SIZES - 1));

static TuttiUnexpectedList *
spares_for (TuttiEngine *engine, const TuttiFrame *frame)
{
  return &engine->spare_unexpected[tutti_ceil_log2 ((int) frame->length)];
}

/* A frame that no operation waits for may show that its sender is in another call. */
static void
check_call (TuttiComm *comm, int member, const TuttiFrame *frame)
{
  const uint32_t sequence = frame->key.sequence;
  const gboolean has_ended = sequence != 0 && (int32_t) (comm->last_ended - sequence) >= 0;

  tutti_comm_compare (comm, member, sequence, &frame->signature);
  if (has_ended)
    tutti_comm_fail_all (
        comm, g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH,
                           "ranks disagree on call %u: the %s of rank %d has a message of "
                           "%" G_GUINT64_FORMAT " bytes that rank %d ended the call without",
                           sequence, tutti_operator_names[frame->signature.op],
                           tutti_comm_rank_of (comm, member), frame->size, comm->rank));
}

static uint64_t
cost_of (const TuttiFrame *frame)
{
  return frame->kind == TUTTI_FRAME_EAGER ? tutti_eager_cost (frame->length) : 0;
}

void
tutti_unexpected_keep (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
{
  TuttiComm *comm = tutti_comm_find (connection->engine, frame->key.comm);

  if (comm != NULL)
    check_call (comm, connection->rank, frame);
  if (comm != NULL && comm->error != NULL) {
    tutti_receive_repay (connection, cost_of (frame));
    return;
  }
  if (connection->credit_held + cost_of (frame) > TUTTI_CREDIT) {
    tutti_connection_end (connection, g_error_new (TUTTI_ERROR, TUTTI_ERROR_SYSTEM,
                                                   "the peer sends more than its credit"));
    return;
  }

  TuttiUnexpectedList *spares = spares_for (connection->engine, frame);
  TuttiUnexpected *unexpected = TAILQ_FIRST (spares);
  if (unexpected != NULL)
    TAILQ_REMOVE (spares, unexpected, entry);
  else
    unexpected =
        g_malloc (sizeof *unexpected + ((size_t) 1 << tutti_ceil_log2 ((int) frame->length)));
  unexpected->frame = *frame;
  if (frame->length > 0)
    memcpy (unexpected->payload, payload, frame->length);
  connection->credit_held += cost_of (frame);

  TuttiUnexpectedList *list =
      frame->kind == TUTTI_FRAME_CTS ? &connection->unexpected_cts : &connection->unexpected_sends;
  TAILQ_INSERT_TAIL (list, unexpected, entry);
}

TuttiUnexpected *
tutti_unexpected_take (TuttiConnection *connection, TuttiUnexpectedList *list,
                       const TuttiPendingOp *pending)
{
  TuttiUnexpected *unexpected;

  TAILQ_FOREACH (unexpected, list, entry) {
    if (tutti_key_equal (&unexpected->frame.key, &pending->key)) {
      TAILQ_REMOVE (list, unexpected, entry);
      return unexpected;
    }
    if (unexpected->frame.key.comm == pending->key.comm)
      check_call (pending->task->comm, connection->rank, &unexpected->frame);
  }
  return NULL;
}

void
tutti_unexpected_release (TuttiConnection *connection, TuttiUnexpected *unexpected)
{
  TuttiUnexpectedList *spares = spares_for (connection->engine, &unexpected->frame);

  connection->credit_held -= cost_of (&unexpected->frame);
  tutti_receive_repay (connection, cost_of (&unexpected->frame));
  TAILQ_INSERT_HEAD (spares, unexpected, entry);
}

static void
drop_from (TuttiConnection *connection, TuttiUnexpectedList *list, uint32_t comm)
{
  for (TuttiUnexpected *unexpected = TAILQ_FIRST (list), *next; unexpected != NULL;
       unexpected = next) {
    next = TAILQ_NEXT (unexpected, entry);
    if (unexpected->frame.key.comm != comm)
      continue;
    TAILQ_REMOVE (list, unexpected, entry);
    tutti_unexpected_release (connection, unexpected);
  }
}

void
tutti_unexpected_drop (TuttiConnection *connection, uint32_t comm)
{
  drop_from (connection, &connection->unexpected_sends, comm);
  drop_from (connection, &connection->unexpected_cts, comm);
}

void
tutti_unexpected_free_all (TuttiUnexpectedList *list)
{
  for (TuttiUnexpected *unexpected = TAILQ_FIRST (list), *next; unexpected != NULL;
       unexpected = next) {
    next = TAILQ_NEXT (unexpected, entry);
    g_free (unexpected);
  }
}
