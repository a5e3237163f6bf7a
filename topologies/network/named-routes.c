/* The routes that lanes name. A lane is a hash of its route, so no process needs to know which
 * routes the others have named, or in what order. */
#include "base/core/arith.h"
#include "topologies/network/route-private.h"

#include <string.h>

#define KEY "named routes"

typedef struct {
  int from, to;
  TuttiLane lane;
  int n_links;
  double latency, ramp;
  TuttiLink links[];
} NamedRoute;

static GMutex lock;

static guint
hash_name (gconstpointer route)
{
  return ((const NamedRoute *) route)->lane;
}

static gboolean
names_equal (gconstpointer first, gconstpointer second)
{
  const NamedRoute *a = first, *b = second;

  return a->from == b->from && a->to == b->to && a->lane == b->lane;
}

static gboolean
links_equal (const NamedRoute *named, const TuttiRoute *route)
{
  gboolean are_equal = named->n_links == route->n_links;

  for (int i = 0; are_equal && i < route->n_links; i++)
    are_equal = named->links[i].id == route->links[i].id;
  return are_equal;
}

static GHashTable *
routes_of (const TuttiCluster *cluster)
{
  GHashTable *routes = g_datalist_get_data (cluster->attached, KEY);

  if (routes == NULL) {
    routes = g_hash_table_new_full (hash_name, names_equal, g_free, NULL);
    g_datalist_set_data_full (cluster->attached, KEY, routes, (GDestroyNotify) g_hash_table_unref);
  }
  return routes;
}

TuttiLane
tutti_named_route_add (const TuttiCluster *cluster, int from, int to, uint64_t hash,
                       const TuttiRoute *route)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  GHashTable *routes = routes_of (cluster);
  NamedRoute name = { from, to, 0, route->n_links, route->latency, route->ramp };
  const NamedRoute *found;

  do {
    hash = tutti_mix (hash, 0);
    name.lane = TUTTI_N_LANES + hash %
                                    ((TUTTI_LAST_PATH_LANE - TUTTI_N_LANES) / TUTTI_MAX_STREAMS) *
                                    TUTTI_MAX_STREAMS;
    found = g_hash_table_lookup (routes, &name);
  } while (found != NULL && !links_equal (found, route));
  if (found == NULL) {
    NamedRoute *named = g_malloc (sizeof name + route->n_links * sizeof (TuttiLink));
    *named = name;
    memcpy (named->links, route->links, route->n_links * sizeof (TuttiLink));
    g_hash_table_add (routes, named);
  }
  return name.lane;
}

gboolean
tutti_named_route_find (const TuttiCluster *cluster, int from, int to, TuttiLane lane,
                        TuttiRoute *route)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locked = g_mutex_locker_new (&lock);
  const NamedRoute name = { .from = from, .to = to, .lane = tutti_lane_with_streams (lane, 1) };
  const NamedRoute *named = g_hash_table_lookup (routes_of (cluster), &name);

  if (named == NULL)
    return FALSE;
  route->latency = named->latency;
  route->ramp = named->ramp;
  route->n_links = named->n_links;
  memcpy (route->links, named->links, named->n_links * sizeof (TuttiLink));
  return TRUE;
}
