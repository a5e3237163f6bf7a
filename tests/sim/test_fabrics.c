/* Tori, hashed uplinks, and slow and failed parts, against arithmetic and against the bound. */
#include "algos/job/bound.h"
#include "base/core/error.h"
#include "tests/sim/jobs.h"

#define NODES(count)                                                                               \
  "'nodes': " #count ", 'devices_per_node': 1, 'nic': {'bandwidth': '2 GB/s', 'latency': '3 us'}"
#define RING "'fabric': {'kind': 'ring', 'hop_latency': '1 us'}"
#define LEAVES "'fabric': {'nodes_per_leaf': 3, 'ecmp': {'uplinks': 2, 'seed': %d}}"

static void
assert_refused (Scenario *scenario, const char *message)
{
  g_autoptr (GError) error = NULL;
  TuttiOutcome outcome;

  assert_false (scenario_run (scenario, NULL, &outcome, &error));
  assert_error_says (error, message);
  assert_int_equal (error->code, TUTTI_ERROR_INPUT);
  scenario_free (scenario);
}

static void
a_ring_shares_the_links_that_routes_pass (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) ring = cluster_of ("{" NODES (6) "," RING "}");

  assert_true (tutti_cluster_is_even (ring));
  assert_takes (ring, 1003 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (0, 5, .bytes = MB));
  assert_takes (ring, 2004 * US, TRANSFER (0, 2, .bytes = MB), TRANSFER (1, 3, .bytes = MB));
  assert_takes (ring, 1004 * US, TRANSFER (0, 2, .bytes = MB), TRANSFER (3, 1, .bytes = MB));
}

static void
the_longest_route_is_simulated (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) ring =
      cluster_of ("{" NODES (1025) "," RING ", 'faults': [{'torus': [0, 1], 'failed': true}]}");

  assert_false (tutti_cluster_is_even (ring));
  /* The way to node 2 has 1023 hops, and the links are busy from its start on. */
  assert_takes (ring, (3 + 1022 + 2000) * US, TRANSFER (0, 1, .bytes = MB),
                TRANSFER (0, 2, .bytes = MB));
}

/* Three connections on two uplinks of 3 GB/s: either two collide, or all three. */
static void
hashed_connections_collide (G_GNUC_UNUSED void **state)
{
  int n_triples = 0;

  for (int seed = 0; seed < 64; seed++) {
    g_autoptr (TuttiCluster) cluster = cluster_of ("{" NODES (6) "," LEAVES "}", seed);
    const double seconds = seconds_of (SCENARIO (cluster, TRANSFER (0, 3, .bytes = 3000000),
                                                 TRANSFER (1, 4, .bytes = 3000000),
                                                 TRANSFER (2, 5, .bytes = 3000000)));
    const gboolean is_triple = seconds > 2500 * US;

    assert_close (seconds, (is_triple ? 3003 : 2003) * US, 1e-9);
    n_triples += is_triple;
  }
  assert_in_range (n_triples, 6, 26); /* a quarter, within three deviations */
}

static void
slow_parts_scale_their_rates (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = cluster_of (
      "{" NODES (3) ", 'device': {'reduce': '1 GB/s', 'copy': '2 GB/s'}, 'faults': ["
                    "{'node': 1, 'nic': 0, 'factor': 0.25}, {'device': 2, 'factor': 0.5}]}");

  assert_takes (cluster, 2003 * US, TRANSFER (0, 1, .bytes = MB));
  assert_takes (cluster, 2003 * US, TRANSFER (1, 0, .bytes = MB));
  assert_takes (cluster, 503 * US, TRANSFER (0, 2, .bytes = MB));
  assert_takes (cluster, 500 * US, LOCAL (1, COPY, .bytes = MB));
  assert_takes (cluster, 1000 * US, LOCAL (2, COPY, .bytes = MB));
  assert_takes (cluster, 2000 * US, LOCAL (2, REDUCE, .peer = 2, .bytes = MB));
}

static void
a_failed_part_with_no_way_round_is_named (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cut =
      cluster_of ("{" NODES (4) "," RING ", 'faults': [{'torus': [0, 1], 'failed': true},"
                                "{'torus': [2, 1], 'failed': true}]}");
  g_autoptr (TuttiCluster) spineless =
      cluster_of ("{" NODES (6) "," LEAVES ", 'faults': [{'leaf': 0, 'uplink': 0, 'failed': true},"
                                "{'leaf': 1, 'uplink': 1, 'failed': true}]}",
                  0);
  g_autoptr (TuttiCluster) dead =
      cluster_of ("{" NODES (2) ", 'faults': [{'device': 1, 'failed': true}]}");

  assert_takes (cut, 1004 * US, TRANSFER (0, 2, .bytes = MB));
  assert_refused (SCENARIO (cut, TRANSFER (0, 1, .bytes = MB)), "torus link from node 2 to 1");
  assert_refused (SCENARIO (spineless, TRANSFER (0, 3, .bytes = MB)), "0 cannot reach device 3");
  assert_refused (SCENARIO (dead, LOCAL (1, COPY, .bytes = MB)), "device 1 has failed");
}

static double
bound_of (const TuttiCluster *cluster, TuttiOperator op)
{
  g_autoptr (TuttiJob) job =
      job_of (cluster, (TuttiRequest){ .op = op, .bytes = 8000000 }, choice_of (NULL));

  return tutti_bound (job);
}

static void
bounds_see_tori_and_faults (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) ring = cluster_of ("{" NODES (8) "," RING "}");
  g_autoptr (TuttiCluster) line =
      cluster_of ("{" NODES (8) "," RING ", 'faults': [{'torus': [0, 1], 'failed': true}]}");
  g_autoptr (TuttiCluster) mesh = cluster_of (
      "{'nodes': 1, 'devices_per_node': 4, 'intra': {'kind': 'mesh', 'bandwidth': '1 GB/s'},"
      "'faults': [{'node': 0, 'mesh': [0, 3], 'factor': 0.2}]}");

  assert_close (bound_of (ring, TUTTI_ALLTOALL), (16000 / 2.0 + 3) * US, 1e-6);
  assert_close (bound_of (line, TUTTI_ALLGATHER), (7000 + 3) * US, 1e-6);
  assert_close (bound_of (mesh, TUTTI_BROADCAST), 8000 / 2.2 * US, 1e-6);
}

#define PICK(random, list) ((list)[g_rand_int_range (random, 0, G_N_ELEMENTS (list))])

static TuttiCluster *
random_cluster (GRand *random)
{
  static const char *const insides[] = { "'mesh'",
                                         "'ubx', 'island': 3, 'switch': {'bandwidth': '2 GB/s'}" };
  static const char *const fabrics[][2] = {
    { "'kind': 'ring'", "'torus': [2, 3]" },
    { "'kind': 'torus', 'dims': [3, 2], 'link_bandwidth': '1 GB/s'", "'torus': [0, 2]" },
    { "'nodes_per_leaf': 2, 'oversubscription': 4, 'ecmp': {'uplinks': 2}",
      "'leaf': 1, 'uplink': 0" },
    { "'rail_optimized': true, 'nodes_per_leaf': 3, 'oversubscription': 8, 'ecmp': {'uplinks': 3}",
      "'leaf': 1, 'rail': 1, 'uplink': 2" },
  };
  static const char *const states[] = { "'factor': 1", "'factor': 0.1", "'failed': true" };
  const char *const *fabric = PICK (random, fabrics), *inside = PICK (random, insides);
  const int mesh_rate = g_rand_int_range (random, 1, 30), nics = g_rand_int_range (random, 2, 9);
  const char *outer = PICK (random, states), *nic = PICK (random, states);

  return cluster_of (
      "{'nodes': 6, 'devices_per_node': 4, 'intra': {'kind': %s, 'bandwidth': '%d GB/s'},"
      "'nic': {'per_node': %d, 'bandwidth': '3 GB/s'}, 'fabric': {%s}, 'faults': [{%s, %s},"
      "{'node': 0, 'nic': 1, %s}, {'node': 0, 'mesh': [0, 1], %s}]}",
      inside, mesh_rate, nics, fabric[0], fabric[1], outer, nic, PICK (random, states));
}

static void
no_simulation_beats_the_bound (G_GNUC_UNUSED void **state)
{
  static const TuttiOperator ops[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_BROADCAST,
                                       TUTTI_REDUCE,    TUTTI_ALLTOALL,  TUTTI_SENDRECV };
  static const TuttiShape shapes[] = {
    { 0, 0 }, { 2, 1 }, { 2, 2 }, { 6, 4 }, { 8, 1 }, { 2, 12 }
  };
  g_autoptr (GRand) random = g_rand_new_with_seed (4);

  for (int round = 0; round < 200; round++) {
    g_autoptr (TuttiCluster) cluster = random_cluster (random);
    const TuttiRequest request = { .op = ops[round % G_N_ELEMENTS (ops)],
                                   .bytes = 96000000,
                                   .shape = PICK (random, shapes) };
    TuttiJob *job = job_of (cluster, request, choice_of (NULL));
    const double bound = tutti_bound (job), seconds = predict (job, NULL).seconds;

    if (!(bound > 0 && bound <= seconds * (1 + 1e-9)))
      fail_msg ("round %d: a bound of %g s, but %g s are enough", round, bound, seconds);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (a_ring_shares_the_links_that_routes_pass),
    cmocka_unit_test (the_longest_route_is_simulated),
    cmocka_unit_test (hashed_connections_collide),
    cmocka_unit_test (slow_parts_scale_their_rates),
    cmocka_unit_test (a_failed_part_with_no_way_round_is_named),
    cmocka_unit_test (bounds_see_tori_and_faults),
    cmocka_unit_test (no_simulation_beats_the_bound),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
