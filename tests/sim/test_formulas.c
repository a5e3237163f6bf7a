/* Algorithms on bare clusters, against their formulas and against the lower bound. */
#include "algos/synth/synth.h"
#include "tests/sim/jobs.h"

#include "algos/job/bound.h"
#include "algos/recipe/algorithm.h"
#include "algos/registry/registry.h"
#include "base/core/arith.h"

#define MESH_RATE 28e9
#define NIC_RATE 25e9
#define ALPHA 2e-6

static double
parallel_formula (double p, double q, double split, double bytes)
{
  const double intra = p > 1 ? bytes / (p * MESH_RATE) : 0,
               inter = bytes * (q - 1) / (q * NIC_RATE);

  return 2 * (MAX (split * intra, (1 - split) * inter) +
              MAX (split * inter / p, (1 - split) * intra / q));
}

static void
assert_parallel_follows_formula (const TuttiCluster *cluster, TuttiOperator op, double split)
{
  const TuttiRequest request = { op, .root = tutti_cluster_size (cluster) / 2,
                                 .bytes = 1000000000 };
  TuttiChoice choice = choice_of ("parallel");

  choice.split = split;
  choice.loop_bytes = op == TUTTI_REDUCE ? 0 : 300 * MB;
  const double seconds = predict (job_of (cluster, request, choice), NULL).seconds;
  const double expected = parallel_formula (cluster->devices_per_node, cluster->nodes, split, 1e9);
  if (fabs (seconds - expected) > 0.01 * expected)
    fail_msg ("%s on %dx%d with split %g takes %g s, not %g s", tutti_operator_names[op],
              cluster->nodes, cluster->devices_per_node, split, seconds, expected);
}

static void
parallel_follows_its_formula (G_GNUC_UNUSED void **state)
{
  const int nodes[] = { 1, 2, 3, 4, 5, 6, 7, 8, 12 }, devices[] = { 1, 2, 3, 5, 8 };
  const double splits[] = { 0, 0.25, 0.5, 0.87, 1 };

  for (size_t i = 0; i < G_N_ELEMENTS (nodes) * G_N_ELEMENTS (devices); i++) {
    const int q = nodes[i / G_N_ELEMENTS (devices)], p = devices[i % G_N_ELEMENTS (devices)];
    g_autoptr (TuttiCluster) cluster =
        cluster_of ("{'version': 1, 'nodes': %d, 'devices_per_node': %d,"
                    "'intra': {'kind': 'mesh', 'bandwidth': '28 GB/s', 'latency': '0 us'},"
                    "'nic': {'per_node': %d, 'bandwidth': '25 GB/s', 'latency': '0 us'}}",
                    q, p, p);

    for (size_t k = 0; k < G_N_ELEMENTS (splits); k++) {
      assert_parallel_follows_formula (cluster, TUTTI_ALLREDUCE, splits[k]);
      assert_parallel_follows_formula (cluster, TUTTI_REDUCE, splits[k]);
    }
  }
}

static double
seconds_on_switch (int p, const char *algo, TuttiOperator op, double bytes)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': %d, 'devices_per_node': 1,"
                  "'nic': {'per_node': 1, 'bandwidth': '25 GB/s', 'latency': '2 us'}}",
                  p);
  const TuttiRequest request = { op, .bytes = (uint64_t) bytes };

  return predict (job_of (cluster, request, choice_of (algo)), NULL).seconds;
}

static void
ring_takes_its_textbook_time (G_GNUC_UNUSED void **state)
{
  for (int p = 2; p <= 17; p += 3) {
    for (int slice = 1024; slice <= 1 << 20; slice *= 32) {
      const double n = (double) slice * p, half = (p - 1) * (ALPHA + slice / NIC_RATE);

      assert_close (seconds_on_switch (p, "ring", TUTTI_ALLGATHER, n), half, 1e-9);
      assert_close (seconds_on_switch (p, "ring", TUTTI_REDUCESCATTER, n), half, 1e-9);
      assert_close (seconds_on_switch (p, "ring", TUTTI_ALLREDUCE, n), 2 * half, 1e-9);
    }
  }
}

static void
binomial_tree_takes_its_textbook_time (G_GNUC_UNUSED void **state)
{
  for (int depth = 1; depth <= 5; depth++) {
    for (int n = 1024; n <= 1 << 20; n *= 32) {
      const double half = depth * (ALPHA + n / NIC_RATE);

      assert_close (seconds_on_switch (1 << depth, "tree", TUTTI_BROADCAST, n), half, 1e-9);
      assert_close (seconds_on_switch (1 << depth, "tree", TUTTI_REDUCE, n), half, 1e-9);
      assert_close (seconds_on_switch (1 << depth, "tree", TUTTI_ALLREDUCE, n), 2 * half, 1e-9);
    }
  }
}

static void
halving_doubling_takes_its_textbook_time (G_GNUC_UNUSED void **state)
{
  for (int depth = 1; depth <= 5; depth++) {
    for (int n = 4096; n <= 1 << 22; n *= 32) {
      const int p = 1 << depth;
      const double half = depth * ALPHA + n / NIC_RATE * (p - 1) / p;

      assert_close (seconds_on_switch (p, "rhd", TUTTI_ALLGATHER, n), half, 1e-9);
      assert_close (seconds_on_switch (p, "rhd", TUTTI_REDUCESCATTER, n), half, 1e-9);
      assert_close (seconds_on_switch (p, "rhd", TUTTI_ALLREDUCE, n), 2 * half, 1e-9);
    }
  }
}

static void
sizes_past_32_bits_keep_their_size (G_GNUC_UNUSED void **state)
{
  const double n = 4294967296.0 + 8;

  assert_close (seconds_on_switch (2, "ring", TUTTI_ALLREDUCE, n), n / NIC_RATE, 1e-3);
}

static int
draw (uint64_t *seed, int least, int most)
{
  *seed = tutti_mix (*seed, 1);
  return least + (int) (*seed % (most - least + 1));
}

static TuttiCluster *
random_cluster (uint64_t *seed)
{
  static const char *const kinds[] = {
    "'mesh'",
    "'switch'",
    "'pcie', 'devices_per_switch': 2, 'uplink': '15 GB/s'",
    "'pcie-mix', 'island': 2, 'pcie': {'bandwidth': '12 GB/s', 'latency': '2 us'}",
  };
  const int kind = draw (seed, 0, 3), nodes = draw (seed, 1, 5);
  const int devices = kind < 2 ? draw (seed, 1, 5) : 2 * draw (seed, 1, 3);
  const int nics = draw (seed, 0, 1) ? devices : 1, rate = draw (seed, 5, 100);
  const int per_leaf = draw (seed, 1, 5), ratio = draw (seed, 1, 3);

  return cluster_of ("{'version': 1, 'nodes': %d, 'devices_per_node': %d,"
                     "'intra': {'kind': %s, 'bandwidth': '%d GB/s', 'latency': '1 us'},"
                     "'nic': {'per_node': %d, 'bandwidth': '25 GB/s', 'latency': '2 us'},"
                     "'fabric': {'kind': 'clos', 'nodes_per_leaf': %d, 'oversubscription': %d}}",
                     nodes, devices, kinds[kind], rate, nics, per_leaf, ratio);
}

/* Returns: FALSE if the algorithm does not fit. */
static gboolean
assert_within_bound (const TuttiCluster *cluster, const TuttiRequest *request,
                     const TuttiChoice *choice)
{
  TuttiJob *job =
      tutti_job_new (cluster, request, choice,
                     (TuttiLimits){ TUTTI_DEFAULT_BUFFER, FALSE, TUTTI_FOR_TUTTI }, NULL);
  if (job == NULL)
    return FALSE;

  const double bound = tutti_bound (job), seconds = predict (job, NULL).seconds;
  if (!(seconds >= bound * (1 - 1e-9)))
    fail_msg ("%s of %" G_GUINT64_FORMAT " bytes with %s takes %g s, and the bound is %g s, on %s",
              tutti_operator_names[request->op], request->bytes, choice->algo, seconds, bound,
              cJSON_PrintUnformatted (cluster->json));
  return TRUE;
}

static void
nothing_beats_the_bound (G_GNUC_UNUSED void **state)
{
  enum { N_CASES = 30 * TUTTI_N_OPERATORS };
  uint64_t seed = 1;
  int n_simulated = 0;

  for (int i = 0; i < N_CASES; i++) {
    g_autoptr (TuttiCluster) cluster = random_cluster (&seed);
    TuttiRequest request = { i % TUTTI_N_OPERATORS, .skew = TUTTI_DEFAULT_SKEW, .seed = i };

    request.root = draw (&seed, 0, tutti_cluster_size (cluster) - 1);
    request.bytes = (uint64_t) draw (&seed, 1, 1000);
    request.bytes <<= draw (&seed, 0, 19);
    for (const TuttiAlgorithm *const *algorithm = tutti_algorithms (); *algorithm; algorithm++) {
      const TuttiChoice choice = choice_of ((*algorithm)->name);
      /* Packing for many devices is slow. */
      if (*algorithm != &tutti_synth || tutti_cluster_size (cluster) <= 8)
        n_simulated += assert_within_bound (cluster, &request, &choice);
    }
  }
  assert_true (n_simulated >= 2 * N_CASES);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (parallel_follows_its_formula),
    cmocka_unit_test (ring_takes_its_textbook_time),
    cmocka_unit_test (binomial_tree_takes_its_textbook_time),
    cmocka_unit_test (halving_doubling_takes_its_textbook_time),
    cmocka_unit_test (sizes_past_32_bits_keep_their_size),
    cmocka_unit_test (nothing_beats_the_bound),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
