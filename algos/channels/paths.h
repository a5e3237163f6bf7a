/* How a vendor's library sees a team: as nodes, and as paths through them. Channels that take the
 * same links are merged into one path. */
#pragma once

#include "topologies/groups/team.h"
#include "topologies/network/route.h"

typedef enum {
  TUTTI_ORDER_ROTATED,  /* rank order, from a device at each NIC */
  TUTTI_ORDER_ZIGZAG,   /* through a mesh from each NIC, with no link in common */
  TUTTI_ORDER_CYCLES,   /* round one mesh, loading its links evenly */
  TUTTI_ORDER_MIRRORED, /* rank order and its reverse */
} TuttiPathOrder;

/* The state of the vendors' recipes. */
typedef struct {
  /* To a library, a domain is one node. Each holds from @narrowest to @width consecutive ranks, and
   * rank r is in node (@offset + r * @stride) / @span. Where that fails, each rank is a node. */
  int width, narrowest, nodes, n_ranks;
  int offset, stride, span;
  const TuttiTeam *runs; /* where nodes differ in size, its runs are the nodes instead; else NULL */
  TuttiPathOrder order;
  int n_possible, n_paths; /* the first @n_paths are in use */
  TuttiLane net_lane;
  uint64_t chunk_bytes; /* what trees and chains pass on at a time, over all paths */
  int n_trees;          /* between nodes, on each path */
  gboolean in_switch;   /* the node's switch reduces and multicasts, in place of a chain */
} TuttiPaths;

/* Returns: all the paths that @team's links allow. */
TuttiPaths tutti_paths_of (const TuttiTeam *team);

typedef struct {
  int index, first, width;
} TuttiPathNode;

TuttiPathNode tutti_paths_node (const TuttiPaths *paths, int index);

/* Returns: the node that holds a rank, or that position of any path. */
TuttiPathNode tutti_paths_node_at (const TuttiPaths *paths, int rank);
