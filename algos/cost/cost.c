#include "algos/cost/cost.h"

#include "topologies/network/tiers.h"

/* Several rings spread over a mesh's links and a domain's NICs; other links they share. */
static double
ring_spread (const TuttiCost *cost, TuttiLinkClass class)
{
  const TuttiCluster *cluster = cost->profile->team->cluster;
  const int ways = class == TUTTI_LINK_MESH  ? cluster->intra.island - 1
                   : class == TUTTI_LINK_NIC ? tutti_domain_nic_links (cluster)
                                             : 1;
  return MAX (1, MIN (cost->rings, ways));
}

/* Returns: what a round takes of a host's processor. A sum is sent on soon, so its operands in one
 * round are all that must stay in the caches. */
static double
processor_seconds (const TuttiCost *cost, gboolean leaves_domain, int peers, double bytes,
                   gboolean reduces)
{
  const TuttiCluster *cluster = cost->profile->team->cluster;
  const TuttiHost *host = &cluster->host;
  const double each = bytes / MAX (peers, 1);
  const double handling = tutti_handling_seconds (leaves_domain ? &host->nic : &host->intra, each);
  /* One message is reduced in place of its copy. The others land in the scratch first. */
  const double summing =
      tutti_time_at (bytes, cost->device->reduce) - tutti_time_at (each, cost->device->copy);
  const double reducing = MAX (summing, 0) + bytes * tutti_host_refill (host, 3 * bytes);

  return (2 * peers * handling + (reduces ? reducing : 0)) *
         MAX (cluster->devices_per_node / host->cores, 1);
}

void
tutti_cost_rounds (TuttiCost *cost, double n, int distance, double bytes, gboolean reduces)
{
  const TuttiPattern *pattern =
      tutti_profile_pattern (cost->profile, cost->level, cost->lane, distance);
  const int size = cost->profile->layout->levels[cost->level].widest;
  const int peers = distance == TUTTI_TO_ALL ? size - 1 : MAX (cost->rings, 1);
  const TuttiCosts *device = cost->device;
  const double per_peer = device->per_peer + pattern->leaves_domain * device->per_far_peer;
  const double issuing =
      peers * (2 * device->operation + per_peer) + device->group + reduces * device->kernel;
  const gboolean on_host = cost->profile->team->cluster->host.cores > 0;
  const double reducing = reduces && !on_host ? tutti_time_at (bytes, cost->device->reduce) : 0;
  const TuttiTransferOverhead *extra =
      pattern->leaves_domain ? &cost->device->between : &cost->device->inside;
  const double each = bytes / MAX (peers, 1);
  double wire = tutti_time_at (each, tutti_transfer_rate (extra, each));

  for (int class = 0; class < TUTTI_N_LINK_CLASSES; class ++) {
    const double seconds =
        bytes * (1 + extra->overhead) * pattern->seconds[class] / ring_spread (cost, class);
    cost->busy[class] += n * seconds;
    wire = MAX (wire, seconds);
  }
  if (on_host) {
    const double working = processor_seconds (cost, pattern->leaves_domain, peers, bytes, reduces);
    cost->busy[TUTTI_REDUCER] += n * working;
    wire = MAX (wire, working);
  }
  cost->busy[TUTTI_REDUCER] += n * reducing;
  cost->busy[TUTTI_ISSUER] += n * issuing;
  /* Over many rounds the data passes fast and slow hops in turn. */
  const TuttiDelay delay = { n > 1 ? pattern->mean_latency : pattern->max_latency,
                             pattern->max_ramp };
  const double moving = issuing + tutti_transfer_latency (cost->device, extra, delay, each) + wire;
  cost->seconds += n * (moving + reducing);
  cost->turn += n * moving + (n - 1) * reducing;
}

void
tutti_cost_relays (TuttiCost *cost, double n, int distance, double bytes, gboolean reduces)
{
  TuttiCost loaded = *cost;

  tutti_cost_rounds (&loaded, n, distance, bytes, reduces);
  cost->seconds = loaded.seconds;
}

double
tutti_cost_bottleneck (const TuttiCost *cost)
{
  double longest = 0;

  for (int resource = 0; resource < TUTTI_N_RESOURCES; resource++)
    longest = MAX (longest, cost->busy[resource]);
  return longest;
}

double
tutti_cost_of_loops (const TuttiCost *cost, double n_loops, int window)
{
  const double bottleneck = tutti_cost_bottleneck (cost), alone = MAX (cost->seconds, bottleneck);

  return n_loops > 0 ? alone + (n_loops - 1) * MAX (MAX (bottleneck, cost->turn), alone / window)
                     : 0;
}
