/* Shared memory. Each direction has a ring of cells, one cache line a frame, and a ring of bytes
 * for payloads that do not fit their cell. Payloads are delivered where they lie. The socket
 * carries descriptors, serves as the doorbell and shows when the peer is gone. */
#include "base/core/error.h"
#include "exec/kernels/kernels.h"
#include "exec/os/socket.h"
#include "exec/transport/shm/shm-private.h"

#include <errno.h>

/* A rank's rings towards its host stay near the budget, within the limits for each. The largest
 * outlasts a core's own cache, so that the writer need not take its lines back from the reader.
 * Ranks that share a core do better with rings that stay in its cache. */
#define RING_BUDGET ((size_t) 8 << 20)
#define MIN_RING ((size_t) 128 << 10)
#define MAX_RING ((size_t) 2 << 20)
#define OVERSUBSCRIBED_RING ((size_t) 256 << 10)
#define FRAGMENT ((size_t) 64 << 10)

/* So much of a payload is on its way while the owner looks for its place. */
#define FETCHED_AHEAD 2048

/* Shorter pieces gain nothing from a way past the cache. */
#define MIN_STREAMED 512

/* The most frames of one poll, so that a fast sender cannot keep the reader from its other work. */
#define BURST 8

enum { AWAKE, WANTS_FRAMES, WANTS_ROOM_TOO };

static void
end (ShmEndpoint *endpoint, GError *reason)
{
  if (reason != NULL)
    tutti_shm_cancel_zcopies (endpoint, TRUE);
  endpoint->in = endpoint->out = NULL;
  tutti_poller_close (endpoint->base.setup.poller, &endpoint->watch);
  endpoint->base.setup.events->ended (endpoint->base.setup.owner, reason);
}

static gboolean
attach (ShmEndpoint *endpoint, int fd, GError **error)
{
  if (!tutti_memory_map (fd, &endpoint->mapping, error))
    return FALSE;

  const size_t half = endpoint->mapping.bytes / 2, capacity = half - sizeof (ShmRing);
  if (capacity < MIN_RING || capacity > MAX_RING || (capacity & (capacity - 1)) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "the peer's shared memory has a wrong size");

  ShmRing *rings[] = { endpoint->mapping.start,
                       (ShmRing *) ((char *) endpoint->mapping.start + half) };
  endpoint->capacity = capacity;
  endpoint->in = rings[endpoint->base.setup.dialled];
  endpoint->out = rings[!endpoint->base.setup.dialled];
  atomic_store (&endpoint->in->sleeps_seldom, !endpoint->base.setup.oversubscribed);
  atomic_store (&endpoint->in->process, tutti_shm_process ());
  return TRUE;
}

/* Finds the place of the next payload, which never wraps, and moves @position past it. */
static size_t
place (const ShmEndpoint *endpoint, ShmPosition *position, size_t length)
{
  size_t start = position->bytes & (endpoint->capacity - 1);

  if (start + length > endpoint->capacity) {
    position->bytes += endpoint->capacity - start;
    start = 0;
  }
  position->bytes += (length + SHM_LINE - 1) & -(size_t) SHM_LINE;
  return start;
}

static gboolean
fits (const ShmEndpoint *endpoint, ShmPosition end)
{
  return end.cells - endpoint->freed.cells <= SHM_N_CELLS &&
         end.bytes - endpoint->freed.bytes <= endpoint->capacity;
}

/* Looks how far the peer has read. Returns: whether it has returned a zero-copy transfer. */
static gboolean
follow_reader (ShmEndpoint *endpoint)
{
  const uint64_t cells = atomic_load_explicit (&endpoint->out->cells_read, memory_order_acquire);
  const uint32_t n_zcopies = endpoint->n_zcopies;

  endpoint->freed.bytes = atomic_load_explicit (&endpoint->out->bytes_read, memory_order_acquire);
  for (uint64_t i = endpoint->freed.cells; i < cells && endpoint->n_zcopies > 0; i++) {
    if (!endpoint->is_exposed[i % SHM_N_CELLS])
      continue;
    endpoint->is_exposed[i % SHM_N_CELLS] = FALSE;
    endpoint->n_zcopies--;
    tutti_shm_note_handover ();
    endpoint->base.setup.events->returned (endpoint->base.setup.owner);
  }
  endpoint->freed.cells = cells;
  return endpoint->n_zcopies < n_zcopies;
}

static gboolean
has_room (ShmEndpoint *endpoint, ShmPosition end)
{
  if (G_UNLIKELY (!fits (endpoint, end)))
    follow_reader (endpoint);
  endpoint->is_full = !fits (endpoint, end);
  return !endpoint->is_full;
}

static uint16_t
stamp_of (uint64_t number)
{
  return number % SHM_SAMPLED;
}

/* A line that is owned before it is written reaches the reader in one trip, not two. */
static void
prepare_to_write (const void *line)
{
#ifdef __x86_64__
  __asm__("prefetchw %0" : : "m"(*(const char *) line));
#else
  __builtin_prefetch (line, 1);
#endif
}

static void
publish (ShmEndpoint *endpoint, ShmCell *cell, const TuttiFrame *frame, ShmPosition next,
         uint16_t flag)
{
  memcpy (cell->header, frame, sizeof cell->header);
  atomic_store_explicit (&cell->stamp, stamp_of (next.cells) | flag, memory_order_release);
  prepare_to_write (&endpoint->out->cells[next.cells % SHM_N_CELLS]);
  endpoint->written = next;
  endpoint->has_written = TRUE;
}

static TuttiWriteResult
shm_write (TuttiEndpoint *base, const TuttiFrame *frame, const struct iovec *pieces, int n_pieces)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;

  if (endpoint->out == NULL)
    return TUTTI_WRITE_FULL;

  ShmPosition next = { endpoint->written.cells + 1, endpoint->written.bytes };
  ShmCell *cell = &endpoint->out->cells[endpoint->written.cells % SHM_N_CELLS];
  char *target = frame->length <= SHM_INLINE_BYTES
                     ? cell->payload
                     : endpoint->out->bytes + place (endpoint, &next, frame->length);
  if (!has_room (endpoint, next))
    return TUTTI_WRITE_FULL;

  const uint16_t flag =
      frame->length >= MIN_STREAMED ? tutti_shm_try_stores (endpoint, frame->length) : 0;
  for (const struct iovec *piece = pieces; piece < pieces + n_pieces; piece++) {
    if (piece->iov_len >= MIN_STREAMED && base->is_distant)
      tutti_copy_past_cache (target, piece->iov_base, piece->iov_len);
    else
      tutti_copy (target, piece->iov_base, piece->iov_len);
    target += piece->iov_len;
  }
  publish (endpoint, cell, frame, next, flag);
  return TUTTI_WRITE_DONE;
}

static TuttiWriteResult
shm_expose (TuttiEndpoint *base, const TuttiFrame *frame, struct iovec piece)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;
  const ShmPosition next = { endpoint->written.cells + 1, endpoint->written.bytes };

  if (endpoint->out == NULL || !has_room (endpoint, next))
    return TUTTI_WRITE_FULL;

  ShmCell *cell = &endpoint->out->cells[endpoint->written.cells % SHM_N_CELLS];
  if (!tutti_shm_expose_piece (endpoint, piece, &cell->zcopy))
    return TUTTI_WRITE_UNFIT;
  endpoint->is_exposed[endpoint->written.cells % SHM_N_CELLS] = TRUE;
  endpoint->n_zcopies++;
  publish (endpoint, cell, frame, next,
           SHM_EXPOSED | tutti_shm_try_stores (endpoint, frame->length));
  return TUTTI_WRITE_BORROWED;
}

static void
shm_reclaim (TuttiEndpoint *base)
{
  tutti_shm_cancel_zcopies ((ShmEndpoint *) base, FALSE);
}

static ShmCell *
next_cell (const ShmEndpoint *endpoint)
{
  if (endpoint->in == NULL)
    return NULL;

  ShmCell *cell = &endpoint->in->cells[endpoint->read.cells % SHM_N_CELLS];
  const uint16_t stamp = atomic_load_explicit (&cell->stamp, memory_order_acquire);
  return stamp_of (stamp) == stamp_of (endpoint->read.cells + 1) ? cell : NULL;
}

/* Returns: whether the owner waits for more. */
static gboolean
deliver_payload (ShmEndpoint *endpoint, ShmCell *cell, const TuttiFrame *frame, GError **error)
{
  if (frame->spare & SHM_SAMPLED)
    tutti_shm_read_samples (endpoint->in);
  if (frame->spare & SHM_EXPOSED)
    return tutti_shm_deliver_zcopy (endpoint, frame, &cell->zcopy, error);
  if (frame->length > FRAGMENT)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message is larger than a fragment");

  const char *payload = cell->payload;
  if (frame->length > SHM_INLINE_BYTES) {
    payload = endpoint->in->bytes + place (endpoint, &endpoint->read, frame->length);
    for (size_t i = 0; i < MIN (frame->length, FETCHED_AHEAD); i += SHM_LINE)
      __builtin_prefetch (payload + i);
  }
  return endpoint->base.setup.events->deliver (endpoint->base.setup.owner, frame, payload);
}

static gboolean
deliver (ShmEndpoint *endpoint, ShmCell *cell)
{
  GError *error = NULL;
  TuttiFrame frame;
  const gboolean more = tutti_frame_parse (cell, sizeof *cell, &frame, &error) &&
                        deliver_payload (endpoint, cell, &frame, &error);

  if (error != NULL) {
    end (endpoint, error);
    return FALSE;
  }
  atomic_store_explicit (&endpoint->in->bytes_read, endpoint->read.bytes, memory_order_release);
  atomic_store_explicit (&endpoint->in->cells_read, ++endpoint->read.cells, memory_order_release);
  endpoint->has_read = TRUE;
  return more;
}

static gboolean
shm_poll (TuttiEndpoint *base)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;
  const gboolean has_returned =
      endpoint->n_zcopies > 0 && endpoint->out != NULL && follow_reader (endpoint);
  ShmCell *cell = next_cell (endpoint);

  if (cell == NULL)
    return has_returned;
  for (int n = 1; deliver (endpoint, cell) && n < BURST; n++)
    if ((cell = next_cell (endpoint)) == NULL)
      break;
  return TRUE;
}

/* With a fence on both sides, either a sleeper sees what was written or the writer sees the
 * sleeper. That takes as long as a message does, so a peer that seldom sleeps looks twice instead.
 */
static void
shm_flush (TuttiEndpoint *base)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;
  const uint32_t min = endpoint->has_written ? WANTS_FRAMES : WANTS_ROOM_TOO;

  if (!(endpoint->has_written || endpoint->has_read) || endpoint->out == NULL)
    return;
  endpoint->has_written = endpoint->has_read = FALSE;
  if (!atomic_load_explicit (&endpoint->out->sleeps_seldom, memory_order_relaxed))
    tutti_shm_fence ();
  if (atomic_load_explicit (&endpoint->out->sleep, memory_order_relaxed) >= min &&
      atomic_exchange (&endpoint->out->sleep, AWAKE) != AWAKE)
    send (endpoint->watch.fd, "", 1, MSG_NOSIGNAL);
}

static void
shm_arm (TuttiEndpoint *base, gboolean asleep)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;
  const uint32_t wants =
      endpoint->is_full || endpoint->n_zcopies > 0 ? WANTS_ROOM_TOO : WANTS_FRAMES;

  if (endpoint->in == NULL)
    return;
  atomic_store_explicit (&endpoint->in->sleep, asleep ? wants : AWAKE, memory_order_relaxed);
  if (asleep)
    tutti_shm_fence ();
}

/* The dialling end's first descriptor is the rings. Any other is a heap. */
static gboolean
take_descriptor (ShmEndpoint *endpoint, int fd, GError **error)
{
  if (endpoint->in != NULL) {
    tutti_shm_replace_heap (endpoint, fd);
    return TRUE;
  }

  const gboolean attached = attach (endpoint, fd, error);
  tutti_close (&fd);
  return attached;
}

gboolean
tutti_shm_read_socket (ShmEndpoint *endpoint, GError **error)
{
  for (;;) {
    int fd;
    const ssize_t n = tutti_descriptor_receive (endpoint->watch.fd, &fd);

    if (n < 0 && tutti_would_block ())
      return TRUE;
    if (n < 0 && errno != ECONNRESET)
      return tutti_fail_errno (error, "receive shared memory");
    if (n <= 0 || (fd >= 0 && !take_descriptor (endpoint, fd, error)))
      return FALSE;
  }
}

static void
on_socket (void *data)
{
  ShmEndpoint *endpoint = data;
  GError *error = NULL;

  if (tutti_shm_read_socket (endpoint, &error))
    return;
  for (int i = 0; i < SHM_N_CELLS && error == NULL; i++)
    shm_poll (&endpoint->base);
  if (endpoint->watch.fd >= 0)
    end (endpoint, error);
}

static gboolean
offer_memory (ShmEndpoint *endpoint, GError **error)
{
  size_t capacity = endpoint->base.setup.oversubscribed ? OVERSUBSCRIBED_RING : MAX_RING;

  while (capacity > MIN_RING && capacity * endpoint->base.setup.host_ranks > RING_BUDGET)
    capacity /= 2;

  int fd = -1;
  const gboolean offered =
      tutti_memory_reserve (&fd, 0, 2 * (sizeof (ShmRing) + capacity), error) &&
      attach (endpoint, fd, error) &&
      (tutti_descriptor_send (endpoint->watch.fd, fd) || tutti_fail_errno (error, "share memory"));
  tutti_close (&fd);
  return offered;
}

static void
shm_close (TuttiEndpoint *base, double deadline G_GNUC_UNUSED)
{
  ShmEndpoint *endpoint = (ShmEndpoint *) base;

  tutti_poller_close (base->setup.poller, &endpoint->watch);
  tutti_memory_unmap (&endpoint->mapping);
  tutti_shm_replace_heap (endpoint, -1);
  g_free (endpoint);
}

static TuttiEndpoint *
shm_open_endpoint (const TuttiEndpointSetup *setup, GError **error)
{
  ShmEndpoint *endpoint = g_new0 (ShmEndpoint, 1);

  endpoint->base = (TuttiEndpoint){ FRAGMENT, .setup = *setup };
  endpoint->peer_heap_fd = -1;
  endpoint->watch = (TuttiWatch){ setup->fd, EPOLLIN, on_socket, endpoint };
  if (tutti_poller_add (setup->poller, &endpoint->watch, error) &&
      (!setup->dialled || offer_memory (endpoint, error)))
    return &endpoint->base;
  shm_close (&endpoint->base, 0);
  return NULL;
}

static gboolean
shm_joins (const TuttiCard *a, const TuttiCard *b)
{
  return a->host == b->host;
}

const TuttiTransport tutti_shm_transport = {
  .name = "shm",
  .local = TRUE,
  .eager_bytes = TUTTI_EAGER_BYTES,
  .joins = shm_joins,
  .open = shm_open_endpoint,
  .close = shm_close,
  .write = shm_write,
  .expose = shm_expose,
  .reclaim = shm_reclaim,
  .poll = shm_poll,
  .flush = shm_flush,
  .arm = shm_arm,
};
