/* The ranks of a communicator meet in shared memory, be they threads or processes. */
#pragma once

#include "tests/gpu/double/gpu.h"

#include <stdatomic.h>

enum {
  SUCCESS,
  DEVICE_ERROR,
  SYSTEM_ERROR,
  INVALID_ARGUMENT = 4,
  INVALID_USAGE,
  REMOTE_ERROR,
  IN_PROGRESS
};
enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, FP16, FP32, FP64, BF16, N_TYPES };
enum { SUM, PROD, MAX, MIN, AVG, N_OPS };
enum { FP8 = N_TYPES, OWN_SUM = N_OPS }; /* which queue_request() makes bytes, and a sum */
enum { MAX_RANKS = 64, CHUNK_BYTES = 64 << 10 };

static inline size_t
type_size (int type)
{
  return (size_t[]){ 1, 1, 4, 4, 8, 8, 2, 4, 8, 2 }[type];
}

/* One direction between two ranks. Bytes enter it only while their receive waits. */
typedef struct {
  atomic_bool is_connected[2]; /* by the receiver, and by the sender */
  atomic_bool is_posted;
  atomic_size_t n_filled; /* plus 1 */
  uint64_t bytes, signature;
  char chunk[CHUNK_BYTES];
} Channel;

typedef struct {
  atomic_int n_ranks, n_joined, failure;
  struct {
    atomic_bool has_joined, has_left;
    atomic_int n_splits;
    int colors[2], keys[2]; /* of its last two splits */
  } ranks[MAX_RANKS];
  Channel channels[]; /* for sends and receives, and then for collectives */
} World;

typedef struct Batch Batch;

/* It is never freed, so that a use after its end is an error. */
typedef struct {
  World *world; /* NULL after its end */
  char name[128];
  int rank, n_ranks, device;
  gboolean is_blocking, is_aborted;
  gboolean has_own_sum; /* from ncclRedOpCreatePreMulSum() */
  int failure;
  Batch *batch; /* that is in progress */
  void *tuner;  /* the context of the tuner plug-in */
  Node *last;   /* its groups run in order, on whatever streams */
} Comm;

typedef enum {
  SEND,
  RECV,
  ALL_REDUCE,
  REDUCE,
  REDUCE_SCATTER,
  ALL_GATHER,
  BROADCAST,
  JOIN,
  SPLIT
} Kind;

typedef struct {
  Kind kind;
  Comm *comm;
  const char *input;
  char *output;
  size_t count;
  int type, op, peer; /* or root */
  void *stream;
  Comm **child, *made; /* of a split: where the result goes, and the result */
  gboolean child_blocks;
} Request;

/* Sets the thread's last error. Returns: @result. */
int nccl_fail (int result, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* groups.c */

/* Adds to the thread's group, or makes a group of its own. */
int submit (Request request);
int refuse_in_group (int result);
int check_comm (const Comm *comm);
void cancel_batch (Comm *comm);

/* communicators.c */

/* Returns: IN_PROGRESS while a join or a split waits for other ranks. */
int advance_setup (Request *request);

/* transfers.c */

/* Returns: whether the peers of @request have asked for their ends of its channels too. */
gboolean connect_request (const Request *request);

/* The step of a node, whose @data are the requests of one communicator and then a zeroed one. */
Outcome run_requests (const void *data, void **state);

/* delays.c */

int start_tuner (Comm *comm);
void end_tuner (Comm *comm);

/* Returns: microseconds. */
gint64 delay_of (const Request *request);

/* arithmetic.c */

void reduce_inputs (void *output, const char *inputs, int n_ranks, size_t count, int type, int op);
