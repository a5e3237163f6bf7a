#include "exec/runtime/operation.h"

#include "base/core/error.h"
#include "base/core/list.h"
#include "exec/os/clock.h"

#define MAX_SPARE 256

/* Longer than the pauses of a call that is moving data. */
#define STALL_SECONDS 0.25

struct TuttiOperation {
  TuttiWork work;
  TuttiOrder order;
  TUTTI_LIST (TuttiBlock) blocks; /* of its call; the room is kept for the next */
  TuttiSelectionMode mode;
  TuttiQueue *queue; /* NULL once it has let the next go on */
  uint64_t ticket;
  TuttiScratch *scratch; /* that it holds, or NULL */
  TuttiPrepared *prepared;
  TuttiTask *running; /* NULL before it has started */
  void *staged_input;
  double started; /* if calls are recorded */
  TuttiOperation *next_spare;
};

static gboolean
is_collective (const TuttiOperation *operation)
{
  return operation->order.call.op != TUTTI_SENDRECV;
}

/* Chooses the algorithm, and builds the schedule, unless the communicator has seen such a call. */
static gboolean
prepare (TuttiOperation *operation, GError **error)
{
  if (operation->prepared == NULL)
    operation->prepared =
        tutti_cache_acquire (tutti_communicator_cache (operation->order.comm, operation->mode),
                             &operation->order.call, error);
  return operation->prepared != NULL;
}

static gboolean
stage_input (TuttiOperation *operation, GError **error)
{
  const TuttiCall *call = &operation->order.call;
  const size_t bytes = tutti_call_extent (call, TUTTI_INPUT) * tutti_dtype_size (call->dtype);

  if ((operation->staged_input = g_try_malloc (bytes)) == NULL)
    return tutti_fail (error, TUTTI_ERROR_SYSTEM,
                       "no room to copy an input that overlaps the output");
  operation->order.input = memcpy (operation->staged_input, operation->order.input, bytes);
  return TRUE;
}

static void
join_queue (TuttiOperation *operation)
{
  TuttiCommunicator *comm = operation->order.comm;
  const TuttiCall *call = &operation->order.call;

  if (is_collective (operation)) {
    operation->queue = &comm->collectives;
  } else {
    if (comm->messages == NULL)
      comm->messages = g_new0 (TuttiQueue, 2 * (size_t) comm->size);
    operation->queue =
        &comm->messages[call->n_sends > 0 ? call->sends->peer : comm->size + call->recvs->peer];
  }
  operation->ticket = operation->queue->next_ticket++;
}

static void
leave_queue (TuttiOperation *operation)
{
  if (operation->queue != NULL)
    operation->queue->served_ticket++;
  operation->queue = NULL;
}

/* Waiting for a shared scratch would deadlock ranks that gave it to different communicators. */
static gboolean
try_to_begin (TuttiOperation *operation)
{
  TuttiCommunicator *comm = operation->order.comm;

  if (operation->ticket != operation->queue->served_ticket)
    return FALSE;
  if (is_collective (operation)) {
    operation->scratch = comm->scratch->is_busy ? &comm->fallback : comm->scratch;
    operation->scratch->is_busy = TRUE;
  } else {
    leave_queue (operation);
  }
  return TRUE;
}

static gboolean
start (TuttiOperation *operation, GError **error)
{
  const TuttiOrder *order = &operation->order;
  TuttiScratch *scratch = operation->scratch;

  if (G_UNLIKELY (order->comm->device->recorder != NULL))
    operation->started = tutti_now ();
  if (!prepare (operation, error) || (order->overlaps && !stage_input (operation, error)))
    return FALSE;

  TuttiTask *task = operation->running = operation->prepared->task;
  tutti_task_sign (task, order->n_skipped, order->float8);
  if (!is_collective (operation))
    tutti_task_await_receivers (task);
  order->comm->device->has_progressed = TRUE;
  return (scratch == NULL ||
          tutti_scratch_reserve (order->comm, scratch, operation->prepared->recipe->scratch_bytes,
                                 error)) &&
         tutti_task_start (task,
                           &(TuttiBuffers){ order->input, order->output,
                                            scratch != NULL ? scratch->start : NULL },
                           error);
}

/* The other ranks cannot know of a failure of this one's own. */
static gboolean
fail_everywhere (const TuttiOperation *operation, GError **error)
{
  tutti_comm_abort (operation->order.comm->core, *error);
  g_prefix_error (error, "%s on rank %d of %s: ", operation->order.name,
                  operation->order.comm->rank, operation->order.comm->config.name);
  return TRUE;
}

static gboolean
advance (TuttiWork *work, GError **error)
{
  TuttiOperation *operation = (TuttiOperation *) work;
  TuttiCommunicator *comm = operation->order.comm;

  if (operation->running == NULL) {
    /* A failed communicator's calls all end at once, in whatever order. */
    if (!try_to_begin (operation) && tutti_comm_error (comm->core) == NULL)
      return FALSE;
    if (!start (operation, error))
      return fail_everywhere (operation, error);
  }
  if (tutti_task_is_running (operation->running)) {
    tutti_work_awaits (work, comm->session->engine);
    return FALSE;
  }
  if (!tutti_task_wait (operation->running, error))
    return fail_everywhere (operation, error);
  if (G_UNLIKELY (comm->device->recorder != NULL) && operation->mode != TUTTI_INTERNAL)
    tutti_record_call (comm, &operation->order.call, operation->started);
  if (G_UNLIKELY (comm->config.logs) && operation->mode != TUTTI_INTERNAL)
    tutti_log_call (&comm->choosers[operation->mode], &operation->order.call, operation->prepared);
  return TRUE;
}

static void
cancel (TuttiWork *work, const GError *reason)
{
  tutti_comm_abort (((TuttiOperation *) work)->order.comm->core, reason);
}

static void
operation_free (TuttiOperation *operation)
{
  g_free (operation->blocks.items);
  g_free (operation);
}

static void
recycle (TuttiOperation *operation)
{
  TuttiCommunicator *comm = operation->order.comm;

  if (operation->prepared != NULL)
    tutti_cache_release (comm->choosers[operation->mode].cache,
                         g_steal_pointer (&operation->prepared));
  g_clear_pointer (&operation->staged_input, g_free);
  if (comm->n_spare == MAX_SPARE) {
    operation_free (operation);
    return;
  }
  operation->next_spare = comm->spare;
  comm->spare = operation;
  comm->n_spare++;
}

static void
release (TuttiWork *work)
{
  TuttiOperation *operation = (TuttiOperation *) work;
  TuttiCommunicator *comm = operation->order.comm;

  if (operation->scratch != NULL)
    operation->scratch->is_busy = FALSE;
  leave_queue (operation);
  recycle (operation);
  atomic_store_explicit (&comm->n_ended, comm->n_ended + 1, memory_order_release);
}

static const TuttiWorkKind operation_kind = { advance, cancel, release };

static void
keep_blocks (TuttiOperation *operation)
{
  TuttiCall *call = &operation->order.call;

  tutti_list_reserve (operation->blocks, (size_t) call->n_sends + call->n_recvs);
  if (call->n_sends > 0)
    call->sends =
        memcpy (operation->blocks.items, call->sends, call->n_sends * sizeof (TuttiBlock));
  if (call->n_recvs > 0)
    call->recvs = memcpy (operation->blocks.items + call->n_sends, call->recvs,
                          call->n_recvs * sizeof (TuttiBlock));
}

static TuttiOperation *
operation_new (const TuttiOrder *order)
{
  TuttiCommunicator *comm = order->comm;
  TuttiOperation *operation = comm->spare;

  if (G_LIKELY (operation != NULL)) {
    comm->spare = operation->next_spare;
    comm->n_spare--;
  } else {
    operation = g_new0 (TuttiOperation, 1);
    operation->work.kind = &operation_kind;
  }
  operation->order = *order;
  operation->running = NULL;
  operation->scratch = NULL;
  operation->mode = order->is_internal                           ? TUTTI_INTERNAL
                    : comm->config.deterministic == TUTTI_STRICT ? TUTTI_IN_RANK_ORDER
                                                                 : TUTTI_AS_ASKED;
  keep_blocks (operation);
  return operation;
}

static gboolean
check_state (const TuttiOrder *order, GError **error)
{
  const TuttiCommunicator *comm = order->comm;

  if (!tutti_communicator_check (order->name, comm, error))
    return FALSE;

  const GError *failure = tutti_comm_error (comm->core);
  if (G_UNLIKELY (comm->is_suspended))
    return tutti_fail (error, TUTTI_ERROR_SUSPENDED, "%s: %s is suspended", order->name,
                       comm->config.name);
  if (G_UNLIKELY (failure != NULL))
    g_set_error (error, failure->domain, failure->code, "%s: %s has failed: %s", order->name,
                 comm->config.name, failure->message);
  return failure == NULL;
}

gboolean
tutti_order_submit (const TuttiOrder *order, uint64_t batch, GError **error)
{
  TuttiCommunicator *comm = order->comm;
  TUTTI_LOCK_DEVICE (order->stream->device);

  if (!check_state (order, error))
    return FALSE;

  /* Calls that queue up are prepared when their turn comes, so that they share one schedule. */
  TuttiOperation *operation = operation_new (order);
  if (!(comm->n_ended == comm->n_submitted ? prepare (operation, error)
                                           : tutti_call_check (&order->call, error))) {
    recycle (operation);
    return tutti_fail_at (error, "%s: ", order->name);
  }
  operation->work.batch = batch;
  join_queue (operation);
  comm->n_submitted++;
  tutti_stream_submit (order->stream, &operation->work);
  return TRUE;
}

gboolean
tutti_communicator_gather (const char *name, TuttiCommunicator *comm, const void *own, void *all,
                           size_t bytes, GError **error)
{
  const TuttiCall call = { .op = TUTTI_ALLGATHER,
                           .dtype = TUTTI_UINT8,
                           .rank = comm->rank,
                           .n_ranks = comm->size,
                           .count = bytes };
  TuttiStream *stream = tutti_stream_new (comm->device, error);

  if (stream == NULL)
    return FALSE;

  const TuttiOrder order = { name, comm, stream, call, own, all, .is_internal = TRUE };
  const gboolean is_done =
      tutti_order_submit (&order, 0, error) && tutti_stream_wait (stream, INFINITY, error);
  tutti_stream_free (stream);
  return is_done;
}

gboolean
tutti_communicator_barrier (const char *name, TuttiCommunicator *comm, GError **error)
{
  g_autofree char *all = g_malloc (comm->size);

  return tutti_communicator_gather (name, comm, "", all, 1, error);
}

static gboolean
belongs_to (TuttiWork *work, void *comm)
{
  return work->kind == &operation_kind && ((TuttiOperation *) work)->order.comm == comm;
}

void
tutti_operations_cancel (TuttiCommunicator *comm, const GError *reason)
{
  tutti_streams_cancel (comm->device, belongs_to, comm, reason);
  for (; comm->n_spare > 0; comm->n_spare--) {
    TuttiOperation *operation = comm->spare;
    comm->spare = operation->next_spare;
    operation_free (operation);
  }
}

gboolean
tutti_operations_are_moving (const TuttiCommunicator *comm)
{
  TuttiStream *stream;
  TuttiWork *work;

  TAILQ_FOREACH (stream, &comm->device->busy, entry)
    TAILQ_FOREACH (work, &stream->works, entry) {
      const TuttiTask *task =
          belongs_to (work, (void *) comm) ? ((TuttiOperation *) work)->running : NULL;
      if (task != NULL && !tutti_task_is_stalled (task, STALL_SECONDS))
        return TRUE;
    }
  return FALSE;
}
