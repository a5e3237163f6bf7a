/* Any of tutti's calls, as the library's own collectives. */
#pragma once

#include "algos/call/call.h"
#include "exec/gpu/loader.h"

/* Turns a @status that is not TUTTI_GPU_OK into an error, with the thread's last message. */
gboolean tutti_gpu_succeeded (TuttiGpuStatus status, GError **error);

/* Refuses a call that the libraries cannot make. */
gboolean tutti_gpu_check_call (const TuttiCall *call, GError **error);

/* Adds such a call to the thread's open group. A barrier needs one byte of @output. */
TuttiGpuStatus tutti_gpu_queue (TuttiNcclComm comm, const TuttiCall *call, const char *input,
                                char *output, TuttiNcclStream stream);
