/* Routes and named paths on graphs, and the graphs of ordinary clusters. */
#include "tests/cluster-builder.h"
#include "tests/sim/scenario.h"
#include "topologies/network/cluster-graph.h"

#define LINK(from, to, rate)                                                                       \
  "{'from': '" #from "', 'to': '" #to "', 'bandwidth': '" #rate " GB/s', 'latency': '1 us'}"

/* d0 and d1 are joined directly, and d0 and d2 through either of two switches. */
static TuttiCluster *
diamond (const char *keys, const char *faults)
{
  static const char *const links[] = { LINK (d0, d1, 1),
                                       LINK (d0, d1, 3),
                                       LINK (d0, s0, 2),
                                       LINK (d0, s1, 2),
                                       LINK (s0, d2, 2),
                                       LINK (s1, d2, 2),
                                       NULL };
  g_autofree char *list = g_strjoinv (", ", (char **) links);

  return cluster_of ("{'graph': {'devices': 3, 'switches': 2, %s 'links': [%s]}, 'faults': [%s]}",
                     keys, list, faults);
}

static TuttiLane
lane_through (const TuttiCluster *cluster, const char *names)
{
  const TuttiGraph *graph = tutti_cluster_graph (cluster);
  g_auto (GStrv) vertices = g_strsplit (names, ",", -1);
  int edges[16], n_edges = 0;

  for (; vertices[n_edges + 1] != NULL; n_edges++) {
    edges[n_edges] =
        tutti_graph_find_edge (graph, tutti_graph_find_vertex (graph, vertices[n_edges]),
                               tutti_graph_find_vertex (graph, vertices[n_edges + 1]));
    assert_true (edges[n_edges] >= 0);
  }
  return tutti_lane_of_path (cluster, edges, edges, n_edges);
}

static void
a_message_takes_one_path_or_is_spread (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) hashed = diamond ("", "");
  g_autoptr (TuttiCluster) spread = diamond ("'routing': 'spread',", "");

  assert_takes (hashed, 251 * US, TRANSFER (0, 1, .bytes = MB));
  assert_takes (hashed, 502 * US, TRANSFER (0, 2, .bytes = MB));
  assert_takes (spread, 252 * US, TRANSFER (0, 2, .bytes = MB));
  assert_takes (spread, 253 * US, TRANSFER (2, 1, .bytes = MB));
  assert_takes (spread, 502 * US, TRANSFER (0, 2, .bytes = MB), TRANSFER (0, 2, .bytes = MB));
}

static void
routes_avoid_failed_parts_but_not_slow_ones (G_GNUC_UNUSED void **state)
{
  const char *spread = "'routing': 'spread',";
  g_autoptr (TuttiCluster) slow = diamond (spread, "{'link': ['d2', 's0'], 'factor': 0.1}");
  g_autoptr (TuttiCluster) cut = diamond (spread, "{'link': ['d2', 's0'], 'failed': true}");
  g_autoptr (TuttiCluster) both =
      diamond (spread, "{'switch': 1, 'failed': true}, {'switch': 0, 'factor': 0.5}");

  assert_takes (slow, 2502 * US, TRANSFER (0, 2, .bytes = MB));
  assert_takes (cut, 502 * US, TRANSFER (2, 0, .bytes = MB));
  assert_takes (both, 1002 * US, TRANSFER (0, 2, .bytes = MB));
}

static void
ranks_take_the_devices_that_are_listed (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = diamond ("'placement': [2, 1],", "");

  assert_int_equal (tutti_cluster_size (cluster), 2);
  assert_takes (cluster, 503 * US, TRANSFER (0, 1, .bytes = MB));
}

static void
hashing_is_fair (G_GNUC_UNUSED void **state)
{
  int n_first = 0;

  for (int seed = 0; seed < 400; seed++) {
    g_autofree char *keys = g_strdup_printf ("'seed': %d,", seed);
    g_autoptr (TuttiCluster) cluster = diamond (keys, "");
    TuttiRoute route;
    tutti_route (cluster, 0, 2, TUTTI_LANE_NEAREST, &route);
    g_autofree char *name = tutti_link_describe (cluster, route.links[0].id);
    n_first += g_str_equal (name, "link from d0 to s0");
  }
  assert_in_range (n_first, 170, 230);
}

static void
lanes_take_the_paths_that_they_name (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = diamond ("", "");
  g_autoptr (TuttiCluster) other = diamond ("", "");
  const TuttiLane left = lane_through (cluster, "d0,s0,d2");
  const TuttiLane right = lane_through (cluster, "d0,s1,d2");

  assert_takes (cluster, 502 * US, TRANSFER (0, 2, .bytes = MB, .lane = left),
                TRANSFER (0, 2, .bytes = MB, .lane = right));
  assert_takes (cluster, 1002 * US, TRANSFER (0, 2, .bytes = MB, .lane = left),
                TRANSFER (0, 2, .bytes = MB, .lane = left));
  assert_int_equal (lane_through (other, "d0,s1,d2"), right);
  assert_int_equal (lane_through (other, "d0,s1,d2"), right);
}

static void
paths_share_an_ordinary_clusters_links_with_routes (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = cluster_with ("", NULL);
  const TuttiLane detour = lane_through (cluster, "d0,d1,leaf 0.0,d9,d8");

  assert_takes (cluster, 40 * US, TRANSFER (0, 8, .bytes = MB),
                TRANSFER (0, 8, .bytes = MB, .lane = detour));
  assert_takes (cluster, 80 * US, TRANSFER (1, 16, .bytes = MB),
                TRANSFER (0, 8, .bytes = MB, .lane = detour));
}

/* Returns: the latency of a path from @at to @to that crosses just the links of @route which are
 * not @used yet, or -1 if there is none. */
static double
follow (const TuttiGraph *graph, const TuttiRoute *route, int at, int to, unsigned used, int depth)
{
  if (at == to && used + 1 == 1U << route->n_links)
    return 0;
  for (int i = graph->first_out[at]; i < graph->first_out[at + 1] && depth < 16; i++) {
    const TuttiEdge *edge = &graph->edges[i];
    unsigned bit = 0;
    for (int k = 0; k < route->n_links; k++)
      if (route->links[k].id == edge->link.id && route->links[k].bandwidth == edge->link.bandwidth)
        bit = 1U << k & ~used;

    const double rest = bit != 0 || edge->link.id == 0
                            ? follow (graph, route, edge->to, to, used | bit, depth + 1)
                            : -1;
    if (rest >= 0)
      return rest + edge->latency;
  }
  return -1;
}

static void
every_route_is_a_path_in_the_graph (G_GNUC_UNUSED void **state)
{
  static const char *const settings[] = {
    "nic.per_node=8",
    "nic.per_node=3 device.bandwidth=40GB/s",
    "intra.kind=switch intra.pair_bandwidth=9GB/s nic.per_node=16",
    "intra.kind=switch intra.nodes=3",
    PCIE " nic.per_node=1",
    PCIE " nic.per_node=2",
    PCIE_MIX " intra.pcie.latency=3us",
    UBX " fabric.nodes_per_leaf=2 fabric.rail_optimized=true fabric.scatter=1",
    "fabric.nodes_per_leaf=1 fabric.nodes_per_pod=2",
    "fabric.nodes_per_leaf=1 fabric.nodes_per_pod=2 fabric.ecmp.uplinks=3",
    "fabric.kind=torus fabric.dims=[2,2] faults=[{\"torus\":[0,1],\"factor\":0.5}]",
    "faults=[{\"node\":1,\"nic\":2,\"failed\":true},{\"node\":0,\"mesh\":[1,2],\"failed\":true}]",
    "node_ranges=[{\"from\":1,\"devices_per_node\":3}]",
  };

  for (size_t i = 0; i < G_N_ELEMENTS (settings); i++) {
    g_autofree char *all = g_strconcat ("intra.latency=1us nic.latency=5us fabric.hop_latency=2us ",
                                        settings[i], NULL);
    g_autoptr (TuttiCluster) cluster = cluster_with (all, NULL);
    const TuttiGraph *graph = tutti_cluster_graph (cluster);
    TuttiRoute route;

    for (int from = 0; from < graph->n_devices; from++) {
      for (int to = 0; to < graph->n_devices; to++) {
        if (from == to)
          continue;
        tutti_route (cluster, from, to, TUTTI_LANE_NEAREST, &route);
        const double latency = follow (graph, &route, from, to, 0, 0);
        if (fabs (latency - route.latency) > 1e-12)
          fail_msg ("%s: from %d to %d: %g, not %g", settings[i], from, to, latency, route.latency);
      }
    }
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (a_message_takes_one_path_or_is_spread),
    cmocka_unit_test (routes_avoid_failed_parts_but_not_slow_ones),
    cmocka_unit_test (ranks_take_the_devices_that_are_listed),
    cmocka_unit_test (hashing_is_fair),
    cmocka_unit_test (lanes_take_the_paths_that_they_name),
    cmocka_unit_test (paths_share_an_ordinary_clusters_links_with_routes),
    cmocka_unit_test (every_route_is_a_path_in_the_graph),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
