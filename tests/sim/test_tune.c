#include "algos/job/bound.h"
#include "sim/tune/tune.h"
#include "tests/cluster-builder.h"
#include "tests/sim/jobs.h"

#define LATENCIES "intra.latency=1us nic.latency=2us"
#define GB ((uint64_t) 1000000000)

static const TuttiLimits limits = { TUTTI_DEFAULT_BUFFER, FALSE, TUTTI_FOR_TUTTI };

static TuttiTuning
tune (const TuttiCluster *cluster, TuttiRequest request, const char *algo, int n_workers)
{
  TuttiTuning tuning = { request, .wanted = choice_of (algo) };
  g_autoptr (GError) error = NULL;

  tutti_tune (cluster, &tuning, 1, limits, &(TuttiTuneOptions){ .n_workers = n_workers }, &error);
  assert_no_error (error);
  return tuning;
}

static double
best_of_grid (const TuttiCluster *cluster, TuttiRequest request)
{
  TuttiChoice choice = choice_of ("parallel");
  double best = INFINITY;

  for (int loops = 1; loops <= 8; loops *= 2) {
    for (int percent = 0; percent <= 100; percent++) {
      choice.split = percent / 100.0;
      choice.loop_bytes = request.bytes / loops;
      TuttiJob *job = tutti_job_new (cluster, &request, &choice, limits, NULL);
      const double seconds = predict (job, NULL).seconds;
      best = MIN (best, seconds);
    }
  }
  return best;
}

static void
test_parallel_lands_on_the_best_of_a_grid (void **state G_GNUC_UNUSED)
{
  const char *clusters[] = {
    LATENCIES " nodes=3 devices_per_node=4 nic.per_node=4",
    LATENCIES " nodes=2 devices_per_node=4 nic.per_node=2 nic.bandwidth=100GB/s "
              "device.reduce=100GB/s device.copy=200GB/s device.operation=1us device.fence=2us",
  };

  for (size_t i = 0; i < G_N_ELEMENTS (clusters); i++) {
    g_autoptr (TuttiCluster) cluster = cluster_with (clusters[i], NULL);
    for (uint64_t bytes = 4096; bytes < GB; bytes *= 256) {
      const TuttiRequest request = { i == 0 ? TUTTI_ALLREDUCE : TUTTI_REDUCE, .bytes = bytes };
      assert_true (tune (cluster, request, "parallel", 1).prediction.seconds <=
                   1.02 * best_of_grid (cluster, request));
    }
  }
}

static void
test_overlap_beats_the_best_split (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (LATENCIES, NULL);
  const TuttiRequest all_reduce = { TUTTI_ALLREDUCE, .bytes = GB },
                     reduce = { TUTTI_REDUCE, .bytes = GB };
  const double bound = 2 * 31 / 32.0 / (7 * 28 + 25);
  const double tuned = tune (cluster, all_reduce, NULL, 0).prediction.seconds;

  assert_true (tuned >= bound && tuned <= 1.10 * bound);
  assert_true (1.45 * tuned <= tune (cluster, all_reduce, "parallel", 0).prediction.seconds);
  assert_true (2 * tune (cluster, reduce, NULL, 0).prediction.seconds <=
               tune (cluster, reduce, "parallel", 0).prediction.seconds);
}

static void
test_other_shapes_come_near_the_bound (void **state G_GNUC_UNUSED)
{
  const struct {
    const char *settings;
    int group;
  } cases[] = {
    { "nodes=3 devices_per_node=4 nic.per_node=1", 0 },
    { "nodes=3 devices_per_node=2 nic.per_node=2 intra.kind=switch", 0 },
    { "nodes=4 devices_per_node=2 nic.per_node=2 fabric.nodes_per_leaf=2 fabric.oversubscription=4",
      0 },
    { "nodes=5 devices_per_node=2 nic.per_node=2 fabric.nodes_per_leaf=2 fabric.oversubscription=4",
      0 },
    /* Each group has 4 ranks in one node and 2 in another. */
    { "nodes=3 devices_per_node=4 nic.per_node=4 intra.bandwidth=100GB/s", 6 },
  };
  const TuttiOperator operators[] = { TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCESCATTER };

  for (size_t i = 0; i < G_N_ELEMENTS (cases) * G_N_ELEMENTS (operators); i++) {
    g_autoptr (TuttiCluster) cluster = cluster_with (cases[i / 3].settings, NULL);
    const TuttiRequest request = { operators[i % 3], .bytes = GB,
                                   .shape = { cases[i / 3].group, 1 } };
    g_autoptr (TuttiJob) job = job_of (cluster, request, choice_of (NULL));
    const double ratio = tune (cluster, request, NULL, 0).prediction.seconds / tutti_bound (job);

    if (ratio < 1 - 1e-9 || ratio > 1.15)
      fail_msg ("%s on %s is %.3f times the bound", tutti_operator_names[request.op],
                cases[i / 3].settings, ratio);
  }
}

static void
test_auto_keeps_the_nics_of_unequal_nodes_busy (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (LATENCIES " nodes=3", NULL);
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = GB, .shape = { 12, 1 } };
  /* The four ranks of a group's smaller node reduce-scatter and all-gather on their mesh. */
  const double on_the_mesh = 2 / (4 * 28.0);

  assert_true (predict (job_of (cluster, request, choice_of (NULL)), NULL).seconds <
               1.1 * on_the_mesh);
}

static void
test_the_number_of_workers_changes_nothing (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_with (LATENCIES " nodes=3 devices_per_node=2 nic.per_node=2", NULL);
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = 1 << 20 };
  const TuttiTuning alone = tune (cluster, request, NULL, 1),
                    together = tune (cluster, request, NULL, 3);

  assert_true (alone.n_simulations > 10);
  assert_true (tutti_choice_equal (&alone.choice, &together.choice));
  assert_close (together.prediction.seconds, alone.prediction.seconds, 0);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_parallel_lands_on_the_best_of_a_grid),
    cmocka_unit_test (test_overlap_beats_the_best_split),
    cmocka_unit_test (test_other_shapes_come_near_the_bound),
    cmocka_unit_test (test_auto_keeps_the_nics_of_unequal_nodes_busy),
    cmocka_unit_test (test_the_number_of_workers_changes_nothing),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
