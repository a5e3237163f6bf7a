/* A cut divides every team into parts: its devices, or its members in each island, domain, leaf or
 * pod. Certain bytes must leave and enter each part, whatever the algorithm, and only certain
 * links can carry them. Parts that share links, as sibling teams do, are summed in a pool. */
#include "algos/job/bound.h"

#include "algos/job/crossing.h"
#include "algos/job/graph-bound.h"
#include "topologies/network/route.h"
#include "topologies/network/torus.h"

#include <math.h>

/* On a torus, a leaf is a domain with its links to its neighbours, and a pod half of the torus. A
 * pool may also be the devices that share a SHARED_NIC. */
#define SHARED_NIC TUTTI_TIER_CLUSTER

/* The graph of a larger cluster would take too long to search. */
enum { MAX_SEARCHED_DEVICES = 128 };

typedef struct {
  TuttiTier part, pool;
} Cut;

/* A part alone may use the whole of a shared SHARED_NIC; the wider pools count that SHARED_NIC
 * once. */
static const Cut cuts[] = {
  { TUTTI_TIER_DEVICE, TUTTI_TIER_DEVICE }, { TUTTI_TIER_DEVICE, SHARED_NIC },
  { TUTTI_TIER_ISLAND, TUTTI_TIER_ISLAND }, { TUTTI_TIER_ISLAND, TUTTI_TIER_DOMAIN },
  { TUTTI_TIER_DOMAIN, TUTTI_TIER_DOMAIN }, { TUTTI_TIER_LEAF, TUTTI_TIER_LEAF },
  { TUTTI_TIER_POD, TUTTI_TIER_POD },
};

/* How many of a device's team, itself included, are in its part of each tier. */
typedef struct {
  int in[TUTTI_TIER_CLUSTER];
} Company;

typedef struct {
  const TuttiJob *job;
  const Company *company; /* by device */
  Cut cut;
  TuttiCrossing *pools; /* by the pool's index */
  double crossings;     /* bytes that must leave parts in all, whichever parts they leave */
} CutTotals;

static int
torus_part_nodes (const TuttiCluster *cluster, TuttiTier tier)
{
  return tutti_whole_domains (cluster, tier == TUTTI_TIER_LEAF ? 1 : tutti_torus_half (cluster));
}

/* Returns: which part of @tier holds @device; never more than @device. */
static int
index_in (const TuttiCluster *cluster, TuttiTier tier, int device)
{
  const int node = tutti_node_of (cluster, device);

  if (tier == SHARED_NIC)
    return tutti_first_device (cluster, node) + tutti_nic_link_of (cluster, device);
  if (tier > TUTTI_TIER_DOMAIN && tutti_fabric_is_torus (cluster))
    return node / torus_part_nodes (cluster, tier);
  return tutti_tier_part (cluster, tier, device);
}

/* Returns: the rank after the part that starts with the rank @first. A team's devices ascend. */
static int
part_end (const TuttiTeam *team, TuttiTier tier, int first)
{
  const int part = index_in (team->cluster, tier, team->devices[first]);
  int end = first + 1;

  while (end < team->size && index_in (team->cluster, tier, team->devices[end]) == part)
    end++;
  return end;
}

static void
count_company (const TuttiTeam *team, Company *company)
{
  for (TuttiTier tier = TUTTI_TIER_DEVICE; tier < TUTTI_TIER_CLUSTER; tier++) {
    for (int first = 0, end; first < team->size; first = end) {
      end = part_end (team, tier, first);
      for (int rank = first; rank < end; rank++)
        company[team->devices[rank]].in[tier] = end - first;
    }
  }
}

static TuttiCrossing *
pool_of (const CutTotals *totals, int device)
{
  return &totals->pools[index_in (totals->job->cluster, totals->cut.pool, device)];
}

static void
add_collective (CutTotals *totals, const TuttiTeam *team, const TuttiCall *call)
{
  const double size = (double) tutti_dtype_size (call->dtype);
  const double all = tutti_elements_of (call, 0, team->size);
  int parts = 0;

  for (int first = 0, end; first < team->size; first = end, parts++) {
    end = part_end (team, totals->cut.part, first);
    const TuttiRankSet ranks = { end - first, first <= call->root && call->root < end,
                                 tutti_elements_of (call, first, end) };
    const TuttiCrossing elements = tutti_elements_across (call, ranks, all);
    TuttiCrossing *pool = pool_of (totals, team->devices[first]);
    pool->out += elements.out * size;
    pool->in += elements.in * size;
  }
  /* An element crosses parts - 1 times before any part has its result, and as often after. */
  if (call->op == TUTTI_ALLREDUCE)
    totals->crossings += 2.0 * (parts - 1) * (double) call->count * size;
}

/* Every block is data of its own, so each must leave its sender's part and enter its peer's. */
static void
add_exchange (CutTotals *totals, const TuttiTeam *team)
{
  g_autofree int *parts = g_new (int, team->size);
  g_autofree TuttiCrossing **pools = g_new (TuttiCrossing *, team->size);

  for (int rank = 0; rank < team->size; rank++) {
    parts[rank] = index_in (team->cluster, totals->cut.part, team->devices[rank]);
    pools[rank] = pool_of (totals, team->devices[rank]);
  }
  for (int rank = 0; rank < team->size; rank++) {
    const TuttiCall call = tutti_calls_get (totals->job->calls, rank);
    const size_t size = tutti_dtype_size (call.dtype);
    for (const TuttiBlock *block = call.sends; block < call.sends + call.n_sends; block++) {
      if (parts[block->peer] != parts[rank]) {
        pools[rank]->out += (double) (block->count * size);
        pools[block->peer]->in += (double) (block->count * size);
      }
    }
  }
}

static void
add_team (CutTotals *totals, const TuttiTeam *team)
{
  const TuttiCall call = tutti_calls_get (totals->job->calls, 0);

  if (totals->company[team->devices[0]].in[totals->cut.part] == team->size)
    return;
  if (tutti_operator_lists_pairs (call.op))
    add_exchange (totals, team);
  else
    add_collective (totals, team, &call);
}

/* Returns: the bandwidth of that link if it is not among those @counted, which it joins. */
static double
count_once (GHashTable *counted, const TuttiCluster *cluster, TuttiLinkClass class, int device)
{
  const TuttiLink link = tutti_link_above (cluster, class, device);

  if (g_hash_table_contains (counted, &link.id))
    return 0;
  g_hash_table_add (counted, g_memdup2 (&link.id, sizeof link.id));
  return link.bandwidth;
}

/* Each of its @n_mates in its island is reached on one mesh link at most, be it by a detour. */
static double
mesh_bandwidth (const TuttiJob *job, int device, int n_mates)
{
  const TuttiCluster *cluster = job->cluster;
  const int first = index_in (cluster, TUTTI_TIER_ISLAND, device);
  double bandwidth = 0;
  TuttiRoute route;

  if (cluster->faults == NULL)
    return n_mates * tutti_node_spec (cluster, tutti_node_of (cluster, device)).intra_bandwidth;
  for (int peer = first; n_mates > 0; peer++) {
    if (peer == device || tutti_job_team (job, peer) != tutti_job_team (job, device))
      continue;
    n_mates--;
    tutti_route (cluster, device, peer, TUTTI_LANE_NEAREST, &route);
    bandwidth += route.links[0].class == TUTTI_LINK_MESH ? route.links[0].bandwidth : 0;
  }
  return bandwidth;
}

/* Any team's data may pass through any node, so all its links to other parts count. */
static double
torus_bandwidth (const TuttiCluster *cluster, TuttiTier part, int node)
{
  const int span = torus_part_nodes (cluster, part);
  int neighbours[2 * TUTTI_MAX_DIMS];
  double bandwidth = 0;

  for (int i = tutti_torus_neighbours (cluster, node, neighbours); i-- > 0;)
    if (neighbours[i] / span != node / span)
      bandwidth += tutti_torus_link (cluster, node, neighbours[i]).bandwidth;
  return bandwidth;
}

/* The bandwidth that @device adds to its pool: that of its links to teammates in other parts. */
static double
bandwidth_out (const CutTotals *totals, int device, GHashTable *counted)
{
  const TuttiCluster *cluster = totals->job->cluster;
  const int *company = totals->company[device].in, team = totals->job->teams[0]->size;
  const TuttiTier part = totals->cut.part;
  double bandwidth = 0;

  if (part > TUTTI_TIER_DOMAIN && tutti_fabric_is_torus (cluster))
    return tutti_local_device (cluster, device) == 0
               ? torus_bandwidth (cluster, part, tutti_node_of (cluster, device))
               : 0;
  if (company[part] == team)
    return 0;
  if (part > TUTTI_TIER_DOMAIN)
    return count_once (counted, cluster,
                       part == TUTTI_TIER_LEAF ? TUTTI_LINK_LEAF_UPLINK : TUTTI_LINK_POD_UPLINK,
                       device);

  /* A PCIe link that is counted below carries the traffic to the SHARED_NIC too. */
  if (company[TUTTI_TIER_DOMAIN] < team &&
      !(part == TUTTI_TIER_DEVICE && company[TUTTI_TIER_DOMAIN] > 1 &&
        tutti_cluster_has_pcie_ports (cluster)))
    bandwidth += count_once (counted, cluster, TUTTI_LINK_NIC, device);
  if (part == TUTTI_TIER_DEVICE && tutti_cluster_has_mesh (cluster))
    bandwidth += mesh_bandwidth (totals->job, device, company[TUTTI_TIER_ISLAND] - 1);
  if (part == TUTTI_TIER_DEVICE && company[TUTTI_TIER_DOMAIN] > 1)
    bandwidth += cluster->intra.pair_bandwidth;
  if (company[part] == company[TUTTI_TIER_DOMAIN] || cluster->intra.kind == TUTTI_INTRA_MESH)
    return bandwidth;
  if (part == TUTTI_TIER_ISLAND && cluster->intra.kind == TUTTI_INTRA_PCIE)
    return bandwidth + count_once (counted, cluster, TUTTI_LINK_PCIE_UPLINK, device);
  return bandwidth + tutti_link_above (cluster, TUTTI_LINK_PORT, device).bandwidth;
}

static double
time_across (const TuttiJob *job, const Company *company, Cut cut)
{
  const int devices = tutti_cluster_size (job->cluster);
  g_autofree TuttiCrossing *pools = g_new0 (TuttiCrossing, devices);
  g_autoptr (GHashTable) counted =
      g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, NULL);
  CutTotals totals = { .job = job, .company = company, .cut = cut, .pools = pools };
  double seconds = 0, all_bandwidth = 0;

  for (int team = 0; team < job->n_teams; team++)
    add_team (&totals, job->teams[team]);
  for (int device = 0; device < devices;) {
    const TuttiCrossing *pool = pool_of (&totals, device);
    double bandwidth = 0;
    for (; device < devices && pool_of (&totals, device) == pool; device++)
      bandwidth += bandwidth_out (&totals, device, counted);
    g_hash_table_remove_all (counted);
    if (cut.pool == TUTTI_TIER_DEVICE && job->cluster->device.bandwidth > 0)
      bandwidth = fmin (bandwidth, job->cluster->device.bandwidth);
    if (bandwidth > 0)
      seconds = fmax (seconds, fmax (pool->out, pool->in) / bandwidth);
    all_bandwidth += bandwidth;
  }
  return all_bandwidth > 0 ? fmax (seconds, totals.crossings / all_bandwidth) : 0;
}

/* No byte moves before the latency of some route between teammates has passed. */
static double
least_latency (const TuttiJob *job, const Company *company)
{
  const TuttiCluster *cluster = job->cluster;
  double least = INFINITY;

  for (int device = 0; device < tutti_cluster_size (cluster); device++) {
    const int *in = company[device].in;
    if (in[tutti_cluster_has_mesh (cluster) ? TUTTI_TIER_ISLAND : TUTTI_TIER_DOMAIN] > 1)
      least = fmin (least, cluster->intra.latency);
    if (in[TUTTI_TIER_DOMAIN] > 1 && cluster->intra.bridge_bandwidth > 0)
      least = fmin (least, cluster->intra.bridge_latency);
    if (in[TUTTI_TIER_DOMAIN] < job->teams[0]->size)
      least = fmin (least, cluster->nic.latency);
  }
  return least;
}

/* Those cuts do not see that a detour takes two links, nor the odd sets that faults make tight,
 * nor the uplinks of scattered nodes. */
static gboolean
may_be_loose (const TuttiJob *job)
{
  return tutti_cluster_size (job->cluster) <= MAX_SEARCHED_DEVICES &&
         (job->request.op == TUTTI_SENDRECV || job->cluster->faults != NULL ||
          tutti_fabric_is_scattered (job->cluster));
}

double
tutti_bound (const TuttiJob *job)
{
  if (job->cluster->graph != NULL)
    return tutti_graph_bound (job);

  g_autofree Company *company = g_new0 (Company, tutti_cluster_size (job->cluster));
  double seconds = 0;

  for (int team = 0; team < job->n_teams; team++)
    count_company (job->teams[team], company);
  /* The leaves of scattered nodes hold no runs of devices. */
  for (size_t i = 0; i < G_N_ELEMENTS (cuts); i++)
    if (cuts[i].part <= TUTTI_TIER_DOMAIN || !tutti_fabric_is_scattered (job->cluster))
      seconds = fmax (seconds, time_across (job, company, cuts[i]));
  if (may_be_loose (job)) {
    const TuttiGraphCut cut = tutti_graph_cut (job);
    seconds = fmax (
        seconds, cut.kind != TUTTI_CUT_NONE && cut.bandwidth > 0 ? cut.bytes / cut.bandwidth : 0);
  }
  return seconds > 0 ? seconds + least_latency (job, company) : 0;
}
