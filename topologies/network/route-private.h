/* The parts of routes, from which a cluster's graph is made too. */
#pragma once

#include "topologies/network/route.h"

typedef enum { TUTTI_OUTWARD, TUTTI_INWARD } TuttiLinkDirection;

/* As tutti_link_above(), in either direction. */
TuttiLink tutti_link_of (const TuttiCluster *cluster, TuttiLinkClass class, int device,
                         TuttiLinkDirection direction);

/* On a switch, the link of a pair of devices. */
TuttiLink tutti_mesh_link (const TuttiCluster *cluster, int from, int to);

/* The uplinks of the leaf or pod that @device hangs on. @spine is 0 for all of them, or 1 + one of
 * a leaf's hashed uplinks. */
TuttiLink tutti_uplink (const TuttiCluster *cluster, TuttiLinkClass class, int device, int spine,
                        TuttiLinkDirection direction);

/* Stands for `device.bandwidth`. */
TuttiLink tutti_device_limit (const TuttiCluster *cluster, int device,
                              TuttiLinkDirection direction);

/* Returns: the PCIe switch of its node on which the NIC of @device hangs, or -1 for the host. */
int tutti_nic_pcie_switch (const TuttiCluster *cluster, int device);

/* Returns: the place of @device's node in the fabric. */
int tutti_slot_of (const TuttiCluster *cluster, int device);

/* Keeps @route as that of a new lane between two devices, or finds the lane that has it. */
TuttiLane tutti_named_route_add (const TuttiCluster *cluster, int from, int to, uint64_t hash,
                                 const TuttiRoute *route);

/* Returns: whether @lane names a route between the two. */
gboolean tutti_named_route_find (const TuttiCluster *cluster, int from, int to, TuttiLane lane,
                                 TuttiRoute *route);
