#include "tests/sim/scenario.h"

#define SWITCH                                                                                     \
  "{'nodes': 1, 'devices_per_node': 3, 'intra': {'kind': 'switch', 'bandwidth': '1 GB/s', "        \
  "'latency': '2 us'}, 'device': {%s}}"

/* Runs and frees @scenario. */
static TuttiExplanation
explain (Scenario *scenario)
{
  g_autoptr (TuttiExplainer) explainer = tutti_explainer_new (scenario->cluster);
  TuttiOutcome outcome;

  assert_true (
      scenario_run (scenario, &(TuttiWorldOptions){ .explainer = explainer }, &outcome, NULL));
  scenario_free (scenario);
  return tutti_explainer_finish (explainer);
}

/* @expected lists the causes that take any time, with their microseconds. */
static void
assert_causes (Scenario *scenario, const char *expected)
{
  g_auto (TuttiExplanation) explanation = explain (scenario);
  g_autoptr (GString) text = g_string_new (NULL);

  for (int cause = 0; cause < TUTTI_N_CAUSES; cause++)
    if (explanation.seconds[cause] != 0)
      g_string_append_printf (text, "%s %g; ", tutti_cause_names[cause],
                              explanation.seconds[cause] / US);
  assert_string_equal (text->str, expected);
}

static void
a_transfer_is_taken_apart (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = cluster_of (SWITCH, "'copy': '10 GB/s'");

  assert_causes (SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB)), "latency 2; wire 1000; ");
  assert_causes (SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB), TRANSFER (2, 1, .bytes = 500000)),
                 "latency 2; wire 1000; sharing 500; ");
  assert_causes (SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB), TRANSFER (0, 1, .bytes = 500000)),
                 "latency 2; wire 500; queued 1000; ");
  assert_causes (SCENARIO (cluster, SEND (0, 1, .bytes = MB), LOCAL (1, COPY, .bytes = MB),
                           RECV (1, 0, .bytes = MB, .follows = TRUE)),
                 "latency 2; wire 1000; receiver 100; ");
  /* A small message is there long before it is wanted. */
  assert_causes (SCENARIO (cluster, SEND (0, 1, .bytes = 1000), LOCAL (1, COPY, .bytes = MB),
                           RECV (1, 0, .bytes = 1000, .follows = TRUE)),
                 "copy 100; ");
}

static void
device_costs_are_told_apart (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of (SWITCH, "'launch': '5 us', 'operation': '3 us', 'fence': '7 us', 'reduce': '4 "
                          "GB/s', 'copy': '10 GB/s'");

  /* The send is issued second, and the first copy ends while it is. */
  assert_causes (SCENARIO (cluster, LOCAL (0, COPY, .bytes = 10000), SEND (0, 1, .bytes = MB),
                           LOCAL (1, RECV_REDUCE, .peer = 0, .bytes = MB),
                           LOCAL (1, FENCE, .bytes = 0), LOCAL (1, COPY, .bytes = MB)),
                 "launch 5; issuing 9; latency 2; wire 1000; reduce 250; copy 100; fence 7; ");
}

static void
like_steps_are_merged (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = cluster_of (SWITCH, "'copy': '10 GB/s'");
  g_auto (TuttiExplanation) explanation = explain (SCENARIO (
      cluster, TRANSFER (0, 1, .bytes = MB, .label = "pass"),
      LOCAL (1, COPY, .bytes = MB, .label = "keep", .follows = TRUE),
      TRANSFER (1, 2, .bytes = MB, .label = "pass", .follows = TRUE),
      LOCAL (2, COPY, .bytes = MB, .label = "keep", .follows = TRUE),
      LOCAL (2, COPY, .bytes = MB, .label = "keep", .follows = TRUE),
      SEND (2, 0, .bytes = MB, .label = "return", .follows = TRUE), RECV (0, 2, .bytes = MB)));
  g_autoptr (GString) text = g_string_new (NULL);

  for (guint i = 0; i < explanation.path->len; i++) {
    const TuttiPathStep *step = &g_array_index (explanation.path, TuttiPathStep, i);
    g_string_append_printf (text, "%s x%d, %d ops, %d to %d, at %g; ", step->label,
                            (int) step->n_repeats, (int) step->n_ops, step->first_device,
                            step->last_device, step->start / US);
  }
  assert_string_equal (text->str, "pass x2, 2 ops, 0 to 2, at 0; keep x2, 3 ops, 1 to 2, at 1002; "
                                  "return x1, 1 ops, 2 to 0, at 2304; ");
}

static void
links_are_ranked_by_their_load (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster = cluster_of (SWITCH, "");
  g_auto (TuttiExplanation) explanation =
      explain (SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB), TRANSFER (2, 1, .bytes = 500000)));
  const TuttiLinkUse *busiest = &g_array_index (explanation.links, TuttiLinkUse, 0);
  g_autofree char *name = tutti_link_describe (cluster, busiest->link.id);
  const TuttiClassUse ports = explanation.classes[TUTTI_LINK_PORT];

  assert_string_equal (name, "port 1 of node 0, in");
  assert_close (busiest->bytes, 1.5 * MB, 0);
  assert_close (busiest->busy, 1500.0 / 1502, 1e-12);
  assert_int_equal (ports.n_links, 3);
  assert_close (ports.bytes, 3.0 * MB, 0);
  assert_close (ports.mean_busy, 1000.0 / 1502, 1e-12);
  assert_close (ports.most_busy, 1500.0 / 1502, 1e-12);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (a_transfer_is_taken_apart),
    cmocka_unit_test (device_costs_are_told_apart),
    cmocka_unit_test (like_steps_are_merged),
    cmocka_unit_test (links_are_ranked_by_their_load),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
