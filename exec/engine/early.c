#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/engine/private.h"

G_STATIC_ASSERT (TUTTI_MAX_EAGER <= 1 << (TUTTI_N_EARLY_SIZES - 1));

static TuttiEarlies *
spares_for (TuttiEngine *engine, const TuttiFrame *frame)
{
  return &engine->spare_earlies[tutti_ceil_log2 ((int) frame->length)];
}

/* A frame that no operation waits for may show that its sender is in another call. */
static void
check_call (TuttiComm *comm, int member, const TuttiFrame *frame)
{
  tutti_comm_compare (comm, member, frame->key.sequence, &frame->signature);
  if (tutti_comm_has_ended (comm, frame->key.sequence))
    tutti_comm_fail_all (
        comm, g_error_new (TUTTI_ERROR, TUTTI_ERROR_MISMATCH,
                           "ranks disagree on call %u: the %s of rank %d has a message of "
                           "%" G_GUINT64_FORMAT " bytes that rank %d ended the call without",
                           frame->key.sequence, tutti_operator_names[frame->signature.op],
                           tutti_comm_rank_of (comm, member), frame->size, comm->rank));
}

static uint64_t
cost_of (const TuttiFrame *frame)
{
  return frame->kind == TUTTI_FRAME_EAGER ? tutti_eager_cost (frame->length) : 0;
}

void
tutti_early_keep (TuttiConnection *connection, const TuttiFrame *frame, const void *payload)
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

  TuttiEarlies *spares = spares_for (connection->engine, frame);
  TuttiEarly *early = TAILQ_FIRST (spares);
  if (early != NULL)
    TAILQ_REMOVE (spares, early, entry);
  else
    early = g_malloc (sizeof *early + ((size_t) 1 << tutti_ceil_log2 ((int) frame->length)));
  early->frame = *frame;
  if (frame->length > 0)
    memcpy (early->payload, payload, frame->length);
  connection->credit_held += cost_of (frame);

  TuttiEarlies *earlies =
      frame->kind == TUTTI_FRAME_READY ? &connection->early_readies : &connection->early_sends;
  TAILQ_INSERT_TAIL (earlies, early, entry);
}

TuttiEarly *
tutti_early_take (TuttiConnection *connection, TuttiEarlies *earlies, const TuttiStep *step)
{
  TuttiEarly *early;

  TAILQ_FOREACH (early, earlies, entry) {
    if (tutti_key_equal (&early->frame.key, &step->key)) {
      TAILQ_REMOVE (earlies, early, entry);
      return early;
    }
    if (early->frame.key.comm == step->key.comm)
      check_call (step->task->comm, connection->rank, &early->frame);
  }
  return NULL;
}

void
tutti_early_release (TuttiConnection *connection, TuttiEarly *early)
{
  TuttiEarlies *spares = spares_for (connection->engine, &early->frame);

  connection->credit_held -= cost_of (&early->frame);
  tutti_receive_repay (connection, cost_of (&early->frame));
  TAILQ_INSERT_HEAD (spares, early, entry);
}

static void
drop_from (TuttiConnection *connection, TuttiEarlies *earlies, uint32_t comm)
{
  for (TuttiEarly *early = TAILQ_FIRST (earlies), *next; early != NULL; early = next) {
    next = TAILQ_NEXT (early, entry);
    if (early->frame.key.comm != comm)
      continue;
    TAILQ_REMOVE (earlies, early, entry);
    tutti_early_release (connection, early);
  }
}

void
tutti_earlies_drop (TuttiConnection *connection, uint32_t comm)
{
  drop_from (connection, &connection->early_sends, comm);
  drop_from (connection, &connection->early_readies, comm);
}

void
tutti_earlies_free (TuttiEarlies *earlies)
{
  for (TuttiEarly *early = TAILQ_FIRST (earlies), *next; early != NULL; early = next) {
    next = TAILQ_NEXT (early, entry);
    g_free (early);
  }
}
