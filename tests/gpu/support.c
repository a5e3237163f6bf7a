#include "tests/gpu/support.h"

#include "base/core/arith.h"

#include <dlfcn.h>
#include <string.h>

static TuttiGpuRuntime runtime;
static int n_devices;

const TuttiGpuRuntime *
gpu_use (int index)
{
  static gsize is_loaded;
  GError *error = NULL;

  if (g_once_init_enter (&is_loaded)) {
    tutti_gpu_runtime_load (&runtime, &n_devices, &error);
    g_assert_no_error (error);
    g_once_init_leave (&is_loaded, TRUE);
  }
  gpu_ok (runtime.SetDevice (index % n_devices));
  return &runtime;
}

void *
gpu_function (const char *name)
{
  g_autofree char *whole = g_strconcat (tutti_nccl ()->is_rccl ? "hip" : "cuda", name, NULL);
  Dl_info library;

  g_assert_true (dladdr ((void *) runtime.Malloc, &library));
  void *function = dlsym (dlopen (library.dli_fname, RTLD_NOW), whole);
  g_assert_nonnull (function);
  return function;
}

void *
gpu_allocate (size_t bytes)
{
  void *memory;

  gpu_ok (runtime.Malloc (&memory, bytes));
  return memory;
}

void
gpu_free (void *memory)
{
  gpu_ok (runtime.Free (memory));
}

void *
gpu_stream_new (void)
{
  void *stream;

  gpu_ok (GPU_CALL (StreamCreateWithFlags, (void **, unsigned), &stream, 1));
  return stream;
}

void
gpu_upload (void *target, const void *source, size_t bytes)
{
  gpu_ok (runtime.DeviceSynchronize ());
  gpu_ok (runtime.Memcpy (target, source, bytes, TUTTI_GPU_TO_DEVICE));
  gpu_ok (runtime.DeviceSynchronize ());
}

void
gpu_download (void *target, const void *source, size_t bytes)
{
  gpu_ok (runtime.DeviceSynchronize ());
  gpu_ok (runtime.Memcpy (target, source, bytes, TUTTI_GPU_TO_HOST));
}

/* In the mode that forbids this thread all that is unsafe, and leaves the other ranks alone. */
void
gpu_begin_capture (void *stream)
{
  gpu_ok (GPU_CALL (StreamBeginCapture, (void *, int), stream, 1));
}

void *
gpu_end_capture (void *stream)
{
  void *graph, *executable;

  gpu_ok (GPU_CALL (StreamEndCapture, (void *, void **), stream, &graph));
  gpu_ok (GPU_CALL (GraphInstantiateWithFlags, (void **, void *, unsigned long long), &executable,
                    graph, 0));
  gpu_ok (GPU_CALL (GraphDestroy, (void *), graph));
  return executable;
}

void
fill_randomly (void *elements, size_t count, TuttiDtype dtype, uint64_t seed)
{
  static const int exponent_bits[TUTTI_N_DTYPES] = {
    [TUTTI_FP32] = 8, [TUTTI_FP16] = 5, [TUTTI_BF16] = 8, [TUTTI_FP64] = 11
  };
  const size_t size = tutti_dtype_size (dtype);
  const int width = exponent_bits[dtype], shift = 8 * (int) size - 1 - width;
  const uint64_t top = (1U << width) - 1;

  for (size_t i = 0; i < count; i++) {
    uint64_t bits = tutti_mix (tutti_mix (seed, i), 0);
    const uint64_t kind = tutti_mix (bits, 1) % 128;
    const uint64_t exponent = kind < 2    ? top
                              : kind < 12 ? 0
                              : kind < 14 ? top - 1
                                          : top / 2 - 2 + kind % 5;
    const gboolean is_whole = kind == 1 || (kind >= 6 && kind < 12);

    if (width > 0)
      bits = (bits & (is_whole ? 1ULL << (shift + width) : ~(top << shift))) | exponent << shift;
    memcpy ((char *) elements + i * size, &bits, size);
  }
}
