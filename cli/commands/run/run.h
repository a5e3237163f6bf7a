/* The parts of `tutti run`: run.c reads the options, rank.c is one rank, memory.c sees that the
 * ranks fit this machine, and gpu.c finds GPUs. */
#pragma once

#include "cli/commands/run/gpu.h"
#include "cli/launch/supervisor.h"
#include "cli/options/study.h"
#include "exec/bench/checked.h"

typedef struct {
  TuttiRankSettings ranks;
  gboolean is_shared, on_gpus;
  int iters, warmup; /* -1 adapts to the case */
  TuttiFormat format;
} TuttiRunSettings;

/* Runs all cases as one rank. Rank 0 prints the results. Fails if any element was wrong. */
gboolean tutti_run_rank (TuttiEngine *engine, const TuttiStudy *study,
                         const TuttiRunSettings *settings, GError **error);

/* The same on GPUs: a TuttiGpuMain whose @data are the TuttiRunSettings. */
gboolean tutti_run_on_gpus (TuttiGpuBench *bench, TuttiStudy *study, void *data, GError **error);

/* Refuses a case that has no job, or whose buffers do not fit this machine. @is_here tells by
 * device which ranks run on it; NULL is all. */
gboolean tutti_run_check_cases (const TuttiStudy *study, const gboolean *is_here, GError **error);
