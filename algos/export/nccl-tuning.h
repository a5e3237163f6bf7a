/* What a plan asks of NCCL's tuning, for tutti's tuner plug-in and for the table of NVIDIA's. */
#pragma once

#include "algos/select/plan.h"
#include "algos/vendor/nccl-model.h"

/* As NCCL's tuners spell them. */
extern const char *const tutti_nccl_pattern_names[TUTTI_NCCL_N_PATTERNS];
extern const char *const tutti_nccl_protocol_names[TUTTI_NCCL_N_PROTOCOLS];

/* A group of the plan's cluster. A tuner is told only its count of nodes, and its size. */
typedef struct {
  TuttiShape shape;
  int nodes;
  TuttiNcclMachine machine;
} TuttiNcclGroup;

TuttiNcclGroup tutti_nccl_group (const TuttiCluster *cluster, TuttiShape shape);

/* Returns: whether @entry is the library's collective, with a pattern or a protocol forced. */
gboolean tutti_nccl_entry_forces (const TuttiPlanEntry *entry);
