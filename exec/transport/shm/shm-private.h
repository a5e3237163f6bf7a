/* What the files of the shared-memory transport share: shm.c has the rings and the socket,
 * stores.c the choice of how to write to them, and zero-copy.c the payloads that the reader
 * takes from the writer's own buffers. */
#pragma once

#include "exec/memory/memory.h"
#include "exec/transport/core/transport.h"

#include <stdatomic.h>

#define SHM_LINE 64
#define SHM_APART 128 /* processors fetch lines in pairs */
#define SHM_N_CELLS 256
#define SHM_INLINE_BYTES (SHM_LINE - sizeof (TuttiFrame))
#define SHM_SAMPLE_BYTES 4096

/* A cell's stamp is its frame's number, from 1, and these flags. */
#define SHM_SAMPLED 0x4000 /* the reader is to read the ring's samples */
#define SHM_EXPOSED 0x8000

typedef struct {
  uint64_t place;       /* in the writer's heap, or its address if @heap_number is 0 */
  uint32_t heap_number; /* see TuttiHeapPlace */
  _Atomic uint32_t state;
} ShmZcopy;

typedef struct {
  char header[offsetof (TuttiFrame, spare)];
  _Atomic uint16_t stamp; /* written last */
  union {
    char payload[SHM_INLINE_BYTES];
    ShmZcopy zcopy;
  };
} ShmCell;

G_STATIC_ASSERT (sizeof (ShmCell) == SHM_LINE);

typedef struct {
  uint64_t cells, bytes;
} ShmPosition;

enum { SHM_CACHED, SHM_STREAMED, SHM_N_STORES };

/* One direction. Its reader writes the fields before the cells. */
typedef struct {
  _Alignas(SHM_APART) _Atomic uint64_t cells_read;
  _Atomic uint64_t bytes_read;
  double reading_seconds[SHM_N_STORES]; /* of the last samples */
  _Alignas(SHM_APART) _Atomic uint32_t sleep;
  _Atomic uint32_t sleeps_seldom;
  _Atomic uint64_t process; /* see tutti_shm_process() */
  _Alignas(SHM_APART) ShmCell cells[SHM_N_CELLS];
  char samples[SHM_N_STORES][SHM_SAMPLE_BYTES];
  char bytes[];
} ShmRing;

typedef struct {
  gboolean is_in_doubt; /* the last trial spoke for the other way */
  int64_t bytes_to_trial;
  uint64_t sampled_cells; /* written, with the last that had samples */
  double writing_seconds[SHM_N_STORES];
} ShmTrials;

typedef struct {
  TuttiEndpoint base;
  TuttiWatch watch;
  TuttiMapping mapping;
  ShmRing *in, *out; /* NULL until the memory has come, and after the end */
  size_t capacity;
  ShmPosition read, written, freed; /* @freed is the last that was seen of the peer's reading */
  gboolean has_read, has_written, is_full;
  ShmTrials trials;

  guint8 is_exposed[SHM_N_CELLS];
  uint32_t n_zcopies;    /* that the peer has yet to return */
  uint32_t offered_heap; /* the number of the last that the peer was sent */
  int peer_heap_fd;
  uint32_t
      peer_heap_number; /* 0 until a zero-copy transfer has named the one that @peer_heap_fd is */
  TuttiMapping peer_heap;
} ShmEndpoint;

/* shm.c */
/* Takes in the doorbells and descriptors that have come. Returns: FALSE if the peer is gone. */
gboolean tutti_shm_read_socket (ShmEndpoint *endpoint, GError **error);

/* stores.c */
/* Precedes a payload of @length. Returns: the flag for its cell: SHM_SAMPLED after a trial. */
uint16_t tutti_shm_try_stores (ShmEndpoint *endpoint, size_t length);
void tutti_shm_read_samples (ShmRing *ring);

/* zero-copy.c */
/* Returns: a number that only the threads of this process share. */
uint64_t tutti_shm_process (void);
/* Returns: whether the peer can read @piece through @zcopy. */
gboolean tutti_shm_expose_piece (ShmEndpoint *endpoint, struct iovec piece, ShmZcopy *zcopy);
/* Delivers the payload that @zcopy stands for. Returns: whether the owner waits for more. */
gboolean tutti_shm_deliver_zcopy (ShmEndpoint *endpoint, const TuttiFrame *frame, ShmZcopy *zcopy,
                                  GError **error);
/* Takes back @all, or those of failed calls. */
void tutti_shm_cancel_zcopies (ShmEndpoint *endpoint, gboolean all);
/* Takes over @fd, which may be -1, in place of the peer's last heap. */
void tutti_shm_replace_heap (ShmEndpoint *endpoint, int fd);

/* Waits until this side's stores can be seen. */
static inline void
tutti_shm_fence (void)
{
#ifdef __SANITIZE_THREAD__
  __sync_synchronize (); /* the sanitizer refuses to compile the standard form */
#else
  atomic_thread_fence (memory_order_seq_cst);
#endif
}

/* Threads map their ring at two addresses, so ThreadSanitizer cannot see that it orders their use
 * of an exposed buffer. This shows it, wherever a zero-copy transfer passes to the other side. */
#ifdef __SANITIZE_THREAD__
void tutti_shm_note_handover (void);
#else
#define tutti_shm_note_handover() ((void) 0)
#endif
