/* Finds NCCL or RCCL, once, and turns its results into statuses. */
#pragma once

#include "exec/gpu/nccl-abi.h"

#include <glib.h>
#include <tutti/gpu.h>

/* A function that the library lacks is NULL, and all are if there is no library. */
typedef struct {
  void *handle;
  char *path, *why_not;
  gboolean is_rccl;
#define TUTTI_NCCL_MEMBER(result, name, parameters) result (*name) parameters; /* NOLINT */
  TUTTI_NCCL_FUNCTIONS (TUTTI_NCCL_MEMBER)
#undef TUTTI_NCCL_MEMBER
} TuttiNccl;

const TuttiNccl *tutti_nccl (void);

/* Makes tutti_nccl() take its functions from @handle, which is dlopen()'s or RTLD_NEXT, and search
 * for no library. Call it before the first tutti_nccl(). */
void tutti_nccl_use (void *handle);

/* Opens the first of @names that loads: by itself, near the collective library, in the folders of
 * CUDA, or @for_rccl of ROCm, or in NVIDIA's Python packages. If the environment's @override names
 * a file, it tries only that. Appends the reasons for failing to @tried. */
void *tutti_gpu_open (const char *override, const char *const *names, gboolean for_rccl,
                      GString *tried);

/* Each of these sets the thread's last error unless it gives TUTTI_GPU_OK. */
TuttiGpuStatus tutti_gpu_fail (TuttiGpuStatus status, const char *format, ...) G_GNUC_PRINTF (2, 3);
TuttiGpuStatus tutti_nccl_lacks (const char *function);
TuttiGpuStatus tutti_nccl_status (const char *function, TuttiNcclResult result);

#define TUTTI_NCCL_CALL(function, ...)                                                             \
  (tutti_nccl ()->function != NULL                                                                 \
       ? tutti_nccl_status (#function, tutti_nccl ()->function (__VA_ARGS__))                      \
       : tutti_nccl_lacks (#function))

/* Where no caller gives a timeout. The first call of a kind sets up connections, which is slow. */
#define TUTTI_NCCL_PATIENCE 600.0

/* tutti_nccl_status() for a call on @comms. Under NCCL_COMM_BLOCKING=0 a call returns while it is
 * in progress, and must be followed by no other; this waits up to @timeout seconds for its end. */
TuttiGpuStatus tutti_nccl_finish (const char *function, TuttiNcclResult result,
                                  const TuttiNcclComm *comms, int n_comms, double timeout);

/* The same, but it gives up before the next poll once @is_abandoned says so of @data. */
TuttiGpuStatus tutti_nccl_finish_unless (const char *function, TuttiNcclResult result,
                                         const TuttiNcclComm *comms, int n_comms, double timeout,
                                         gboolean (*is_abandoned) (const void *data),
                                         const void *data);
