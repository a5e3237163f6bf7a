#include "algos/checker/machine.h"

#include "algos/checker/proof.h"
#include "base/core/arith.h"
#include "base/core/error.h"

enum { SAMPLED_RANKS = 64 };

struct TuttiWaiter {
  TuttiPostedOp *task;
  TuttiWaiter *next;
};

static guint
hash_transfer (gconstpointer key)
{
  const TuttiOp *op = ((const TuttiPostedOp *) key)->op;
  return tutti_mix (op->tag * 0x9e3779b1U, (uint64_t) op->peer << 1 | (op->kind == TUTTI_OP_SEND));
}

static gboolean
transfers_equal (gconstpointer a, gconstpointer b)
{
  const TuttiOp *x = ((const TuttiPostedOp *) a)->op, *y = ((const TuttiPostedOp *) b)->op;
  return x->tag == y->tag && x->peer == y->peer &&
         (x->kind == TUTTI_OP_SEND) == (y->kind == TUTTI_OP_SEND);
}

static void
init_rank (TuttiMachine *machine, int rank, TuttiSchedule *schedule)
{
  const TuttiWriter *writer = tutti_schedule_writer (schedule);
  const uint64_t window = MIN ((uint64_t) writer->window, writer->n_loops);
  TuttiRankState *state = &machine->ranks[rank];

  *state = (TuttiRankState){ .schedule = schedule,
                             .races = tutti_races_new (rank),
                             .transfers = g_hash_table_new (hash_transfer, transfers_equal),
                             .loops = g_new0 (TuttiOpenLoop, window),
                             .window = window,
                             .n_loops = writer->n_loops,
                             .hash = tutti_schedule_hash_seed (schedule),
                             .next_id = 1,
                             .heard = g_new0 (uint64_t, machine->set_words) };
  tutti_bounds_init (&state->bounds, schedule);
  if (machine->set_words > 0)
    state->heard[rank / 64] = (uint64_t) 1 << rank % 64;
}

TuttiMachine *
tutti_machine_new (TuttiSchedule *const *schedules, int n_ranks)
{
  const gboolean is_barrier = tutti_schedule_call (schedules[0])->op == TUTTI_BARRIER;
  TuttiMachine *machine = g_new (TuttiMachine, 1);

  *machine = (TuttiMachine){ .n_ranks = n_ranks,
                             .ranks = g_new (TuttiRankState, n_ranks),
                             .values = tutti_values_new (schedules, n_ranks),
                             .ready = g_ptr_array_new (),
                             .set_words = is_barrier ? tutti_ceil_div (n_ranks, 64) : 0,
                             .watched.rank = -1 };
  for (int rank = 0; rank < n_ranks; rank++)
    init_rank (machine, rank, schedules[rank]);
  return machine;
}

static void
clear_loop (TuttiOpenLoop *loop)
{
  g_free (loop->tasks);
  g_free (loop->waiters);
  g_free (loop->heard);
  *loop = (TuttiOpenLoop){ 0 };
}

void
tutti_machine_free (TuttiMachine *machine)
{
  for (int rank = 0; rank < machine->n_ranks; rank++) {
    TuttiRankState *state = &machine->ranks[rank];
    for (uint64_t i = 0; i < state->window; i++)
      clear_loop (&state->loops[i]);
    tutti_intervals_clear (&state->bounds.results);
    g_clear_pointer (&state->races, tutti_races_free);
    g_hash_table_unref (state->transfers);
    g_free (state->loops);
    g_free (state->heard);
  }
  tutti_values_free (machine->values);
  g_ptr_array_unref (machine->ready);
  g_free (machine->ranks);
  g_free (machine->last_writer);
  g_free (machine);
}

TuttiPostedOp *
tutti_find_task (const TuttiRankState *rank, TuttiOpId id)
{
  for (uint64_t age = 1; age <= MIN (rank->window, rank->n_opened); age++) {
    const TuttiOpenLoop *loop = &rank->loops[(rank->n_opened - age) % rank->window];
    if (id >= loop->first_id)
      return &loop->tasks[id - loop->first_id];
  }
  return NULL;
}

static uint64_t *
heard_by (const TuttiMachine *machine, const TuttiPostedOp *task)
{
  return task->loop->heard + (task - task->loop->tasks) * machine->set_words;
}

static void
unite (const TuttiMachine *machine, uint64_t *set, const uint64_t *more)
{
  for (size_t i = 0; i < machine->set_words; i++)
    set[i] |= more[i];
}

static void
tell (const TuttiMachine *machine, const TuttiPostedOp *task, const TuttiPostedOp *earlier)
{
  if (machine->set_words > 0)
    unite (machine, heard_by (machine, task), heard_by (machine, earlier));
}

static void
await_needs (TuttiMachine *machine, TuttiPostedOp *task, TuttiWaiter *waiters)
{
  const TuttiRankState *rank = &machine->ranks[task->loop->rank];

  if (machine->set_words > 0)
    unite (machine, heard_by (machine, task), rank->heard);
  for (uint32_t i = 0; i < task->op->n_needs; i++) {
    TuttiPostedOp *needed = tutti_find_task (rank, task->op->needs[i]);
    if (needed != NULL && needed->state == TUTTI_TASK_COMPLETE) {
      tell (machine, task, needed);
    } else if (needed != NULL) {
      waiters[i] = (TuttiWaiter){ task, needed->waiters };
      needed->waiters = &waiters[i];
      task->n_awaited++;
    }
  }
  if (task->n_awaited == 0)
    g_ptr_array_add (machine->ready, task);
}

static gboolean
pair_up (TuttiMachine *machine, TuttiPostedOp *task, GError **error)
{
  const TuttiOp *op = task->op;
  const int rank = task->loop->rank;
  const TuttiOp other_end = { .kind = op->kind == TUTTI_OP_SEND ? TUTTI_OP_RECV : TUTTI_OP_SEND,
                              .peer = rank,
                              .tag = op->tag };

  if (!g_hash_table_add (machine->ranks[rank].transfers, task))
    return tutti_blame (error, rank, op, "has the tag of an earlier transfer");

  TuttiPostedOp *partner = g_hash_table_lookup (machine->ranks[op->peer].transfers,
                                                &(TuttiPostedOp){ .op = &other_end });
  if (partner == NULL || partner->partner != NULL)
    return TRUE;
  if (partner->op->count != op->count || partner->op->lane != op->lane) {
    g_autofree char *other = tutti_op_describe (partner->op);
    if (partner->op->count == op->count)
      return tutti_blame (error, rank, op, "takes another lane than %s of rank %d", other,
                          op->peer);
    return tutti_blame (error, rank, op,
                        "moves %" PRIu64 " elements, but %s of rank %d moves %" PRIu64, op->count,
                        other, op->peer, partner->op->count);
  }
  partner->partner = task;
  task->partner = partner;
  return TRUE;
}

/* So that a refusal comes at once, a first loop stands for all of its rank's, and the first ranks
 * for all ranks; these with a margin, as a root may do more than the others. */
static gboolean
charge (TuttiMachine *machine, const TuttiRankState *rank, const TuttiLoop *loop, GError **error)
{
  const uint64_t limit = TUTTI_CHECK_MAX_STEPS;
  uint64_t n_steps = 1 + loop->n_ops * machine->set_words;

  for (uint32_t i = 0; i < loop->n_ops; i++)
    n_steps += 1 + tutti_op_count_pieces (&loop->ops[i]);
  machine->n_steps += n_steps;
  machine->n_open_ops += loop->n_ops;
  if (rank->n_opened == 0)
    machine->n_steps_foreseen += MIN (n_steps, limit) * MIN (rank->n_loops, limit);
  const gboolean sampled = rank->n_opened == 0 && rank - machine->ranks == SAMPLED_RANKS;
  if (machine->n_open_ops > TUTTI_CHECK_MAX_OPEN_OPS ||
      (sampled &&
       machine->n_open_ops / SAMPLED_RANKS * machine->n_ranks > 3 * TUTTI_CHECK_MAX_OPEN_OPS / 2))
    return tutti_refuse (error,
                         "too large to check: more than %" PRIu64 " operations are in flight; "
                         "try fewer ranks",
                         TUTTI_CHECK_MAX_OPEN_OPS);
  if (machine->n_steps > limit || machine->n_steps_foreseen > limit ||
      tutti_values_count_writes (machine->values) > limit)
    return tutti_refuse (
        error, "too large to check: more than %" PRIu64 " steps; try fewer loops or ranks", limit);
  return TRUE;
}

static void
close_loop (TuttiMachine *machine, TuttiRankState *rank, TuttiOpenLoop *loop)
{
  for (uint32_t i = 0; i < loop->n_tasks; i++) {
    if (tutti_op_is_transfer (loop->tasks[i].op))
      g_hash_table_remove (rank->transfers, &loop->tasks[i]);
    if (machine->set_words > 0)
      unite (machine, rank->heard, heard_by (machine, &loop->tasks[i]));
  }
  machine->n_open_ops -= loop->n_tasks;
  clear_loop (loop);
}

static gboolean
open_loop (TuttiMachine *machine, TuttiRankState *rank, TuttiOpenLoop *open, GError **error)
{
  const TuttiLoop *loop = tutti_schedule_loop (rank->schedule, rank->n_opened, error);
  size_t n_needs = 0;

  if (loop == NULL || !charge (machine, rank, loop, error))
    return FALSE;
  for (uint32_t i = 0; i < loop->n_ops; i++)
    n_needs += loop->ops[i].n_needs;
  *open = (TuttiOpenLoop){ .rank = (int) (rank - machine->ranks),
                           .first_id = rank->next_id,
                           .n_tasks = loop->n_ops,
                           .n_incomplete = loop->n_ops,
                           .tasks = g_new (TuttiPostedOp, loop->n_ops),
                           .waiters = g_new (TuttiWaiter, n_needs),
                           .heard = g_new0 (uint64_t, loop->n_ops * machine->set_words) };
  rank->hash = tutti_mix (rank->hash, loop->hash);
  if (++rank->n_opened > rank->window)
    tutti_races_slide (rank->races, rank->loops[rank->n_opened % rank->window].first_id);

  n_needs = 0;
  for (uint32_t i = 0; i < loop->n_ops; i++) {
    const TuttiOp *op = &loop->ops[i];
    open->tasks[i] = (TuttiPostedOp){ .op = op, .loop = open };
    if (!tutti_check_form (&rank->bounds, op, rank->next_id++, error) ||
        !tutti_races_add (rank->races, op, error) ||
        (tutti_op_is_transfer (op) && !pair_up (machine, &open->tasks[i], error)))
      return FALSE;
    await_needs (machine, &open->tasks[i], op->n_needs > 0 ? &open->waiters[n_needs] : NULL);
    n_needs += op->n_needs;
  }
  if (rank->n_opened == rank->n_loops)
    g_clear_pointer (&rank->races, tutti_races_free);
  return TRUE;
}

/* Opens as many loops as the window allows. */
static gboolean
slide (TuttiMachine *machine, TuttiRankState *rank, GError **error)
{
  while (rank->n_opened < rank->n_loops) {
    TuttiOpenLoop *oldest = &rank->loops[rank->n_opened % rank->window];
    if (oldest->n_incomplete > 0)
      break;
    close_loop (machine, rank, oldest);
    if (!open_loop (machine, rank, oldest, error))
      return FALSE;
  }
  return TRUE;
}

static void
watch (TuttiMachine *machine, const TuttiOp *op)
{
  TuttiPiece piece;

  for (TuttiWalk walk = tutti_walk (op->target); tutti_walk_next (&walk, &piece);)
    if (piece.buffer == machine->watched.buffer &&
        machine->watched.offset - piece.offset < piece.length) {
      g_free (machine->last_writer);
      machine->last_writer = tutti_op_describe (op);
    }
}

static gboolean
complete (TuttiMachine *machine, TuttiPostedOp *task, GError **error)
{
  task->state = TUTTI_TASK_COMPLETE;
  for (const TuttiWaiter *waiter = task->waiters; waiter != NULL; waiter = waiter->next) {
    tell (machine, waiter->task, task);
    if (--waiter->task->n_awaited == 0)
      g_ptr_array_add (machine->ready, waiter->task);
  }
  return --task->loop->n_incomplete > 0 ||
         slide (machine, &machine->ranks[task->loop->rank], error);
}

static gboolean
start (TuttiMachine *machine, TuttiPostedOp *task, GError **error)
{
  TuttiPostedOp *send = NULL;

  task->state = TUTTI_TASK_POSTED;
  if (tutti_op_is_transfer (task->op)) {
    if (task->partner == NULL || task->partner->state != TUTTI_TASK_POSTED)
      return TRUE;
    send = task->op->kind == TUTTI_OP_SEND ? task : task->partner;
    task = send->partner;
    /* The sender learns nothing: a small message leaves without waiting for its receive. */
    tell (machine, task, send);
  }

  const int rank = task->loop->rank;
  if (rank == machine->watched.rank)
    watch (machine, task->op);
  if (task->op->count > 0 &&
      !tutti_values_apply (machine->values, rank, task->op, send != NULL ? send->op : NULL, error))
    return FALSE;
  return complete (machine, task, error) && (send == NULL || complete (machine, send, error));
}

gboolean
tutti_machine_run (TuttiMachine *machine, GError **error)
{
  GPtrArray *ready = machine->ready;

  for (int rank = 0; rank < machine->n_ranks; rank++)
    if (!slide (machine, &machine->ranks[rank], error))
      return FALSE;
  while (ready->len > 0)
    if (!start (machine, g_ptr_array_steal_index_fast (ready, ready->len - 1), error))
      return FALSE;
  return TRUE;
}
