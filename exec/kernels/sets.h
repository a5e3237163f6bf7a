/* One set of kernels for each instruction set. Positions and lengths here are in bytes. */
#pragma once

#include "base/core/types.h"

#include <stdbool.h>

/* The vector kernels take only multiples of a cache line; the portable ones do the rest. */
#define TUTTI_LINE_BYTES 64

typedef struct {
  TuttiRedop redop;
  void *target;
  const void *const *sources;
  int n_sources;  /* at least 2 */
  bool streaming; /* write past the cache; then a vector kernel's start is at a cache line */
} TuttiReduction;

/* The @target is the start of a cache line. */
typedef void (*TuttiCopyKernel) (void *target, const void *source, size_t bytes);

typedef struct {
  const char *name;
  void (*reduce[TUTTI_N_DTYPES]) (const TuttiReduction *job, size_t start, size_t end);
  /* NULL where the portable one serves. */
  void (*divide[TUTTI_N_DTYPES]) (void *target, const void *source, size_t bytes, int divisor);
  /* Into the cache, and past it. NULL where memcpy() serves. */
  TuttiCopyKernel copy, stream;
} TuttiKernelSet;

extern const TuttiKernelSet tutti_portable_kernels, tutti_avx2_kernels, tutti_avx512_kernels,
    tutti_neon_kernels;

/* Returns: the sets that this processor can run, the fastest last, ending with NULL. */
const TuttiKernelSet *const *tutti_kernel_sets (void);

/* For tests and benchmarks, while no kernel runs. */
void tutti_kernels_use (const TuttiKernelSet *set);
