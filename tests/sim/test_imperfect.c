/* Shortcuts against full simulations, on clusters whose nodes differ. An argument gives the number
 * of cases, and then each is printed. */
#include "algos/select/auto.h"
#include "tests/sim/jobs.h"
#include "topologies/description/load.h"

#define PICK(random, type, ...)                                                                    \
  ((type[]){ __VA_ARGS__ })[g_rand_int_range (random, 0, G_N_ELEMENTS (((type[]){ __VA_ARGS__ })))]

#define MIB ((uint64_t) 1 << 20)

enum { SLOW_NICS, FAILED_NIC, SLOW_INSIDE, HASHED, SCATTERED, ALL_AT_ONCE, TORUS, GRAPH, N_KINDS };

static int n_cases = 36;
static gboolean prints;

static void
describe_faults (GRand *random, int kind, int nodes, gboolean has_mesh, GString *settings)
{
  const int node = g_rand_int_range (random, 0, nodes);
  const double factor = PICK (random, double, 0.1, 0.5, 0.9);

  if (kind == SLOW_NICS || kind == ALL_AT_ONCE || kind == TORUS)
    g_string_append_printf (
        settings, " faults=[{'node':%d,'nic':0,'factor':%g},{'node':%d,'nic':1,'factor':0.7}]",
        node, factor, nodes - 1);
  if (kind == FAILED_NIC)
    g_string_append_printf (settings, " faults=[{'node':%d,'nic':1,'failed':true}]", node);
  if (kind == SLOW_INSIDE)
    g_string_append_printf (settings,
                            " faults=[{'node':%d,%s,'factor':%g},{'device':1,'factor':0.5}]", node,
                            has_mesh ? "'mesh':[0,1]" : "'port':1", factor);
}

static void
describe_fabric (GRand *random, int kind, int nodes, GString *settings)
{
  g_string_append (settings, " fabric=null");
  if (kind == TORUS) {
    g_string_append_printf (settings, " fabric.kind=torus fabric.dims=[4,%d]", nodes / 4);
    return;
  }
  g_string_append_printf (
      settings,
      " fabric.nodes_per_leaf=4 fabric.hop_latency=0.3us fabric.oversubscription=%d "
      "fabric.rail_optimized=%s",
      PICK (random, int, 1, 2, 4), PICK (random, char *, "true", "false"));
  if (kind == HASHED || kind == ALL_AT_ONCE)
    g_string_append_printf (settings, " fabric.ecmp.uplinks=4 fabric.ecmp.seed=%d",
                            g_rand_int_range (random, 0, 100));
  if (kind == SCATTERED || kind == ALL_AT_ONCE)
    g_string_append_printf (settings, " fabric.scatter=%d", g_rand_int_range (random, 1, 100));
}

/* A ring of unlike links, with a chord from every fourth device. */
static TuttiCluster *
random_graph (GRand *random, int devices, GString *text)
{
  g_autoptr (GString) links = g_string_new (NULL);

  for (int i = 0; i < devices + devices / 4; i++) {
    const int from = i < devices ? i : 4 * (i - devices);
    const int to = (from + (i < devices ? 1 : g_rand_int_range (random, 2, devices - 1))) % devices;
    g_string_append_printf (
        links, "%s{'from':'d%d','to':'d%d','bandwidth':'%d GB/s','latency':'%d us'}",
        i > 0 ? "," : "", from, to, PICK (random, int, 10, 25, 50), PICK (random, int, 1, 3));
  }
  g_string_printf (text, "a graph of %d devices", devices);
  return cluster_of ("{'graph':{'devices':%d,'links':[%s]}}", devices, links->str);
}

static TuttiCluster *
random_cluster (GRand *random, int kind, GString *text)
{
  const int nodes = PICK (random, int, 8, 12, 16, 20, 32, 64);
  const int devices = nodes > 16 ? 2 : PICK (random, int, 2, 4, nodes > 8 ? 4 : 8);
  const char *name =
      PICK (random, char *, "dgx-h100", "dgx-h100", "dgx-a100", "mi300x", "ascend-910b");
  g_autoptr (GString) settings = g_string_new (NULL);
  g_autoptr (GError) error = NULL;

  if (kind == GRAPH)
    return random_graph (random, nodes, text);
  describe_fabric (random, kind, nodes, settings);
  describe_faults (random, kind, nodes, name[0] != 'd', settings);
  g_string_printf (text, "%d x %d of %s with%s", nodes, devices, name, settings->str);

  g_auto (GStrv) each = g_strsplit (g_strdelimit (settings->str, "'", '"') + 1, " ", -1);
  TuttiCluster *cluster =
      tutti_cluster_load (name, &(TuttiClusterOverrides){ nodes, devices, each }, &error);
  assert_no_error (error);
  return cluster;
}

static TuttiJob *
random_job (GRand *random, const TuttiCluster *cluster, TuttiOperator op)
{
  const int n_ranks = tutti_cluster_size (cluster);
  const gboolean is_exchange = op == TUTTI_ALLTOALL || op == TUTTI_ALLTOALLV;
  const gboolean is_own = cluster->graph != NULL || g_rand_int_range (random, 0, 3) == 0;
  const TuttiRequest request = { op, .root = tutti_operator_has_root (op) ? n_ranks / 3 : 0,
                                 .skew = op == TUTTI_ALLTOALLV || op == TUTTI_ALLGATHERV ? 0.5 : 0,
                                 .bytes = PICK (random, int, 1, 16, 64, 256) * MIB };
  TuttiChoice choice =
      choice_of (!is_own       ? "vendor"
                 : is_exchange ? "pairwise"
                               : PICK (random, char *, "ring", "pipeline{mesh,ring}", "pipeline"));
  g_autoptr (GError) error = NULL;

  if (cluster->graph != NULL && !is_exchange)
    choice = choice_of ("ring");
  if (is_own && !is_exchange && n_ranks <= 32)
    choice.loop_bytes = request.bytes / PICK (random, int, 1, 80);

  TuttiJob *job = tutti_job_new (cluster, &request, &choice,
                                 (TuttiLimits){ 200 * MIB, FALSE, TUTTI_FOR_TUTTI }, &error);
  assert_no_error (error);
  return job;
}

static double
time_job (const TuttiJob *job, TuttiSimOptions options, unsigned *approximations)
{
  g_autoptr (GError) error = NULL;
  TuttiPrediction prediction;

  options.skips_hash = TRUE;
  tutti_simulate (job, &options, &prediction, &error);
  assert_no_error (error);
  *approximations = prediction.approximations;
  return prediction.seconds;
}

/* A budget of one operation brings on every shortcut that a cluster of this size can get. */
static void
test_shortcuts_stay_within_three_percent (void **state G_GNUC_UNUSED)
{
  static const TuttiOperator operators[] = {
    TUTTI_ALLREDUCE, TUTTI_BROADCAST, TUTTI_ALLGATHER, TUTTI_REDUCE,    TUTTI_REDUCESCATTER,
    TUTTI_ALLTOALLV, TUTTI_ALLREDUCE, TUTTI_ALLTOALL,  TUTTI_ALLGATHERV
  };
  unsigned used = 0, taken, none;
  int n_wrong = 0;

  for (int i = 0; i < n_cases; i++) {
    g_autoptr (GRand) random = g_rand_new_with_seed (i);
    g_autoptr (GString) text = g_string_new (NULL);
    g_autoptr (TuttiCluster) cluster = random_cluster (random, i % N_KINDS, text);
    g_autoptr (TuttiJob) job =
        random_job (random, cluster, operators[i % G_N_ELEMENTS (operators)]);
    const double quick =
        time_job (job, (TuttiSimOptions){ .fold_budget = 1, .may_add_slack = TRUE }, &taken);
    if (taken == 0)
      continue;

    const double full =
        time_job (job, (TuttiSimOptions){ .fold = TUTTI_FOLD_OFF, .may_add_slack = TRUE }, &none);
    const gboolean is_wrong = fabs (quick / full - 1) > 0.03;
    g_autofree char *names = tutti_approximations_describe (taken);
    if (prints || is_wrong)
      print_message ("%+6.2f %% in case %d, %s of %" G_GUINT64_FORMAT " MiB by %s (%s) on %s\n",
                     100 * (quick / full - 1), i, tutti_operator_names[job->request.op],
                     (job->request.bytes + MIB / 2) / MIB, job->recipes[0]->name, names, text->str);
    n_wrong += is_wrong;
    used |= taken;
  }
  assert_int_equal (n_wrong, 0);
  assert_int_equal (used, TUTTI_MEAN_SLICES | TUTTI_REPEATED_LOOPS | TUTTI_MERGED_STEPS |
                              TUTTI_STREAMED_LOOPS | TUTTI_LATE_RATES);
}

static TuttiCluster *
flat_cluster (int nodes, const char *faults)
{
  return cluster_of ("{'nodes': %d, 'devices_per_node': 1, 'faults': [%s],"
                     "'nic': {'bandwidth': '1 GB/s', 'latency': '0 us'}}",
                     nodes, faults);
}

/* All blocks but one pass the slow NIC. In full, this ring is too large to simulate. */
static void
test_one_slow_nic_sets_the_time_of_a_long_ring (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = flat_cluster (4000, "{'node': 77, 'nic': 0, 'factor': 0.25}");
  const TuttiRequest request = { TUTTI_ALLGATHER, .bytes = 4000 * (uint64_t) MB };

  assert_close (predict (job_of (cluster, request, choice_of ("ring")), NULL).seconds,
                3999.0 * MB / 0.25e9, 0.01);
}

static void
note_share (void *latest, double share)
{
  assert_true (share > *(double *) latest && share <= 1);
  *(double *) latest = share;
}

static void
test_a_long_run_reports_its_progress (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = flat_cluster (200, "");
  const TuttiRequest request = { TUTTI_ALLREDUCE, .bytes = MIB };
  double latest = 0;

  predict (job_of (cluster, request, choice_of ("ring")),
           &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF, .progress = { note_share, &latest } });
  assert_true (latest > 0.5);
}

static void
test_auto_weighs_trees_for_thousands_of_ranks (void **state G_GNUC_UNUSED)
{
  g_autoptr (TuttiCluster) cluster = flat_cluster (2048, "");
  g_autoptr (TuttiJob) job =
      job_of (cluster, (TuttiRequest){ TUTTI_ALLREDUCE, .bytes = MIB }, choice_of ("nhr"));
  const TuttiCall call = tutti_calls_get (job->calls, 0);
  const TuttiChoice open = tutti_choice_open ();
  g_autoptr (GArray) candidates =
      tutti_candidates (job->teams[0], &call, &open, job->recipes[0]->limits, NULL);
  gboolean has_tree = FALSE;

  for (guint i = 0; i < candidates->len; i++)
    has_tree |=
        g_str_equal (g_array_index (candidates, TuttiCandidate, i).choice.algo, "double-tree");
  assert_true (has_tree);
}

int
main (int argc, char **argv)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_shortcuts_stay_within_three_percent),
    cmocka_unit_test (test_one_slow_nic_sets_the_time_of_a_long_ring),
    cmocka_unit_test (test_a_long_run_reports_its_progress),
    cmocka_unit_test (test_auto_weighs_trees_for_thousands_of_ranks),
  };

  prints = argc > 1;
  n_cases = prints ? (int) g_ascii_strtoll (argv[1], NULL, 10) : n_cases;
  return cmocka_run_group_tests (tests, NULL, NULL);
}
