/* A stand-in for NCCL or RCCL with the run-time library, the driver and the compiler, for a machine
 * with eight GPUs. It writes their numbers out by itself, so that it checks tutti's.
 *
 * Queued work is a graph of nodes. One thread plays the GPUs: it starts late, and of the nodes that
 * may run it takes the newest, so work that is not ordered happens in the wrong order.
 *
 * DOUBLE_TIMEOUT is the longest wait in seconds (20). DOUBLE_POLLS makes communicators
 * non-blocking, as NCCL_COMM_BLOCKING=0 does, and says how often a call is found to be in progress
 * (2). DOUBLE_COUNTS prints at exit what the process has asked for. delays.c has
 * DOUBLE_DELAYS. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define EXPORT __attribute__ ((visibility ("default")))

#ifdef AMD
#define RUNTIME(name) hip##name
#define EITHER(cuda, hip) hip
#define DRIVER_ALIAS(name, runtime)
#else
#define RUNTIME(name) cuda##name
#define EITHER(cuda, hip) cuda
#define DRIVER_ALIAS(name, runtime)                                                                \
  EXPORT __typeof__ (runtime) (name) __attribute__ ((alias (#runtime)));
#endif

enum { N_DEVICES = 8 };

enum {
  CUDA_INVALID_VALUE = 1,
  CUDA_NO_MEMORY,
  CUDA_INVALID_DEVICE = 101,
  CUDA_INVALID_IMAGE = 200,
  CUDA_INVALID_CONTEXT,
  CUDA_INVALID_HANDLE = 400,
  CUDA_ILLEGAL_STATE,
  CUDA_NOT_FOUND = 500,
  CUDA_NOT_READY = 600,
  CUDA_ILLEGAL_ADDRESS = 700,
  CUDA_TIMEOUT = 702,
  CUDA_CAPTURE_UNSUPPORTED = 900,
  CUDA_CAPTURE_INVALIDATED,
  CUDA_CAPTURE_MERGE,
  CUDA_CAPTURE_UNMATCHED,
  CUDA_CAPTURE_UNJOINED,
  CUDA_CAPTURE_ISOLATION,
  CUDA_CAPTURE_IMPLICIT,
  CUDA_CAPTURED_EVENT,
};

/* One lock guards everything. Each exported function takes it, and waits let go of it. */
extern GMutex double_lock;
#define LOCK g_autoptr (GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new (&double_lock)

extern _Thread_local int current_device;

/* scheduler.c */

typedef struct Node Node;
typedef enum { STALLED, MOVED, DONE } Outcome;

typedef struct {
  Outcome (*step) (const void *data, void **state); /* NULL only gathers dependencies */
  GBytes *data;
  Node **order; /* if set, it runs after the node that is there, and takes its place */
} Action;

/* Returns: (transfer full): a node that runs after the @n_needs @needs, of which any may be NULL.
 */
Node *node_new (int device, Action action, Node *const *needs, int n_needs);
void node_set (Node **place, Node *node);
gboolean node_is_done (const Node *node);
int node_wait (Node *node);
int node_query (Node *node);
int device_wait (int device);

gint64 deadline_from_now (void);

/* Lets the GPUs and the other threads work for a moment. */
void pause_briefly (void);

/* streams.c */

/* Returns: the device of a stream, or -1. NULL is the default stream of @device. */
int stream_device (void *stream, int device);

/* Queues or captures @action, which all of @streams wait for, and which waits for all of them.
 * Takes its data. */
int streams_add (void *const *streams, int n_streams, int device, Action action);
int stream_wait (void *stream);

/* For a call that may wait for the GPU: fails, with the captures, where CUDA forbids it. */
int check_no_capture (void);

/* memory.c */

/* Returns: where the @bytes at @address really are, or NULL unless @device may use them all. */
char *device_bytes (const void *address, size_t bytes, int device);
