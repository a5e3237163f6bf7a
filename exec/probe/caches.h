#pragma once

#include "topologies/cluster/host.h"

typedef struct {
  double working_set; /* bytes */
  double seconds;     /* for each byte of it */
} TuttiCacheSample;

/* Fits up to two caches to how much slower than the first the @samples are. They are in order of
 * growing working set. Returns: how many @caches matter. */
int tutti_caches_fit (const TuttiCacheSample *samples, int n_samples, TuttiHostCache *caches);
