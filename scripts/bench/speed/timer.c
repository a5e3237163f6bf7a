/* Usage: PROGRAM OPERATOR BYTES,...
 * Times a library as `tutti run` times tutti: the median over calls, each after a barrier, of the
 * slowest rank's time. Checks every element, and prints a row of CSV for each case. The
 * operator `idle` gives instead the processor time of a second without calls, from 0.1 s after the
 * last. */
#include "library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define TARGET_SECONDS 0.05
enum { MIN_CALLS = 9, MAX_CALLS = 10000, WARM_UP_CALLS = 4, PERIOD = 251 };

static const char *const names[] = { "allreduce",     "reduce",    "allgather",
                                     "reducescatter", "broadcast", "alltoall" };
static int rank, n_ranks;

typedef struct {
  Operator op;
  size_t count, n_inputs, n_outputs;
  float *input, *output;
} Case;

static double
now (void)
{
  struct timespec time;

  clock_gettime (CLOCK_MONOTONIC, &time);
  return (double) time.tv_sec + (double) time.tv_nsec * 1e-9;
}

static float
input_of (size_t owner, size_t position)
{
  return (float) (position % PERIOD + owner);
}

static float
expected (const Case *c, size_t position)
{
  const size_t block = position / c->count, in_own_block = rank * c->count + position % c->count;
  const size_t summed = c->op == REDUCESCATTER ? in_own_block : position;

  if (c->op == BROADCAST)
    return input_of (0, position);
  if (c->op == ALLGATHER || c->op == ALLTOALL)
    return input_of (block, c->op == ALLGATHER ? position % c->count : in_own_block);
  return (float) n_ranks * (input_of (0, summed) + input_of (n_ranks - 1, summed)) / 2;
}

static Case
case_new (Operator op, size_t bytes)
{
  const int has_blocks = op == ALLGATHER || op == REDUCESCATTER || op == ALLTOALL;
  Case c = { .op = op, .count = bytes / sizeof (float) / (has_blocks ? n_ranks : 1) };

  c.n_inputs = c.count * (op == REDUCESCATTER || op == ALLTOALL ? n_ranks : 1);
  c.n_outputs = c.count * (op == ALLGATHER || op == ALLTOALL ? n_ranks : 1);
  c.input = library_alloc (c.n_inputs);
  c.output = library_alloc (c.n_outputs);
  for (size_t i = 0; i < c.n_inputs; i++)
    c.input[i] = input_of (rank, i);
  for (size_t i = 0; i < c.n_outputs; i++)
    c.output[i] = op == BROADCAST ? c.input[i] : -1;
  return c;
}

static int
compare_times (const void *a, const void *b)
{
  const float left = *(const float *) a, right = *(const float *) b;
  return (left > right) - (left < right);
}

/* Returns: the slowest rank's time in each of @n calls, sorted. */
static const float *
time_calls (const Case *c, int n)
{
  static float times[MAX_CALLS];

  for (int i = 0; i < n; i++) {
    library_barrier ();
    const double start = now ();
    library_call (c->op, c->input, c->output, c->count);
    times[i] = (float) (now () - start);
  }
  library_largest (times, n);
  qsort (times, n, sizeof *times, compare_times);
  return times;
}

static void
measure (Operator op, size_t bytes)
{
  const Case c = case_new (op, bytes);
  const double fitting = TARGET_SECONDS / time_calls (&c, WARM_UP_CALLS)[0];
  const int n = fitting < MIN_CALLS ? MIN_CALLS : fitting > MAX_CALLS ? MAX_CALLS : (int) fitting;
  const double median = time_calls (&c, n)[n / 2];

  for (size_t i = 0; i < c.n_outputs && (op != REDUCE || rank == 0); i++)
    if (c.output[i] != expected (&c, i)) {
      fprintf (stderr, "%s of %zu bytes is wrong on rank %d\n", names[op], bytes, rank);
      exit (1);
    }
  if (rank == 0)
    printf ("%s,%zu,%.4f\n", names[op], bytes, median * 1e6);
  library_free (c.input);
  library_free (c.output);
}

static void
measure_idling (void)
{
  library_barrier ();
  usleep (100000);

  const clock_t start = clock ();
  sleep (1);
  float seconds = (float) (clock () - start) / CLOCKS_PER_SEC;
  library_largest (&seconds, 1);
  if (rank == 0)
    printf ("idle,0,%.0f\n", seconds * 1e6);
}

static Operator
operator_named (const char *name)
{
  for (Operator op = 0; op < sizeof names / sizeof *names; op++)
    if (strcmp (name, names[op]) == 0)
      return op;
  fprintf (stderr, "\"%s\" is no operator\n", name);
  exit (2);
}

int
main (int argc, char **argv)
{
  if (argc != 3) {
    fprintf (stderr, "Usage: %s OPERATOR BYTES,...\n", argv[0]);
    return 2;
  }
  library_start (&rank, &n_ranks);
  if (rank == 0)
    puts ("op,bytes,time_us");
  if (strcmp (argv[1], "idle") == 0)
    measure_idling ();
  else
    for (char *sizes = argv[2]; *sizes != '\0'; sizes += *sizes != '\0')
      measure (operator_named (argv[1]), strtoull (sizes, &sizes, 10));
  fflush (stdout);
  library_stop ();
  return 0;
}
