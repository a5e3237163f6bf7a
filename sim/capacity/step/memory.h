/* The memory that a training step needs. */
#pragma once

#include "sim/capacity/training.h"

/* Bytes of the fullest device. */
typedef struct {
  double weights, gradients, optimizer, activations, reserved, total;
} TuttiMemory;

TuttiMemory tutti_training_memory (const TuttiTraining *training, const TuttiCluster *cluster);
