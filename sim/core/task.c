/* The device model: what each operation of a schedule waits for and costs. */
#include "sim/core/world-private.h"

#include "algos/rounds/lower.h"
#include "algos/select/argcheck.h"
#include "base/core/error.h"
#include "sim/budgets.h"
#include "sim/core/host.h"
#include "sim/core/laps.h"
#include "topologies/network/tiers.h"

/* Work that a device does by itself. */
typedef struct {
  TuttiActiveOp owner;
  double start;
  TuttiFlow flow;
  TuttiHop hops[2];
} LocalOp;

static void issue_ready (TuttiActiveTask *active);

static double
bytes_of (TuttiActiveOp end)
{
  return (double) end.op->count * end.active->element_size;
}

static gboolean
is_on_host (TuttiActiveOp end)
{
  return end.active->world->network.cluster->host.cores > 0;
}

/* Whether @op stands for the rest of its ring's steps. */
static gboolean
ends_ring (const TuttiOp *op)
{
  return op->ring > 0 && op->merged > 0;
}

static double
followers_of (TuttiActiveOp end)
{
  return end.active->has_followers ? tutti_op_steps (end.op) - 1 : 0;
}

static double
steps_of (TuttiActiveOp end)
{
  return end.active->has_followers ? 1 : tutti_op_steps (end.op);
}

static void
complete (TuttiActiveOp end)
{
  TuttiWorld *world = end.active->world;

  if (world->options.explainer != NULL)
    tutti_explainer_complete (world->options.explainer, end.active->device, end.op,
                              !end.active->is_busy, world->events.now);
  world->outcome.n_ops++;
  tutti_cursor_prefetch (end.active->cursor, end.op);
  tutti_cursor_complete (end.active->cursor, end.op);
  issue_ready (end.active);
}

/* Records the time from @slice's start until now as spent on @end. */
static void
record (TuttiActiveOp end, TuttiSlice slice)
{
  TuttiWorld *world = end.active->world;

  slice.device = end.active->device;
  slice.end = world->events.now;
  slice.op = end.op;
  slice.bytes = (uint64_t) bytes_of (end);
  if (slice.track != TUTTI_TRACK_LOCAL)
    slice.peer_device = end.active->task.devices[end.op->peer];
  world->options.slices.add (world->options.slices.data, &slice);
}

static void
end_local_op (LocalOp *local)
{
  const TuttiActiveOp owner = local->owner;
  const TuttiOpKind kind =
      owner.op->kind == TUTTI_OP_RECV_REDUCE ? TUTTI_OP_REDUCE : owner.op->kind;
  TuttiWorld *world = owner.active->world;

  if (world->options.slices.add != NULL)
    record (owner,
            (TuttiSlice){ .name = owner.op->launch != TUTTI_NO_LAUNCH ? "launch"
                                                                      : tutti_op_kind_names[kind],
                          .start = local->start });
  if (owner.op->ring > 0)
    tutti_lap_measure (owner, world->events.now - local->start);
  tutti_pool_give (&world->local_ops, local);
  complete (owner);
}

static void
on_followers_done (TuttiFlow *flow)
{
  LocalOp *local = TUTTI_OWNER (LocalOp, flow, flow);

  tutti_pool_give (&TUTTI_OWNER (TuttiWorld, flows, flow->flows)->local_ops, local);
}

/* Keeps @resource busy with the followers of @end, which nothing waits for but the call's end. */
static void
start_followers (TuttiActiveOp end, TuttiResource *resource, double seconds_each)
{
  TuttiWorld *world = end.active->world;

  if (followers_of (end) == 0)
    return;

  LocalOp *local = tutti_pool_take (&world->local_ops, &world->arena, sizeof *local);
  local->hops[0].resource = resource;
  tutti_flow_init (&local->flow, &world->flows, local->hops, 1, on_followers_done);
  tutti_flow_start (&local->flow, followers_of (end) * seconds_each);
}

static void
on_work_done (TuttiFlow *flow)
{
  end_local_op (TUTTI_OWNER (LocalOp, flow, flow));
}

static void
on_fence_passed (G_GNUC_UNUSED TuttiWorld *world, void *local)
{
  end_local_op (local);
}

/* A kernel's arguments hold only so many pieces, and a longer list takes further launches. */
static double
kernel_seconds (TuttiActiveOp fence)
{
  uint64_t n_pieces = 0;

  for (const TuttiOp *op = fence.op + 1; op <= fence.op + fence.op->n_launched; op++)
    n_pieces += tutti_op_count_pieces (op);
  return fence.active->task.costs->kernel * ceil ((double) n_pieces / TUTTI_KERNEL_PIECES);
}

static double
start_group (TuttiActiveOp fence)
{
  const TuttiActiveTask *active = fence.active;
  const TuttiCosts *costs = active->task.costs;
  double sending = 0, receiving = 0;

  for (const TuttiOp *op = fence.op + 1; op <= fence.op + fence.op->n_launched; op++) {
    const gboolean is_near = tutti_shares_domain (active->world->network.cluster, active->device,
                                                  active->task.devices[op->peer]);
    *(op->kind == TUTTI_OP_SEND ? &sending : &receiving) +=
        costs->per_peer + (is_near ? 0 : costs->per_far_peer);
  }
  return costs->group + MAX (sending, receiving);
}

/* Returns: how long @end's own work takes on a device that does nothing else. */
static double
local_seconds (TuttiActiveOp end)
{
  const TuttiCosts *costs = end.active->task.costs;
  const double rate = end.op->kind == TUTTI_OP_COPY ? costs->copy : costs->reduce;
  const uint32_t passes = end.op->kind == TUTTI_OP_REDUCE ? end.op->n_sources - 1 : 1;

  if (end.op->launch != TUTTI_NO_LAUNCH)
    return tutti_op_steps (end.op) *
           (end.op->launch == TUTTI_GROUP_LAUNCH ? start_group (end) : kernel_seconds (end));
  if (end.op->kind == TUTTI_OP_FENCE)
    return costs->fence;
  if (is_on_host (end))
    return tutti_host_work (end);
  return rate > 0 ? bytes_of (end) * steps_of (end) * passes / rate : 0;
}

static void
start_local_op (TuttiActiveOp end)
{
  TuttiWorld *world = end.active->world;
  TuttiSimDevice *device = &world->devices[end.active->device];
  const double seconds = local_seconds (end);
  LocalOp *local = tutti_pool_take (&world->local_ops, &world->arena, sizeof *local);

  local->owner = end;
  local->start = world->events.now;
  if (seconds == 0) {
    end_local_op (local);
  } else if (end.op->kind == TUTTI_OP_FENCE) {
    tutti_world_after (world, seconds, on_fence_passed, local);
  } else {
    if (is_on_host (end))
      tutti_host_place (world, end.active->device, local->hops);
    else
      local->hops[0].resource = end.op->kind == TUTTI_OP_COPY && !end.active->task.is_lowered
                                    ? &device->copier
                                    : &device->reducer;
    tutti_flow_init (&local->flow, &world->flows, local->hops, 1 + is_on_host (end), on_work_done);
    tutti_flow_start (&local->flow, seconds);
    start_followers (end, local->hops[0].resource, seconds);
  }
}

static void
deliver (TuttiTransfer *transfer)
{
  const TuttiActiveOp recv = transfer->recv;
  TuttiWorld *world = recv.active->world;
  const gboolean has_work =
      is_on_host (recv) ? transfer->is_eager : recv.op->kind == TUTTI_OP_RECV_REDUCE;

  if (world->options.slices.add != NULL)
    record (recv, (TuttiSlice){ .track = TUTTI_TRACK_RECV,
                                .name = "recv",
                                .start = MAX (transfer->posted, transfer->message.departure),
                                .arrow = transfer->arrival });
  tutti_pool_give (&world->transfers, transfer);
  if (has_work && !ends_ring (recv.op))
    start_local_op (recv);
  else
    complete (recv);
}

static void
explain_arrival (const TuttiWorld *world, const TuttiTransfer *transfer)
{
  const double alone = tutti_message_uncontended_seconds (&transfer->message);
  const TuttiPassage passage = { .send = transfer->send.op,
                                 .recv = transfer->recv.op,
                                 .from = transfer->from,
                                 .to = transfer->to,
                                 .allowed = transfer->is_eager ? 0 : transfer->posted,
                                 .departure = transfer->message.departure,
                                 .latency = transfer->message.latency,
                                 .seconds_alone = alone };

  tutti_explainer_arrive (world->options.explainer, &passage, world->events.now);
}

static void
arrive (TuttiTransfer *transfer)
{
  const TuttiActiveOp send = transfer->send;
  TuttiWorld *world = send.active->world;

  transfer->arrival = ++world->outcome.n_transfers;
  if (send.op->ring > 0 && !ends_ring (send.op))
    tutti_lap_measure (send, world->events.now - transfer->message.departure);
  if (world->options.explainer != NULL)
    explain_arrival (world, transfer);
  if (world->options.slices.add != NULL)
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

  if (transfer->on_host != NULL)
    tutti_host_carried (transfer);
  else
    arrive (transfer);
}

/* In an exchange, a rank has one message for each of very many peers. */
static gboolean
is_likely_only (TuttiActiveOp send)
{
  return send.active->has_one_loop && send.op->ring == 0 && (uint32_t) send.op->tag == 0;
}

static void
enter_network (TuttiTransfer *transfer)
{
  const TuttiActiveOp send = transfer->send;
  const TuttiMessagePath path = {
    transfer->from,          transfer->to,
    send.op->lane,           (int) (send.op->tag >> TUTTI_CHANNEL_SHIFT),
    send.active->task.costs, send.active->task.is_argcheck,
    is_likely_only (send)
  };

  if (!tutti_network_route (&send.active->world->network, &transfer->message, path))
    return;
  if (ends_ring (send.op))
    tutti_lap_join (transfer);
  else
    tutti_network_send (&transfer->message);
}

static void
depart (TuttiTransfer *transfer)
{
  if (is_on_host (transfer->send))
    tutti_host_send (transfer, enter_network, arrive);
  else
    enter_network (transfer);
}

/* Sets the world's fault unless @other, which waited with the same tag, fits @end. */
static gboolean
check_fit (TuttiActiveOp end, const TuttiWaitingEnd *other)
{
  const gboolean is_taken = (end.op->kind == TUTTI_OP_SEND) == (other->recv == NULL);
  const double bytes = other->recv != NULL ? bytes_of ((TuttiActiveOp){ other->owner, other->recv })
                                           : ((const TuttiTransfer *) other->owner)->message.bytes;
  TuttiWorld *world = end.active->world;

  if (!is_taken && bytes == bytes_of (end))
    return TRUE;

  g_autofree char *what = tutti_op_describe (end.op);
  g_autofree char *why =
      is_taken ? g_strdup ("has the tag and context of another")
               : g_strdup_printf ("has %.0f bytes, and its other end %.0f", bytes_of (end), bytes);
  return world->fault == NULL && tutti_fail (&world->fault, TUTTI_ERROR_FAULTY, "device %d: %s %s",
                                             end.active->device, what, why);
}

/* The one place where an operation finds its peer's. Returns: that, if it has been posted. */
static TuttiWaitingEnd
meet (TuttiActiveOp end, int from, int to, TuttiWaitingEnd own)
{
  const TuttiSimTask *task = &end.active->task;
  const uint64_t tag = end.op->tag | (task->is_argcheck ? TUTTI_ARGCHECK_TAG : 0);
  const TuttiWaitingEnd other = tutti_matching_meet (
      &end.active->world->unmatched, tutti_transfer_key (task->context, from, to, tag), own);

  return other.owner != NULL && check_fit (end, &other) ? other : (TuttiWaitingEnd){ 0 };
}

static void
post_send (TuttiActiveOp send)
{
  const TuttiSimTask *task = &send.active->task;
  TuttiWorld *world = send.active->world;
  TuttiTransfer *transfer = tutti_pool_take (&world->transfers, &world->arena, sizeof *transfer);
  const double most_eager = is_on_host (send) ? tutti_host_eager_bytes (send) : TUTTI_EAGER_BYTES;

  *transfer = (TuttiTransfer){
    .message = { .bytes = bytes_of (send),
                 .steps = steps_of (send),
                 .followers = followers_of (send),
                 .number = send.op->id },
    .from = send.active->device,
    .to = task->devices[send.op->peer],
    .send = send,
    .is_eager = !task->is_lowered && !ends_ring (send.op) && bytes_of (send) <= most_eager,
  };

  const TuttiWaitingEnd recv =
      meet (send, transfer->from, transfer->to, (TuttiWaitingEnd){ .owner = transfer });
  transfer->recv = (TuttiActiveOp){ recv.owner, recv.recv };
  transfer->posted = recv.posted;
  if (transfer->is_eager || transfer->recv.op != NULL)
    depart (transfer);
}

static void
post_recv (TuttiActiveOp recv)
{
  TuttiWorld *world = recv.active->world;
  int from = recv.active->task.devices[recv.op->peer], to = recv.active->device;

  if (world->network.router != NULL)
    tutti_fold_pair (world->options.fold, &from, &to);

  const TuttiWaitingEnd own = { .recv = recv.op,
                                .owner = recv.active,
                                .posted = world->events.now };
  TuttiTransfer *transfer = meet (recv, from, to, own).owner;
  if (transfer == NULL)
    return;
  transfer->recv = recv;
  transfer->posted = own.posted;
  if (transfer->arrival > 0)
    deliver (transfer);
  else if (!transfer->is_eager)
    depart (transfer);
}

static void
start_op (TuttiActiveTask *active, const TuttiOp *op)
{
  const TuttiActiveOp end = { active, op };
  const TuttiWorld *world = active->world;

  if (world->options.explainer != NULL)
    tutti_explainer_start (world->options.explainer, active->device, op, world->events.now);
  if (op->kind == TUTTI_OP_SEND)
    post_send (end);
  else if (tutti_op_is_transfer (op))
    post_recv (end);
  else
    start_local_op (end);
}

static void
finish_if_done (TuttiActiveTask *active)
{
  const GError *fault = tutti_cursor_fault (active->cursor);
  TuttiWorld *world = active->world;

  if (fault != NULL && world->fault == NULL)
    world->fault = g_error_copy (fault);
  if (fault != NULL || !tutti_cursor_finished (active->cursor))
    return;

  const TuttiSimTask task = active->task;
  world->outcome.hash += tutti_cursor_hash (active->cursor);
  if (task.hash != NULL)
    *task.hash += tutti_cursor_hash (active->cursor);
  tutti_active_task_free (active);
  if (task.done != NULL)
    task.done (world, task.data);
}

/* Starts all that is ready, or the first of it if issuing takes time. May free @active. */
static void
issue_ready (TuttiActiveTask *active)
{
  const double cost = active->task.costs->operation;
  TuttiWorld *world = active->world;

  if (active->is_busy)
    return;
  active->is_busy = TRUE;
  for (const TuttiOp *op; (op = tutti_cursor_next (active->cursor)) != NULL;) {
    if (cost > 0 && op->kind != TUTTI_OP_FENCE) {
      TuttiSimDevice *device = &world->devices[active->device];
      const TuttiActiveOp end = { active, op };
      /* A ring's receives that reduce are all ready at its start. The rest come step by step. */
      const double steps = ends_ring (op) && op->kind != TUTTI_OP_RECV_REDUCE ? 1 : steps_of (end);
      start_followers (end, &device->issuer, cost);
      device->issuing_until = MAX (device->issuing_until, world->events.now) + cost * steps;
      active->issued = op;
      tutti_events_set (&world->events, &active->wake, device->issuing_until);
      return;
    }
    start_op (active, op);
  }
  active->is_busy = FALSE;
  finish_if_done (active);
}

static double
launch_seconds (const TuttiSimTask *task)
{
  return task->launches_fast ? task->costs->fast_launch : task->costs->launch;
}

static void
on_wake (TuttiEvent *event)
{
  TuttiActiveTask *active = TUTTI_OWNER (TuttiActiveTask, wake, event);
  TuttiWorld *world = active->world;

  if (active->issued != NULL)
    start_op (active, active->issued);
  else if (world->options.slices.add != NULL && launch_seconds (&active->task) > 0 &&
           !active->task.is_argcheck)
    world->options.slices.add (
        world->options.slices.data,
        &(TuttiSlice){ .device = active->device,
                       .name = "launch",
                       .start = world->events.now - launch_seconds (&active->task),
                       .end = world->events.now });
  active->is_busy = FALSE;
  issue_ready (active);
}

void
tutti_world_start (TuttiWorld *world, const TuttiSimTask *task)
{
  const TuttiCall *call = tutti_schedule_call (task->schedule);
  const uint64_t subdivision = tutti_schedule_writer (task->schedule)->subdivision;
  const TuttiReducedForm *reduced = tutti_schedule_writer (task->schedule)->reduced;
  TuttiActiveTask *active = g_new (TuttiActiveTask, 1);

  *active = (TuttiActiveTask){ .task = *task,
                               .world = world,
                               .cursor = tutti_cursor_new (task->schedule),
                               .in_world.data = active,
                               .device = task->devices[call->rank],
                               .element_size = (double) tutti_dtype_size (call->dtype) /
                                               (double) MAX (subdivision, 1),
                               .wake.fire = on_wake,
                               .has_followers = reduced != NULL && reduced->streams,
                               .has_one_loop = tutti_schedule_writer (task->schedule)->n_loops == 1,
                               .is_busy = TRUE };
  if (reduced != NULL && (reduced->streams || (reduced->ring_steps > 0 && !reduced->merges_evenly)))
    tutti_flows_add_slack (&world->flows, TUTTI_ADDED_SLACK);
  if (world->devices[active->device].reducer.capacity == 0 && world->fault == NULL)
    g_set_error (&world->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "device %d has failed, and the job needs it; drop it from the cluster's faults",
                 active->device);
  if (world->options.explainer != NULL)
    tutti_explainer_launch (world->options.explainer, active->device, launch_seconds (task));
  g_queue_push_tail_link (&world->active_tasks, &active->in_world);
  tutti_events_set (&world->events, &active->wake, world->events.now + launch_seconds (task));
}

void
tutti_active_task_free (TuttiActiveTask *active)
{
  g_queue_unlink (&active->world->active_tasks, &active->in_world);
  tutti_cursor_free (active->cursor);
  g_free (active);
}
