/* What timer.c needs of a library of collectives. A failure ends the program. */
#pragma once

#include <stddef.h>

typedef enum { ALLREDUCE, REDUCE, ALLGATHER, REDUCESCATTER, BROADCAST, ALLTOALL } Operator;

void library_start (int *rank, int *n_ranks);
void library_stop (void);
float *library_alloc (size_t count);
void library_free (float *memory);
void library_barrier (void);

/* Sums floats, with rank 0 as the root. @count is that of the vector or of one rank's block.
 * A broadcast uses @output alone. */
void library_call (Operator op, float *input, float *output, size_t count);

/* Leaves on all ranks the largest of each of their @values. */
void library_largest (float *values, size_t count);
