/* What calibration believes before it has seen a measurement. For NCCL and RCCL that is the costs
 * fitted to other clusters, and otherwise figures typical of published sweeps. A value in the
 * cluster file takes their place. */
#include "sim/calibrate/fields.h"

#include "base/text/units.h"
#include "sim/calibrate/readers/measurements.h"
#include "topologies/description/fitted.h"

#define US 1e-6
#define GBS 1e9

/* What a field needs in order to matter. */
enum {
  NCCL = 1 << 0, /* or RCCL */
  HCCL = 1 << 1,
  COSTS = 1 << 2, /* tutti's executors, under HCCL or by themselves */
  OWN = 1 << 3,   /* and no library */
  INTRA = 1 << 4,
  NIC = 1 << 5,
  UPLINK = 1 << 6,
  LL128 = 1 << 7,
  NVLS = 1 << 8,
  PAIRS = 1 << 9,
  AIV = 1 << 10,
  A2 = 1 << 11,
  GRAPH = 1 << 12,
};

/* What a figure is a multiple of. */
typedef enum { ONE, FITTED, LINK, DEVICE, NIC_LINK } Measure;

typedef struct {
  unsigned needs;
  const char *path;
  TuttiFieldKind kind;
  double figure, spread;
  Measure measure;
  const char *leader;
  double pull;
} Prior;

#define TIME TUTTI_FIELD_TIME
#define RATE TUTTI_FIELD_RATE
#define SHARE TUTTI_FIELD_SHARE
#define ALONE NULL, 0

/* The first that applies to a path counts. */
/* clang-format off */
static const Prior priors[] = {
  { GRAPH,               "graph.efficiency",             SHARE, 0.85,     1,   ONE,      ALONE },
  { GRAPH,               "graph.hop_latency",            TIME,  0.5 * US, 1.5, ONE,      ALONE },

  { NCCL | INTRA,        "intra.efficiency",             SHARE, 1,        0.4, FITTED,   ALONE },
  { UPLINK,              "intra.uplink_efficiency",      SHARE, 1,        1,   FITTED,   ALONE },
  { NCCL | INTRA,        "intra.latency",                TIME,  1,        0.5, FITTED,   ALONE },
  { NCCL | NIC,          "nic.efficiency",               SHARE, 1,        0.8, FITTED,   ALONE },
  { NCCL | NIC,          "nic.latency",                  TIME,  1,        0.8, FITTED,   ALONE },
  { NCCL,                "device.launch",                TIME,  1,        0.6, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.ll.intra.rate",         RATE,  1,        0.5, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.ll.copy",               RATE,  1,        0.4, FITTED,   "vendor.ll.intra.rate", 0.5 },
  { NCCL | INTRA,        "vendor.ll.intra.ramp",         TIME,  1,        0.8, FITTED,   ALONE },
  { NCCL | UPLINK,       "vendor.ll.intra.efficiency",   SHARE, 1,        0.6, FITTED,   ALONE },
  { NCCL | NIC,          "vendor.ll.nic.rate",           RATE,  1,        0.7, FITTED,   ALONE },
  { NCCL | NIC,          "vendor.ll.nic.ramp",           TIME,  1,        1,   FITTED,   ALONE },
  { NCCL,                "vendor.simple.launch",         TIME,  1,        0.6, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.simple.intra.latency",  TIME,  1,        0.4, FITTED,   "intra.latency", 0.5 },
  { NCCL | INTRA,        "vendor.simple.intra.ramp",     TIME,  1,        0.6, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.simple.intra.rate",     RATE,  1,        0.25, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.simple.copy",           RATE,  1,        0.2, FITTED,   "vendor.simple.intra.rate", 0.7 },
  { NCCL | NIC,          "vendor.simple.nic.latency",    TIME,  1,        0.6, FITTED,   "nic.latency", 0.5 },
  { NCCL | NIC,          "vendor.simple.nic.ramp",       TIME,  1,        1,   FITTED,   ALONE },
  { NCCL | NIC,          "vendor.simple.nic.rate",       RATE,  1,        0.4, FITTED,   ALONE },
  { LL128,               "vendor.ll128.launch",          TIME,  1,        0.6, FITTED,   ALONE },
  { LL128 | INTRA,       "vendor.ll128.intra.latency",   TIME,  1,        0.5, FITTED,   "intra.latency", 0.5 },
  { LL128 | INTRA,       "vendor.ll128.intra.rate",      RATE,  1,        0.3, FITTED,   "vendor.simple.intra.rate", 0.5 },
  { LL128 | INTRA,       "vendor.ll128.copy",            RATE,  1,        0.3, FITTED,   "vendor.ll128.intra.rate", 0.7 },
  { LL128 | NIC,         "vendor.ll128.nic.latency",     TIME,  1,        0.8, FITTED,   "nic.latency", 0.7 },
  { LL128 | NIC,         "vendor.ll128.nic.rate",        RATE,  1,        0.6, FITTED,   ALONE },
  { NCCL | INTRA | NIC,  "vendor.ll.proxy",              TIME,  1,        0.7, FITTED,   ALONE },
  { NCCL | INTRA | NIC,  "vendor.simple.proxy",          TIME,  1,        0.6, FITTED,   ALONE },
  { LL128 | INTRA | NIC, "vendor.ll128.proxy",           TIME,  1,        0.6, FITTED,   "vendor.simple.proxy", 0.5 },
  { NCCL | NIC,          "vendor.tree.nic.latency",      TIME,  1,        0.7, FITTED,   "nic.latency", 0.5 },
  { NCCL | NIC,          "vendor.tree.nic.ramp",         TIME,  1,        1,   FITTED,   ALONE },
  { NCCL | NIC,          "vendor.tree.nic.efficiency",   SHARE, 1,        0.8, FITTED,   ALONE },
  { NVLS,                "vendor.nvls.launch",           TIME,  1,        0.5, FITTED,   ALONE },
  { NVLS,                "vendor.nvls.copy",             RATE,  1,        0.4, FITTED,   ALONE },
  { NVLS,                "vendor.nvls.intra.efficiency", SHARE, 1,        0.5, FITTED,   ALONE },
  { NVLS | NIC,          "vendor.nvls.nic.latency",      TIME,  1,        0.7, FITTED,   "nic.latency", 0.5 },
  { NCCL,                "vendor.p2p.launch",            TIME,  1,        0.8, FITTED,   ALONE },
  { NCCL,                "vendor.p2p.per_peer",          TIME,  1,        0.6, FITTED,   ALONE },
  { NCCL | NIC,          "vendor.p2p.proxy",             TIME,  1,        0.6, FITTED,   ALONE },
  { NCCL | INTRA,        "vendor.p2p.intra.channel",     RATE,  1,        0.3, FITTED,   "vendor.simple.intra.rate", 0.5 },
  { NCCL | INTRA,        "vendor.p2p.intra.efficiency",  SHARE, 1,        1.3, FITTED,   ALONE },
  { NCCL | NIC,          "vendor.p2p.nic.latency",       TIME,  1,        0.8, FITTED,   "nic.latency", 0.5 },
  { NCCL | NIC,          "vendor.p2p.nic.ramp",          TIME,  1,        1,   FITTED,   ALONE },
  { NCCL | NIC,          "vendor.p2p.nic.channel",       RATE,  1,        0.5, FITTED,   ALONE },
  { NCCL | NIC,          "vendor.p2p.nic.efficiency",    SHARE, 1,        1,   FITTED,   ALONE },

  { OWN | INTRA,         "intra.bandwidth",              RATE,  1,        1.5, LINK,     ALONE },
  { OWN | NIC,           "nic.bandwidth",                RATE,  1,        1.5, NIC_LINK, ALONE },
  { HCCL | INTRA,        "intra.efficiency",             SHARE, 0.7,      0.6, ONE,      ALONE },
  { PAIRS,               "intra.pair_bandwidth",         RATE,  8.0 / 7,  0.1, LINK,     ALONE },
  { INTRA,               "intra.latency",                TIME,  1 * US,   0.7, ONE,      ALONE },
  { COSTS | INTRA,       "intra.ramp",                   TIME,  0.5 * US, 1.5, ONE,      ALONE },
  { HCCL | NIC,          "nic.efficiency",               SHARE, 0.85,     0.8, ONE,      ALONE },
  { NIC,                 "nic.latency",                  TIME,  3 * US,   0.8, ONE,      ALONE },
  { COSTS | NIC,         "nic.ramp",                     TIME,  3 * US,   1.5, ONE,      ALONE },

  { OWN,                 "device.launch",                TIME,  2 * US,   1.5, ONE,      ALONE },
  { HCCL,                "device.launch",                TIME,  25 * US,  1.2, ONE,      ALONE },
  { HCCL,                "device.engines.aicpu.floor",   TIME,  70 * US,  1,   ONE,      "device.launch", 1 },
  { HCCL,                "device.operation",             TIME,  2 * US,   1,   ONE,      "device.launch", 0.5 },
  { COSTS,               "device.operation",             TIME,  0.5 * US, 1.5, ONE,      ALONE },
  { COSTS,               "device.fence",                 TIME,  2 * US,   1,   ONE,      "device.operation", 1 },
  { HCCL,                "device.reduce",                RATE,  700 * GBS, 1,  ONE,      ALONE },
  { COSTS,               "device.reduce",                RATE,  2,        1.5, DEVICE,   ALONE },
  { COSTS,               "device.copy",                  RATE,  4,        0.7, DEVICE,   ALONE },

  { AIV,                 "device.engines.aiv.launch",    TIME,  4 * US,   1,   ONE,      ALONE },
  { AIV,                 "device.engines.aiv.operation", TIME,  0.1 * US, 0.7, ONE,      ALONE },
  { AIV,                 "device.engines.aiv.stream",    RATE,  25 * GBS, 0.7, ONE,      ALONE },
  { AIV,                 "device.engines.aiv.reduce",    RATE,  700 * GBS, 1,  ONE,      ALONE },
  { AIV,                 "vendor.wide_aiv.launch",       TIME,  2 * US,   1.5, ONE,      ALONE },
  { A2 | INTRA,          "vendor.unaligned.intra.efficiency", SHARE, 0.8,      0.6, ONE,      ALONE },
  { HCCL | PAIRS,        "vendor.ring.intra.efficiency", SHARE, 0.75,     0.8, ONE,      ALONE },
  { HCCL | PAIRS,        "vendor.ring.intra.latency",    TIME,  3 * US,   1,   ONE,      ALONE },

  { HCCL,                "vendor.p2p.launch",            TIME,  4 * US,   1,   ONE,      ALONE },
  { HCCL,                "vendor.p2p.per_peer",          TIME,  0.5 * US, 1,   ONE,      ALONE },
  { HCCL | INTRA,        "vendor.p2p.intra.rate",        RATE,  0.75,     0.4, DEVICE,   ALONE },
  { HCCL | INTRA,        "vendor.p2p.intra.efficiency",  SHARE, 0.88,     0.8, ONE,      ALONE },
  { HCCL | NIC,          "vendor.p2p.nic.efficiency",    SHARE, 0.85,     1.2, ONE,      ALONE },
};

static const struct {
  unsigned needs;
  TuttiSwitch what;
} switches[] = {
  { HCCL,        { "device.engine",        { "\"aicpu\"", "\"aiv\"" }, 5, "aiv.", 0 } },
  { LL128 | NIC, { "vendor.ll128.nic.enabled", { "true", "false" },    5, ".ll128.nic.", 1 } },
  { NVLS,        { "vendor.nvls.enabled",  { "true", "false" },        5, ".nvls.", 1 } },
  { NCCL | NIC,  { "vendor.cpu",           { "\"intel\"", "\"amd\"" }, 2, NULL, 0 } },
};
/* clang-format on */

G_STATIC_ASSERT (G_N_ELEMENTS (switches) <= TUTTI_MAX_SWITCHES);

static unsigned
features_of (const TuttiCluster *cluster, gboolean of_vendor, gboolean of_tutti)
{
  const gboolean hccl = of_vendor && cluster->library == TUTTI_LIBRARY_HCCL,
                 nccl = of_vendor && !hccl;
  const gboolean intra = cluster->intra.bandwidth > 0,
                 on_switch = cluster->intra.kind == TUTTI_INTRA_SWITCH;
  const TuttiGeneration generation = cluster->vendor.generation;
  const gboolean may_be_aiv = tutti_json_given (cluster->json, "device.engine") == NULL ||
                              cluster->device.engine == TUTTI_ENGINE_AIV;

  return (nccl ? NCCL : 0) | (hccl && generation == TUTTI_ASCEND_910B ? A2 : 0) |
         (hccl ? HCCL : 0) | (hccl || of_tutti ? COSTS : 0) | (of_vendor ? 0 : OWN) |
         (intra ? INTRA : 0) | (cluster->nic.per_node > 0 ? NIC : 0) |
         (cluster->intra.uplink > 0 ? UPLINK : 0) |
         (nccl && cluster->intra.kind != TUTTI_INTRA_PCIE ? LL128 : 0) |
         (nccl && on_switch && (generation == TUTTI_HOPPER || generation == TUTTI_BLACKWELL) ? NVLS
                                                                                             : 0) |
         (hccl && on_switch && generation == TUTTI_ASCEND_A3 ? PAIRS : 0) |
         (hccl && may_be_aiv ? AIV : 0) | (cluster->graph != NULL ? GRAPH : 0);
}

static gboolean
has_place (const TuttiCluster *cluster, const char *path)
{
  return cluster->graph == NULL ||
         (!g_str_has_prefix (path, "intra.") && !g_str_has_prefix (path, "nic."));
}

static double
size_of (const TuttiCluster *cluster, Measure measure)
{
  const double link = cluster->intra.bandwidth / cluster->intra.efficiency;
  const double nic = cluster->nic.bandwidth / cluster->nic.efficiency;
  const gboolean is_pcie = cluster->intra.kind == TUTTI_INTRA_PCIE;

  switch (measure) {
  case LINK:
    return link;
  case DEVICE:
    return MAX (nic, link * (tutti_cluster_has_mesh (cluster) ? cluster->intra.island - 1
                             : is_pcie                        ? 0.6
                                                              : 1));
  case NIC_LINK:
    return nic;
  default:
    return 1;
  }
}

/* Returns: what the description @json gives for @prior, or NAN. */
static double
given_value (const cJSON *json, const Prior *prior)
{
  static const TuttiUnit units[] = { [TIME] = TUTTI_SECONDS, [RATE] = TUTTI_BYTES_PER_SECOND };
  g_autofree char *fast = tutti_path_of_fast_launch (json, prior->path);
  const cJSON *given = tutti_json_given (json, fast != NULL ? fast : prior->path);
  double value = NAN;

  if (cJSON_IsNumber (given))
    return given->valuedouble;
  if (cJSON_IsString (given) && prior->kind != SHARE)
    tutti_quantity_parse (given->valuestring, units[prior->kind], &value, NULL);
  return value;
}

static int
find_field (const TuttiFields *fields, const char *path)
{
  for (int i = 0; i < fields->n_fields; i++)
    if (g_strcmp0 (fields->fields[i].path, path) == 0)
      return i;
  return -1;
}

void
tutti_fields_list (TuttiFields *fields, const TuttiCluster *cluster, const GArray *measurements)
{
  gboolean of_vendor = FALSE, of_tutti = FALSE;

  for (guint i = 0; i < measurements->len; i++) {
    const char *algo = g_array_index (measurements, TuttiMeasurement, i).choice.algo;
    *(algo == NULL || g_str_equal (algo, "vendor") ? &of_vendor : &of_tutti) = TRUE;
  }

  const unsigned features = features_of (cluster, of_vendor, of_tutti);
  g_autoptr (cJSON) fitted = tutti_fitted_costs_of (cluster);
  *fields = (TuttiFields){ .cluster = cluster, .for_vendor = of_vendor };
  for (const Prior *prior = priors; prior < priors + G_N_ELEMENTS (priors); prior++) {
    if ((prior->needs & ~features) != 0 || !has_place (cluster, prior->path) ||
        find_field (fields, prior->path) >= 0)
      continue;

    const double given = given_value (cluster->json, prior);
    const double typical = prior->measure == FITTED
                               ? given_value (fitted, prior)
                               : prior->figure * size_of (cluster, prior->measure);
    if (isnan (typical))
      continue;

    const double start = prior->kind == SHARE ? MIN (given, 0.99) : given;
    const TuttiField field = { prior->path,
                               prior->kind,
                               given > 0 ? start : typical,
                               prior->spread,
                               isnan (given) ? find_field (fields, prior->leader) : -1,
                               prior->pull,
                               given };
    g_assert (fields->n_fields < TUTTI_MAX_FIELDS);
    fields->fields[fields->n_fields++] = field;
  }
  for (size_t i = 0; i < G_N_ELEMENTS (switches); i++)
    if ((switches[i].needs & ~features) == 0 &&
        tutti_json_given (cluster->json, switches[i].what.path) == NULL)
      fields->switches[fields->n_switches++] = switches[i].what;
}
