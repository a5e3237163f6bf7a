#include "topologies/description/description.h"

#include "topologies/description/quantities.h"

#define MIN_CORES 0.001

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
  const int default_cores = tutti_field_json (top, "host") != NULL ? devices_per_node : 0;
  TuttiHost host = { .cores = tutti_field_number (reader, "cores", MIN_CORES, TUTTI_MAX_DEVICES,
                                                  default_cores) };

  host.intra = read_handling (tutti_field_object (reader, "intra"));
  host.nic = read_handling (tutti_field_object (reader, "nic"));
  for (TuttiReader **cache = tutti_field_objects (reader, "caches"); *cache != NULL; cache++)
    if (host.n_caches < TUTTI_MAX_CACHES)
      host.caches[host.n_caches++] = read_cache (*cache);
    else
      tutti_reader_refuse (reader, "caches", "has more than %d levels", TUTTI_MAX_CACHES);
  return host;
}
