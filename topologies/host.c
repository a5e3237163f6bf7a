#include "topologies/host.h"

#include "topologies/cluster.h"
#include "topologies/quantities.h"

#include <math.h>

#define LEAST_CORES 0.001

static TuttiHandling
read_handling (TuttiReader *reader)
{
  const double message = tutti_field_time (reader, "message", 0);
  const double rate = tutti_field_rate (reader, "rate", 0);

  return (TuttiHandling){ message, rate,
                          tutti_field_positive (reader, "eager", TUTTI_BYTES, TUTTI_EAGER_BYTES) };
}

static TuttiHostCache
read_cache (TuttiReader *reader)
{
  const char *size_key = tutti_reader_require (reader, "size", "\"1 MiB\"");
  const double size = tutti_field_positive (reader, size_key, TUTTI_BYTES, 1);
  const char *refill_key = tutti_reader_require (reader, "refill", "\"30 GB/s\"");

  return (TuttiHostCache){ size, tutti_field_rate (reader, refill_key, 1) };
}

TuttiHost
tutti_host_read (TuttiReader *top, int devices_per_node)
{
  TuttiReader *reader = tutti_field_object (top, "host");
  const int usual_cores = tutti_field_json (top, "host") != NULL ? devices_per_node : 0;
  TuttiHost host = { .cores = tutti_field_number (reader, "cores", LEAST_CORES, TUTTI_MAX_DEVICES,
                                                  usual_cores) };

  host.intra = read_handling (tutti_field_object (reader, "intra"));
  host.nic = read_handling (tutti_field_object (reader, "nic"));
  for (TuttiReader **cache = tutti_field_objects (reader, "caches"); *cache != NULL; cache++)
    if (host.n_caches < TUTTI_MAX_CACHES)
      host.caches[host.n_caches++] = read_cache (*cache);
    else
      tutti_reader_refuse (reader, "caches", "has more than %d levels", TUTTI_MAX_CACHES);
  return host;
}

double
tutti_cache_loss (double size, double distance)
{
  if (distance <= size / 2)
    return 0;
  return distance >= 2 * size ? 1 : (log2 (distance / size) + 1) / 2;
}

double
tutti_host_refill (const TuttiHost *host, double distance)
{
  double seconds = 0;

  for (const TuttiHostCache *cache = host->caches; cache < host->caches + host->n_caches; cache++)
    seconds += tutti_cache_loss (cache->size, distance) / cache->refill;
  return seconds;
}

double
tutti_handling_seconds (const TuttiHandling *handling, double bytes)
{
  return handling->message * (bytes <= handling->eager ? 1 : 2) +
         (handling->rate > 0 ? bytes / handling->rate : 0);
}
