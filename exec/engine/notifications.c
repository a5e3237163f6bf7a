/* Once the bootstrap server is gone, messages go from rank to rank, each as the handshake of a
 * connection of its own. Endpoints would not do: a rank may wait for one that has no endpoint to it
 * yet, and a rank whose call has failed may never come back to pass the notification on. */
#include "exec/engine/private.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <poll.h>

/* This many are dialled at once, and have this long to connect. */
#define BATCH 64
#define CONNECT_SECONDS 0.5

static gboolean
is_server_gone (const TuttiEngine *engine)
{
  return engine->server_has_left || tutti_control_has_hung_up (engine->control);
}

static int
dial (const TuttiEngine *engine, int rank)
{
  const TuttiCard *card = &engine->membership.cards[rank];
  const TuttiTransport *transport =
      tutti_transport_between (engine->transport, &engine->membership.cards[engine->rank], card);

  return tutti_socket_dial (transport->local ? &card->local : &card->network);
}

/* Returns: 0, or an errno. */
static int
send_notification (int fd, const TuttiHandshake *handshake, double deadline)
{
  if (!tutti_socket_await (fd, POLLOUT, deadline - tutti_now ()))
    return ETIMEDOUT;

  const int fault = tutti_socket_fault (fd);
  return fault == 0 && send (fd, handshake, sizeof *handshake, MSG_NOSIGNAL) < 0 ? errno : fault;
}

static void
post_batch (TuttiEngine *engine, TuttiHandshake *handshake, const int *ranks, int n_ranks)
{
  int fds[BATCH], faults[BATCH];

  for (int i = 0; i < n_ranks; i++) {
    fds[i] = ranks[i] != engine->rank ? dial (engine, ranks[i]) : -1;
    faults[i] = ranks[i] != engine->rank && fds[i] < 0 ? errno : 0;
  }

  const double deadline = tutti_now () + CONNECT_SECONDS;
  for (int i = 0; i < n_ranks; i++) {
    handshake->to = ranks[i];
    if (fds[i] >= 0)
      faults[i] = send_notification (fds[i], handshake, deadline);
    tutti_close (&fds[i]);
    if (faults[i] == ECONNREFUSED)
      tutti_watchdog_note_absence (engine, ranks[i]);
  }
}

static void
post (TuttiEngine *engine, const TuttiControlMessage *message, const int *ranks, int n_ranks)
{
  TuttiHandshake handshake = { .from = engine->rank, .notification = *message };

  handshake.notification.rank = engine->rank;
  memcpy (handshake.secret, engine->membership.secret, sizeof handshake.secret);
  for (int first = 0; first < n_ranks; first += BATCH)
    post_batch (engine, &handshake, ranks + first, MIN (BATCH, n_ranks - first));
}

void
tutti_notify_failure (TuttiComm *comm)
{
  if (!comm->must_notify || !is_server_gone (comm->engine))
    return;

  /* A known loss came from the bootstrap server or the ring, or is the bootstrap server's own, so
   * all members know of it. */
  g_autoptr (GError) loss = tutti_watchdog_loss (comm);
  TuttiControlMessage message = tutti_message_of_error (TUTTI_MESSAGE_ABORT, comm->error);
  message.comm = comm->id;
  comm->must_notify = FALSE;
  if (loss == NULL)
    post (comm->engine, &message, comm->members, comm->size);
}

void
tutti_notify_stall (TuttiEngine *engine, const TuttiControlMessage *message, const GArray *awaited)
{
  if (!is_server_gone (engine))
    return;

  g_autoptr (GArray) ranks = g_array_new (FALSE, FALSE, sizeof (int));
  for (guint i = 0; i < awaited->len; i++) {
    const int rank = g_array_index (awaited, int, i);
    if (i == 0 || engine->connections[rank]->endpoint == NULL)
      g_array_append_val (ranks, rank);
  }
  post (engine, message, (const int *) ranks->data, (int) ranks->len);
}

void
tutti_notify_loss (TuttiEngine *engine, int lost)
{
  const TuttiControlMessage message = { .kind = TUTTI_MESSAGE_LOST, .peer = lost };
  g_autoptr (GArray) ranks = g_array_new (FALSE, FALSE, sizeof (int));

  for (int rank = 0; rank < engine->size; rank++)
    if (rank != lost)
      g_array_append_val (ranks, rank);
  post (engine, &message, (const int *) ranks->data, (int) ranks->len);
  tutti_notification_receive (engine, &message);
}

int
tutti_notifications_dial_ring (TuttiEngine *engine, int rank)
{
  TuttiHandshake handshake = { .from = engine->rank, .to = rank, .watches = TRUE };
  int fd = dial (engine, rank);

  memcpy (handshake.secret, engine->membership.secret, sizeof handshake.secret);
  if (fd >= 0 && send_notification (fd, &handshake, tutti_now () + CONNECT_SECONDS) != 0)
    tutti_close (&fd);
  return fd;
}

void
tutti_notification_receive (TuttiEngine *engine, const TuttiControlMessage *notification)
{
  TuttiControlMessage message;

  if (!tutti_message_parse (notification, sizeof *notification, engine->size, &message, NULL))
    return;
  /* A notification's rank is its sender. */
  if (message.kind == TUTTI_MESSAGE_LOST && message.peer >= 0)
    tutti_watchdog_receive (engine,
                            &(TuttiControlMessage){ .kind = message.kind, .rank = message.peer });
  else if (message.kind == TUTTI_MESSAGE_ABORT || message.kind == TUTTI_MESSAGE_STALLED)
    tutti_watchdog_receive (engine, &message);
}
