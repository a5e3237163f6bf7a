/* Why a run stopped short, and whether a barrier held everyone. */
#include "algos/checker/machine.h"

#include "base/core/error.h"

enum { MAX_LISTED_WAITS = 8 };

/* Returns: the earliest operation of @rank that is not complete, or NULL. */
static const TuttiPostedOp *
first_incomplete (const TuttiRankState *rank)
{
  for (uint64_t age = rank->window; age > 0; age--) {
    const TuttiOpenLoop *loop = &rank->loops[(rank->n_opened - age) % rank->window];
    for (uint32_t i = 0; loop->n_incomplete > 0 && i < loop->n_tasks; i++)
      if (loop->tasks[i].state != TUTTI_TASK_COMPLETE)
        return &loop->tasks[i];
  }
  return NULL;
}

static gboolean
check_matched (const TuttiMachine *machine, const TuttiOpenLoop *loop, GError **error)
{
  for (uint32_t i = 0; loop->n_incomplete > 0 && i < loop->n_tasks; i++) {
    const TuttiOp *op = loop->tasks[i].op;
    if (tutti_op_is_transfer (op) && loop->tasks[i].partner == NULL &&
        machine->ranks[op->peer].n_opened == machine->ranks[op->peer].n_loops)
      return tutti_blame (error, loop->rank, op, "has no matching %s on rank %d",
                          op->kind == TUTTI_OP_SEND ? "receive" : "send", op->peer);
  }
  return TRUE;
}

/* Returns: the posted transfer that keeps the other end of the posted @task from starting. */
static const TuttiPostedOp *
blocker_of (const TuttiMachine *machine, const TuttiPostedOp *task)
{
  const TuttiRankState *peer = &machine->ranks[task->op->peer];
  const TuttiPostedOp *blocker = task->partner != NULL ? task->partner : first_incomplete (peer);

  for (uint32_t i = 0; blocker->state == TUTTI_TASK_WAITING;) {
    const TuttiPostedOp *needed = tutti_find_task (peer, blocker->op->needs[i++]);
    if (needed != NULL && needed->state != TUTTI_TASK_COMPLETE) {
      blocker = needed;
      i = 0;
    }
  }
  return blocker;
}

static gboolean
report_deadlock (const TuttiMachine *machine, const TuttiPostedOp *task, GError **error)
{
  g_autoptr (GHashTable) visited = g_hash_table_new (NULL, NULL);
  g_autoptr (GString) text = g_string_new (NULL);
  int n_waits = 0;

  while (g_hash_table_add (visited, (gpointer) task))
    task = blocker_of (machine, task);

  const TuttiPostedOp *first = task;
  do {
    g_autofree char *name = tutti_op_describe (task->op);
    if (++n_waits <= MAX_LISTED_WAITS)
      g_string_append_printf (text, "%srank %d waits for rank %d in %s", n_waits > 1 ? "; " : "",
                              task->loop->rank, task->op->peer, name);
    task = blocker_of (machine, task);
  } while (task != first);
  if (n_waits > MAX_LISTED_WAITS)
    g_string_append_printf (text, "; and %d more", n_waits - MAX_LISTED_WAITS);
  return tutti_fail (error, TUTTI_ERROR_FAULTY, "deadlock: %s", text->str);
}

static gboolean
check_barrier (const TuttiMachine *machine, int rank, GError **error)
{
  const TuttiRankState *state = &machine->ranks[rank];
  const size_t n_words = machine->set_words;
  g_autofree uint64_t *heard = g_memdup2 (state->heard, n_words * sizeof *heard);

  for (uint64_t i = 0; i < state->window; i++)
    for (size_t word = 0; word < state->loops[i].n_tasks * n_words; word++)
      heard[word % n_words] |= state->loops[i].heard[word];
  for (int other = 0; other < machine->n_ranks; other++)
    if (!(heard[other / 64] >> other % 64 & 1))
      return tutti_fail (error, TUTTI_ERROR_FAULTY,
                         "rank %d may leave the barrier before rank %d has entered it", rank,
                         other);
  return TRUE;
}

gboolean
tutti_check_finished (const TuttiMachine *machine, GError **error)
{
  const TuttiPostedOp *stuck = NULL;

  for (int rank = 0; rank < machine->n_ranks; rank++) {
    const TuttiRankState *state = &machine->ranks[rank];
    for (uint64_t age = state->window; age > 0; age--)
      if (!check_matched (machine, &state->loops[(state->n_opened - age) % state->window], error))
        return FALSE;
    if (stuck == NULL)
      stuck = first_incomplete (state);
  }
  if (stuck != NULL)
    return report_deadlock (machine, stuck, error);
  for (int rank = 0; machine->set_words > 0 && rank < machine->n_ranks; rank++)
    if (!check_barrier (machine, rank, error))
      return FALSE;
  return TRUE;
}
