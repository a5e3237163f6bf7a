/* The device model: what each operation of a schedule waits for and costs. */
#include "sim/core/world-private.h"

#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "sim/core/host.h"

/* Work that a device does by itself. */
typedef struct {
  TuttiEnd owner;
  double start;
  TuttiEvent fence_passed;
  TuttiFlow flow;
  TuttiHop hops[2];
} Chore;

static void issue_ready (TuttiRunner *runner);

static double
bytes_of (TuttiEnd end)
{
  return (double) end.op->count * end.runner->element_size;
}

static gboolean
is_on_host (TuttiEnd end)
{
  return end.runner->world->network.cluster->host.cores > 0;
}

static void
complete (TuttiEnd end)
{
  TuttiWorld *world = end.runner->world;

  if (world->options.explainer != NULL)
    tutti_explainer_complete (world->options.explainer, end.runner->device, end.op,
                              !end.runner->is_busy, world->clock.now);
  world->outcome.n_ops++;
  tutti_cursor_complete (end.runner->cursor, end.op);
  issue_ready (end.runner);
}

/* Records the time from @slice's start until now as spent on @end. */
static void
record (TuttiEnd end, TuttiSlice slice)
{
  TuttiWorld *world = end.runner->world;

  slice.device = end.runner->device;
  slice.end = world->clock.now;
  slice.op = end.op;
  slice.bytes = (uint64_t) bytes_of (end);
  if (slice.track != TUTTI_TRACK_LOCAL)
    slice.peer_device = end.runner->task.devices[end.op->peer];
  tutti_trace_add (world->options.trace, &slice);
}

static void
end_chore (Chore *chore)
{
  const TuttiEnd owner = chore->owner;
  const TuttiOpKind kind =
      owner.op->kind == TUTTI_OP_RECV_REDUCE ? TUTTI_OP_REDUCE : owner.op->kind;
  TuttiWorld *world = owner.runner->world;

  if (world->options.trace != NULL)
    record (owner, (TuttiSlice){ .name = tutti_op_kind_names[kind], .start = chore->start });
  tutti_pool_give (&world->chores, chore);
  complete (owner);
}

static void
on_work_done (TuttiFlow *flow)
{
  end_chore (TUTTI_OWNER (Chore, flow, flow));
}

static void
on_fence_passed (TuttiEvent *event)
{
  end_chore (TUTTI_OWNER (Chore, fence_passed, event));
}

/* Returns: how long @end's own work takes on a device that does nothing else. */
static double
chore_seconds (TuttiEnd end)
{
  const TuttiCosts *costs = end.runner->task.costs;
  const double rate = end.op->kind == TUTTI_OP_COPY ? costs->copy : costs->reduce;
  const uint32_t passes = end.op->kind == TUTTI_OP_REDUCE ? end.op->n_sources - 1 : 1;

  if (end.op->kind == TUTTI_OP_FENCE)
    return costs->fence;
  if (is_on_host (end))
    return tutti_host_work (end);
  return rate > 0 ? bytes_of (end) * tutti_op_steps (end.op) * passes / rate : 0;
}

static void
start_chore (TuttiEnd end)
{
  TuttiWorld *world = end.runner->world;
  TuttiDevice *device = &world->devices[end.runner->device];
  const double seconds = chore_seconds (end);
  Chore *chore = tutti_pool_take (&world->chores, &world->arena, sizeof *chore);

  chore->owner = end;
  chore->start = world->clock.now;
  if (seconds == 0) {
    end_chore (chore);
  } else if (end.op->kind == TUTTI_OP_FENCE) {
    chore->fence_passed = (TuttiEvent){ .fire = on_fence_passed };
    tutti_clock_set (&world->clock, &chore->fence_passed, chore->start + seconds);
  } else {
    if (is_on_host (end))
      tutti_host_place (world, end.runner->device, chore->hops);
    else
      chore->hops[0].resource = end.op->kind == TUTTI_OP_COPY ? &device->copier : &device->reducer;
    tutti_flow_init (&chore->flow, &world->flows, chore->hops, 1 + is_on_host (end), on_work_done);
    tutti_flow_start (&chore->flow, seconds);
  }
}

static void
deliver (TuttiTransfer *transfer)
{
  const TuttiEnd recv = transfer->recv;
  TuttiWorld *world = recv.runner->world;
  const gboolean has_work =
      is_on_host (recv) ? transfer->is_eager : recv.op->kind == TUTTI_OP_RECV_REDUCE;

  if (world->options.trace != NULL)
    record (recv, (TuttiSlice){ .track = TUTTI_TRACK_RECV,
                                .name = "recv",
                                .start = MAX (transfer->posted, transfer->message.departure),
                                .arrow = transfer->arrival });
  tutti_pool_give (&world->transfers, transfer);
  if (has_work)
    start_chore (recv);
  else
    complete (recv);
}

static void
explain_arrival (const TuttiWorld *world, const TuttiTransfer *transfer)
{
  const TuttiFare fare = tutti_message_fare (&transfer->message);
  const TuttiPassage passage = { .send = transfer->send.op,
                                 .recv = transfer->recv.op,
                                 .from = tutti_transfer_sender (transfer),
                                 .to = tutti_transfer_receiver (transfer),
                                 .bytes = (double) transfer->message.bytes,
                                 .work = fare.work,
                                 .allowed = transfer->is_eager ? 0 : transfer->posted,
                                 .departure = transfer->message.departure,
                                 .latency = fare.latency,
                                 .seconds_alone = fare.seconds };

  tutti_explainer_arrive (world->options.explainer, &passage, world->clock.now);
}

static void
arrive (TuttiTransfer *transfer)
{
  const TuttiEnd send = transfer->send;
  TuttiWorld *world = send.runner->world;

  transfer->arrival = ++world->outcome.n_transfers;
  if (world->options.explainer != NULL)
    explain_arrival (world, transfer);
  if (world->options.trace != NULL)
    record (send, (TuttiSlice){ .track = TUTTI_TRACK_SEND,
                                .name = "send",
                                .start = transfer->message.departure,
                                .arrow = transfer->arrival });
  if (transfer->recv.op != NULL)
    deliver (transfer);
  complete (send);
}

void
tutti_transfer_arrived (TuttiMessage *message)
{
  TuttiTransfer *transfer = TUTTI_OWNER (TuttiTransfer, message, message);

  if (transfer->handover != NULL)
    tutti_host_carried (transfer);
  else
    arrive (transfer);
}

static void
enter_network (TuttiTransfer *transfer)
{
  const TuttiEnd send = transfer->send;
  const TuttiWay way = { tutti_transfer_sender (transfer),
                         tutti_transfer_receiver (transfer),
                         send.op->lane,
                         (int) (send.op->tag >> TUTTI_CHANNEL_SHIFT),
                         send.runner->task.costs,
                         send.runner->task.is_argcheck };

  tutti_network_send (&send.runner->world->network, &transfer->message, way);
}

static void
depart (TuttiTransfer *transfer)
{
  if (is_on_host (transfer->send))
    tutti_host_send (transfer, enter_network, arrive);
  else
    enter_network (transfer);
}

/* Sets the world's fault unless @end is the one that @transfer lacks. */
static gboolean
check_fit (const TuttiTransfer *transfer, TuttiEnd end)
{
  const gboolean is_taken = (end.op->kind == TUTTI_OP_SEND) == (transfer->recv.op == NULL);
  TuttiWorld *world = end.runner->world;

  if (!is_taken && transfer->message.bytes == bytes_of (end))
    return TRUE;

  g_autofree char *what = tutti_op_describe (end.op);
  g_autofree char *why = is_taken ? g_strdup ("has the tag and context of another")
                                  : g_strdup_printf ("has %.0f bytes, and its other end %.0f",
                                                     bytes_of (end), transfer->message.bytes);
  return world->fault == NULL && tutti_fail (&world->fault, TUTTI_ERROR_FAULTY, "device %d: %s %s",
                                             end.runner->device, what, why);
}

/* The one place where an operation finds its peer's. Returns: the transfer that @end belongs to,
 * with its other end if that has been posted. */
static TuttiTransfer *
match (TuttiEnd end)
{
  const TuttiTask *task = &end.runner->task;
  const int here = end.runner->device, there = task->devices[end.op->peer];
  const gboolean sends = end.op->kind == TUTTI_OP_SEND;
  TuttiWorld *world = end.runner->world;
  int from = sends ? here : there, to = sends ? there : here;

  if (!sends && world->options.fold != NULL)
    tutti_fold_pair (world->options.fold, &from, &to);

  const uint64_t tag = end.op->tag | (task->is_argcheck ? TUTTI_ARGCHECK_TAG : 0);
  const TuttiIndexKey key = tutti_transfer_key (task->context, from, to, tag);
  TuttiTransfer *transfer = (TuttiTransfer *) tutti_index_take (&world->unmatched, key);

  if (transfer == NULL || !check_fit (transfer, end)) {
    transfer = tutti_pool_take (&world->transfers, &world->arena, sizeof *transfer);
    *transfer =
        (TuttiTransfer){ .message = { .bytes = bytes_of (end), .steps = tutti_op_steps (end.op) } };
    transfer->is_eager =
        bytes_of (end) <= (is_on_host (end) ? tutti_host_eager_bytes (end) : TUTTI_EAGER_BYTES);
    tutti_index_add (&world->unmatched, &transfer->entry, key);
  }
  return transfer;
}

static void
post_send (TuttiEnd send)
{
  TuttiTransfer *transfer = match (send);

  transfer->send = send;
  if (transfer->is_eager || transfer->recv.op != NULL)
    depart (transfer);
}

static void
post_recv (TuttiEnd recv)
{
  TuttiTransfer *transfer = match (recv);

  transfer->recv = recv;
  transfer->posted = recv.runner->world->clock.now;
  if (transfer->arrival > 0)
    deliver (transfer);
  else if (!transfer->is_eager && transfer->send.op != NULL)
    depart (transfer);
}

static void
start_op (TuttiRunner *runner, const TuttiOp *op)
{
  const TuttiEnd end = { runner, op };
  const TuttiWorld *world = runner->world;

  if (world->options.explainer != NULL)
    tutti_explainer_start (world->options.explainer, runner->device, op, world->clock.now);
  if (op->kind == TUTTI_OP_SEND)
    post_send (end);
  else if (tutti_op_is_transfer (op))
    post_recv (end);
  else
    start_chore (end);
}

static void
finish_if_done (TuttiRunner *runner)
{
  const GError *fault = tutti_cursor_fault (runner->cursor);
  TuttiWorld *world = runner->world;

  if (fault != NULL && world->fault == NULL)
    world->fault = g_error_copy (fault);
  if (fault != NULL || !tutti_cursor_finished (runner->cursor))
    return;

  const TuttiTask task = runner->task;
  world->outcome.hash += tutti_cursor_hash (runner->cursor);
  if (task.hash != NULL)
    *task.hash += tutti_cursor_hash (runner->cursor);
  tutti_runner_free (runner);
  if (task.done != NULL)
    task.done (world, task.data);
}

/* Starts all that is ready, or the first of it if issuing takes time. May free @runner. */
static void
issue_ready (TuttiRunner *runner)
{
  const double cost = runner->task.costs->operation;
  TuttiWorld *world = runner->world;

  if (runner->is_busy)
    return;
  runner->is_busy = TRUE;
  for (const TuttiOp *op; (op = tutti_cursor_next (runner->cursor)) != NULL;) {
    if (cost > 0 && op->kind != TUTTI_OP_FENCE) {
      TuttiDevice *device = &world->devices[runner->device];
      device->issuing_until =
          MAX (device->issuing_until, world->clock.now) + cost * tutti_op_steps (op);
      runner->issued = op;
      tutti_clock_set (&world->clock, &runner->wake, device->issuing_until);
      return;
    }
    start_op (runner, op);
  }
  runner->is_busy = FALSE;
  finish_if_done (runner);
}

static double
launch_seconds (const TuttiTask *task)
{
  return task->launches_fast ? task->costs->fast_launch : task->costs->launch;
}

static void
on_wake (TuttiEvent *event)
{
  TuttiRunner *runner = TUTTI_OWNER (TuttiRunner, wake, event);
  TuttiWorld *world = runner->world;

  if (runner->issued != NULL)
    start_op (runner, runner->issued);
  else if (world->options.trace != NULL && launch_seconds (&runner->task) > 0 &&
           !runner->task.is_argcheck)
    tutti_trace_add (world->options.trace,
                     &(TuttiSlice){ .device = runner->device,
                                    .name = "launch",
                                    .start = world->clock.now - launch_seconds (&runner->task),
                                    .end = world->clock.now });
  runner->is_busy = FALSE;
  issue_ready (runner);
}

void
tutti_world_start (TuttiWorld *world, const TuttiTask *task)
{
  const TuttiCall *call = tutti_schedule_call (task->schedule);
  const uint64_t subdivision = tutti_schedule_writer (task->schedule)->subdivision;
  TuttiRunner *runner = g_new (TuttiRunner, 1);

  *runner = (TuttiRunner){ .task = *task,
                           .world = world,
                           .cursor = tutti_cursor_new (task->schedule),
                           .in_world.data = runner,
                           .device = task->devices[call->rank],
                           .element_size = (double) tutti_dtype_size (call->dtype) /
                                           (double) MAX (subdivision, 1),
                           .wake.fire = on_wake,
                           .is_busy = TRUE };
  if (world->devices[runner->device].reducer.capacity == 0 && world->fault == NULL)
    g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "device %d has failed, and the job needs it; drop it from the cluster's faults",
                 runner->device);
  if (world->options.explainer != NULL)
    tutti_explainer_launch (world->options.explainer, runner->device, launch_seconds (task));
  g_queue_push_tail_link (&world->runners, &runner->in_world);
  tutti_clock_set (&world->clock, &runner->wake, world->clock.now + launch_seconds (task));
}

void
tutti_runner_free (TuttiRunner *runner)
{
  g_queue_unlink (&runner->world->runners, &runner->in_world);
  tutti_cursor_free (runner->cursor);
  g_free (runner);
}
