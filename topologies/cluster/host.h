/* Devices that are ranks on a host's processors, which themselves move every byte. */
#pragma once

#include "base/text/reader.h"

#define TUTTI_MAX_CACHES 4

/* Transfers of up to this many bytes travel without waiting for their receive, in the engine and
 * in the simulator. A transport or a host may have another limit. No algorithm may rely on it. */
#define TUTTI_EAGER_BYTES 16384

/* What a transfer takes of the processor at each of its two ends. Zero means free. */
typedef struct {
  double message; /* seconds, for the transfer and again for its ready signal */
  double rate;    /* with its bytes in the first cache */
  double eager;   /* the most bytes that need no ready signal */
} TuttiHandling;

typedef struct {
  double size;   /* a rank's share */
  double refill; /* the rate of fetching what it does not hold */
} TuttiHostCache;

typedef struct {
  double cores; /* for the devices of one node; 0 if they are not a host's processors */
  TuttiHandling intra, nic;
  int n_caches;
  TuttiHostCache caches[TUTTI_MAX_CACHES];
} TuttiHost;

/* Returns: the share of the data that a cache of @size has lost when @distance bytes have been used
 * since. It grows from 0 at half the size to 1 at twice the size. */
double tutti_cache_loss (double size, double distance);

/* Returns: the seconds that such losses add to each byte read or written. */
double tutti_host_refill (const TuttiHost *host, double distance);

/* Returns: the seconds for one end of a transfer, without refills. */
double tutti_handling_seconds (const TuttiHandling *handling, double bytes);
