/* TCP. A frame leaves in one vectored write. A large payload is read straight to its destination
 * if it has one; otherwise it is delivered from the inbox, a fragment at a time, so that reducing
 * one overlaps with the arrival of the next.
 *
 * Large messages go one way on each socket. Where ACKs overtake queued data, Linux drops a segment
 * whose own acknowledgement has grown a window old (RFC 5961), so two-way streams would stall.
 *
 * To move to another socket, the dialler stops writing and says on the new one how many bytes it
 * has sent. The other end reads that many from the old one, and answers likewise. So an idle
 * endpoint can move even if its old link is dead. */
#include "exec/os/socket.h"
#include "exec/transport/core/transport.h"

#include <errno.h>

#define HEADER sizeof (TuttiFrame)

/* What is read ahead of a header: enough for an eager frame, or for a run of small ones. After
 * DATA it is less, since the next payload may turn out to have a destination. */
#define READ_AHEAD (TUTTI_MAX_EAGER + 4096)
#define READ_AHEAD_OF_DATA ((size_t) 20 << 10)
#define INBOX (HEADER + TUTTI_MAX_FRAGMENT + READ_AHEAD)

/* The most reads of one wake-up, so that a fast sender cannot keep the reader from other work. */
#define BURST 4

typedef struct {
  TuttiEndpoint base;
  TuttiWatch watch;
  uint64_t n_sent, n_received; /* bytes */

  TuttiWatch next;       /* the socket to move to */
  uint64_t n_to_receive; /* before that; UINT64_MAX until the peer has said */

  /* The frame that the socket has not taken whole. */
  TuttiFrame outgoing;
  struct iovec unsent[1 + TUTTI_MAX_PIECES];
  int first_unsent, n_unsent;
  gboolean borrowed;
  void *reclaimed;

  /* The frame whose header has been read, and how much of it went to its destination. */
  TuttiFrame incoming;
  gboolean has_header;
  size_t placed;

  size_t start, end;
  char inbox[];
} TcpEndpoint;

static gboolean
tcp_is_moving (const TuttiEndpoint *base)
{
  return ((const TcpEndpoint *) base)->next.fd >= 0;
}

static void
end (TcpEndpoint *endpoint, GError *reason)
{
  tutti_poller_close (endpoint->base.setup.poller, &endpoint->next);
  tutti_poller_close (endpoint->base.setup.poller, &endpoint->watch);
  endpoint->base.setup.events->ended (endpoint->base.setup.owner, reason);
}

static void
return_payload (TcpEndpoint *endpoint)
{
  if (endpoint->borrowed)
    endpoint->base.setup.events->returned (endpoint->base.setup.owner);
  endpoint->borrowed = FALSE;
}

static void
drop_sent (TcpEndpoint *endpoint, size_t sent)
{
  struct iovec *piece = &endpoint->unsent[endpoint->first_unsent];

  for (; endpoint->n_unsent > 0 && sent >= piece->iov_len; piece++) {
    sent -= piece->iov_len;
    endpoint->first_unsent++;
    endpoint->n_unsent--;
  }
  if (endpoint->n_unsent > 0)
    *piece = (struct iovec){ (char *) piece->iov_base + sent, piece->iov_len - sent };
}

/* A failed write leaves the frame unsent. Reading meets the failure too, after the frames that
 * came before it. */
static void
send_some (TcpEndpoint *endpoint)
{
  if (G_UNLIKELY (tcp_is_moving (&endpoint->base) && endpoint->base.setup.dialled)) {
    tutti_poller_change (endpoint->base.setup.poller, &endpoint->watch, EPOLLIN);
    return;
  }

  const struct msghdr message = { .msg_iov = &endpoint->unsent[endpoint->first_unsent],
                                  .msg_iovlen = endpoint->n_unsent };
  /* Nobody waits for credit, so it may as well share the next frame's segment. */
  const int more = endpoint->outgoing.kind == TUTTI_FRAME_CREDIT ? MSG_MORE : 0;
  const ssize_t sent = sendmsg (endpoint->watch.fd, &message, MSG_NOSIGNAL | more);

  endpoint->n_sent += MAX (sent, 0);
  if (sent > 0)
    drop_sent (endpoint, sent);
  tutti_poller_change (endpoint->base.setup.poller, &endpoint->watch,
                       endpoint->n_unsent > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
  if (endpoint->n_unsent == 0) {
    g_clear_pointer (&endpoint->reclaimed, g_free);
    return_payload (endpoint);
  }
}

static TuttiWriteResult
tcp_write (TuttiEndpoint *base, const TuttiFrame *frame, const struct iovec *pieces, int n_pieces)
{
  TcpEndpoint *endpoint = (TcpEndpoint *) base;

  if (endpoint->n_unsent > 0 || endpoint->watch.fd < 0)
    return TUTTI_WRITE_FULL;
  endpoint->outgoing = *frame;
  endpoint->unsent[0] = (struct iovec){ &endpoint->outgoing, HEADER };
  for (int i = 0; i < n_pieces; i++)
    endpoint->unsent[1 + i] = pieces[i];
  endpoint->first_unsent = 0;
  endpoint->n_unsent = 1 + n_pieces;
  send_some (endpoint);
  endpoint->borrowed = endpoint->n_unsent > 0 && n_pieces > 0;
  return endpoint->borrowed ? TUTTI_WRITE_BORROWED : TUTTI_WRITE_DONE;
}

/* The rest of a frame must still follow its start, so it is copied. */
static void
tcp_reclaim (TuttiEndpoint *base)
{
  TcpEndpoint *endpoint = (TcpEndpoint *) base;

  if (!endpoint->borrowed)
    return;

  char *copy = g_malloc (HEADER + endpoint->outgoing.length), *next = copy;
  for (int i = endpoint->first_unsent; i < endpoint->first_unsent + endpoint->n_unsent; i++)
    next = mempcpy (next, endpoint->unsent[i].iov_base, endpoint->unsent[i].iov_len);
  endpoint->reclaimed = copy;
  endpoint->unsent[0] = (struct iovec){ copy, next - copy };
  endpoint->first_unsent = 0;
  endpoint->n_unsent = 1;
  return_payload (endpoint);
}

/* Delivers the whole frames of the inbox. Returns: FALSE if the endpoint has ended. */
static gboolean
deliver_frames (TcpEndpoint *endpoint)
{
  for (;;) {
    if (!endpoint->has_header) {
      GError *error = NULL;
      if (endpoint->end - endpoint->start < HEADER)
        return TRUE;
      if (!tutti_frame_parse (endpoint->inbox + endpoint->start, HEADER, &endpoint->incoming,
                              &error)) {
        end (endpoint, error);
        return FALSE;
      }
      endpoint->start += HEADER;
      endpoint->has_header = TRUE;
      endpoint->placed = 0;
    }

    const size_t rest = endpoint->incoming.length - endpoint->placed;
    if (endpoint->end - endpoint->start < rest)
      return TRUE;
    endpoint->base.setup.events->deliver (endpoint->base.setup.owner, &endpoint->incoming,
                                          endpoint->placed > 0 ? NULL
                                                               : endpoint->inbox + endpoint->start);
    endpoint->start += rest;
    endpoint->has_header = FALSE;
  }
}

/* Returns: where the rest of the incoming payload belongs, if not in the inbox. */
static struct iovec
divert (TcpEndpoint *endpoint)
{
  char *destination = endpoint->has_header ? endpoint->base.setup.events->destination (
                                                 endpoint->base.setup.owner, &endpoint->incoming)
                                           : NULL;
  if (destination == NULL)
    return (struct iovec){ NULL, 0 };

  memcpy (destination + endpoint->placed, endpoint->inbox + endpoint->start,
          endpoint->end - endpoint->start);
  endpoint->placed += endpoint->end - endpoint->start;
  endpoint->start = endpoint->end;
  return (struct iovec){ destination + endpoint->placed,
                         endpoint->incoming.length - endpoint->placed };
}

/* Returns: the part of the inbox to read into. A payload's read stops at the next header, which
 * leaves nothing to move to the front. */
static struct iovec
make_room (TcpEndpoint *endpoint, gboolean diverted)
{
  const size_t held = endpoint->end - endpoint->start;
  size_t wanted = endpoint->incoming.kind == TUTTI_FRAME_DATA ? READ_AHEAD_OF_DATA : READ_AHEAD;

  if (endpoint->has_header)
    wanted = HEADER + (diverted ? 0 : endpoint->incoming.length - endpoint->placed - held);
  if (held == 0 || endpoint->end + wanted > INBOX) {
    memmove (endpoint->inbox, endpoint->inbox + endpoint->start, held);
    endpoint->start = 0;
    endpoint->end = held;
  }
  return (struct iovec){ endpoint->inbox + endpoint->end, wanted };
}

/* Returns: whether the socket may hold more. */
static gboolean
receive_some (TcpEndpoint *endpoint)
{
  struct iovec pieces[2] = { divert (endpoint) };
  struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };

  pieces[1] = make_room (endpoint, pieces[0].iov_len > 0);
  const ssize_t n = recvmsg (endpoint->watch.fd, &message, 0);
  if (n <= 0) {
    GError *error = NULL;
    if (n < 0 && tutti_would_block ())
      return FALSE;
    if (n < 0 && errno != ECONNRESET && errno != EPIPE)
      tutti_fail_errno (&error, "read from its socket");
    /* The peer may have moved on, and its word of that be still to come. */
    if (error == NULL && tcp_is_moving (&endpoint->base) &&
        (endpoint->n_to_receive == UINT64_MAX || endpoint->n_to_receive == endpoint->n_received))
      tutti_poller_close (endpoint->base.setup.poller, &endpoint->watch);
    else
      end (endpoint, error);
    return FALSE;
  }
  endpoint->n_received += n;

  const size_t placed = MIN ((size_t) n, pieces[0].iov_len);
  endpoint->placed += placed;
  endpoint->end += n - placed;
  return deliver_frames (endpoint) && (size_t) n == pieces[0].iov_len + pieces[1].iov_len;
}

/* A new socket always has room. Its failure shows when it is read. */
static void
tell_count (const TcpEndpoint *endpoint)
{
  send (endpoint->next.fd, &endpoint->n_sent, sizeof endpoint->n_sent, MSG_NOSIGNAL);
}

static void
finish_move_if_due (TcpEndpoint *endpoint)
{
  TuttiPoller *poller = endpoint->base.setup.poller;
  GError *error = NULL;

  if (!tcp_is_moving (&endpoint->base) || endpoint->n_received != endpoint->n_to_receive)
    return;
  if (!endpoint->base.setup.dialled)
    tell_count (endpoint);
  tutti_poller_close (poller, &endpoint->watch);
  endpoint->watch.fd = tutti_poller_remove (poller, &endpoint->next);
  endpoint->watch.events = endpoint->n_unsent > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN;
  if (!tutti_poller_add (poller, &endpoint->watch, &error))
    end (endpoint, error);
}

static void
on_next_socket (void *data)
{
  TcpEndpoint *endpoint = data;
  uint64_t count;
  const ssize_t n = recv (endpoint->next.fd, &count, sizeof count, MSG_PEEK);

  if (n < 0 ? tutti_would_block () : n > 0 && n < (ssize_t) sizeof count)
    return;
  if (n > 0 && endpoint->n_to_receive == UINT64_MAX) {
    recv (endpoint->next.fd, &endpoint->n_to_receive, sizeof count, 0);
    tutti_poller_change (endpoint->base.setup.poller, &endpoint->next, 0);
  } else if (n <= 0) {
    tutti_poller_close (endpoint->base.setup.poller, &endpoint->next);
  }
  finish_move_if_due (endpoint);
  if (endpoint->watch.fd < 0)
    end (endpoint, NULL);
}

static gboolean
tcp_move (TuttiEndpoint *base, int fd, GError **error)
{
  TcpEndpoint *endpoint = (TcpEndpoint *) base;

  tutti_poller_close (base->setup.poller, &endpoint->next);
  endpoint->next = (TuttiWatch){ fd, EPOLLIN, on_next_socket, endpoint };
  endpoint->n_to_receive = UINT64_MAX;
  tutti_socket_tune_tcp (fd);
  if (!tutti_poller_add (base->setup.poller, &endpoint->next, error)) {
    tutti_close (&endpoint->next.fd);
    return FALSE;
  }
  if (base->setup.dialled)
    tell_count (endpoint);
  return TRUE;
}

static void
on_socket (void *data)
{
  TcpEndpoint *endpoint = data;

  if (endpoint->n_unsent > 0)
    send_some (endpoint);
  for (int i = 0; i < BURST; i++)
    if (!receive_some (endpoint))
      break;
  finish_move_if_due (endpoint);
}

static gboolean
tcp_read (TuttiEndpoint *base)
{
  TcpEndpoint *endpoint = (TcpEndpoint *) base;
  const uint64_t n_moved = endpoint->n_sent + endpoint->n_received;

  if (endpoint->watch.fd >= 0)
    on_socket (endpoint);
  return endpoint->n_sent + endpoint->n_received != n_moved;
}

static void
tcp_close (TuttiEndpoint *base, double deadline)
{
  TcpEndpoint *endpoint = (TcpEndpoint *) base;

  if (endpoint->watch.fd >= 0)
    tutti_socket_linger (endpoint->watch.fd, deadline);
  tutti_poller_close (base->setup.poller, &endpoint->next);
  tutti_poller_close (base->setup.poller, &endpoint->watch);
  g_free (endpoint->reclaimed);
  g_free (endpoint);
}

static TuttiEndpoint *
tcp_open (const TuttiEndpointSetup *setup, GError **error)
{
  TcpEndpoint *endpoint = g_malloc (sizeof *endpoint + INBOX);

  *endpoint = (TcpEndpoint){ .base = { TUTTI_MAX_FRAGMENT, .setup = *setup },
                             .watch = { setup->fd, EPOLLIN, on_socket, endpoint },
                             .next = { .fd = -1 } };
  tutti_socket_tune_tcp (setup->fd);
  if (tutti_poller_add (setup->poller, &endpoint->watch, error))
    return &endpoint->base;
  tcp_close (&endpoint->base, 0);
  return NULL;
}

static gboolean
tcp_joins (const TuttiCard *a G_GNUC_UNUSED, const TuttiCard *b G_GNUC_UNUSED)
{
  return TRUE;
}

static gboolean
tcp_has_standby (const TuttiCard *card)
{
  return card->standby.length > 0;
}

const TuttiTransport tutti_tcp_transport = {
  .name = "tcp",
  .simplex = TRUE,
  .eager_bytes = TUTTI_MAX_EAGER,
  .joins = tcp_joins,
  .open = tcp_open,
  .close = tcp_close,
  .write = tcp_write,
  .read = tcp_read,
  .reclaim = tcp_reclaim,
  .has_standby = tcp_has_standby,
  .move = tcp_move,
  .is_moving = tcp_is_moving,
};
