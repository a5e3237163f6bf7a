/* The tuner's search for one call. It proposes choices in rounds and is told their times; it
 * simulates nothing itself. */
#pragma once

#include "algos/export/target.h"
#include "algos/job/job.h"

typedef struct {
  TuttiChoice choice;
  double give_up_after; /* past this time it is of no interest; 0 is never */
  int lead;             /* the search's own note */
  /* Filled in by the caller. */
  double seconds; /* INFINITY if given up or refused */
  uint64_t n_loops, n_transfers;
  double max_ops; /* beyond which it is not worth simulating; 0 leaves that to the tuner */
} TuttiTrial;

typedef struct TuttiSearch TuttiSearch;

/* With @is_free it may leave what the target of @limits can do. */
TuttiSearch *tutti_search_new (const TuttiCluster *cluster, const TuttiRequest *request,
                               const TuttiChoice *wanted, TuttiLimits limits, gboolean is_free,
                               GError **error);
void tutti_search_free (TuttiSearch *search);

/* Only a choice faster than @seconds is of use. If there is none, the best time may stay infinite.
 */
void tutti_search_set_bar (TuttiSearch *search, double seconds);

/* Lowers the bar to @seconds, and ends the search if its bound or estimates leave it no chance. */
void tutti_search_demand (TuttiSearch *search, double seconds);

double tutti_search_bound (const TuttiSearch *search);

/* Appends the next round to @trials, an array of TuttiTrial; nothing once the search is over. */
void tutti_search_propose (TuttiSearch *search, GArray *trials);
void tutti_search_learn (TuttiSearch *search, const TuttiTrial *trial);

const TuttiTrial *tutti_search_best (const TuttiSearch *search);
int tutti_search_count_trials (const TuttiSearch *search);

/* Returns: (transfer full): the job of @choice. Refuses rounds that no real job could work out. */
TuttiJob *tutti_search_job (const TuttiSearch *search, const TuttiChoice *choice, GError **error);
