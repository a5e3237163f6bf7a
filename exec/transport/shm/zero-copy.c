/* A payload that lies in the writer's heap, or anywhere if the two ranks are threads of one
 * process, is not copied into the ring. Its cell says where it is, and the writer has it back once
 * the reader has passed that cell. */
#include "base/core/arith.h"
#include "exec/memory/heap.h"
#include "exec/os/clock.h"
#include "exec/transport/shm/shm-private.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

/* How long a failed call waits for another process to finish the fragment that it is reading. */
#define PATIENCE_SECONDS 0.2

enum { OFFERED, BEING_READ, READ, CANCELLED };

/* Ids repeat across namespaces, and the kernel's random bytes across forks, but not both. */
uint64_t
tutti_shm_process (void)
{
  uint64_t random[2];

  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  memcpy (random, (const void *) getauxval (AT_RANDOM), sizeof random);
  return tutti_mix (random[0] * random[1], getpid ()) | 1;
}

#ifdef __SANITIZE_THREAD__
void
tutti_shm_note_handover (void)
{
  static _Atomic unsigned n_handovers;

  n_handovers++;
}
#endif

static gboolean
is_in_process (const ShmEndpoint *endpoint)
{
  return atomic_load_explicit (&endpoint->in->process, memory_order_relaxed) ==
         atomic_load_explicit (&endpoint->out->process, memory_order_relaxed);
}

gboolean
tutti_shm_expose_piece (ShmEndpoint *endpoint, struct iovec piece, ShmZcopy *zcopy)
{
  TuttiHeapPlace place;

  if (is_in_process (endpoint)) {
    tutti_shm_note_handover ();
    *zcopy = (ShmZcopy){ (uintptr_t) piece.iov_base, 0, OFFERED };
    return TRUE;
  }
  if (tutti_heap_locate (piece.iov_base, &place) < piece.iov_len ||
      (place.number != endpoint->offered_heap &&
       !tutti_descriptor_send (endpoint->watch.fd, place.fd)))
    return FALSE;
  endpoint->offered_heap = place.number;
  *zcopy = (ShmZcopy){ place.offset, place.number, OFFERED };
  return TRUE;
}

void
tutti_shm_replace_heap (ShmEndpoint *endpoint, int fd)
{
  tutti_memory_unmap (&endpoint->peer_heap);
  tutti_close (&endpoint->peer_heap_fd);
  endpoint->peer_heap_fd = fd;
  endpoint->peer_heap_number = 0;
}

/* A heap's descriptor is sent before its first zero-copy transfer, and after the last of the heap
 * before it. */
static const char *
find_payload (ShmEndpoint *endpoint, const ShmZcopy *zcopy, size_t length, GError **error)
{
  const uint64_t place = zcopy->place;

  if (zcopy->heap_number == 0 && is_in_process (endpoint))
    return (const char *) (uintptr_t) place; /* NOLINT(performance-no-int-to-ptr) */
  if (zcopy->heap_number != endpoint->peer_heap_number) {
    if (!tutti_shm_read_socket (endpoint, error) && *error != NULL)
      return NULL;
    endpoint->peer_heap_number = zcopy->heap_number;
  }
  if (!tutti_memory_view (endpoint->peer_heap_fd, MIN (place, G_MAXINT64) + length,
                          &endpoint->peer_heap, error))
    return NULL;
  return (const char *) endpoint->peer_heap.start + place;
}

static gboolean
change_state (ShmZcopy *zcopy, uint32_t from, uint32_t to)
{
  tutti_shm_note_handover ();

  const gboolean has_changed = atomic_compare_exchange_strong (&zcopy->state, &from, to);
  tutti_shm_note_handover ();
  return has_changed;
}

gboolean
tutti_shm_deliver_zcopy (ShmEndpoint *endpoint, const TuttiFrame *frame, ShmZcopy *zcopy,
                         GError **error)
{
  const TuttiEndpointSetup *setup = &endpoint->base.setup;

  if (change_state (zcopy, OFFERED, BEING_READ)) {
    const char *payload = find_payload (endpoint, zcopy, frame->length, error);
    const gboolean more = payload != NULL && setup->events->deliver (setup->owner, frame, payload);
    if (change_state (zcopy, BEING_READ, READ))
      return more;
    g_clear_error (error);
  }
  setup->events->cancelled (setup->owner, frame);
  return TRUE;
}

/* A thread must be waited for, since the buffer may be unmapped next. A process has a mapping of
 * its own; if it is frozen, it finds out later that what it read was no longer good. */
static void
cancel (const ShmEndpoint *endpoint, ShmZcopy *zcopy)
{
  const double deadline = tutti_now () + PATIENCE_SECONDS;

  if (change_state (zcopy, OFFERED, CANCELLED))
    return;
  while (atomic_load (&zcopy->state) == BEING_READ &&
         (is_in_process (endpoint) || tutti_now () < deadline))
    sched_yield ();
  change_state (zcopy, BEING_READ, CANCELLED);
}

void
tutti_shm_cancel_zcopies (ShmEndpoint *endpoint, gboolean all)
{
  const TuttiEndpointSetup *setup = &endpoint->base.setup;

  for (uint64_t i = endpoint->written.cells;
       endpoint->out != NULL && i-- > endpoint->freed.cells;) {
    ShmCell *cell = &endpoint->out->cells[i % SHM_N_CELLS];
    TuttiKey key;

    memcpy (&key, cell->header + offsetof (TuttiFrame, key), sizeof key);
    if (cell->stamp & SHM_EXPOSED && (all || setup->events->has_failed (setup->owner, key.comm)))
      cancel (endpoint, &cell->zcopy);
  }
}
