/* CUDA's driver, or HIP. A program may have CUDA's run-time library linked in, or none, but the
 * driver is there wherever a GPU is. */
#pragma once

#include "exec/gpu/driver-abi.h"

#include <glib.h>

typedef struct {
  gboolean is_hip;
#define TUTTI_DRIVER_MEMBER(ours, cuda, hip, parameters) int (*ours) parameters; /* NOLINT */
  TUTTI_DRIVER_FUNCTIONS (TUTTI_DRIVER_MEMBER)
  TUTTI_NEWER_DRIVER_FUNCTIONS (TUTTI_DRIVER_MEMBER)
  TUTTI_CUDA_ONLY_FUNCTIONS (TUTTI_DRIVER_MEMBER)
  const char *(*hipGetErrorString) (int code);
  int (*hipGetDevice) (int *device);
  int (*hipSetDevice) (int device);
} TuttiDriver;

/* Returns: the one that goes with the collective library. */
const TuttiDriver *tutti_driver (GError **error);

/* Turns the @code of a failed attempt to do @what into an error. */
gboolean tutti_driver_check (int code, const char *what, GError **error);

/* One GPU, as the collective library uses it. */
typedef struct {
  const TuttiDriver *driver; /* NULL until it is open */
  int device, previous;
  TuttiCuContext context;
} TuttiGpuContext;

gboolean tutti_gpu_context_open (TuttiGpuContext *context, int ordinal, GError **error);
void tutti_gpu_context_close (TuttiGpuContext *context);

/* Between these two the GPU is the thread's current one. They do not nest. */
gboolean tutti_gpu_context_enter (TuttiGpuContext *context, GError **error);
void tutti_gpu_context_leave (TuttiGpuContext *context);
