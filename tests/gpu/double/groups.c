/* A group on the host. It reaches its streams only once its peers have connected. On a non-blocking
 * communicator that happens in a later poll, and never before. */
#include "tests/gpu/double/nccl.h"

#include <stdlib.h>

struct Batch {
  GArray *requests;
  int n_polls_left;
  gint64 deadline;
};

static _Thread_local GArray *grouped;
static _Thread_local int depth, group_result;
static _Thread_local char last_error[256];

int
nccl_fail (int result, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_vsnprintf (last_error, sizeof last_error, format, arguments);
  va_end (arguments);
  return result;
}

EXPORT const char *
ncclGetLastError (Comm *comm)
{
  return last_error;
}

static Request *
request_of (const GArray *requests, guint index)
{
  return &g_array_index (requests, Request, index);
}

/* One node does all that the communicator of the request @first has in the group. */
static int
launch (const GArray *requests, guint first)
{
  Comm *comm = request_of (requests, first)->comm;
  g_autoptr (GPtrArray) streams = g_ptr_array_new ();
  g_autoptr (GArray) own = g_array_new (TRUE, FALSE, sizeof (Request));

  for (guint i = 0; i < requests->len; i++) {
    const Request *request = request_of (requests, i);
    if (request->comm != comm || request->kind >= JOIN)
      continue;
    if (i < first)
      return SUCCESS;
    g_array_append_vals (own, request, 1);
    if (!g_ptr_array_find (streams, request->stream, NULL))
      g_ptr_array_add (streams, request->stream);
  }
  if (own->len == 0)
    return SUCCESS;

  const Action action = { run_requests, g_bytes_new (own->data, (own->len + 1) * sizeof (Request)),
                          &comm->last };
  const int result = streams_add (streams->pdata, (int) streams->len, comm->device, action);
  return result == 0 ? SUCCESS : nccl_fail (DEVICE_ERROR, "the stream refuses with %d", result);
}

static int
advance (const Batch *batch)
{
  int result = SUCCESS;

  for (guint i = 0; i < batch->requests->len && (result == SUCCESS || result == IN_PROGRESS); i++) {
    Request *request = request_of (batch->requests, i);
    const int own = request->comm->world == NULL
                        ? nccl_fail (INVALID_USAGE, "a communicator was aborted")
                    : request->kind >= JOIN     ? advance_setup (request)
                    : connect_request (request) ? SUCCESS
                                                : IN_PROGRESS;
    result = own != SUCCESS ? own : result;
  }
  if (result == IN_PROGRESS && g_get_monotonic_time () > batch->deadline)
    return nccl_fail (SYSTEM_ERROR, "a peer did not connect");
  for (guint i = 0; i < batch->requests->len && result == SUCCESS; i++)
    result = launch (batch->requests, i);
  return result;
}

static void
end_batch (Batch *batch, int result)
{
  for (guint i = 0; i < batch->requests->len; i++) {
    Comm *comm = request_of (batch->requests, i)->comm;
    comm->batch = NULL;
    if (result != SUCCESS)
      comm->failure = result;
  }
  g_array_unref (batch->requests);
  g_free (batch);
}

void
cancel_batch (Comm *comm)
{
  if (comm->batch != NULL)
    end_batch (comm->batch, INVALID_USAGE);
}

static int
start_batch (GArray *requests)
{
  const char *polls = getenv ("DOUBLE_POLLS");
  Batch *batch = g_new (Batch, 1);
  gboolean is_blocking = TRUE;

  *batch =
      (Batch){ requests, polls != NULL ? (int) strtol (polls, NULL, 10) : 2, deadline_from_now () };
  for (guint i = 0; i < requests->len; i++)
    is_blocking &= request_of (requests, i)->comm->is_blocking;
  for (guint i = 0; i < requests->len && !is_blocking; i++)
    request_of (requests, i)->comm->batch = batch;
  if (!is_blocking)
    return IN_PROGRESS;

  int result;
  while ((result = advance (batch)) == IN_PROGRESS)
    pause_briefly ();
  end_batch (batch, result);
  return result;
}

EXPORT int
ncclCommGetAsyncError (Comm *comm, int *state)
{
  LOCK;

  if (comm == NULL || comm->world == NULL)
    return nccl_fail (INVALID_ARGUMENT, "the communicator does not exist");

  Batch *batch = comm->batch;
  if (batch != NULL && batch->n_polls_left > 0) {
    batch->n_polls_left--;
  } else if (batch != NULL) {
    const int result = advance (batch);
    if (result != IN_PROGRESS)
      end_batch (batch, result);
  }
  *state = comm->batch != NULL  ? IN_PROGRESS
           : comm->failure != 0 ? comm->failure
                                : comm->world->failure;
  return SUCCESS;
}

EXPORT int
ncclGroupStart (void)
{
  if (depth++ == 0) {
    grouped = g_array_new (FALSE, FALSE, sizeof (Request));
    group_result = SUCCESS;
  }
  return SUCCESS;
}

static int
end_group (void)
{
  if (depth == 0)
    return nccl_fail (INVALID_USAGE, "no group is open");
  if (--depth > 0)
    return SUCCESS;
  if (group_result == SUCCESS)
    return start_batch (g_steal_pointer (&grouped));
  g_clear_pointer (&grouped, g_array_unref);
  return group_result;
}

EXPORT int
ncclGroupEnd (void)
{
  LOCK;
  return end_group ();
}

int
submit (Request request)
{
  if (depth > 0) {
    g_array_append_val (grouped, request);
    return SUCCESS;
  }
  return start_batch (
      g_array_append_vals (g_array_new (FALSE, FALSE, sizeof (Request)), &request, 1));
}

int
refuse_in_group (int result)
{
  return group_result = result;
}

int
check_comm (const Comm *comm)
{
  if (comm == NULL || comm->world == NULL)
    return nccl_fail (INVALID_ARGUMENT, "the communicator does not exist");
  if (comm->batch != NULL)
    return nccl_fail (INVALID_ARGUMENT, "the communicator's last call is still in progress");
  return comm->failure != 0 ? nccl_fail (comm->failure, "the communicator has failed") : SUCCESS;
}

static int n_requests[JOIN];

size_t double_bytes_in_use (void);
unsigned double_n_launches (void);

__attribute__ ((destructor)) static void
print_counts (void)
{
  if (getenv ("DOUBLE_COUNTS") != NULL)
    g_printerr ("double: allreduce %d\ndouble: reduce %d\ndouble: reducescatter %d\n"
                "double: broadcast %d\ndouble: kernels %u\ndouble: bytes %zu\n",
                n_requests[ALL_REDUCE], n_requests[REDUCE], n_requests[REDUCE_SCATTER],
                n_requests[BROADCAST], double_n_launches (), double_bytes_in_use ());
}

/* The factor must be the integer 1. */
EXPORT int
ncclRedOpCreatePreMulSum (int *op, const int *factor, int type, int residence, Comm *comm)
{
  *op = OWN_SUM;
  comm->has_own_sum = TRUE;
  return *factor == 1 ? SUCCESS : INVALID_ARGUMENT;
}

EXPORT int
ncclRedOpDestroy (int op, Comm *comm)
{
  comm->has_own_sum = FALSE;
  return SUCCESS;
}

static int
queue_request (Request request)
{
  LOCK;
  const Comm *comm = request.comm;
  const int result = check_comm (comm);

  if (result != SUCCESS)
    return refuse_in_group (result);
  if (request.op == OWN_SUM && comm->has_own_sum)
    request.op = SUM;
  if (request.type == FP8 && request.kind == ALL_GATHER)
    request.type = UINT8;
  if ((unsigned) request.type >= N_TYPES || (unsigned) request.op >= N_OPS ||
      (unsigned) request.peer >= (unsigned) comm->n_ranks)
    return refuse_in_group (nccl_fail (INVALID_ARGUMENT, "unknown type, reduction or rank"));
  if (request.count == 0)
    return SUCCESS;

  const size_t bytes = request.count * type_size (request.type);
  const gboolean is_root = request.peer == comm->rank;
  const gboolean reads = request.kind != RECV && (request.kind != BROADCAST || is_root);
  const gboolean writes = request.kind != SEND && (request.kind != REDUCE || is_root);
  request.input = device_bytes (
      request.input, bytes * (request.kind == REDUCE_SCATTER ? comm->n_ranks : 1), comm->device);
  request.output = device_bytes (
      request.output, bytes * (request.kind == ALL_GATHER ? comm->n_ranks : 1), comm->device);
  if ((reads && request.input == NULL) || (writes && request.output == NULL))
    return refuse_in_group (nccl_fail (INVALID_ARGUMENT,
                                       "a buffer is not in the memory of GPU %d, or is too short",
                                       comm->device));
  n_requests[request.kind]++;
  return submit (request);
}

#define QUEUE(kind, ...) queue_request ((Request){ kind, comm, __VA_ARGS__, .stream = stream })

EXPORT int
ncclSend (const void *input, size_t count, int type, int peer, Comm *comm, void *stream)
{
  return QUEUE (SEND, input, NULL, count, type, SUM, peer);
}

EXPORT int
ncclRecv (void *output, size_t count, int type, int peer, Comm *comm, void *stream)
{
  return QUEUE (RECV, NULL, output, count, type, SUM, peer);
}

EXPORT int
ncclAllReduce (const void *input, void *output, size_t count, int type, int op, Comm *comm,
               void *stream)
{
  return QUEUE (ALL_REDUCE, input, output, count, type, op);
}

EXPORT int
ncclReduce (const void *input, void *output, size_t count, int type, int op, int root, Comm *comm,
            void *stream)
{
  return QUEUE (REDUCE, input, output, count, type, op, root);
}

EXPORT int
ncclReduceScatter (const void *input, void *output, size_t count, int type, int op, Comm *comm,
                   void *stream)
{
  return QUEUE (REDUCE_SCATTER, input, output, count, type, op);
}

#ifndef WITHOUT_ALL_GATHER
EXPORT int
ncclAllGather (const void *input, void *output, size_t count, int type, Comm *comm, void *stream)
{
  return QUEUE (ALL_GATHER, input, output, count, type);
}
#endif

EXPORT int
ncclBroadcast (const void *input, void *output, size_t count, int type, int root, Comm *comm,
               void *stream)
{
  return QUEUE (BROADCAST, input, output, count, type, SUM, root);
}

EXPORT int
ncclBcast (void *data, size_t count, int type, int root, Comm *comm, void *stream)
{
  return QUEUE (BROADCAST, data, data, count, type, SUM, root);
}
