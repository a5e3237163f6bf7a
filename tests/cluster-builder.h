/* Clusters for tests, in the words of --set. */
#pragma once

#include "tests/testing.h"
#include "topologies/cluster/cluster.h"
#include "topologies/description/load.h"

/* 4 nodes of 8 devices with 28 GB/s mesh links and a 25 GB/s NIC each, changed by the
 * space-separated @settings. With a NULL @error, a fault fails the test. */
static inline TuttiCluster *
cluster_with (const char *settings, GError **error)
{
  g_autoptr (GError) fault = NULL;
  g_autoptr (cJSON) json =
      cJSON_Parse ("{\"nodes\": 4, \"devices_per_node\": 8, \"intra\": {\"kind\": \"mesh\", "
                   "\"bandwidth\": \"28 GB/s\"},"
                   " \"nic\": {\"per_node\": 8, \"bandwidth\": \"200 Gb/s\"}}");
  g_auto (GStrv) words = g_strsplit (settings, " ", -1);
  const TuttiClusterOverrides overrides = { .settings = words };
  TuttiCluster *cluster =
      tutti_cluster_from_json (json, &overrides, error != NULL ? error : &fault);

  assert_no_error (fault);
  return cluster;
}

#define PCIE "intra.kind=pcie intra.devices_per_switch=4 intra.uplink=16GB/s"
#define PCIE_MIX "intra.kind=pcie-mix intra.island=4 intra.pcie.bandwidth=10GB/s"
#define UBX "intra.kind=ubx intra.island=4 intra.switch.bandwidth=100GB/s"
