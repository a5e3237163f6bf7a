#include "algos/job/bound.h"
#include "tests/cluster-builder.h"
#include "topologies/network/route.h"

#define GB 1000000000

/* The bound reads no algorithm, so the job has none. */
static double
bound_of (const TuttiCluster *cluster, TuttiRequest request)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GPtrArray) teams = g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_team_free);

  assert_true (tutti_shape_resolve (&request.shape, cluster, NULL));
  for (int team = 0; team < tutti_cluster_size (cluster) / request.shape.size; team++)
    g_ptr_array_add (teams, tutti_team_of_shape (cluster, request.shape, team));
  g_autoptr (TuttiCalls) calls = tutti_calls_new (&request, request.shape.size, &error);
  assert_no_error (error);

  const TuttiJob job = { .cluster = cluster,
                         .request = request,
                         .n_teams = (int) teams->len,
                         .teams = (TuttiTeam **) teams->pdata,
                         .calls = calls };
  return tutti_bound (&job);
}

/* Seconds for 1 GB: gigabytes across the tightest cut, over its GB/s. */
static void
bounds_match_cuts_worked_by_hand (void **state G_GNUC_UNUSED)
{
  static const struct {
    const char *settings;
    TuttiOperator op;
    TuttiShape shape;
    double seconds;
  } cases[] = {
    { "", TUTTI_ALLREDUCE, { 0, 0 }, 2 * 31.0 / 32 / (7 * 28 + 25) }, /* 8767 us */
    { "intra.latency=3us nic.latency=2us", TUTTI_REDUCE, { 0, 0 }, 1.0 / 200 + 2e-6 },
    { "", TUTTI_ALLGATHER, { 0, 0 }, 31.0 / 32 / 221 },
    { "", TUTTI_REDUCESCATTERV, { 0, 0 }, 31.0 / 32 / 221 },
    { "", TUTTI_SCATTER, { 0, 0 }, 31.0 / 32 / 221 },
    { "", TUTTI_ALLTOALL, { 0, 0 }, 8 * 24.0 / 32 / 200 },
    { "", TUTTI_ALLTOALLV, { 0, 0 }, 8 * 24.0 / 32 / 200 },
    { "intra.kind=switch intra.bandwidth=450GB/s", TUTTI_SENDRECV, { 0, 0 }, 1.0 / 200 },
    /* Shared NICs: a node's, a device's share, and the whole of one for a root. */
    { "nic.per_node=1", TUTTI_ALLREDUCE, { 0, 0 }, 2 * 3.0 / 4 / 25 },
    { "nic.per_node=1 intra.bandwidth=1GB/s",
      TUTTI_ALLREDUCE,
      { 0, 0 },
      2 * 31.0 / 32 / (7 + 25.0 / 8) },
    { "nic.per_node=1 intra.bandwidth=1GB/s", TUTTI_SCATTER, { 0, 0 }, 31.0 / 32 / (7 + 25) },
    /* Islands. */
    { "nodes=1 " PCIE, TUTTI_ALLREDUCE, { 0, 0 }, 1.0 / 16 },
    { "nodes=1 " PCIE_MIX, TUTTI_BROADCAST, { 0, 0 }, 1.0 / (4 * 10) },
    { "nodes=1 " UBX, TUTTI_ALLGATHER, { 0, 0 }, 7.0 / 8 / (3 * 28 + 100) },
    /* Leaves, rails and pods. The last leaf of three nodes has one. */
    { "fabric.nodes_per_leaf=2 fabric.oversubscription=8", TUTTI_ALLREDUCE, { 0, 0 }, 1.0 / 50 },
    { "fabric.nodes_per_leaf=3 fabric.oversubscription=8", TUTTI_ALLREDUCE, { 0, 0 }, 1.0 / 25 },
    { "fabric.nodes_per_leaf=2 fabric.oversubscription=8 fabric.rail_optimized=true",
      TUTTI_ALLREDUCE,
      { 0, 0 },
      1.0 / 50 },
    { "fabric.oversubscription=99 fabric.rail_optimized=true",
      TUTTI_ALLTOALL,
      { 0, 0 },
      6.0 / 200 },
    { "fabric.nodes_per_leaf=1 fabric.nodes_per_pod=2 fabric.pod_oversubscription=10",
      TUTTI_REDUCE,
      { 0, 0 },
      1.0 / 40 },
    /* Siblings: inside a node the NICs are of no use, and across nodes they are shared. */
    { "intra.latency=3us", TUTTI_ALLREDUCE, { 4, 1 }, 2 * 3.0 / 4 / (3 * 28) + 3e-6 },
    { "nic.latency=2us", TUTTI_ALLREDUCE, { 4, 8 }, 2 * 3.0 / 4 / 25 + 2e-6 },
    { "nic.per_node=2", TUTTI_BROADCAST, { 4, 8 }, 4.0 / 25 },
    { "nodes=1 " PCIE, TUTTI_ALLGATHER, { 2, 4 }, 4 * 0.5 / 16 },
    /* Nothing moves. */
    { "nic.latency=2us intra.latency=1us", TUTTI_ALLREDUCE, { 1, 1 }, 0 },
    { "nic.latency=2us intra.latency=1us", TUTTI_BARRIER, { 0, 0 }, 0 },
    { "nodes=16384", TUTTI_ALLREDUCE, { 0, 0 }, 2 * 16383.0 / 16384 / 200 },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCluster) cluster = cluster_with (cases[i].settings, NULL);
    const double bound = bound_of (
        cluster, (TuttiRequest){ .op = cases[i].op, .bytes = GB, .shape = cases[i].shape });
    if (fabs (bound - cases[i].seconds) > 1e-9 * bound)
      fail_msg ("case %zu: %.9g s, expected %.9g s", i, bound, cases[i].seconds);
  }
}

static void
uneven_blocks_count_where_they_go (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_with ("nodes=3 devices_per_node=1 nic.per_node=1", NULL);
  const TuttiCounts blocks = { 1, 3, (uint64_t[]){ 100, 0, 900 } };
  const TuttiCounts matrix = { 3, 3, (uint64_t[]){ 5000, 10, 300, 20, 0, 400, 30, 40, 0 } };

  assert_close (bound_of (cluster, (TuttiRequest){ .op = TUTTI_ALLGATHERV, .counts = &blocks }),
                4000 / 25e9, 1e-9);
  assert_close (bound_of (cluster, (TuttiRequest){ .op = TUTTI_ALLTOALLV, .counts = &matrix }),
                2800 / 25e9, 1e-9);
  assert_close (bound_of (cluster, (TuttiRequest){ .op = TUTTI_ALLREDUCE }), 0, 0);
}

/* The share of the message that a ring, a chain from rank 0, or direct sends put on one pair. */
static double
share_between (TuttiOperator op, int from, int to, int n)
{
  const gboolean next = to == (from + 1) % n;

  switch (op) {
  case TUTTI_ALLREDUCE:
    return next * 2.0 * (n - 1) / n;
  case TUTTI_ALLGATHER:
  case TUTTI_REDUCESCATTER:
    return next * (n - 1.0) / n;
  case TUTTI_BROADCAST:
    return to == from + 1;
  case TUTTI_REDUCE:
    return to == from - 1;
  case TUTTI_SCATTER:
    return from == 0 ? 1.0 / n : 0;
  case TUTTI_SENDRECV:
    return next;
  default:
    return 1.0 / n;
  }
}

/* What those algorithms take when finely pipelined: the time of their busiest link. */
static double
busiest_link (const TuttiCluster *cluster, TuttiRequest request)
{
  g_autoptr (GHashTable) loads = g_hash_table_new_full (g_int64_hash, g_int64_equal, g_free, NULL);
  const int n = request.shape.size;
  double most = 0;

  for (int sibling = 0; sibling < tutti_cluster_size (cluster) / n; sibling++) {
    g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, request.shape, sibling);
    for (int pair = 0; pair < n * n; pair++) {
      const int from = pair / n, to = pair % n;
      TuttiRoute route;
      route.n_links = 0;
      if (from != to)
        tutti_route (cluster, team->devices[from], team->devices[to], TUTTI_LANE_NEAREST, &route);
      for (const TuttiLink *link = route.links; link < route.links + route.n_links; link++) {
        struct {
          uint64_t id;
          double seconds;
        } *load = g_hash_table_lookup (loads, &link->id);
        if (load == NULL) {
          load = g_malloc0 (sizeof *load);
          load->id = link->id;
          g_hash_table_add (loads, load);
        }
        load->seconds +=
            share_between (request.op, from, to, n) * (double) request.bytes / link->bandwidth;
        most = fmax (most, load->seconds);
      }
    }
  }
  return most;
}

static TuttiCluster *
random_cluster (GRand *random)
{
  static const char *const kinds[] = { "intra.kind=mesh", "intra.kind=switch", PCIE, PCIE_MIX,
                                       UBX };
  const int per_leaf = g_rand_int_range (random, 1, 4);
  int draws[8];

  for (size_t i = 0; i < G_N_ELEMENTS (draws); i++)
    draws[i] = g_rand_int_range (random, 0, 3600);
  g_autofree char *settings = g_strdup_printf (
      "%s nodes=%d devices_per_node=%d nic.per_node=%d intra.bandwidth=%dGB/s "
      "fabric.nodes_per_leaf=%d fabric.nodes_per_pod=%d fabric.oversubscription=%d "
      "fabric.pod_oversubscription=%d fabric.rail_optimized=%s",
      kinds[draws[0] % 5], 1 + draws[1] % 6, 4 + draws[2] % 5, 1 + draws[3] % 12, 1 + draws[4] % 60,
      per_leaf, 2 * per_leaf, 1 + draws[5] % 8, 1 + draws[6] % 3, draws[7] % 2 ? "true" : "false");
  return cluster_with (settings, NULL);
}

static void
no_known_algorithm_beats_the_bound (void **state G_GNUC_UNUSED)
{
  static const TuttiOperator ops[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER,
                                       TUTTI_BROADCAST, TUTTI_REDUCE,    TUTTI_SCATTER,
                                       TUTTI_SENDRECV,  TUTTI_ALLTOALL,  TUTTI_ALLTOALLVC };
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  int reached = 0;

  for (int round = 0; round < 1800; round++) {
    g_autoptr (TuttiCluster) cluster = random_cluster (random);
    const int devices = tutti_cluster_size (cluster),
              size = round % 2 ? devices : random_divisor (random, devices);
    const TuttiRequest request = { .op = ops[round % G_N_ELEMENTS (ops)],
                                   .bytes = (uint64_t) size * 4096,
                                   .shape = { size, random_divisor (random, devices / size) } };
    const double bound = bound_of (cluster, request), achieved = busiest_link (cluster, request);
    if (bound > achieved * (1 + 1e-9) || (bound == 0) != (size == 1))
      fail_msg ("round %d: a bound of %g s, but %g s are enough", round, bound, achieved);
    reached += size > 1 && bound > achieved * (1 - 1e-9);
  }
  assert_true (reached > 0);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (bounds_match_cuts_worked_by_hand),
    cmocka_unit_test (uneven_blocks_count_where_they_go),
    cmocka_unit_test (no_known_algorithm_beats_the_bound),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
