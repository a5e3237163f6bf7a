/* Several jobs on one fabric, each of which repeats its workload on nodes of its own.
 * docs/reference/share.md describes the model. */
#pragma once

#include "sim/workload/replay.h"

typedef struct {
  const char *name;        /* for errors */
  TuttiWorkload *workload; /* one iteration; a single call gets repeats */
  TuttiSetup setup;        /* on the job's nodes as a cluster of their own */
  const int *devices;      /* of the shared cluster, by rank */
  gboolean is_brief;       /* as in TuttiTimes */
} TuttiTenant;

/* The seconds of one iteration. */
typedef struct {
  double alone;       /* on the same nodes, while no other job runs */
  double mean, worst; /* beside the others */
  uint64_t n_iterations;
} TuttiTenantTimes;

typedef struct {
  const TuttiCluster *cluster;
  const TuttiTenant *tenants;
  int n_tenants;
  int n_iterations;        /* that every job makes at least */
  gboolean runs_all_ranks; /* else one rank stands for each program, and whole calls share links */
  void (*progress) (double share, const char *label);
} TuttiTenancy;
