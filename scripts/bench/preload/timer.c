/* Prints the median time, in nanoseconds, of calls that libtutti-nccl passes on. */
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { N_RANKS = 2, N_SAMPLES = 101, N_CALLS = 10000 };

static ncclComm_t comms[N_RANKS];

static int
unplanned (void)
{
  return ncclAllReduce (NULL, NULL, 1, ncclInt32, ncclSum, comms[0], NULL);
}

static int
vendor_entry (void)
{
  return ncclAllReduce (NULL, NULL, 1024, ncclInt32, ncclSum, comms[0], NULL);
}

static int
grouped_send (void)
{
  return ncclGroupStart () || ncclSend (NULL, 1, ncclInt32, 1, comms[0], NULL) || ncclGroupEnd ();
}

static double
now (void)
{
  struct timespec time;

  clock_gettime (CLOCK_THREAD_CPUTIME_ID, &time);
  return (double) time.tv_sec * 1e9 + (double) time.tv_nsec;
}

static int
compare (const void *a, const void *b)
{
  return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

static int
print_time (const char *name, int (*call) (void))
{
  double samples[N_SAMPLES];
  int failed = 0;

  for (int sample = 0; sample < N_SAMPLES; sample++) {
    const double start = now ();
    for (int i = 0; i < N_CALLS; i++)
      failed |= call ();
    samples[sample] = (now () - start) / N_CALLS;
  }
  qsort (samples, N_SAMPLES, sizeof *samples, compare);
  printf ("%s\t%.1f\n", name, samples[N_SAMPLES / 2]);
  return failed;
}

int
main (void)
{
  return ncclCommInitAll (comms, N_RANKS, NULL) ||
         print_time ("AllReduce with no entry", unplanned) ||
         print_time ("AllReduce with a vendor entry", vendor_entry) ||
         print_time ("a group with one send", grouped_send) || ncclCommDestroy (comms[0]) ||
         ncclCommDestroy (comms[1]);
}
