/* How a command comes by GPUs to time jobs on. */
#pragma once

#include "cli/launch/ranks.h"
#include "cli/options/study.h"
#include "exec/gpu/bench/bench.h"

/* Gives its jobs to tutti_gpu_bench_measure(), and prints if tutti_gpu_bench_has_first_rank(). */
typedef gboolean (*TuttiGpuMain) (TuttiGpuBench *bench, TuttiStudy *study, void *data,
                                  GError **error);

/* Runs @gpu_main once in this process: for all ranks, or under a launcher as one of them, and then
 * all must give the same short @terms. The study is that of @options under @rules, whose cluster,
 * place and quiet are set here. */
gboolean tutti_on_gpus (const TuttiOptions *options, TuttiStudyRules rules,
                        const TuttiRankSettings *settings, const char *terms, TuttiGpuMain gpu_main,
                        void *data, GError **error);
