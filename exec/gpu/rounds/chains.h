/* Turns local operations that must be done in order into chains that can be done all at once. */
#pragma once

#include "algos/schedule/schedule.h"
#include "exec/gpu/rounds/table.h"

/* Of the buffer that holds unrounded sums between launches. */
#define TUTTI_SPILL_BYTES (1 << 20)

/* Gets the words of one launch, which must end before the next starts. */
typedef void (*TuttiTableFunc) (const TuttiKernelWord *words, int n_words, uint64_t n_tiles,
                                void *data);

/* Writes the tables that do @ops, on elements of @size bytes. */
void tutti_chains_write (const TuttiOp *ops, uint32_t n_ops, size_t size, TuttiTableFunc emit,
                         void *data);
