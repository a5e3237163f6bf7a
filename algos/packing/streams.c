#include "algos/packing/streams.h"

#include "topologies/network/route.h"

#include <math.h>
#include <string.h>

/* Streams are added until each path is sure of its rate to within this. */
#define GOOD_ENOUGH 1.015

/* Returns: how long @path takes on one stream that never gets more than its fair share. */
static double
longest_time (const TuttiLinkPrices *prices, const TuttiPackedPath *path, const int *on_edges)
{
  double seconds = 0;

  for (int i = 0; i < path->n_edges; i++) {
    const int orbit = tutti_prices_orbit (prices, path->edges[i]);
    if (prices->bandwidths[orbit] > 0)
      seconds = fmax (seconds, on_edges[orbit] / prices->bandwidths[orbit]);
  }
  return seconds * path->load;
}

static void
add_stream (const TuttiLinkPrices *prices, const TuttiPackedPath *path, int *on_edges)
{
  for (int i = 0; i < path->n_edges; i++)
    on_edges[tutti_prices_orbit (prices, path->edges[i])]++;
}

/* In each round, the paths that are nearly the slowest get another stream. */
int *
tutti_count_streams (const TuttiLinkPrices *prices)
{
  const size_t n_paths = prices->paths.length;
  const TuttiPackedPath *paths = prices->paths.items;
  const double enough = GOOD_ENOUGH * tutti_prices_congestion (prices);
  g_autofree int *on_edges = g_new0 (int, prices->graph->n_edges + 1);
  g_autofree int *streams = g_new0 (int, n_paths + 1);
  g_autofree double *seconds = g_new0 (double, n_paths + 1);
  int *best = g_new0 (int, n_paths + 1);
  double least = INFINITY;

  for (size_t i = 0; i < n_paths; i++)
    if ((streams[i] = paths[i].n_users > 0))
      add_stream (prices, &paths[i], on_edges);
  for (gboolean has_grown = TRUE; has_grown && least > enough;) {
    double longest = 0;
    for (size_t i = 0; i < n_paths; i++)
      if (streams[i] > 0)
        longest =
            fmax (longest, seconds[i] = longest_time (prices, &paths[i], on_edges) / streams[i]);
    if (longest < least) {
      least = longest;
      memcpy (best, streams, n_paths * sizeof *best);
    }
    has_grown = FALSE;
    for (size_t i = 0; i < n_paths; i++) {
      if (seconds[i] > fmax (enough, longest / GOOD_ENOUGH) && streams[i] < TUTTI_MAX_STREAMS) {
        streams[i]++;
        add_stream (prices, &paths[i], on_edges);
        has_grown = TRUE;
      }
    }
  }
  return best;
}
