/* The limits leave room for the error of a prediction from a data sheet, so that a healthy cluster
 * gives no finding. docs/internals/calibration.md lists them. */
#include "sim/calibrate/health.h"

#include "base/core/arith.h"

#include <stdlib.h>

#define TOO_FAST 0.95
#define SPIKE 2.5
#define HIGH_LATENCY 4.0
#define NORMAL_LATENCY 2.0
#define LOW_RATE 1.5
#define LOW_SHARE 0.6
/* Sizes show the latency up to the first, and the rate from the second. */
#define SHORT_BYTES (64 << 10)
/* What a device reaches on PCIe 5 x16. */
#define PCIE_RATE 55e9
#define MIN_EFFICIENCY 0.001

enum { NEIGHBOURS = 2, BISECTIONS = 12 };

const char *const tutti_finding_names[] = {
  "too-fast", "spike", "latency", "node-rate", "network-rate", NULL,
};

/* The points from @first to @end - 1. */
typedef struct {
  int first, end;
} PointRun;

typedef struct {
  PointRun all;
  PointRun fast, late, slow; /* each may be empty */
  /* It has short sizes, or long ones, and they take about the expected time. */
  gboolean has_normal_latency, has_normal_rate;
} CheckedSweep;

typedef struct {
  const TuttiCluster *cluster;
  const TuttiPoint *points;
  cJSON *expected;                    /* the cluster with every field at its prior */
  double *over_expected, *over_bound; /* each point's time, as a multiple */
  CheckedSweep *sweeps;
  int n_sweeps;
  double node_share; /* the link_share of the last slow node, or NAN; single nodes come first */
  GArray *findings;
} Checker;

static int
compare_doubles (const void *a, const void *b)
{
  return TUTTI_COMPARE (*(const double *) a, *(const double *) b);
}

/* Of an even number it takes the lower. */
static double
median (const double *values, PointRun run)
{
  const int n = run.end - run.first;
  g_autofree double *sorted = g_memdup2 (values + run.first, n * sizeof (double));

  qsort (sorted, n, sizeof (double), compare_doubles);
  return sorted[(n - 1) / 2];
}

static gboolean
is_empty (PointRun run)
{
  return run.end <= run.first;
}

static const TuttiMeasurement *
measured_at (const Checker *checker, int point)
{
  return checker->points[point].measured;
}

static void
add_finding (Checker *checker, TuttiFindingKind kind, PointRun run, double ratio, double share,
             const char *cause)
{
  const TuttiFinding finding = { kind,
                                 measured_at (checker, run.first),
                                 measured_at (checker, run.end - 1),
                                 run.end - run.first,
                                 ratio,
                                 share,
                                 cause };

  g_array_append_val (checker->findings, finding);
}

/* Returns: @point's time over the prediction, if @links ("intra", "nic" or "graph") had @share of
 * their normal rate. */
static double
over_slowed (const Checker *checker, int point, const char *links, double share)
{
  g_autoptr (cJSON) json = cJSON_Duplicate (checker->expected, TRUE);
  g_autofree char *path = g_strconcat (links, ".efficiency", NULL);
  const double normal = cJSON_GetNumberValue (tutti_json_given (json, path));
  double seconds;

  tutti_json_set (json, path, cJSON_CreateNumber (fmax (normal * share, MIN_EFFICIENCY)), NULL);
  tutti_points_estimate (&checker->points[point], 1, json, &seconds);
  return measured_at (checker, point)->seconds / seconds / checker->points[point].correction;
}

/* Returns: the share of the normal rate of @links at which @point takes its measured time. */
static double
explaining_share (const Checker *checker, int point, const char *links)
{
  double low = MIN_EFFICIENCY, high = 1;

  for (int i = 0; i < BISECTIONS; i++) {
    const double middle = sqrt (low * high);
    *(over_slowed (checker, point, links, middle) > 1 ? &high : &low) = middle;
  }
  return sqrt (low * high);
}

/* Returns: the run from the first to the last point that beats the bound. */
static PointRun
find_fast (const Checker *checker, PointRun run)
{
  while (!is_empty (run) && !(checker->over_bound[run.first] < TOO_FAST))
    run.first++;
  while (!is_empty (run) && !(checker->over_bound[run.end - 1] < TOO_FAST))
    run.end--;
  return run;
}

/* Returns: the short sizes, as far as the links' rates explain under a tenth of their time. */
static PointRun
shortest_of (const Checker *checker, PointRun all)
{
  PointRun run = { all.first, all.first };

  while (run.end < all.end && measured_at (checker, run.end)->bytes <= SHORT_BYTES &&
         checker->over_bound[run.end] >= 10 * checker->over_expected[run.end])
    run.end++;
  return run;
}

/* Returns: the last three of the long sizes, in which latency counts least. */
static PointRun
longest_of (const Checker *checker, PointRun all)
{
  PointRun run = { all.end, all.end };

  while (run.first > MAX (all.first, all.end - 3) &&
         measured_at (checker, run.first - 1)->bytes >= TUTTI_LONG_BYTES)
    run.first--;
  return run;
}

static void
check_latency (const Checker *checker, CheckedSweep *sweep)
{
  PointRun run = shortest_of (checker, sweep->all);

  if (is_empty (run))
    return;
  sweep->has_normal_latency = median (checker->over_expected, run) < NORMAL_LATENCY;
  if (median (checker->over_expected, run) < HIGH_LATENCY)
    return;
  while (run.end < sweep->all.end && measured_at (checker, run.end)->bytes < TUTTI_LONG_BYTES &&
         checker->over_expected[run.end] >= HIGH_LATENCY)
    run.end++;
  sweep->late = run;
}

static void
check_rate (const Checker *checker, CheckedSweep *sweep)
{
  PointRun run = longest_of (checker, sweep->all);

  if (is_empty (run))
    return;
  sweep->has_normal_rate = median (checker->over_expected, run) < LOW_RATE;
  if (sweep->has_normal_rate)
    return;
  while (run.first > sweep->all.first && checker->over_expected[run.first - 1] >= LOW_RATE &&
         measured_at (checker, run.first - 1)->bytes >= TUTTI_LONG_BYTES)
    run.first--;
  sweep->slow = run;
}

static CheckedSweep
check_sweep (const Checker *checker, PointRun all)
{
  const TuttiMeasurement *first = measured_at (checker, all.first);
  CheckedSweep sweep = { all, .fast = find_fast (checker, all) };

  /* Nothing tells what tutti's own executors should cost on an unknown machine, and a single device
   * uses no link. */
  if ((first->choice.algo == NULL || g_str_equal (first->choice.algo, "vendor")) &&
      first->nodes * first->devices_per_node > 1) {
    check_latency (checker, &sweep);
    check_rate (checker, &sweep);
  }
  return sweep;
}

/* Returns: how many times too long @point is beside the sizes around it, by the prediction and also
 * without it: no size should take longer than a larger one, or longer a byte than a smaller one. */
static double
height_of (const Checker *checker, PointRun all, int point)
{
  const PointRun near = { MAX (all.first, point - NEIGHBOURS),
                          MIN (all.end, point + NEIGHBOURS + 1) };
  const TuttiMeasurement *own = measured_at (checker, point);
  double most = own->seconds;

  for (int i = near.first; i < near.end; i++) {
    const TuttiMeasurement *other = measured_at (checker, i);
    most = fmin (most, other->seconds * fmax (1, (double) own->bytes / (double) other->bytes));
  }
  return fmin (own->seconds / most,
               checker->over_expected[point] / median (checker->over_expected, near));
}

static void
report_spikes (Checker *checker, PointRun all)
{
  for (PointRun run = { all.first, all.first }; run.end < all.end; run.first = ++run.end) {
    double highest = 0;
    for (; run.end < all.end && height_of (checker, all, run.end) >= SPIKE; run.end++)
      highest = fmax (highest, height_of (checker, all, run.end));
    if (!is_empty (run))
      add_finding (checker, TUTTI_FINDING_SPIKE, run, highest, NAN,
                   "slower than the sizes around it: a disturbance, or if it repeats, a poor "
                   "choice of protocol");
  }
}

/* Whether a sweep with as many devices a node has the normal rate: at the scale of @slow, or else
 * with its operator on fewer nodes, that use the network. */
static gboolean
is_normal_elsewhere (const Checker *checker, const TuttiMeasurement *slow, gboolean at_its_scale)
{
  for (int i = 0; i < checker->n_sweeps; i++) {
    const TuttiMeasurement *other = measured_at (checker, checker->sweeps[i].all.first);
    if (checker->sweeps[i].has_normal_rate && other->devices_per_node == slow->devices_per_node &&
        (at_its_scale ? other->nodes == slow->nodes
                      : other->op == slow->op &&
                            checker->points[checker->sweeps[i].all.first].uses_network &&
                            other->nodes < slow->nodes))
      return TRUE;
  }
  return FALSE;
}

static const char *
latency_cause (const Checker *checker, int point)
{
  const TuttiMeasurement *late = measured_at (checker, point);

  for (int i = 0; i < checker->n_sweeps; i++) {
    const TuttiMeasurement *other = measured_at (checker, checker->sweeps[i].all.first);
    if (checker->sweeps[i].has_normal_latency && other->nodes == late->nodes &&
        other->devices_per_node == late->devices_per_node)
      return "other operators have their normal latency, so the library's algorithm is slow";
  }
  if (checker->points[point].uses_network)
    return "the latency is high: sockets are used in place of RDMA, the low-latency protocols are "
           "off, or the hosts are busy";
  return "the latency is high: one thread launches for all devices, the host is busy, or each call "
         "is synchronised";
}

static const char *
node_cause (const Checker *checker, const TuttiMeasurement *slow, double share)
{
  const TuttiCluster *cluster = checker->cluster;
  const int links = tutti_cluster_has_mesh (cluster) ? slow->devices_per_node - 1 : 1;

  if (cluster->intra.kind == TUTTI_INTRA_PCIE)
    return "PCIe is slow: peer-to-peer is off, so that data crosses host memory, or a link has "
           "fewer lanes";
  if (share * links * cluster->intra.bandwidth < PCIE_RATE)
    return "the node has a rate like that of PCIe: its direct links, such as NVLink, are down, or "
           "peer-to-peer is off";
  if (is_normal_elsewhere (checker, slow, TRUE))
    return "other operators have their normal rate, so the library's algorithm is slow";
  return "the node's links are slow: some are down, or a device is throttled or busy";
}

#define SOCKETS "probably sockets are used in place of RDMA"
#define UNUSED_NICS "some NICs are unused or run at a lower speed, or GPUDirect RDMA is off"
#define OR_NODE "; measure one node too, to rule out its own links"

static const char *
network_cause (const Checker *checker, const CheckedSweep *sweep, double share)
{
  const TuttiMeasurement *slow = measured_at (checker, sweep->all.first);
  const gboolean may_be_node = slow->devices_per_node > 1 && checker->points[0].uses_network;

  if (is_normal_elsewhere (checker, slow, TRUE))
    return "other operators have their normal rate, so this traffic congests the fabric, or the "
           "library's algorithm is slow";
  if (is_normal_elsewhere (checker, slow, FALSE))
    return "fewer nodes have their normal rate, so the fabric is oversubscribed or congested, or "
           "one of the further nodes is slow";
  if (!is_empty (sweep->late) || share * checker->cluster->nic.per_node < LOW_SHARE)
    return may_be_node ? SOCKETS OR_NODE : SOCKETS;
  return may_be_node ? UNUSED_NICS OR_NODE : UNUSED_NICS;
}

/* Returns: the point of @run whose ratio is the median. */
static int
typical_of (const Checker *checker, PointRun run)
{
  const double typical = median (checker->over_expected, run);
  int point = run.first;

  while (checker->over_expected[point] != typical)
    point++;
  return point;
}

static void
report_rate (Checker *checker, const CheckedSweep *sweep)
{
  const int point = typical_of (checker, longest_of (checker, sweep->all));
  const TuttiMeasurement *slow = measured_at (checker, point);
  const gboolean uses_network = checker->points[point].uses_network;
  const gboolean is_node =
      !uses_network || (!isnan (checker->node_share) && slow->devices_per_node > 1 &&
                        over_slowed (checker, point, "intra", checker->node_share) < LOW_RATE);
  const double ratio = median (checker->over_expected, sweep->slow);
  const double share = explaining_share (checker, point, is_node ? "intra" : "nic");

  if (share > LOW_SHARE)
    return;
  if (!uses_network)
    checker->node_share = share;
  add_finding (checker, is_node ? TUTTI_FINDING_NODE_RATE : TUTTI_FINDING_NETWORK_RATE, sweep->slow,
               ratio, share,
               is_node ? node_cause (checker, slow, share) : network_cause (checker, sweep, share));
}

/* The links of a graph are not told apart. */
static void
report_graph_rate (Checker *checker, const CheckedSweep *sweep)
{
  const int point = typical_of (checker, longest_of (checker, sweep->all));
  const double share = explaining_share (checker, point, "graph");

  if (share <= LOW_SHARE)
    add_finding (checker, TUTTI_FINDING_NETWORK_RATE, sweep->slow,
                 median (checker->over_expected, sweep->slow), share,
                 "a slow link, or routes that collide more than those of the description");
}

static void
report_sweep (Checker *checker, const CheckedSweep *sweep)
{
  if (!is_empty (sweep->fast))
    add_finding (checker, TUTTI_FINDING_TOO_FAST, sweep->fast,
                 median (checker->over_bound, sweep->fast), NAN,
                 "faster than the links allow: the cluster's description is wrong, or a unit is "
                 "(Gb/s for GB/s, ms for us)");
  if (!is_empty (sweep->late))
    add_finding (checker, TUTTI_FINDING_LATENCY, sweep->late,
                 median (checker->over_expected, sweep->late), NAN,
                 latency_cause (checker, sweep->all.first));
  report_spikes (checker, sweep->all);
  if (!is_empty (sweep->slow))
    (checker->cluster->graph != NULL ? report_graph_rate : report_rate) (checker, sweep);
}

GArray *
tutti_health_check (const TuttiFields *fields, const TuttiPoint *points, int n_points)
{
  g_autoptr (cJSON) expected = tutti_fields_apply (fields, &(TuttiGuess){ 0 }, FALSE);
  g_autofree double *over_expected = g_new (double, n_points),
                    *over_bound = g_new (double, n_points);
  g_autofree CheckedSweep *sweeps = g_new (CheckedSweep, points[n_points - 1].sweep + 1);
  Checker checker = { fields->cluster, points, expected,         over_expected,
                      over_bound,      sweeps, .node_share = NAN };

  checker.findings = g_array_new (FALSE, FALSE, sizeof (TuttiFinding));
  tutti_points_estimate (points, n_points, expected, over_expected);
  tutti_points_bound (points, n_points, expected, over_bound);
  for (int i = 0; i < n_points; i++) {
    over_expected[i] = points[i].measured->seconds / over_expected[i] / points[i].correction;
    over_bound[i] = points[i].measured->seconds / over_bound[i];
  }
  for (PointRun all = { 0, 0 }; all.end < n_points; all.first = all.end) {
    while (all.end < n_points && points[all.end].sweep == points[all.first].sweep)
      all.end++;
    sweeps[checker.n_sweeps++] = check_sweep (&checker, all);
  }
  for (int i = 0; i < checker.n_sweeps; i++)
    report_sweep (&checker, &sweeps[i]);
  return checker.findings;
}
