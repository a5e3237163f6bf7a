/* The few calls of CUDA's or HIP's run-time library that it takes to give a GPU buffers and a
 * stream. They return 0 for success. */
#pragma once

#include <glib.h>

enum { TUTTI_GPU_TO_DEVICE = 1, TUTTI_GPU_TO_HOST = 2, TUTTI_GPU_NOT_READY = 600 };

typedef struct {
  const char *(*GetErrorString) (int code);
  int (*GetDeviceCount) (int *count);
  int (*SetDevice) (int device);
  int (*DeviceSynchronize) (void);
  int (*Malloc) (void **memory, size_t bytes);
  int (*Free) (void *memory);
  int (*Memcpy) (void *target, const void *source, size_t bytes, int direction);
  int (*StreamCreate) (void **stream);
  int (*StreamQuery) (void *stream);
  int (*StreamDestroy) (void *stream);
} TuttiGpuRuntime;

/* Loads the one that goes with the collective library, and counts the GPUs: at least one. */
gboolean tutti_gpu_runtime_load (TuttiGpuRuntime *runtime, int *n_devices, GError **error);

/* Turns the @code of a failed attempt to do @what into an error. */
gboolean tutti_gpu_runtime_check (const TuttiGpuRuntime *runtime, int code, const char *what,
                                  GError **error);
