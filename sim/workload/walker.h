/* The graph walker takes ranks through a workload's programs. It says which action may start, and
 * remembers what waited for what. Its caller keeps the time. */
#pragma once

#include "sim/workload/workload.h"

typedef struct TuttiWalker TuttiWalker;

/* One action as one rank runs it. */
typedef struct TuttiRunningAction {
  TuttiWalker *walker;
  const TuttiAction *action;
  int rank;
  uint32_t n_unmet;
  double started, ended;
  struct TuttiRunningAction *cause; /* whose end let it start */
} TuttiRunningAction;

/* Must not finish @running before it returns. */
typedef void (*TuttiActionFunc) (TuttiRunningAction *running, void *data);

/* @n_ranks is the workload's, or else one rank stands for each program. */
TuttiWalker *tutti_walker_new (const TuttiWorkload *workload, int n_ranks, TuttiActionFunc start,
                               void *data);
void tutti_walker_free (TuttiWalker *walker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiWalker, tutti_walker_free)

void *tutti_walker_data (const TuttiWalker *walker);

void tutti_walker_begin (TuttiWalker *walker, double now);
void tutti_walker_finish (TuttiRunningAction *running, double now);

/* Ask when the time of @running is up. Returns: the seconds that it needs on top, because calls
 * have slowed its device since it started or was last asked about; 0 once it may finish. */
double tutti_walker_overtime (TuttiRunningAction *running, double now);

/* A receive that was waiting when @send started spent that time because of the send. */
void tutti_walker_blame (TuttiRunningAction *recv, TuttiRunningAction *send);

gboolean tutti_walker_is_done (const TuttiWalker *walker);

/* Refuses if actions are left. */
gboolean tutti_walker_check (const TuttiWalker *walker, GError **error);

/* Returns: the time of the last end. Adds to @on_path the seconds that each call takes of the chain
 * of waits that leads there, or from computation. */
double tutti_walker_close (const TuttiWalker *walker, double *on_path);

/* Returns: (transfer full): for each program, a TuttiActionSpan for each action of its first rank.
 * It is empty unless the workload keeps spans. */
GPtrArray *tutti_walker_spans (const TuttiWalker *walker);
