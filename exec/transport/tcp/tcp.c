/* TCP. A frame leaves in one vectored write. A large payload is read straight to its destination
 * if it has one; otherwise it is delivered from the inbox, a fragment at a time, so that reducing
 * one overlaps with the arrival of the next.
 *
 * Large messages go one way on each socket. Where ACKs overtake queued data, Linux drops a segment
 * whose own acknowledgement has grown a window old (RFC 5961), so two-way streams would stall.
 *
 * To move to another socket, the dialler stops writing and says on the new one how many bytes it
 * has sent. The other end reads that many from the old one, and answers likewise. So an idle pipe
 * can move even if its old link is dead. */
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
  TuttiPipe base;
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
} TcpPipe;

static gboolean
tcp_is_moving (const TuttiPipe *base)
{
  return ((const TcpPipe *) base)->next.fd >= 0;
}

static void
end (TcpPipe *pipe, GError *reason)
{
  tutti_poller_close (pipe->base.setup.poller, &pipe->next);
  tutti_poller_close (pipe->base.setup.poller, &pipe->watch);
  pipe->base.setup.events->ended (pipe->base.setup.owner, reason);
}

static void
return_payload (TcpPipe *pipe)
{
  if (pipe->borrowed)
    pipe->base.setup.events->returned (pipe->base.setup.owner);
  pipe->borrowed = FALSE;
}

static void
drop_sent (TcpPipe *pipe, size_t sent)
{
  struct iovec *piece = &pipe->unsent[pipe->first_unsent];

  for (; pipe->n_unsent > 0 && sent >= piece->iov_len; piece++) {
    sent -= piece->iov_len;
    pipe->first_unsent++;
    pipe->n_unsent--;
  }
  if (pipe->n_unsent > 0)
    *piece = (struct iovec){ (char *) piece->iov_base + sent, piece->iov_len - sent };
}

/* A failed write leaves the frame unsent. Reading meets the failure too, after the frames that
 * came before it. */
static void
send_some (TcpPipe *pipe)
{
  if (G_UNLIKELY (tcp_is_moving (&pipe->base) && pipe->base.setup.dialled)) {
    tutti_poller_change (pipe->base.setup.poller, &pipe->watch, EPOLLIN);
    return;
  }

  const struct msghdr message = { .msg_iov = &pipe->unsent[pipe->first_unsent],
                                  .msg_iovlen = pipe->n_unsent };
  /* Nobody waits for credit, so it may as well share the next frame's segment. */
  const int more = pipe->outgoing.kind == TUTTI_FRAME_CREDIT ? MSG_MORE : 0;
  const ssize_t sent = sendmsg (pipe->watch.fd, &message, MSG_NOSIGNAL | more);

  pipe->n_sent += MAX (sent, 0);
  if (sent > 0)
    drop_sent (pipe, sent);
  tutti_poller_change (pipe->base.setup.poller, &pipe->watch,
                       pipe->n_unsent > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN);
  if (pipe->n_unsent == 0) {
    g_clear_pointer (&pipe->reclaimed, g_free);
    return_payload (pipe);
  }
}

static TuttiWriteResult
tcp_write (TuttiPipe *base, const TuttiFrame *frame, const struct iovec *pieces, int n_pieces)
{
  TcpPipe *pipe = (TcpPipe *) base;

  if (pipe->n_unsent > 0 || pipe->watch.fd < 0)
    return TUTTI_WRITE_FULL;
  pipe->outgoing = *frame;
  pipe->unsent[0] = (struct iovec){ &pipe->outgoing, HEADER };
  for (int i = 0; i < n_pieces; i++)
    pipe->unsent[1 + i] = pieces[i];
  pipe->first_unsent = 0;
  pipe->n_unsent = 1 + n_pieces;
  send_some (pipe);
  pipe->borrowed = pipe->n_unsent > 0 && n_pieces > 0;
  return pipe->borrowed ? TUTTI_WRITE_BORROWED : TUTTI_WRITE_DONE;
}

/* The rest of a frame must still follow its start, so it is copied. */
static void
tcp_reclaim (TuttiPipe *base)
{
  TcpPipe *pipe = (TcpPipe *) base;

  if (!pipe->borrowed)
    return;

  char *copy = g_malloc (HEADER + pipe->outgoing.length), *next = copy;
  for (int i = pipe->first_unsent; i < pipe->first_unsent + pipe->n_unsent; i++)
    next = mempcpy (next, pipe->unsent[i].iov_base, pipe->unsent[i].iov_len);
  pipe->reclaimed = copy;
  pipe->unsent[0] = (struct iovec){ copy, next - copy };
  pipe->first_unsent = 0;
  pipe->n_unsent = 1;
  return_payload (pipe);
}

/* Delivers the whole frames of the inbox. Returns: FALSE if the pipe has ended. */
static gboolean
deliver_frames (TcpPipe *pipe)
{
  for (;;) {
    if (!pipe->has_header) {
      GError *error = NULL;
      if (pipe->end - pipe->start < HEADER)
        return TRUE;
      if (!tutti_frame_parse (pipe->inbox + pipe->start, HEADER, &pipe->incoming, &error)) {
        end (pipe, error);
        return FALSE;
      }
      pipe->start += HEADER;
      pipe->has_header = TRUE;
      pipe->placed = 0;
    }

    const size_t rest = pipe->incoming.length - pipe->placed;
    if (pipe->end - pipe->start < rest)
      return TRUE;
    pipe->base.setup.events->deliver (pipe->base.setup.owner, &pipe->incoming,
                                      pipe->placed > 0 ? NULL : pipe->inbox + pipe->start);
    pipe->start += rest;
    pipe->has_header = FALSE;
  }
}

/* Returns: where the rest of the incoming payload belongs, if not in the inbox. */
static struct iovec
divert (TcpPipe *pipe)
{
  char *destination =
      pipe->has_header
          ? pipe->base.setup.events->destination (pipe->base.setup.owner, &pipe->incoming)
          : NULL;
  if (destination == NULL)
    return (struct iovec){ NULL, 0 };

  memcpy (destination + pipe->placed, pipe->inbox + pipe->start, pipe->end - pipe->start);
  pipe->placed += pipe->end - pipe->start;
  pipe->start = pipe->end;
  return (struct iovec){ destination + pipe->placed, pipe->incoming.length - pipe->placed };
}

/* Returns: the part of the inbox to read into. A payload's read stops at the next header, which
 * leaves nothing to move to the front. */
static struct iovec
make_room (TcpPipe *pipe, gboolean diverted)
{
  const size_t held = pipe->end - pipe->start;
  size_t wanted = pipe->incoming.kind == TUTTI_FRAME_DATA ? READ_AHEAD_OF_DATA : READ_AHEAD;

  if (pipe->has_header)
    wanted = HEADER + (diverted ? 0 : pipe->incoming.length - pipe->placed - held);
  if (held == 0 || pipe->end + wanted > INBOX) {
    memmove (pipe->inbox, pipe->inbox + pipe->start, held);
    pipe->start = 0;
    pipe->end = held;
  }
  return (struct iovec){ pipe->inbox + pipe->end, wanted };
}

/* Returns: whether the socket may hold more. */
static gboolean
receive_some (TcpPipe *pipe)
{
  struct iovec pieces[2] = { divert (pipe) };
  struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };

  pieces[1] = make_room (pipe, pieces[0].iov_len > 0);
  const ssize_t n = recvmsg (pipe->watch.fd, &message, 0);
  if (n <= 0) {
    GError *error = NULL;
    if (n < 0 && tutti_would_block ())
      return FALSE;
    if (n < 0 && errno != ECONNRESET && errno != EPIPE)
      tutti_fail_errno (&error, "read from its socket");
    /* The peer may have moved on, and its word of that be still to come. */
    if (error == NULL && tcp_is_moving (&pipe->base) &&
        (pipe->n_to_receive == UINT64_MAX || pipe->n_to_receive == pipe->n_received))
      tutti_poller_close (pipe->base.setup.poller, &pipe->watch);
    else
      end (pipe, error);
    return FALSE;
  }
  pipe->n_received += n;

  const size_t placed = MIN ((size_t) n, pieces[0].iov_len);
  pipe->placed += placed;
  pipe->end += n - placed;
  return deliver_frames (pipe) && (size_t) n == pieces[0].iov_len + pieces[1].iov_len;
}

/* A new socket always has room. Its failure shows when it is read. */
static void
tell_count (const TcpPipe *pipe)
{
  send (pipe->next.fd, &pipe->n_sent, sizeof pipe->n_sent, MSG_NOSIGNAL);
}

static void
finish_move_if_due (TcpPipe *pipe)
{
  TuttiPoller *poller = pipe->base.setup.poller;
  GError *error = NULL;

  if (!tcp_is_moving (&pipe->base) || pipe->n_received != pipe->n_to_receive)
    return;
  if (!pipe->base.setup.dialled)
    tell_count (pipe);
  tutti_poller_close (poller, &pipe->watch);
  pipe->watch.fd = tutti_poller_remove (poller, &pipe->next);
  pipe->watch.events = pipe->n_unsent > 0 ? EPOLLIN | EPOLLOUT : EPOLLIN;
  if (!tutti_poller_add (poller, &pipe->watch, &error))
    end (pipe, error);
}

static void
on_next_socket (void *data)
{
  TcpPipe *pipe = data;
  uint64_t count;
  const ssize_t n = recv (pipe->next.fd, &count, sizeof count, MSG_PEEK);

  if (n < 0 ? tutti_would_block () : n > 0 && n < (ssize_t) sizeof count)
    return;
  if (n > 0 && pipe->n_to_receive == UINT64_MAX) {
    recv (pipe->next.fd, &pipe->n_to_receive, sizeof count, 0);
    tutti_poller_change (pipe->base.setup.poller, &pipe->next, 0);
  } else if (n <= 0) {
    tutti_poller_close (pipe->base.setup.poller, &pipe->next);
  }
  finish_move_if_due (pipe);
  if (pipe->watch.fd < 0)
    end (pipe, NULL);
}

static gboolean
tcp_move (TuttiPipe *base, int fd, GError **error)
{
  TcpPipe *pipe = (TcpPipe *) base;

  tutti_poller_close (base->setup.poller, &pipe->next);
  pipe->next = (TuttiWatch){ fd, EPOLLIN, on_next_socket, pipe };
  pipe->n_to_receive = UINT64_MAX;
  tutti_socket_tune_tcp (fd);
  if (!tutti_poller_add (base->setup.poller, &pipe->next, error)) {
    tutti_close (&pipe->next.fd);
    return FALSE;
  }
  if (base->setup.dialled)
    tell_count (pipe);
  return TRUE;
}

static void
on_socket (void *data)
{
  TcpPipe *pipe = data;

  if (pipe->n_unsent > 0)
    send_some (pipe);
  for (int i = 0; i < BURST; i++)
    if (!receive_some (pipe))
      break;
  finish_move_if_due (pipe);
}

static void
tcp_close (TuttiPipe *base, double deadline)
{
  TcpPipe *pipe = (TcpPipe *) base;

  if (pipe->watch.fd >= 0)
    tutti_socket_linger (pipe->watch.fd, deadline);
  tutti_poller_close (base->setup.poller, &pipe->next);
  tutti_poller_close (base->setup.poller, &pipe->watch);
  g_free (pipe->reclaimed);
  g_free (pipe);
}

static TuttiPipe *
tcp_open (const TuttiPipeSetup *setup, GError **error)
{
  TcpPipe *pipe = g_malloc (sizeof *pipe + INBOX);

  *pipe = (TcpPipe){ .base = { &tutti_tcp_transport, TUTTI_MAX_FRAGMENT, .setup = *setup },
                     .watch = { setup->fd, EPOLLIN, on_socket, pipe },
                     .next = { .fd = -1 } };
  tutti_socket_tune_tcp (setup->fd);
  if (tutti_poller_add (setup->poller, &pipe->watch, error))
    return &pipe->base;
  tcp_close (&pipe->base, 0);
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
  .reclaim = tcp_reclaim,
  .has_standby = tcp_has_standby,
  .move = tcp_move,
  .is_moving = tcp_is_moving,
};
