#include "base/core/error.h"
#include "exec/transport/verbs/private.h"

#include <errno.h>

#define READ_BYTES ((guint) 64 << 10)
#define LONGEST_BODY (sizeof (TuttiRecordHead) + TUTTI_VERBS_FRAGMENT)

/* A failed write is dropped. Reading meets the failure too. */
void
tutti_notes_push (TuttiVerbsPipe *pipe)
{
  GByteArray *unsent = pipe->unsent;

  if (unsent->len == 0)
    return;

  const ssize_t sent = send (pipe->socket.fd, unsent->data, unsent->len, MSG_NOSIGNAL);
  if (sent > 0 || !tutti_would_block ())
    g_byte_array_remove_range (unsent, 0, sent > 0 ? sent : unsent->len);
  tutti_poller_change (pipe->base.setup.poller, &pipe->socket,
                       unsent->len > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void
tutti_note_send (TuttiVerbsPipe *pipe, TuttiNote note, const void *body)
{
  note.epoch = pipe->epoch;
  note.n_delivered = pipe->n_delivered;
  g_byte_array_append (pipe->unsent, (const guint8 *) &note, sizeof note);
  if (note.length > 0)
    g_byte_array_append (pipe->unsent, body, note.length);
  tutti_notes_push (pipe);
}

static void
part (TuttiVerbsPipe *pipe)
{
  pipe->state = TUTTI_PARTING;
  tutti_wiring_undo (pipe);
  tutti_stream_deliver (pipe);
}

static void
hear_leave (TuttiVerbsPipe *pipe, const char *text, size_t length)
{
  g_autofree char *said = g_strndup (text, length);
  g_autofree char *printable = g_strescape (said, "\"");

  part (pipe);
  if (length > 0)
    tutti_verbs_end (pipe, g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "at rank %d, %s",
                                        pipe->base.setup.peer, printable));
}

static gboolean
hear (TuttiVerbsPipe *pipe, const TuttiNote *note, const void *body)
{
  tutti_stream_acknowledge (pipe, note->n_delivered);
  if (note->kind == TUTTI_NOTE_ACK)
    return TRUE;
  if (note->kind == TUTTI_NOTE_RECORD)
    return tutti_stream_accept (pipe, note, body);
  if (note->kind != TUTTI_NOTE_LEAVE)
    return tutti_wiring_hear (pipe, note, body);
  hear_leave (pipe, body, note->length);
  return TRUE;
}

static void
hear_whole_notes (TuttiVerbsPipe *pipe)
{
  GByteArray *unread = pipe->unread;
  guint start = 0;
  TuttiNote note;

  while (pipe->state != TUTTI_ENDED && unread->len - start >= sizeof note) {
    memcpy (&note, unread->data + start, sizeof note);
    if (note.length <= LONGEST_BODY && unread->len - start - sizeof note < note.length)
      break;
    if (note.length > LONGEST_BODY || !hear (pipe, &note, unread->data + start + sizeof note))
      tutti_verbs_reject (pipe);
    else
      start += sizeof note + note.length;
  }
  g_byte_array_remove_range (unread, 0, start);
}

static void
hear_end (TuttiVerbsPipe *pipe, int reason)
{
  GError *error = NULL;

  errno = reason;
  if (reason != 0 && reason != ECONNRESET && reason != EPIPE)
    tutti_fail_errno (&error, "read from its socket");
  part (pipe);
  tutti_verbs_end (pipe, error);
}

gboolean
tutti_notes_pull (TuttiVerbsPipe *pipe)
{
  gboolean heard = FALSE;

  for (; pipe->state != TUTTI_ENDED; heard = TRUE) {
    const guint held = pipe->unread->len;

    g_byte_array_set_size (pipe->unread, held + READ_BYTES);
    const ssize_t n = recv (pipe->socket.fd, pipe->unread->data + held, READ_BYTES, 0);
    const int reason = n < 0 ? errno : 0;
    const gboolean is_empty = n < 0 && tutti_would_block ();

    g_byte_array_set_size (pipe->unread, held + MAX (n, 0));
    if (is_empty)
      break;
    if (n > 0)
      hear_whole_notes (pipe);
    else
      hear_end (pipe, reason);
  }
  return heard;
}
