/* How payloads are stored in the ring. Between cores that share no cache, an ordinary store must
 * first take its line back from the reader, and a way through memory is up to six times faster.
 * Otherwise that way is slower. A virtual machine hides which case holds, and changes it from one
 * second to the next, so the two ends now and then time a sample on each way. */
#include "exec/kernels/kernels.h"
#include "exec/os/clock.h"
#include "exec/transport/shm/shm-private.h"

/* A trial takes a few microseconds. Shorter payloads count as a share of the bytes between two. */
#define BYTES_A_TRIAL ((size_t) 4 << 20)
#define PAYLOADS_A_TRIAL 256

static double
time_copy (void (*copy) (void *, const void *, size_t), char *sample)
{
  static const char zeros[SHM_SAMPLE_BYTES];
  const double start = tutti_now ();

  copy (sample, zeros, sizeof zeros);
  tutti_shm_fence ();
  return tutti_now () - start;
}

static void
weigh_last_trial (ShmEndpoint *endpoint)
{
  ShmTrials *trials = &endpoint->trials;
  const double *writing = trials->writing_seconds, *reading = endpoint->out->reading_seconds;
  const gboolean seems_distant =
      writing[SHM_CACHED] + reading[SHM_CACHED] > writing[SHM_STREAMED] + reading[SHM_STREAMED];

  /* An interrupt can spoil a trial, so a change takes two in a row. */
  if (trials->is_in_doubt)
    endpoint->base.is_distant = seems_distant;
  trials->is_in_doubt = seems_distant != endpoint->base.is_distant;
  trials->bytes_to_trial = trials->is_in_doubt ? 0 : BYTES_A_TRIAL;
}

uint16_t
tutti_shm_try_stores (ShmEndpoint *endpoint, size_t length)
{
  ShmTrials *trials = &endpoint->trials;
  ShmRing *ring = endpoint->out;
  double *writing = trials->writing_seconds;

  trials->bytes_to_trial -= (int64_t) MAX (length, BYTES_A_TRIAL / PAYLOADS_A_TRIAL);
  if (trials->bytes_to_trial > 0 ||
      atomic_load_explicit (&ring->cells_read, memory_order_acquire) < trials->sampled_cells)
    return 0;
  if (trials->sampled_cells > 0)
    weigh_last_trial (endpoint);
  tutti_shm_fence ();
  writing[SHM_CACHED] = time_copy (tutti_copy, ring->samples[SHM_CACHED]);
  writing[SHM_STREAMED] = time_copy (tutti_copy_past_cache, ring->samples[SHM_STREAMED]);
  trials->sampled_cells = endpoint->written.cells + 1;
  return SHM_SAMPLED;
}

void
tutti_shm_read_samples (ShmRing *ring)
{
  for (int store = 0; store < SHM_N_STORES; store++) {
    const volatile char *sample = ring->samples[store];
    const double start = tutti_now ();

    for (size_t i = 0; i < SHM_SAMPLE_BYTES; i += SHM_LINE)
      (void) sample[i];
    ring->reading_seconds[store] = tutti_now () - start;
  }
}
