#include "tests/cluster-builder.h"
#include "topologies/groups/matcher.h"

/* Returns: the groups of @rank, such as "4 5 6 7 / 2 6 10", in a team of the first @n_ranks. */
static char *
groups_of (const char *settings, int n_ranks, TuttiMatcher matcher, int n_levels, int rank,
           GError **error)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (settings, NULL);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, (TuttiShape){ n_ranks, 1 }, 0);
  g_autoptr (TuttiLayout) layout = tutti_match (team, matcher, n_levels, TRUE, error);
  if (layout == NULL)
    return NULL;

  const TuttiPlace place = tutti_layout_place (layout, rank);
  const TuttiSlot slot = { { place.coordinate[0], place.coordinate[1], place.coordinate[2] } };
  GString *text = g_string_new (NULL);
  for (int level = 0; level < n_levels; level++)
    for (int member = 0; member < place.size[level]; member++)
      g_string_append_printf (
          text, "%s%d",
          member > 0  ? " "
          : level > 0 ? " / "
                      : "",
          tutti_layout_member (layout, level, place.group[level], member, slot));
  return g_string_free (text, FALSE);
}

static void
test_groups (void **state G_GNUC_UNUSED)
{
  const struct {
    const char *settings;
    int n_ranks;
    TuttiMatcher matcher;
    int n_levels, rank;
    const char *groups;
  } cases[] = {
    { "nodes=3 devices_per_node=4", 12, TUTTI_MATCHER_MULTILEVEL, 2, 6, "4 5 6 7 / 2 6 10" },
    { UBX " nodes=1 devices_per_node=16", 16, TUTTI_MATCHER_DEFAULT, 2, 6, "4 5 6 7 / 2 6 10 14" },
    { PCIE_MIX " nodes=1", 8, TUTTI_MATCHER_DEFAULT, 2, 6, "4 5 6 7 / 2 6" },
    { "devices_per_node=4 fabric.nodes_per_leaf=2", 16, TUTTI_MATCHER_SQUEEZE_2D, 2, 6,
      "0 1 2 3 4 5 6 7 / 6 14" },
    { "devices_per_node=4 fabric.nodes_per_leaf=1 fabric.nodes_per_pod=2", 16,
      TUTTI_MATCHER_SQUEEZE_2D, 2, 6, "0 1 2 3 4 5 6 7 / 6 14" },
    /* Nodes with 4 and 2 of the ranks are cut into pairs. */
    { "devices_per_node=4", 6, TUTTI_MATCHER_MULTILEVEL, 2, 2, "2 3 / 0 2 4" },
    { "devices_per_node=4 fabric.nodes_per_leaf=2", 16, TUTTI_MATCHER_MULTILEVEL, 3, 6,
      "4 5 6 7 / 2 6 / 6 14" },
    { UBX " nodes=2", 16, TUTTI_MATCHER_UBX, 3, 6, "4 5 6 7 / 2 6 / 6 14" },
    { PCIE " nodes=2", 16, TUTTI_MATCHER_MULTILEVEL, 3, 6, "4 5 6 7 / 2 6 / 6 14" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    g_autofree char *groups = groups_of (cases[i].settings, cases[i].n_ranks, cases[i].matcher,
                                         cases[i].n_levels, cases[i].rank, &error);
    assert_no_error (error);
    assert_string_equal (groups, cases[i].groups);
  }
}

static void
test_a_matcher_for_other_hardware_is_refused (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;

  assert_null (groups_of ("nodes=2", 16, TUTTI_MATCHER_UBX, 2, 0, &error));
  assert_error_says (error, "intra.kind is \"ubx\"");
}

static void
test_unequal_nodes_share_out_the_seats (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = cluster_with ("devices_per_node=3", NULL);
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, (TuttiShape){ 5, 1 }, 0);
  g_autoptr (TuttiLayout) layout = tutti_match (team, TUTTI_MATCHER_DEFAULT, 2, FALSE, NULL);
  const int holders[2][6] = { { 0, 0, 1, 1, 2, 2 }, { 3, 3, 3, 4, 4, 4 } };

  assert_false (layout->is_grid);
  assert_int_equal (layout->levels[0].slots, 6);
  for (int node = 0; node < 2; node++)
    for (int slot = 0; slot < 6; slot++)
      assert_int_equal (tutti_layout_holder (layout, (TuttiSlot){ { slot, node } }).rank,
                        holders[node][slot]);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_groups),
    cmocka_unit_test (test_a_matcher_for_other_hardware_is_refused),
    cmocka_unit_test (test_unequal_nodes_share_out_the_seats),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
