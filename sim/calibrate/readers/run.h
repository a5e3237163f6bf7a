/* One run of a benchmark in a log: its rows, and what they show of its operator and ranks. */
#pragma once

#include "sim/calibrate/readers/source.h"

typedef struct {
  int line;
  uint64_t bytes;
  double seconds;
  TuttiDtype dtype;
} TuttiLogRow;

/* Where a row of nccl-tests has its values, counted from the first time. */
typedef struct {
  int n_values;
  int algbw, busbw, checks[2];
  gboolean has_cpu_times; /* which say nothing of the collective */
} TuttiLogColumns;

typedef struct {
  int op; /* if the log names it */
  TuttiLogColumns columns;
  GArray *rows;
  GHashTable *hosts; /* their numbers of ranks, by name */
  int n_listed, last_rank;
  gboolean has_groups;
  /* What the rows allow: operators as bits, blocks to a buffer, and busbw over algbw. */
  unsigned possible;
  uint64_t n_blocks;
  double least_factor, most_factor;
} TuttiLogRun;

void tutti_log_run_init (TuttiLogRun *run);
void tutti_log_run_clear (TuttiLogRun *run);

/* Notes a line of the list of devices. */
void tutti_log_run_add_rank (TuttiLogRun *run, int rank, int group, const char *host);

/* Turns the rows into measurements. */
gboolean tutti_log_run_finish (const TuttiLogRun *run, TuttiSource *source, GError **error);

/* @names are the words of nccl-tests' column header. Returns: whether they make sense. */
gboolean tutti_nccl_read_columns (TuttiLogRun *run, char *const *names);

/* Adds the row that is made of @words, or counts it in @skipped.
 * Returns: FALSE, having done neither, if they are no whole row. */
gboolean tutti_nccl_read_row (TuttiLogRun *run, char *const *words, int line,
                              TuttiSkipped *skipped);
