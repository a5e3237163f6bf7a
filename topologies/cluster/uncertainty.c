/* Written by scripts/fit/uncertainty.py. */
#include "topologies/cluster/uncertainty.h"

const TuttiUncertainty tutti_default_uncertainty = {
  .inside.latency = { 0.793, 1.779 },
  .inside.bandwidth = { 0.927, 1.085 },
  .between.latency = { 0.780, 5.828 },
  .between.bandwidth = { 0.990, 1.242 },
  .sends = 1.00,
  .own_algorithms = 1.15,
  .beyond = 1.03,
  .nodes = 18,
};
