#include "tests/fuzz/fuzz.h"
#include "topologies/description/load.h"
#include "topologies/network/route.h"

#include <math.h>

static void
try_route (const TuttiCluster *cluster, int from, int to)
{
  static TuttiRoute route;

  for (int lane = TUTTI_LANE_NEAREST; from != to && lane <= TUTTI_LANE_BRIDGE; lane++) {
    tutti_route (cluster, from, to, lane, &route);
    g_assert (route.n_links > 0 && route.n_links <= TUTTI_MAX_ROUTE);
    g_assert (isfinite (route.latency) && route.latency >= 0);
  }
}

int
LLVMFuzzerTestOneInput (const uint8_t *data, size_t size)
{
  GError *error = NULL;
  g_autofree char *text = fuzz_text (data, size);
  g_autoptr (TuttiCluster) cluster = tutti_cluster_parse (text, &error);

  if (!fuzz_verdict (cluster != NULL, &error))
    return 0;

  const int n_devices = tutti_cluster_size (cluster);
  g_assert (n_devices > 0 && n_devices <= TUTTI_MAX_DEVICES);
  try_route (cluster, 0, 1 % n_devices);
  try_route (cluster, 0, n_devices / 2);
  try_route (cluster, n_devices - 1, 0);
  return 0;
}
