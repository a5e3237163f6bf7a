#include "base/core/error.h"
#include "exec/transport/verbs/private.h"

#include <errno.h>

#define READ_BYTES ((guint) 64 << 10)
#define LONGEST_BODY (sizeof (TuttiRecordHead) + TUTTI_VERBS_FRAGMENT)

/* A failed write is dropped. Reading meets the failure too. */
void
tutti_oob_push (TuttiVerbsEndpoint *endpoint)
{
  GByteArray *unsent = endpoint->unsent;

  if (unsent->len == 0)
    return;

  const ssize_t sent = send (endpoint->socket.fd, unsent->data, unsent->len, MSG_NOSIGNAL);
  if (sent > 0 || !tutti_would_block ())
    g_byte_array_remove_range (unsent, 0, sent > 0 ? sent : unsent->len);
  tutti_poller_change (endpoint->base.setup.poller, &endpoint->socket,
                       unsent->len > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void
tutti_oob_send (TuttiVerbsEndpoint *endpoint, TuttiOobMessage message, const void *body)
{
  message.epoch = endpoint->epoch;
  message.n_delivered = endpoint->n_delivered;
  g_byte_array_append (endpoint->unsent, (const guint8 *) &message, sizeof message);
  if (message.length > 0)
    g_byte_array_append (endpoint->unsent, body, message.length);
  tutti_oob_push (endpoint);
}

static void
part (TuttiVerbsEndpoint *endpoint)
{
  endpoint->state = TUTTI_PARTING;
  tutti_wireup_undo (endpoint);
  tutti_stream_deliver (endpoint);
}

static void
receive_leave (TuttiVerbsEndpoint *endpoint, const char *text, size_t length)
{
  g_autofree char *sent = g_strndup (text, length);
  g_autofree char *printable = g_strescape (sent, "\"");

  part (endpoint);
  if (length > 0)
    tutti_verbs_end (endpoint, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "at rank %d, %s",
                                            endpoint->base.setup.peer, printable));
}

static gboolean
on_receive (TuttiVerbsEndpoint *endpoint, const TuttiOobMessage *message, const void *body)
{
  tutti_stream_acknowledge (endpoint, message->n_delivered);
  if (message->kind == TUTTI_OOB_ACK)
    return TRUE;
  if (message->kind == TUTTI_OOB_RECORD)
    return tutti_stream_accept (endpoint, message, body);
  if (message->kind != TUTTI_OOB_LEAVE)
    return tutti_wireup_receive (endpoint, message, body);
  receive_leave (endpoint, body, message->length);
  return TRUE;
}

static void
receive_whole_messages (TuttiVerbsEndpoint *endpoint)
{
  GByteArray *unread = endpoint->unread;
  guint start = 0;
  TuttiOobMessage message;

  while (endpoint->state != TUTTI_ENDED && unread->len - start >= sizeof message) {
    memcpy (&message, unread->data + start, sizeof message);
    if (message.length <= LONGEST_BODY && unread->len - start - sizeof message < message.length)
      break;
    if (message.length > LONGEST_BODY ||
        !on_receive (endpoint, &message, unread->data + start + sizeof message))
      tutti_verbs_reject (endpoint);
    else
      start += sizeof message + message.length;
  }
  g_byte_array_remove_range (unread, 0, start);
}

static void
receive_end (TuttiVerbsEndpoint *endpoint, int reason)
{
  GError *error = NULL;

  errno = reason;
  if (reason != 0 && reason != ECONNRESET && reason != EPIPE)
    tutti_fail_errno (&error, "read from its socket");
  part (endpoint);
  tutti_verbs_end (endpoint, error);
}

gboolean
tutti_oob_pull (TuttiVerbsEndpoint *endpoint)
{
  gboolean received = FALSE;

  for (; endpoint->state != TUTTI_ENDED; received = TRUE) {
    const guint held = endpoint->unread->len;

    g_byte_array_set_size (endpoint->unread, held + READ_BYTES);
    const ssize_t n = recv (endpoint->socket.fd, endpoint->unread->data + held, READ_BYTES, 0);
    const int reason = n < 0 ? errno : 0;
    const gboolean is_empty = n < 0 && tutti_would_block ();

    g_byte_array_set_size (endpoint->unread, held + MAX (n, 0));
    if (is_empty)
      break;
    if (n > 0)
      receive_whole_messages (endpoint);
    else
      receive_end (endpoint, reason);
  }
  return received;
}
