/* The links of a cluster, and the ids that tell them apart. */
#pragma once

#include "topologies/cluster/nodes.h"

typedef enum {
  TUTTI_LINK_MESH,        /* from one device to one other */
  TUTTI_LINK_PORT,        /* a device's link to its node's switch or PCIe */
  TUTTI_LINK_PCIE_UPLINK, /* above one PCIe switch */
  TUTTI_LINK_NIC,         /* several NICs of one device count as one wider link */
  TUTTI_LINK_LEAF_UPLINK,
  TUTTI_LINK_POD_UPLINK,
  TUTTI_LINK_TORUS, /* from one node to a neighbour */
  TUTTI_LINK_GRAPH, /* from the vertex `unit` of a cluster's graph to the vertex `part` */
  TUTTI_N_LINK_CLASSES
} TuttiLinkClass;

extern const char *const tutti_link_class_names[];

/* One direction of a link. */
typedef struct {
  uint64_t id; /* unique in the cluster, over all classes and both directions; never 0 */
  TuttiLinkClass class;
  gboolean has_failed; /* it then has a token bandwidth, which keeps estimates finite */
  double bandwidth;
} TuttiLink;

/* What an id holds. Fields that a class does not use are 0. */
typedef struct {
  TuttiLinkClass class;
  int unit; /* the node, or the run of nodes under a leaf or pod */
  int part; /* the mesh sender, port, PCIe switch, NIC link or rail; on a torus, the neighbour */
  int peer; /* the mesh receiver; 1 + one of a leaf's hashed uplinks; for a port, 1 if it stands for
               the device's limit over all its links */
  gboolean is_inward; /* towards the devices; never for a mesh, torus or graph link */
} TuttiLinkPlace;

uint64_t tutti_link_id (TuttiLinkPlace place);
TuttiLinkPlace tutti_link_place (uint64_t id);

/* Returns: the link at @place, which has @bandwidth unless it is slow or has failed. */
TuttiLink tutti_link_at (const TuttiCluster *cluster, TuttiLinkPlace place, double bandwidth);

/* Returns: (transfer full): such as "nic 3 of node 1, out". */
char *tutti_link_describe (const TuttiCluster *cluster, uint64_t id);

static inline int
tutti_node_nic_links (TuttiNodeSpec node)
{
  return MIN (node.nics, node.devices);
}

/* A node has this many NIC links, unless its nodes differ: then libraries count on this many. */
static inline int
tutti_nic_links (const TuttiCluster *cluster)
{
  return MIN (cluster->nic.per_node, cluster->devices_per_node);
}

/* With rails, link i of every node is on rail i. A node with fewer links spreads them evenly. */
static inline int
tutti_most_nic_links (const TuttiCluster *cluster)
{
  return cluster->unlike != NULL ? cluster->unlike->most_links : tutti_nic_links (cluster);
}

/* NIC link @link is made of the NICs from this one up to the next link's first. */
static inline int
tutti_first_nic (TuttiNodeSpec node, int link)
{
  return (int) ((int64_t) link * node.nics / MAX (tutti_node_nic_links (node), 1));
}

static inline int
tutti_nics_in_link (TuttiNodeSpec node, int link)
{
  return tutti_first_nic (node, link + 1) - tutti_first_nic (node, link);
}

#define TUTTI_MAX_TORUS_HOPS 1024
#define TUTTI_MAX_ROUTE (TUTTI_MAX_TORUS_HOPS + 16)

/* Large, for a torus's sake: a place to work in, of which only @n_links links are touched. */
typedef struct {
  double latency, ramp; /* as in TuttiDelay */
  gboolean leaves_domain;
  int n_links;
  TuttiLink links[TUTTI_MAX_ROUTE];
} TuttiRoute;

/* Stands for all the links of a graph's switch, in its faults. */
static inline TuttiLinkPlace
tutti_switch_place (int vertex)
{
  return (TuttiLinkPlace){ TUTTI_LINK_GRAPH, vertex, .part = vertex };
}

/* A factor scales a part's rates, and 0 means that it has failed. It is the same in both
 * directions. For a link made of several, the mean of theirs. */
double tutti_link_factor (const TuttiCluster *cluster, TuttiLinkPlace place);

/* Whether all nodes are the same but for their NICs and what lies beyond those. */
gboolean tutti_domains_are_alike (const TuttiCluster *cluster);

double tutti_device_factor (const TuttiCluster *cluster, int device);

/* Those of its node, times that factor. */
TuttiDeviceSpeeds tutti_device_speeds (const TuttiCluster *cluster, int device);

/* An entry of the cluster's faults: a part that is made of @width equal ones, which have lost @lost
 * of them between them. */
typedef struct {
  uint64_t id; /* of a link's outward direction, or a device's number, which no link has */
  double lost;
  int width;
} TuttiFault;
