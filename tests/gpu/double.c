/* A stand-in for NCCL or RCCL and its run-time library, which really computes, on host memory.
 * Every collective is sends and receives through mailboxes, so it needs a thread a rank. It writes
 * NCCL's numbers out by itself, so that it checks the loader's. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef AMD
#define RUNTIME(name) hip##name
#else
#define RUNTIME(name) cuda##name
#endif

enum { N_DEVICES = 8, MAX_GROUPED = 64, PATIENCE_SECONDS = 20 };
enum { SUCCESS, DEVICE_ERROR, SYSTEM_ERROR, INVALID_ARGUMENT = 4, INVALID_USAGE, IN_PROGRESS = 7 };
enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, FP16, FP32, FP64, BF16 };
enum { SUM, PROD, MAX, MIN, AVG };

static const size_t sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2 };

typedef struct Message {
  struct Message *next;
  size_t bytes;
  char data[];
} Message;

typedef struct {
  atomic_int n_ranks_left;
  int n_ranks;
  Message *boxes[N_DEVICES][N_DEVICES];
} World;

typedef struct {
  World *world;
  int rank;
  int n_polls_left; /* until its last call has ended */
} Comm;

typedef struct {
  Comm *comm;
  void *target;
  size_t bytes;
  int peer;
} Receive;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static _Thread_local Receive deferred[MAX_GROUPED];
static _Thread_local int n_deferred, group_depth;

atomic_int double_n_inits;

/* As under NCCL_COMM_BLOCKING=0. DOUBLE_POLLS says how often a call is found to be in progress. */
static int
linger (Comm *comm, int result)
{
  if (result != SUCCESS || getenv ("DOUBLE_POLLS") == NULL)
    return result;
  comm->n_polls_left = (int) strtol (getenv ("DOUBLE_POLLS"), NULL, 10);
  return IN_PROGRESS;
}

static int
post (Comm *comm, int to, const void *data, size_t bytes)
{
  if (comm->n_polls_left > 0)
    abort ();

  Message *message = calloc (1, sizeof *message + bytes),
          **end = &comm->world->boxes[comm->rank][to];

  message->bytes = bytes;
  memcpy (message->data, data, bytes);
  pthread_mutex_lock (&mutex);
  while (*end != NULL)
    end = &(*end)->next;
  *end = message;
  pthread_cond_broadcast (&posted);
  pthread_mutex_unlock (&mutex);
  return SUCCESS;
}

static int
collect (Comm *comm, int from, void *target, size_t bytes)
{
  const struct timespec deadline = { time (NULL) + PATIENCE_SECONDS, 0 };
  Message **box = &comm->world->boxes[from][comm->rank];

  pthread_mutex_lock (&mutex);
  while (*box == NULL && pthread_cond_timedwait (&posted, &mutex, &deadline) == 0)
    continue;
  Message *message = *box;
  if (message != NULL)
    *box = message->next;
  pthread_mutex_unlock (&mutex);

  const int result = message == NULL           ? SYSTEM_ERROR
                     : message->bytes != bytes ? INVALID_USAGE
                                               : SUCCESS;
  if (result == SUCCESS)
    memcpy (target, message->data, bytes);
  free (message);
  return result;
}

#define FOLD(Type, Wrapping)                                                                       \
  for (size_t i = 0; i < count; i++) {                                                             \
    const Type a = ((Type *) sum)[i], b = ((const Type *) more)[i];                                \
    ((Type *) sum)[i] = op == MAX    ? (a < b ? b : a)                                             \
                        : op == MIN  ? (b < a ? b : a)                                             \
                        : op == PROD ? (Type) ((Wrapping) a * (Wrapping) b)                        \
                                     : (Type) ((Wrapping) a + (Wrapping) b);                       \
    ((Type *) sum)[i] /= (Type) divisor;                                                           \
  }                                                                                                \
  break

/* bf16 is the upper half of fp32; the tests' values need no rounding. */
static void fold_bf16 (uint16_t *sum, const uint16_t *more, size_t count, int op, int divisor);

static void
fold (void *sum, const void *more, size_t count, int type, int op, int divisor)
{
  switch (type) {
  case INT8:
    FOLD (int8_t, unsigned);
  case UINT8:
    FOLD (uint8_t, unsigned);
  case INT32:
    FOLD (int32_t, uint32_t);
  case UINT32:
    FOLD (uint32_t, uint32_t);
  case INT64:
    FOLD (int64_t, uint64_t);
  case UINT64:
    FOLD (uint64_t, uint64_t);
  case FP16:
    FOLD (_Float16, float);
  case FP32:
    FOLD (float, float);
  case FP64:
    FOLD (double, double);
  default:
    fold_bf16 (sum, more, count, op, divisor);
  }
}

static void
fold_bf16 (uint16_t *sum, const uint16_t *more, size_t count, int op, int divisor)
{
  for (size_t i = 0; i < count; i++) {
    union {
      uint32_t bits;
      float value;
    } a = { (uint32_t) sum[i] << 16 }, b = { (uint32_t) more[i] << 16 };
    fold (&a.value, &b.value, 1, FP32, op, divisor);
    sum[i] = a.bits >> 16;
  }
}

static int
collect_sum (Comm *comm, void *output, size_t count, int type, int op)
{
  const int n = comm->world->n_ranks;
  void *more = malloc (count * sizes[type] + 1);
  int result = collect (comm, 0, output, count * sizes[type]);

  for (int from = 1; from < n && result == SUCCESS; from++)
    if ((result = collect (comm, from, more, count * sizes[type])) == SUCCESS)
      fold (output, more, count, type, op, op == AVG && from == n - 1 ? n : 1);
  free (more);
  return result;
}

static void
post_to_all (Comm *comm, const void *input, size_t bytes, size_t stride)
{
  for (int to = 0; to < comm->world->n_ranks; to++)
    post (comm, to, (const char *) input + to * stride, bytes);
}

int
ncclGetVersion (int *version)
{
  *version = 22105;
  return SUCCESS;
}

const char *
ncclGetErrorString (int result)
{
  return result == INVALID_USAGE ? "invalid usage" : "some error";
}

int
ncclCommInitAll (Comm **comms, int n, const int *devices)
{
  for (int i = 0; i < n; i++)
    if (devices[i] >= N_DEVICES)
      return DEVICE_ERROR;

  int result = SUCCESS;
  World *world = calloc (1, sizeof *world);
  world->n_ranks_left = world->n_ranks = n;
  double_n_inits++;
  usleep (50000); /* so that other threads arrive meanwhile */
  for (int rank = 0; rank < n; rank++) {
    comms[rank] = malloc (sizeof (Comm));
    *comms[rank] = (Comm){ world, rank, 0 };
    result = linger (comms[rank], SUCCESS);
  }
  return result;
}

int
ncclCommDestroy (Comm *comm)
{
  if (--comm->world->n_ranks_left == 0)
    free (comm->world);
  free (comm);
  return SUCCESS;
}

int
ncclCommAbort (Comm *comm)
{
  return ncclCommDestroy (comm);
}

int
ncclCommGetAsyncError (Comm *comm, int *result)
{
  *result = comm == NULL ? INVALID_ARGUMENT : comm->n_polls_left > 0 ? IN_PROGRESS : SUCCESS;
  if (*result == IN_PROGRESS)
    comm->n_polls_left--;
  return SUCCESS;
}

int
ncclGroupStart (void)
{
  group_depth++;
  return SUCCESS;
}

int
ncclGroupEnd (void)
{
  int result = SUCCESS;

  if (group_depth == 0)
    return INVALID_USAGE;
  if (--group_depth > 0)
    return SUCCESS;
  for (int i = 0; i < n_deferred && result == SUCCESS; i++)
    result = collect (deferred[i].comm, deferred[i].peer, deferred[i].target, deferred[i].bytes);
  if (n_deferred > 0)
    result = linger (deferred[0].comm, result);
  n_deferred = 0;
  return result;
}

int
ncclSend (const void *input, size_t count, int type, int peer, Comm *comm, void *stream)
{
  return post (comm, peer, input, count * sizes[type]);
}

int
ncclRecv (void *output, size_t count, int type, int peer, Comm *comm, void *stream)
{
  ncclGroupStart ();
  deferred[n_deferred++] = (Receive){ comm, output, count * sizes[type], peer };
  return ncclGroupEnd ();
}

int
ncclAllReduce (const void *input, void *output, size_t count, int type, int op, Comm *comm,
               void *stream)
{
  post_to_all (comm, input, count * sizes[type], 0);
#ifdef WRONG_SUMS
  op = MAX;
#endif
  return linger (comm, collect_sum (comm, output, count, type, op));
}

int
ncclReduce (const void *input, void *output, size_t count, int type, int op, int root, Comm *comm,
            void *stream)
{
  post (comm, root, input, count * sizes[type]);
  return comm->rank == root ? collect_sum (comm, output, count, type, op) : SUCCESS;
}

int
ncclReduceScatter (const void *input, void *output, size_t count, int type, int op, Comm *comm,
                   void *stream)
{
  post_to_all (comm, input, count * sizes[type], count * sizes[type]);
  return collect_sum (comm, output, count, type, op);
}

#ifndef WITHOUT_ALL_GATHER
int
ncclAllGather (const void *input, void *output, size_t count, int type, Comm *comm, void *stream)
{
  int result = SUCCESS;

  post_to_all (comm, input, count * sizes[type], 0);
  for (int from = 0; from < comm->world->n_ranks && result == SUCCESS; from++)
    result =
        collect (comm, from, (char *) output + from * count * sizes[type], count * sizes[type]);
  return result;
}
#endif

int
ncclBroadcast (const void *input, void *output, size_t count, int type, int root, Comm *comm,
               void *stream)
{
  if (comm->rank == root)
    post_to_all (comm, input, count * sizes[type], 0);
  return collect (comm, root, output, count * sizes[type]);
}

const char *
RUNTIME (GetErrorString) (int code)
{
  return "out of memory";
}

int
RUNTIME (GetDeviceCount) (int *count)
{
  *count = N_DEVICES;
  return 0;
}

int
RUNTIME (SetDevice) (int device)
{
  return 0;
}

int
RUNTIME (DeviceSynchronize) (void)
{
  return 0;
}

int
RUNTIME (Malloc) (void **memory, size_t bytes)
{
  return (*memory = malloc (bytes)) == NULL;
}

int
RUNTIME (Free) (void *memory)
{
  free (memory);
  return 0;
}

int
RUNTIME (Memcpy) (void *target, const void *source, size_t bytes, int direction)
{
  memcpy (target, source, bytes);
  return 0;
}

int
RUNTIME (StreamCreate) (void **stream)
{
  return RUNTIME (Malloc) (stream, 1);
}

int
RUNTIME (StreamQuery) (void *stream)
{
  return 0;
}

int
RUNTIME (StreamDestroy) (void *stream)
{
  return RUNTIME (Free) (stream);
}
