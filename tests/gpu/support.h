/* For tests that run on the double and on a real GPU alike. Every failure aborts. */
#pragma once

#include "base/core/types.h"
#include "exec/gpu/loader.h"
#include "exec/gpu/runtime.h"

#include <stdint.h>

#define gpu_ok(code) g_assert_cmpint (code, ==, 0)

/* Calls a function of the run-time library that tutti itself does not use. */
#define GPU_CALL(name, types, ...) ((int (*) types) gpu_function (#name)) (__VA_ARGS__)
void *gpu_function (const char *name);

/* Makes the GPU @index current, counted round the machine's. */
const TuttiGpuRuntime *gpu_use (int index);

void *gpu_allocate (size_t bytes);
void gpu_free (void *memory);
void *gpu_stream_new (void);

/* Both wait for the current GPU, before and after. */
void gpu_upload (void *target, const void *source, size_t bytes);
void gpu_download (void *target, const void *source, size_t bytes);

void gpu_begin_capture (void *stream);

/* Returns: an executable graph. */
void *gpu_end_capture (void *stream);

/* Values whose sums and products round, or wrap. Among the floating-point ones are a few NaNs with
 * payloads, infinities, zeros of both signs, subnormals and huge ones. */
void fill_randomly (void *elements, size_t count, TuttiDtype dtype, uint64_t seed);
