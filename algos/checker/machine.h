/* Runs all ranks' schedules on symbols, in one order, with a send completing only together with its
 * receive. One order is enough: without races every order gives the same values, and an operation
 * that is ready stays ready, so every order gets equally far. */
#pragma once

#include "algos/checker/races.h"
#include "algos/checker/values.h"

typedef struct TuttiOpenLoop TuttiOpenLoop;
typedef struct TuttiWaiter TuttiWaiter;

/* An operation in flight. */
typedef struct TuttiPostedOp {
  const TuttiOp *op;
  TuttiOpenLoop *loop;
  struct TuttiPostedOp *partner; /* the other end of a transfer, once its loop is open */
  TuttiWaiter *waiters;
  uint32_t n_awaited;
  enum { TUTTI_TASK_WAITING, TUTTI_TASK_POSTED, TUTTI_TASK_COMPLETE } state;
} TuttiPostedOp;

struct TuttiOpenLoop {
  int rank;
  TuttiOpId first_id;
  uint32_t n_tasks, n_incomplete;
  TuttiPostedOp *tasks;
  TuttiWaiter *waiters;
  uint64_t *heard; /* in a barrier, a set for each task: the ranks that enter before it completes */
};

typedef struct {
  TuttiSchedule *schedule;
  TuttiBounds bounds;
  TuttiRaces *races;
  GHashTable *transfers; /* the tasks of the open loops, by peer, direction and tag */
  TuttiOpenLoop *loops;  /* loop i is at i % window */
  uint64_t window, n_loops, n_opened, hash;
  TuttiOpId next_id;
  uint64_t *heard; /* in a barrier, the union of the closed loops' sets */
} TuttiRankState;

typedef struct {
  int n_ranks;
  TuttiRankState *ranks;
  TuttiValues *values;
  GPtrArray *ready;
  uint64_t n_open_ops, n_steps, n_steps_foreseen;
  size_t set_words; /* the length of a set of ranks; 0 except in a barrier */

  /* Set @watched before the run to learn which operation wrote it last. */
  TuttiOpSite watched;
  char *last_writer;
} TuttiMachine;

TuttiMachine *tutti_machine_new (TuttiSchedule *const *schedules, int n_ranks);
void tutti_machine_free (TuttiMachine *machine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiMachine, tutti_machine_free)

/* Runs until nothing is ready. Unless tutti_check_finished() objects, that is the end. */
gboolean tutti_machine_run (TuttiMachine *machine, GError **error);

/* Returns: NULL if the loop of operation @id is closed, and so complete. */
TuttiPostedOp *tutti_find_task (const TuttiRankState *rank, TuttiOpId id);

/* Finds a transfer without a partner, a deadlock, or a barrier that lets a rank out early. */
gboolean tutti_check_finished (const TuttiMachine *machine, GError **error);
