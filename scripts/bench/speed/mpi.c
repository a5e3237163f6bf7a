/* MPI for timer.c. Its default error handler ends the job. */
#include "library.h"

#include <mpi.h>
#include <stdlib.h>

#define PAGE 4096

static int size, *counts;

void
library_start (int *rank, int *n_ranks)
{
  MPI_Init (NULL, NULL);
  MPI_Comm_rank (MPI_COMM_WORLD, rank);
  MPI_Comm_size (MPI_COMM_WORLD, &size);
  *n_ranks = size;
  if ((counts = calloc (size, sizeof *counts)) == NULL)
    MPI_Abort (MPI_COMM_WORLD, 1);
}

void
library_stop (void)
{
  free (counts);
  MPI_Finalize ();
}

float *
library_alloc (size_t count)
{
  float *memory = aligned_alloc (PAGE, (count * sizeof *memory / PAGE + 1) * PAGE);

  if (memory == NULL)
    MPI_Abort (MPI_COMM_WORLD, 1);
  return memory;
}

void
library_free (float *memory)
{
  free (memory);
}

void
library_barrier (void)
{
  MPI_Barrier (MPI_COMM_WORLD);
}

/* For large messages this is faster than MPI_Reduce_scatter_block(). */
static void
reduce_scatter (const float *input, float *output, int count)
{
  for (int i = 0; i < size; i++)
    counts[i] = count;
  MPI_Reduce_scatter (input, output, counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void
library_call (Operator op, float *input, float *output, size_t count)
{
  const int n = (int) count;

  if (op == ALLREDUCE)
    MPI_Allreduce (input, output, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  else if (op == REDUCE)
    MPI_Reduce (input, output, n, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
  else if (op == ALLGATHER)
    MPI_Allgather (input, n, MPI_FLOAT, output, n, MPI_FLOAT, MPI_COMM_WORLD);
  else if (op == REDUCESCATTER)
    reduce_scatter (input, output, n);
  else if (op == BROADCAST)
    MPI_Bcast (output, n, MPI_FLOAT, 0, MPI_COMM_WORLD);
  else
    MPI_Alltoall (input, n, MPI_FLOAT, output, n, MPI_FLOAT, MPI_COMM_WORLD);
}

void
library_largest (float *values, size_t count)
{
  MPI_Allreduce (MPI_IN_PLACE, values, (int) count, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
}
