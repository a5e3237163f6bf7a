/* Predicts one training step. */
#pragma once

#include "sim/capacity/step/memory.h"
#include "sim/capacity/step/step-graph.h"
#include "sim/workload/replay.h"

/* A plain value, so that workers can hand it back. */
typedef struct {
  TuttiTraining training;
  int nodes;
  double seconds;
  double compute, bubble; /* with all that is exposed, they make up the step */
  double host;            /* the part of @compute in which the device waits for its host */
  struct {
    TuttiVolume volume;
    double exposed;
  } roles[TUTTI_N_ROLES];
  TuttiLinkClass limit;
  unsigned shortcuts;
} TuttiTrainingStep;

/* @training is checked, and takes all devices of the cluster of @times, which become brief. */
gboolean tutti_step_predict (const TuttiTraining *training, TuttiTimes *times,
                             TuttiTrainingStep *step, GError **error);

/* Tunes how gradients are fused into calls, as HCCL's set_split_strategy_by_size takes it. Gives
 * the step with the best fusion found, whose percentages add up to exactly 100, and the step with
 * the default. */
gboolean tutti_fusion_tune (const TuttiTraining *training, TuttiTimes *times,
                            TuttiTrainingStep *best, TuttiTrainingStep *by_default, GError **error);
