/* What each stage of a pipeline holds. */
#pragma once

#include "sim/capacity/parts.h"

/* Returns: (transfer full): an array of the TuttiPart of @stage, first to last. */
GArray *tutti_training_parts (const TuttiTraining *training, const TuttiCluster *cluster,
                              int stage);

/* Consecutive parts whose gradients travel together. */
typedef struct {
  int first, last;
  double bytes[2]; /* as in a part's parameters */
} TuttiBucket;

/* Returns: (transfer full): an array of TuttiBucket, in the order of the backward pass. */
GArray *tutti_training_buckets (const TuttiTraining *training, const GArray *parts);

/* Bytes of the fullest device. */
typedef struct {
  double weights, gradients, optimizer, activations, total;
} TuttiMemory;

TuttiMemory tutti_training_memory (const TuttiTraining *training, const TuttiCluster *cluster);

/* Returns: seconds that the step cannot beat, even with free communication. */
double tutti_training_bound (const TuttiTraining *training, const TuttiCluster *cluster);
