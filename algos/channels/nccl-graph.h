/* The channels that NCCL sets up for a team. As in NCCL, rates are in GB/s. */
#pragma once

#include "algos/channels/paths.h"

/* The most channels that take different links. */
#define TUTTI_NCCL_MAX_FOUND 32

/* What NCCL's search of the topology finds: channels, and the rate of each. */
typedef struct {
  int channels;
  double inside, between;
} TuttiNcclGraph;

typedef struct {
  TuttiGeneration generation; /* from Volta to Blackwell */
  int width, nodes;
  gboolean has_nvlink, has_ll128, amd_cpu, same_channels;
  TuttiNcclGraph ring, tree, nvls; /* the last has no channels without NVLS */
  int channels;                    /* that the communicator runs */
} TuttiNcclMachine;

/* Estimates the search's result from the nominal rates of @cluster. */
TuttiNcclMachine tutti_nccl_machine (const TuttiCluster *cluster, const TuttiPaths *paths);
