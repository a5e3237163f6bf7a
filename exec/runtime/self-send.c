#include "exec/runtime/self-send.h"

#include "base/core/error.h"

typedef struct Message Message;

typedef struct {
  TuttiWork work;
  Message *message;
  gboolean is_ready;
} Side;

struct Message {
  Side send, receive;
  int n_ends; /* that are still in their streams */
  const void *source;
  void *target;
  size_t bytes;
  gboolean is_delivered;
};

static gboolean
advance (TuttiWork *work, GError **error)
{
  Side *end = (Side *) work;
  Message *message = end->message;

  end->is_ready = TRUE;
  if (message->is_delivered)
    return TRUE;
  if (message->n_ends < 2) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_LOST,
                 "the other end of a rank's message to itself was dropped");
    return TRUE;
  }
  if (!message->send.is_ready || !message->receive.is_ready)
    return FALSE;
  memmove (message->target, message->source, message->bytes);
  message->is_delivered = TRUE;
  return TRUE;
}

static void
release (TuttiWork *work)
{
  Message *message = ((Side *) work)->message;

  if (--message->n_ends == 0)
    g_free (message);
}

void
tutti_self_send_submit (const TuttiOrder *send, const TuttiOrder *receive, uint64_t batch)
{
  static const TuttiWorkKind kind = { advance, NULL, release };
  Message *message = g_new (Message, 1);
  const Side end = { { .kind = &kind, .batch = batch }, message, FALSE };
  TUTTI_LOCK_DEVICE (send->stream->device);

  *message = (Message){ .send = end,
                        .receive = end,
                        .n_ends = 2,
                        .source = send->input,
                        .target = receive->output,
                        .bytes = send->call.sends->count * tutti_dtype_size (send->call.dtype) };
  tutti_stream_submit (send->stream, &message->send.work);
  tutti_stream_submit (receive->stream, &message->receive.work);
  tutti_streams_advance (send->stream->device);
}
