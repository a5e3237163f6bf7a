#include "topologies/cluster/host.h"

#include <math.h>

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
