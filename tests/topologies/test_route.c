#include "tests/cluster-builder.h"
#include "topologies/description/load.h"
#include "topologies/network/route.h"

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
                "nics 6 to 7 of node 0, out: 50; nics 8 to 9 of node 1, in: 50; 0");
  assert_route ("nic.per_node=12", 3, 12, 0,
                "nics 4 to 5 of node 0, out: 50; nic 6 of node 1, in: 25; 0");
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

#define TORUS                                                                                      \
  "devices_per_node=1 nic.per_node=4 nic.latency=2us fabric.hop_latency=1us fabric.kind=torus "
#define FAULT(fields) " faults=[{" fields "}]"
#define FAILED(fields) FAULT (fields ",\"failed\":true")

static void
a_torus_goes_the_shorter_way_dimension_by_dimension (void **state G_GNUC_UNUSED)
{
  /* From (0, 0) to (3, 1); four neighbours share 100 GB/s. */
  assert_route (TORUS "nodes=12 fabric.dims=[4,3]", 0, 7, 0,
                "nics 0 to 3 of node 0, out: 100; torus link from node 0 to 3: 25; "
                "torus link from node 3 to 7: 25; nics 0 to 3 of node 7, in: 100; 3");
  assert_route (TORUS "nodes=4", 3, 1, 0,
                "nics 0 to 3 of node 3, out: 100; torus link from node 3 to 0: 50; "
                "torus link from node 0 to 1: 50; nics 0 to 3 of node 1, in: 100; 3");
  assert_route (TORUS "nodes=2", 1, 0, 0,
                "nics 0 to 3 of node 1, out: 100; torus link from node 1 to 0: 100; "
                "nics 0 to 3 of node 0, in: 100; 2");
  assert_route (TORUS "nodes=3 fabric.link_bandwidth=7GB/s" FAILED ("\"torus\":[1,0]"), 0, 1, 0,
                "nics 0 to 3 of node 0, out: 100; torus link from node 0 to 2: 7; "
                "torus link from node 2 to 1: 7; nics 0 to 3 of node 1, in: 100; 3");
}

static void
nodes_refit_the_dims (void **state G_GNUC_UNUSED)
{
  static const int cases[][4] = {
    { 64, 4, 4, 4 }, { 32, 2, 4, 4 }, { 7, 1, 1, 7 }, { 8, 8, 1, 1 }
  };
  g_autoptr (TuttiCluster) before = cluster_with (TORUS "nodes=8 fabric.dims=[8,1,1]", NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCluster) cluster = tutti_cluster_from_json (
        before->json, &(TuttiClusterOverrides){ .nodes = cases[i][0] }, NULL);
    assert_memory_equal (cluster->fabric.dims, &cases[i][1], 3 * sizeof (int));
  }
}

static void
routes_go_round_failed_links (void **state G_GNUC_UNUSED)
{
  assert_route ("nodes=2" FAULT ("\"node\":1,\"mesh\":[7,1],\"factor\":0.25"), 9, 15, 0,
                "mesh link 1 to 7 of node 1: 7; 0");
  assert_route ("intra.latency=1us" FAILED ("\"node\":1,\"mesh\":[7,0]"), 8, 15, 0,
                "mesh link 0 to 1 of node 1: 28; mesh link 1 to 7 of node 1: 28; 2");
  assert_route (UBX FAILED ("\"node\":0,\"mesh\":[5,6]"), 5, 6, TUTTI_LANE_NEAREST,
                "port 5 of node 0, out: 100; port 6 of node 0, in: 100; 0");
  assert_route (UBX FAILED ("\"node\":0,\"port\":6"), 5, 6, TUTTI_LANE_BRIDGE,
                "mesh link 5 to 6 of node 0: 28; 0");
  assert_route ("nic.per_node=12" FAILED ("\"node\":0,\"nic\":4"), 3, 12, 0,
                "nics 4 to 5 of node 0, out: 25; nic 6 of node 1, in: 25; 0");
  /* The next NIC is on another rail. */
  assert_route ("fabric.rail_optimized=true" FAILED ("\"node\":0,\"nic\":7"), 7, 15, 0,
                "nic 0 of node 0, out: 25; uplinks of leaf 0 on rail 0, out: 100; "
                "uplinks of leaf 0 on rail 7, in: 100; nic 7 of node 1, in: 25; 0");
  for (int from = 0; from < 4; from++) {
    g_autofree char *expected =
        g_strdup_printf ("nic %d of node 0, out: 25; uplink 1 of leaf 0, out: 200; uplink 1 of "
                         "leaf 1, in: 200; nic 0 of node 2, in: 25; 0",
                         from);
    assert_route (
        "fabric.nodes_per_leaf=2 fabric.ecmp.uplinks=2" FAILED ("\"leaf\":1,\"uplink\":0"), from,
        16, 0, expected);
  }
}

static int
spine_of (const TuttiCluster *cluster, int from, int to)
{
  TuttiRoute route;

  tutti_route (cluster, from, to, TUTTI_LANE_NEAREST, &route);
  assert_int_equal (tutti_link_place (route.links[1].id).peer,
                    tutti_link_place (route.links[2].id).peer);
  return tutti_link_place (route.links[1].id).peer - 1;
}

#define ECMP "nodes=16 fabric.nodes_per_leaf=8 fabric.ecmp.uplinks=4"

static void
hashing_is_fair_and_a_failure_moves_only_its_own (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) plain = cluster_with (ECMP, NULL);
  g_autoptr (TuttiCluster) reseeded = cluster_with (ECMP " fabric.ecmp.seed=1", NULL);
  g_autoptr (TuttiCluster) broken = cluster_with (ECMP FAILED ("\"leaf\":0,\"uplink\":2"), NULL);
  int counts[4] = { 0 }, kept = 0;

  for (int pair = 0; pair < 4096; pair++) {
    const int from = pair / 64, to = 64 + pair % 64, spine = spine_of (plain, from, to);
    counts[spine]++;
    kept += spine_of (reseeded, from, to) == spine;
    assert_true ((spine_of (broken, from, to) == spine) == (spine != 2));
  }
  /* Binomial, with a mean of 1024 and a deviation of 28. */
  for (int spine = 0; spine < 4; spine++)
    assert_in_range (counts[spine], 912, 1136);
  assert_in_range (kept, 912, 1136);
  assert_false (tutti_cluster_is_even (plain));
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (routes_inside_a_node),
    cmocka_unit_test (devices_share_nics_or_own_several),
    cmocka_unit_test (uplinks_carry_the_nics_below_them),
    cmocka_unit_test (changing_rail_crosses_uplinks),
    cmocka_unit_test (a_torus_goes_the_shorter_way_dimension_by_dimension),
    cmocka_unit_test (nodes_refit_the_dims),
    cmocka_unit_test (routes_go_round_failed_links),
    cmocka_unit_test (hashing_is_fair_and_a_failure_moves_only_its_own),
    cmocka_unit_test (the_largest_clusters_keep_links_apart),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
