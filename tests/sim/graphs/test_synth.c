/* Synthesised schedules: right on any graph, and as fast as its cuts allow. */
#include "algos/job/bound.h"
#include "tests/cluster-builder.h"
#include "tests/sim/jobs.h"

#define GB 1000000000

static void
add_link (GString *links, GRand *random, int from, int to, int n_devices, gboolean is_one_way)
{
  static const int rates[] = { 3, 10, 25, 200 };

  g_string_append_printf (
      links,
      "%s{'from': '%c%d', 'to': '%c%d', 'bandwidth': '%d GB/s', 'latency': '1 us', 'one_way': %s}",
      links->len > 0 ? ", " : "", from < n_devices ? 'd' : 's',
      from < n_devices ? from : from - n_devices, to < n_devices ? 'd' : 's',
      to < n_devices ? to : to - n_devices,
      rates[g_rand_int_range (random, 0, G_N_ELEMENTS (rates))], is_one_way ? "true" : "false");
}

/* A ring keeps it connected. Trees reach the cuts only if each switch passes on as much as it
 * takes in, so unless @is_wild only links between devices go one way. */
static TuttiCluster *
random_graph (GRand *random, int most_devices, gboolean is_wild)
{
  const int n_devices = g_rand_int_range (random, 2, most_devices + 1);
  const int n_vertices = n_devices + g_rand_int_range (random, 0, 4);
  g_autoptr (GString) links = g_string_new (NULL);

  for (int i = 0; i < 2 * n_vertices; i++) {
    const int from = i % n_vertices;
    const int to =
        (from + (i < n_vertices ? 1 : g_rand_int_range (random, 1, n_vertices))) % n_vertices;
    add_link (links, random, from, to, n_devices,
              g_rand_boolean (random) && (is_wild || MAX (from, to) < n_devices));
  }
  return cluster_of ("{'graph': {'devices': %d, 'switches': %d, 'links': [%s]}%s}", n_devices,
                     n_vertices - n_devices, links->str,
                     is_wild && g_rand_boolean (random) ? ", 'device': {'bandwidth': '30 GB/s'}"
                                                        : "");
}

static TuttiRequest
random_request (GRand *random, int n_devices)
{
  TuttiRequest request = { g_rand_int_range (random, 0, TUTTI_BARRIER), .skew = 1,
                           .seed = g_rand_int (random) };

  request.shape.size = g_rand_boolean (random) ? n_devices : random_divisor (random, n_devices);
  request.shape.stride = random_divisor (random, n_devices / request.shape.size);
  request.dtype = g_rand_boolean (random) ? TUTTI_FP32 : TUTTI_INT8;
  request.redop = g_rand_boolean (random) ? TUTTI_SUM : TUTTI_AVG;
  request.root = g_rand_int_range (random, 0, request.shape.size);
  request.in_place = g_rand_boolean (random) && !tutti_operator_hides_size (request.op);
  request.bytes = (uint64_t) exp2 (g_rand_double_range (random, 2, 24));
  return request;
}

/* Some run in rounds, whose lowered form is proved too, and some have little scratch. */
static void
prove_random_call (GRand *random, const TuttiCluster *cluster)
{
  const TuttiRequest request = random_request (random, tutti_cluster_size (cluster));
  const TuttiLimits limits = {
    g_rand_boolean (random) ? TUTTI_DEFAULT_BUFFER : 4096 + request.bytes / 3,
    .target = g_rand_int_range (random, 0, 3) == 0 ? TUTTI_FOR_NCCL : TUTTI_FOR_TUTTI
  };
  TuttiChoice choice = choice_of ("synth");
  g_autoptr (GError) error = NULL;
  TuttiProof proof;

  choice.loop_bytes = request.bytes / g_rand_int_range (random, 1, 12) + 1;

  g_autoptr (TuttiJob) job = tutti_job_new (cluster, &request, &choice, limits, &error);
  assert_no_error (error);
  for (int sibling = 0; sibling < job->n_teams; sibling++) {
    tutti_job_prove (job, sibling, &proof, &error);
    assert_no_error (error);
    assert_true (job->recipes[sibling]->scratch_bytes <= limits.buffer_bytes);
  }

  const double bound = tutti_bound (job);
  assert_true (predict (g_steal_pointer (&job), NULL).seconds >= bound * (1 - 1e-6));
}

static void
every_schedule_on_a_random_graph_is_right (G_GNUC_UNUSED void **state)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (18);

  for (int i = 0; i < 200; i++) {
    g_autoptr (TuttiCluster) cluster = random_graph (random, 9, TRUE);
    prove_random_call (random, cluster);
  }
}

static void
every_schedule_on_an_ordinary_cluster_is_right (G_GNUC_UNUSED void **state)
{
  static const char *const kinds[] = {
    "intra.kind=switch nic.per_node=1",
    "intra.kind=pcie intra.devices_per_switch=2 intra.uplink=16GB/s nic.per_node=3",
    "intra.kind=ubx intra.island=2 intra.switch.bandwidth=100GB/s nic.per_node=4",
    "nic.per_node=4 device.bandwidth=50GB/s fabric.nodes_per_leaf=1 fabric.oversubscription=4",
    "nic.per_node=4 faults=[{\"node\":1,\"nic\":2,\"failed\":true}]",
  };
  g_autoptr (GRand) random = g_rand_new_with_seed (19);

  for (size_t i = 0; i < 12 * G_N_ELEMENTS (kinds); i++) {
    g_autofree char *settings =
        g_strconcat ("nodes=2 devices_per_node=4 ", kinds[i % G_N_ELEMENTS (kinds)], NULL);
    g_autoptr (TuttiCluster) cluster = cluster_with (settings, NULL);
    prove_random_call (random, cluster);
  }
}

/* The bounds are checked against all cuts in tests/cli/graphs. */
static void
trees_reach_the_tightest_cut (G_GNUC_UNUSED void **state)
{
  static const TuttiOperator ops[] = { TUTTI_ALLGATHER, TUTTI_REDUCESCATTER, TUTTI_BROADCAST,
                                       TUTTI_REDUCE,    TUTTI_SCATTER,       TUTTI_ALLGATHERV };
  g_autoptr (GRand) random = g_rand_new_with_seed (20);

  for (size_t i = 0; i < 4 * G_N_ELEMENTS (ops); i++) {
    g_autoptr (TuttiCluster) cluster = random_graph (random, 8, FALSE);
    const TuttiRequest request = { ops[i % G_N_ELEMENTS (ops)], TUTTI_FP32, .bytes = GB,
                                   .skew = 1 };
    TuttiJob *job = job_of (cluster, request, choice_of ("synth"));
    const double bound = tutti_bound (job);

    assert_close (predict (job, NULL).seconds, bound * 1.025, 0.025);
  }
}

/* Each of @n_groups has @size devices and a switch. Links join devices to their switches, devices
 * of one group in a ring, and the groups by their devices or else by their switches. */
static TuttiCluster *
random_symmetric_graph (GRand *random, int size, int n_groups)
{
  const int n_devices = size * n_groups;
  const guint32 seed = g_rand_int (random);
  const gboolean joins_devices = g_rand_boolean (random), is_one_way = g_rand_boolean (random);
  g_autoptr (GString) links = g_string_new (NULL);

  for (int device = 0; device < n_devices; device++) {
    g_autoptr (GRand) rates = g_rand_new_with_seed (seed);
    const int group = device / size, next = (group + 1) % n_groups;
    add_link (links, rates, device, n_devices + group, n_devices, FALSE);
    add_link (links, rates, device, group * size + (device + 1) % size, n_devices, is_one_way);
    add_link (links, rates, joins_devices ? device : n_devices + group,
              joins_devices ? (device + size) % n_devices : n_devices + next, n_devices,
              is_one_way);
  }
  return cluster_of ("{'graph': {'devices': %d, 'switches': %d, 'links': [%s]}}", n_devices,
                     n_groups, links->str);
}

static void
one_rank_stands_for_all_on_a_symmetric_graph (G_GNUC_UNUSED void **state)
{
  static const TuttiOperator ops[] = { TUTTI_ALLGATHER, TUTTI_REDUCESCATTER, TUTTI_ALLTOALL,
                                       TUTTI_ALLREDUCE };
  g_autoptr (GRand) random = g_rand_new_with_seed (21);

  for (size_t i = 0; i < 6 * G_N_ELEMENTS (ops); i++) {
    const int size = g_rand_int_range (random, 2, 5), n_groups = g_rand_int_range (random, 2, 5);
    g_autoptr (TuttiCluster) cluster = random_symmetric_graph (random, size, n_groups);
    const TuttiRequest request = { ops[i % G_N_ELEMENTS (ops)], TUTTI_FP32, .bytes = GB / 100 };
    TuttiChoice choice = choice_of ("synth");
    TuttiProof proof;

    choice.loop_bytes = request.bytes / 5;

    TuttiJob *job = job_of (cluster, request, choice);
    assert_true (tutti_job_prove (job, 0, &proof, NULL));

    const TuttiPrediction whole = predict (job, &(TuttiSimOptions){ .fold = TUTTI_FOLD_OFF });
    const TuttiPrediction folded =
        predict (job_of (cluster, request, choice), &(TuttiSimOptions){ .fold_budget = 1 });
    assert_int_equal (folded.n_simulated, 1);
    /* Only an AllReduce takes mean slices. */
    assert_close (folded.seconds, whole.seconds, request.op == TUTTI_ALLREDUCE ? 0.03 : 1e-6);
  }
}

static void
a_short_message_takes_the_fewest_steps (G_GNUC_UNUSED void **state)
{
  g_autoptr (TuttiCluster) cluster =
      cluster_with ("nodes=2 intra.latency=1us nic.latency=5us", NULL);
  const TuttiRequest request = { TUTTI_BROADCAST, TUTTI_FP32, .bytes = 4 };

  assert_close (predict (job_of (cluster, request, choice_of ("synth")), NULL).seconds, 5 * US,
                0.01);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (every_schedule_on_a_random_graph_is_right),
    cmocka_unit_test (every_schedule_on_an_ordinary_cluster_is_right),
    cmocka_unit_test (trees_reach_the_tightest_cut),
    cmocka_unit_test (one_rank_stands_for_all_on_a_symmetric_graph),
    cmocka_unit_test (a_short_message_takes_the_fewest_steps),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
