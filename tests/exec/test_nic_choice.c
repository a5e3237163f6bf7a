/* Which NICs ranks take and pair, on machines that no test here can have. */
#include "exec/os/machine.h"
#include "exec/transport/verbs/choice.h"
#include "tests/testing.h"

#include <ftw.h>
#include <stdio.h>

#define ANY TUTTI_ANY_NODE

static const int two_sockets[] = { 0, 0, 0, 0, 1, 1, 1, 1 };

/* @expected has a letter for each NIC: primary, standby, both, or a dot. */
static void
expect_share (const int *nic_nodes, const int *rank_nodes, int n_ranks, int rank,
              const char *expected)
{
  const int n_nics = (int) strlen (expected);
  uint8_t roles[16];
  char letters[17] = "";

  tutti_share_nics (nic_nodes, n_nics, rank_nodes, n_ranks, rank, roles);
  for (int i = 0; i < n_nics; i++)
    letters[i] = ".psb"[roles[i]];
  assert_string_equal (letters, expected);
}

static void
test_a_rank_takes_the_nics_of_its_socket (void **state G_GNUC_UNUSED)
{
  expect_share (two_sockets, two_sockets, 8, 0, "ps......");
  expect_share (two_sockets, two_sockets, 8, 7, "....s..p");
  expect_share (two_sockets, (int[]){ 1, 0 }, 2, 0, "s...pppp");
  expect_share (two_sockets, (int[]){ 0, 1, 0, 1 }, 4, 2, "s.pp....");
  expect_share ((int[]){ 0, 0 }, (int[]){ 1 }, 1, 0, "pb");
}

static void
test_unbound_ranks_divide_all_nics (void **state G_GNUC_UNUSED)
{
  const int unbound[] = { ANY, ANY, ANY, ANY, ANY };

  expect_share (two_sockets, unbound, 1, 0, "pppppppb");
  expect_share (two_sockets, unbound, 2, 1, "s...pppp");
  expect_share (unbound, unbound, 5, 2, "ps");
  expect_share (unbound, unbound, 5, 3, "sp");
  expect_share (unbound, unbound, 5, 4, "p");
  expect_share ((int[10]){ 0 }, unbound, 1, 0, "ppppppps..");
}

/* @expected is such as "00 11". */
static void
expect_pairs (TuttiNicSet first, TuttiNicSet second, gboolean standby, uint64_t failed,
              const char *expected)
{
  TuttiNicPair pairs[TUTTI_MAX_NICS];
  const int n_pairs = tutti_pair_nics ((TuttiNicSet[]){ first, second }, standby, failed, pairs);
  g_autoptr (GString) text = g_string_new (NULL);

  for (int i = 0; i < n_pairs; i++)
    g_string_append_printf (text, "%s%d%d", i > 0 ? " " : "", pairs[i].nics[0], pairs[i].nics[1]);
  assert_string_equal (text->str, expected);
}

static TuttiNicSet
with_ports_up (TuttiNicSet end, uint8_t up)
{
  end.up = up;
  return end;
}

static void
test_nics_pair_in_order_and_fall_back (void **state G_GNUC_UNUSED)
{
  const TuttiNicSet single = { 1, 1, { TUTTI_ROLE_PRIMARY } };
  const TuttiNicSet striped = { 2, 3, { TUTTI_ROLE_PRIMARY, TUTTI_ROLE_PRIMARY } };
  const TuttiNicSet backed = { 2, 3, { TUTTI_ROLE_PRIMARY, TUTTI_ROLE_STANDBY } };
  const uint64_t first = tutti_nic_pair_bit ((TuttiNicPair){ { 0, 0 } });

  expect_pairs (striped, striped, FALSE, 0, "00 11");
  expect_pairs (striped, single, FALSE, 0, "00 10");
  expect_pairs (striped, striped, FALSE, first, "11");
  expect_pairs (backed, backed, FALSE, 0, "00");
  expect_pairs (backed, backed, TRUE, 0, "11");
  expect_pairs (backed, backed, FALSE, first, "11");
  expect_pairs (backed, single, TRUE, 0, "10");
  expect_pairs (backed, with_ports_up (backed, 1), TRUE, 0, "00");
  expect_pairs (with_ports_up (backed, 2), with_ports_up (backed, 1), FALSE, 0, "10");
  expect_pairs (single, single, FALSE, first, "");
  expect_pairs (striped, with_ports_up (striped, 0), FALSE, 0, "");
}

static int
remove_entry (const char *path, const struct stat *status G_GNUC_UNUSED, int kind G_GNUC_UNUSED,
              struct FTW *place G_GNUC_UNUSED)
{
  return remove (path);
}

/* Two sockets of two cores, whose second threads are numbered after all the first. */
static void
test_a_rank_s_node_is_that_of_all_its_processors (void **state G_GNUC_UNUSED)
{
  static const struct {
    unsigned mask;
    int node;
  } cases[] = { { 0x33, 0 }, { 0xcc, 1 }, { 0x80, 1 }, { 0x0f, ANY }, { 0x15, ANY } };
  g_autofree char *folder = g_dir_make_tmp (NULL, NULL);

  for (int cpu = 0; cpu < 8; cpu++) {
    g_autofree char *path = g_strdup_printf ("%s/cpu%d/node%d", folder, cpu, cpu / 2 % 2);
    assert_int_equal (g_mkdir_with_parents (path, 0700), 0);
  }
  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    cpu_set_t cpus;
    CPU_ZERO (&cpus);
    for (int cpu = 0; cpu < 8; cpu++)
      if (cases[i].mask >> cpu & 1)
        CPU_SET (cpu, &cpus);
    assert_int_equal (tutti_machine_node_of (&cpus, folder), cases[i].node);
  }
  nftw (folder, remove_entry, 4, FTW_DEPTH);
}

static void
test_the_class_follows_the_maker (void **state G_GNUC_UNUSED)
{
  assert_int_equal (tutti_default_class (0x19e5, TRUE).traffic_class, 132);
  assert_int_equal (tutti_default_class (0x19e5, TRUE).service_level, 4);
  assert_int_equal (tutti_default_class (0x02c9, TRUE).traffic_class >> 2, 26);
  assert_int_equal (tutti_default_class (0x02c9, FALSE).service_level, 0);
  assert_int_equal (tutti_default_class (0x14e4, TRUE).traffic_class, 0);
}

static void
test_a_full_membership_is_preferred (void **state G_GNUC_UNUSED)
{
  static const uint16_t keys[] = { 0x7fff, 0x8000, 0x0005, 0x8012, 0x8005, 0 };

  assert_int_equal (tutti_choose_partition (keys, 6, 0), 3);
  assert_int_equal (tutti_choose_partition (keys, 3, 0), 0);
  assert_int_equal (tutti_choose_partition (keys, 6, 0x0005), 4);
  assert_int_equal (tutti_choose_partition (keys, 6, 0xffff), 0);
  assert_int_equal (tutti_choose_partition (keys, 6, 0x8001), -1);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_a_rank_takes_the_nics_of_its_socket),
    cmocka_unit_test (test_the_class_follows_the_maker),
    cmocka_unit_test (test_a_full_membership_is_preferred),
    cmocka_unit_test (test_unbound_ranks_divide_all_nics),
    cmocka_unit_test (test_nics_pair_in_order_and_fall_back),
    cmocka_unit_test (test_a_rank_s_node_is_that_of_all_its_processors),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
