#include "topologies/network/torus.h"

#include "base/core/arith.h"

#include <math.h>

static int
read_dims (TuttiReader *fabric, int dims[TUTTI_MAX_DIMS])
{
  return tutti_field_integers (fabric, "dims", 1, TUTTI_MAX_DEVICES, dims, TUTTI_MAX_DIMS);
}

static double
product (const int *dims, int n_dims)
{
  double nodes = 1;

  for (int i = 0; i < n_dims; i++)
    nodes *= dims[i];
  return nodes;
}

void
tutti_torus_read (TuttiReader *fabric, gboolean is_ring, TuttiCluster *cluster)
{
  int *dims = cluster->fabric.dims, n_dims = read_dims (fabric, dims);
  int longest_way = 0, neighbours[2 * TUTTI_MAX_DIMS];

  if (is_ring && n_dims > 1)
    tutti_reader_refuse (fabric, "dims", "a ring has one dimension; use the kind \"torus\"");
  if (n_dims > 0 && product (dims, n_dims) != cluster->nodes) {
    tutti_reader_refuse (fabric, "dims",
                         "they hold %.0f nodes, and the cluster has %d; change one of the two, or "
                         "override the number of nodes, which refits the dims",
                         product (dims, n_dims), cluster->nodes);
    n_dims = 0;
  }
  if (n_dims == 0)
    dims[n_dims++] = cluster->nodes;
  for (int i = 0; i < n_dims; i++)
    longest_way += dims[i] - 1;
  if (longest_way > TUTTI_MAX_TORUS_HOPS)
    tutti_reader_refuse (fabric, "dims",
                         "a route could take %d hops, and the limit is %d; use more dimensions, "
                         "or a number of nodes that divides into them",
                         longest_way, TUTTI_MAX_TORUS_HOPS);
  cluster->fabric.n_dims = n_dims;
  if (cluster->fabric.link_bandwidth == 0)
    cluster->fabric.link_bandwidth =
        (cluster->unlike != NULL ? cluster->unlike->most_node_bandwidth
                                 : cluster->nic.per_node * cluster->nic.bandwidth) /
        MAX (tutti_torus_neighbours (cluster, 0, neighbours), 1);
}

gboolean
tutti_torus_refit (cJSON *fabric, int nodes)
{
  g_autoptr (TuttiReader) reader = tutti_reader_new (fabric);
  int dims[TUTTI_MAX_DIMS];
  const int n_dims = read_dims (reader, dims);

  if (n_dims == 0 || nodes < 1 || product (dims, n_dims) == nodes)
    return FALSE;
  /* Each takes the largest divisor that is not above an even share of what is left. */
  for (int i = 0; i < n_dims; i++) {
    dims[i] = (int) (pow (nodes, 1.0 / (n_dims - i)) + 1e-6);
    while (nodes % dims[i] != 0)
      dims[i]--;
    nodes /= dims[i];
  }
  tutti_json_put (fabric, "dims", cJSON_CreateIntArray (dims, n_dims));
  return TRUE;
}

/* One dimension: its nodes' numbers are @stride apart. */
typedef struct {
  int size, stride;
} Ring;

static int
coordinate (Ring ring, int node)
{
  return node / ring.stride % ring.size;
}

static int
step (Ring ring, int node, int direction)
{
  const int at = coordinate (ring, node);

  return node + (tutti_mod (at + direction, ring.size) - at) * ring.stride;
}

int
tutti_torus_neighbours (const TuttiCluster *cluster, int node, int neighbours[2 * TUTTI_MAX_DIMS])
{
  int count = 0;

  for (int i = 0, stride = 1; i < cluster->fabric.n_dims; stride *= cluster->fabric.dims[i++]) {
    const Ring ring = { cluster->fabric.dims[i], stride };
    if (ring.size > 1)
      neighbours[count++] = step (ring, node, 1);
    if (ring.size > 2)
      neighbours[count++] = step (ring, node, -1);
  }
  return count;
}

TuttiLink
tutti_torus_link (const TuttiCluster *cluster, int node, int neighbour)
{
  return tutti_link_at (cluster,
                        (TuttiLinkPlace){ TUTTI_LINK_TORUS, .unit = node, .part = neighbour },
                        cluster->fabric.link_bandwidth);
}

/* Appends the links from @node to the coordinate @goal. Returns: whether they all work. */
static gboolean
walk (const TuttiCluster *cluster, Ring ring, int node, int goal, int direction, TuttiRoute *route)
{
  gboolean works = TRUE;

  while (coordinate (ring, node) != goal) {
    const int next = step (ring, node, direction);
    route->links[route->n_links] = tutti_torus_link (cluster, node, next);
    works &= !route->links[route->n_links++].has_failed;
    node = next;
  }
  return works;
}

void
tutti_torus_route (const TuttiCluster *cluster, int from, int to, TuttiRoute *route)
{
  for (int i = 0, stride = 1; i < cluster->fabric.n_dims; stride *= cluster->fabric.dims[i++]) {
    const Ring ring = { cluster->fabric.dims[i], stride };
    const int at = coordinate (ring, from), goal = coordinate (ring, to);
    const int shorter = 2 * tutti_mod (goal - at, ring.size) <= ring.size ? 1 : -1;
    const int n_before = route->n_links;

    if (!walk (cluster, ring, from, goal, shorter, route)) {
      route->n_links = n_before;
      walk (cluster, ring, from, goal, -shorter, route);
    }
    from += (goal - at) * stride;
  }
}

int
tutti_torus_dims (const TuttiCluster *cluster, const int **dims)
{
  *dims = cluster->fabric.dims;
  return cluster->fabric.n_dims;
}

int
tutti_torus_half (const TuttiCluster *cluster)
{
  int last = 1;

  for (int i = 0; i < cluster->fabric.n_dims; i++)
    last = cluster->fabric.dims[i] > 1 ? cluster->fabric.dims[i] : last;
  return cluster->nodes / last * ((last + 1) / 2);
}

int
tutti_torus_farthest (const TuttiCluster *cluster)
{
  int farthest = 0;

  for (int i = cluster->fabric.n_dims; i-- > 0;)
    farthest = farthest * cluster->fabric.dims[i] + cluster->fabric.dims[i] / 2;
  return farthest;
}

double
tutti_torus_bandwidth (const TuttiCluster *cluster)
{
  return cluster->fabric.link_bandwidth;
}
