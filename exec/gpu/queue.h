/* Any of tutti's calls, as the collectives of tutti/gpu.h. */
#pragma once

#include "algos/call/call.h"

#include <tutti/gpu.h>

/* A barrier needs one byte of @output. */
TuttiGpuStatus tutti_gpu_queue (TuttiGpuRank rank, const TuttiCall *call, const void *input,
                                void *output);

/* Refuses a call that the libraries cannot make. */
gboolean tutti_gpu_check_call (const TuttiCall *call, GError **error);
