/* Runs independent tasks on all cores. SimGrid allows one engine a process, so workers are forks.
 */
#pragma once

#include <glib.h>

typedef struct {
  size_t n_tasks;
  size_t result_size;
  /* Runs in a worker: only what it stores in @result comes back. */
  void (*run) (size_t task, void *result, void *data);
  /* Runs in the caller, now and then. May be NULL. */
  void (*progress) (size_t n_done, void *data);
  void *data;
} TuttiTaskSet;

/* Returns: how many this process may use. */
int tutti_count_cores (void);

/* Fills @results, an array of work->n_tasks. With @n_workers 0 there is one for each core. */
gboolean tutti_work (const TuttiTaskSet *work, int n_workers, void *results, GError **error);
