#include "exec/bootstrap/control.h"

#include "exec/os/forks.h"

#include <poll.h>

struct TuttiControl {
  TuttiPoller *poller;
  TuttiWatch watch;
  int n_ranks;
  TuttiMessageFunc on_message;
  void *data;
  GQueue unsent; /* of GBytes */
  size_t sent;   /* of the first of them */
  size_t received;
  char incoming[sizeof (TuttiControlMessage)];
};

static void
send_queued (TuttiControl *control)
{
  while (control->unsent.length > 0) {
    size_t size;
    const char *bytes = g_bytes_get_data (g_queue_peek_head (&control->unsent), &size);
    const ssize_t n =
        send (control->watch.fd, bytes + control->sent, size - control->sent, MSG_NOSIGNAL);

    if (n < 0)
      break;
    control->sent += n;
    if (control->sent == size) {
      g_bytes_unref (g_queue_pop_head (&control->unsent));
      control->sent = 0;
    }
  }
  tutti_poller_change (control->poller, &control->watch,
                       control->unsent.length > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

/* Returns: FALSE at the end of the connection, or after nonsense. */
static gboolean
receive_all (TuttiControl *control)
{
  for (;;) {
    TuttiControlMessage message;
    const ssize_t n = recv (control->watch.fd, control->incoming + control->received,
                            sizeof control->incoming - control->received, 0);

    if (n <= 0)
      return n < 0 && tutti_would_block ();
    control->received += n;
    if (control->received < sizeof control->incoming)
      continue;
    control->received = 0;
    if (!tutti_message_parse (control->incoming, sizeof control->incoming, control->n_ranks,
                              &message, NULL))
      return FALSE;
    control->on_message (control->data, &message);
  }
}

static void
hang_up (TuttiControl *control)
{
  tutti_forks_forget (control->watch.fd);
  tutti_poller_close (control->poller, &control->watch);
}

static void
on_socket (void *data)
{
  TuttiControl *control = data;

  send_queued (control);
  if (receive_all (control))
    return;
  hang_up (control);
  control->on_message (control->data, NULL);
}

TuttiControl *
tutti_control_new (TuttiPoller *poller, int fd, int n_ranks, TuttiMessageFunc on_message,
                   void *data, GError **error)
{
  TuttiControl *control = g_new (TuttiControl, 1);

  *control = (TuttiControl){ .poller = poller,
                             .watch = { fd, EPOLLIN, on_socket, control },
                             .n_ranks = n_ranks,
                             .on_message = on_message,
                             .data = data };
  tutti_socket_tune_tcp (fd);
  tutti_forks_withhold (fd);
  if (!tutti_poller_add (poller, &control->watch, error))
    g_clear_pointer (&control, tutti_control_free);
  return control;
}

void
tutti_control_free (TuttiControl *control)
{
  if (control == NULL)
    return;
  hang_up (control);
  g_queue_clear_full (&control->unsent, (GDestroyNotify) g_bytes_unref);
  g_free (control);
}

void
tutti_control_send_bytes (TuttiControl *control, GBytes *bytes)
{
  if (!tutti_control_is_open (control))
    return;
  if (tutti_socket_has_lost_peer (control->watch.fd))
    shutdown (control->watch.fd, SHUT_RDWR); /* the next read then ends the connection */
  g_queue_push_tail (&control->unsent, g_bytes_ref (bytes));
  send_queued (control);
}

void
tutti_control_send (TuttiControl *control, const TuttiControlMessage *message)
{
  g_autoptr (GBytes) bytes = g_bytes_new (message, sizeof *message);

  tutti_control_send_bytes (control, bytes);
}

gboolean
tutti_control_is_open (const TuttiControl *control)
{
  return control != NULL && control->watch.fd >= 0;
}

gboolean
tutti_control_has_hung_up (const TuttiControl *control)
{
  return !tutti_control_is_open (control) || tutti_socket_await (control->watch.fd, POLLRDHUP, 0);
}

gboolean
tutti_control_is_backed_up (const TuttiControl *control)
{
  return tutti_control_is_open (control) && control->unsent.length > 0;
}
