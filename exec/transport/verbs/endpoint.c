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
tutti_verbs_end (TuttiVerbsEndpoint *endpoint, GError *reason)
{
  const gboolean tells = endpoint->state != TUTTI_ENDED && !endpoint->is_closing;

  endpoint->state = TUTTI_ENDED;
  tutti_poller_close (endpoint->base.setup.poller, &endpoint->socket);
  tutti_wireup_undo (endpoint);
  if (tells)
    endpoint->base.setup.events->ended (endpoint->base.setup.owner, reason);
  else
    g_clear_error (&reason);
}

void
tutti_verbs_fail (TuttiVerbsEndpoint *endpoint, GError *reason)
{
  const TuttiOobMessage message = { .kind = TUTTI_OOB_LEAVE, .length = strlen (reason->message) };

  tutti_oob_send (endpoint, message, reason->message);
  tutti_verbs_end (endpoint, reason);
}

void
tutti_verbs_reject (TuttiVerbsEndpoint *endpoint)
{
  tutti_verbs_fail (endpoint,
                    g_error_new (TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "a message is malformed"));
}

static gboolean
verbs_poll (TuttiEndpoint *base)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;
  gboolean moved = endpoint->state != TUTTI_ESTABLISHED && tutti_oob_pull (endpoint);

  moved |= tutti_stream_collect (endpoint);
  moved |= tutti_stream_deliver (endpoint);
  tutti_wireup_check (endpoint);
  /* What was in flight has been copied to the socket. */
  if (endpoint->state < TUTTI_ESTABLISHED && tutti_stream_has_zcopies (endpoint)) {
    tutti_stream_release_zcopies (endpoint);
    moved = TRUE;
  }
  return moved;
}

gboolean
tutti_verbs_progress (TuttiVerbsEndpoint *endpoint)
{
  const gboolean moved = verbs_poll (&endpoint->base);

  tutti_stream_flush (&endpoint->base);
  return moved;
}

static void
verbs_arm (TuttiEndpoint *base, gboolean asleep)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;

  for (int i = 0; asleep && i < endpoint->n_qps; i++)
    tutti_qp_arm (&endpoint->qps[i]);
}

/* A NIC reports a dead link after its retries, but not every NIC does in every case. */
static double
patience_of (const TuttiPath *path)
{
  const double retries = (path->retry_count + 1) * ldexp (4.096e-6, path->timeout);

  return path->timeout == 0 ? INFINITY : 2 * retries + 1;
}

static gboolean
watch_qps (TuttiVerbsEndpoint *endpoint, double now)
{
  gboolean awaits = FALSE;

  for (int i = 0; i < endpoint->n_qps; i++) {
    TuttiQueuePair *qp = &endpoint->qps[i];
    const gboolean is_proven = (endpoint->proven & tutti_nic_pair_bit (qp->pair)) != 0;
    awaits |= tutti_qp_watch (qp, now,
                              is_proven ? patience_of (endpoint->base.setup.path) : PROBE_SECONDS);
  }
  return awaits;
}

gboolean
tutti_verbs_tick (TuttiVerbsEndpoint *endpoint, double now)
{
  gboolean has_moved = tutti_verbs_progress (endpoint);

  if (!has_moved) {
    verbs_arm (&endpoint->base, TRUE);
    has_moved = tutti_verbs_progress (endpoint);
  }

  const gboolean is_wireup =
      tutti_wireup_watch (endpoint, now, patience_of (endpoint->base.setup.path));
  return watch_qps (endpoint, now) || is_wireup || has_moved;
}

static void
on_socket (void *data)
{
  TuttiVerbsEndpoint *endpoint = data;

  tutti_oob_push (endpoint);
  tutti_oob_pull (endpoint);
  tutti_verbs_progress (endpoint);
}

/* No request can be taken back from a NIC, nor a remote key from the peer, but by ending the queue
 * pairs. */
static void
verbs_reclaim (TuttiEndpoint *base)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;

  if (endpoint->n_qps > 0 && (endpoint->given.length > 0 || tutti_stream_has_zcopies (endpoint)))
    tutti_wireup_restart (endpoint);
  tutti_stream_release_zcopies (endpoint);
}

/* The user may have mended a link that failed without an event. */
static void
verbs_reroute (TuttiEndpoint *base)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;

  endpoint->failed = 0;
  tutti_wireup_restart (endpoint);
}

static void
take_leave (TuttiVerbsEndpoint *endpoint, double deadline)
{
  const double drained = MIN (deadline, tutti_now () + DRAIN_SECONDS);

  tutti_verbs_progress (endpoint);
  while (watch_qps (endpoint, tutti_now ()) && tutti_now () < drained) {
    if (!tutti_verbs_progress (endpoint))
      g_usleep (DRAIN_PAUSE_US);
    tutti_oob_pull (endpoint);
  }
  if (endpoint->state >= TUTTI_PARTING)
    return;
  endpoint->state = TUTTI_PARTING;
  tutti_oob_send (endpoint, (TuttiOobMessage){ .kind = TUTTI_OOB_LEAVE }, NULL);
  tutti_wireup_undo (endpoint);
  while (endpoint->unsent->len > 0 && endpoint->state != TUTTI_ENDED && tutti_now () < deadline) {
    tutti_socket_await (endpoint->socket.fd, POLLIN | POLLOUT, deadline - tutti_now ());
    tutti_oob_push (endpoint);
    tutti_oob_pull (endpoint);
  }
  if (endpoint->state != TUTTI_ENDED)
    tutti_socket_linger (endpoint->socket.fd, deadline);
}

static void
verbs_close (TuttiEndpoint *base, double deadline)
{
  TuttiVerbsEndpoint *endpoint = (TuttiVerbsEndpoint *) base;

  endpoint->is_closing = TRUE;
  if (endpoint->state < TUTTI_PARTING)
    take_leave (endpoint, deadline);
  tutti_verbs_end (endpoint, NULL);
  g_ptr_array_remove_fast (endpoint->rdma->endpoints, endpoint);
  if (endpoint->in != MAP_FAILED)
    munmap (endpoint->in, 2 * TUTTI_RING_BYTES);
  g_byte_array_unref (endpoint->unread);
  g_byte_array_unref (endpoint->unsent);
  g_free (endpoint);
}

static TuttiEndpoint *
verbs_open (const TuttiEndpointSetup *setup, GError **error)
{
  TuttiVerbsEndpoint *endpoint = g_new0 (TuttiVerbsEndpoint, 1);

  endpoint->base = (TuttiEndpoint){ TUTTI_VERBS_FRAGMENT, .setup = *setup };
  endpoint->rdma = setup->rdma;
  endpoint->socket = (TuttiWatch){ setup->fd, EPOLLIN, on_socket, endpoint };
  endpoint->unread = g_byte_array_new ();
  endpoint->unsent = g_byte_array_new ();
  endpoint->window = TUTTI_WINDOW;
  endpoint->in =
      mmap (NULL, 2 * TUTTI_RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (endpoint->in == MAP_FAILED) {
    tutti_fail_errno (error, "allocate its rings");
  } else if (tutti_poller_add (setup->poller, &endpoint->socket, error)) {
    endpoint->out = endpoint->in + TUTTI_RING_BYTES;
    g_ptr_array_add (endpoint->rdma->endpoints, endpoint);
    tutti_socket_tune_tcp (setup->fd);
    tutti_wireup_restart (endpoint);
    return &endpoint->base;
  }
  endpoint->state = TUTTI_ENDED;
  verbs_close (&endpoint->base, 0);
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
  .arm = verbs_arm,
  .has_standby = verbs_has_standby,
  .reroute = verbs_reroute,
};
