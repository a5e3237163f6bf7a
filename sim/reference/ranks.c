/* Each rank is an actor that issues its operations, and each operation that takes time is another.
 * This follows docs/internals/model.md, and on purpose uses no code of sim/core. */
#include "sim/reference/ranks.h"

#include "algos/rounds/lower.h"
#include "algos/schedule/cursor.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "sim/reference/engine.h"
#include "sim/reference/network.h"
#include "sim/reference/order.h"
#include "topologies/network/tiers.h"

#include <simgrid/engine.h>
#include <simgrid/mutex.h>
#include <simgrid/semaphore.h>

enum { MAX_OPS = 2000000, MAX_UNDER_WAY = 40000 };

/* In KiB. A rank writes the loops of its schedule on its stack. */
enum { RANK_STACK = 1024, OPERATION_STACK = 48 };

typedef struct {
  sg_host_t reducer, copier;
  sg_mutex_t issuer;
} Processor;

typedef struct {
  TuttiReferenceNetwork network;
  Processor *processors; /* by device */
  GHashTable *half_posted;
  guint n_ops, n_under_way, n_ended;
  double end;
  GError *fault;
} Simulation;

typedef struct {
  Simulation *simulation;
  TuttiReferenceTask task;
  int device;
  TuttiCursor *cursor;
  guint64 number; /* of its launch */
  /* An operation that ends lends its control to an idle rank, until that has issued all it can. */
  sg_sem_t lent, returned;
  gboolean is_idle, has_borrowed;
} ActiveRank;

typedef struct {
  ActiveRank *rank;
  const TuttiOp *op;
  guint64 number; /* of the activity, once it has begun */
} Posting;

typedef struct {
  int from, to;
  uint64_t tag;
  gboolean is_argcheck, has_arrived;
  double bytes;
  Posting send, recv;
} Rendezvous;

static guint
hash_rendezvous (const void *data)
{
  const Rendezvous *rendezvous = data;

  return tutti_mix (tutti_mix (rendezvous->from, rendezvous->to), rendezvous->tag);
}

static gboolean
rendezvous_equal (const void *first, const void *second)
{
  const Rendezvous *a = first, *b = second;

  return a->from == b->from && a->to == b->to && a->tag == b->tag &&
         a->is_argcheck == b->is_argcheck;
}

static double
bytes_of (Posting posting)
{
  const TuttiSchedule *schedule = posting.rank->task.schedule;

  return (double) posting.op->count *
         (double) tutti_dtype_size (tutti_schedule_call (schedule)->dtype) /
         (double) MAX (tutti_schedule_writer (schedule)->subdivision, 1);
}

static TuttiReferenceMessage
message_of (Posting send)
{
  const TuttiReferenceTask *task = &send.rank->task;

  return (TuttiReferenceMessage){ send.rank->device, task->devices[send.op->peer],
                                  send.op,           bytes_of (send),
                                  task->costs,       task->is_argcheck };
}

static const Processor *
processor_of (const ActiveRank *rank)
{
  return &rank->simulation->processors[rank->device];
}

static void
complete (Posting posting)
{
  tutti_cursor_complete (posting.rank->cursor, posting.op);
  if (posting.rank->is_idle) {
    posting.rank->is_idle = FALSE;
    posting.rank->has_borrowed = TRUE;
    sg_sem_release (posting.rank->lent);
    sg_sem_acquire (posting.rank->returned);
  }
}

static void
give_up_control (ActiveRank *rank)
{
  const gboolean has_borrowed = rank->has_borrowed;

  rank->has_borrowed = FALSE;
  if (has_borrowed)
    sg_sem_release (rank->returned);
  else
    tutti_order_release ();
}

static void
spawn_operation (const ActiveRank *rank, void (*code) (void *data), void *data)
{
  Simulation *simulation = rank->simulation;

  if (++simulation->n_under_way <= MAX_UNDER_WAY)
    tutti_simgrid_spawn (processor_of (rank)->reducer, OPERATION_STACK, code, data);
  else if (simulation->fault == NULL)
    g_set_error (&simulation->fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "this job is too large for a reference run: over %d operations are under way at "
                 "once; use fewer ranks, or an algorithm with fewer peers",
                 MAX_UNDER_WAY);
}

static double
fence_seconds (Posting fence)
{
  const TuttiReferenceTask *task = &fence.rank->task;
  double n_pieces = 0, sends = 0, receives = 0;

  if (fence.op->launch == TUTTI_NO_LAUNCH)
    return task->costs->fence;
  for (const TuttiOp *op = fence.op + 1; op <= fence.op + fence.op->n_launched; op++) {
    if (!tutti_op_is_transfer (op)) {
      n_pieces += (double) tutti_op_count_pieces (op);
      continue;
    }
    const gboolean is_far = !tutti_shares_domain (fence.rank->simulation->network.cluster,
                                                  fence.rank->device, task->devices[op->peer]);
    *(op->kind == TUTTI_OP_SEND ? &sends : &receives) +=
        task->costs->per_peer + is_far * task->costs->per_far_peer;
  }
  return tutti_op_steps (fence.op) *
         (fence.op->launch == TUTTI_GROUP_LAUNCH
              ? task->costs->group + MAX (sends, receives)
              : task->costs->kernel * ceil (n_pieces / TUTTI_KERNEL_PIECES));
}

/* Returns: the time that the device needs for it when it does nothing else. */
static double
own_seconds (Posting posting)
{
  const TuttiOp *op = posting.op;
  const TuttiCosts *costs = posting.rank->task.costs;
  const double rate = op->kind == TUTTI_OP_COPY ? costs->copy : costs->reduce;
  const double n_passes = op->kind == TUTTI_OP_REDUCE ? op->n_sources - 1 : 1;

  if (op->kind == TUTTI_OP_FENCE)
    return fence_seconds (posting);
  return op->kind != TUTTI_OP_RECV && rate > 0
             ? tutti_op_steps (op) * n_passes * bytes_of (posting) / rate
             : 0;
}

static void
run_work (void *data)
{
  const Posting posting = *(Posting *) data;
  const Processor *processor = processor_of (posting.rank);
  const gboolean copies = posting.op->kind == TUTTI_OP_COPY && !posting.rank->task.is_lowered;

  g_free (data);
  if (posting.op->kind == TUTTI_OP_FENCE)
    tutti_simgrid_sleep (own_seconds (posting));
  else
    tutti_simgrid_work (copies ? processor->copier : processor->reducer, own_seconds (posting));
  tutti_order_acquire (posting.number);
  posting.rank->simulation->n_under_way--;
  complete (posting);
  tutti_order_release ();
}

static void
start_work (Posting posting)
{
  posting.number = tutti_order_next ();
  if (own_seconds (posting) > 0)
    spawn_operation (posting.rank, run_work, g_memdup2 (&posting, sizeof posting));
  else
    complete (posting);
}

static void
run_transfer (void *data)
{
  Rendezvous *rendezvous = data;
  const Posting send = rendezvous->send;
  const TuttiReferenceMessage message = message_of (send);

  tutti_reference_network_send (&send.rank->simulation->network, &message, send.number);
  send.rank->simulation->n_under_way--;
  rendezvous->has_arrived = TRUE;
  if (rendezvous->recv.op != NULL) {
    start_work (rendezvous->recv);
    g_free (rendezvous);
  }
  complete (send);
  tutti_order_release ();
}

/* Returns: NULL, with the fault set, if @posting does not fit what its peer has posted. */
static Rendezvous *
join_rendezvous (Posting posting)
{
  Simulation *simulation = posting.rank->simulation;
  const TuttiReferenceTask *task = &posting.rank->task;
  const gboolean sends = posting.op->kind == TUTTI_OP_SEND;
  const int here = posting.rank->device, there = task->devices[posting.op->peer];
  const Rendezvous own = { sends ? here : there, sends ? there : here, posting.op->tag,
                           task->is_argcheck, .bytes = bytes_of (posting) };
  Rendezvous *rendezvous = g_hash_table_lookup (simulation->half_posted, &own);

  if (!g_hash_table_remove (simulation->half_posted, &own))
    g_hash_table_add (simulation->half_posted, rendezvous = g_memdup2 (&own, sizeof own));

  Posting *place = sends ? &rendezvous->send : &rendezvous->recv;
  if (place->op == NULL && rendezvous->bytes == own.bytes) {
    *place = posting;
    return rendezvous;
  }
  if (simulation->fault == NULL)
    g_set_error (
        &simulation->fault, TUTTI_ERROR, TUTTI_ERROR_FAULTY,
        "the sends of device %d do not fit the receives of device %d; `tutti verify` says why",
        own.from, own.to);
  return NULL;
}

static void
start_transfer (Posting posting)
{
  const gboolean is_eager =
      !posting.rank->task.is_lowered && bytes_of (posting) <= TUTTI_EAGER_BYTES;
  Rendezvous *rendezvous = join_rendezvous (posting);

  if (rendezvous == NULL)
    return;
  if (rendezvous->has_arrived) {
    g_free (rendezvous);
    start_work (posting);
  } else if (is_eager ? posting.op->kind == TUTTI_OP_SEND
                      : rendezvous->send.op != NULL && rendezvous->recv.op != NULL) {
    rendezvous->send.number = tutti_order_next ();
    spawn_operation (posting.rank, run_transfer, rendezvous);
  }
}

static void
issue (Posting posting)
{
  const double seconds = posting.rank->task.costs->operation * tutti_op_steps (posting.op);

  if (seconds > 0 && posting.op->kind != TUTTI_OP_FENCE) {
    const guint64 number = tutti_order_next ();
    give_up_control (posting.rank);
    sg_mutex_lock (processor_of (posting.rank)->issuer);
    tutti_simgrid_sleep (seconds);
    sg_mutex_unlock (processor_of (posting.rank)->issuer);
    tutti_order_acquire (number);
  }
  if (tutti_op_is_transfer (posting.op))
    start_transfer (posting);
  else
    start_work (posting);
}

static void
run_rank (void *data)
{
  ActiveRank *rank = data;
  Simulation *simulation = rank->simulation;
  const TuttiCosts *costs = rank->task.costs;

  tutti_simgrid_sleep (rank->task.launches_fast ? costs->fast_launch : costs->launch);
  tutti_order_acquire (rank->number);
  while (simulation->fault == NULL) {
    const TuttiOp *op = tutti_cursor_next (rank->cursor);
    if (op != NULL) {
      issue ((Posting){ rank, op, 0 });
    } else if (tutti_cursor_finished (rank->cursor)) {
      break;
    } else {
      rank->is_idle = TRUE;
      give_up_control (rank);
      sg_sem_acquire (rank->lent);
    }
  }
  if (simulation->fault != NULL)
    tutti_simgrid_stop_others ();
  simulation->n_ended++;
  simulation->end = simgrid_get_clock ();
  give_up_control (rank);
}

static gboolean
add_processor (const ActiveRank *rank, GError **error)
{
  const TuttiDeviceSpeeds speeds =
      tutti_device_speeds (rank->simulation->network.cluster, rank->device);

  if (speeds.reduce == 0)
    return tutti_refuse (error, "device %d has failed, but the job needs it", rank->device);
  if (processor_of (rank)->reducer == NULL)
    rank->simulation->processors[rank->device] =
        (Processor){ tutti_simgrid_add_host (speeds.reduce), tutti_simgrid_add_host (speeds.copy),
                     sg_mutex_init () };
  return TRUE;
}

/* Goes through the schedule once, as if nothing took time. */
static gboolean
declare_messages (ActiveRank *rank, GError **error)
{
  Simulation *simulation = rank->simulation;

  for (const TuttiOp *op; (op = tutti_cursor_next (rank->cursor)) != NULL;) {
    if (++simulation->n_ops > MAX_OPS)
      return tutti_refuse (error,
                           "this job is too large for a reference run: it has over %d million "
                           "operations; use fewer ranks or bytes, or larger loops",
                           MAX_OPS / 1000000);
    if (op->kind == TUTTI_OP_SEND) {
      const TuttiReferenceMessage message = message_of ((Posting){ rank, op, 0 });
      if (!tutti_reference_network_declare (&simulation->network, &message, error))
        return FALSE;
    }
    tutti_cursor_complete (rank->cursor, op);
  }
  if (tutti_cursor_fault (rank->cursor) != NULL) {
    g_propagate_error (error, g_error_copy (tutti_cursor_fault (rank->cursor)));
    return FALSE;
  }
  tutti_cursor_rewind (rank->cursor);
  return TRUE;
}

gboolean
tutti_reference_run (const TuttiCluster *cluster, TuttiNetworkModel model, const GArray *tasks,
                     double *seconds, GError **error)
{
  if (!tutti_simgrid_open (model))
    return tutti_fail (
        error, TUTTI_ERROR_SYSTEM,
        "this process has used SimGrid's engine already, and SimGrid allows no second one");

  Simulation simulation = { tutti_reference_network (cluster, model),
                            g_new0 (Processor, tutti_cluster_size (cluster)),
                            .half_posted = g_hash_table_new (hash_rendezvous, rendezvous_equal) };
  g_autofree ActiveRank *ranks = g_new (ActiveRank, tasks->len);
  for (guint i = 0; i < tasks->len; i++) {
    const TuttiReferenceTask task = g_array_index (tasks, TuttiReferenceTask, i);
    ranks[i] = (ActiveRank){ &simulation,
                             task,
                             task.devices[tutti_schedule_call (task.schedule)->rank],
                             tutti_cursor_new (task.schedule),
                             tutti_order_next (),
                             sg_sem_init (0),
                             .returned = sg_sem_init (0) };
    if (!add_processor (&ranks[i], error) || !declare_messages (&ranks[i], error))
      return FALSE;
  }
  for (guint i = 0; i < tasks->len; i++)
    tutti_simgrid_spawn (processor_of (&ranks[i])->reducer, RANK_STACK, run_rank, &ranks[i]);
  tutti_simgrid_run ();
  *seconds = simulation.end;
  if (simulation.fault != NULL) {
    g_propagate_error (error, simulation.fault);
    return FALSE;
  }
  return (simulation.n_ended == tasks->len && g_hash_table_size (simulation.half_posted) == 0) ||
         tutti_fail (
             error, TUTTI_ERROR_FAULTY,
             "deadlock: some sends or receives never meet their peers'; `tutti verify` says which");
}
