/* Runs independent tasks on all cores. SimGrid allows one engine a process, so workers are forks.
 */
#pragma once

#include <glib.h>

#define TUTTI_MAX_WORKERS 1024

/* How the process of an isolated task has ended. */
typedef struct {
  int status;                  /* as waitpid() gives it */
  const char *output, *errors; /* what it wrote to standard output and to standard error */
} TuttiTaskExit;

typedef struct {
  size_t n_tasks;
  size_t result_size;
  /* Runs in a worker: only what it stores in @result comes back. */
  void (*run) (size_t task, void *result, void *data);
  /* Runs in the caller, now and then. May be NULL. */
  void (*progress) (size_t n_done, void *data);
  void *data;
  /* If this is set, tasks are isolated: each has a process of its own, which may exit or crash. It
   * runs in the caller as each ends, and FALSE stops them all. */
  gboolean (*finished) (size_t task, const TuttiTaskExit *exit, void *data, GError **error);
} TuttiTaskSet;

/* Returns: how many this process may use. */
int tutti_count_cores (void);

/* Fills @results, which has room for all tasks and starts as zeros in each worker. With @n_workers
 * 0 there is one for each core. */
gboolean tutti_work (const TuttiTaskSet *tasks, int n_workers, void *results, GError **error);
