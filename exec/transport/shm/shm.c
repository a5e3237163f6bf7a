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
#define CROWDED_RING ((size_t) 256 << 10)
#define FRAGMENT ((size_t) 64 << 10)

/* So much of a payload is on its way while the owner looks for its place. */
#define FETCHED_AHEAD 2048

/* Shorter pieces gain nothing from a way past the cache. */
#define MIN_STREAMED 512

/* The most frames of one poll, so that a fast sender cannot keep the reader from its other work. */
#define BURST 8

enum { AWAKE, WANTS_FRAMES, WANTS_ROOM_TOO };

static void
end (ShmPipe *pipe, GError *reason)
{
  if (reason != NULL)
    tutti_shm_withdraw_loans (pipe, TRUE);
  pipe->in = pipe->out = NULL;
  tutti_poller_close (pipe->base.setup.poller, &pipe->watch);
  pipe->base.setup.events->ended (pipe->base.setup.owner, reason);
}

static gboolean
attach (ShmPipe *pipe, int fd, GError **error)
{
  if (!tutti_memory_map (fd, &pipe->mapping, error))
    return FALSE;

  const size_t half = pipe->mapping.bytes / 2, capacity = half - sizeof (ShmRing);
  if (capacity < MIN_RING || capacity > MAX_RING || (capacity & (capacity - 1)) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "the peer's shared memory has a wrong size");

  ShmRing *rings[] = { pipe->mapping.start, (ShmRing *) ((char *) pipe->mapping.start + half) };
  pipe->capacity = capacity;
  pipe->in = rings[pipe->base.setup.dialled];
  pipe->out = rings[!pipe->base.setup.dialled];
  atomic_store (&pipe->in->sleeps_seldom, !pipe->base.setup.crowded);
  atomic_store (&pipe->in->process, tutti_shm_process ());
  return TRUE;
}

/* Finds the place of the next payload, which never wraps, and moves @position past it. */
static size_t
place (const ShmPipe *pipe, ShmPosition *position, size_t length)
{
  size_t start = position->bytes & (pipe->capacity - 1);

  if (start + length > pipe->capacity) {
    position->bytes += pipe->capacity - start;
    start = 0;
  }
  position->bytes += (length + SHM_LINE - 1) & -(size_t) SHM_LINE;
  return start;
}

static gboolean
fits (const ShmPipe *pipe, ShmPosition end)
{
  return end.cells - pipe->freed.cells <= SHM_N_CELLS &&
         end.bytes - pipe->freed.bytes <= pipe->capacity;
}

/* Looks how far the peer has read. Returns: whether it has returned a loan. */
static gboolean
follow_reader (ShmPipe *pipe)
{
  const uint64_t cells = atomic_load_explicit (&pipe->out->cells_read, memory_order_acquire);
  const uint32_t n_loans = pipe->n_loans;

  pipe->freed.bytes = atomic_load_explicit (&pipe->out->bytes_read, memory_order_acquire);
  for (uint64_t i = pipe->freed.cells; i < cells && pipe->n_loans > 0; i++) {
    if (!pipe->is_lent[i % SHM_N_CELLS])
      continue;
    pipe->is_lent[i % SHM_N_CELLS] = FALSE;
    pipe->n_loans--;
    tutti_shm_note_handover ();
    pipe->base.setup.events->returned (pipe->base.setup.owner);
  }
  pipe->freed.cells = cells;
  return pipe->n_loans < n_loans;
}

static gboolean
has_room (ShmPipe *pipe, ShmPosition end)
{
  if (G_UNLIKELY (!fits (pipe, end)))
    follow_reader (pipe);
  pipe->is_full = !fits (pipe, end);
  return !pipe->is_full;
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
publish (ShmPipe *pipe, ShmCell *cell, const TuttiFrame *frame, ShmPosition next, uint16_t flag)
{
  memcpy (cell->header, frame, sizeof cell->header);
  atomic_store_explicit (&cell->stamp, stamp_of (next.cells) | flag, memory_order_release);
  prepare_to_write (&pipe->out->cells[next.cells % SHM_N_CELLS]);
  pipe->written = next;
  pipe->has_written = TRUE;
}

static TuttiWriteResult
shm_write (TuttiPipe *base, const TuttiFrame *frame, const struct iovec *pieces, int n_pieces)
{
  ShmPipe *pipe = (ShmPipe *) base;

  if (pipe->out == NULL)
    return TUTTI_WRITE_FULL;

  ShmPosition next = { pipe->written.cells + 1, pipe->written.bytes };
  ShmCell *cell = &pipe->out->cells[pipe->written.cells % SHM_N_CELLS];
  char *target = frame->length <= SHM_INLINE_BYTES
                     ? cell->payload
                     : pipe->out->bytes + place (pipe, &next, frame->length);
  if (!has_room (pipe, next))
    return TUTTI_WRITE_FULL;

  const uint16_t flag =
      frame->length >= MIN_STREAMED ? tutti_shm_try_stores (pipe, frame->length) : 0;
  for (const struct iovec *piece = pieces; piece < pieces + n_pieces; piece++) {
    if (piece->iov_len >= MIN_STREAMED && base->is_distant)
      tutti_copy_past_cache (target, piece->iov_base, piece->iov_len);
    else
      tutti_copy (target, piece->iov_base, piece->iov_len);
    target += piece->iov_len;
  }
  publish (pipe, cell, frame, next, flag);
  return TUTTI_WRITE_DONE;
}

static TuttiWriteResult
shm_lend (TuttiPipe *base, const TuttiFrame *frame, struct iovec piece)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const ShmPosition next = { pipe->written.cells + 1, pipe->written.bytes };

  if (pipe->out == NULL || !has_room (pipe, next))
    return TUTTI_WRITE_FULL;

  ShmCell *cell = &pipe->out->cells[pipe->written.cells % SHM_N_CELLS];
  if (!tutti_shm_make_loan (pipe, piece, &cell->loan))
    return TUTTI_WRITE_UNFIT;
  pipe->is_lent[pipe->written.cells % SHM_N_CELLS] = TRUE;
  pipe->n_loans++;
  publish (pipe, cell, frame, next, SHM_LENT | tutti_shm_try_stores (pipe, frame->length));
  return TUTTI_WRITE_BORROWED;
}

static void
shm_reclaim (TuttiPipe *base)
{
  tutti_shm_withdraw_loans ((ShmPipe *) base, FALSE);
}

static ShmCell *
next_cell (const ShmPipe *pipe)
{
  if (pipe->in == NULL)
    return NULL;

  ShmCell *cell = &pipe->in->cells[pipe->read.cells % SHM_N_CELLS];
  const uint16_t stamp = atomic_load_explicit (&cell->stamp, memory_order_acquire);
  return stamp_of (stamp) == stamp_of (pipe->read.cells + 1) ? cell : NULL;
}

/* Returns: whether the owner waits for more. */
static gboolean
deliver_payload (ShmPipe *pipe, ShmCell *cell, const TuttiFrame *frame, GError **error)
{
  if (frame->spare & SHM_SAMPLED)
    tutti_shm_read_samples (pipe->in);
  if (frame->spare & SHM_LENT)
    return tutti_shm_deliver_loan (pipe, frame, &cell->loan, error);
  if (frame->length > FRAGMENT)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "a message is larger than a fragment");

  const char *payload = cell->payload;
  if (frame->length > SHM_INLINE_BYTES) {
    payload = pipe->in->bytes + place (pipe, &pipe->read, frame->length);
    for (size_t i = 0; i < MIN (frame->length, FETCHED_AHEAD); i += SHM_LINE)
      __builtin_prefetch (payload + i);
  }
  return pipe->base.setup.events->deliver (pipe->base.setup.owner, frame, payload);
}

static gboolean
deliver (ShmPipe *pipe, ShmCell *cell)
{
  GError *error = NULL;
  TuttiFrame frame;
  const gboolean more = tutti_frame_parse (cell, sizeof *cell, &frame, &error) &&
                        deliver_payload (pipe, cell, &frame, &error);

  if (error != NULL) {
    end (pipe, error);
    return FALSE;
  }
  atomic_store_explicit (&pipe->in->bytes_read, pipe->read.bytes, memory_order_release);
  atomic_store_explicit (&pipe->in->cells_read, ++pipe->read.cells, memory_order_release);
  pipe->has_read = TRUE;
  return more;
}

static gboolean
shm_poll (TuttiPipe *base)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const gboolean has_returned = pipe->n_loans > 0 && pipe->out != NULL && follow_reader (pipe);
  ShmCell *cell = next_cell (pipe);

  if (cell == NULL)
    return has_returned;
  for (int n = 1; deliver (pipe, cell) && n < BURST; n++)
    if ((cell = next_cell (pipe)) == NULL)
      break;
  return TRUE;
}

/* With a fence on both sides, either a sleeper sees what was written or the writer sees the
 * sleeper. That takes as long as a message does, so a peer that seldom sleeps looks twice instead.
 */
static void
shm_flush (TuttiPipe *base)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const uint32_t least = pipe->has_written ? WANTS_FRAMES : WANTS_ROOM_TOO;

  if (!(pipe->has_written || pipe->has_read) || pipe->out == NULL)
    return;
  pipe->has_written = pipe->has_read = FALSE;
  if (!atomic_load_explicit (&pipe->out->sleeps_seldom, memory_order_relaxed))
    tutti_shm_fence ();
  if (atomic_load_explicit (&pipe->out->sleep, memory_order_relaxed) >= least &&
      atomic_exchange (&pipe->out->sleep, AWAKE) != AWAKE)
    send (pipe->watch.fd, "", 1, MSG_NOSIGNAL);
}

static void
shm_doze (TuttiPipe *base, gboolean asleep)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const uint32_t wants = pipe->is_full || pipe->n_loans > 0 ? WANTS_ROOM_TOO : WANTS_FRAMES;

  if (pipe->in == NULL)
    return;
  atomic_store_explicit (&pipe->in->sleep, asleep ? wants : AWAKE, memory_order_relaxed);
  if (asleep)
    tutti_shm_fence ();
}

/* The dialling end's first descriptor is the rings. Any other is a heap. */
static gboolean
take_descriptor (ShmPipe *pipe, int fd, GError **error)
{
  if (pipe->in != NULL) {
    tutti_shm_replace_heap (pipe, fd);
    return TRUE;
  }

  const gboolean attached = attach (pipe, fd, error);
  tutti_close (&fd);
  return attached;
}

gboolean
tutti_shm_read_socket (ShmPipe *pipe, GError **error)
{
  for (;;) {
    int fd;
    const ssize_t n = tutti_descriptor_receive (pipe->watch.fd, &fd);

    if (n < 0 && tutti_would_block ())
      return TRUE;
    if (n < 0 && errno != ECONNRESET)
      return tutti_fail_errno (error, "receive shared memory");
    if (n <= 0 || (fd >= 0 && !take_descriptor (pipe, fd, error)))
      return FALSE;
  }
}

static void
on_socket (void *data)
{
  ShmPipe *pipe = data;
  GError *error = NULL;

  if (tutti_shm_read_socket (pipe, &error))
    return;
  for (int i = 0; i < SHM_N_CELLS && error == NULL; i++)
    shm_poll (&pipe->base);
  if (pipe->watch.fd >= 0)
    end (pipe, error);
}

static gboolean
offer_memory (ShmPipe *pipe, GError **error)
{
  size_t capacity = pipe->base.setup.crowded ? CROWDED_RING : MAX_RING;

  while (capacity > MIN_RING && capacity * pipe->base.setup.host_ranks > RING_BUDGET)
    capacity /= 2;

  int fd = tutti_memory_create (2 * (sizeof (ShmRing) + capacity), error);
  const gboolean offered =
      fd >= 0 && attach (pipe, fd, error) &&
      (tutti_descriptor_send (pipe->watch.fd, fd) || tutti_fail_errno (error, "share memory"));
  tutti_close (&fd);
  return offered;
}

static void
shm_close (TuttiPipe *base, double deadline G_GNUC_UNUSED)
{
  ShmPipe *pipe = (ShmPipe *) base;

  tutti_poller_close (base->setup.poller, &pipe->watch);
  tutti_memory_unmap (&pipe->mapping);
  tutti_shm_replace_heap (pipe, -1);
  g_free (pipe);
}

static TuttiPipe *
shm_open_pipe (const TuttiPipeSetup *setup, GError **error)
{
  ShmPipe *pipe = g_new0 (ShmPipe, 1);

  pipe->base = (TuttiPipe){ &tutti_shm_transport, FRAGMENT, .setup = *setup };
  pipe->peer_heap_fd = -1;
  pipe->watch = (TuttiWatch){ setup->fd, EPOLLIN, on_socket, pipe };
  if (tutti_poller_add (setup->poller, &pipe->watch, error) &&
      (!setup->dialled || offer_memory (pipe, error)))
    return &pipe->base;
  shm_close (&pipe->base, 0);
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
  .open = shm_open_pipe,
  .close = shm_close,
  .write = shm_write,
  .lend = shm_lend,
  .reclaim = shm_reclaim,
  .poll = shm_poll,
  .flush = shm_flush,
  .doze = shm_doze,
};
