/* What examples/gpus.c takes from CUDA, for building it against the double. */
#pragma once

#include <stddef.h>

typedef void *cudaStream_t;
enum { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };

int cudaGetDeviceCount (int *count);
int cudaSetDevice (int device);
int cudaMalloc (void **memory, size_t bytes);
int cudaFree (void *memory);
int cudaMemcpy (void *target, const void *source, size_t bytes, int direction);
int cudaStreamCreate (cudaStream_t *stream);
int cudaStreamSynchronize (cudaStream_t stream);
int cudaStreamDestroy (cudaStream_t stream);
