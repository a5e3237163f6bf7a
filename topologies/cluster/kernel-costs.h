/* What a device's kernels cost, beside its peak rate. Zero means free, for rates too, and no cores
 * means that work is never cut into tiles. docs/reference/clusters.md gives each field's meaning.
 */
#pragma once

typedef struct {
  double fp8_flops, memory_bandwidth;
  int cores;
  double burst_efficiency, fp8_efficiency, memory_efficiency, clock_spread;
  double issue, start, tile, decode_start;
  struct {
    double efficiency, softmax, start, tile, backward;
  } attention;
  struct {
    double efficiency, cast, start, tile;
  } row_scaled;
  struct {
    double traffic, attention;
  } native;
} TuttiKernelCosts;
