#include "exec/probe/caches.h"
#include "exec/probe/private.h"

/* Large enough to hide the costs of a call, and small enough for a core's own cache. */
#define CACHED_BYTES ((uint64_t) 128 << 10)
#define PART_BYTES ((uint64_t) 1 << 20)

/* The clock's own step. No cost is taken for less. */
#define MIN_SECONDS 1e-9

enum { N_OPERATIONS = 256, N_MESSAGES = 32, N_SWEEPS = 4, MAX_SIZES = 16 };

/* Short calls run alone on a core even if ranks outnumber the cores. */
static double
local_seconds (TuttiProbe *probe, TuttiTrafficKind kind, uint64_t bytes, int rounds,
               const char *what)
{
  g_autofree double *by_rank = g_new (double, probe->n_ranks);

  tutti_stopwatch_time (probe->watch, &(TuttiTraffic){ kind, .bytes = bytes, .rounds = rounds },
                        by_rank);
  const double seconds = by_rank[tutti_probe_compare (probe, by_rank, what)];
  return MAX (seconds - probe->findings->launch, MIN_SECONDS);
}

void
tutti_probe_device (TuttiProbe *probe)
{
  TuttiFindings *findings = probe->findings;

  findings->launch = local_seconds (probe, TUTTI_TRAFFIC_COPY, 0, 0, NULL);
  findings->operation =
      local_seconds (probe, TUTTI_TRAFFIC_COPY, sizeof (float), N_OPERATIONS, NULL) / N_OPERATIONS;
  findings->copy =
      CACHED_BYTES / local_seconds (probe, TUTTI_TRAFFIC_COPY, CACHED_BYTES, 1, "to copy");
  findings->reduce =
      CACHED_BYTES / local_seconds (probe, TUTTI_TRAFFIC_REDUCE, CACHED_BYTES, 1, "to reduce");
}

double
tutti_probe_message (TuttiProbe *probe, const TuttiPair *ring)
{
  const TuttiFindings *findings = probe->findings;
  const TuttiTraffic stream = { TUTTI_TRAFFIC_MOVE, ring, probe->n_ranks, 8, .rounds = N_MESSAGES };
  const double seconds = tutti_stopwatch_steady (probe->watch, &stream) - findings->launch;

  return MAX (seconds * findings->core_share / (2 * N_MESSAGES), MIN_SECONDS);
}

/* Takes from the @seconds of an exchange what the model charges whatever the size. */
static double
seconds_a_byte (const TuttiFindings *findings, const TuttiLinkFindings *link, uint64_t bytes,
                double seconds)
{
  const double working = (seconds - findings->launch - link->latency) * findings->core_share;
  const double moving =
      MAX (working - 4 * link->handling.message, seconds * findings->core_share / 2);

  return moving / (2 * (double) bytes);
}

double
tutti_probe_byte (TuttiProbe *probe, const TuttiPair *ring, const TuttiLinkFindings *link)
{
  const TuttiTraffic exchange = { TUTTI_TRAFFIC_MOVE, ring, probe->n_ranks, 2 * CACHED_BYTES,
                                  .rounds = 1 };

  return seconds_a_byte (probe->findings, link, exchange.bytes,
                         tutti_stopwatch_steady (probe->watch, &exchange));
}

/* Transfers show the caches as collectives meet them. Behind slower links they do not matter. */
void
tutti_probe_caches (TuttiProbe *probe)
{
  TuttiFindings *findings = probe->findings;
  const gboolean leaves_node = findings->devices_per_node == 1;
  const TuttiLinkFindings *link = leaves_node ? &findings->nic : &findings->intra;
  g_autofree TuttiPair *ring = tutti_probe_ring (probe, leaves_node);
  TuttiTraffic traffic = { TUTTI_TRAFFIC_MOVE, ring, probe->n_ranks, .rounds = 1 };
  TuttiCacheSample samples[MAX_SIZES] = { 0 };
  int n = 0;

  if (!link->is_processor_bound)
    return;
  for (int sweep = 0; sweep < N_SWEEPS; sweep++) {
    /* A virtual machine's cores move closer and further apart from one moment to the next. */
    tutti_probe_level_again (probe, FALSE);
    tutti_probe_level_again (probe, TRUE);
    n = 0;
    for (traffic.span = 2 * CACHED_BYTES; traffic.span <= tutti_stopwatch_capacity (probe->watch);
         traffic.span *= 2, n++) {
      traffic.bytes = MIN (traffic.span, PART_BYTES);

      const double seconds = tutti_stopwatch_sweep (probe->watch, traffic);
      const double each = seconds_a_byte (findings, link, traffic.bytes, seconds);

      if (sweep == 0 || each < samples[n].seconds)
        samples[n] = (TuttiCacheSample){ 2 * (double) traffic.span, each };
    }
  }
  findings->n_caches = tutti_caches_fit (samples, n, findings->caches);
}
