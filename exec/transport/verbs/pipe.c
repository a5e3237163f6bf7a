#include "base/core/error.h"
#include "exec/os/clock.h"
#include "exec/transport/verbs/private.h"

#include <math.h>
#include <poll.h>
#include <sys/mman.h>

/* How long a leaving rank waits for its last writes, before it sends them by the socket. */
#define DRAIN_SECONDS 1.0
#define DRAIN_PAUSE_US 100

/* How long a pair of NICs has for its first write. */
#define PROBE_SECONDS 2.0

void
tutti_verbs_end (TuttiVerbsPipe *pipe, GError *reason)
{
  const gboolean tells = pipe->state != TUTTI_ENDED && !pipe->is_closing;

  pipe->state = TUTTI_ENDED;
  tutti_poller_close (pipe->base.setup.poller, &pipe->socket);
  tutti_wiring_undo (pipe);
  if (tells)
    pipe->base.setup.events->ended (pipe->base.setup.owner, reason);
  else
    g_clear_error (&reason);
}

void
tutti_verbs_fail (TuttiVerbsPipe *pipe, GError *reason)
{
  const TuttiNote note = { .kind = TUTTI_NOTE_LEAVE, .length = strlen (reason->message) };

  tutti_note_send (pipe, note, reason->message);
  tutti_verbs_end (pipe, reason);
}

void
tutti_verbs_reject (TuttiVerbsPipe *pipe)
{
  tutti_verbs_fail (pipe, g_error_new (TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "a message is malformed"));
}

static gboolean
verbs_poll (TuttiPipe *base)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;
  gboolean moved = pipe->state != TUTTI_WIRED && tutti_notes_pull (pipe);

  moved |= tutti_stream_collect (pipe);
  moved |= tutti_stream_deliver (pipe);
  tutti_wiring_check (pipe);
  /* What was in flight has been copied to the socket. */
  if (pipe->state < TUTTI_WIRED && tutti_stream_has_loans (pipe)) {
    tutti_stream_return_loans (pipe);
    moved = TRUE;
  }
  return moved;
}

gboolean
tutti_verbs_progress (TuttiVerbsPipe *pipe)
{
  const gboolean moved = verbs_poll (&pipe->base);

  tutti_stream_flush (&pipe->base);
  return moved;
}

static void
verbs_doze (TuttiPipe *base, gboolean asleep)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;

  for (int i = 0; asleep && i < pipe->n_strands; i++)
    tutti_strand_arm (&pipe->strands[i]);
}

/* A NIC reports a dead link after its retries, but not every NIC does in every case. */
static double
patience_of (const TuttiPath *path)
{
  const double retries = (path->retry_count + 1) * ldexp (4.096e-6, path->timeout);

  return path->timeout == 0 ? INFINITY : 2 * retries + 1;
}

static gboolean
watch_strands (TuttiVerbsPipe *pipe, double now)
{
  gboolean awaits = FALSE;

  for (int i = 0; i < pipe->n_strands; i++) {
    TuttiStrand *strand = &pipe->strands[i];
    const gboolean is_proven = (pipe->proven & tutti_nic_pair_bit (strand->pair)) != 0;
    awaits |= tutti_strand_watch (strand, now,
                                  is_proven ? patience_of (pipe->base.setup.path) : PROBE_SECONDS);
  }
  return awaits;
}

gboolean
tutti_verbs_tend (TuttiVerbsPipe *pipe, double now)
{
  gboolean has_moved = tutti_verbs_progress (pipe);

  if (!has_moved) {
    verbs_doze (&pipe->base, TRUE);
    has_moved = tutti_verbs_progress (pipe);
  }

  const gboolean is_wiring = tutti_wiring_watch (pipe, now, patience_of (pipe->base.setup.path));
  return watch_strands (pipe, now) || is_wiring || has_moved;
}

static void
on_socket (void *data)
{
  TuttiVerbsPipe *pipe = data;

  tutti_notes_push (pipe);
  tutti_notes_pull (pipe);
  tutti_verbs_progress (pipe);
}

/* No request can be taken back from a NIC, nor a grant from the peer, but by ending the strands. */
static void
verbs_reclaim (TuttiPipe *base)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;

  if (pipe->n_strands > 0 && (pipe->given.length > 0 || tutti_stream_has_loans (pipe)))
    tutti_wiring_restart (pipe);
  tutti_stream_return_loans (pipe);
}

/* The user may have mended a link that failed without an event. */
static void
verbs_reroute (TuttiPipe *base)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;

  pipe->failed = 0;
  tutti_wiring_restart (pipe);
}

static void
take_leave (TuttiVerbsPipe *pipe, double deadline)
{
  const double drained = MIN (deadline, tutti_now () + DRAIN_SECONDS);

  tutti_verbs_progress (pipe);
  while (watch_strands (pipe, tutti_now ()) && tutti_now () < drained) {
    if (!tutti_verbs_progress (pipe))
      g_usleep (DRAIN_PAUSE_US);
    tutti_notes_pull (pipe);
  }
  if (pipe->state >= TUTTI_PARTING)
    return;
  pipe->state = TUTTI_PARTING;
  tutti_note_send (pipe, (TuttiNote){ .kind = TUTTI_NOTE_LEAVE }, NULL);
  tutti_wiring_undo (pipe);
  while (pipe->unsent->len > 0 && pipe->state != TUTTI_ENDED && tutti_now () < deadline) {
    tutti_socket_await (pipe->socket.fd, POLLIN | POLLOUT, deadline - tutti_now ());
    tutti_notes_push (pipe);
    tutti_notes_pull (pipe);
  }
  if (pipe->state != TUTTI_ENDED)
    tutti_socket_linger (pipe->socket.fd, deadline);
}

static void
verbs_close (TuttiPipe *base, double deadline)
{
  TuttiVerbsPipe *pipe = (TuttiVerbsPipe *) base;

  pipe->is_closing = TRUE;
  if (pipe->state < TUTTI_PARTING)
    take_leave (pipe, deadline);
  tutti_verbs_end (pipe, NULL);
  g_ptr_array_remove_fast (pipe->rdma->pipes, pipe);
  if (pipe->in != MAP_FAILED)
    munmap (pipe->in, 2 * TUTTI_RING_BYTES);
  g_byte_array_unref (pipe->unread);
  g_byte_array_unref (pipe->unsent);
  g_free (pipe);
}

static TuttiPipe *
verbs_open (const TuttiPipeSetup *setup, GError **error)
{
  TuttiVerbsPipe *pipe = g_new0 (TuttiVerbsPipe, 1);

  pipe->base = (TuttiPipe){ .transport = &tutti_verbs_transport,
                            .fragment = TUTTI_VERBS_FRAGMENT,
                            .setup = *setup };
  pipe->rdma = setup->rdma;
  pipe->socket = (TuttiWatch){ setup->fd, EPOLLIN, on_socket, pipe };
  pipe->unread = g_byte_array_new ();
  pipe->unsent = g_byte_array_new ();
  pipe->window = TUTTI_WINDOW;
  pipe->in =
      mmap (NULL, 2 * TUTTI_RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pipe->in == MAP_FAILED) {
    tutti_fail_errno (error, "allocate its rings");
  } else if (tutti_poller_add (setup->poller, &pipe->socket, error)) {
    pipe->out = pipe->in + TUTTI_RING_BYTES;
    g_ptr_array_add (pipe->rdma->pipes, pipe);
    tutti_socket_tune_tcp (setup->fd);
    tutti_wiring_restart (pipe);
    return &pipe->base;
  }
  pipe->state = TUTTI_ENDED;
  verbs_close (&pipe->base, 0);
  return NULL;
}

static gboolean
verbs_joins (const TuttiCard *a, const TuttiCard *b)
{
  return a->rdma != 0 && ((a->rdma ^ b->rdma) & ~TUTTI_CARD_HAS_STANDBY) == 0;
}

static gboolean
verbs_has_standby (const TuttiCard *card)
{
  return (card->rdma & TUTTI_CARD_HAS_STANDBY) != 0;
}

const TuttiTransport tutti_verbs_transport = {
  .name = "verbs",
  .eager_bytes = TUTTI_EAGER_BYTES,
  .exists = tutti_rdma_exists,
  .joins = verbs_joins,
  .open = verbs_open,
  .close = verbs_close,
  .write = tutti_stream_write,
  .reclaim = verbs_reclaim,
  .poll = verbs_poll,
  .flush = tutti_stream_flush,
  .doze = verbs_doze,
  .has_standby = verbs_has_standby,
  .reroute = verbs_reroute,
};
