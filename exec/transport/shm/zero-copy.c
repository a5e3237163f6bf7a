/* A payload that lies in the writer's heap, or anywhere if the two ranks are threads of one
 * process, is not copied into the ring. Its cell says where it is, and the writer has it back once
 * the reader has passed that cell. */
#include "base/core/arith.h"
#include "base/core/error.h"
#include "exec/memory/heap.h"
#include "exec/os/clock.h"
#include "exec/transport/shm/shm-private.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

/* How long a failed call waits for another process to finish the fragment that it is reading. */
#define PATIENCE_SECONDS 0.2

enum { OFFERED, BEING_READ, READ, WITHDRAWN };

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
is_in_process (const ShmPipe *pipe)
{
  return atomic_load_explicit (&pipe->in->process, memory_order_relaxed) ==
         atomic_load_explicit (&pipe->out->process, memory_order_relaxed);
}

gboolean
tutti_shm_make_loan (ShmPipe *pipe, struct iovec piece, ShmLoan *loan)
{
  TuttiHeapPlace place;

  if (is_in_process (pipe)) {
    tutti_shm_note_handover ();
    *loan = (ShmLoan){ (uintptr_t) piece.iov_base, 0, OFFERED };
    return TRUE;
  }
  if (tutti_heap_locate (piece.iov_base, &place) < piece.iov_len ||
      (place.number != pipe->offered_heap && !tutti_descriptor_send (pipe->watch.fd, place.fd)))
    return FALSE;
  pipe->offered_heap = place.number;
  *loan = (ShmLoan){ place.offset, place.number, OFFERED };
  return TRUE;
}

void
tutti_shm_replace_heap (ShmPipe *pipe, int fd)
{
  tutti_memory_unmap (&pipe->peer_heap);
  tutti_close (&pipe->peer_heap_fd);
  pipe->peer_heap_fd = fd;
  pipe->peer_heap_number = 0;
}

/* A heap's descriptor is sent before its first loan, and after the last of the heap before it. */
static const char *
find_payload (ShmPipe *pipe, const ShmLoan *loan, size_t length, GError **error)
{
  const uint64_t place = loan->place;

  if (loan->heap_number == 0 && is_in_process (pipe))
    return (const char *) (uintptr_t) place; /* NOLINT(performance-no-int-to-ptr) */
  if (loan->heap_number != pipe->peer_heap_number) {
    if (!tutti_shm_read_socket (pipe, error) && *error != NULL)
      return NULL;
    pipe->peer_heap_number = loan->heap_number;
  }
  if (!tutti_memory_view (pipe->peer_heap_fd, MIN (place, G_MAXINT64) + length, &pipe->peer_heap,
                          error))
    return NULL;
  return (const char *) pipe->peer_heap.start + place;
}

static gboolean
change_state (ShmLoan *loan, uint32_t from, uint32_t to)
{
  tutti_shm_note_handover ();

  const gboolean has_changed = atomic_compare_exchange_strong (&loan->state, &from, to);
  tutti_shm_note_handover ();
  return has_changed;
}

gboolean
tutti_shm_deliver_loan (ShmPipe *pipe, const TuttiFrame *frame, ShmLoan *loan, GError **error)
{
  const TuttiPipeSetup *setup = &pipe->base.setup;

  if (change_state (loan, OFFERED, BEING_READ)) {
    const char *payload = find_payload (pipe, loan, frame->length, error);
    const gboolean more = payload != NULL && setup->events->deliver (setup->owner, frame, payload);
    if (change_state (loan, BEING_READ, READ))
      return more;
    g_clear_error (error);
  }
  setup->events->withdrawn (setup->owner, frame);
  return TRUE;
}

/* A thread must be waited for, since the buffer may be unmapped next. A process has a mapping of
 * its own; if it is frozen, it finds out later that what it read was no longer good. */
static void
withdraw (const ShmPipe *pipe, ShmLoan *loan)
{
  const double deadline = tutti_now () + PATIENCE_SECONDS;

  if (change_state (loan, OFFERED, WITHDRAWN))
    return;
  while (atomic_load (&loan->state) == BEING_READ &&
         (is_in_process (pipe) || tutti_now () < deadline))
    sched_yield ();
  change_state (loan, BEING_READ, WITHDRAWN);
}

void
tutti_shm_withdraw_loans (ShmPipe *pipe, gboolean all)
{
  const TuttiPipeSetup *setup = &pipe->base.setup;

  for (uint64_t i = pipe->written.cells; pipe->out != NULL && i-- > pipe->freed.cells;) {
    ShmCell *cell = &pipe->out->cells[i % SHM_N_CELLS];
    TuttiKey key;

    memcpy (&key, cell->header + offsetof (TuttiFrame, key), sizeof key);
    if (cell->stamp & SHM_LENT && (all || setup->events->has_failed (setup->owner, key.comm)))
      withdraw (pipe, &cell->loan);
  }
}
