/* The links between two devices. Computed on demand, so a cluster of any size costs no memory. */
#pragma once

#include "topologies/network/link.h"

/* Which way to take where two devices are joined in several. */
typedef enum {
  TUTTI_LANE_NEAREST,
  TUTTI_LANE_BRIDGE, /* through the node's switch or PCIe, even inside one mesh island */
  TUTTI_LANE_RAIL,   /* to another node, from the NIC on the receiver's rail (NCCL's PXN) */
  /* A transfer that a domain's switch merges with another, so that it loads one port only. */
  TUTTI_LANE_SUMMED,    /* the sender's */
  TUTTI_LANE_MULTICAST, /* the receiver's */
  TUTTI_N_LANES,
  /* All from there on name paths: see tutti_lane_of_path(). */
  TUTTI_LAST_PATH_LANE = G_MAXINT
} TuttiLane;

static inline gboolean
tutti_lane_names_path (TuttiLane lane)
{
  return lane >= TUTTI_N_LANES;
}

/* A lane that names a path may cut each message evenly among several connections along it, as NCCL
 * does with its channels. The low part of the lane counts those streams. */
#define TUTTI_MAX_STREAMS 64

static inline int
tutti_lane_streams (TuttiLane lane)
{
  return tutti_lane_names_path (lane) ? (int) (lane - TUTTI_N_LANES) % TUTTI_MAX_STREAMS + 1 : 1;
}

static inline TuttiLane
tutti_lane_with_streams (TuttiLane lane, int n_streams)
{
  return lane - tutti_lane_streams (lane) + n_streams;
}

/* @from and @to differ. Devices of one domain never reach each other through NICs. The route holds
 * a failed link only if there is no way round it. */
void tutti_route (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route);

/* A message may take several ways, in equal shares: a graph's equal paths, or its lane's streams.
 * tutti_route() gives way 0. */
int tutti_route_ways (const TuttiCluster *cluster, int from, int to, TuttiLane lane);
void tutti_route_way (const TuttiCluster *cluster, int from, int to, TuttiLane lane, int way,
                      TuttiRoute *route);

/* Returns: the first failed link of @route, or NULL. */
const TuttiLink *tutti_route_failure (const TuttiRoute *route);

/* Returns: which of its node's NIC links @device uses, unless that has failed. */
int tutti_nic_link_of (const TuttiCluster *cluster, int device);

static inline gboolean
tutti_shares_nic (const TuttiCluster *cluster, int a, int b)
{
  return tutti_node_of (cluster, a) == tutti_node_of (cluster, b) &&
         tutti_nic_link_of (cluster, a) == tutti_nic_link_of (cluster, b);
}

/* Returns: the link of @class, which is no mesh, torus or graph link, on which the traffic of
 * @device goes out. A leaf's uplinks come as one link. */
TuttiLink tutti_link_above (const TuttiCluster *cluster, TuttiLinkClass class, int device);
