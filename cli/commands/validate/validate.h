/* The parts of `tutti validate`: validate.c lists the comparisons and reports them, and timing.c
 * measures them. */
#pragma once

#include "cli/commands/run/gpu.h"

typedef struct {
  TuttiRankSettings ranks;
  int repeats, iters;
  TuttiDtype dtype;
  TuttiFormat format;
  const char *output;
  gboolean has_tuner; /* NCCL_TUNER_PLUGIN names tutti's */
} TuttiValidateSettings;

enum { TUTTI_LIBRARY_SIDE, TUTTI_PLAN_SIDE, TUTTI_N_SIDES };

/* One tuned size of an entry, against the library's own collective. */
typedef struct {
  TuttiJob *jobs[TUTTI_N_SIDES];
  uint64_t tuned_bytes;
  gboolean needs_tuner;
  double predicted[TUTTI_N_SIDES], measured[TUTTI_N_SIDES]; /* seconds, or NAN */
  double noise; /* the wider of the two sides' ranges over the repeats */
  uint64_t wrong;
} TuttiComparison;

/* Before the library is loaded, has it load tutti's tuner plug-in if @plan needs that, unless the
 * user has named another. Returns: whether it is asked to. */
gboolean tutti_validate_ask_for_tuner (const TuttiPlan *plan);

/* Measures @comparisons, of which those of one shape are neighbours. All ranks get the same. */
gboolean tutti_validate_measure (TuttiGpuBench *bench, const TuttiStudy *study,
                                 const TuttiValidateSettings *settings, GArray *comparisons,
                                 GError **error);
