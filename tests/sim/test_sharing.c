/* Shared links, against arithmetic and against a plain max-min solver; and SimGrid as a guest in
 * the process. */
#include "tests/sim/scenario.h"

#include "base/core/arith.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SWITCH "'intra': {'kind': 'switch', 'bandwidth': '10 GB/s', 'latency': '1 us'}"

enum { N_TRANSFERS = 40 };

static const TuttiSolverKind solvers[] = { TUTTI_SOLVER_FASTEST, TUTTI_SOLVER_PUBLIC };

static void
units_give_the_textbook_times (G_GNUC_UNUSED void **state)
{
  const char *rates[] = { "100 Gb/s", "100 GB/s", "100 GiB/s" };
  const double seconds[] = { 0.08, 0.01, 1e9 / (100.0 * (1 << 30)) };

  for (size_t i = 0; i < G_N_ELEMENTS (rates); i++) {
    g_autoptr (TuttiCluster) cluster =
        cluster_of ("{'version': 1, 'nodes': 2, 'devices_per_node': 1,"
                    "'nic': {'per_node': 1, 'bandwidth': '%s', 'latency': '0 us'}}",
                    rates[i]);
    assert_takes (cluster, seconds[i], TRANSFER (0, 1, .bytes = 1000000000));
  }
}

static void
an_oversubscribed_leaf_slows_by_its_ratio (G_GNUC_UNUSED void **state)
{
  for (int ratio = 1; ratio <= 4; ratio++) {
    g_autoptr (TuttiCluster) cluster =
        cluster_of ("{'version': 1, 'nodes': 4, 'devices_per_node': 1,"
                    "'nic': {'per_node': 1, 'bandwidth': '1 GB/s', 'latency': '0 us'},"
                    "'fabric': {'kind': 'clos', 'nodes_per_leaf': 2, 'oversubscription': %d}}",
                    ratio);
    assert_takes (cluster, ratio * 1000 * US, TRANSFER (0, 2, .bytes = MB),
                  TRANSFER (1, 3, .bytes = MB));
    assert_takes (cluster, 1000 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (2, 3, .bytes = MB));
  }
}

static void
a_shared_nic_slows_by_its_users (G_GNUC_UNUSED void **state)
{
  for (int nics = 1; nics <= 4; nics *= 2) {
    g_autoptr (TuttiCluster) cluster =
        cluster_of ("{'version': 1, 'nodes': 2, 'devices_per_node': 4," SWITCH ","
                    "'nic': {'per_node': %d, 'bandwidth': '1 GB/s', 'latency': '0 us'}}",
                    nics);
    assert_takes (cluster, 4000 * US / nics, TRANSFER (0, 4, .bytes = MB),
                  TRANSFER (1, 5, .bytes = MB), TRANSFER (2, 6, .bytes = MB),
                  TRANSFER (3, 7, .bytes = MB));
  }
}

static void
a_shared_pcie_uplink_slows_what_crosses_it (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': 1, 'devices_per_node': 6, 'intra': {'kind': 'pcie',"
                  "'bandwidth': '1 GB/s', 'latency': '0 us', 'devices_per_switch': 3,"
                  "'uplink': '1 GB/s'}}");

  assert_takes (cluster, 3000 * US, TRANSFER (0, 3, .bytes = MB), TRANSFER (1, 4, .bytes = MB),
                TRANSFER (2, 5, .bytes = MB));
  assert_takes (cluster, 1000 * US, TRANSFER (0, 1, .bytes = MB), TRANSFER (1, 2, .bytes = MB),
                TRANSFER (2, 5, .bytes = MB), TRANSFER (5, 0, .bytes = MB));
}

static TuttiCluster *
two_pcie_boxes (int nics)
{
  return cluster_of ("{'version': 1, 'nodes': 2, 'devices_per_node': 4, 'intra': {'kind': 'pcie',"
                     "'bandwidth': '2 GB/s', 'latency': '0 us', 'devices_per_switch': 2,"
                     "'uplink': '1 GB/s'},"
                     "'nic': {'per_node': %d, 'bandwidth': '8 GB/s', 'latency': '0 us'}}",
                     nics);
}

static void
traffic_between_nodes_shares_the_pcie_links (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) on_switches = two_pcie_boxes (2), on_host = two_pcie_boxes (1);

  assert_takes (on_switches, 500 * US, TRANSFER (0, 4, .bytes = MB), TRANSFER (1, 5, .bytes = MB));
  assert_takes (on_switches, 1000 * US, TRANSFER (0, 4, .bytes = MB), TRANSFER (0, 1, .bytes = MB));
  assert_takes (on_switches, 1000 * US, TRANSFER (0, 4, .bytes = MB), TRANSFER (5, 4, .bytes = MB));
  assert_takes (on_host, 2000 * US, TRANSFER (0, 4, .bytes = MB), TRANSFER (1, 2, .bytes = MB));
  assert_takes (on_host, 1000 * US, TRANSFER (0, 4, .bytes = MB), TRANSFER (2, 6, .bytes = MB));
}

typedef struct {
  int from, to, n_streams;
  uint64_t bytes;
  double posted; /* both ends */
  TuttiRoute route;
  double left, rate, end, simulated_end;
  Scenario *scenario;
} Transfer;

/* Returns: what @link can still give to each stream of the active transfers that have no rate yet.
 */
static double
fair_share (const Transfer *transfers, const gboolean *active, TuttiLink link)
{
  double spare = link.bandwidth;
  int n_open = 0;

  for (int i = 0; i < N_TRANSFERS; i++) {
    for (int k = 0; active[i] && k < transfers[i].route.n_links; k++) {
      if (transfers[i].route.links[k].id == link.id) {
        spare -= transfers[i].rate;
        n_open += transfers[i].rate == 0 ? transfers[i].n_streams : 0;
      }
    }
  }
  return spare / n_open;
}

/* Progressive filling: the transfer with the least fair share gets it, over and over. */
static void
fill_rates (Transfer *transfers, const gboolean *active)
{
  for (int i = 0; i < N_TRANSFERS; i++)
    transfers[i].rate = 0;
  for (;;) {
    Transfer *poorest = NULL;
    double least = INFINITY;

    for (int i = 0; i < N_TRANSFERS; i++) {
      for (int k = 0; active[i] && transfers[i].rate == 0 && k < transfers[i].route.n_links; k++) {
        const double share = fair_share (transfers, active, transfers[i].route.links[k]);
        if (share < least) {
          least = share;
          poorest = &transfers[i];
        }
      }
    }
    if (poorest == NULL)
      return;
    poorest->rate = least * poorest->n_streams;
  }
}

static void
compute_ends (Transfer *transfers)
{
  double next = 0;

  while (isfinite (next)) {
    const double now = next;
    gboolean active[N_TRANSFERS];

    next = INFINITY;
    for (int i = 0; i < N_TRANSFERS; i++) {
      const double start = transfers[i].posted + transfers[i].route.latency;
      active[i] = start <= now && transfers[i].end == 0;
      next = start > now ? MIN (next, start) : next;
    }
    fill_rates (transfers, active);
    for (int i = 0; i < N_TRANSFERS; i++)
      if (active[i])
        next = MIN (next, now + transfers[i].left / transfers[i].rate);
    for (int i = 0; i < N_TRANSFERS; i++) {
      if (active[i] && now + transfers[i].left / transfers[i].rate == next)
        transfers[i].end = next;
      transfers[i].left -= transfers[i].rate * (next - now);
    }
  }
}

static TuttiCluster *
random_cluster (uint64_t seed)
{
  const int draw = (int) (tutti_mix (seed, 0) >> 40);

  return cluster_of ("{'version': 1, 'nodes': 6, 'devices_per_node': 4, 'intra': {'kind': 'pcie',"
                     "'bandwidth': '8 GB/s', 'latency': '1 us', 'devices_per_switch': 2,"
                     "'uplink': '%d GB/s'}, 'nic': {'per_node': %d, 'bandwidth': '5 GB/s',"
                     "'latency': '3 us'}, 'fabric': {'kind': 'clos', 'nodes_per_leaf': 2,"
                     "'oversubscription': %d}}",
                     3 + draw % 11, 1 << draw % 3, 1 + draw % 5);
}

/* No two transfers have the same ends, so none queues behind another. */
static void
draw_transfers (const TuttiCluster *cluster, uint64_t seed, Transfer *transfers)
{
  const int n = tutti_cluster_size (cluster);

  for (int i = 0; i < N_TRANSFERS; i++) {
    const uint64_t draw = tutti_mix (seed << 8, i);
    const int distance = 1 + (int) (draw >> 8 & 0xff) % ((n - 1) / 2) * 2 + i / n;
    Transfer *transfer = &transfers[i];

    *transfer = (Transfer){ .from = i % n,
                            .to = (i + distance) % n,
                            .n_streams = seed % 2 ? 1 << (draw >> 40) % 7 : 1,
                            .bytes = draw & 1 ? MB : 1 + (draw >> 16) % MB,
                            .posted = (double) (draw >> 56 & 7) * 60 * US };
    transfer->left = (double) transfer->bytes;
    tutti_route (cluster, transfer->from, transfer->to, TUTTI_LANE_NEAREST, &transfer->route);
  }
}

static void
note_end (TuttiWorld *world, void *transfer)
{
  ((Transfer *) transfer)->simulated_end = tutti_world_now (world);
}

static void
post (TuttiWorld *world, void *data)
{
  const Transfer *transfer = data;

  scenario_start (transfer->scenario, world, (TuttiSimTask){ .done = note_end, .data = data });
}

static TuttiOutcome
simulate (uint64_t seed, TuttiWorldOptions options, Transfer *transfers)
{
  g_autoptr (TuttiCluster) cluster = random_cluster (seed);
  g_autoptr (TuttiWorld) world = tutti_world_new (cluster, &options);
  g_autoptr (GError) error = NULL;
  TuttiOutcome outcome = { 0 };

  draw_transfers (cluster, seed, transfers);
  for (Transfer *t = transfers; t < transfers + N_TRANSFERS; t++) {
    /* A lane that names no path of this pair is the nearest route. */
    const TuttiLane lane = tutti_lane_with_streams (TUTTI_N_LANES, t->n_streams);
    t->scenario = SCENARIO (cluster, TRANSFER (t->from, t->to, .bytes = t->bytes, .lane = lane));
    tutti_world_after (world, t->posted, post, t);
  }
  tutti_world_run (world, &outcome, &error);
  assert_no_error (error);
  for (int i = 0; i < N_TRANSFERS; i++)
    scenario_free (transfers[i].scenario);
  return outcome;
}

static void
both_paths_agree_with_a_plain_solver (G_GNUC_UNUSED void **state)
{
  for (uint64_t seed = 0; seed < 40; seed++) {
    Transfer fastest[N_TRANSFERS], public[N_TRANSFERS];

    assert_true (simulate (seed, (TuttiWorldOptions){ 0 }, fastest).n_rates_solved > 0);
    simulate (seed, (TuttiWorldOptions){ .solver = TUTTI_SOLVER_PUBLIC }, public);
    compute_ends (fastest);
    for (int i = 0; i < N_TRANSFERS; i++) {
      assert_close (fastest[i].simulated_end, fastest[i].end, 1e-9);
      assert_close (public[i].simulated_end, fastest[i].simulated_end, 1e-12);
    }
  }
}

static void
slack_trades_a_little_accuracy_for_less_solving (G_GNUC_UNUSED void **state)
{
  uint64_t exact_rates = 0, slack_rates = 0;

  for (uint64_t seed = 0; seed < 40; seed++) {
    Transfer transfers[N_TRANSFERS];
    const TuttiOutcome exact = simulate (seed, (TuttiWorldOptions){ 0 }, transfers);
    const TuttiOutcome rough = simulate (seed, (TuttiWorldOptions){ .slack = 0.01 }, transfers);

    assert_close (rough.seconds, exact.seconds, 0.01);
    exact_rates += exact.n_rates_solved;
    slack_rates += rough.n_rates_solved;
  }
  assert_true (slack_rates < exact_rates);
}

static uint64_t
fingerprint (uint64_t seed, TuttiSolverKind solver)
{
  Transfer transfers[N_TRANSFERS];
  uint64_t hash = 0, bits;

  simulate (seed, (TuttiWorldOptions){ .solver = solver }, transfers);
  for (int i = 0; i < N_TRANSFERS; i++) {
    memcpy (&bits, &transfers[i].simulated_end, sizeof bits);
    hash = tutti_mix (hash, bits);
  }
  return hash;
}

static void
earlier_runs_leave_no_mark (G_GNUC_UNUSED void **state)
{
  for (size_t i = 0; i < G_N_ELEMENTS (solvers); i++) {
    const uint64_t first = fingerprint (100, solvers[i]);

    for (uint64_t other = 0; other < 10; other++) {
      const TuttiWorldOptions cut_short = { .solver = solvers[i],
                                            .give_up_after = (double) other * 50 * US };
      Transfer transfers[N_TRANSFERS];

      simulate (other, cut_short, transfers);
      assert_int_equal (fingerprint (100, solvers[i]), first);
    }
  }
}

static void
a_forked_child_gets_the_same_bits (G_GNUC_UNUSED void **state)
{
  for (size_t i = 0; i < G_N_ELEMENTS (solvers); i++) {
    const uint64_t expected = fingerprint (7, solvers[i]);
    const pid_t child = fork ();
    int status = -1;

    if (child == 0) {
      alarm (60);
      _exit (fingerprint (7, solvers[i]) != expected);
    }
    assert_int_equal (waitpid (child, &status, 0), child);
    assert_int_equal (status, 0);
  }
}

/* Must come first: SimGrid's engine starts only once. */
static void
signal_handlers_are_left_alone (G_GNUC_UNUSED void **state)
{
  struct sigaction before[NSIG] = { 0 };

  signal (SIGSEGV, SIG_DFL);
  signal (SIGBUS, SIG_DFL);
  for (int number = 1; number < SIGSYS; number++)
    sigaction (number, NULL, &before[number]);
  for (size_t i = 0; i < G_N_ELEMENTS (solvers); i++)
    fingerprint (0, solvers[i]);
  for (int number = 1; number < SIGSYS; number++) {
    struct sigaction after;
    sigaction (number, NULL, &after);
    assert_true (after.sa_handler == before[number].sa_handler);
  }
}

static void
flows_that_are_alone_need_no_solver (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': 1, 'devices_per_node': 3," SWITCH "}");
  g_autoptr (Scenario) scenario =
      SCENARIO (cluster, TRANSFER (0, 1, .bytes = MB), TRANSFER (1, 2, .bytes = MB),
                TRANSFER (2, 0, .bytes = MB));
  TuttiOutcome outcome;

  assert_true (scenario_run (scenario, NULL, &outcome, NULL));
  assert_int_equal (outcome.n_transfers, 3);
  assert_int_equal (outcome.n_rates_solved, 0);
}

/* Each device sends to the next two, which chains all ports into one group. */
static void
one_long_chain_of_flows_fits_the_stack (G_GNUC_UNUSED void **state)
{
  enum { N = 20000 };
  g_autoptr (TuttiCluster) cluster =
      cluster_of ("{'version': 1, 'nodes': %d, 'devices_per_node': 1,"
                  "'nic': {'per_node': 1, 'bandwidth': '1 GB/s', 'latency': '0 us'}}",
                  N);
  g_autoptr (GArray) steps = g_array_new (FALSE, FALSE, sizeof (Step));

  for (int i = 0; i < N; i++) {
    const Step more[] = { TRANSFER (i, (i + 1) % N, .bytes = MB),
                          TRANSFER (i, (i + 2) % N, .bytes = MB) };
    g_array_append_vals (steps, more, G_N_ELEMENTS (more));
  }
  assert_close (seconds_of (scenario_new (cluster, &g_array_index (steps, Step, 0), steps->len)),
                2000 * US, 1e-9);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (signal_handlers_are_left_alone),
    cmocka_unit_test (units_give_the_textbook_times),
    cmocka_unit_test (an_oversubscribed_leaf_slows_by_its_ratio),
    cmocka_unit_test (a_shared_nic_slows_by_its_users),
    cmocka_unit_test (traffic_between_nodes_shares_the_pcie_links),
    cmocka_unit_test (a_shared_pcie_uplink_slows_what_crosses_it),
    cmocka_unit_test (both_paths_agree_with_a_plain_solver),
    cmocka_unit_test (slack_trades_a_little_accuracy_for_less_solving),
    cmocka_unit_test (earlier_runs_leave_no_mark),
    cmocka_unit_test (a_forked_child_gets_the_same_bits),
    cmocka_unit_test (flows_that_are_alone_need_no_solver),
    cmocka_unit_test (one_long_chain_of_flows_fits_the_stack),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
