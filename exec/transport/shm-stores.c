/* How payloads are stored in the ring. Between cores that share no cache, an ordinary store must
 * first take its line back from the reader, and a way through memory is up to six times faster.
 * Otherwise that way is slower. A virtual machine hides which case holds, and changes it from one
 * second to the next, so the writer now and then times both on a sample that the reader has read.
 */
#include "exec/kernels/kernels.h"
#include "exec/net/clock.h"
#include "exec/transport/shm-private.h"

/* A trial takes a few microseconds. Shorter payloads count as a share of the bytes between two. */
#define BYTES_A_TRIAL ((size_t) 4 << 20)
#define PAYLOADS_A_TRIAL 256

/* What is streamed costs the reader more, too. */
#define STREAMING_HANDICAP 2.5

static double
time_copy (void (*copy) (void *, const void *, size_t), char *sample)
{
  static const char zeros[SHM_SAMPLE_BYTES];
  const double start = tutti_now ();

  copy (sample, zeros, sizeof zeros);
  tutti_shm_fence ();
  return tutti_now () - start;
}

void
tutti_shm_weigh_stores (ShmPipe *pipe, double cached_seconds, double streamed_seconds)
{
  ShmTrials *trials = &pipe->trials;
  const gboolean seems_distant = cached_seconds > STREAMING_HANDICAP * streamed_seconds;

  /* An interrupt can spoil a trial, so a change takes two in a row. */
  if (trials->is_in_doubt)
    pipe->base.is_distant = seems_distant;
  trials->is_in_doubt = seems_distant != pipe->base.is_distant;
  trials->bytes_to_trial = trials->is_in_doubt ? 0 : BYTES_A_TRIAL;
}

uint16_t
tutti_shm_try_stores (ShmPipe *pipe, size_t length)
{
  ShmTrials *trials = &pipe->trials;
  ShmRing *ring = pipe->out;

  trials->bytes_to_trial -= (int64_t) MAX (length, BYTES_A_TRIAL / PAYLOADS_A_TRIAL);
  if (trials->bytes_to_trial > 0 ||
      atomic_load_explicit (&ring->cells_read, memory_order_acquire) < trials->sampled_cells)
    return 0;
  tutti_shm_fence ();

  const double cached = time_copy (tutti_copy, ring->samples[0]);
  const double streamed = time_copy (tutti_copy_past_cache, ring->samples[1]);
  if (trials->sampled_cells > 0)
    tutti_shm_weigh_stores (pipe, cached, streamed);
  trials->sampled_cells = pipe->written.cells + 1;
  return SHM_SAMPLED;
}

void
tutti_shm_read_samples (const ShmRing *ring)
{
  const volatile char *bytes = (const char *) ring->samples;

  for (size_t i = 0; i < sizeof ring->samples; i += SHM_LINE)
    (void) bytes[i];
}
