/* Writes a training step as a workload, with a program for each stage of a 1F1B pipeline. */
#pragma once

#include "sim/capacity/step/stages.h"
#include "sim/workload/workload.h"

typedef enum {
  TUTTI_TP,
  TUTTI_CP,
  TUTTI_EP,
  TUTTI_DP,
  TUTTI_EDP,
  TUTTI_PP,
  TUTTI_N_ROLES
} TuttiRole;

/* The names of the workload's communicators. */
extern const char *const tutti_role_names[];

TuttiShape tutti_role_shape (const TuttiTraining *training, TuttiRole role);

/* The step has @n_micro_batches, whatever the batch. */
TuttiWorkload *tutti_step_graph_write (const TuttiTraining *training, const TuttiCluster *cluster,
                                       int n_micro_batches);
