/* Written by scripts/fit/uncertainty.py. */
#include "topologies/cluster/uncertainty.h"

const TuttiUncertainty tutti_default_uncertainty = {
  .inside.latency = { 0.850, 1.740 },
  .inside.bandwidth = { 0.922, 1.094 },
  .between.latency = { 0.713, 2.983 },
  .between.bandwidth = { 0.909, 1.256 },
  .sends = 1.24,
  .own_algorithms = 1.15,
  .beyond = 1.03,
  .nodes = 36,
};
