/* The rules for transfers and the costs of a device, each against arithmetic. */
#include "tests/sim/scenario.h"

#include "base/core/error.h"

/* Three devices with links of 1 GB/s, so that 1 MB takes 1000 us, and 5 us of latency. */
static TuttiCluster *
trio (const char *device)
{
  return cluster_of ("{'version': 1, 'nodes': 1, 'devices_per_node': 3, 'device': {%s},"
                     "'intra': {'kind': 'mesh', 'bandwidth': '1 GB/s', 'latency': '5 us'}}",
                     device);
}

static void
a_transfer_takes_latency_plus_bytes (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("");

  assert_takes (cluster, 1005 * US, TRANSFER (0, 1, .bytes = MB));
  assert_takes (cluster, 5 * US, TRANSFER (0, 1, .bytes = 0));
  assert_takes (cluster, 1005 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (1, 0, .bytes = MB),
                TRANSFER (0, 2, .bytes = MB));
  assert_takes (cluster, 4.294967304 + 5 * US, TRANSFER (0, 1, .bytes = (1ULL << 32) + 8));
}

static void
only_small_sends_leave_before_their_receive (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'copy': '1 GB/s'");

  assert_takes (cluster, 1000 * US, SEND (0, 1, .bytes = 16384), LOCAL (1, COPY, .bytes = MB),
                RECV (1, 0, .bytes = 16384, .follows = TRUE));
  assert_takes (cluster, 1021.385 * US, SEND (0, 1, .bytes = 16385), LOCAL (1, COPY, .bytes = MB),
                RECV (1, 0, .bytes = 16385, .follows = TRUE));
  /* The send completes on arrival, at 15 us, and not when it is received. */
  assert_takes (cluster, 2015 * US, SEND (0, 1, .bytes = 10000),
                LOCAL (0, COPY, .bytes = 2 * MB, .follows = TRUE), LOCAL (1, COPY, .bytes = MB),
                RECV (1, 0, .bytes = 10000, .follows = TRUE));
}

static void
a_connection_passes_one_message_at_a_time (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'copy': '1 GB/s'");

  assert_takes (cluster, 2005 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (0, 1, .bytes = MB));
  /* Sharing the connection would deliver the first message at 2005 us. */
  assert_takes (cluster, 4005 * US, TRANSFER (0, 1, .bytes = MB),
                LOCAL (1, COPY, .bytes = 3 * MB, .follows = TRUE), TRANSFER (0, 1, .bytes = MB));
  /* A send whose receive comes late does not hold up the one behind it. */
  assert_takes (cluster, 2010 * US, SEND (0, 1, .bytes = MB),
                SEND (0, 1, .bytes = MB, .channel = 1), RECV (1, 0, .bytes = MB, .channel = 1),
                RECV (1, 0, .bytes = MB, .follows = TRUE));
}

static void
lanes_are_separate_connections (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': 1, 'devices_per_node': 4, 'intra': {'kind': 'pcie-mix',"
                  "'island': 2, 'bandwidth': '2 GB/s', 'latency': '1 us',"
                  "'pcie': {'bandwidth': '1 GB/s', 'latency': '3 us'}}}");

  assert_takes (cluster, 1003 * US, TRANSFER (0, 1, .bytes = MB),
                TRANSFER (0, 1, .bytes = MB, .lane = TUTTI_LANE_BRIDGE, .channel = 1));
}

static void
local_work_takes_its_bytes_at_its_rate (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'reduce': '4 GB/s', 'copy': '10 GB/s'");

  assert_takes (cluster, 100 * US, LOCAL (0, COPY, .bytes = MB));
  assert_takes (cluster, 250 * US, LOCAL (0, REDUCE, .peer = 2, .bytes = MB));
  assert_takes (cluster, 1000 * US, LOCAL (0, REDUCE, .peer = 5, .bytes = MB));
  assert_takes (cluster, 250 * US, LOCAL (0, DIVIDE, .bytes = MB));
  assert_takes (cluster, 1255 * US, SEND (1, 0, .bytes = MB),
                LOCAL (0, RECV_REDUCE, .peer = 1, .bytes = MB));
}

static void
a_device_shares_each_rate (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'reduce': '4 GB/s', 'copy': '10 GB/s'");

  assert_takes (cluster, 400 * US, LOCAL (0, COPY, .bytes = MB), LOCAL (0, COPY, .bytes = 3 * MB));
  assert_takes (cluster, 500 * US, LOCAL (0, DIVIDE, .bytes = MB),
                LOCAL (0, REDUCE, .peer = 2, .bytes = MB));
  assert_takes (cluster, 250 * US, LOCAL (0, COPY, .bytes = MB), LOCAL (0, DIVIDE, .bytes = MB),
                LOCAL (1, DIVIDE, .bytes = MB));
  /* The short copy ends at 200 us, at half the rate. */
  assert_takes (cluster, 450 * US, LOCAL (0, COPY, .bytes = 3 * MB), LOCAL (0, COPY, .bytes = MB),
                LOCAL (0, DIVIDE, .bytes = MB, .follows = TRUE));
}

static void
omitted_costs_are_free (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("");

  assert_takes (cluster, 0, LOCAL (0, COPY, .bytes = MB), LOCAL (0, FENCE, .bytes = 0),
                LOCAL (0, REDUCE, .peer = 3, .bytes = MB));
}

static void
launches_operations_and_fences_add_up (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      trio ("'launch': '100 us', 'operation': '2 us', 'fence': '30 us'");

  assert_takes (cluster, 102 * US, LOCAL (0, COPY, .bytes = 1));
  assert_takes (cluster, 134 * US, LOCAL (0, COPY, .bytes = 1), LOCAL (0, FENCE, .bytes = 0),
                LOCAL (0, COPY, .bytes = 1));
  /* The second send is issued while the first is under way. */
  assert_takes (cluster, 1109 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (0, 2, .bytes = MB));
}

static void
assert_faulty (Scenario *scenario, const char *text)
{
  g_autoptr (GError) error = NULL;
  TuttiOutcome outcome;

  assert_false (scenario_run (scenario, NULL, &outcome, &error));
  scenario_free (scenario);
  assert_error_says (error, text);
  assert_true (g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_FAULTY));
}

static void
a_standstill_says_who_waits_for_whom (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("");

  assert_faulty (SCENARIO (cluster, RECV (1, 2, .bytes = 8),
                           SEND (1, 2, .bytes = 8, .follows = TRUE), RECV (2, 1, .bytes = 8),
                           SEND (2, 1, .bytes = 8, .follows = TRUE)),
                 "device 1 waits for device 2 in operation 1 (recv from rank 2 into scratch[0:8]); "
                 "device 2 waits for device 1 in operation 1 (recv from rank 1");
  assert_faulty (SCENARIO (cluster, SEND (0, 2, .bytes = MB)), "device 2 has nothing left to do");
  assert_faulty (SCENARIO (cluster, SEND (0, 2, .bytes = 8)),
                 "device 2 never receives 8 bytes that device 0 sends it");
}

static void
faulty_schedules_are_reported (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("");

  assert_faulty (SCENARIO (cluster, SEND (0, 1, .bytes = 8), RECV (1, 0, .bytes = 9)),
                 "has 9 bytes, and its other end 8");
  assert_faulty (SCENARIO (cluster, SEND (0, 7, .bytes = 8)), "7");
}

static void
a_run_can_be_given_up (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("");
  g_autoptr (Scenario) scenario = SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB));
  TuttiOutcome outcome;

  assert_true (
      scenario_run (scenario, &(TuttiWorldOptions){ .give_up_after = 1e-3 }, &outcome, NULL));
  assert_true (isinf (outcome.seconds));
  assert_true (
      scenario_run (scenario, &(TuttiWorldOptions){ .give_up_after = 2e-3 }, &outcome, NULL));
  assert_close (outcome.seconds, 1005 * US, 1e-9);
}

static void
note_time (TuttiWorld *world, void *seconds)
{
  *(double *) seconds = tutti_world_now (world);
}

static void
start_second_call (TuttiWorld *world, void *scenario)
{
  scenario_start (scenario, world, (TuttiSimTask){ .context = 1 });
}

static void
overlapping_calls_contend (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'copy': '1 GB/s'");
  g_autoptr (Scenario) first = SCENARIO (cluster, LOCAL (0, COPY, .bytes = MB));
  g_autoptr (Scenario) second = SCENARIO (cluster, LOCAL (0, COPY, .bytes = MB));
  g_autoptr (TuttiWorld) world = tutti_world_new (cluster, NULL);
  TuttiOutcome outcome;
  double first_done = 0;

  scenario_start (first, world, (TuttiSimTask){ .done = note_time, .data = &first_done });
  tutti_world_after (world, 400 * US, start_second_call, second);
  assert_true (tutti_world_run (world, &outcome, NULL));
  assert_close (first_done, 1600 * US, 1e-9);
  assert_close (outcome.seconds, 2000 * US, 1e-9);
}

static void
contexts_keep_calls_apart (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = trio ("'copy': '1 GB/s'");

  for (uint32_t context = 0; context < 2; context++) {
    g_autoptr (Scenario) late =
        SCENARIO (cluster, SEND (0, 1, .bytes = MB), LOCAL (1, COPY, .bytes = MB),
                  RECV (1, 0, .bytes = MB, .follows = TRUE));
    g_autoptr (Scenario) early = SCENARIO (cluster, TRANSFER (0, 1, .bytes = 2 * MB));
    g_autoptr (TuttiWorld) world = tutti_world_new (cluster, NULL);
    g_autoptr (GError) error = NULL;
    TuttiOutcome outcome = { 0 };

    scenario_start (late, world, (TuttiSimTask){ 0 });
    scenario_start (early, world, (TuttiSimTask){ .context = context });
    tutti_world_run (world, &outcome, &error);
    if (context == 0)
      assert_error_says (error, "has the tag and context of another");
    else
      assert_close (outcome.seconds, 3005 * US, 1e-9);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (a_transfer_takes_latency_plus_bytes),
    cmocka_unit_test (only_small_sends_leave_before_their_receive),
    cmocka_unit_test (a_connection_passes_one_message_at_a_time),
    cmocka_unit_test (lanes_are_separate_connections),
    cmocka_unit_test (local_work_takes_its_bytes_at_its_rate),
    cmocka_unit_test (a_device_shares_each_rate),
    cmocka_unit_test (omitted_costs_are_free),
    cmocka_unit_test (launches_operations_and_fences_add_up),
    cmocka_unit_test (a_standstill_says_who_waits_for_whom),
    cmocka_unit_test (faulty_schedules_are_reported),
    cmocka_unit_test (a_run_can_be_given_up),
    cmocka_unit_test (overlapping_calls_contend),
    cmocka_unit_test (contexts_keep_calls_apart),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
