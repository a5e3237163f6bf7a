/* What tutti_simulate() adds to the world: launches, teams, hashes and limits. */
#include "tests/checked.h"
#include "tests/sim/jobs.h"

#include "base/core/error.h"

static TuttiCluster *
nodes_of (int nodes, int devices, const char *nic_latency, const char *device)
{
  return cluster_of ("{'version': 1, 'nodes': %d, 'devices_per_node': %d, 'device': {%s},"
                     "'intra': {'kind': 'switch', 'bandwidth': '10 GB/s', 'latency': '1 us'},"
                     "'nic': {'per_node': 1, 'bandwidth': '1 GB/s', 'latency': '%s'}}",
                     nodes, devices, device, nic_latency);
}

static double
launch_cost (TuttiRequest request, TuttiEngineKind engine, uint64_t loop_bytes, gboolean first_call)
{
  g_autoptr (TuttiCluster) bare = nodes_of (1, 4, "1 us", "");
  g_autoptr (TuttiCluster) costly =
      nodes_of (1, 4, "1 us",
                "'launch': '100 us', 'fast_launch': '10 us',"
                "'engines': {'ccu': {'launch': '50 us', 'fast_launch': '5 us'}}");
  const TuttiSimOptions options = { .first_call = first_call };
  TuttiChoice choice = choice_of ("mesh");

  request.bytes = 65536;
  choice.engine = engine;
  choice.loop_bytes = loop_bytes;
  return predict (job_of (costly, request, choice), &options).seconds -
         predict (job_of (bare, request, choice), &options).seconds;
}

static void
repeated_calls_launch_fast_where_cached (G_GNUC_UNUSED void **state)
{
  const struct {
    TuttiRequest request;
    TuttiEngineKind engine;
    uint64_t loop_bytes;
    double repeated, first;
  } cases[] = {
    { { .op = TUTTI_ALLREDUCE }, TUTTI_ENGINE_AICPU, 8192, 10, 100 },
    { { TUTTI_ALLREDUCE, .in_place = TRUE }, TUTTI_ENGINE_AICPU, 0, 100, 100 },
    { { TUTTI_BROADCAST, .in_place = TRUE }, TUTTI_ENGINE_AICPU, 0, 10, 100 },
    { { TUTTI_ALLREDUCE, .redop = TUTTI_PROD }, TUTTI_ENGINE_AICPU, 0, 100, 100 },
    { { TUTTI_ALLREDUCE, .dtype = TUTTI_INT64 }, TUTTI_ENGINE_AICPU, 0, 100, 100 },
    { { TUTTI_ALLGATHER, .dtype = TUTTI_INT64 }, TUTTI_ENGINE_AICPU, 0, 10, 100 },
    { { .op = TUTTI_ALLGATHERV }, TUTTI_ENGINE_AICPU, 0, 100, 100 },
    { { .op = TUTTI_ALLREDUCE }, TUTTI_ENGINE_CCU, 0, 5, 50 },
    { { .op = TUTTI_ALLREDUCE }, TUTTI_ENGINE_CCU, 8192, 50, 50 },
    { { .op = TUTTI_ALLREDUCE }, TUTTI_ENGINE_AIV, 0, 100, 100 },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    assert_close (launch_cost (cases[i].request, cases[i].engine, cases[i].loop_bytes, FALSE),
                  cases[i].repeated * US, 1e-6);
    assert_close (launch_cost (cases[i].request, cases[i].engine, cases[i].loop_bytes, TRUE),
                  cases[i].first * US, 1e-6);
  }
}

/* Four pairs each swap half of 2 MB twice, through one NIC of 1 GB/s. */
static void
sibling_teams_contend (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = nodes_of (2, 4, "0 us", "");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = 2048000, .shape = { 2, 4 } };

  assert_close (predict (job_of (cluster, request, choice_of ("ring")), NULL).seconds,
                4 * 2048 * US, 1e-9);
}

static uint64_t
checked_hash (const TuttiJob *job)
{
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  uint64_t hash = 0;

  for (int device = 0; device < tutti_cluster_size (job->cluster); device++)
    g_ptr_array_add (schedules, tutti_job_schedule (job, device));
  assert_true (
      check_schedules ((TuttiSchedule **) schedules->pdata, (int) schedules->len, &hash, NULL));
  return hash;
}

static void
a_slow_level_changes_only_the_time (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) even = nodes_of (2, 4, "1 us", "");
  g_autoptr (TuttiCluster) slow = nodes_of (2, 4, "100 us", "");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = 4 << 20 };
  TuttiChoice choice = choice_of ("parallel");

  choice.split = 0.5;
  choice.loop_bytes = 1 << 20;
  g_autoptr (TuttiJob) job = job_of (even, request, choice);
  const TuttiPrediction on_even = predict (job_of (even, request, choice), NULL);
  const TuttiPrediction on_slow = predict (job_of (slow, request, choice), NULL);

  assert_int_equal (job->recipes[0]->n_loops, 4);
  assert_int_equal (on_even.hash, checked_hash (job));
  assert_int_equal (on_slow.hash, on_even.hash);
  /* Each of the four steps of each loop crosses the NIC once. */
  assert_close (on_slow.seconds - on_even.seconds, 4 * 4 * 99 * US, 1e-6);
}

static void
repeats_give_the_same_bits (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = nodes_of (4, 8, "2 us", "'operation': '1 us'");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = 123456788 };
  const TuttiPrediction first = predict (job_of (cluster, request, choice_of ("parallel")), NULL);

  for (int i = 1; i < 10; i++) {
    const TuttiSimOptions cut_short = { .give_up_after = first.seconds * i / 10 };
    assert_true (
        isinf (predict (job_of (cluster, request, choice_of ("parallel")), &cut_short).seconds));

    const TuttiPrediction again = predict (job_of (cluster, request, choice_of ("parallel")), NULL);
    assert_memory_equal (&again, &first, sizeof first);
  }
}

static void
nothing_to_move_takes_only_the_launch (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = nodes_of (2, 2, "2 us", "'launch': '7 us'");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = 0 };

  assert_close (predict (job_of (cluster, request, choice_of ("ring")), NULL).seconds, 7 * US,
                1e-9);
}

static void
only_slow_runs_take_slack (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) few = nodes_of (2, 4, "2 us", "");
  g_autoptr (TuttiCluster) many = nodes_of (8, 8, "2 us", "");
  const TuttiRequest request = { TUTTI_ALLTOALLV, .bytes = 100 * (uint64_t) MB, .skew = 0.5 };
  const TuttiSimOptions options = { .may_add_slack = TRUE };

  assert_true (predict (job_of (few, request, choice_of ("mesh")), &options).slack == 0);
  assert_true (predict (job_of (many, request, choice_of ("mesh")), &options).slack > 0);
}

static void
assert_too_large (int nodes, uint64_t loop_bytes, const char *trace_path, const char *advice)
{
  g_autoptr (TuttiCluster) cluster = nodes_of (nodes, 8, "2 us", "");
  g_autoptr (GError) error = NULL;
  TuttiChoice choice = choice_of ("ring");
  TuttiPrediction prediction;

  choice.loop_bytes = loop_bytes;
  g_autoptr (TuttiJob) job =
      job_of (cluster, (TuttiRequest){ TUTTI_ALLREDUCE, .bytes = 1ULL << 34 }, choice);
  const TuttiSimOptions options = { .trace_path = trace_path, .fold = TUTTI_FOLD_OFF };
  assert_false (tutti_simulate (job, &options, &prediction, &error));
  assert_true (g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_INPUT));
  assert_error_says (error, advice);
}

static void
jobs_past_the_limits_are_refused (G_GNUC_UNUSED void **state)
{
  assert_too_large (1024, 0, NULL, "use fewer ranks");
  assert_too_large (16, 1 << 16, NULL, "raise the loop size");
  assert_too_large (4, 1 << 20, "/dev/null", "ask for no trace");
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (repeated_calls_launch_fast_where_cached),
    cmocka_unit_test (sibling_teams_contend),
    cmocka_unit_test (a_slow_level_changes_only_the_time),
    cmocka_unit_test (repeats_give_the_same_bits),
    cmocka_unit_test (nothing_to_move_takes_only_the_launch),
    cmocka_unit_test (only_slow_runs_take_slack),
    cmocka_unit_test (jobs_past_the_limits_are_refused),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
