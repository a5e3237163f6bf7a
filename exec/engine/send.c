#include "exec/engine/private.h"
#include "exec/kernels/kernels.h"

/* The most bytes of one pump, so that a fast reader cannot keep the sender from its other work. */
#define BURST ((uint64_t) 512 << 10)

/* Shorter pieces are cheaper to copy than to expose. */
#define MIN_ZCOPY 4096

static void
move (TuttiConnection *connection, TuttiPendingOp *pending, TuttiQueueKind from, TuttiQueueKind to)
{
  TAILQ_REMOVE (&connection->queues[from], pending, entry);
  TAILQ_INSERT_TAIL (&connection->queues[to], pending, entry);
}

/* On one host, the reader takes one part of a short message while the next is written. */
static size_t
fragment_of (const TuttiConnection *connection, const TuttiPendingOp *pending)
{
  const size_t longest = connection->endpoint->fragment;

  return connection->transport->local && pending->bytes <= longest ? longest / 4 : longest;
}

/* Fills in the payload of @pending's next frame. Returns: its number of pieces, or -1 to wait. */
static int
gather (TuttiConnection *connection, const TuttiPendingOp *pending, TuttiFrame *frame,
        struct iovec *pieces)
{
  const TuttiOperands *operands = &pending->task->operands;
  const uint64_t left = pending->bytes - pending->done;
  size_t length = MIN (left, fragment_of (connection, pending));

  if (left == 0)
    return 0;

  const int n_pieces = tutti_operands_list (operands, pending->op->sources[0], pending->done,
                                            &length, pieces, TUTTI_MAX_PIECES);
  frame->length = MAX (length, MIN (left, connection->eager_bytes));
  if (frame->length == length)
    return n_pieces;

  /* The pieces are tiny. They go as one, once the endpoint has let go of the last such payload. */
  if (connection->n_zcopies != connection->n_zcopies_done)
    return -1;
  if (connection->packed == NULL)
    connection->packed = g_malloc (connection->eager_bytes);
  tutti_operands_pack (operands, pending->op->sources[0], pending->done, frame->length,
                       connection->packed);
  pieces[0] = (struct iovec){ connection->packed, frame->length };
  return 1;
}

static TuttiWriteResult
copy_payload (TuttiConnection *connection, TuttiEndpoint *endpoint, const TuttiPendingOp *pending,
              TuttiFrame *frame)
{
  struct iovec pieces[TUTTI_MAX_PIECES];
  const int n_pieces = gather (connection, pending, frame, pieces);

  return n_pieces < 0 ? TUTTI_WRITE_FULL
                      : connection->transport->write (endpoint, frame, pieces, n_pieces);
}

/* A reduce in place would wait for the peer, and then have to win back every cache line from it. */
static gboolean
is_reduced_into_next (const TuttiPendingOp *pending)
{
  const TuttiOp *waiter = tutti_cursor_waiter (pending->task->cursor, pending->op);

  return waiter != NULL && waiter->kind == TUTTI_OP_REDUCE;
}

/* The next call would have to win back each line of such a result from a distant reader's cache. */
static gboolean
is_cached_result (const TuttiPendingOp *pending)
{
  const gboolean is_read_only =
      pending->op->sources[0].runs[0].buffer == TUTTI_INPUT && !pending->task->call->in_place;

  return pending->op->n_needs > 0 && !is_read_only &&
         tutti_fits_cache (tutti_task_bytes (pending->task));
}

static TuttiWriteResult
expose_payload (TuttiConnection *connection, TuttiPendingOp *pending, TuttiFrame *frame)
{
  size_t length = MIN (pending->bytes - pending->done, TUTTI_MAX_FRAGMENT);
  struct iovec piece;

  if (pending->is_copied || length < MIN_ZCOPY || connection->transport->expose == NULL ||
      is_reduced_into_next (pending) ||
      (connection->endpoint->is_distant && is_cached_result (pending)))
    return TUTTI_WRITE_UNFIT;
  tutti_operands_list (&pending->task->operands, pending->op->sources[0], pending->done, &length,
                       &piece, 1);
  if (length < MIN_ZCOPY)
    return TUTTI_WRITE_UNFIT;
  frame->length = length;

  const TuttiWriteResult result =
      connection->transport->expose (connection->endpoint, frame, piece);
  pending->is_copied = result == TUTTI_WRITE_UNFIT;
  return result;
}

/* Returns: the bytes copied, header included; 0 if the endpoint is full. */
static uint64_t
write_fragment (TuttiConnection *connection, TuttiPendingOp *pending)
{
  TuttiEndpoint *endpoint =
      pending->eager ? connection->endpoint : tutti_connection_bulk (connection);

  /* Zero-copy transfers must end in order, which two endpoints cannot promise. */
  if (endpoint == NULL ||
      (connection->bulk.is_used && connection->n_zcopies != connection->n_zcopies_done))
    return 0;

  TuttiFrame frame =
      tutti_pending_frame (pending, pending->eager ? TUTTI_FRAME_EAGER : TUTTI_FRAME_DATA);
  TuttiWriteResult result = TUTTI_WRITE_UNFIT;

  if (!pending->eager) {
    frame.offset = pending->done;
    result = expose_payload (connection, pending, &frame);
  }

  const gboolean copies = result == TUTTI_WRITE_UNFIT;
  if (copies)
    result = copy_payload (connection, endpoint, pending, &frame);
  if (result == TUTTI_WRITE_FULL)
    return 0;
  if (result == TUTTI_WRITE_BORROWED)
    pending->zcopy = ++connection->n_zcopies;
  pending->done += frame.length;
  pending->task->has_moved = TRUE;
  if (pending->done == pending->bytes && pending->zcopy <= connection->n_zcopies_done)
    tutti_connection_complete (connection, TUTTI_SENDABLE, pending);
  else if (pending->done == pending->bytes)
    move (connection, pending, TUTTI_SENDABLE, TUTTI_EXPOSED);
  return sizeof frame + (copies ? frame.length : 0);
}

static gboolean
write_control (TuttiConnection *connection, const TuttiFrame *frame)
{
  const TuttiWriteResult result =
      connection->transport->write (connection->endpoint, frame, NULL, 0);

  connection->n_zcopies += result == TUTTI_WRITE_BORROWED;
  return result != TUTTI_WRITE_FULL;
}

void
tutti_send_on_returned (void *owner)
{
  TuttiConnection *connection = owner;
  TuttiPendingOp *pending;

  connection->n_zcopies_done++;
  while ((pending = TAILQ_FIRST (&connection->queues[TUTTI_EXPOSED])) != NULL &&
         pending->zcopy <= connection->n_zcopies_done)
    tutti_connection_complete (connection, TUTTI_EXPOSED, pending);
  /* A long message may be exposed whole, and then only its return shows that it moves. */
  if (pending != NULL)
    pending->task->has_moved = TRUE;
}

gboolean
tutti_send_pump (TuttiConnection *connection)
{
  uint64_t written = 0;

  if (connection->endpoint == NULL)
    return FALSE;
  for (; connection->controls_sent < connection->controls.length; connection->controls_sent++) {
    if (!write_control (connection, &connection->controls.items[connection->controls_sent]))
      return written > 0;
    written += sizeof (TuttiFrame);
  }
  connection->controls.length = connection->controls_sent = 0;

  while (written < BURST && !TAILQ_EMPTY (&connection->queues[TUTTI_SENDABLE])) {
    const uint64_t bytes =
        write_fragment (connection, TAILQ_FIRST (&connection->queues[TUTTI_SENDABLE]));
    if (bytes == 0)
      break;
    written += bytes;
  }
  return written > 0;
}

void
tutti_send_control (TuttiConnection *connection, TuttiFrame frame)
{
  *tutti_list_push (connection->controls) = frame;
  tutti_connection_mark_busy (connection);
}

static void
announce (TuttiConnection *connection, TuttiPendingOp *pending)
{
  pending->announced = TRUE;
  tutti_send_control (connection, tutti_pending_frame (pending, TUTTI_FRAME_RTS));
}

void
tutti_send_post (TuttiConnection *connection, TuttiPendingOp *pending)
{
  TuttiUnexpected *ready = tutti_unexpected_take (connection, &connection->unexpected_cts, pending);
  const gboolean small = pending->bytes <= connection->eager_bytes;
  TuttiQueueKind queue = TUTTI_AWAITING_CTS;

  if (ready != NULL) {
    if (tutti_pending_agrees (pending, &ready->frame))
      queue = TUTTI_SENDABLE;
    tutti_unexpected_release (connection, ready);
  } else if (small && !pending->task->awaits_receivers &&
             connection->credit >= tutti_eager_cost (pending->bytes)) {
    connection->credit -= tutti_eager_cost (pending->bytes);
    pending->eager = TRUE;
    queue = TUTTI_SENDABLE;
  } else if (small || pending->task->awaits_receivers) {
    /* Credit may be held by messages whose receives need this one first. */
    announce (connection, pending);
  }
  /* Like a control message, one of an argument check overtakes data between fragments. */
  if (pending->eager && pending->task->checked != NULL)
    TAILQ_INSERT_HEAD (&connection->queues[queue], pending, entry);
  else
    TAILQ_INSERT_TAIL (&connection->queues[queue], pending, entry);
  if (pending->eager)
    tutti_send_pump (connection);
}

void
tutti_send_on_cts (TuttiConnection *connection, const TuttiFrame *frame)
{
  TuttiPendingOp *pending = tutti_connection_find (connection, TUTTI_AWAITING_CTS, &frame->key);

  if (pending == NULL)
    tutti_unexpected_keep (connection, frame, NULL);
  else if (tutti_pending_agrees (pending, frame))
    move (connection, pending, TUTTI_AWAITING_CTS, TUTTI_SENDABLE);
}

void
tutti_send_remind (TuttiConnection *connection)
{
  TuttiPendingOp *pending;

  TAILQ_FOREACH (pending, &connection->queues[TUTTI_AWAITING_CTS], entry)
    if (!pending->announced)
      announce (connection, pending);
}
