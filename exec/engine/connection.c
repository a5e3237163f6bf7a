/* Of two ranks, the lower dials and the higher accepts. Every transfer has an operation at both
 * ends, so the lower one always comes to dial, and two that start at once cannot collide. */
#include "base/core/error.h"
#include "exec/engine/private.h"
#include "exec/os/clock.h"

#include <errno.h>
#include <poll.h>

/* How long a leaving rank waits for its last messages to arrive. */
#define LINGER_SECONDS 5.0

void
tutti_connection_end (TuttiConnection *connection, GError *reason)
{
  if (connection->error != NULL) {
    g_clear_error (&reason);
    return;
  }
  if (reason == NULL)
    reason =
        g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "rank %d has left the job", connection->rank);
  else
    g_prefix_error (&reason,
                    "the %s connection of rank %d to rank %d failed: ", connection->transport->name,
                    connection->engine->rank, connection->rank);
  connection->error = reason;
  connection->engine->last_failure = tutti_now ();
}

static void
on_ended (void *owner, GError *reason)
{
  TuttiConnection *connection = owner;

  connection->has_broken |= reason != NULL;
  if (--connection->n_live_endpoints == 0 || reason != NULL)
    tutti_connection_end (connection, reason);
}

static gboolean
has_failed (void *owner, uint32_t id)
{
  const TuttiComm *comm = tutti_comm_find (((TuttiConnection *) owner)->engine, id);

  return comm == NULL || comm->error != NULL;
}

/* This rank knows the cause, and must tell it before the peer reports a mere disconnection. */
static void
fail_to_open (TuttiConnection *connection, GError *reason)
{
  const TuttiPendingOp *pending;

  tutti_connection_end (connection, reason);
  for (int queue = 0; queue < TUTTI_N_QUEUES && connection->error->code != TUTTI_ERROR_LOST;
       queue++)
    TAILQ_FOREACH (pending, &connection->queues[queue], entry)
      tutti_comm_fail_all (pending->task->comm, g_error_copy (connection->error));
}

static void
set_transport_bit (void *owner, const TuttiTransport *transport)
{
  for (int i = 0; tutti_transports[i] != NULL; i++)
    if (tutti_transports[i] == transport)
      ((TuttiConnection *) owner)->transport_bit = 1U << i;
}

static void
open_endpoint (TuttiConnection *connection, TuttiEndpoint **endpoint, int fd, gboolean dialled)
{
  static const TuttiEndpointEvents events = { .deliver = tutti_receive_deliver,
                                              .destination = tutti_receive_destination,
                                              .returned = tutti_send_on_returned,
                                              .has_failed = has_failed,
                                              .cancelled = tutti_receive_on_cancelled,
                                              .fell_back = set_transport_bit,
                                              .ended = on_ended };
  const TuttiEngine *engine = connection->engine;
  const TuttiEndpointSetup setup = { .fd = fd,
                                     .dialled = dialled,
                                     .host_ranks = engine->host_ranks,
                                     .oversubscribed = engine->oversubscribed,
                                     .path = &engine->paths[connection->rank],
                                     .peer = connection->rank,
                                     .rdma = engine->rdma,
                                     .poller = engine->poller,
                                     .events = &events,
                                     .owner = connection };
  GError *error = NULL;

  *endpoint = connection->transport->open (&setup, &error);
  if (*endpoint == NULL)
    fail_to_open (connection, error);
  else
    connection->n_live_endpoints++;
}

/* Returns: the standby address of @rank if the connection's socket is to use it, else NULL. */
static const TuttiAddress *
standby_address (const TuttiConnection *connection, int rank)
{
  const TuttiEngine *engine = connection->engine;
  const TuttiAddress *address = &engine->membership.cards[rank].standby;
  const gboolean wanted =
      connection->transport->move != NULL && engine->paths[connection->rank].standby;

  return wanted && address->length > 0 ? address : NULL;
}

static const TuttiAddress *
peer_address (const TuttiConnection *connection)
{
  const TuttiCard *card = &connection->engine->membership.cards[connection->rank];
  const TuttiAddress *standby = standby_address (connection, connection->rank);

  if (standby != NULL)
    return standby;
  return connection->transport->local ? &card->local : &card->network;
}

static int
start_dialling (const TuttiConnection *connection)
{
  return tutti_socket_dial_from (standby_address (connection, connection->engine->rank),
                                 peer_address (connection));
}

static GError *
dial_failure (const TuttiConnection *connection, int reason)
{
  g_autofree char *where = tutti_address_describe (peer_address (connection));
  const gboolean has_no_way =
      reason == ENETUNREACH || reason == EHOSTUNREACH || reason == ETIMEDOUT;
  g_autofree char *action = g_strconcat (
      "connect to ", where,
      has_no_way ? " (HCCL_SOCKET_IFNAME or HCCL_IF_IP there chooses another address)" : "", NULL);
  GError *error = NULL;

  errno = reason;
  tutti_fail_errno (&error, action);
  return error;
}

/* On failure errno tells why. */
static gboolean
send_handshake (const TuttiConnection *connection, int fd, gboolean is_bulk)
{
  const TuttiEngine *engine = connection->engine;
  TuttiHandshake handshake = { .from = engine->rank,
                               .to = connection->rank,
                               .moves = !is_bulk && connection->endpoint != NULL,
                               .is_bulk = is_bulk,
                               .lane = connection->lane };

  memcpy (handshake.secret, engine->membership.secret, sizeof handshake.secret);
  errno = tutti_socket_fault (fd);
  return errno == 0 && send (fd, &handshake, sizeof handshake, MSG_NOSIGNAL) == sizeof handshake;
}

static void
open_dialled (TuttiConnection *connection, TuttiWatch *dial, TuttiEndpoint **endpoint)
{
  int fd = tutti_poller_remove (connection->engine->poller, dial);

  if (send_handshake (connection, fd, endpoint != &connection->endpoint)) {
    open_endpoint (connection, endpoint, fd, TRUE);
  } else {
    tutti_connection_end (connection, dial_failure (connection, errno));
    tutti_close (&fd);
  }
}

static void
on_dialled (void *data)
{
  TuttiConnection *connection = data;

  open_dialled (connection, &connection->dial, &connection->endpoint);
}

static void
on_bulk_dialled (void *data)
{
  TuttiConnection *connection = data;

  open_dialled (connection, &connection->bulk.dial, &connection->bulk.out);
}

static void
dial (TuttiConnection *connection, TuttiWatch *watch)
{
  GError *error = NULL;

  watch->fd = start_dialling (connection);
  if (watch->fd < 0)
    tutti_connection_end (connection, dial_failure (connection, errno));
  else if (!tutti_poller_add (connection->engine->poller, watch, &error))
    tutti_connection_end (connection, error);
}

TuttiEndpoint *
tutti_connection_bulk (TuttiConnection *connection)
{
  if (!connection->bulk.is_used)
    return connection->endpoint;
  if (connection->bulk.out == NULL && connection->bulk.dial.fd < 0 && connection->error == NULL)
    dial (connection, &connection->bulk.dial);
  return connection->bulk.out;
}

gboolean
tutti_connection_redial (TuttiConnection *connection, double deadline, GError **error)
{
  int fd = start_dialling (connection);

  if (fd >= 0 && !tutti_socket_await (fd, POLLOUT, deadline - tutti_now ()))
    errno = ETIMEDOUT;
  else if (fd >= 0 && send_handshake (connection, fd, FALSE))
    return connection->transport->move (connection->endpoint, fd, error);
  g_propagate_prefixed_error (error, dial_failure (connection, errno),
                              "rank %d cannot move its link to rank %d: ", connection->engine->rank,
                              connection->rank);
  tutti_close (&fd);
  return FALSE;
}

static TuttiConnection *
connection_new (TuttiEngine *engine, int rank, TuttiLane lane)
{
  const TuttiCard *cards = engine->membership.cards;
  TuttiConnection *connection = g_new0 (TuttiConnection, 1);

  connection->engine = engine;
  connection->rank = rank;
  connection->lane = lane;
  connection->transport =
      tutti_transport_between (engine->transport, &cards[engine->rank], &cards[rank]);
  set_transport_bit (connection, connection->transport);
  connection->dial = (TuttiWatch){ -1, EPOLLOUT, on_dialled, connection };
  connection->next_socket = -1;
  /* Only a single socket can move to a standby NIC. */
  connection->bulk.is_used = connection->transport->simplex && cards[rank].standby.length == 0 &&
                             cards[engine->rank].standby.length == 0;
  connection->bulk.dial = (TuttiWatch){ -1, EPOLLOUT, on_bulk_dialled, connection };
  connection->eager_bytes = connection->transport->eager_bytes;
  connection->credit = TUTTI_CREDIT;
  for (int queue = 0; queue < TUTTI_N_QUEUES; queue++)
    TAILQ_INIT (&connection->queues[queue]);
  TAILQ_INIT (&connection->unexpected_sends);
  TAILQ_INIT (&connection->unexpected_cts);
  if (engine->rank < rank)
    dial (connection, &connection->dial);
  return connection;
}

TuttiConnection *
tutti_connection_to (TuttiEngine *engine, int rank)
{
  if (G_UNLIKELY (engine->connections[rank] == NULL))
    engine->connections[rank] = connection_new (engine, rank, TUTTI_LANE_NEAREST);
  return engine->connections[rank];
}

TuttiConnection *
tutti_connection_on (TuttiEngine *engine, int rank, TuttiLane lane)
{
  TuttiConnection *connection = tutti_connection_to (engine, rank);

  for (; G_UNLIKELY (connection->lane != lane); connection = connection->next_lane)
    if (connection->next_lane == NULL)
      connection->next_lane = connection_new (engine, rank, lane);
  return connection;
}

/* A socket that replaces another may be admitted before it, through another listener. */
static void
take_socket (TuttiConnection *connection, int fd, gboolean moves)
{
  GError *error = NULL;

  if (moves && connection->next_socket < 0 && connection->transport->move != NULL) {
    connection->next_socket = fd;
  } else if (!moves && connection->endpoint == NULL) {
    /* What a rank sent before it left is still good. */
    g_clear_error (&connection->error);
    open_endpoint (connection, &connection->endpoint, fd, FALSE);
  } else {
    tutti_close (&fd);
  }
  if (connection->endpoint == NULL || connection->next_socket < 0)
    return;
  if (!connection->transport->move (connection->endpoint, connection->next_socket, &error))
    tutti_connection_end (connection, error);
  connection->next_socket = -1;
}

static void
take_bulk_socket (TuttiConnection *connection, int fd)
{
  if (connection->bulk.in != NULL) {
    tutti_close (&fd);
    return;
  }
  g_clear_error (&connection->error);
  open_endpoint (connection, &connection->bulk.in, fd, FALSE);
}

static void
on_accept (void *data, int fd, const void *bytes)
{
  TuttiEngine *engine = data;
  TuttiHandshake handshake;

  memcpy (&handshake, bytes, sizeof handshake);

  const gboolean is_peer = handshake.to == engine->rank && handshake.from >= 0 &&
                           handshake.from < engine->size && handshake.from != engine->rank &&
                           handshake.lane >= 0 && handshake.lane < TUTTI_N_LANES;
  if (is_peer && handshake.notification.kind != 0) {
    tutti_close (&fd);
    tutti_notification_receive (engine, &handshake.notification);
  } else if (is_peer && handshake.watches) {
    tutti_ring_accept (engine, fd);
  } else if (is_peer && handshake.is_bulk) {
    take_bulk_socket (tutti_connection_on (engine, handshake.from, handshake.lane), fd);
  } else if (is_peer && handshake.from < engine->rank) {
    take_socket (tutti_connection_on (engine, handshake.from, handshake.lane), fd, handshake.moves);
  } else {
    tutti_close (&fd);
  }
}

/* Takes over *@listen_fd. */
static gboolean
open_listener (TuttiEngine *engine, int *listen_fd, TuttiListener **listener, GError **error)
{
  const TuttiListenerRules rules = { engine->membership.secret, sizeof (TuttiHandshake), on_accept,
                                     engine };

  *listener = tutti_listener_new (engine->poller, *listen_fd, rules, error);
  *listen_fd = -1;
  return *listener != NULL;
}

gboolean
tutti_connections_listen (TuttiEngine *engine, GError **error)
{
  TuttiMembership *own = &engine->membership;

  engine->connections = g_new0 (TuttiConnection *, engine->size);
  return open_listener (engine, &own->local_listen_fd, &engine->local_listener, error) &&
         open_listener (engine, &own->network_listen_fd, &engine->network_listener, error) &&
         (engine->standby_listen_fd < 0 ||
          open_listener (engine, &engine->standby_listen_fd, &engine->standby_listener, error));
}

static void
connection_free (TuttiConnection *connection, double deadline)
{
  TuttiEndpoint *const endpoints[] = { connection->bulk.out, connection->bulk.in,
                                       connection->endpoint };

  for (size_t i = 0; i < G_N_ELEMENTS (endpoints); i++)
    if (endpoints[i] != NULL)
      connection->transport->close (endpoints[i], deadline);
  if (connection->next_lane != NULL)
    connection_free (connection->next_lane, deadline);
  tutti_poller_close (connection->engine->poller, &connection->bulk.dial);
  tutti_poller_close (connection->engine->poller, &connection->dial);
  tutti_close (&connection->next_socket);
  tutti_unexpected_free_all (&connection->unexpected_sends);
  tutti_unexpected_free_all (&connection->unexpected_cts);
  g_clear_error (&connection->error);
  g_free (connection->controls.items);
  g_free (connection->packed);
  g_free (connection);
}

void
tutti_connections_free (TuttiEngine *engine)
{
  const double deadline = tutti_now () + (engine->has_timed_out ? 0 : LINGER_SECONDS);

  tutti_listener_free (engine->local_listener);
  tutti_listener_free (engine->network_listener);
  tutti_listener_free (engine->standby_listener);
  for (int rank = 0; engine->connections != NULL && rank < engine->size; rank++)
    if (engine->connections[rank] != NULL)
      connection_free (engine->connections[rank], deadline);
  g_free (engine->connections);
  g_free (engine->busy.items);
}

void
tutti_connection_mark_busy (TuttiConnection *connection)
{
  if (connection->is_busy)
    return;
  connection->is_busy = TRUE;
  /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
  *tutti_list_push (connection->engine->busy) = connection;
}

void
tutti_connection_complete (TuttiConnection *connection, TuttiQueueKind queue,
                           TuttiPendingOp *pending)
{
  TAILQ_REMOVE (&connection->queues[queue], pending, entry);
  connection->n_pending--;
  tutti_pending_complete (pending);
}
