/* Collectives on GPU memory through NCCL or RCCL, whichever this machine has. The library is loaded
 * on first use, so a program that links -ltutti-gpu starts on a machine with neither.
 *
 * A call that the plan covers with one of tutti's schedules runs that; any other is the library's
 * own collective. A process drives its GPUs with a thread for each, or with its calls in a group.
 * Any thread may call any function, but only one at a time may use a rank. docs/reference/gpu.md
 * has the details. */
#ifndef TUTTI_GPU_H
#define TUTTI_GPU_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
  TUTTI_GPU_OK,
  TUTTI_GPU_NO_LIBRARY,
  TUTTI_GPU_UNSUPPORTED,  /* the library lacks the function */
  TUTTI_GPU_DEVICE_ERROR, /* from CUDA or HIP, such as a missing driver or GPU */
  TUTTI_GPU_SYSTEM_ERROR,
  TUTTI_GPU_INTERNAL_ERROR,
  TUTTI_GPU_INVALID_ARGUMENT,
  TUTTI_GPU_INVALID_USAGE,
  TUTTI_GPU_REMOTE_ERROR,
  TUTTI_GPU_TIMEOUT,
} TuttiGpuStatus;

typedef enum {
  TUTTI_GPU_INT8,
  TUTTI_GPU_UINT8,
  TUTTI_GPU_INT32,
  TUTTI_GPU_UINT32,
  TUTTI_GPU_INT64,
  TUTTI_GPU_UINT64,
  TUTTI_GPU_FP16,
  TUTTI_GPU_BF16,
  TUTTI_GPU_FP32,
  TUTTI_GPU_FP64,
} TuttiGpuType;

typedef enum {
  TUTTI_GPU_SUM,
  TUTTI_GPU_PROD,
  TUTTI_GPU_MIN,
  TUTTI_GPU_MAX,
  TUTTI_GPU_AVG
} TuttiGpuOp;

/* Why this thread's last call failed. */
const char *tutti_gpu_last_error (void);

/* The probes never fail, and touch no GPU. */

/* The loaded library's path, or NULL with the reason in tutti_gpu_last_error(). */
const char *tutti_gpu_library (void);
/* Its version code, such as 22703; 0 if unknown. */
int tutti_gpu_version (void);
int tutti_gpu_has_all_reduce (void);
int tutti_gpu_has_all_gather (void);
int tutti_gpu_has_broadcast (void);

/* Communicators that are made from now on follow the plan in the file @path, or after NULL again
 * that of TUTTI_PLAN. A process reads each file only once. */
TuttiGpuStatus tutti_gpu_use_plan (const char *path);

/* Communicators for a list of this process's GPUs, whose positions in it are their ranks. */
typedef struct TuttiGpuComms TuttiGpuComms;

/* Makes them once: later and concurrent calls with the same list get the same ones, and wait up to
 * @timeout seconds for the first call. After a failure the next call tries again. Under
 * NCCL_COMM_BLOCKING=0 the first call too waits that long for the library, or for 0, ten minutes.
 */
TuttiGpuStatus tutti_gpu_comms_init (const int *devices, int n_devices, double timeout,
                                     TuttiGpuComms **comms);

/* Waits up to @timeout seconds for another thread to make them. */
TuttiGpuStatus tutti_gpu_comms_wait (const int *devices, int n_devices, double timeout,
                                     TuttiGpuComms **comms);

/* Names the communicators of several processes. One makes it, and sends its bytes to the others. */
typedef struct {
  char bytes[128];
} TuttiGpuId;

TuttiGpuStatus tutti_gpu_unique_id (TuttiGpuId *id);

typedef struct {
  TuttiGpuId id;
  int n_ranks;        /* in all processes */
  int first_rank;     /* that of devices[0]; the others follow it */
  const int *devices; /* this process's */
  int n_devices;
  double timeout; /* seconds for all to join; 0 is ten minutes */

  /* The rest may be 0. For a sub-group, these two tell which of the plan's groups it is: the ranks
   * of the whole job, and which of them devices[0] is. */
  int job_size, first_job_rank;
  int ignores_plan; /* on all ranks or none: every call is the library's, and takes no scratch */
} TuttiGpuJoin;

/* Every process calls it once. It fails on all if their plans differ, or if one cannot be read. */
TuttiGpuStatus tutti_gpu_comms_join (const TuttiGpuJoin *join, TuttiGpuComms **comms);

/* Abandons their running work, also that of a call in which another thread is blocked. Further
 * calls fail, and they must still be destroyed. */
TuttiGpuStatus tutti_gpu_comms_abort (TuttiGpuComms *comms);

/* Ends them for all threads, which must have stopped using them. With @cancel, running work is
 * abandoned. */
TuttiGpuStatus tutti_gpu_comms_destroy (TuttiGpuComms *comms, int cancel);

/* One GPU's end of the communicators, and the cudaStream_t or hipStream_t for its work. */
typedef struct {
  TuttiGpuComms *comms;
  int rank;
  void *stream;
} TuttiGpuRank;

/* Any error that has come up in work already queued. */
TuttiGpuStatus tutti_gpu_check (TuttiGpuRank rank);

/* Each of these queues work on the stream. Where every rank has a block, @count is a block's. */
TuttiGpuStatus tutti_gpu_all_reduce (TuttiGpuRank rank, const void *input, void *output,
                                     size_t count, TuttiGpuType type, TuttiGpuOp op);
TuttiGpuStatus tutti_gpu_reduce (TuttiGpuRank rank, const void *input, void *output, size_t count,
                                 TuttiGpuType type, TuttiGpuOp op, int root);
TuttiGpuStatus tutti_gpu_reduce_scatter (TuttiGpuRank rank, const void *input, void *output,
                                         size_t count, TuttiGpuType type, TuttiGpuOp op);
TuttiGpuStatus tutti_gpu_all_gather (TuttiGpuRank rank, const void *input, void *output,
                                     size_t count, TuttiGpuType type);
TuttiGpuStatus tutti_gpu_all_to_all (TuttiGpuRank rank, const void *input, void *output,
                                     size_t count, TuttiGpuType type);
TuttiGpuStatus tutti_gpu_broadcast (TuttiGpuRank rank, const void *input, void *output,
                                    size_t count, TuttiGpuType type, int root);
TuttiGpuStatus tutti_gpu_gather (TuttiGpuRank rank, const void *input, void *output, size_t count,
                                 TuttiGpuType type, int root);
TuttiGpuStatus tutti_gpu_scatter (TuttiGpuRank rank, const void *input, void *output, size_t count,
                                  TuttiGpuType type, int root);
TuttiGpuStatus tutti_gpu_send (TuttiGpuRank rank, const void *input, size_t count,
                               TuttiGpuType type, int peer);
TuttiGpuStatus tutti_gpu_recv (TuttiGpuRank rank, void *output, size_t count, TuttiGpuType type,
                               int peer);

/* These two take a count and an offset for each rank, in elements. */
TuttiGpuStatus tutti_gpu_all_gather_v (TuttiGpuRank rank, const void *input, void *output,
                                       const size_t *counts, const size_t *offsets,
                                       TuttiGpuType type);
TuttiGpuStatus tutti_gpu_all_to_all_v (TuttiGpuRank rank, const void *input,
                                       const size_t *input_counts, const size_t *input_offsets,
                                       void *output, const size_t *output_counts,
                                       const size_t *output_offsets, TuttiGpuType type);

/* A thread's calls between these two start together, at the outermost end. */
TuttiGpuStatus tutti_gpu_group_start (void);
TuttiGpuStatus tutti_gpu_group_end (void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
