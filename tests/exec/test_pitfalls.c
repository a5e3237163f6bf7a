/* Inputs that have broken other collective libraries, with results worked out by hand. */
#include "exec/kernels/half.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#include <sys/mman.h>

static const char *const reducers[] = { "ring", "nhr",   "rhd",      "mesh",     "mesh-oneshot",
                                        "tree", "chain", "sequence", "parallel", "pipeline" };

static void
run_each_algorithm (int nodes, int per_node, RigMain rank_main)
{
  for (size_t i = 0; i < G_N_ELEMENTS (reducers); i++)
    rig_run ((RigJob){ .nodes = nodes, .per_node = per_node, .data = reducers[i] }, rank_main);
}

static void
use_algorithm (RigRank *rank)
{
  rank->choice.algo = g_intern_string (rank->job->data);
}

static void
check (RigRank *rank, TuttiRequest request, uint64_t id)
{
  GError *error = NULL;
  g_autoptr (TuttiJob) job = tutti_job_new (rank->cluster, &request, &rank->choice,
                                            (TuttiLimits){ .buffer_bytes = RIG_SCRATCH }, &error);

  g_assert_no_error (error);
  rig_check_job (rank, job, id, job->recipes[0]->name);
}

static void
broadcast_ten (RigRank *rank)
{
  use_algorithm (rank);
  for (int root = 0; root < rank->size; root++)
    check (rank,
           (TuttiRequest){ .op = TUTTI_BROADCAST, .dtype = TUTTI_INT32, .root = root, .bytes = 40 },
           root + 1);
}

static void
test_odd_rank_counts (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (1, 7, broadcast_ten);
  run_each_algorithm (3, 1, broadcast_ten);
  run_each_algorithm (5, 1, broadcast_ten);
  run_each_algorithm (2, 3, broadcast_ten);
}

static void
average (RigRank *rank)
{
  const float real = (float) rank->rank + 1;
  const int32_t whole = rank->rank + 1;
  TuttiCall call = { .op = TUTTI_ALLREDUCE, .dtype = TUTTI_FP32, .redop = TUTTI_AVG, .count = 1 };
  float real_mean = 0;
  int32_t whole_mean = 0;

  use_algorithm (rank);
  rig_call (rank, call, &real, &real_mean);
  call.dtype = TUTTI_INT32;
  rig_call (rank, call, &whole, &whole_mean);
  g_assert_true (real_mean == 8 && whole_mean == 8);
}

static void
test_average_divides_by_all_ranks (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (3, 5, average);
}

static void
reduce_three_counts (RigRank *rank)
{
  static const uint64_t counts[] = { 1, 7, (1 << 20) + 8 };

  use_algorithm (rank);
  for (int i = 0; i < 3; i++)
    check (rank, (TuttiRequest){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT8, .bytes = counts[i] },
           i + 1);
}

static void
test_levels_of_one_rank (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (1, 1, reduce_three_counts);
  run_each_algorithm (1, 4, reduce_three_counts);
  run_each_algorithm (4, 1, reduce_three_counts);
}

static void
reduce_few (RigRank *rank)
{
  int32_t input[7], output[8];

  rank->choice.algo = g_intern_string ("parallel");
  rank->choice.split = *(const double *) rank->job->data;
  for (int count = 1; count <= 7; count = 2 * count + 1) {
    for (int i = 0; i < 7; i++)
      input[i] = rank->rank + 1;
    memset (output, 0, sizeof output);
    rig_call (rank, (TuttiCall){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = count },
              input, output);
    for (int i = 0; i < 8; i++)
      g_assert_cmpint (output[i], ==, i < count ? 36 : 0);
  }
}

static void
test_fewer_elements_than_ranks (void **state G_GNUC_UNUSED)
{
  static const double splits[] = { 0, 0.5, 1 };

  for (int i = 0; i < 3; i++)
    rig_run ((RigJob){ .nodes = 2, .per_node = 4, .data = &splits[i] }, reduce_few);
}

/* Pages that are never touched cost nothing, so a small message can cross the 2 and 4 GiB marks. */
static void
send_far_into_a_buffer (RigRank *rank)
{
  const uint64_t marks[] = { (uint64_t) 1 << 31, (uint64_t) 1 << 32 };
  const TuttiBlock sends[] = { { 1 - rank->rank, 0, 8 }, { 1 - rank->rank, 8, 8 } };
  const TuttiBlock recvs[] = { { 1 - rank->rank, marks[0] - 4, 8 },
                               { 1 - rank->rank, marks[1] - 4, 8 } };
  char *output = mmap (NULL, marks[1] + 4, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

  g_assert_true (output != MAP_FAILED);
  rig_call (rank,
            (TuttiCall){ .op = TUTTI_SENDRECV,
                         .dtype = TUTTI_INT8,
                         .sends = sends,
                         .recvs = recvs,
                         .n_sends = 2,
                         .n_recvs = 2 },
            "two gigsfour gig", output);
  g_assert_true (memcmp (output + marks[0] - 4, "two gigs", 8) == 0);
  g_assert_true (memcmp (output + marks[1] - 4, "four gig", 8) == 0);
  munmap (output, marks[1] + 4);

  g_autoptr (GError) error = rig_try (
      rank, (TuttiCall){ .op = TUTTI_ALLREDUCE, .count = (uint64_t) 1 << 62 }, sends, output);
  rig_assert_says (error, "past the limit");
}

static void
test_offsets_past_32_bits (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, send_far_into_a_buffer);
}

static void
call_with_nothing (RigRank *rank)
{
  const TuttiBlock none[] = { { 0, 0, 0 }, { 1, 0, 0 }, { 2, 0, 0 }, { 3, 0, 0 } };
  const TuttiCall four = { .op = TUTTI_ALLREDUCE, .count = 4 };
  float data[8];

  for (TuttiOperator op = 0; op < TUTTI_N_OPERATORS; op++) {
    const int n = tutti_operator_lists_blocks (op) ? 4 : 0;
    rig_call (rank,
              (TuttiCall){ .op = op, .sends = none, .recvs = none, .n_sends = n, .n_recvs = n },
              NULL, NULL);
  }

  g_autoptr (GError) no_input = rig_try (rank, four, NULL, data);
  g_autoptr (GError) no_output = rig_try (rank, four, data, NULL);
  g_autoptr (GError) overlap = rig_try (rank, four, data, data + 3);
  rig_assert_says (no_input, "the input is NULL");
  rig_assert_says (no_output, "the output is NULL");
  rig_assert_says (overlap, "overlap");

  const int32_t one = 1;
  int32_t sum = 0;
  rig_call (rank, (TuttiCall){ .op = TUTTI_REDUCE, .dtype = TUTTI_INT32, .count = 1 }, &one,
            rank->rank == 0 ? &sum : NULL);
  g_assert_cmpint (sum, ==, rank->rank == 0 ? 4 : 0);
}

static void
test_empty_calls_and_unfit_buffers (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 2, .per_node = 2 }, call_with_nothing);
}

static void
exchange_unevenly (RigRank *rank)
{
  static const TuttiBlock sends[3][3] = { { { 0, 0, 0 }, { 1, 3, 2 }, { 2, 0, 0 } },
                                          { { 0, 0, 0 }, { 1, 0, 0 }, { 2, 0, 0 } },
                                          { { 0, 6, 5 }, { 1, 0, 1 }, { 2, 2, 3 } } };
  static const TuttiBlock recvs[3][3] = { { { 0, 0, 0 }, { 1, 0, 0 }, { 2, 1, 5 } },
                                          { { 0, 4, 2 }, { 1, 0, 0 }, { 2, 1, 1 } },
                                          { { 0, 0, 0 }, { 1, 0, 0 }, { 2, 3, 3 } } };
  static const char *const inputs[] = { "abcdefghijk", NULL, "ABCDEFGHIJK" };
  static const char *const expected[] = { ".GHIJK.", ".A..de.", "...CDE." };
  char output[] = ".......";

  rig_call (rank,
            (TuttiCall){ .op = TUTTI_ALLTOALLV,
                         .dtype = TUTTI_INT8,
                         .sends = sends[rank->rank],
                         .recvs = recvs[rank->rank],
                         .n_sends = 3,
                         .n_recvs = 3 },
            inputs[rank->rank], output);
  g_assert_cmpstr (output, ==, expected[rank->rank]);
}

static void
test_uneven_alltoallv_leaves_gaps (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 3 }, exchange_unevenly);
  rig_run ((RigJob){ .nodes = 3, .per_node = 1 }, exchange_unevenly);
}

static void
stay_in_bounds (RigRank *rank)
{
  static const uint64_t counts[] = { 1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025 };

  use_algorithm (rank);
  rank->choice.loop_bytes = 4096;
  for (size_t i = 0; i < G_N_ELEMENTS (counts); i++) {
    check (rank, (TuttiRequest){ .op = TUTTI_REDUCESCATTER, .bytes = 16 * counts[i] }, 2 * i + 1);
    check (
        rank,
        (TuttiRequest){
            .op = TUTTI_ALLREDUCE, .dtype = TUTTI_FP64, .in_place = TRUE, .bytes = 8 * counts[i] },
        2 * i + 2);
  }
}

static void
test_in_place_and_around_loop_sizes (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (2, 2, stay_in_bounds);
}

static void
assert_same_bits_everywhere (RigRank *rank, uint32_t bits)
{
  uint32_t all[8];

  rig_call (rank, (TuttiCall){ .op = TUTTI_ALLGATHER, .dtype = TUTTI_UINT32, .count = 1 }, &bits,
            all);
  for (int i = 0; i < rank->size; i++)
    g_assert_cmphex (all[i], ==, bits);
}

/* Partial sums travel as bf16, so each hop may round; one operation rounds once. */
static void
sum_bf16 (RigRank *rank)
{
  const uint16_t input = tutti_bf16_from_float (rank->rank == 0 ? 256 : 1);
  uint16_t sum = 0;

  use_algorithm (rank);
  rig_call (rank, (TuttiCall){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_BF16, .count = 1 }, &input,
            &sum);
  g_assert_cmpfloat (fabsf (tutti_bf16_to_float (sum) - 260), <=,
                     g_str_equal (rank->job->data, "mesh-oneshot") ? 0 : 4 * 260 / 256.0);
  assert_same_bits_everywhere (rank, sum);
}

static void
test_bf16_rounding (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (1, 5, sum_bf16);
}

/* The order of addition decides between 0, 1 and 2. A different rank comes late each time. */
static void
sum_with_cancellation (RigRank *rank)
{
  static const float inputs[] = { 1e8F, 1, -1e8F, 1 };
  float sums[4];

  use_algorithm (rank);
  for (int late = 0; late < 4; late++) {
    g_usleep (rank->rank == late ? 2000 : 0);
    rig_call (rank, (TuttiCall){ .op = TUTTI_ALLREDUCE, .count = 1 }, &inputs[rank->rank],
              &sums[late]);
    g_assert_true (sums[late] == sums[0]);
  }
  assert_same_bits_everywhere (rank, tutti_float_bits (sums[0]));
}

static void
test_same_bits_on_every_rank_every_time (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (2, 2, sum_with_cancellation);
}

static void
send_empty_and_to_self (RigRank *rank)
{
  const int self = rank->rank, peer = 1 - self;
  const TuttiBlock sends[] = {
    { peer, 0, 0 }, { peer, 0, 4 }, { peer, 0, 0 }, { peer, 4, 8 }, { self, 0, 1 }
  };
  const TuttiBlock recvs[] = { { peer, 8, 4 }, { peer, 0, 0 }, { peer, 0, 8 }, { self, 12, 1 } };
  TuttiCall call = { .op = TUTTI_SENDRECV,
                     .dtype = TUTTI_INT8,
                     .sends = sends,
                     .recvs = recvs,
                     .n_sends = 5,
                     .n_recvs = 4 };
  char output[14] = "";

  rig_call (rank, call, self == 0 ? "abcdefghijkl" : "ABCDEFGHIJKL", output);
  g_assert_cmpstr (output, ==, self == 0 ? "EFGHIJKLABCDa" : "efghijklabcdA");
  call.n_recvs = 3;
  g_autoptr (GError) error = rig_try (rank, call, "abcdefghijkl", output);
  rig_assert_says (error, "to itself");
}

static void
test_empty_sends_and_sends_to_self (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, send_empty_and_to_self);
}

static void
reduce_to_root (RigRank *rank)
{
  static const int32_t inputs[2][4] = { { 1, 2, 3, 4 }, { 4, 5, 6, 7 } }; /* read-only memory */
  static const int32_t expected[2][4] = { { 5, 7, 9, 11 }, { -1, -1, -1, -1 } };
  int32_t output[4] = { -1, -1, -1, -1 };

  use_algorithm (rank);
  rig_call (rank, (TuttiCall){ .op = TUTTI_REDUCE, .dtype = TUTTI_INT32, .count = 4 },
            inputs[rank->rank], output);
  g_assert_true (memcmp (output, expected[rank->rank], sizeof output) == 0);
}

static void
test_reduce_changes_only_the_roots_output (void **state G_GNUC_UNUSED)
{
  run_each_algorithm (1, 2, reduce_to_root);
  run_each_algorithm (2, 1, reduce_to_root);
}

/* All links of one rank are hundreds of times slower, since it only looks in every millisecond. */
static void
reduce_with_a_slow_rank (RigRank *rank)
{
  enum { COUNT = 1 << 18 };
  g_autofree int32_t *data = g_new (int32_t, COUNT);

  for (int i = 0; i < COUNT; i++)
    data[i] = i + rank->rank;
  use_algorithm (rank);
  rank->choice.split = 0.5;
  rank->choice.loop_bytes = COUNT;
  TuttiPrepared *prepared = rig_start (
      rank,
      (TuttiCall){ .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .in_place = TRUE, .count = COUNT },
      data, data);
  g_assert_cmpint (prepared->recipe->n_loops, ==, 4);
  while (rank->rank == 5 && !tutti_task_test (prepared->task))
    g_usleep (1000);
  rig_finish (rank, prepared);
  for (int i = 0; i < COUNT; i++)
    g_assert_cmpint (data[i], ==, 8 * i + 28);
}

static void
test_loops_do_not_deadlock_across_levels (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 2, .per_node = 4, .data = "parallel" }, reduce_with_a_slow_rank);
  rig_run ((RigJob){ .nodes = 2, .per_node = 4, .data = "pipeline" }, reduce_with_a_slow_rank);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_odd_rank_counts),
    cmocka_unit_test (test_average_divides_by_all_ranks),
    cmocka_unit_test (test_levels_of_one_rank),
    cmocka_unit_test (test_fewer_elements_than_ranks),
    cmocka_unit_test (test_offsets_past_32_bits),
    cmocka_unit_test (test_empty_calls_and_unfit_buffers),
    cmocka_unit_test (test_uneven_alltoallv_leaves_gaps),
    cmocka_unit_test (test_in_place_and_around_loop_sizes),
    cmocka_unit_test (test_bf16_rounding),
    cmocka_unit_test (test_same_bits_on_every_rank_every_time),
    cmocka_unit_test (test_empty_sends_and_sends_to_self),
    cmocka_unit_test (test_reduce_changes_only_the_roots_output),
    cmocka_unit_test (test_loops_do_not_deadlock_across_levels),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
