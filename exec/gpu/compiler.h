/* Compiles the kernels with NVRTC or hipRTC, once a process for each kind of GPU. */
#pragma once

#include "exec/gpu/driver.h"

/* Returns: code for the driver to load on the GPU of @context, which is the current one. It lives
 * as long as the process. */
const void *tutti_kernel_code (const TuttiGpuContext *context, GError **error);

/* The same with no GPU. @architecture is 90 for sm_90, and @cuda_major is the newest release of
 * CUDA whose code the driver can load. */
GBytes *tutti_kernel_compile_for_cuda (int architecture, int cuda_major, GError **error);
