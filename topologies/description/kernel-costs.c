#include "topologies/description/description.h"

#include "topologies/description/quantities.h"

#define MAX_SOFTMAX 1e6

static double
read_factor (TuttiReader *reader, const char *key, double fallback)
{
  return tutti_field_number (reader, key, 1.0 / TUTTI_MAX_FACTOR, TUTTI_MAX_FACTOR, fallback);
}

TuttiKernelCosts
tutti_kernel_costs_read (TuttiReader *device, double efficiency)
{
  TuttiReader *kernels = tutti_field_object (device, "kernels");
  TuttiReader *attention = tutti_field_object (kernels, "attention");
  TuttiReader *row_scaled = tutti_field_object (kernels, "row_scaled");
  TuttiReader *native = tutti_field_object (kernels, "native");
  TuttiKernelCosts costs;

  costs.fp8_flops = tutti_field_positive (device, "fp8_flops", TUTTI_FLOPS, 0);
  costs.memory_bandwidth = tutti_field_rate (device, "memory_bandwidth", 0);
  costs.cores = (int) tutti_field_integer (device, "cores", 1, TUTTI_MAX_DEVICES, 0);

  costs.burst_efficiency = tutti_field_efficiency (kernels, "burst_efficiency", efficiency);
  costs.fp8_efficiency = read_factor (kernels, "fp8_efficiency", 1);
  costs.memory_efficiency = tutti_field_efficiency (kernels, "memory_efficiency", 1);
  costs.clock_spread = tutti_field_number (kernels, "clock_spread", 0, 1, 0);
  costs.issue = tutti_field_time (kernels, "issue", 0);
  costs.start = tutti_field_time (kernels, "start", 0);
  costs.tile = tutti_field_time (kernels, "tile", 0);
  costs.decode_start = tutti_field_time (kernels, "decode_start", costs.start);

  costs.attention.efficiency = read_factor (attention, "efficiency", 1);
  costs.attention.softmax = tutti_field_number (attention, "softmax", 0, MAX_SOFTMAX, 0);
  costs.attention.start = tutti_field_time (attention, "start", costs.start);
  costs.attention.tile = tutti_field_time (attention, "tile", costs.tile);
  costs.attention.backward = read_factor (attention, "backward", 2);

  costs.row_scaled.efficiency = read_factor (row_scaled, "efficiency", 1);
  costs.row_scaled.cast = tutti_field_number (row_scaled, "cast", 0, TUTTI_MAX_FACTOR, 3);
  costs.row_scaled.start = tutti_field_time (row_scaled, "start", costs.start);
  costs.row_scaled.tile = tutti_field_time (row_scaled, "tile", costs.tile);

  costs.native.traffic = read_factor (native, "traffic", 1);
  costs.native.attention = tutti_field_efficiency (native, "attention", 1);
  return costs;
}
