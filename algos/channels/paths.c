#include "algos/channels/paths.h"

#include "topologies/network/tiers.h"

static int
node_of (const TuttiTeam *team, int rank)
{
  return tutti_domain_of (team->cluster, team->devices[rank]);
}

static int
width_of (const TuttiTeam *team)
{
  int width = 1;

  while (width < team->size && node_of (team, width) == node_of (team, 0))
    width++;
  if (team->size % width != 0)
    return 1;
  for (int first = width; first < team->size; first += width)
    if (node_of (team, first) != node_of (team, first + width - 1))
      return 1;
  return width;
}

static int
first_rank (const TuttiPaths *paths, int node)
{
  if (paths->runs != NULL)
    return paths->runs->run_starts[node];
  if (node == 0)
    return 0;
  return MIN ((node * paths->span - paths->offset + paths->stride - 1) / paths->stride,
              paths->n_ranks);
}

TuttiPathNode
tutti_paths_node (const TuttiPaths *paths, int index)
{
  const int first = first_rank (paths, index);

  return (TuttiPathNode){ index, first, MAX (first_rank (paths, index + 1) - first, 1) };
}

TuttiPathNode
tutti_paths_node_at (const TuttiPaths *paths, int rank)
{
  if (paths->runs != NULL)
    return tutti_paths_node (paths, paths->runs->run_of[rank]);
  return tutti_paths_node (paths, (paths->offset + rank * paths->stride) / paths->span);
}

/* Teams seldom fill their domains, so there the nodes may differ in width. */
static TuttiPaths
divide_into_nodes (const TuttiTeam *team)
{
  const int stride = tutti_team_shape (team).stride, domain = tutti_domain_size (team->cluster);
  TuttiPaths paths = { .narrowest = team->size, .n_ranks = team->size, .stride = 1 };

  if (team->run_of != NULL) {
    paths.runs = team;
  } else if (team->cluster->intra.nodes > 1 && stride > 0 && stride <= domain) {
    paths.offset = team->devices[0] % domain;
    paths.stride = stride;
    paths.span = domain;
  } else {
    paths.span = width_of (team);
  }
  paths.nodes = tutti_paths_node_at (&paths, team->size - 1).index + 1;
  for (int node = 0; node < paths.nodes; node++) {
    paths.width = MAX (paths.width, tutti_paths_node (&paths, node).width);
    paths.narrowest = MIN (paths.narrowest, tutti_paths_node (&paths, node).width);
  }
  return paths;
}

static int
count_nic_links (const TuttiTeam *team, TuttiPathNode node)
{
  const int *devices = team->devices + node.first;
  int links = 1;

  for (int i = 1; i < node.width; i++)
    links += !tutti_shares_nic (team->cluster, devices[i], devices[i - 1]);
  return links;
}

/* Every path crosses every node, so the one with the fewest NICs decides. */
static int
count_paths_between (const TuttiTeam *team, const TuttiPaths *paths)
{
  int fewest = count_nic_links (team, tutti_paths_node (paths, 0));

  for (int node = 1;
       node < paths->nodes && (paths->narrowest < paths->width || team->cluster->unlike != NULL);
       node++)
    fewest = MIN (fewest, count_nic_links (team, tutti_paths_node (paths, node)));
  return fewest;
}

TuttiPaths
tutti_paths_of (const TuttiTeam *team)
{
  const TuttiCluster *cluster = team->cluster;
  TuttiPaths paths = divide_into_nodes (team);
  const int width = paths.width;
  const gboolean is_mesh = tutti_cluster_has_mesh (cluster) && width <= cluster->intra.island;

  paths.order = TUTTI_ORDER_ROTATED;
  paths.n_possible = paths.n_trees = 1;
  if (paths.nodes > 1) {
    paths.order = is_mesh ? TUTTI_ORDER_ZIGZAG : TUTTI_ORDER_ROTATED;
    paths.n_possible = count_paths_between (team, &paths);
  } else if (is_mesh && width > 2) {
    paths.order = TUTTI_ORDER_CYCLES;
    paths.n_possible = (width - 1) * (width % 2 == 0 ? 2 : 1);
  }
  paths.n_paths = paths.n_possible;
  paths.net_lane = tutti_fabric_has_rails (cluster) || cluster->graph != NULL ? TUTTI_LANE_RAIL
                                                                              : TUTTI_LANE_NEAREST;
  return paths;
}
