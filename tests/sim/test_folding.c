/* Folded simulations against full ones. */
#include "tests/cluster-builder.h"
#include "tests/sim/jobs.h"

#define PICK(random, type, ...)                                                                    \
  ((type[]){ __VA_ARGS__ })[g_rand_int_range (random, 0, G_N_ELEMENTS (((type[]){ __VA_ARGS__ })))]

typedef struct {
  char settings[512];
  TuttiRequest request;
  TuttiChoice choice;
} Case;

static Case
random_case (GRand *random, gboolean evenly)
{
  const int nodes = PICK (random, int, 2, 3, 4, 6, 8, 12, 16, 21, 32, 64);
  const int devices = nodes > 16 ? PICK (random, int, 1, 2) : PICK (random, int, 1, 2, 3, 4);
  const int leaf = PICK (random, int, 2, 4, 5), n_ranks = nodes * devices;
  Case c = { .request = { .op = PICK (random, int, TUTTI_ALLREDUCE, TUTTI_ALLREDUCE,
                                      TUTTI_ALLGATHER, TUTTI_REDUCESCATTER, TUTTI_ALLTOALL) } };
  g_autofree char *fabric =
      g_strdup_printf (" fabric.nodes_per_leaf=%d fabric.oversubscription=%d "
                       "fabric.hop_latency=0.3us fabric.rail_optimized=%s",
                       leaf, PICK (random, int, 1, 3), PICK (random, char *, "true", "false"));

  g_snprintf (
      c.settings, sizeof c.settings,
      "nodes=%d devices_per_node=%d nic.per_node=%d intra.kind=%s intra.latency=1us "
      "nic.latency=2us%s%s",
      nodes, devices, PICK (random, int, 1, devices), PICK (random, char *, "mesh", "switch"),
      nodes > leaf && g_rand_boolean (random) ? fabric : "",
      PICK (random, char *, "",
            " device.reduce=300GB/s device.copy=600GB/s device.fence=1us device.launch=5us"));
  c.choice =
      choice_of (c.request.op == TUTTI_ALLTOALL
                     ? PICK (random, char *, "pairwise", "bruck", "hierarchical")
                     : PICK (random, char *, "ring", "nhr", "bruck", "rhd", "parallel", "sequence",
                             "pipeline", "pipeline{mesh,ring}", "pipeline{mesh,nhr,nhr}"));
  c.choice.split = PICK (random, double, 0.5, 0.75, 1);
  c.request.in_place = g_rand_boolean (random);
  c.request.bytes = (uint64_t) n_ranks * 4 * PICK (random, int, 4, 4096, 262144);
  if (!evenly) {
    c.request.bytes = c.request.bytes * 9 + g_rand_int_range (random, 4, 4 * n_ranks + 4);
    c.choice.loop_bytes =
        nodes <= 8 ? c.request.bytes / PICK (random, int, 1, 9, 100) + 16 * (uint64_t) n_ranks : 0;
  }
  if (nodes % 2 == 0 && g_rand_int_range (random, 0, 4) == 0)
    c.request.shape =
        PICK (random, TuttiShape, { nodes, devices }, { n_ranks / 2, 1 }, { n_ranks / 2, 2 });
  return c;
}

/* Returns: the folded prediction. */
static TuttiPrediction
compare (const Case *c, double budget, double tolerance)
{
  g_autoptr (TuttiCluster) cluster = cluster_with (c->settings, NULL);
  g_autoptr (GError) error = NULL;
  TuttiJob *job = tutti_job_new (cluster, &c->request, &c->choice,
                                 (TuttiLimits){ AMPLE_BUFFER, FALSE, TUTTI_FOR_TUTTI }, &error);

  if (job == NULL) {
    assert_error_says (error, "must form a grid");
    return (TuttiPrediction){ .n_simulated = G_MAXINT };
  }

  const TuttiPrediction full = predict (job, &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF });
  const TuttiPrediction folded = predict (job_of (cluster, c->request, c->choice),
                                          &(TuttiSimOptions){ .fold_budget = budget });
  if (fabs (folded.seconds / full.seconds - 1) > (folded.approximations == 0 ? 0.001 : tolerance))
    fail_msg ("%s %s of %" G_GUINT64_FORMAT " bytes (split %g, loop %" G_GUINT64_FORMAT
              ", group %d:%d) on %s: %.3f us folded (%#x), %.3f us in full",
              c->choice.algo, tutti_operator_names[c->request.op], c->request.bytes,
              c->choice.split, c->choice.loop_bytes, c->request.shape.size, c->request.shape.stride,
              c->settings, folded.seconds * 1e6, folded.approximations, full.seconds * 1e6);
  assert_true (folded.hash == full.hash || tutti_cluster_size (cluster) > 256);
  return folded;
}

static void
test_even_schedules_fold_exactly (void **state G_GNUC_UNUSED)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  int n_folded = 0;

  for (int i = 0; i < 300; i++) {
    const Case c = random_case (random, TRUE);
    const TuttiPrediction folded = compare (&c, 0, 0);
    assert_int_equal (folded.approximations, 0);
    n_folded += folded.n_simulated <= 4;
  }
  assert_true (n_folded > 150);
}

/* A budget of one operation brings on every approximation that applies. */
static void
test_approximations_stay_close (void **state G_GNUC_UNUSED)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (2);
  unsigned used = 0;

  for (int i = 0; i < 200; i++) {
    const Case c = random_case (random, FALSE);
    used |= compare (&c, 1, 0.03).approximations;
  }
  assert_int_equal (used, TUTTI_MEAN_SLICES | TUTTI_REPEATED_LOOPS | TUTTI_MERGED_STEPS |
                              TUTTI_LATE_RATES);
}

static void
test_thin_trees_stay_close (void **state G_GNUC_UNUSED)
{
  const int sizes[] = { 65, 128 };
  const TuttiOperator operators[] = { TUTTI_ALLREDUCE, TUTTI_REDUCE, TUTTI_BROADCAST };

  for (int i = 0; i < 12; i++) {
    Case c = { .request = { operators[i % 3], .root = 5, .bytes = i % 2 == 0 ? 4096 : 64 << 20 },
               .choice = choice_of ("pipeline{mesh,double-tree}") };
    g_snprintf (c.settings, sizeof c.settings,
                "nodes=%d devices_per_node=2 nic.per_node=2 intra.bandwidth=200GB/s "
                "intra.latency=1us nic.latency=2us",
                sizes[i / 6]);
    c.choice.loop_bytes = 1 << 20;
    assert_true (compare (&c, 1, 0.05).approximations & TUTTI_THIN_TREE);
  }
}

static void
test_a_mean_fabric_stays_close (void **state G_GNUC_UNUSED)
{
  const char *algorithms[] = { "nhr", "pipeline", "parallel" };

  for (int i = 0; i < 6; i++) {
    Case c = { .request = { TUTTI_ALLREDUCE, .bytes = i % 2 == 0 ? 1 << 20 : 64 << 20 },
               .choice = choice_of (algorithms[i / 2]) };
    g_strlcpy (c.settings,
               "nodes=250 devices_per_node=2 nic.per_node=2 intra.latency=1us nic.latency=2us "
               "fabric.nodes_per_leaf=16 "
               "fabric.oversubscription=4 fabric.hop_latency=0.5us",
               sizeof c.settings);
    g_autoptr (TuttiCluster) cluster = cluster_with (c.settings, NULL);
    const TuttiPrediction full = predict (job_of (cluster, c.request, c.choice),
                                          &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF });
    const TuttiPrediction folded =
        predict (job_of (cluster, c.request, c.choice),
                 &(TuttiSimOptions){ .fold_budget = 1, .rough_budget = 1 });
    assert_true (folded.approximations & TUTTI_MEAN_FABRIC);
    assert_close (folded.seconds, full.seconds, 0.06);
  }
}

static void
test_an_uneven_cluster_is_simulated_in_full (void **state G_GNUC_UNUSED)
{
  const Case c = { "nic.latency=2us fabric.nodes_per_leaf=2 fabric.ecmp.uplinks=4",
                   { TUTTI_ALLREDUCE, .bytes = 1 << 20 },
                   choice_of ("nhr") };

  assert_int_equal (compare (&c, 0, 0).n_simulated, 32);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_even_schedules_fold_exactly),
    cmocka_unit_test (test_approximations_stay_close),
    cmocka_unit_test (test_thin_trees_stay_close),
    cmocka_unit_test (test_a_mean_fabric_stays_close),
    cmocka_unit_test (test_an_uneven_cluster_is_simulated_in_full),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
