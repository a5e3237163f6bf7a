/* Which NICs carry the bytes, and in which class, by the ports' counters and the packets. */
#include "exec/os/clock.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"
#include "tests/verbs/fabric.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <unistd.h>

#define COUNT (1 << 19)
#define BYTES (COUNT * sizeof (int32_t))

static void
run_on (const char *primary, const char *standby, const TuttiTransport *transport,
        RigMain rank_main, const void *data)
{
  fabric_name_nics (primary, standby);
  rig_run ((RigJob){ .nodes = 2, .per_node = 1, .transport = transport, .data = data }, rank_main);
}

static void
sum (RigRank *rank, int count)
{
  g_autofree int32_t *data = g_new (int32_t, count);

  for (int i = 0; i < count; i++)
    data[i] = i * (rank->rank + 1);
  rig_call (
      rank,
      (TuttiCall){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = count, .in_place = TRUE },
      data, data);
  for (int i = 0; i < count; i++)
    if (data[i] != 3 * i)
      g_error ("element %d is wrong", i);
}

/* In an AllReduce of two ranks, each sends as many bytes as it has. @percents are by device;
 * headers add 2 %, and packets that Soft-RoCE reorders are sent again. */
static void
expect_shares (RigRank *rank, const int percents[FABRIC_N_DEVICES])
{
  const FabricCounters before = fabric_counters ();

  rig_barrier (rank);
  sum (rank, COUNT);
  rig_barrier (rank);

  const FabricCounters since = fabric_sent_since (&before);
  g_autoptr (GString) line = g_string_new ("  % sent by rxe0 to rxe5:");
  for (int i = 0; rank->rank == 0 && i < FABRIC_N_DEVICES; i++) {
    const double percent = 100.0 * (double) since.sent[i] / BYTES;
    g_string_append_printf (line, " %.1f", percent);
    g_assert_cmpfloat (percent, >=, 0.9 * percents[i]);
    g_assert_cmpfloat (percent, <, 1.5 * percents[i] + 0.5);
  }
  if (rank->rank == 0)
    g_print ("%s\n", line->str);
  rig_barrier (rank);
}

static void
expect_given_shares (RigRank *rank)
{
  expect_shares (rank, rank->job->data);
}

static void
test_two_nics_carry_half_each (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_BOTH_NICS, NULL, &tutti_verbs_transport, expect_given_shares,
          (int[]){ 50, 50, 50, 50, 0, 0 });
}

static void
test_auto_takes_verbs_and_shares_out_the_nics (void **state G_GNUC_UNUSED)
{
  run_on (NULL, NULL, NULL, expect_given_shares, (int[]){ 33, 33, 33, 33, 33, 33 });
}

static void
test_auto_takes_tcp_if_one_host_lacks_rdma (void **state G_GNUC_UNUSED)
{
  run_on ("rxe0;none", NULL, NULL, expect_given_shares, (int[]){ 0, 0, 0, 0, 0, 0 });
}

static void
test_a_nic_has_many_names (void **state G_GNUC_UNUSED)
{
  run_on ("nic5; 10.77.0.2 ,rxe3:1:1", NULL, NULL, expect_given_shares,
          (int[]){ 0, 50, 0, 50, 0, 100 });
}

static const int on_first[] = { 100, 0, 100, 0, 0, 0 }, on_second[] = { 0, 100, 0, 100, 0, 0 };

static void
switch_and_return (RigRank *rank)
{
  const TuttiNicRequest away[] = { TUTTI_NIC_STANDBY, TUTTI_NIC_AS_IT_IS };
  const TuttiNicRequest back[] = { TUTTI_NIC_PRIMARY, TUTTI_NIC_PRIMARY };

  g_assert_true (tutti_comm_has_standby (rank->comm, 0));
  expect_shares (rank, on_first);
  g_assert_true (tutti_comm_switch_nics (rank->comm, away, NULL));
  expect_shares (rank, on_second);
  g_assert_true (tutti_comm_switch_nics (rank->comm, back, NULL));
  expect_shares (rank, on_first);
}

static void
test_the_switch_moves_the_bytes (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_FIRST_NICS, FABRIC_SECOND_NICS, &tutti_verbs_transport, switch_and_return, NULL);
}

/* Gives the port's event time to be seen. */
static void
idle (RigRank *rank)
{
  for (const double end = tutti_now () + 0.3; tutti_now () < end;)
    tutti_engine_await (rank->engine, 0.05);
}

/* Sends nothing. */
static void
idle_together (RigRank *rank)
{
  idle (rank);
  rig_meet (rank);
  idle (rank);
  rig_meet (rank);
}

static void
pause_together (RigRank *rank)
{
  idle (rank);
  rig_barrier (rank);
}

static void
lose_and_regain_a_stripe (RigRank *rank)
{
  sum (rank, COUNT / 16);
  if (rank->rank == 1)
    fabric_break (FABRIC_NIC, 2);
  pause_together (rank);
  expect_shares (rank, on_second);
  if (rank->rank == 1)
    fabric_mend (FABRIC_NIC, 2);
  pause_together (rank);
  expect_shares (rank, (int[]){ 50, 50, 50, 50, 0, 0 });
}

static void
test_a_port_that_returns_is_used_again (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_BOTH_NICS, NULL, &tutti_verbs_transport, lose_and_regain_a_stripe, NULL);
}

/* As when a switch restarts. The first port to return finds the peer's still down. */
static void
sit_out_an_outage (RigRank *rank)
{
  sum (rank, COUNT / 16);
  idle_together (rank);
  fabric_break (FABRIC_CABLE, 2 * rank->rank);
  for (int returning = 0; returning < 2; returning++) {
    idle_together (rank);
    if (rank->rank == returning)
      fabric_mend (FABRIC_CABLE, 2 * rank->rank);
  }
  idle_together (rank);
  expect_shares (rank, on_first);
}

static void
test_ports_may_return_one_after_the_other (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_FIRST_NICS, NULL, &tutti_verbs_transport, sit_out_an_outage, NULL);
}

static void
outlast_the_patience (RigRank *rank)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = COUNT, .in_place = TRUE
  };
  g_autofree int32_t *data = g_new0 (int32_t, COUNT);

  sum (rank, COUNT / 16);
  idle_together (rank);
  fabric_break (FABRIC_CABLE, 2 * rank->rank);
  idle_together (rank);
  if (rank->rank == 0)
    fabric_mend (FABRIC_CABLE, 0);
  idle_together (rank);

  g_autoptr (GError) error = rig_try (rank, call, data, data);
  rig_assert_says (error, "rxe2:1 of rank 1 is down");
}

static void
test_a_call_waits_only_so_long_for_a_port (void **state G_GNUC_UNUSED)
{
  g_setenv ("HCCL_RDMA_TIMEOUT", "14", TRUE);
  run_on (FABRIC_FIRST_NICS, NULL, &tutti_verbs_transport, outlast_the_patience, NULL);
  g_unsetenv ("HCCL_RDMA_TIMEOUT");
  fabric_mend (FABRIC_CABLE, 2);
}

static void
return_after_a_failover (RigRank *rank)
{
  const TuttiNicRequest back[] = { TUTTI_NIC_PRIMARY, TUTTI_NIC_PRIMARY };

  sum (rank, COUNT / 16);
  rig_barrier (rank);
  if (rank->rank == 1)
    fabric_break (FABRIC_SILENCE, 2);
  idle_together (rank);
  sum (rank, COUNT / 16);
  expect_shares (rank, on_second);
  if (rank->rank == 1)
    fabric_mend (FABRIC_SILENCE, 2);
  idle_together (rank);
  g_assert_true (tutti_comm_switch_nics (rank->comm, back, NULL));
  expect_shares (rank, on_first);
}

static void
test_the_switch_returns_to_a_mended_link (void **state G_GNUC_UNUSED)
{
  g_setenv ("HCCL_RDMA_TIMEOUT", "14", TRUE);
  run_on (FABRIC_FIRST_NICS, FABRIC_SECOND_NICS, &tutti_verbs_transport, return_after_a_failover,
          NULL);
  g_unsetenv ("HCCL_RDMA_TIMEOUT");
}

/* Returns: the type of service of the first full packet that @tap has caught from rxe0. */
static int
class_seen_by (int tap)
{
  struct iphdr header;

  for (;;) {
    const ssize_t length = recv (tap, &header, sizeof header, MSG_DONTWAIT | MSG_TRUNC);
    g_assert_cmpint (length, >, 0);
    if (length > 4096 && header.version == 4 && (ntohl (header.saddr) & 255) == 1)
      return header.tos;
  }
}

static void
expect_class (RigRank *rank, int traffic_class)
{
  const struct sockaddr_ll wire = { .sll_family = AF_PACKET,
                                    .sll_protocol = htons (ETH_P_ALL),
                                    .sll_ifindex = (int) if_nametoindex ("sw0") };
  const int tap = socket (AF_PACKET, SOCK_DGRAM, 0);

  g_assert_no_errno (bind (tap, (const struct sockaddr *) &wire, sizeof wire));
  rig_barrier (rank);
  sum (rank, 1 << 14);
  rig_barrier (rank);
  g_assert_cmpint (class_seen_by (tap), ==, traffic_class);
  close (tap);
}

static void
change_class (RigRank *rank)
{
  expect_class (rank, 106);
  g_assert_true (tutti_comm_set_class (rank->comm, 160, 5, NULL));
  expect_class (rank, 160);
}

static void
test_packets_bear_the_traffic_class (void **state G_GNUC_UNUSED)
{
  g_setenv ("HCCL_RDMA_TC", "106", TRUE);
  run_on (FABRIC_FIRST_NICS, NULL, &tutti_verbs_transport, change_class, NULL);
  g_unsetenv ("HCCL_RDMA_TC");
}

static void
expect_no_class (RigRank *rank)
{
  expect_class (rank, 0);
}

static void
test_huawei_s_class_is_not_for_other_cards (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_FIRST_NICS, NULL, &tutti_verbs_transport, expect_no_class, NULL);
}

static void
settle_and_expect_shares (RigRank *rank)
{
  sum (rank, COUNT / 16);
  expect_given_shares (rank);
}

/* With this timeout the NIC's own retries would take hours. */
static void
run_apart (const char *nics, const TuttiTransport *transport, RigMain rank_main, const void *data)
{
  g_setenv ("HCCL_RDMA_TIMEOUT", "30", TRUE);
  fabric_break (FABRIC_SILENCE, 2);
  run_on (nics, NULL, transport, rank_main, data);
  fabric_mend (FABRIC_SILENCE, 2);
  g_unsetenv ("HCCL_RDMA_TIMEOUT");
}

static void
test_a_port_on_another_fabric_is_left_out (void **state G_GNUC_UNUSED)
{
  run_apart (FABRIC_BOTH_NICS, NULL, settle_and_expect_shares, on_second);
}

static void
settle_on_tcp (RigRank *rank)
{
  int32_t data[64] = { 0 };
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = 64, .in_place = TRUE
  };

  /* The first run starts on verbs, and must leave no trace in the last. */
  rig_call (rank, call, data, data);
  settle_and_expect_shares (rank);

  TuttiPrepared *prepared = rig_start (rank, call, data, data);
  g_assert_true (tutti_task_wait (prepared->task, NULL));
  for (int i = 0; tutti_transports[i] != NULL; i++)
    g_assert_cmpint (tutti_task_transports (prepared->task) >> i & 1, ==,
                     tutti_transports[i] == &tutti_tcp_transport);
  rig_finish (rank, prepared);
}

static void
test_auto_takes_tcp_between_two_fabrics (void **state G_GNUC_UNUSED)
{
  run_apart (FABRIC_FIRST_NICS, NULL, settle_on_tcp, (int[]){ 0, 0, 0, 0, 0, 0 });
}

static void
find_no_way (RigRank *rank)
{
  const TuttiCall call = {
    .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = COUNT, .in_place = TRUE
  };
  g_autofree int32_t *data = g_new0 (int32_t, COUNT);
  g_autoptr (GError) error = rig_try (rank, call, data, data);

  rig_assert_says (error, "no other pair of NICs is left");
}

static void
test_verbs_fails_between_two_fabrics (void **state G_GNUC_UNUSED)
{
  run_apart (FABRIC_FIRST_NICS, &tutti_verbs_transport, find_no_way, NULL);
}

static void
fall_idle (RigRank *rank)
{
  sum (rank, COUNT / 16);
  pause_together (rank);
  for (const double end = tutti_now () + 0.5; tutti_now () < end;)
    tutti_engine_await (rank->engine, end - tutti_now ());
  rig_meet (rank);
  g_assert_false (tutti_socket_await (tutti_engine_descriptor (rank->engine), G_IO_IN, 0.3));
  rig_meet (rank);
}

static void
test_nothing_wakes_an_idle_rank (void **state G_GNUC_UNUSED)
{
  run_on (FABRIC_BOTH_NICS, NULL, &tutti_verbs_transport, fall_idle, NULL);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_two_nics_carry_half_each),
    cmocka_unit_test (test_auto_takes_verbs_and_shares_out_the_nics),
    cmocka_unit_test (test_auto_takes_tcp_if_one_host_lacks_rdma),
    cmocka_unit_test (test_a_nic_has_many_names),
    cmocka_unit_test (test_the_switch_moves_the_bytes),
    cmocka_unit_test (test_a_port_that_returns_is_used_again),
    cmocka_unit_test (test_ports_may_return_one_after_the_other),
    cmocka_unit_test (test_a_call_waits_only_so_long_for_a_port),
    cmocka_unit_test (test_the_switch_returns_to_a_mended_link),
    cmocka_unit_test (test_packets_bear_the_traffic_class),
    cmocka_unit_test (test_huawei_s_class_is_not_for_other_cards),
    cmocka_unit_test (test_a_port_on_another_fabric_is_left_out),
    cmocka_unit_test (test_auto_takes_tcp_between_two_fabrics),
    cmocka_unit_test (test_verbs_fails_between_two_fabrics),
    cmocka_unit_test (test_nothing_wakes_an_idle_rank),
  };

  fabric_require ();
  return cmocka_run_group_tests (tests, NULL, NULL);
}
