#include "exec/bootstrap/line.h"

#include "exec/os/forks.h"

#include <poll.h>

struct TuttiLine {
  TuttiPoller *poller;
  TuttiWatch watch;
  int n_ranks;
  TuttiHear hear;
  void *data;
  GQueue unsent; /* of GBytes */
  size_t sent;   /* of the first of them */
  size_t received;
  char incoming[sizeof (TuttiNotice)];
};

static void
send_queued (TuttiLine *line)
{
  while (line->unsent.length > 0) {
    size_t size;
    const char *bytes = g_bytes_get_data (g_queue_peek_head (&line->unsent), &size);
    const ssize_t n = send (line->watch.fd, bytes + line->sent, size - line->sent, MSG_NOSIGNAL);

    if (n < 0)
      break;
    line->sent += n;
    if (line->sent == size) {
      g_bytes_unref (g_queue_pop_head (&line->unsent));
      line->sent = 0;
    }
  }
  tutti_poller_change (line->poller, &line->watch,
                       line->unsent.length > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

/* Returns: FALSE at the end of the connection, or after nonsense. */
static gboolean
receive_all (TuttiLine *line)
{
  for (;;) {
    TuttiNotice notice;
    const ssize_t n = recv (line->watch.fd, line->incoming + line->received,
                            sizeof line->incoming - line->received, 0);

    if (n <= 0)
      return n < 0 && tutti_would_block ();
    line->received += n;
    if (line->received < sizeof line->incoming)
      continue;
    line->received = 0;
    if (!tutti_notice_parse (line->incoming, sizeof line->incoming, line->n_ranks, &notice, NULL))
      return FALSE;
    line->hear (line->data, &notice);
  }
}

static void
hang_up (TuttiLine *line)
{
  tutti_forks_forget (line->watch.fd);
  tutti_poller_close (line->poller, &line->watch);
}

static void
on_socket (void *data)
{
  TuttiLine *line = data;

  send_queued (line);
  if (receive_all (line))
    return;
  hang_up (line);
  line->hear (line->data, NULL);
}

TuttiLine *
tutti_line_new (TuttiPoller *poller, int fd, int n_ranks, TuttiHear hear, void *data,
                GError **error)
{
  TuttiLine *line = g_new (TuttiLine, 1);

  *line = (TuttiLine){ .poller = poller,
                       .watch = { fd, EPOLLIN, on_socket, line },
                       .n_ranks = n_ranks,
                       .hear = hear,
                       .data = data };
  tutti_socket_tune_tcp (fd);
  tutti_forks_withhold (fd);
  if (!tutti_poller_add (poller, &line->watch, error))
    g_clear_pointer (&line, tutti_line_free);
  return line;
}

void
tutti_line_free (TuttiLine *line)
{
  if (line == NULL)
    return;
  hang_up (line);
  g_queue_clear_full (&line->unsent, (GDestroyNotify) g_bytes_unref);
  g_free (line);
}

void
tutti_line_send (TuttiLine *line, GBytes *bytes)
{
  if (!tutti_line_is_open (line))
    return;
  if (tutti_socket_has_lost_peer (line->watch.fd))
    shutdown (line->watch.fd, SHUT_RDWR); /* the next read then ends the line */
  g_queue_push_tail (&line->unsent, g_bytes_ref (bytes));
  send_queued (line);
}

void
tutti_line_say (TuttiLine *line, const TuttiNotice *notice)
{
  g_autoptr (GBytes) bytes = g_bytes_new (notice, sizeof *notice);

  tutti_line_send (line, bytes);
}

gboolean
tutti_line_is_open (const TuttiLine *line)
{
  return line != NULL && line->watch.fd >= 0;
}

gboolean
tutti_line_has_hung_up (const TuttiLine *line)
{
  return !tutti_line_is_open (line) || tutti_socket_await (line->watch.fd, POLLRDHUP, 0);
}

gboolean
tutti_line_is_backed_up (const TuttiLine *line)
{
  return tutti_line_is_open (line) && line->unsent.length > 0;
}
