/* `vendor`: NCCL's model against published values, the choices, and the schedules' rightness. */
#include "algos/job/bound.h"
#include "algos/vendor/double-tree.h"
#include "algos/vendor/nccl-model.h"
#include "tests/checked.h"
#include "tests/cluster-builder.h"
#include "tests/sim/jobs.h"
#include "topologies/description/load.h"

#define KIB ((uint64_t) 1 << 10)
#define MIB ((uint64_t) 1 << 20)
#define GIB ((uint64_t) 1 << 30)
#define CHOICE(pattern, protocol) ((TuttiNcclChoice){ TUTTI_NCCL_##pattern, TUTTI_NCCL_##protocol })

static TuttiNcclChoice
nccl_choice (const TuttiNcclMachine *machine, TuttiOperator op, uint64_t bytes)
{
  TuttiNcclChoice choice;

  assert_true (tutti_nccl_choose (machine, op, bytes, &(TuttiChoice){ 0 }, &choice));
  return choice;
}

static TuttiCluster *
preset (const char *name, int nodes, int devices, const char *settings)
{
  g_auto (GStrv) each = g_strsplit (settings, " ", -1);
  g_autoptr (GError) error = NULL;
  TuttiCluster *cluster =
      tutti_cluster_load (name, &(TuttiClusterOverrides){ nodes, devices, each }, &error);

  assert_no_error (error);
  return cluster;
}

/* NCCL prints one decimal. */
static void
assert_cost (const TuttiNcclMachine *machine, TuttiOperator op, TuttiNcclChoice choice,
             double latency, double bandwidth)
{
  const TuttiNcclCost cost = tutti_nccl_cost (machine, op, choice);

  assert_close (cost.latency, latency, 0.051 / latency);
  assert_close (cost.bandwidth, bandwidth, 0.051 / bandwidth);
}

/* From a public log of NCCL 2.29.7, of two nodes over sockets. */
static void
test_model_gives_logged_table (G_GNUC_UNUSED void **state)
{
  const TuttiNcclMachine machine = {
    TUTTI_AMPERE, 1, 2, .same_channels = TRUE, .ring = { 2, 1.2, 1.2 }, .tree = { 2, 2.4, 1.2 },
    .channels = 4
  };

  assert_cost (&machine, TUTTI_BROADCAST, CHOICE (RING, LL), 9.3, 1.2);
  assert_cost (&machine, TUTTI_REDUCE, CHOICE (RING, SIMPLE), 22.4, 2.4);
  assert_cost (&machine, TUTTI_ALLGATHER, CHOICE (RING, LL), 11.6, 2.4);
  assert_cost (&machine, TUTTI_REDUCESCATTER, CHOICE (RING, SIMPLE), 22.4, 4.8);
  assert_cost (&machine, TUTTI_ALLGATHER, CHOICE (PAT, SIMPLE), 17.6, 3.6);
  assert_cost (&machine, TUTTI_ALLREDUCE, CHOICE (TREE, LL), 16.8, 0.5);
  assert_cost (&machine, TUTTI_ALLREDUCE, CHOICE (TREE, SIMPLE), 36.4, 1.9);
  assert_cost (&machine, TUTTI_ALLREDUCE, CHOICE (RING, LL), 16.6, 1.2);
  assert_cost (&machine, TUTTI_ALLREDUCE, CHOICE (RING, SIMPLE), 36.4, 2.4);
  assert_int_equal (nccl_choice (&machine, TUTTI_BROADCAST, 16 * KIB).protocol, TUTTI_NCCL_LL);
  assert_int_equal (nccl_choice (&machine, TUTTI_BROADCAST, 32 * KIB).protocol, TUTTI_NCCL_SIMPLE);
}

static TuttiNcclMachine
one_node_of (const char *name)
{
  g_autoptr (TuttiCluster) cluster = preset (name, 1, 8, "vendor=null");
  g_autoptr (TuttiTeam) team = tutti_team_of_shape (cluster, (TuttiShape){ 8, 1 }, 0);
  const TuttiPaths paths = tutti_paths_of (team);

  return tutti_nccl_machine (cluster, &paths);
}

/* Worked out by hand from NCCL's formulas and its logged graphs. */
static void
test_model_on_nvswitch (G_GNUC_UNUSED void **state)
{
  static const double latencies[] = { 15.2, 31.5, 64.4, 15.0, 40.6, 56.0 };
  static const uint64_t sizes[] = { KIB, MIB, 4 * MIB, 64 * MIB, GIB };
  static const struct {
    const char *name;
    double bandwidths[6], times[5];
  } nodes[] = {
    { "dgx-a100", { 29.1, 85.9, 110.4, 50.1, 126.2, 137.1 }, { 15.0, 35.9, 73.8, 545.3, 7885.4 } },
    { "dgx-h100", { 43.6, 128.8, 165.6, 80.6, 189.3, 205.7 }, { 15.0, 28.0, 40.4, 271.7, 3972.6 } },
  };

  for (size_t n = 0; n < G_N_ELEMENTS (nodes); n++) {
    const TuttiNcclMachine machine = one_node_of (nodes[n].name);
    for (int i = 0; i < 6; i++)
      assert_cost (&machine, TUTTI_ALLREDUCE, (TuttiNcclChoice){ i / 3, i % 3 }, latencies[i],
                   nodes[n].bandwidths[i]);
    for (int i = 0; i < 5; i++)
      assert_close (tutti_nccl_time (&machine, TUTTI_ALLREDUCE,
                                     nccl_choice (&machine, TUTTI_ALLREDUCE, sizes[i]), sizes[i]),
                    nodes[n].times[i], 0.002);
  }
}

static void
test_double_tree_parents (G_GNUC_UNUSED void **state)
{
  static const struct {
    int nodes, parents[2][8];
  } trees[] = {
    { 4, { { -1, 2, 0, 2 }, { 1, 3, 1, -1 } } },
    { 5, { { -1, 2, 4, 2, 0 }, { 1, -1, 3, 0, 3 } } },
    { 8, { { -1, 2, 4, 2, 0, 6, 4, 6 }, { 1, 3, 1, 7, 5, 3, 5, -1 } } },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (trees); i++)
    for (int tree = 0; tree < 2; tree++)
      for (int node = 0; node < trees[i].nodes; node++)
        assert_int_equal (tutti_double_tree_neighbours (trees[i].nodes, tree, node).parent,
                          trees[i].parents[tree][node]);
}

static TuttiJob *
vendor_job (const TuttiCluster *cluster, TuttiOperator op, uint64_t bytes)
{
  return job_of (cluster, (TuttiRequest){ op, TUTTI_FP32, .bytes = bytes }, choice_of ("vendor"));
}

static void
test_hccl_selects (G_GNUC_UNUSED void **state)
{
  static const struct {
    int nodes;
    TuttiOperator op;
    uint64_t bytes;
    const char *choice;
  } cases[] = {
    { 1, TUTTI_ALLREDUCE, 64 * KIB, "mesh-oneshot" },
    { 1, TUTTI_ALLREDUCE, 8 * MIB, "mesh" },
    { 1, TUTTI_ALLREDUCE, 256 * MIB, "mesh" },
    { 1, TUTTI_ALLREDUCE, 512 * MIB, "mesh-chunked" },
    { 1, TUTTI_REDUCE, 8 * MIB, "mesh" },
    { 2, TUTTI_ALLREDUCE, 64 * KIB, "nhr" },
    { 2, TUTTI_ALLREDUCE, 32 * MIB, "parallel" },
    { 2, TUTTI_ALLREDUCE, 4 * GIB, "parallel" },
    { 2, TUTTI_ALLREDUCE, 8 * GIB, "sequence" },
    { 2, TUTTI_ALLGATHER, 64 * KIB, "nhr" },
    { 2, TUTTI_ALLGATHER, 32 * MIB, "parallel" },
    { 2, TUTTI_REDUCESCATTER, 64 * KIB, "nhr" },
    { 2, TUTTI_REDUCE, 4, "parallel" },
    { 32, TUTTI_REDUCESCATTER, GIB, "parallel" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCluster) cluster = preset ("ascend-950", cases[i].nodes, 8, "");
    g_autoptr (TuttiJob) job = vendor_job (cluster, cases[i].op, cases[i].bytes);
    assert_string_equal (job->recipes[0]->vendor_choice, cases[i].choice);
  }

  /* One port to each mesh peer and eight to the fabric, on two nodes. */
  g_autoptr (TuttiCluster) cluster =
      preset ("ascend-950", 2, 8, "nic.efficiency=1 intra.efficiency=1");
  g_autoptr (TuttiJob) job = vendor_job (cluster, TUTTI_REDUCE, GIB);
  assert_close (job->recipes[0]->choice.split, 3.0 / 8, 0);
}

static double
vendor_seconds (const char *settings, TuttiOperator op, uint64_t bytes)
{
  g_autofree char *all =
      g_strconcat ("library=nccl intra.latency=0us nic.latency=0us ", settings, NULL);
  g_autoptr (TuttiCluster) cluster = cluster_with (all, NULL);

  return predict (vendor_job (cluster, op, bytes), NULL).seconds;
}

#define A100 "nodes=1 devices_per_node=8 intra.kind=switch intra.bandwidth=300GB/s "

static void
test_times_follow_from_the_fields (G_GNUC_UNUSED void **state)
{
  const double sent = 1.75 * GIB;

  assert_close (vendor_seconds (A100 "intra.efficiency=0.8", TUTTI_ALLREDUCE, GIB), sent / 240e9,
                1e-6);
  assert_close (vendor_seconds (A100 "vendor.simple.intra.rate=5GB/s", TUTTI_ALLREDUCE, GIB),
                sent / (24 * 5e9), 1e-6);
  assert_close (vendor_seconds (A100 "device.bandwidth=100GB/s", TUTTI_ALLREDUCE, GIB),
                sent / 100e9, 1e-6);
  /* Half of a step's passing overlaps a long latency, in 13 of the 14 steps. */
  assert_close (vendor_seconds (A100 "intra.ramp=1ms", TUTTI_ALLREDUCE, GIB),
                14e-3 * sqrt (128) + sent / 300e9 * 15 / 28, 1e-6);
  assert_close (vendor_seconds (A100 "vendor.simple.intra.latency=1ms vendor.simple.launch=2ms",
                                TUTTI_ALLREDUCE, GIB),
                16e-3 + sent / 300e9 * 15 / 28, 1e-6);
  assert_close (vendor_seconds (A100 "device.floor=1s", TUTTI_ALLREDUCE, GIB), 1, 0);
  /* LL spends half of the link on flags. */
  assert_close (vendor_seconds (A100 "name=ll", TUTTI_ALLGATHER, 8 * KIB), 2 * 7.0 * KIB / 300e9,
                1e-6);
  /* Rings use all links of a mesh. */
  assert_close (
      vendor_seconds ("nodes=1 devices_per_node=8 intra.bandwidth=50GB/s", TUTTI_ALLREDUCE, GIB),
      sent / (7 * 50e9), 1e-4);
  /* With NVLS a port carries the data once, and the device's own share a second time. */
  assert_close (vendor_seconds (A100 "intra.bandwidth=450GB/s", TUTTI_ALLREDUCE, GIB),
                9.0 / 8 * GIB / 450e9, 0.02);
}

#define RAILS A100 "nic.per_node=8 nic.bandwidth=25GB/s "

/* Each of the eight NICs passes on an eighth of the data once, and filling the chain adds a little.
 */
static void
test_chains_are_pipelined (G_GNUC_UNUSED void **state)
{
  const double passing = GIB / (8 * 25e9), ll128 = 128.0 / 120;

  assert_close (vendor_seconds (RAILS "nodes=4", TUTTI_BROADCAST, GIB), 1.1 * passing, 0.1);
  assert_close (vendor_seconds (RAILS "nodes=16", TUTTI_REDUCE, GIB), 1.1 * ll128 * passing, 0.1);
}

/* A ring of four nodes takes three steps. Half of a step's passing covers its latency, but
 * not in the last step. */
static void
test_slices_overlap_between_nodes (G_GNUC_UNUSED void **state)
{
  const double passing = GIB / 4.0 / 25e9;
  const char *const thin = "nodes=4 devices_per_node=1 nic.per_node=1 nic.bandwidth=25GB/s";
  g_autofree char *near = g_strconcat (thin, " vendor.simple.nic.latency=1ms", NULL);
  g_autofree char *far = g_strconcat (thin, " vendor.simple.nic.latency=1s", NULL);

  assert_close (vendor_seconds (near, TUTTI_ALLGATHER, GIB), 3 * passing + 1e-3, 1e-6);
  assert_close (vendor_seconds (far, TUTTI_ALLGATHER, GIB), 3 + 2 * passing, 1e-6);
}

static void
prove_and_bound (const TuttiJob *job, const char *what)
{
  g_autoptr (GPtrArray) schedules =
      g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
  g_autoptr (GError) error = NULL;
  const TuttiTeam *team = job->teams[job->n_teams - 1];
  TuttiPrediction prediction;

  for (int rank = 0; rank < team->size; rank++)
    g_ptr_array_add (schedules, tutti_job_schedule (job, team->devices[rank]));
  if (!check_schedules ((TuttiSchedule **) schedules->pdata, team->size, NULL, &error) ||
      !tutti_simulate (job, &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF }, &prediction, &error))
    fail_msg ("%s: %s", what, error->message);
  else if (!g_str_has_prefix (job->recipes[0]->vendor_choice, "NVLS") &&
           prediction.seconds < tutti_bound (job) * (1 - 1e-9))
    fail_msg ("%s beats the bound", what);
  assert_true (job->recipes[0]->scratch_bytes <= job->recipes[0]->limits.buffer_bytes);
}

static TuttiRequest
random_request (GRand *random, int n_devices)
{
  TuttiRequest request = { g_rand_boolean (random)
                               ? TUTTI_ALLREDUCE
                               : g_rand_int_range (random, 0, TUTTI_N_OPERATORS),
                           TUTTI_FP32, g_rand_int_range (random, 0, 4) == 0 ? TUTTI_AVG : TUTTI_SUM,
                           .skew = TUTTI_DEFAULT_SKEW };

  request.bytes = (uint64_t) exp2 (g_rand_double_range (random, 2, 27));
  request.shape = (TuttiShape){ n_devices, 1 };
  if (n_devices % 2 == 0 && g_rand_int_range (random, 0, 4) == 0)
    request.shape = (TuttiShape){ n_devices / 2, g_rand_int_range (random, 1, 3) };
  request.root = g_rand_int_range (random, 0, request.shape.size);
  request.in_place = g_rand_boolean (random) && request.op < TUTTI_ALLTOALLV;
  return request;
}

static void
test_schedules_are_right (G_GNUC_UNUSED void **state)
{
  static const char *const clusters[][2] = {
    { "dgx-h100", "" },
    { "dgx-a100", "device=null" },
    { "mi300x", "" },
    { "pcie-box", "" },
    { "ascend-910b", "" },
    { "ascend-950", "device.engine=ccu" },
    { "ascend-a3", "device.engine=aiv intra.pair_bandwidth=224GB/s" },
  };
  g_autoptr (GRand) random = g_rand_new_with_seed (4);
  const TuttiChoice choice = choice_of ("vendor");

  for (int i = 0; i < 300; i++) {
    const char *const *name = clusters[i % G_N_ELEMENTS (clusters)];
    const int nodes = i % 3 == 0 ? 1 : g_rand_int_range (random, 2, 7),
              devices = g_rand_int_range (random, 1, nodes > 2 ? 5 : 9);
    g_autoptr (TuttiCluster) cluster = preset (name[0], nodes, devices, name[1]);
    const TuttiRequest request = random_request (random, nodes * devices);
    const TuttiLimits limits = { g_rand_boolean (random) ? TUTTI_DEFAULT_BUFFER
                                                         : request.bytes / 3 + 4096,
                                 FALSE, TUTTI_FOR_TUTTI };
    g_autoptr (GError) error = NULL;
    g_autoptr (TuttiJob) job = tutti_job_new (cluster, &request, &choice, limits, &error);
    g_autofree char *what =
        g_strdup_printf ("case %d: %s of %" G_GUINT64_FORMAT " on %s %dx%d", i,
                         tutti_operator_names[request.op], request.bytes, name[0], nodes, devices);

    assert_no_error (error);
    prove_and_bound (job, what);
  }
}

/* A budget of one operation brings on every approximation. */
static void
test_folded_times_agree (G_GNUC_UNUSED void **state)
{
  static const struct {
    const char *name;
    int nodes, devices;
    TuttiOperator op;
    uint64_t bytes;
  } cases[] = {
    { "dgx-h100", 16, 4, TUTTI_ALLREDUCE, 64 * MIB },
    { "dgx-a100", 21, 2, TUTTI_ALLREDUCE, 32 * MIB },
    { "dgx-a100", 64, 2, TUTTI_ALLREDUCE, 64 * KIB },
    { "mi300x", 6, 4, TUTTI_ALLREDUCE, GIB + 4 },
    { "dgx-a100", 56, 2, TUTTI_REDUCESCATTER, GIB },
    { "dgx-h100", 64, 1, TUTTI_ALLGATHER, GIB },
    { "dgx-h100", 8, 4, TUTTI_ALLTOALL, 64 * MIB },
    { "pcie-box", 3, 4, TUTTI_BROADCAST, 256 * MIB },
    { "ascend-910b", 5, 4, TUTTI_ALLREDUCE, GIB },
  };
  unsigned approximations = 0;

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (TuttiCluster) cluster = preset (cases[i].name, cases[i].nodes, cases[i].devices, "");
    const TuttiPrediction folded =
        predict (vendor_job (cluster, cases[i].op, cases[i].bytes),
                 &(TuttiSimOptions){ .fold_budget = 1, .rough_budget = 1, .skips_hash = TRUE });
    const TuttiPrediction full = predict (vendor_job (cluster, cases[i].op, cases[i].bytes),
                                          &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF });

    approximations |= folded.approximations;
    /* Only such a budget thins a tree this small. */
    assert_close (folded.seconds, full.seconds,
                  folded.approximations & TUTTI_THIN_TREE ? 0.05 : 0.03);
  }
  assert_true (approximations & TUTTI_MEAN_SLICES);
  assert_true (approximations & TUTTI_MERGED_STEPS);
  assert_true (approximations & TUTTI_THIN_TREE);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_model_gives_logged_table),
    cmocka_unit_test (test_model_on_nvswitch),
    cmocka_unit_test (test_double_tree_parents),
    cmocka_unit_test (test_hccl_selects),
    cmocka_unit_test (test_times_follow_from_the_fields),
    cmocka_unit_test (test_chains_are_pipelined),
    cmocka_unit_test (test_slices_overlap_between_nodes),
    cmocka_unit_test (test_schedules_are_right),
    cmocka_unit_test (test_folded_times_agree),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
