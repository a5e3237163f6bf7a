#include "exec/probe/private.h"

#include <math.h>

#define MIN_BYTES ((uint64_t) 32 << 10)
#define ONE_WAY_BYTES ((uint64_t) 512 << 10) /* stays in the caches */
#define MAX_EFFORT_BYTES ((uint64_t) 1 << 20)

/* How long a transfer takes at least: to tell a shared link from a free one, and for a rate. */
#define ROUGH_SECONDS 0.015
#define EXACT_SECONDS 0.04

/* Processors are the limit if they work for this share of a transfer's time. */
#define BUSY_SHARE 0.3

/* Midway between a link to oneself and a link for two. */
#define SHARING G_SQRT2

enum { N_ECHOES = 16, GROWTH = 4, LOAD_TRIES = 4 };

TuttiPair *
tutti_probe_ring (const TuttiProbe *probe, gboolean leaves_node)
{
  const int n = probe->n_ranks, per_node = probe->findings->devices_per_node;
  TuttiPair *ring = g_new0 (TuttiPair, n);

  for (int to = 0; to < n; to++) {
    const int neighbour = to - to % per_node + (to + per_node - 1) % per_node;
    ring[to] = (TuttiPair){ leaves_node ? (to + n - per_node) % n : neighbour, to };
  }
  return ring;
}

/* Returns: traffic that takes at least @seconds even at best, if the buffers allow, and that @time.
 */
static TuttiTraffic
lengthen (TuttiProbe *probe, const TuttiPair *pairs, int n_pairs, double seconds, double *time)
{
  const uint64_t max = tutti_stopwatch_capacity (probe->watch) / GROWTH;
  TuttiTraffic traffic = { TUTTI_TRAFFIC_MOVE, pairs, n_pairs, MIN_BYTES, .rounds = 1 };

  for (;; traffic.bytes *= 2) {
    if (traffic.bytes < max && tutti_stopwatch_once (probe->watch, &traffic) < seconds)
      continue;
    *time = tutti_stopwatch_time (probe->watch, &traffic, NULL);
    if (*time >= seconds || traffic.bytes >= max)
      return traffic;
  }
}

/* An idle shaper lets a burst through, which the difference of two sizes cancels. Noise in the
 * shorter time would make the link seem faster than it ever was, so that is ruled out. */
static double
rate_of (TuttiProbe *probe, const TuttiPair *pairs, int n_pairs, double seconds)
{
  double shorter;
  TuttiTraffic traffic = lengthen (probe, pairs, n_pairs, seconds, &shorter);
  const double bytes = (double) traffic.bytes;

  traffic.bytes *= GROWTH;
  const double longer = tutti_stopwatch_time (probe->watch, &traffic, NULL);
  return (GROWTH - 1) * bytes / (longer - MIN (shorter, longer / GROWTH));
}

static double
rough_rate (TuttiProbe *probe, int from, int to)
{
  return rate_of (probe, &(TuttiPair){ from, to }, 1, ROUGH_SECONDS);
}

typedef struct {
  TuttiTraffic traffic;  /* long enough to compare ranks by */
  double seconds_a_byte; /* of a rank's processor */
  double share;          /* of the whole time */
} Effort;

/* A short transfer is more often undisturbed, so it sets the time that the effort is held against.
 */
static Effort
effort_of (TuttiProbe *probe, const TuttiPair *pairs, int n_pairs)
{
  double seconds;
  const TuttiTraffic traffic = lengthen (probe, pairs, n_pairs, ROUGH_SECONDS, &seconds);
  TuttiTraffic brief = traffic;

  if (brief.bytes > MAX_EFFORT_BYTES) {
    brief.bytes = MAX_EFFORT_BYTES;
    seconds = tutti_stopwatch_steady (probe->watch, &brief);
  }

  const double first = tutti_stopwatch_cpu_time (probe->watch, &brief);
  const double second = tutti_stopwatch_cpu_time (probe->watch, &brief);
  const double work = MIN (first, second);
  return (Effort){ traffic, work / (double) brief.bytes, work / seconds };
}

static gboolean
is_busy_alone (TuttiProbe *probe, TuttiPair pair)
{
  return effort_of (probe, &pair, 1).share >= BUSY_SHARE;
}

int
tutti_probe_node_size (TuttiProbe *probe)
{
  const int n = probe->n_ranks;

  if (n < 4 || is_busy_alone (probe, (TuttiPair){ 0, n - 1 }))
    return 1;

  const double near = rough_rate (probe, 0, 1), far = rough_rate (probe, 0, n - 1);
  for (int size = 2; near > SHARING * far && size <= n / 2; size++)
    if (n % size == 0 && rough_rate (probe, 0, size) < sqrt (near * far))
      return size;
  return 1;
}

/* The latency ends where the receiver's work begins. */
static void
measure_small (TuttiProbe *probe, const TuttiPair *ring, TuttiPair pair, TuttiLinkFindings *link)
{
  const TuttiFindings *findings = probe->findings;
  const TuttiTraffic echo = { TUTTI_TRAFFIC_ECHO, &pair, 1, 8, .rounds = N_ECHOES };
  const double one_way = tutti_stopwatch_steady (probe->watch, &echo) / (2 * N_ECHOES);
  const double message = tutti_probe_message (probe, ring);

  link->handling.message = MIN (message, one_way / 2);
  link->latency = MAX (one_way - link->handling.message - findings->operation, one_way / 2);
}

/* Where processors are the limit, the rates are those of data in the caches. */
static void
measure_processors (TuttiProbe *probe, const TuttiPair *ring, TuttiLinkFindings *link)
{
  const TuttiTraffic one_way = { TUTTI_TRAFFIC_MOVE, ring, 1, ONE_WAY_BYTES, .rounds = 1 };

  measure_small (probe, ring, ring[0], link);
  link->handling.rate = 1 / tutti_probe_byte (probe, ring, link);

  const double seconds = tutti_stopwatch_steady (probe->watch, &one_way);
  link->bandwidth = ONE_WAY_BYTES / MAX (seconds - 2 * link->latency, seconds / 2);
}

void
tutti_probe_level_again (TuttiProbe *probe, gboolean leaves_node)
{
  TuttiLinkFindings *link = leaves_node ? &probe->findings->nic : &probe->findings->intra;

  if (!link->is_processor_bound)
    return;

  g_autofree TuttiPair *ring = tutti_probe_ring (probe, leaves_node);
  TuttiLinkFindings again = *link;
  measure_processors (probe, ring, &again);
  link->bandwidth = MAX (link->bandwidth, again.bandwidth);
  link->latency = MIN (link->latency, again.latency);
  link->handling.message = MIN (link->handling.message, again.handling.message);
  link->handling.rate = MAX (link->handling.rate, again.handling.rate);
}

/* Measures what both levels have. Returns: a pair whose link is like most. */
static TuttiPair
measure_level (TuttiProbe *probe, const TuttiPair *ring, const char *what, TuttiLinkFindings *link)
{
  const TuttiTraffic handshake = { TUTTI_TRAFFIC_MOVE, ring, probe->n_ranks, MIN_BYTES,
                                   .rounds = 1 };
  g_autofree double *by_rank = g_new (double, probe->n_ranks);
  TuttiPair pair = ring[0];
  Effort effort = { 0 };
  const TuttiTransport *transport = tutti_stopwatch_transport (probe->watch, &handshake);

  link->handling.eager = (double) transport->eager_bytes;
  link->is_processor_bound = transport->local;
  if (!link->is_processor_bound) {
    effort = effort_of (probe, ring, probe->n_ranks);
    link->is_processor_bound =
        effort.share >= BUSY_SHARE * probe->findings->core_share && is_busy_alone (probe, pair);
  }
  if (link->is_processor_bound) {
    measure_processors (probe, ring, link);
    return pair;
  }
  link->handling.rate = 2 / effort.seconds_a_byte;
  tutti_stopwatch_time (probe->watch, &effort.traffic, by_rank);
  pair = ring[tutti_probe_compare (probe, by_rank, what)];
  measure_small (probe, ring, pair, link);
  link->bandwidth = rate_of (probe, &pair, 1, EXACT_SECONDS);
  return pair;
}

/* Collectives load all links at once. Where that is slower than the model, it is what counts. */
static void
check_full_load (TuttiProbe *probe, const TuttiPair *ring, double flows_a_link, const char *level,
                 TuttiLinkFindings *link)
{
  double loaded = 0;

  /* Other programs disturb this most, so a low rate must be seen again and again. */
  for (int i = 0; i < LOAD_TRIES && link->bandwidth >= SHARING * loaded; i++) {
    const double rate =
        rate_of (probe, ring, probe->n_ranks, i == 0 ? ROUGH_SECONDS : EXACT_SECONDS);
    loaded = MAX (loaded, flows_a_link * rate);
  }
  if (link->bandwidth < SHARING * loaded)
    return;
  g_ptr_array_add (probe->findings->notes,
                   g_strdup_printf ("links %s are %.1f times as fast alone as when all ranks send; "
                                    "the file has the lower rate",
                                    level, link->bandwidth / loaded));
  link->bandwidth = loaded;
}

static TuttiPair
measure_intra (TuttiProbe *probe)
{
  TuttiFindings *findings = probe->findings;
  g_autofree TuttiPair *ring = tutti_probe_ring (probe, FALSE);
  const TuttiPair pair =
      measure_level (probe, ring, "to exchange data inside their node", &findings->intra);
  const TuttiPair fan[] = { pair, { pair.from, ring[pair.from].from } };

  if (findings->intra.is_processor_bound)
    return pair;
  findings->is_mesh = findings->devices_per_node > 2 &&
                      findings->intra.bandwidth < SHARING * rate_of (probe, fan, 2, ROUGH_SECONDS);
  check_full_load (probe, ring, 1, "inside a node", &findings->intra);
  return pair;
}

/* Returns: the divisor of @n that is nearest to @value, by their ratio. */
static int
nearest_divisor (int n, double value)
{
  int best = 1;

  for (int divisor = 2; divisor <= n; divisor++)
    if (n % divisor == 0 && fabs (log (divisor / value)) < fabs (log (best / value)))
      best = divisor;
  return best;
}

static void
measure_nics (TuttiProbe *probe)
{
  TuttiFindings *findings = probe->findings;
  TuttiLinkFindings *nic = &findings->nic;
  const int per_node = findings->devices_per_node;
  g_autofree TuttiPair *ring = tutti_probe_ring (probe, TRUE);
  const TuttiPair pair = measure_level (probe, ring, "to exchange data with other nodes", nic);

  findings->nics_per_node = per_node;
  if (nic->is_processor_bound)
    return;
  if (per_node > 1) {
    const TuttiPair *into_node = &ring[pair.to - pair.to % per_node];
    const double total = per_node * rate_of (probe, into_node, per_node, ROUGH_SECONDS);

    /* If one rank cannot fill a NIC, its rate says nothing of how many there are. */
    if (is_busy_alone (probe, pair))
      nic->bandwidth = total;
    findings->nics_per_node = nearest_divisor (per_node, total / nic->bandwidth);
  }
  check_full_load (probe, ring, (double) per_node / findings->nics_per_node, "between nodes", nic);
}

/* One port for both levels would give both the same rate. */
static gboolean
has_one_port (TuttiProbe *probe, TuttiPair inside)
{
  const TuttiFindings *findings = probe->findings;
  const double intra = findings->intra.bandwidth, nic = findings->nic.bandwidth;
  const TuttiPair fan[] = {
    inside, { inside.from, (inside.from + findings->devices_per_node) % probe->n_ranks }
  };

  return !findings->intra.is_processor_bound && !findings->nic.is_processor_bound &&
         MAX (intra, nic) < SHARING * MIN (intra, nic) &&
         MIN (intra, nic) > SHARING * rate_of (probe, fan, 2, ROUGH_SECONDS);
}

void
tutti_probe_links (TuttiProbe *probe)
{
  TuttiFindings *findings = probe->findings;

  if (findings->nodes > 1)
    measure_nics (probe);
  if (findings->devices_per_node > 1) {
    const TuttiPair inside = measure_intra (probe);
    findings->has_one_port = findings->nodes > 1 && has_one_port (probe, inside);
  }
}
