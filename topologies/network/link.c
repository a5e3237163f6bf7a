#include "topologies/network/link.h"

#define TOKEN_BANDWIDTH 1.0

const char *const tutti_link_class_names[] = {
  "mesh", "port", "pcie-uplink", "nic", "leaf-uplink", "pod-uplink", "torus", "graph", NULL,
};

enum { FIELD_BITS = 20, FIELD_MASK = (1 << FIELD_BITS) - 1, CLASS_SHIFT = 3 * FIELD_BITS + 1 };
G_STATIC_ASSERT (TUTTI_MAX_DEVICES <= 1 << FIELD_BITS);
/* The class is stored as one more, so that no id is a device's number. The last wraps round to 0,
 * but a graph's link has two ends that are not both vertex 0, which keeps its id large too. */
G_STATIC_ASSERT (TUTTI_LINK_GRAPH + 1 == 1 << (64 - CLASS_SHIFT));

uint64_t
tutti_link_id (TuttiLinkPlace place)
{
  const uint64_t where =
      ((uint64_t) place.unit << FIELD_BITS | place.part) << FIELD_BITS | place.peer;

  return (uint64_t) (place.class + 1) << CLASS_SHIFT | where << 1 | place.is_inward;
}

TuttiLinkPlace
tutti_link_place (uint64_t id)
{
  return (TuttiLinkPlace){ .class = (id - ((uint64_t) 1 << CLASS_SHIFT)) >> CLASS_SHIFT,
                           .unit = (int) (id >> (2 * FIELD_BITS + 1) & FIELD_MASK),
                           .part = (int) (id >> (FIELD_BITS + 1) & FIELD_MASK),
                           .peer = (int) (id >> 1 & FIELD_MASK),
                           .is_inward = (gboolean) (id & 1) };
}

TuttiLink
tutti_link_at (const TuttiCluster *cluster, TuttiLinkPlace place, double bandwidth)
{
  const double factor = tutti_link_factor (cluster, place);

  return (TuttiLink){ tutti_link_id (place), place.class, factor == 0,
                      factor > 0 ? factor * bandwidth : TOKEN_BANDWIDTH };
}

static char *
describe_nic (const TuttiCluster *cluster, TuttiLinkPlace place, const char *way)
{
  const TuttiNodeSpec node = tutti_node_spec (cluster, place.unit);
  const int first = tutti_first_nic (node, place.part);
  const int last = first + tutti_nics_in_link (node, place.part) - 1;

  return last > first
             ? g_strdup_printf ("nics %d to %d of node %d, %s", first, last, place.unit, way)
             : g_strdup_printf ("nic %d of node %d, %s", first, place.unit, way);
}

static char *
describe_leaf_uplink (const TuttiCluster *cluster, TuttiLinkPlace place, const char *way)
{
  g_autofree char *which =
      place.peer > 0 ? g_strdup_printf ("uplink %d", place.peer - 1) : g_strdup ("uplinks");

  return cluster->fabric.rail_optimized
             ? g_strdup_printf ("%s of leaf %d on rail %d, %s", which, place.unit, place.part, way)
             : g_strdup_printf ("%s of leaf %d, %s", which, place.unit, way);
}

char *
tutti_link_describe (const TuttiCluster *cluster, uint64_t id)
{
  const TuttiLinkPlace place = tutti_link_place (id);
  const char *way = place.is_inward ? "in" : "out";

  switch (place.class) {
  case TUTTI_LINK_MESH:
    return g_strdup_printf ("mesh link %d to %d of node %d", place.part, place.peer, place.unit);
  case TUTTI_LINK_PORT:
    if (place.peer > 0)
      return g_strdup_printf ("all links of device %d of node %d, %s", place.part, place.unit, way);
    return g_strdup_printf ("port %d of node %d, %s", place.part, place.unit, way);
  case TUTTI_LINK_PCIE_UPLINK:
    return g_strdup_printf ("uplink of PCIe switch %d of node %d, %s", place.part, place.unit, way);
  case TUTTI_LINK_NIC:
    return describe_nic (cluster, place, way);
  case TUTTI_LINK_LEAF_UPLINK:
    return describe_leaf_uplink (cluster, place, way);
  case TUTTI_LINK_TORUS:
    return g_strdup_printf ("torus link from node %d to %d", place.unit, place.part);
  case TUTTI_LINK_GRAPH:
    return g_strdup_printf ("link from %s to %s", (char *) cluster->vertex_names->pdata[place.unit],
                            (char *) cluster->vertex_names->pdata[place.part]);
  default:
    return g_strdup_printf ("uplinks of pod %d, %s", place.unit, way);
  }
}

static double
factor_of (const TuttiCluster *cluster, uint64_t id)
{
  const TuttiFault *fault =
      cluster->faults != NULL ? g_hash_table_lookup (cluster->faults, &id) : NULL;

  return fault != NULL ? 1 - fault->lost / fault->width : 1;
}

static double
switch_factor (const TuttiCluster *cluster, int vertex)
{
  return vertex < tutti_cluster_size (cluster)
             ? 1
             : factor_of (cluster, tutti_link_id (tutti_switch_place (vertex)));
}

double
tutti_link_factor (const TuttiCluster *cluster, TuttiLinkPlace place)
{
  place.is_inward = FALSE;

  const double own = factor_of (cluster, tutti_link_id (place));
  if (place.class != TUTTI_LINK_GRAPH)
    return own;
  return own * switch_factor (cluster, place.unit) * switch_factor (cluster, place.part);
}

gboolean
tutti_domains_are_alike (const TuttiCluster *cluster)
{
  GHashTableIter faults;
  const TuttiFault *fault;

  if (cluster->unlike != NULL || cluster->graph != NULL)
    return FALSE;
  if (cluster->faults == NULL)
    return TRUE;
  g_hash_table_iter_init (&faults, cluster->faults);
  while (g_hash_table_iter_next (&faults, (gpointer *) &fault, NULL))
    if (fault->id < TUTTI_MAX_DEVICES || tutti_link_place (fault->id).class < TUTTI_LINK_NIC)
      return FALSE;
  return TRUE;
}

double
tutti_device_factor (const TuttiCluster *cluster, int device)
{
  return factor_of (cluster, device);
}

TuttiDeviceSpeeds
tutti_device_speeds (const TuttiCluster *cluster, int device)
{
  const TuttiDeviceSpeeds own = tutti_node_spec (cluster, tutti_node_of (cluster, device)).speeds;
  const double factor = tutti_device_factor (cluster, device);

  return (TuttiDeviceSpeeds){ factor * own.compute, factor * own.reduce, factor * own.copy };
}
