#include "tests/cluster-builder.h"
#include "topologies/description/load.h"
#include "topologies/presets/presets.h"

static void
omitted_costs_are_zero (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = cluster_with ("", NULL);
  const TuttiCosts free_of_cost[TUTTI_N_ENGINES] = { 0 };

  assert_int_equal (tutti_cluster_size (cluster), 32);
  assert_close (cluster->nic.bandwidth, 25e9, 0);
  assert_close (cluster->intra.latency + cluster->nic.latency + cluster->fabric.hop_latency, 0, 0);
  assert_memory_equal (cluster->device.costs, free_of_cost, sizeof free_of_cost);
  assert_int_equal (cluster->intra.island, 8);
  assert_int_equal (cluster->device.engine, TUTTI_ENGINE_AICPU);
}

static void
a_lone_device_needs_no_links (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster =
      tutti_cluster_parse ("{\"nodes\": 1, \"devices_per_node\": 1}", NULL);

  assert_non_null (cluster);
  assert_int_equal (cluster->nic.per_node, 0);
}

static void
engines_inherit_the_devices_costs (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (
      "device.launch=8us device.copy=5GB/s device.engine=ccu device.engines.ccu.fast_launch=2us "
      "device.engines.aiv.launch=9us device.engines.aiv.copy=7GB/s",
      NULL);
  const TuttiCosts *costs = cluster->device.costs;

  assert_int_equal (cluster->device.engine, TUTTI_ENGINE_CCU);
  assert_close (costs[TUTTI_ENGINE_AICPU].fast_launch, 8e-6, 1e-12);
  assert_close (costs[TUTTI_ENGINE_CCU].launch, 8e-6, 1e-12);
  assert_close (costs[TUTTI_ENGINE_CCU].fast_launch, 2e-6, 1e-12);
  assert_close (costs[TUTTI_ENGINE_CCU].copy, 5e9, 0);
  assert_close (costs[TUTTI_ENGINE_AIV].fast_launch, 9e-6, 1e-12);
  assert_close (costs[TUTTI_ENGINE_AIV].copy, 7e9, 0);
}

static void
faults_name_the_field_and_the_setting (void **state G_GNUC_UNUSED)
{
  static const char *const cases[][2] = {
    { "nic.bandwith=1GB/s nodes=2",
      "with the setting nic.bandwith=1GB/s: nic.bandwith: unknown key" },
    { "nic.bandwith=1GB/s", "did you mean \"bandwidth\"" },
    { "nodes=2 intra.bandwidth=28",
      "with the setting intra.bandwidth=28: intra.bandwidth: \"28\" has no unit" },
    { "nic.bandwidth=0GB/s", "nic.bandwidth: must be from 1 B/s" },
    { "nic.latency=1e9s", "nic.latency: must be at most" },
    { "version=2", "version: expected 1, found 2" },
    { "nodes=0", "nodes: expected a whole number from 1" },
    { "nodes=1000000", "more than the limit" },
    { "nic=null", "nic: missing" },
    { "nic.per_node=0", "nic.per_node: expected" },
    { "intra=null", "intra: missing" },
    { "intra.kind=ring", "intra.kind: unknown value" },
    { "intra.island=4", "intra.island: belongs to the kind pcie-mix or ubx" },
    { "intra.kind=pcie intra.devices_per_switch=4", "intra.uplink: missing" },
    { "intra.kind=pcie intra.uplink=1GB/s", "intra.devices_per_switch: missing" },
    { "intra.kind=ubx intra.island=4", "intra.switch: missing" },
    { UBX " intra.pcie.bandwidth=1GB/s", "keep one" },
    { PCIE_MIX " intra.island=9", "more than devices_per_node" },
    { "fabric.kind=torus fabric.dims=[2,3]", "they hold 6 nodes, and the cluster has 4" },
    { "fabric.kind=torus fabric.dims=[4,0]", "fabric.dims: expected 1 to 6 whole numbers" },
    { "fabric.kind=ring fabric.dims=[2,2]", "a ring has one dimension" },
    { "fabric.kind=ring nodes=1026", "1025 hops, and the limit is 1024" },
    { "fabric.kind=ring fabric.nodes_per_leaf=2", "belongs to the kind clos" },
    { "fabric.dims=[4]", "belongs to the kind torus" },
    { "fabric.ecmp.uplinks=4", "fabric.nodes_per_leaf: missing" },
    { "fabric.nodes_per_leaf=2 fabric.ecmp.seed=4", "fabric.ecmp.uplinks: missing" },
    { "faults=[{\"node\":4,\"nic\":0,\"factor\":0.5}]", "faults[0].node: expected" },
    { "faults=[{\"nic\":0,\"factor\":0.5}]", "faults[0].node: missing" },
    { "faults=[{\"node\":0,\"factor\":0.5}]", "name a device, mesh" },
    { "faults=[{\"device\":0}]", "faults[0].factor: missing" },
    { "faults=[{\"device\":0,\"factor\":2}]", "faults[0].factor: expected" },
    { "faults=[{\"device\":0,\"factor\":0.5,\"failed\":true}]", "keep one of the two" },
    { "faults=[{\"device\":9,\"failed\":true},{\"node\":1,\"device\":1,\"factor\":1}]",
      "an earlier entry" },
    { "faults=[{\"node\":0,\"port\":0,\"failed\":true}]", "has no ports" },
    { "faults=[{\"node\":0,\"mesh\":[1,1],\"failed\":true}]", "two ends" },
    { "faults=[{\"leaf\":0,\"failed\":true}]", "one leaf at most" },
    { "fabric.kind=ring faults=[{\"torus\":[0,2],\"failed\":true}]", "no link between those" },
    { "fabric.oversubscription=0.5", "fabric.oversubscription: expected a number from 1" },
    { "fabric.oversubscription=2", "fabric.nodes_per_leaf: missing" },
    { "fabric.nodes_per_leaf=2 fabric.nodes_per_pod=3", "no multiple" },
    { "device.efficiency=70", "device.efficiency: expected" },
    { "device.engines.cpu.launch=1us", "device.engines.cpu: unknown key" },
    { "sources=[1]", "sources: expected text" },
    { "nodes", "with the setting nodes: write KEY=VALUE" },
    { "nodes.x=1", "\"nodes\" has no fields" },
    { "nic={", "with the setting nic={: line 1" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    assert_null (cluster_with (cases[i][0], &error));
    assert_error_says (error, cases[i][1]);
  }
}

static void
resizing_a_node_keeps_its_share_of_nics (void **state G_GNUC_UNUSED)
{
  static const struct {
    int devices, nics, island;
  } cases[] = { { 16, 4, 4 }, { 5, 2, 4 }, { 3, 1, 3 }, { 1, 1, 1 } };
  g_autoptr (TuttiCluster) before = cluster_with (PCIE_MIX " nic.per_node=2", NULL);

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    const TuttiClusterOverrides overrides = { .devices_per_node = cases[i].devices };
    g_autoptr (TuttiCluster) after = tutti_cluster_from_json (before->json, &overrides, NULL);
    assert_non_null (after);
    assert_int_equal (after->nic.per_node, cases[i].nics);
    assert_int_equal (after->intra.island, cases[i].island);
  }
}

static void
presets_load_at_any_size (void **state G_GNUC_UNUSED)
{
  static const TuttiClusterOverrides sizes[] = {
    { 1, 1, NULL }, { 1, 5, NULL },   { 3, 1, NULL },
    { 3, 3, NULL }, { 49, 16, NULL }, { 16384, 8, NULL },
  };

  assert_int_equal (g_strv_length ((char **) tutti_preset_names), 13);
  for (const char *const *name = tutti_preset_names; *name != NULL; name++) {
    for (size_t i = 0; i < G_N_ELEMENTS (sizes); i++) {
      g_autoptr (GError) error = NULL;
      g_autoptr (TuttiCluster) cluster = tutti_cluster_load (*name, &sizes[i], &error);
      assert_no_error (error);
      assert_string_equal (cluster->name, *name);
      assert_int_equal (tutti_cluster_size (cluster), sizes[i].nodes * sizes[i].devices_per_node);
    }
  }
}

static void
ascend_engines_differ_and_replay_faster (void **state G_GNUC_UNUSED)
{
  static const char *const names[] = { "ascend-910b", "ascend-a3", "Ascend_950" };

  for (size_t i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autoptr (TuttiCluster) cluster = tutti_cluster_load (names[i], NULL, NULL);
    const TuttiCosts *costs = cluster->device.costs;
    for (int engine = 0; engine <= TUTTI_ENGINE_AIV; engine++) {
      assert_true (costs[engine].fast_launch < costs[engine].launch);
      assert_true (costs[engine].launch != costs[(engine + 1) % (TUTTI_ENGINE_AIV + 1)].launch);
    }
  }
}

static void
hosts_make_a_cluster (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (TuttiCluster) cluster = tutti_cluster_of_hosts (3, 5, NULL);

  assert_int_equal (tutti_cluster_size (cluster), 15);
  assert_null (tutti_cluster_of_hosts (0, 5, &error));
  assert_error_says (error, "nodes");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (omitted_costs_are_zero),
    cmocka_unit_test (a_lone_device_needs_no_links),
    cmocka_unit_test (engines_inherit_the_devices_costs),
    cmocka_unit_test (faults_name_the_field_and_the_setting),
    cmocka_unit_test (resizing_a_node_keeps_its_share_of_nics),
    cmocka_unit_test (presets_load_at_any_size),
    cmocka_unit_test (ascend_engines_differ_and_replay_faster),
    cmocka_unit_test (hosts_make_a_cluster),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
