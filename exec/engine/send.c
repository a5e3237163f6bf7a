#include "exec/engine/private.h"
#include "exec/kernels/kernels.h"

/* The most bytes of one pump, so that a fast reader cannot keep the sender from its other work. */
#define BURST ((uint64_t) 512 << 10)

/* Shorter pieces are cheaper to copy than to lend. */
#define MIN_LOAN 4096

static void
move (TuttiConnection *connection, TuttiStep *step, TuttiQueue from, TuttiQueue to)
{
  TAILQ_REMOVE (&connection->queues[from], step, entry);
  TAILQ_INSERT_TAIL (&connection->queues[to], step, entry);
}

/* On one host, the reader takes one part of a short message while the next is written. */
static size_t
fragment_of (const TuttiConnection *connection, const TuttiStep *step)
{
  const size_t longest = connection->pipe->fragment;

  return connection->transport->local && step->bytes <= longest ? longest / 4 : longest;
}

/* Fills in the payload of @step's next frame. Returns: its number of pieces, or -1 to wait. */
static int
gather (TuttiConnection *connection, const TuttiStep *step, TuttiFrame *frame, struct iovec *pieces)
{
  const TuttiOperands *operands = &step->task->operands;
  const uint64_t left = step->bytes - step->done;
  size_t length = MIN (left, fragment_of (connection, step));

  if (left == 0)
    return 0;

  const int n_pieces = tutti_operands_list (operands, step->op->sources[0], step->done, &length,
                                            pieces, TUTTI_MAX_PIECES);
  frame->length = MAX (length, MIN (left, connection->eager_bytes));
  if (frame->length == length)
    return n_pieces;

  /* The pieces are tiny. They go as one, once the pipe has let go of the last such payload. */
  if (connection->n_loans != connection->n_returns)
    return -1;
  if (connection->packed == NULL)
    connection->packed = g_malloc (connection->eager_bytes);
  tutti_operands_pack (operands, step->op->sources[0], step->done, frame->length,
                       connection->packed);
  pieces[0] = (struct iovec){ connection->packed, frame->length };
  return 1;
}

static TuttiWriteResult
copy_payload (TuttiConnection *connection, TuttiPipe *pipe, const TuttiStep *step,
              TuttiFrame *frame)
{
  struct iovec pieces[TUTTI_MAX_PIECES];
  const int n_pieces = gather (connection, step, frame, pieces);

  return n_pieces < 0 ? TUTTI_WRITE_FULL
                      : connection->transport->write (pipe, frame, pieces, n_pieces);
}

/* A reduce in place would wait for the peer, and then have to win back every cache line from it. */
static gboolean
is_reduced_into_next (const TuttiStep *step)
{
  const TuttiOp *waiter = tutti_cursor_waiter (step->task->cursor, step->op);

  return waiter != NULL && waiter->kind == TUTTI_OP_REDUCE;
}

/* The next call would have to win back each line of such a result from a distant reader's cache. */
static gboolean
is_cached_result (const TuttiStep *step)
{
  const gboolean is_read_only =
      step->op->sources[0].runs[0].buffer == TUTTI_INPUT && !step->task->call->in_place;

  return step->op->n_needs > 0 && !is_read_only && tutti_fits_cache (tutti_task_bytes (step->task));
}

static TuttiWriteResult
lend_payload (TuttiConnection *connection, TuttiStep *step, TuttiFrame *frame)
{
  size_t length = MIN (step->bytes - step->done, TUTTI_MAX_FRAGMENT);
  struct iovec piece;

  if (step->is_copied || length < MIN_LOAN || connection->transport->lend == NULL ||
      is_reduced_into_next (step) || (connection->pipe->is_distant && is_cached_result (step)))
    return TUTTI_WRITE_UNFIT;
  tutti_operands_list (&step->task->operands, step->op->sources[0], step->done, &length, &piece, 1);
  if (length < MIN_LOAN)
    return TUTTI_WRITE_UNFIT;
  frame->length = length;

  const TuttiWriteResult result = connection->transport->lend (connection->pipe, frame, piece);
  step->is_copied = result == TUTTI_WRITE_UNFIT;
  return result;
}

/* Returns: the bytes copied, header included; 0 if the pipe is full. */
static uint64_t
write_fragment (TuttiConnection *connection, TuttiStep *step)
{
  TuttiPipe *pipe = step->eager ? connection->pipe : tutti_connection_bulk (connection);

  /* Loans must come back in order, which two pipes cannot promise. */
  if (pipe == NULL || (connection->bulk.is_used && connection->n_loans != connection->n_returns))
    return 0;

  TuttiFrame frame = tutti_step_frame (step, step->eager ? TUTTI_FRAME_EAGER : TUTTI_FRAME_DATA);
  TuttiWriteResult result = TUTTI_WRITE_UNFIT;

  if (!step->eager) {
    frame.offset = step->done;
    result = lend_payload (connection, step, &frame);
  }

  const gboolean copies = result == TUTTI_WRITE_UNFIT;
  if (copies)
    result = copy_payload (connection, pipe, step, &frame);
  if (result == TUTTI_WRITE_FULL)
    return 0;
  if (result == TUTTI_WRITE_BORROWED)
    step->loan = ++connection->n_loans;
  step->done += frame.length;
  step->task->has_moved = TRUE;
  if (step->done == step->bytes && step->loan <= connection->n_returns)
    tutti_connection_complete (connection, TUTTI_SENDABLE, step);
  else if (step->done == step->bytes)
    move (connection, step, TUTTI_SENDABLE, TUTTI_LENT);
  return sizeof frame + (copies ? frame.length : 0);
}

static gboolean
write_control (TuttiConnection *connection, const TuttiFrame *frame)
{
  const TuttiWriteResult result = connection->transport->write (connection->pipe, frame, NULL, 0);

  connection->n_loans += result == TUTTI_WRITE_BORROWED;
  return result != TUTTI_WRITE_FULL;
}

void
tutti_send_on_returned (void *owner)
{
  TuttiConnection *connection = owner;
  TuttiStep *step;

  connection->n_returns++;
  while ((step = TAILQ_FIRST (&connection->queues[TUTTI_LENT])) != NULL &&
         step->loan <= connection->n_returns)
    tutti_connection_complete (connection, TUTTI_LENT, step);
  /* A long message may be lent whole, and then only its return shows that it moves. */
  if (step != NULL)
    step->task->has_moved = TRUE;
}

gboolean
tutti_send_pump (TuttiConnection *connection)
{
  uint64_t written = 0;

  if (connection->pipe == NULL)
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
announce (TuttiConnection *connection, TuttiStep *step)
{
  step->announced = TRUE;
  tutti_send_control (connection, tutti_step_frame (step, TUTTI_FRAME_ASK));
}

void
tutti_send_post (TuttiConnection *connection, TuttiStep *step)
{
  TuttiEarly *ready = tutti_early_take (connection, &connection->early_readies, step);
  const gboolean small = step->bytes <= connection->eager_bytes;
  TuttiQueue queue = TUTTI_UNREADY;

  if (ready != NULL) {
    if (tutti_step_agrees (step, &ready->frame))
      queue = TUTTI_SENDABLE;
    tutti_early_release (connection, ready);
  } else if (small && !step->task->awaits_receivers &&
             connection->credit >= tutti_eager_cost (step->bytes)) {
    connection->credit -= tutti_eager_cost (step->bytes);
    step->eager = TRUE;
    queue = TUTTI_SENDABLE;
  } else if (small) {
    /* Credit may be held by messages whose receives need this one first. */
    announce (connection, step);
  }
  /* Like a control message, one of an argument check overtakes data between fragments. */
  if (step->eager && step->task->checked != NULL)
    TAILQ_INSERT_HEAD (&connection->queues[queue], step, entry);
  else
    TAILQ_INSERT_TAIL (&connection->queues[queue], step, entry);
  if (step->eager)
    tutti_send_pump (connection);
}

void
tutti_send_on_ready (TuttiConnection *connection, const TuttiFrame *frame)
{
  TuttiStep *step = tutti_connection_find (connection, TUTTI_UNREADY, &frame->key);

  if (step == NULL)
    tutti_early_keep (connection, frame, NULL);
  else if (tutti_step_agrees (step, frame))
    move (connection, step, TUTTI_UNREADY, TUTTI_SENDABLE);
}

void
tutti_send_remind (TuttiConnection *connection)
{
  TuttiStep *step;

  TAILQ_FOREACH (step, &connection->queues[TUTTI_UNREADY], entry)
    if (!step->announced)
      announce (connection, step);
}
