/* Written by scripts/fit/uncertainty.py. */
#include "topologies/cluster/uncertainty.h"

const TuttiUncertainty tutti_default_uncertainty = {
  .inside.latency = { 0.865, 1.738 },
  .inside.bandwidth = { 0.934, 1.080 },
  .between.latency = { 0.703, 2.935 },
  .between.bandwidth = { 0.943, 1.152 },
  .sends = 1.03,
  .own_algorithms = 1.15,
  .beyond = 1.03,
  .nodes = 36,
};
