/* The links between two devices. Computed on demand, so a cluster of any size costs no memory. */
#pragma once

#include "topologies/cluster.h"

/* Which way to take where two devices are joined in several. */
typedef enum {
  TUTTI_LANE_NEAREST,
  TUTTI_LANE_BRIDGE, /* through the node's switch or PCIe, even inside one mesh island */
} TuttiLane;

typedef enum {
  TUTTI_LINK_MESH,        /* from one device to one other */
  TUTTI_LINK_PORT,        /* a device's link to its node's switch or PCIe */
  TUTTI_LINK_PCIE_UPLINK, /* above one PCIe switch */
  TUTTI_LINK_NIC,         /* several NICs of one device count as one wider link */
  TUTTI_LINK_LEAF_UPLINK,
  TUTTI_LINK_POD_UPLINK,
  TUTTI_N_LINK_CLASSES
} TuttiLinkClass;

extern const char *const tutti_link_class_names[];

/* One direction of a link. */
typedef struct {
  uint64_t id; /* unique in the cluster, over all classes and both directions; never 0 */
  TuttiLinkClass class;
  double bandwidth;
} TuttiLink;

#define TUTTI_MAX_ROUTE 8

typedef struct {
  double latency;
  int n_links;
  TuttiLink links[TUTTI_MAX_ROUTE];
} TuttiRoute;

/* @from and @to differ. Devices of one node never reach each other through NICs. */
void tutti_route (const TuttiCluster *cluster, int from, int to, TuttiLane lane, TuttiRoute *route);

/* Returns: (transfer full): such as "nic 3 of node 1, out". */
char *tutti_link_describe (const TuttiCluster *cluster, uint64_t id);

/* A node has this many NIC links. With rails, link i of every node is on rail i. */
static inline int
tutti_nic_links (const TuttiCluster *cluster)
{
  return MIN (cluster->nic.per_node, cluster->devices_per_node);
}

/* Returns: which of its node's NIC links @device uses. */
int tutti_nic_link_of (const TuttiCluster *cluster, int device);

/* Returns: the link of @class, which is not the mesh, on which the traffic of @device goes out. */
TuttiLink tutti_link_above (const TuttiCluster *cluster, TuttiLinkClass class, int device);
