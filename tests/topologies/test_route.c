#include "tests/cluster-builder.h"
#include "topologies/route.h"

#define FABRIC                                                                                     \
  "nodes=7 nic.latency=2us fabric.hop_latency=1us fabric.nodes_per_leaf=2 "                        \
  "fabric.oversubscription=4 fabric.nodes_per_pod=4 fabric.pod_oversubscription=5"

/* @expected lists each link with its GB/s, and then the microseconds. */
static void
assert_route (const char *settings, int from, int to, TuttiLane lane, const char *expected)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (settings, NULL);
  g_autoptr (GString) text = g_string_new (NULL);
  TuttiRoute route;

  tutti_route (cluster, from, to, lane, &route);
  for (int i = 0; i < route.n_links; i++) {
    g_autofree char *name = tutti_link_describe (cluster, route.links[i].id);
    g_string_append_printf (text, "%s: %g; ", name, route.links[i].bandwidth / 1e9);
  }
  g_string_append_printf (text, "%g", route.latency * 1e6);
  assert_string_equal (text->str, expected);
}

static void
routes_inside_a_node (void **state G_GNUC_UNUSED)
{
  for (TuttiLane lane = TUTTI_LANE_NEAREST; lane <= TUTTI_LANE_BRIDGE; lane++) {
    assert_route ("intra.latency=1us", 9, 15, lane, "mesh link 1 to 7 of node 1: 28; 1");
    assert_route ("intra.kind=switch", 9, 15, lane,
                  "port 1 of node 1, out: 28; port 7 of node 1, in: 28; 0");
    assert_route (PCIE, 0, 3, lane, "port 0 of node 0, out: 28; port 3 of node 0, in: 28; 0");
    assert_route (PCIE, 4, 3, lane,
                  "port 4 of node 0, out: 28; uplink of PCIe switch 1 of node 0, out: 16; "
                  "uplink of PCIe switch 0 of node 0, in: 16; port 3 of node 0, in: 28; 0");
    assert_route (PCIE_MIX " intra.pcie.latency=3us", 3, 4, lane,
                  "port 3 of node 0, out: 10; port 4 of node 0, in: 10; 3");
  }
  assert_route (UBX, 5, 6, TUTTI_LANE_NEAREST, "mesh link 5 to 6 of node 0: 28; 0");
  assert_route (UBX, 5, 6, TUTTI_LANE_BRIDGE,
                "port 5 of node 0, out: 100; port 6 of node 0, in: 100; 0");
}

static void
devices_share_nics_or_own_several (void **state G_GNUC_UNUSED)
{
  assert_route ("nic.per_node=2", 3, 12, 0, "nic 0 of node 0, out: 25; nic 1 of node 1, in: 25; 0");
  assert_route ("nic.per_node=16", 3, 12, 0,
                "nic 3 of node 0, out: 50; nic 4 of node 1, in: 50; 0");
  assert_route ("nic.per_node=12", 3, 12, 0,
                "nic 3 of node 0, out: 50; nic 4 of node 1, in: 25; 0");
}

static void
uplinks_carry_the_nics_below_them (void **state G_GNUC_UNUSED)
{
  assert_route (FABRIC, 0, 9, 0, "nic 0 of node 0, out: 25; nic 1 of node 1, in: 25; 2");
  assert_route (
      FABRIC, 0, 16, 0,
      "nic 0 of node 0, out: 25; uplinks of leaf 0, out: 100; uplinks of leaf 1, in: 100; "
      "nic 0 of node 2, in: 25; 4");
  /* The last leaf has one node, and the last pod three. */
  assert_route (FABRIC, 0, 48, 0,
                "nic 0 of node 0, out: 25; uplinks of leaf 0, out: 100; uplinks of pod 0, out: 40; "
                "uplinks of pod 1, in: 30; uplinks of leaf 3, in: 50; nic 0 of node 6, in: 25; 6");
}

static void
changing_rail_crosses_uplinks (void **state G_GNUC_UNUSED)
{
  const char *rails = "fabric.rail_optimized=true fabric.oversubscription=2";

  assert_route (rails, 1, 25, 0, "nic 1 of node 0, out: 25; nic 1 of node 3, in: 25; 0");
  assert_route (rails, 1, 26, 0,
                "nic 1 of node 0, out: 25; uplinks of leaf 0 on rail 1, out: 50; "
                "uplinks of leaf 0 on rail 2, in: 50; nic 2 of node 3, in: 25; 0");
  assert_route (FABRIC " fabric.rail_optimized=true", 1, 17, 0,
                "nic 1 of node 0, out: 25; uplinks of leaf 0 on rail 1, out: 12.5; "
                "uplinks of leaf 1 on rail 1, in: 12.5; nic 1 of node 2, in: 25; 4");
}

static void
the_largest_clusters_keep_links_apart (void **state G_GNUC_UNUSED)
{
  assert_route ("nodes=1 devices_per_node=1048576", 1048575, 1048574, 0,
                "mesh link 1048575 to 1048574 of node 0: 28; 0");
  assert_route ("nodes=1048576 devices_per_node=1 nic.per_node=1", 1048575, 0, 0,
                "nic 0 of node 1048575, out: 25; nic 0 of node 0, in: 25; 0");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (routes_inside_a_node),
    cmocka_unit_test (devices_share_nics_or_own_several),
    cmocka_unit_test (uplinks_carry_the_nics_below_them),
    cmocka_unit_test (changing_rail_crosses_uplinks),
    cmocka_unit_test (the_largest_clusters_keep_links_apart),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
