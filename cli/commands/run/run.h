/* The parts of `tutti run`: run.c reads the options, rank.c is one rank, memory.c sees that the
 * ranks fit this machine, and vendor.c runs on GPUs. */
#pragma once

#include "cli/launch/ranks.h"
#include "cli/launch/supervisor.h"
#include "cli/options/study.h"
#include "exec/bench/checked.h"

typedef struct {
  TuttiRankSettings ranks;
  gboolean is_shared;
  int iters, warmup; /* -1 adapts to the case */
  TuttiFormat format;
} TuttiRunSettings;

/* Runs all cases as one rank. Rank 0 prints the results. Fails if any element was wrong. */
gboolean tutti_run_rank (TuttiEngine *engine, const TuttiStudy *study,
                         const TuttiRunSettings *settings, GError **error);

/* Runs all cases on this machine's GPUs. @sizes is the default for --bytes. */
gboolean tutti_run_vendor (const TuttiOptions *options, const TuttiRunSettings *settings,
                           const char *sizes, GError **error);

/* Refuses a case that has no job, or whose buffers do not fit this machine. @is_here tells by
 * device which ranks run on it; NULL is all. */
gboolean tutti_run_check_cases (const TuttiStudy *study, const gboolean *is_here, GError **error);
