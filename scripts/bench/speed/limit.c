/* Usage: speed_limit BYTES...
 * Prints how long one core takes to copy a buffer of each size, and to add two into a third. */
#include "exec/kernels/kernels.h"
#include "exec/os/clock.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N_TRIES = 7, BATCH_BYTES = 4 << 20, PAGE = 4096 };

/* One source is a copy. Stores go through the cache or past it, whichever is faster. */
static double
best_microseconds (char *memory, size_t stride, size_t bytes, int n_sources)
{
  const void *const sources[] = { memory + stride, memory + 2 * stride };
  const size_t batch = BATCH_BYTES / (bytes + PAGE) + 1;
  double best = INFINITY;

  for (int try = 0; try < 2 * N_TRIES; try++) {
    const double start = tutti_now ();
    for (size_t i = 0; i < batch; i++)
      tutti_reduce_part (TUTTI_FP32, TUTTI_SUM, memory, sources, n_sources, bytes / sizeof (float),
                         try < N_TRIES ? 0 : SIZE_MAX);
    best = fmin (best, (tutti_now () - start) / (double) batch);
  }
  return best * 1e6;
}

int
main (int argc, char **argv)
{
  puts ("op,bytes,time_us");
  for (int i = 1; i < argc; i++) {
    const size_t bytes = g_ascii_strtoull (argv[i], NULL, 10), stride = (bytes / PAGE + 1) * PAGE;
    char *memory = aligned_alloc (PAGE, 3 * stride);

    if (memory == NULL)
      return 1;
    memset (memory, 0x3f, 3 * stride);
    printf ("copy,%zu,%.4f\n", bytes, best_microseconds (memory, stride, bytes, 1));
    printf ("add,%zu,%.4f\n", bytes, best_microseconds (memory, stride, bytes, 2));
    free (memory);
  }
  return 0;
}
