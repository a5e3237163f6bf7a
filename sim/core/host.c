#include "sim/core/host.h"

#include "algos/cost/cost.h"

/* How many of a rank's last operands are remembered. Older ones were last used a call ago. */
enum { N_USES = 64 };

typedef struct {
  TuttiPiece piece;
  TuttiOpKind kind;
  double traffic; /* the processor's, before this use */
  double staging; /* the seconds of putting a message here only for a reduction to read */
  /* A result that is read again is not written past the cache. It is fetched, and also written back
   * at so many seconds a byte. */
  double write_back;
} Use;

struct TuttiProcessor {
  TuttiResource time;
  TuttiResource cores; /* of the node; only its first device's serves */
  double traffic;      /* bytes read and written so far */
  uint64_t n_uses;
  Use uses[N_USES];
};

typedef struct {
  TuttiFlow flow;
  TuttiHop hops[2];
  TuttiHostTransfer *on_host;
} HostWork;

/* A transfer goes in pieces, so its sender, its links and its receiver work at the same time. */
struct TuttiHostTransfer {
  TuttiTransfer *transfer;
  TuttiTransferFunc depart, arrive;
  TuttiEvent event;
  HostWork sending, receiving;
  int n_unfinished;
};

static const TuttiCluster *
cluster_of (TuttiActiveOp end)
{
  return end.active->world->network.cluster;
}

static TuttiProcessor *
processor_of (TuttiWorld *world, int number)
{
  TuttiSimDevice *device = &world->devices[number];

  if (device->processor == NULL) {
    device->processor = tutti_arena_alloc (&world->arena, sizeof *device->processor);
    *device->processor = (TuttiProcessor){ .time.capacity = device->reducer.capacity,
                                           .cores.capacity = world->network.cluster->host.cores };
  }
  return device->processor;
}

void
tutti_host_place (TuttiWorld *world, int device, TuttiHop *hops)
{
  const int first = device - tutti_local_device (world->network.cluster, device);

  hops[0].resource = &processor_of (world, device)->time;
  hops[1].resource = &processor_of (world, first)->cores;
}

static double
working_set (const TuttiActiveTask *active)
{
  const TuttiCall *call = tutti_schedule_call (active->task.schedule);
  const double input = (double) tutti_call_extent (call, TUTTI_INPUT);
  const double output = (double) tutti_call_extent (call, TUTTI_OUTPUT);
  const double scratch = (double) tutti_schedule_writer (active->task.schedule)->scratch_count;

  return (call->in_place ? MAX (input, output) : input + output) *
             (double) tutti_dtype_size (call->dtype) +
         scratch * active->element_size;
}

/* Returns: the last use of the start of @piece, or NULL if it is forgotten. */
static const Use *
last_use (const TuttiProcessor *processor, TuttiPiece piece)
{
  for (uint64_t age = 1; age <= MIN (processor->n_uses, N_USES); age++) {
    const Use *use = &processor->uses[(processor->n_uses - age) % N_USES];
    if (use->piece.buffer == piece.buffer && use->piece.offset <= piece.offset &&
        piece.offset < use->piece.offset + use->piece.length)
      return use;
  }
  return NULL;
}

static TuttiPiece
first_piece (TuttiRange range)
{
  const TuttiWalk walk = tutti_walk (range);

  return tutti_walk_peek (&walk);
}

/* Such an operation must wait for the send, so its messages are received into the scratch. */
static gboolean
overwrites_sent_data (const TuttiProcessor *processor, const TuttiOp *op)
{
  const Use *last =
      op->kind != TUTTI_OP_SEND ? last_use (processor, first_piece (op->target)) : NULL;

  return last != NULL && last->kind == TUTTI_OP_SEND;
}

/* The engine goes in step through a send and a copy or two-sided sum of the same data, if at most
 * one message lies between them. */
static gboolean
runs_in_step (const TuttiOp *op, const Use *last, double distance, double bytes)
{
  return last != NULL && last->kind == TUTTI_OP_SEND && op->kind != TUTTI_OP_SEND &&
         op->n_sources <= 2 && distance <= 2 * bytes;
}

/* Returns: the seconds of refilling @end's operands, each of which has @bytes. The engine reduces
 * the last message of a sum as it arrives, so a reduction gets back what one staging has cost. */
static double
use_operands (TuttiActiveOp end, double bytes)
{
  TuttiProcessor *processor = processor_of (end.active->world, end.active->device);
  const TuttiOp *op = end.op;
  const double whole = working_set (end.active);
  const gboolean has_own_target =
      op->kind != TUTTI_OP_SEND &&
      !(op->n_sources > 0 && tutti_range_equal (op->target, op->sources[0]));
  const uint32_t n_operands = op->n_sources + has_own_target;
  const double copying = tutti_time_at (bytes, end.active->task.costs->copy);
  const gboolean is_late = overwrites_sent_data (processor, op);
  double seconds = 0, saved = 0;

  for (uint32_t i = 0; i < n_operands; i++) {
    const gboolean is_source = i < op->n_sources;
    const TuttiPiece piece = first_piece (is_source ? op->sources[i] : op->target);
    const Use *last = last_use (processor, piece);
    const double distance = last != NULL ? MIN (processor->traffic - last->traffic, whole) : whole;
    const double refill = is_source && !is_late && runs_in_step (op, last, distance, bytes)
                              ? 0
                              : tutti_host_refill (&cluster_of (end)->host, distance);

    seconds += bytes * (refill + (is_source && last != NULL ? last->write_back : 0));
    if (op->kind == TUTTI_OP_REDUCE && !is_late && last != NULL && last->staging > 0)
      saved = MAX (saved, last->staging + bytes * refill);
    processor->uses[processor->n_uses++ % N_USES] =
        (Use){ piece, op->kind, processor->traffic,
               .staging = op->feeds_reduce ? copying + bytes * refill : 0,
               .write_back = is_source || op->feeds_reduce ? 0 : refill };
  }
  processor->traffic += bytes * n_operands;
  return seconds - saved;
}

static gboolean
stays_in_node (TuttiActiveOp end)
{
  const TuttiCluster *cluster = cluster_of (end);

  return tutti_node_of (cluster, end.active->device) ==
         tutti_node_of (cluster, end.active->task.devices[end.op->peer]);
}

static const TuttiHandling *
handling_of (TuttiActiveOp end)
{
  return stays_in_node (end) ? &cluster_of (end)->host.intra : &cluster_of (end)->host.nic;
}

static double
latency_of (TuttiActiveOp end)
{
  return stays_in_node (end) ? cluster_of (end)->intra.latency : cluster_of (end)->nic.latency;
}

static double
work_in_cache (TuttiActiveOp end, double bytes)
{
  const TuttiCosts *costs = end.active->task.costs;
  const double copying = tutti_time_at (bytes, costs->copy);
  const double reducing = tutti_time_at (bytes, costs->reduce);

  if (end.op->kind == TUTTI_OP_COPY)
    return copying;
  if (!tutti_op_is_transfer (end.op))
    return end.op->kind == TUTTI_OP_REDUCE ? reducing * (end.op->n_sources - 1) : reducing;

  /* A receive that reduces does so in place of a copy. */
  return tutti_handling_seconds (handling_of (end), bytes) +
         (end.op->kind == TUTTI_OP_RECV_REDUCE ? MAX (reducing - copying, 0) : 0);
}

double
tutti_host_eager_bytes (TuttiActiveOp end)
{
  return handling_of (end)->eager;
}

double
tutti_host_work (TuttiActiveOp end)
{
  const double bytes = (double) end.op->count * end.active->element_size;
  const double seconds = work_in_cache (end, bytes) + use_operands (end, bytes);

  return MAX (seconds, 0) * tutti_op_steps (end.op);
}

static void
finish_part (TuttiHostTransfer *on_host)
{
  TuttiTransfer *transfer = on_host->transfer;
  const TuttiTransferFunc arrive = on_host->arrive;

  if (--on_host->n_unfinished > 0)
    return;
  tutti_pool_give (&transfer->send.active->world->host_transfers, on_host);
  arrive (transfer);
}

void
tutti_host_carried (TuttiTransfer *transfer)
{
  finish_part (transfer->on_host);
}

static void
on_work_done (TuttiFlow *flow)
{
  finish_part (TUTTI_OWNER (HostWork, flow, flow)->on_host);
}

static void
start_work (TuttiHostTransfer *on_host, HostWork *work, TuttiActiveOp end)
{
  TuttiWorld *world = end.active->world;

  work->on_host = on_host;
  tutti_host_place (world, end.active->device, work->hops);
  tutti_flow_init (&work->flow, &world->flows, work->hops, G_N_ELEMENTS (work->hops), on_work_done);
  tutti_flow_start (&work->flow, tutti_host_work (end));
}

static void
on_first_piece (TuttiEvent *event)
{
  TuttiHostTransfer *on_host = TUTTI_OWNER (TuttiHostTransfer, event, event);

  start_work (on_host, &on_host->receiving, on_host->transfer->recv);
}

static void
on_allowed (TuttiEvent *event)
{
  TuttiHostTransfer *on_host = TUTTI_OWNER (TuttiHostTransfer, event, event);
  const TuttiActiveOp send = on_host->transfer->send;
  TuttiEventQueue *events = &send.active->world->events;
  const double piece = tutti_time_at (TUTTI_EAGER_BYTES, handling_of (send)->rate);

  start_work (on_host, &on_host->sending, send);
  on_host->depart (on_host->transfer);
  if (on_host->transfer->is_eager)
    return;
  on_host->event = (TuttiEvent){ .fire = on_first_piece };
  tutti_events_set (events, &on_host->event,
                    events->now + (latency_of (send) + piece) * tutti_op_steps (send.op));
}

void
tutti_host_send (TuttiTransfer *transfer, TuttiTransferFunc depart, TuttiTransferFunc arrive)
{
  TuttiWorld *world = transfer->send.active->world;
  TuttiHostTransfer *on_host =
      tutti_pool_take (&world->host_transfers, &world->arena, sizeof *on_host);
  const double ready_signal = latency_of (transfer->send) * tutti_op_steps (transfer->send.op);

  *on_host = (TuttiHostTransfer){ transfer, depart, arrive, .event.fire = on_allowed,
                                  .n_unfinished = transfer->is_eager ? 2 : 3 };
  transfer->on_host = on_host;
  tutti_events_set (
      &world->events, &on_host->event,
      MAX (world->events.now, transfer->is_eager ? 0 : transfer->posted + ready_signal));
}
