/* HCCL's parallel executor and NHR, against values worked out by hand from their description. */
#include "algos/executors/executors.h"
#include "algos/job/job.h"
#include "tests/checked.h"
#include "tests/cluster-builder.h"

#define MIB ((uint64_t) 1 << 20)

typedef struct {
  int p, q;
  uint64_t count;
  TuttiDtype dtype;
  double split;
  uint64_t buffer;
  TuttiEngineKind engine;
} Setup;

typedef struct {
  TuttiCluster *cluster;
  TuttiJob *job;
} Fixture;

static void
clear_fixture (Fixture *fixture)
{
  tutti_job_free (fixture->job);
  tutti_cluster_free (fixture->cluster);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Fixture, clear_fixture)

static Fixture
set_up (const char *algo, TuttiOperator op, Setup setup, const char *more_settings)
{
  g_autofree char *settings = g_strdup_printf ("nodes=%d devices_per_node=%d nic.per_node=%d%s",
                                               setup.q, setup.p, setup.p, more_settings);
  const TuttiRequest request = { op, setup.dtype,
                                 .bytes = setup.count * tutti_dtype_size (setup.dtype) };
  Fixture fixture = { cluster_with (settings, NULL), NULL };
  TuttiChoice choice = tutti_choice_open ();
  g_autoptr (GError) error = NULL;

  choice.algo = algo;
  choice.split = setup.split;
  choice.engine = setup.engine;
  fixture.job = tutti_job_new (fixture.cluster, &request, &choice,
                               (TuttiLimits){ setup.buffer, FALSE, TUTTI_FOR_TUTTI }, &error);
  assert_no_error (error);
  return fixture;
}

static const Setup A = { 8, 2, 1048576, TUTTI_FP32, 0.5, 200 * MIB, TUTTI_ENGINE_AICPU };
static const Setup B = { 8, 4, 268435456, TUTTI_FP32, 0.5, 200 * MIB, TUTTI_ENGINE_AICPU };
static const Setup C = { 4, 3, 1000003, TUTTI_FP16, 0.3, MIB, TUTTI_ENGINE_AICPU };
static const Setup D = { 8, 5, 300000000, TUTTI_FP16, 0.125, 400 * MIB, TUTTI_ENGINE_CCU };
static const Setup E = { 3, 2, 32766, TUTTI_FP32, 0.5, 98304, TUTTI_ENGINE_AICPU };
static const Setup F = { 8, 2, 5, TUTTI_FP32, 0.5, 200 * MIB, TUTTI_ENGINE_AICPU };

static void
test_loop_capacity_and_count (void **state G_GNUC_UNUSED)
{
  const struct {
    const Setup *setup;
    uint64_t capacity, loops;
  } cases[] = { { &A, 34952533, 1 },  { &B, 34952533, 8 }, { &C, 403298, 3 },
                { &D, 134217728, 3 }, { &E, 16384, 3 },    { &F, 34952533, 1 } };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_auto (Fixture) fixture = set_up ("parallel", TUTTI_REDUCE, *cases[i].setup, "");
    assert_int_equal (fixture.job->recipes[0]->loop_length, cases[i].capacity);
    assert_int_equal (fixture.job->recipes[0]->n_loops, cases[i].loops);
  }
}

/* The elements that @rank folds into its own slice on @level in @step, where fences end steps. The
 * last round of NHR, and the one reduction of the mesh, touch exactly that slice. */
static uint64_t
own_slice (const TuttiJob *job, int rank, uint64_t loop_index, int step, const char *level)
{
  g_autoptr (TuttiSchedule) schedule = tutti_job_schedule (job, rank);
  const TuttiLoop *loop = tutti_schedule_loop (schedule, loop_index, NULL);
  uint64_t count = 0;

  for (const TuttiOp *op = loop->ops; op < loop->ops + loop->n_ops; op++) {
    step -= op->kind == TUTTI_OP_FENCE;
    if (step == 0 && g_str_has_suffix (op->label, level) &&
        (op->kind == TUTTI_OP_REDUCE || op->kind == TUTTI_OP_RECV_REDUCE))
      count = op->count;
  }
  return count;
}

static void
test_loop_sizes_and_slices (void **state G_GNUC_UNUSED)
{
  /* For each part: the outer slice of the first rank and of the last, then their inner slices. */
  const struct {
    const Setup *setup;
    uint64_t loop, counts[2], slices[2][4];
  } cases[] = {
    { &A,
      0,
      { 524288, 524288 },
      { { 65536, 65536, 32768, 32768 }, { 262144, 262144, 32768, 32768 } } },
    { &B,
      7,
      { 16777216, 16777216 },
      { { 2097152, 2097152, 524288, 524288 }, { 4194304, 4194304, 524288, 524288 } } },
    { &C, 0, { 98304, 231424 }, { { 24576, 24576, 8192, 8192 }, { 77141, 77142, 19285, 19287 } } },
    { &C, 1, { 100352, 233472 }, { { 25088, 25088, 8362, 8364 }, { 77824, 77824, 19456, 19456 } } },
    { &C, 2, { 100935, 235516 }, { { 25233, 25236, 8411, 8412 }, { 78505, 78506, 19626, 19628 } } },
    { &D,
      0,
      { 12498944, 87498752 },
      { { 1562368, 1562368, 312473, 312476 }, { 17499750, 17499752, 2187468, 2187469 } } },
    { &D,
      1,
      { 12498944, 87500800 },
      { { 1562368, 1562368, 312473, 312476 }, { 17500160, 17500160, 2187520, 2187520 } } },
    { &D,
      2,
      { 12500320, 87502240 },
      { { 1562540, 1562540, 312508, 312508 }, { 17500448, 17500448, 2187556, 2187556 } } },
    { &E, 0, { 7168, 8192 }, { { 2389, 2390, 1194, 1195 }, { 4096, 4096, 1365, 1366 } } },
    { &E, 1, { 8192, 8192 }, { { 2730, 2732, 1365, 1366 }, { 4096, 4096, 1365, 1366 } } },
    { &E, 2, { 511, 511 }, { { 170, 171, 85, 86 }, { 255, 256, 85, 86 } } },
    { &F, 0, { 2, 3 }, { { 0, 2, 0, 1 }, { 1, 2, 0, 2 } } },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_auto (Fixture) fixture = set_up ("parallel", TUTTI_REDUCE, *cases[i].setup, "");
    g_autoptr (TuttiSchedule) root = tutti_job_schedule (fixture.job, 0);
    const TuttiLoop *loop = tutti_schedule_loop (root, cases[i].loop, NULL);
    const int ranks[] = { 0, cases[i].setup->p * cases[i].setup->q - 1 };

    for (int part = 0; part < 2; part++) {
      const TuttiOp *copy = &loop->ops[loop->n_ops - 2 + part];
      assert_int_equal (copy->kind, TUTTI_OP_COPY);
      assert_int_equal (copy->count, cases[i].counts[part]);
      for (int k = 0; k < 4; k++)
        assert_int_equal (own_slice (fixture.job, ranks[k % 2], cases[i].loop, k / 2,
                                     (k / 2 + part) % 2 == 0 ? "level 0" : "level 1"),
                          cases[i].slices[part][k]);
    }
  }
}

/* HCCL's own layout overruns the scratch by 4 and by 76 bytes in these two. */
static void
test_full_loops_stay_inside_the_scratch (void **state G_GNUC_UNUSED)
{
  const Setup setups[] = { { 4, 3, 81180077, TUTTI_FP32, 0.125, 400 * MIB, TUTTI_ENGINE_AICPU },
                           { 8, 2, 170, TUTTI_FP32, 0.5, 1024, TUTTI_ENGINE_AICPU } };

  for (size_t i = 0; i < G_N_ELEMENTS (setups); i++) {
    g_auto (Fixture) fixture = set_up ("parallel", TUTTI_REDUCE, setups[i], "");
    g_autoptr (GPtrArray) schedules =
        g_ptr_array_new_with_free_func ((GDestroyNotify) tutti_schedule_free);
    g_autoptr (GError) error = NULL;

    assert_int_equal (fixture.job->recipes[0]->loop_length, setups[i].count);
    assert_int_equal (fixture.job->recipes[0]->n_loops, 1);
    for (int rank = 0; rank < setups[i].p * setups[i].q; rank++) {
      g_ptr_array_add (schedules, tutti_job_schedule (fixture.job, rank));
      assert_true (4 * tutti_schedule_writer (schedules->pdata[rank])->scratch_count <=
                   setups[i].buffer);
    }
    check_schedules ((TuttiSchedule **) schedules->pdata, (int) schedules->len, NULL, &error);
    assert_no_error (error);
  }
}

static void
test_loop_capacity_of_other_operators (void **state G_GNUC_UNUSED)
{
  const uint64_t capacities[] = { [TUTTI_ALLREDUCE] = 26214400,
                                  [TUTTI_BROADCAST] = 52428800,
                                  [TUTTI_REDUCESCATTER] = 1376256,
                                  [TUTTI_ALLGATHER] = 1638400,
                                  [TUTTI_SCATTER] = 2621440 };

  for (size_t op = 0; op < G_N_ELEMENTS (capacities); op++) {
    if (capacities[op] == 0)
      continue;
    g_auto (Fixture) fixture = set_up ("parallel", op, B, "");
    assert_int_equal (fixture.job->recipes[0]->loop_length, capacities[op]);
  }
}

static void
test_port_formula (void **state G_GNUC_UNUSED)
{
  const int cases[][3] = { { 2, 8, 3 }, { 8, 8, 4 }, { 8, 4, 5 } }; /* nodes, ports, eighths */

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *ports = g_strdup_printf (" nic.bandwidth=%dGB/s", 28 * cases[i][1]);
    Setup setup = A;
    setup.q = cases[i][0];
    g_auto (Fixture) fixture = set_up ("parallel", TUTTI_REDUCE, setup, ports);
    assert_close (tutti_parallel_port_split (fixture.job->recipes[0]), cases[i][2] / 8.0, 0);
  }
}

/* With one element a slice, an element's index names its slice. Every slice here goes to or comes
 * from the output. */
static void
append_slices (GString *text, const TuttiOp *op)
{
  unsigned slices = 0;
  TuttiPiece piece;

  for (TuttiWalk walk = tutti_walk (op->sources[0]); tutti_walk_next (&walk, &piece);)
    slices |= ((1U << piece.length) - 1) << piece.offset;
  g_string_append_printf (text, "%c%d:", op->kind == TUTTI_OP_SEND ? '>' : '<', op->peer);
  for (int slice = 0; slices >> slice != 0; slice++)
    if (slices >> slice & 1)
      g_string_append_printf (text, "%d", slice);
  g_string_append_c (text, ' ');
}

static void
test_nhr_rounds (void **state G_GNUC_UNUSED)
{
  const struct {
    int p, rank;
    const char *rounds;
  } cases[] = {
    { 5, 0, ">4:24 <1:03 >3:3 <2:0 >1:1 <4:0 " },
    { 5, 3, ">2:02 <4:13 >1:1 <0:3 >4:4 <2:3 " },
    { 6, 0, ">5:135 <1:024 >4:4 <2:0 >2:2 <4:0 " },
    { 6, 5, ">4:024 <0:135 >3:3 <1:5 >1:1 <3:5 " },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    const Setup setup = { 1, cases[i].p, cases[i].p, TUTTI_FP32, NAN, MIB, TUTTI_ENGINE_AICPU };
    g_auto (Fixture) fixture = set_up ("nhr", TUTTI_ALLREDUCE, setup, "");
    g_autoptr (TuttiSchedule) schedule = tutti_job_schedule (fixture.job, cases[i].rank);
    const TuttiLoop *loop = tutti_schedule_loop (schedule, 0, NULL);
    g_autoptr (GString) text = g_string_new (NULL);

    for (int k = 0; k < 6; k++)
      append_slices (text, &loop->ops[k]);
    assert_string_equal (text->str, cases[i].rounds);
  }
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_loop_capacity_and_count),
    cmocka_unit_test (test_loop_sizes_and_slices),
    cmocka_unit_test (test_full_loops_stay_inside_the_scratch),
    cmocka_unit_test (test_loop_capacity_of_other_operators),
    cmocka_unit_test (test_port_formula),
    cmocka_unit_test (test_nhr_rounds),
  };
  return cmocka_run_group_tests (tests, NULL, NULL);
}
