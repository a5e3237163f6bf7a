#include "topologies/description/description.h"

#include "topologies/description/quantities.h"

#define GB 1e9

const char *const tutti_generation_names[] = {
  "volta", "ampere", "hopper", "blackwell", "cdna", "ascend-910b", "ascend-a3", "ascend-950", NULL,
};
const char *const tutti_method_names[] = {
  "ll", "ll128", "simple", "nvls", "p2p", "ring", "tree", "wide_aiv", "unaligned", NULL,
};
const char *const tutti_scale_names[] = { "nodes", "devices_per_node", "bytes", NULL };

/* By the nominal rate of a link inside a node, or else of a NIC. */
static TuttiGeneration
guess_nvidia (const TuttiCluster *cluster)
{
  /* The most of Volta, Ampere and Hopper, in GB/s. */
  static const double nvlink_mesh[] = { 60, 120, 500 }, nvswitch[] = { 160, 320, 500 };
  static const double pcie[] = { 20, 40, 80 }, nic[] = { 15, 30, 60 };
  const double *most = tutti_cluster_has_mesh (cluster)          ? nvlink_mesh
                       : cluster->intra.kind == TUTTI_INTRA_PCIE ? pcie
                                                                 : nvswitch;
  double rate = cluster->intra.bandwidth / cluster->intra.efficiency;
  TuttiGeneration generation = TUTTI_VOLTA;

  if (rate == 0) {
    rate = cluster->nic.bandwidth / cluster->nic.efficiency;
    most = nic;
  }
  while (generation < TUTTI_BLACKWELL && rate > most[generation] * GB)
    generation++;
  return generation;
}

static TuttiGeneration
guess_generation (const TuttiCluster *cluster)
{
  if (cluster->library == TUTTI_LIBRARY_RCCL)
    return TUTTI_CDNA;
  if (cluster->library != TUTTI_LIBRARY_HCCL)
    return guess_nvidia (cluster);
  if (cluster->intra.kind == TUTTI_INTRA_SWITCH)
    return TUTTI_ASCEND_A3;
  return cluster->intra.bandwidth / cluster->intra.efficiency > 40 * GB ? TUTTI_ASCEND_950
                                                                        : TUTTI_ASCEND_910B;
}

static TuttiLibrary
library_of (TuttiGeneration generation)
{
  if (generation == TUTTI_CDNA)
    return TUTTI_LIBRARY_RCCL;
  return generation < TUTTI_CDNA ? TUTTI_LIBRARY_NCCL : TUTTI_LIBRARY_HCCL;
}

static TuttiTransferOverhead
read_overhead (TuttiReader *extra, TuttiMethodKind kind)
{
  const double latency = tutti_field_time (extra, "latency", 0);
  const double ramp = tutti_field_time (extra, "ramp", 0);
  const double rate = tutti_field_rate (extra, "rate", 0);
  const double efficiency = tutti_field_efficiency (extra, "efficiency", 1);
  const double channel = kind == TUTTI_METHOD_P2P ? tutti_field_rate (extra, "channel", 0) : 0;

  return (TuttiTransferOverhead){ latency, ramp, rate, 1 / efficiency - 1, .channel = channel };
}

static void
read_method (TuttiReader *reader, TuttiMethodKind kind, TuttiMethod *method)
{
  if (kind == TUTTI_METHOD_LL128 || kind == TUTTI_METHOD_NVLS)
    method->disabled = !tutti_field_flag (reader, "enabled", TRUE);
  if (kind == TUTTI_METHOD_P2P)
    method->per_peer = tutti_field_time (reader, "per_peer", 0);
  if (kind <= TUTTI_METHOD_SIMPLE || kind == TUTTI_METHOD_P2P)
    method->proxy = tutti_field_time (reader, "proxy", 0);
  if (kind <= TUTTI_METHOD_NVLS)
    method->copy = tutti_field_rate (reader, "copy", 0);
  method->launch = tutti_field_time (reader, "launch", 0);
  method->inside = read_overhead (tutti_field_object (reader, "intra"), kind);

  TuttiReader *nic = tutti_field_object (reader, "nic");
  method->between = read_overhead (nic, kind);
  if (kind == TUTTI_METHOD_LL128)
    method->disabled_between = !tutti_field_flag (nic, "enabled", TRUE);
}

static void
read_vendor (TuttiReader *vendor, TuttiCluster *cluster)
{
  static const char *const cpus[] = { "intel", "amd", NULL };
  const TuttiGeneration generation =
      tutti_field_choice (vendor, "generation", tutti_generation_names, guess_generation (cluster));

  if (cluster->library != TUTTI_LIBRARY_NONE && library_of (generation) != cluster->library)
    tutti_reader_refuse (vendor, "generation", "%s runs %s, but the library is %s; change either",
                         tutti_generation_names[generation],
                         tutti_library_names[library_of (generation)],
                         tutti_library_names[cluster->library]);
  cluster->vendor.generation = generation;
  cluster->vendor.amd_cpu = tutti_field_choice (vendor, "cpu", cpus, 0) == 1;
  cluster->vendor.is_monotonic = tutti_field_flag (vendor, "monotonic", FALSE);
  for (int kind = 0; kind < TUTTI_N_METHODS; kind++)
    read_method (tutti_field_object (vendor, tutti_method_names[kind]), kind,
                 &cluster->vendor.methods[kind]);
}

static void
read_calibrated (TuttiReader *reader, TuttiCalibrated *calibrated)
{
  calibrated->operators = g_intern_string (tutti_field_text (reader, "operators", NULL));
  for (int scale = 0; scale < TUTTI_N_SCALES; scale++) {
    TuttiReader *range = tutti_field_object (reader, tutti_scale_names[scale]);
    calibrated->least[scale] = tutti_field_size (range, "from", 0);
    calibrated->most[scale] = tutti_field_size (range, "to", UINT64_MAX);
  }
}

void
tutti_library_read (TuttiReader *top, TuttiCluster *cluster)
{
  cluster->library = tutti_field_choice (top, "library", tutti_library_names, TUTTI_LIBRARY_NONE);
  read_vendor (tutti_field_object (top, "vendor"), cluster);
  read_calibrated (tutti_field_object (top, "calibrated"), &cluster->calibrated);
}
