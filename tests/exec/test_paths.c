/* The standby NIC under TCP, the RDMA settings, and the registry of long-lived memory. */
#include "algos/schedule/builder.h"
#include "base/core/error.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#include <linux/tcp.h>

#define COUNT (1 << 18)
#define BYTES (COUNT * sizeof (int32_t))
#define STANDBY_NICS "127.0.0.2;127.0.0.3"

/* By the kernel's counters: what the open sockets of this process on 127.0.0.@host have received.
 */
static uint64_t
received_at (int host)
{
  uint64_t bytes = 0;

  for (int fd = 0; fd < 1024; fd++) {
    const TuttiAddress own = tutti_socket_address (fd);
    struct tcp_info info;
    socklen_t length = sizeof info;

    if (own.any.sa_family == AF_INET && (int) (ntohl (own.v4.sin_addr.s_addr) & 255) == host &&
        getsockopt (fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0)
      bytes += info.tcpi_bytes_received;
  }
  return bytes;
}

static void
switch_to (RigRank *rank, TuttiNicRequest first, TuttiNicRequest second)
{
  GError *error = NULL;

  tutti_comm_switch_nics (rank->comm, (TuttiNicRequest[]){ first, second }, &error);
  g_assert_no_error (error);
  rig_barrier (rank);
}

static int32_t *
numbers (int rank)
{
  int32_t *input = g_new (int32_t, COUNT);

  for (int i = 0; i < COUNT; i++)
    input[i] = i * (rank + 1);
  return input;
}

static const TuttiCall allreduce = { .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = COUNT };

static void
check_sums (const int32_t *output)
{
  for (int i = 0; i < COUNT; i++)
    g_assert_cmpint (output[i], ==, 3 * i);
}

/* In an AllReduce of two ranks, each receives as many bytes as it has. */
static void
expect_traffic (RigRank *rank, int on_primary, int on_first_standby, int on_second_standby)
{
  const int shares[] = { on_primary, on_first_standby, on_second_standby };
  g_autofree int32_t *input = numbers (rank->rank);
  g_autofree int32_t *output = g_new0 (int32_t, COUNT);
  uint64_t before[3];

  rig_meet (rank);
  for (int i = 0; i < 3; i++)
    before[i] = received_at (i + 1);
  rig_meet (rank);
  rig_call (rank, allreduce, input, output);
  check_sums (output);
  rig_meet (rank);
  for (int i = 0; i < 3; i++)
    g_assert_cmpuint ((received_at (i + 1) - before[i]) / (BYTES / 8), ==, 8 * (guint64) shares[i]);
  rig_meet (rank);
}

static void
run_with_standby (const char *nics, RigMain rank_main)
{
  g_setenv ("TUTTI_STANDBY_NICS", nics, TRUE);
  rig_run ((RigJob){ .nodes = 2, .per_node = 1, .transport = &tutti_tcp_transport }, rank_main);
  g_unsetenv ("TUTTI_STANDBY_NICS");
}

static void
move_and_return (RigRank *rank)
{
  g_assert_true (tutti_comm_has_standby (rank->comm, 0));
  for (int round = 0; round < 2; round++) {
    expect_traffic (rank, 2, 0, 0);
    switch_to (rank, TUTTI_NIC_AS_IT_IS, TUTTI_NIC_STANDBY);
    expect_traffic (rank, 0, 1, 1);
    switch_to (rank, TUTTI_NIC_PRIMARY, TUTTI_NIC_PRIMARY);
  }
}

static void
test_bytes_move_to_the_standby_and_back (void **state G_GNUC_UNUSED)
{
  run_with_standby (STANDBY_NICS, move_and_return);
}

static void
move_before_first_use (RigRank *rank)
{
  g_assert_false (tutti_comm_has_standby (rank->comm, 0));
  switch_to (rank, TUTTI_NIC_STANDBY, TUTTI_NIC_STANDBY);
  expect_traffic (rank, 1, 0, 1);
}

static void
test_a_link_opens_on_the_one_standby_there_is (void **state G_GNUC_UNUSED)
{
  run_with_standby (";127.0.0.3", move_before_first_use);
}

static void
move_in_mid_call (RigRank *rank)
{
  g_autofree int32_t *input = numbers (rank->rank);

  for (int round = 0; round < 40; round++) {
    g_autofree int32_t *output = g_new0 (int32_t, COUNT);
    TuttiPrepared *prepared = rig_start (rank, allreduce, input, output);
    const TuttiNicRequest request = round % 2 == 0 ? TUTTI_NIC_STANDBY : TUTTI_NIC_PRIMARY;

    for (int i = 0; i < round / 2; i++)
      tutti_engine_progress (rank->engine);
    g_assert_true (
        tutti_comm_switch_nics (rank->comm, (TuttiNicRequest[]){ request, request }, NULL));
    rig_finish (rank, prepared);
    rig_barrier (rank);
    check_sums (output);
  }
}

static void
test_a_move_loses_nothing_in_flight (void **state G_GNUC_UNUSED)
{
  run_with_standby (STANDBY_NICS, move_in_mid_call);
}

static void
make_bad_requests (RigRank *rank)
{
  const TuttiNicRequest contrary[] = { TUTTI_NIC_PRIMARY, TUTTI_NIC_STANDBY };
  g_autoptr (GError) error = NULL;

  g_assert_false (tutti_comm_switch_nics (rank->comm, contrary, &error));
  rig_assert_says (error, "rank 1 is sent to its standby NIC and rank 0 to its primary");
  g_clear_error (&error);
  g_assert_false (tutti_comm_set_class (rank->comm, 256, TUTTI_UNCHANGED, &error));
  rig_assert_says (error, "traffic class must be a whole number from 0 to 255");
  g_assert_true (tutti_comm_set_class (rank->comm, TUTTI_UNCHANGED, 0, NULL));
  expect_traffic (rank, 2, 0, 0);
}

static void
test_bad_requests_change_nothing (void **state G_GNUC_UNUSED)
{
  run_with_standby (STANDBY_NICS, make_bad_requests);
}

static void
test_settings_come_from_the_environment (void **state G_GNUC_UNUSED)
{
  static const char *const bad[][2] = { { "HCCL_RDMA_TC", "256" },
                                        { "HCCL_RDMA_SL", "16" },
                                        { "HCCL_RDMA_TIMEOUT", "soon" },
                                        { "HCCL_RDMA_RETRY_CNT", "0" } };
  TuttiPath path;

  for (size_t i = 0; i < G_N_ELEMENTS (bad); i++) {
    g_autoptr (GError) error = NULL;
    g_setenv (bad[i][0], bad[i][1], TRUE);
    assert_false (tutti_path_read (&path, &error));
    assert_error_says (error, bad[i][0]);
    g_unsetenv (bad[i][0]);
  }
  g_setenv ("HCCL_RDMA_TIMEOUT", " 14 ", TRUE);
  assert_true (tutti_path_read (&path, NULL));
  assert_memory_equal (
      &path, (&(TuttiPath){ FALSE, TUTTI_CARD_DEFAULT, TUTTI_CARD_DEFAULT, 14, 7 }), sizeof path);
  assert_true (tutti_path_set_class (&path, 106, 15, NULL));
  assert_int_equal (path.traffic_class, 106);
  g_unsetenv ("HCCL_RDMA_TIMEOUT");
}

static int n_made, n_undone;

static void *
count_making (TuttiRegistrar *registrar G_GNUC_UNUSED, void *start, size_t bytes G_GNUC_UNUSED)
{
  n_made++;
  return start;
}

static void
count_undoing (void *registration G_GNUC_UNUSED)
{
  n_undone++;
}

static void
test_a_region_is_registered_once (void **state G_GNUC_UNUSED)
{
  TuttiRegistrar registrar = { count_making, count_undoing };
  static char memory[1000];

  tutti_region_add (memory + 100, 800);
  tutti_region_add (memory + 100, 800);
  tutti_region_add (memory + 200, 100);
  assert_null (tutti_region_registration (&registrar, memory + 99, 10));
  assert_null (tutti_region_registration (&registrar, memory + 800, 101));
  assert_ptr_equal (tutti_region_registration (&registrar, memory + 100, 800), memory + 100);
  assert_ptr_equal (tutti_region_registration (&registrar, memory + 250, 100), memory + 100);
  assert_int_equal (n_made, 1);

  tutti_region_remove (memory + 100, 800);
  assert_int_equal (n_undone, 0);
  tutti_region_remove (memory + 100, 800);
  assert_int_equal (n_undone, 1);
  assert_null (tutti_region_registration (&registrar, memory + 250, 100));

  assert_ptr_equal (tutti_region_registration (&registrar, memory + 250, 50), memory + 200);
  tutti_regions_forget (&registrar);
  assert_int_equal (n_undone, 2);
  tutti_region_remove (memory + 200, 100);
  assert_int_equal (n_undone, 2);
}

static int
count_sockets (void)
{
  int n_sockets = 0;

  for (int fd = 0; fd < 1024; fd++)
    n_sockets += tutti_socket_address (fd).any.sa_family == AF_INET;
  return n_sockets;
}

static void
swap_over_the_bridge (TuttiBuilder *builder, uint64_t loop G_GNUC_UNUSED, void *state G_GNUC_UNUSED)
{
  const TuttiPeer peer = { !tutti_builder_call (builder)->rank, TUTTI_LANE_BRIDGE, 0 };

  tutti_builder_send (builder, peer, tutti_builder_range (builder, TUTTI_INPUT, 0, 1));
  tutti_builder_recv (builder, peer, tutti_builder_range (builder, TUTTI_OUTPUT, 0, 1));
}

static void
use_a_second_lane (RigRank *rank)
{
  g_autoptr (TuttiTask) task = rig_task (rank, TUTTI_ALLREDUCE, 1, swap_over_the_bridge);
  int32_t sent = 5 + rank->rank, received = 0;

  rig_barrier (rank);
  rig_meet (rank);

  const int before = count_sockets ();
  rig_meet (rank);
  g_assert_true (tutti_task_start (task, &(TuttiBuffers){ &sent, &received, rank->scratch }, NULL));
  g_assert_true (tutti_task_wait (task, NULL));
  rig_meet (rank);
  g_assert_cmpint (received, ==, 6 - rank->rank);
  g_assert_cmpint (count_sockets (), ==, before + 2);
  rig_meet (rank);
}

static void
test_each_lane_has_its_own_connection (G_GNUC_UNUSED void **state)
{
  rig_run ((RigJob){ .nodes = 2, .per_node = 1 }, use_a_second_lane);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_bytes_move_to_the_standby_and_back),
    cmocka_unit_test (test_a_link_opens_on_the_one_standby_there_is),
    cmocka_unit_test (test_a_move_loses_nothing_in_flight),
    cmocka_unit_test (test_each_lane_has_its_own_connection),
    cmocka_unit_test (test_bad_requests_change_nothing),
    cmocka_unit_test (test_settings_come_from_the_environment),
    cmocka_unit_test (test_a_region_is_registered_once),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
