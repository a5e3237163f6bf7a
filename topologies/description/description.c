#include "topologies/description/description.h"

#include "base/core/arith.h"
#include "topologies/description/fitted.h"
#include "topologies/description/graph-form.h"
#include "topologies/description/node-ranges.h"
#include "topologies/description/quantities.h"
#include "topologies/faults/draw.h"
#include "topologies/faults/faults.h"
#include "topologies/network/torus.h"

#define MAX_OVERSUBSCRIPTION 1e6
#define MAX_UPLINKS 1024
#define MAX_JOBS 1024

static const char *
needed_if (gboolean needed, TuttiReader *reader, const char *key, const char *example)
{
  return needed ? tutti_reader_require (reader, key, example) : key;
}

static gboolean
has (TuttiReader *reader, const char *key)
{
  return tutti_field_json (reader, key) != NULL;
}

static int
read_count (TuttiReader *reader, const char *key, int fallback)
{
  return (int) tutti_field_integer (reader, key, 1, TUTTI_MAX_DEVICES, fallback);
}

static void
read_link (TuttiReader *link, gboolean needed, double *bandwidth, double *latency)
{
  *bandwidth = tutti_field_rate (link, needed_if (needed, link, "bandwidth", "\"25 GB/s\""), 0);
  *latency = tutti_field_time (link, "latency", 0);
}

static void
read_island (TuttiReader *intra, const char *key, gboolean needed, TuttiCluster *cluster)
{
  const int devices = cluster->devices_per_node;

  cluster->intra.island = read_count (intra, needed_if (needed, intra, key, "4"), devices);
  if (cluster->intra.island > devices)
    tutti_reader_refuse (intra, key, "%d is more than devices_per_node (%d)", cluster->intra.island,
                         devices);
}

static void
read_bridge (TuttiReader *intra, const char *key, TuttiCluster *cluster)
{
  read_island (intra, "island", TRUE, cluster);
  tutti_reader_require (intra, key, "{\"bandwidth\": \"32 GB/s\", \"latency\": \"3 us\"}");
  read_link (tutti_field_object (intra, key), TRUE, &cluster->intra.bridge_bandwidth,
             &cluster->intra.bridge_latency);
}

static void
refuse_keys_of_other_kinds (TuttiReader *intra, TuttiIntraKind kind)
{
  static const struct {
    const char *key, *owners;
    unsigned kinds;
  } keys[] = {
    { "devices_per_switch", "pcie", 1 << TUTTI_INTRA_PCIE },
    { "uplink", "pcie", 1 << TUTTI_INTRA_PCIE },
    { "island", "pcie-mix or ubx", 1 << TUTTI_INTRA_PCIE_MIX | 1 << TUTTI_INTRA_UBX },
    { "pcie", "pcie-mix or ubx", 1 << TUTTI_INTRA_PCIE_MIX | 1 << TUTTI_INTRA_UBX },
    { "uplink_efficiency", "pcie", 1 << TUTTI_INTRA_PCIE },
    { "pair_bandwidth", "switch", 1 << TUTTI_INTRA_SWITCH },
    { "switch", "ubx", 1 << TUTTI_INTRA_UBX },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (keys); i++)
    if (has (intra, keys[i].key) && !(keys[i].kinds >> kind & 1))
      tutti_reader_refuse (intra, keys[i].key,
                           "belongs to the kind %s; change the kind, or drop the key",
                           keys[i].owners);
}

static void
read_intra_efficiency (TuttiReader *intra, TuttiCluster *cluster)
{
  const double efficiency = tutti_field_efficiency (intra, "efficiency", 1);

  cluster->intra.efficiency = efficiency;
  cluster->intra.ramp = tutti_field_time (intra, "ramp", 0);
  cluster->intra.bandwidth *= efficiency;
  cluster->intra.bridge_bandwidth *= efficiency;
  cluster->intra.pair_bandwidth = tutti_field_rate (intra, "pair_bandwidth", 0) * efficiency;
  cluster->intra.uplink *= tutti_field_efficiency (intra, "uplink_efficiency", efficiency);
}

static void
read_intra (TuttiReader *top, TuttiCluster *cluster)
{
  TuttiReader *intra =
      tutti_field_object (top, needed_if (cluster->devices_per_node > 1, top, "intra",
                                          "{\"kind\": \"mesh\", \"bandwidth\": \"28 GB/s\"}"));
  const int nodes = read_count (intra, "nodes", 1);
  const gboolean needed = cluster->devices_per_node > 1 || nodes > 1;
  const TuttiIntraKind kind =
      tutti_field_choice (intra, needed_if (needed, intra, "kind", "\"mesh\""),
                          tutti_intra_kind_names, TUTTI_INTRA_MESH);

  cluster->intra.kind = kind;
  /* A cluster that was refused for its size must not overflow the domain's. */
  cluster->intra.nodes =
      MIN (MIN (nodes, cluster->nodes), TUTTI_MAX_DEVICES / cluster->devices_per_node);
  cluster->intra.island = tutti_domain_size (cluster);
  read_link (intra, needed, &cluster->intra.bandwidth, &cluster->intra.latency);
  refuse_keys_of_other_kinds (intra, kind);
  if (nodes > 1 && kind != TUTTI_INTRA_SWITCH)
    tutti_reader_refuse (
        intra, "nodes",
        "only the kind switch joins several nodes; change the kind, or drop the key");
  if (kind == TUTTI_INTRA_PCIE) {
    read_island (intra, "devices_per_switch", has (intra, "uplink"), cluster);
    const gboolean divided = cluster->intra.island < cluster->devices_per_node;
    cluster->intra.uplink =
        tutti_field_rate (intra, needed_if (divided, intra, "uplink", "\"32 GB/s\""), 0);
  } else if (kind == TUTTI_INTRA_PCIE_MIX) {
    read_bridge (intra, "pcie", cluster);
  } else if (kind == TUTTI_INTRA_UBX) {
    if (has (intra, "pcie") && has (intra, "switch"))
      tutti_reader_refuse (intra, "pcie", "means the same as \"switch\" here; keep one of them");
    read_bridge (intra, has (intra, "pcie") ? "pcie" : "switch", cluster);
  }
  read_intra_efficiency (intra, cluster);
}

static void
read_nic (TuttiReader *top, TuttiCluster *cluster)
{
  const gboolean needed = tutti_has_several_domains (cluster);
  TuttiReader *nic = tutti_field_object (
      top, needed_if (needed, top, "nic", "{\"per_node\": 1, \"bandwidth\": \"200 Gb/s\"}"));

  needed_if (needed && cluster->devices_per_node > 1, nic, "per_node", "1");
  cluster->nic.per_node =
      (int) tutti_field_integer (nic, "per_node", needed, TUTTI_MAX_DEVICES, needed);
  read_link (nic, cluster->nic.per_node > 0, &cluster->nic.bandwidth, &cluster->nic.latency);
  cluster->nic.ramp = tutti_field_time (nic, "ramp", 0);
  cluster->nic.efficiency = tutti_field_efficiency (nic, "efficiency", 1);
  cluster->nic.bandwidth *= cluster->nic.efficiency;
}

static double
read_oversubscription (TuttiReader *fabric, const char *key, gboolean has_uplinks, const char *tier)
{
  const double ratio = tutti_field_number (fabric, key, 1, MAX_OVERSUBSCRIPTION, 1);

  /* Else it would quietly do nothing. */
  needed_if (ratio > 1 && !has_uplinks, fabric, tier, "16");
  return ratio;
}

static void
read_ecmp (TuttiReader *fabric, gboolean has_uplinks, TuttiCluster *cluster)
{
  const gboolean hashes = has (fabric, "ecmp");
  TuttiReader *ecmp = tutti_field_object (fabric, "ecmp");

  needed_if (hashes && !has_uplinks, fabric, "nodes_per_leaf", "16");
  cluster->fabric.ecmp_uplinks =
      (int) tutti_field_integer (ecmp, needed_if (hashes, ecmp, "uplinks", "8"), 1, MAX_UPLINKS, 0);
  cluster->fabric.ecmp_seed = (uint32_t) tutti_field_integer (ecmp, "seed", 0, UINT32_MAX, 0);
  if (cluster->fabric.nodes_per_leaf == 0 && !cluster->fabric.rail_optimized)
    cluster->fabric.ecmp_uplinks = 0;
}

static void
read_clos (TuttiReader *fabric, TuttiCluster *cluster)
{
  const int per_pod = read_count (fabric, "nodes_per_pod", 0);
  const int per_leaf = read_count (fabric, "nodes_per_leaf", per_pod);
  const gboolean rails = tutti_field_flag (fabric, "rail_optimized", FALSE);
  if (per_pod > 0 && per_pod < cluster->nodes && per_pod % per_leaf != 0)
    tutti_reader_refuse (fabric, "nodes_per_pod", "%d is no multiple of nodes_per_leaf (%d)",
                         per_pod, per_leaf);

  cluster->fabric.nodes_per_leaf = per_leaf < cluster->nodes ? per_leaf : 0;
  cluster->fabric.nodes_per_pod = per_pod < cluster->nodes ? per_pod : 0;
  cluster->fabric.rail_optimized = rails;
  cluster->fabric.oversubscription =
      read_oversubscription (fabric, "oversubscription", per_leaf > 0 || rails, "nodes_per_leaf");
  cluster->fabric.pod_oversubscription =
      read_oversubscription (fabric, "pod_oversubscription", per_pod > 0, "nodes_per_pod");
  read_ecmp (fabric, per_leaf > 0 || rails, cluster);

  /* Identical jobs load an uplink equally and at the same times, so each gets an equal share. */
  const int n_jobs = (int) tutti_field_integer (fabric, "jobs", 1, MAX_JOBS, 1);
  needed_if (n_jobs > 1 && per_leaf == 0 && !rails, fabric, "nodes_per_leaf", "16");
  cluster->fabric.oversubscription *= n_jobs;
}

static void
refuse_keys (TuttiReader *reader, const char *const *keys, const char *why)
{
  for (; *keys != NULL; keys++)
    if (has (reader, *keys))
      tutti_reader_refuse (reader, *keys, "%s", why);
}

static void
read_scatter (TuttiReader *top, TuttiReader *fabric, TuttiCluster *cluster)
{
  const int64_t seed = tutti_field_integer (fabric, "scatter", 0, UINT32_MAX, -1);

  if (seed < 0 || tutti_imperfection_is_mended (top, cluster, "placement"))
    return;

  const uint64_t hash = tutti_mix (0, tutti_draw_seed (top, seed));
  int *slots = cluster->fabric.slots = g_new0 (int, cluster->nodes);
  for (int node = 0; node < cluster->nodes; node++) {
    const int other = (int) (tutti_mix (hash, node) % (node + 1));
    slots[node] = slots[other];
    slots[other] = node;
  }
}

static void
read_fabric (TuttiReader *top, TuttiCluster *cluster)
{
  enum { CLOS, TORUS, RING };
  static const char *const kinds[] = { "clos", "torus", "ring", NULL };
  static const char *const torus_keys[] = { "dims", "link_bandwidth", NULL };
  static const char *const clos_keys[] = {
    "nodes_per_leaf", "oversubscription",
    "nodes_per_pod",  "pod_oversubscription",
    "rail_optimized", "ecmp",
    "jobs",           NULL,
  };
  TuttiReader *fabric = tutti_field_object (top, "fabric");
  const int kind = tutti_field_choice (fabric, "kind", kinds, CLOS);

  cluster->fabric.hop_latency = tutti_field_time (fabric, "hop_latency", 0);
  read_scatter (top, fabric, cluster);
  if (kind == CLOS) {
    refuse_keys (fabric, torus_keys, "belongs to the kind torus; change the kind, or drop the key");
    read_clos (fabric, cluster);
    return;
  }
  refuse_keys (fabric, clos_keys,
               "belongs to the kind clos; drop the key, or set the cluster's fabric to null before "
               "setting fabric.kind");
  cluster->fabric.oversubscription = cluster->fabric.pod_oversubscription = 1;
  cluster->fabric.link_bandwidth = tutti_field_rate (fabric, "link_bandwidth", 0);
  tutti_torus_read (fabric, kind == RING, cluster);
}

static TuttiCosts
read_costs (TuttiReader *reader, TuttiCosts costs)
{
  costs.launch = tutti_field_time (reader, "launch", costs.launch);
  costs.fast_launch = tutti_field_time (reader, "fast_launch", costs.fast_launch);
  costs.floor = tutti_field_time (reader, "floor", costs.floor);
  costs.operation = tutti_field_time (reader, "operation", costs.operation);
  costs.fence = tutti_field_time (reader, "fence", costs.fence);
  costs.reduce = tutti_field_rate (reader, "reduce", costs.reduce);
  costs.copy = tutti_field_rate (reader, "copy", costs.copy);
  costs.inside.rate = tutti_field_rate (reader, "stream", costs.inside.rate);
  return costs;
}

static void
read_device (TuttiReader *top, TuttiCluster *cluster)
{
  TuttiReader *device = tutti_field_object (top, "device");
  const TuttiCosts common = read_costs (device, (TuttiCosts){ .fast_launch = TUTTI_MAX_SECONDS });
  TuttiReader *engines = tutti_field_object (device, "engines");
  const gboolean is_gpu =
      cluster->library == TUTTI_LIBRARY_NCCL || cluster->library == TUTTI_LIBRARY_RCCL;

  for (int engine = 0; engine < TUTTI_N_ENGINES; engine++) {
    TuttiCosts *costs = &cluster->device.costs[engine];
    *costs = read_costs (tutti_field_object (engines, tutti_engine_names[engine]), common);
    costs->fast_launch = MIN (costs->fast_launch, costs->launch);
  }
  cluster->device.engine = tutti_field_choice (device, "engine", tutti_engine_names,
                                               is_gpu ? TUTTI_ENGINE_FUSED : TUTTI_ENGINE_AICPU);
  cluster->device.flops = tutti_field_positive (device, "flops", TUTTI_FLOPS, 0);
  cluster->device.efficiency = tutti_field_efficiency (device, "efficiency", 1);
  cluster->device.kernels = tutti_kernel_costs_read (device, cluster->device.efficiency);
  cluster->device.step_interval = tutti_step_interval_read (device);
  cluster->device.bandwidth = tutti_field_rate (device, "bandwidth", 0);
  cluster->device.reserved_memory = (double) tutti_field_size (device, "reserved_memory", 0);

  /* The ranges of nodes may have set the least. */
  const double memory = tutti_field_positive (device, "memory", TUTTI_BYTES, 0);
  if (cluster->device.memory == 0)
    cluster->device.memory = memory;
}

/* One text, or a text for each field's path. */
static void
read_sources (TuttiReader *top)
{
  const cJSON *sources = tutti_field_json (top, "sources"), *source;
  gboolean valid = sources == NULL || cJSON_IsString (sources) || cJSON_IsObject (sources);

  cJSON_ArrayForEach (source, sources)
    valid &= cJSON_IsString (source);
  if (!valid)
    tutti_reader_refuse (top, "sources",
                         "expected text, or an object such as {\"nic.latency\": \"assumed\"}");
}

static void
read_size (TuttiReader *top, TuttiCluster *cluster)
{
  cluster->nodes = read_count (top, tutti_reader_require (top, "nodes", "1"), 1);
  cluster->devices_per_node =
      read_count (top, tutti_reader_require (top, "devices_per_node", "8"), 1);
  if ((int64_t) cluster->nodes * cluster->devices_per_node > TUTTI_MAX_DEVICES)
    tutti_reader_refuse (top, "nodes",
                         "%d nodes of %d devices are more than the limit of %d devices",
                         cluster->nodes, cluster->devices_per_node, TUTTI_MAX_DEVICES);
}

static void
read_nodes (TuttiReader *top, TuttiCluster *cluster)
{
  read_size (top, cluster);
  read_intra (top, cluster);
  read_nic (top, cluster);
  tutti_node_ranges_read (top, cluster);
  read_fabric (top, cluster);
  tutti_faults_read (top, cluster);
}

TuttiCluster *
tutti_description_read (cJSON *json, const char *name, GError **error)
{
  g_autoptr (TuttiCluster) cluster = tutti_cluster_new ();
  g_autoptr (TuttiReader) top = tutti_reader_new (json);

  cluster->json = json;
  tutti_field_integer (top, "version", 1, 1, 1);
  cluster->name = g_strdup (tutti_field_text (top, "name", name));
  tutti_field_text (top, "notes", NULL);
  tutti_fitted_costs_add (top, json);
  if (has (top, "graph"))
    tutti_graph_form_read (top, cluster);
  else
    read_nodes (top, cluster);
  tutti_library_read (top, cluster);
  /* A graph's switches do not reduce. */
  cluster->vendor.methods[TUTTI_METHOD_NVLS].disabled |= cluster->graph != NULL;
  read_device (top, cluster);
  cluster->host = tutti_host_read (top, cluster->devices_per_node);
  cluster->uncertainty = tutti_uncertainty_read (top);
  read_sources (top);
  return tutti_reader_finish (top, error) ? g_steal_pointer (&cluster) : NULL;
}
