#include "exec/os/listener.h"

#include "exec/os/forks.h"
#include "exec/os/socket.h"

#include <errno.h>
#include <netinet/tcp.h>

/* Past this many, the connection that has been silent longest makes room. */
#define MAX_PENDING 256
#define SILENT_SECONDS 30

struct TuttiListener {
  TuttiPoller *poller;
  TuttiWatch watch;
  TuttiListenerRules rules;
  GQueue pending;
  GError *fault;
};

typedef struct {
  TuttiListener *listener;
  TuttiWatch watch;
  size_t received;
  uint8_t handshake[];
} PendingConnection;

static void
drop_pending (PendingConnection *pending)
{
  tutti_poller_close (pending->listener->poller, &pending->watch);
  g_queue_remove (&pending->listener->pending, pending);
  g_free (pending);
}

/* Takes the same time wherever the two differ. */
static gboolean
secrets_equal (const uint8_t *a, const uint8_t *b)
{
  unsigned difference = 0;

  for (int i = 0; i < TUTTI_SECRET_BYTES; i++)
    difference |= a[i] ^ b[i];
  return difference == 0;
}

static void
receive_handshake (void *data)
{
  PendingConnection *pending = data;
  const TuttiListenerRules *rules = &pending->listener->rules;
  const ssize_t n = recv (pending->watch.fd, pending->handshake + pending->received,
                          rules->handshake_bytes - pending->received, 0);

  if (n < 0 && tutti_would_block ())
    return;
  if (n > 0) {
    pending->received += n;
    if (pending->received < rules->handshake_bytes)
      return;
    if (secrets_equal (pending->handshake, rules->secret))
      rules->on_accept (rules->data,
                        tutti_poller_remove (pending->listener->poller, &pending->watch),
                        pending->handshake);
  }
  drop_pending (pending);
}

static void
stop_listening (TuttiListener *listener)
{
  tutti_forks_forget (listener->watch.fd);
  tutti_poller_close (listener->poller, &listener->watch);
}

static void
make_room_or_shut (TuttiListener *listener)
{
  if (listener->pending.length > 0) {
    drop_pending (g_queue_peek_head (&listener->pending));
    return;
  }
  tutti_fail_errno (&listener->fault, "accept a connection");
  stop_listening (listener);
}

static void
accept_all (void *data)
{
  TuttiListener *listener = data;
  const int fd = accept4 (listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

  if (fd < 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
      make_room_or_shut (listener);
    return;
  }
  if (listener->pending.length == MAX_PENDING)
    drop_pending (g_queue_peek_head (&listener->pending));

  PendingConnection *pending = g_malloc0 (sizeof *pending + listener->rules.handshake_bytes);
  pending->listener = listener;
  pending->watch = (TuttiWatch){ fd, EPOLLIN, receive_handshake, pending };
  g_queue_push_tail (&listener->pending, pending);
  if (tutti_poller_add (listener->poller, &pending->watch, NULL))
    receive_handshake (pending);
  else
    drop_pending (pending);
}

TuttiListener *
tutti_listener_new (TuttiPoller *poller, int listen_fd, TuttiListenerRules rules, GError **error)
{
  TuttiListener *listener = g_new0 (TuttiListener, 1);

  /* The kernel keeps silent connections to itself, so that a crowd of them pushes no rank out. */
  setsockopt (listen_fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ SILENT_SECONDS }, sizeof (int));
  /* A forked child would make a dead rank seem to listen. */
  tutti_forks_withhold (listen_fd);
  listener->poller = poller;
  listener->rules = rules;
  listener->watch = (TuttiWatch){ listen_fd, EPOLLIN, accept_all, listener };
  if (!tutti_poller_add (poller, &listener->watch, error))
    g_clear_pointer (&listener, tutti_listener_free);
  return listener;
}

void
tutti_listener_free (TuttiListener *listener)
{
  if (listener == NULL)
    return;
  while (listener->pending.length > 0)
    drop_pending (g_queue_peek_head (&listener->pending));
  stop_listening (listener);
  g_clear_error (&listener->fault);
  g_free (listener);
}

const GError *
tutti_listener_fault (const TuttiListener *listener)
{
  return listener->fault;
}
