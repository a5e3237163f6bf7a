/* Shared memory. Each direction has a ring of cells, one cache line a frame, and a ring of bytes
 * for payloads that do not fit their cell. Payloads are delivered where they lie. The socket
 * carries the memory's descriptor, then serves as the doorbell and shows when the peer is gone. */
#include "base/error.h"
#include "exec/net/socket.h"
#include "exec/transport/memory.h"
#include "exec/transport/transport.h"

#include <errno.h>
#include <stdatomic.h>

#define LINE 64
#define APART 128 /* processors fetch lines in pairs */
#define N_CELLS 256
#define INLINE_BYTES (LINE - sizeof (TuttiFrame))

/* A rank's rings towards its host stay near the budget, within the limits for each. */
#define RING_BUDGET ((size_t) 4 << 20)
#define MIN_RING ((size_t) 128 << 10)
#define MAX_RING ((size_t) 512 << 10)
#define FRAGMENT ((size_t) 32 << 10)

/* The most frames of one poll, so that a fast sender cannot keep the reader from its other work. */
#define BURST 4

typedef struct {
  char header[offsetof (TuttiFrame, spare)];
  _Atomic uint16_t stamp; /* the frame's number, from 1; written last */
  char payload[INLINE_BYTES];
} Cell;

G_STATIC_ASSERT (sizeof (Cell) == LINE);

typedef struct {
  uint64_t cells, bytes;
} Position;

enum { AWAKE, WANTS_FRAMES, WANTS_ROOM_TOO };

/* One direction. Its reader writes the fields before the cells. */
typedef struct {
  _Alignas(APART) _Atomic uint64_t cells_read;
  _Atomic uint64_t bytes_read;
  _Alignas(APART) _Atomic uint32_t sleep;
  _Alignas(APART) Cell cells[N_CELLS];
  char bytes[];
} Ring;

typedef struct {
  TuttiPipe base;
  TuttiWatch watch;
  TuttiMapping mapping;
  Ring *in, *out; /* NULL until the memory has come, and after the end */
  size_t capacity;
  Position read, written, freed; /* @freed is the last that was seen of the peer's reading */
  gboolean has_read, has_written, is_full;
} ShmPipe;

static void
end (ShmPipe *pipe, GError *reason)
{
  pipe->in = pipe->out = NULL;
  tutti_poller_close (pipe->base.setup.poller, &pipe->watch);
  pipe->base.setup.events->ended (pipe->base.setup.owner, reason);
}

static gboolean
attach (ShmPipe *pipe, int fd, GError **error)
{
  if (!tutti_memory_map (fd, &pipe->mapping, error))
    return FALSE;

  const size_t half = pipe->mapping.bytes / 2, capacity = half - sizeof (Ring);
  if (capacity < MIN_RING || capacity > MAX_RING || (capacity & (capacity - 1)) != 0)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "the peer's shared memory has a wrong size");

  Ring *rings[] = { pipe->mapping.start, (Ring *) ((char *) pipe->mapping.start + half) };
  pipe->capacity = capacity;
  pipe->in = rings[pipe->base.setup.dialled];
  pipe->out = rings[!pipe->base.setup.dialled];
  return TRUE;
}

/* Finds the place of the next payload, which never wraps, and moves @position past it. */
static size_t
place (const ShmPipe *pipe, Position *position, size_t length)
{
  size_t start = position->bytes & (pipe->capacity - 1);

  if (start + length > pipe->capacity) {
    position->bytes += pipe->capacity - start;
    start = 0;
  }
  position->bytes += (length + LINE - 1) & -(size_t) LINE;
  return start;
}

static gboolean
fits (const ShmPipe *pipe, Position end)
{
  return end.cells - pipe->freed.cells <= N_CELLS &&
         end.bytes - pipe->freed.bytes <= pipe->capacity;
}

static gboolean
has_room (ShmPipe *pipe, Position end)
{
  if (fits (pipe, end))
    return TRUE;
  pipe->freed.cells = atomic_load_explicit (&pipe->out->cells_read, memory_order_acquire);
  pipe->freed.bytes = atomic_load_explicit (&pipe->out->bytes_read, memory_order_acquire);
  return fits (pipe, end);
}

static TuttiWriteResult
shm_write (TuttiPipe *base, const TuttiFrame *frame, const struct iovec *pieces, int n_pieces)
{
  ShmPipe *pipe = (ShmPipe *) base;

  if (pipe->out == NULL)
    return TUTTI_WRITE_FULL;

  Position next = { pipe->written.cells + 1, pipe->written.bytes };
  Cell *cell = &pipe->out->cells[pipe->written.cells % N_CELLS];
  char *target = frame->length <= INLINE_BYTES
                     ? cell->payload
                     : pipe->out->bytes + place (pipe, &next, frame->length);
  pipe->is_full = !has_room (pipe, next);
  if (pipe->is_full)
    return TUTTI_WRITE_FULL;

  for (int i = 0; i < n_pieces; i++)
    target = mempcpy (target, pieces[i].iov_base, pieces[i].iov_len);
  memcpy (cell->header, frame, sizeof cell->header);
  atomic_store_explicit (&cell->stamp, next.cells, memory_order_release);
  pipe->written = next;
  pipe->has_written = TRUE;
  return TUTTI_WRITE_DONE;
}

static const Cell *
next_cell (const ShmPipe *pipe)
{
  if (pipe->in == NULL)
    return NULL;

  const Cell *cell = &pipe->in->cells[pipe->read.cells % N_CELLS];
  const uint16_t stamp = atomic_load_explicit (&cell->stamp, memory_order_acquire);
  return stamp == (uint16_t) (pipe->read.cells + 1) ? cell : NULL;
}

/* Returns: whether the owner waits for more. */
static gboolean
deliver (ShmPipe *pipe, const Cell *cell)
{
  GError *error = NULL;
  TuttiFrame frame;

  if (tutti_frame_parse (cell, sizeof *cell, &frame, &error) && frame.length > FRAGMENT)
    g_set_error (&error, TUTTI_ERROR, TUTTI_ERROR_SYSTEM, "a message is larger than a fragment");
  if (error != NULL) {
    end (pipe, error);
    return FALSE;
  }

  const char *payload = frame.length <= INLINE_BYTES
                            ? cell->payload
                            : pipe->in->bytes + place (pipe, &pipe->read, frame.length);
  const gboolean more = pipe->base.setup.events->deliver (pipe->base.setup.owner, &frame, payload);
  atomic_store_explicit (&pipe->in->bytes_read, pipe->read.bytes, memory_order_release);
  atomic_store_explicit (&pipe->in->cells_read, ++pipe->read.cells, memory_order_release);
  pipe->has_read = TRUE;
  return more;
}

static gboolean
shm_poll (TuttiPipe *base)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const Cell *cell = next_cell (pipe);

  if (cell == NULL)
    return FALSE;
  for (int n = 1; deliver (pipe, cell) && n < BURST; n++)
    if ((cell = next_cell (pipe)) == NULL)
      break;
  return TRUE;
}

/* Orders this side's stores before its loads. With the same on the other side, either a sleeper
 * sees what was written or the writer sees the sleeper. */
static void
order_stores_before_loads (void)
{
#ifdef __SANITIZE_THREAD__
  __sync_synchronize (); /* the sanitizer refuses to compile the standard form */
#else
  atomic_thread_fence (memory_order_seq_cst);
#endif
}

static void
shm_flush (TuttiPipe *base)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const uint32_t least = pipe->has_written ? WANTS_FRAMES : WANTS_ROOM_TOO;

  if (!(pipe->has_written || pipe->has_read) || pipe->out == NULL)
    return;
  pipe->has_written = pipe->has_read = FALSE;
  order_stores_before_loads ();
  if (atomic_load_explicit (&pipe->out->sleep, memory_order_relaxed) >= least &&
      atomic_exchange (&pipe->out->sleep, AWAKE) != AWAKE)
    send (pipe->watch.fd, "", 1, MSG_NOSIGNAL);
}

static void
shm_doze (TuttiPipe *base, gboolean asleep)
{
  ShmPipe *pipe = (ShmPipe *) base;
  const uint32_t wants = pipe->is_full ? WANTS_ROOM_TOO : WANTS_FRAMES;

  if (pipe->in == NULL)
    return;
  atomic_store_explicit (&pipe->in->sleep, asleep ? wants : AWAKE, memory_order_relaxed);
  if (asleep)
    order_stores_before_loads ();
}

static void
receive_memory (ShmPipe *pipe)
{
  GError *error = NULL;
  int fd = tutti_descriptor_receive (pipe->watch.fd);

  if (fd < 0 && tutti_would_block ())
    return;
  if (fd < 0 && errno != 0)
    tutti_fail_errno (&error, "receive shared memory");
  if (fd < 0 || !attach (pipe, fd, &error))
    end (pipe, error);
  tutti_close (&fd);
}

static void
on_socket (void *data)
{
  ShmPipe *pipe = data;
  char rings[64];

  if (pipe->in == NULL) {
    receive_memory (pipe);
    return;
  }

  const ssize_t n = recv (pipe->watch.fd, rings, sizeof rings, 0);
  if (n > 0 || (n < 0 && tutti_would_block ()))
    return;
  for (int i = 0; i < N_CELLS; i++)
    shm_poll (&pipe->base);
  if (pipe->in != NULL)
    end (pipe, NULL);
}

static gboolean
offer_memory (ShmPipe *pipe, GError **error)
{
  size_t capacity = MAX_RING;

  while (capacity > MIN_RING && capacity * pipe->base.setup.host_ranks > RING_BUDGET)
    capacity /= 2;

  int fd = tutti_memory_create (2 * (sizeof (Ring) + capacity), error);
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
  g_free (pipe);
}

static TuttiPipe *
shm_open_pipe (const TuttiPipeSetup *setup, GError **error)
{
  ShmPipe *pipe = g_new0 (ShmPipe, 1);

  pipe->base = (TuttiPipe){ &tutti_shm_transport, FRAGMENT, *setup };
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
  .joins = shm_joins,
  .open = shm_open_pipe,
  .close = shm_close,
  .write = shm_write,
  .poll = shm_poll,
  .flush = shm_flush,
  .doze = shm_doze,
};
