#include "topologies/description/node-ranges.h"

#include "base/core/arith.h"
#include "topologies/description/quantities.h"
#include "topologies/network/link.h"

#define KEY "node_ranges"

/* What a range may give. */
enum { DEVICES, NICS, NIC_RATE, INTRA_RATE, FLOPS, REDUCE, COPY, MEMORY, N_FIELDS };

static const char *const paths[N_FIELDS] = {
  "devices_per_node", "nic.per_node",  "nic.bandwidth", "intra.bandwidth",
  "device.flops",     "device.reduce", "device.copy",   "device.memory",
};

/* Zero where no range gives the field. */
typedef struct {
  double of[N_FIELDS];
} Values;

static Values
read_values (TuttiReader *range, const TuttiCluster *cluster)
{
  TuttiReader *nic = tutti_field_object (range, "nic");
  TuttiReader *device = tutti_field_object (range, "device");
  Values values;

  values.of[DEVICES] =
      (double) tutti_field_integer (range, paths[DEVICES], 1, TUTTI_MAX_DEVICES, 0);
  values.of[NICS] = (double) tutti_field_integer (nic, "per_node", 1, TUTTI_MAX_DEVICES, 0);
  values.of[NIC_RATE] = tutti_field_rate (nic, "bandwidth", 0) * cluster->nic.efficiency;
  values.of[INTRA_RATE] = tutti_field_rate (tutti_field_object (range, "intra"), "bandwidth", 0) *
                          cluster->intra.efficiency;
  values.of[FLOPS] = tutti_field_positive (device, "flops", TUTTI_FLOPS, 0);
  values.of[REDUCE] = tutti_field_rate (device, "reduce", 0);
  values.of[COPY] = tutti_field_rate (device, "copy", 0);
  values.of[MEMORY] = tutti_field_positive (device, "memory", TUTTI_BYTES, 0);
  if (values.of[DEVICES] > cluster->devices_per_node)
    tutti_reader_refuse (
        range, paths[DEVICES],
        "%.0f is more than the cluster's %d; describe the largest node at the top level, "
        "and the smaller ones here",
        values.of[DEVICES], cluster->devices_per_node);
  return values;
}

static int
read_node (TuttiReader *range, const char *key, int fallback, int nodes)
{
  const int node = (int) tutti_field_integer (range, key, 0, TUTTI_MAX_DEVICES, fallback);

  if (node >= nodes)
    tutti_reader_refuse (range, key, "there is no node %d; the cluster's are 0 to %d", node,
                         nodes - 1);
  return node;
}

static void
read_range (TuttiReader *range, const TuttiCluster *cluster, Values *by_node)
{
  const int from = read_node (range, tutti_reader_require (range, "from", "0"), 0, cluster->nodes);
  const int to = read_node (range, "to", from, cluster->nodes);
  const Values values = read_values (range, cluster);

  if (tutti_field_json (range, "from") == NULL)
    return;
  if (to < from)
    tutti_reader_refuse (range, "to", "%d comes before \"from\" (%d)", to, from);
  for (int field = 0; field < N_FIELDS && !tutti_reader_has_fault (range); field++) {
    if (values.of[field] == 0)
      continue;
    if (field != NICS && tutti_json_given (cluster->json, paths[field]) == NULL)
      tutti_reader_refuse (
          range, NULL, "it gives %s, so the top level must too, for the other nodes", paths[field]);
    else if ((field == NICS || field == NIC_RATE) && cluster->nic.per_node == 0)
      tutti_reader_refuse (range, "nic", "the top level must give the other nodes' NICs");
    for (int node = from; node <= to && !tutti_reader_has_fault (range); node++) {
      if (by_node[node].of[field] != 0)
        tutti_reader_refuse (range, NULL, "an earlier range gives %s for node %d too", paths[field],
                             node);
      by_node[node].of[field] = values.of[field];
    }
  }
}

static double
or_else (double value, double fallback)
{
  return value > 0 ? value : fallback;
}

/* A smaller node keeps the ratio of NICs to devices, as under --devices-per-node. */
static TuttiNodeSpec
spec_of (const Values *values, const Values *top)
{
  const double devices = or_else (values->of[DEVICES], top->of[DEVICES]);
  double speeds[N_FIELDS];

  for (int field = FLOPS; field <= COPY; field++)
    speeds[field] = top->of[field] > 0 ? or_else (values->of[field] / top->of[field], 1) : 1;
  return (TuttiNodeSpec){
    (int) devices,
    (int) or_else (values->of[NICS], ceil (top->of[NICS] * devices / top->of[DEVICES])),
    or_else (values->of[NIC_RATE], top->of[NIC_RATE]),
    or_else (values->of[INTRA_RATE], top->of[INTRA_RATE]),
    { speeds[FLOPS], speeds[REDUCE], speeds[COPY] },
  };
}

static void
number_devices (TuttiUnlikeNodes *unlike, int nodes, int devices_per_node)
{
  int *first = unlike->first_device = g_new0 (int, nodes + 1);

  for (int node = 0; node < nodes; node++)
    first[node + 1] = first[node] + unlike->specs[node].devices;
  if (first[nodes] == nodes * devices_per_node)
    return;
  unlike->node_of = g_new (int, first[nodes]);
  for (int node = 0; node < nodes; node++)
    for (int device = first[node]; device < first[node + 1]; device++)
      unlike->node_of[device] = node;
}

/* The cluster's own fields take the least, as NCCL does, and the fabric is built for the most. */
static void
find_extremes (TuttiCluster *cluster)
{
  TuttiUnlikeNodes *unlike = cluster->unlike;

  cluster->nic.per_node = G_MAXINT;
  cluster->nic.bandwidth = cluster->intra.bandwidth = INFINITY;
  for (int node = 0; node < cluster->nodes; node++) {
    const TuttiNodeSpec spec = unlike->specs[node];
    const int links = tutti_node_nic_links (spec);
    cluster->nic.per_node = MIN (cluster->nic.per_node, spec.nics);
    cluster->nic.bandwidth = MIN (cluster->nic.bandwidth, spec.nic_bandwidth);
    cluster->intra.bandwidth = MIN (cluster->intra.bandwidth, spec.intra_bandwidth);
    unlike->most_links = MAX (unlike->most_links, links);
    unlike->most_node_bandwidth = MAX (unlike->most_node_bandwidth, spec.nics * spec.nic_bandwidth);
    unlike->most_link_bandwidth =
        MAX (unlike->most_link_bandwidth,
             (double) tutti_ceil_div (spec.nics, MAX (links, 1)) * spec.nic_bandwidth);
  }
}

/* The device's own reader reports any fault of these. */
static Values
top_level_values (const TuttiCluster *cluster)
{
  g_autoptr (TuttiReader) top = tutti_reader_new (cluster->json);
  Values values = read_values (top, cluster);

  values.of[NICS] = cluster->nic.per_node;
  return values;
}

void
tutti_node_ranges_read (TuttiReader *top, TuttiCluster *cluster)
{
  TuttiReader **ranges = tutti_field_objects (top, KEY);
  if (*ranges == NULL)
    return;

  g_autofree Values *by_node = g_new0 (Values, cluster->nodes);
  for (; *ranges != NULL && !tutti_reader_has_fault (top); ranges++)
    read_range (*ranges, cluster, by_node);

  const Values common = top_level_values (cluster);
  const TuttiNodeSpec common_spec = tutti_node_spec (cluster, 0);
  g_autofree TuttiNodeSpec *specs = g_new (TuttiNodeSpec, cluster->nodes);
  gboolean differ = FALSE;
  double memory = INFINITY;
  if (tutti_reader_has_fault (top) || common.of[DEVICES] == 0)
    return;
  for (int node = 0; node < cluster->nodes; node++) {
    specs[node] = spec_of (&by_node[node], &common);
    differ |= !tutti_node_specs_equal (&specs[node], &common_spec);
    memory = MIN (memory, or_else (by_node[node].of[MEMORY], common.of[MEMORY]));
  }
  cluster->device.memory = memory;
  if (!differ)
    return;
  cluster->unlike = g_new0 (TuttiUnlikeNodes, 1);
  cluster->unlike->common = common_spec;
  cluster->unlike->specs = g_steal_pointer (&specs);
  number_devices (cluster->unlike, cluster->nodes, cluster->devices_per_node);
  find_extremes (cluster);
}

static cJSON *
ranges_of (const cJSON *json)
{
  cJSON *ranges = tutti_json_member (json, KEY);

  return cJSON_IsArray (ranges) ? ranges : NULL;
}

void
tutti_node_ranges_trim (cJSON *json, int nodes)
{
  cJSON *ranges = ranges_of (json);

  for (cJSON *range = ranges != NULL ? ranges->child : NULL, *next; range != NULL; range = next) {
    next = range->next;
    if (tutti_description_count (range, "from") >= nodes)
      cJSON_Delete (cJSON_DetachItemViaPointer (ranges, range));
    else if (tutti_description_count (range, "to") >= nodes)
      tutti_json_put (range, "to", cJSON_CreateNumber (nodes - 1));
  }
}

void
tutti_node_ranges_resize (cJSON *json, int before, int devices)
{
  const cJSON *ranges = ranges_of (json);
  cJSON *range;

  cJSON_ArrayForEach (range, ranges) {
    const uint64_t nics = tutti_description_count (range, paths[NICS]);
    const int own = tutti_description_count (range, paths[DEVICES]);
    if (nics > 0)
      tutti_json_set (
          range, paths[NICS],
          cJSON_CreateNumber ((double) tutti_ceil_div (nics * devices, own > 0 ? own : before)),
          NULL);
    if (own > 0)
      tutti_json_set (range, paths[DEVICES], NULL, NULL);
  }
}

void
tutti_node_ranges_add_sizes (cJSON *json, const int *sizes, int nodes, int devices)
{
  for (int from = 0, to = 0; from < nodes; from = ++to) {
    while (to + 1 < nodes && sizes[to + 1] == sizes[from])
      to++;
    if (sizes[from] == devices)
      continue;
    if (ranges_of (json) == NULL)
      tutti_json_put (json, KEY, cJSON_CreateArray ());

    cJSON *range = cJSON_CreateObject ();
    cJSON_AddNumberToObject (range, "from", from);
    cJSON_AddNumberToObject (range, "to", to);
    cJSON_AddNumberToObject (range, paths[DEVICES], sizes[from]);
    cJSON_AddItemToArray (ranges_of (json), range);
  }
}
