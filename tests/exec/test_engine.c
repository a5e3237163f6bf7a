/* Communicators, calls in flight, and ranks that disagree, freeze or leave. */
#include "base/core/error.h"
#include "exec/os/clock.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

static const TuttiCall sum_one = { .op = TUTTI_ALLREDUCE, .dtype = TUTTI_INT32, .count = 1 };

/* Starts the sum of the members' ranks in the job, on a new communicator. */
typedef struct {
  TuttiComm *comm;
  TuttiTeam *team;
  TuttiCache *cache;
  TuttiPrepared *prepared;
  int32_t input, sum;
  char scratch[4096];
} Subgroup;

static void
subgroup_start (Subgroup *group, RigRank *rank, const int *members, int size)
{
  TuttiCall call = sum_one;

  group->comm = tutti_comm_new (rank->engine, 1, members, size, 60, NULL);
  group->team = tutti_team_new (rank->cluster, members, size);
  group->cache =
      tutti_cache_new (group->comm, group->team,
                       (TuttiLimits){ sizeof group->scratch, FALSE, TUTTI_FOR_TUTTI }, NULL, NULL);
  group->input = rank->rank;
  call.rank = tutti_comm_rank (group->comm);
  call.n_ranks = tutti_comm_size (group->comm);
  group->prepared = tutti_cache_acquire (group->cache, &call, NULL);
  g_assert_nonnull (group->prepared);
  g_assert_true (tutti_task_start (
      group->prepared->task, &(TuttiBuffers){ &group->input, &group->sum, group->scratch }, NULL));
}

static int
subgroup_finish (Subgroup *group)
{
  g_assert_true (tutti_task_wait (group->prepared->task, NULL));
  tutti_cache_release (group->cache, group->prepared);
  tutti_cache_free (group->cache);
  tutti_team_free (group->team);
  tutti_comm_free (group->comm);
  return group->sum;
}

/* Ranks start the calls of different communicators in different orders. */
static void
overlap_groups (RigRank *rank)
{
  static const int upper[] = { 7, 6, 5, 4 };
  const int32_t inputs[] = { 1, 10, rank->rank };
  TuttiPrepared *prepared[3];
  int32_t sums[3];
  Subgroup group = { 0 };
  const int own = rank->rank;

  if (own >= 4 && own % 2 == 0)
    subgroup_start (&group, rank, upper, 4);
  for (int i = 0; i < 3; i++)
    prepared[i] = rig_start (rank, sum_one, &inputs[i], &sums[i]);
  if (own >= 4 && own % 2 != 0)
    subgroup_start (&group, rank, upper, 4);
  for (int i = 2; i >= 0; i--)
    rig_finish (rank, prepared[i]);
  g_assert_true (sums[0] == 8 && sums[1] == 80 && sums[2] == 28);
  g_assert_true (own < 4 || subgroup_finish (&group) == 22);
}

static void
test_calls_of_overlapping_groups_are_in_flight_together (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 2, .per_node = 4 }, overlap_groups);
}

typedef struct {
  TuttiCall first, others;
  const char *message;
} Disagreement;

/* A rank whose own part went well learns of it in its next call. */
static void
disagree (RigRank *rank)
{
  const Disagreement *disagreement = rank->job->data;
  g_autofree float *input = g_new0 (float, 409600);
  g_autofree float *output = g_new0 (float, 409600);
  g_autoptr (GError) error =
      rig_try (rank, rank->rank == 0 ? disagreement->first : disagreement->others, input, output);

  for (int i = 0; error == NULL && i < 2; i++)
    error = rig_try (rank, (TuttiCall){ .op = TUTTI_BARRIER }, NULL, NULL);
  rig_assert_says (error, disagreement->message);
  g_assert_cmpint (error->code, ==, TUTTI_ERROR_MISMATCH);
  rig_meet (rank);
}

static void
test_ranks_that_disagree_are_told_on_what (void **state G_GNUC_UNUSED)
{
  static const Disagreement disagreements[] = {
    { { .count = 409600 }, { .count = 409598 }, "409598" },
    { { .count = 409600 }, { .count = 1 }, "on the count" },
    { { .count = 0 }, { .count = 1 }, "on the count" },
    { { .count = 4, .dtype = TUTTI_INT32 }, { .count = 4 }, "on the data type" },
    { { .count = 4, .redop = TUTTI_MAX }, { .count = 4 }, "on the reduction" },
    { { .count = 4, .op = TUTTI_ALLGATHER }, { .count = 4 }, "on the operator" },
    { { .count = 4, .op = TUTTI_BROADCAST },
      { .count = 4, .op = TUTTI_BROADCAST, .root = 1 },
      "on the root" },
    { { .count = 4, .op = TUTTI_BROADCAST, .root = 1 },
      { .count = 4, .op = TUTTI_BROADCAST },
      "on the root" },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (disagreements); i++)
    rig_run ((RigJob){ .nodes = 2, .per_node = 2, .data = &disagreements[i] }, disagree);
}

static void
disagree_in_pair (RigRank *rank)
{
  const TuttiCall *calls = rank->job->data;
  g_autofree float *input = g_new0 (float, 20000);
  g_autofree float *output = g_new0 (float, 20000);
  g_autoptr (GError) error = rig_try (rank, calls[rank->rank], input, output);

  g_assert_error (error, TUTTI_ERROR, TUTTI_ERROR_MISMATCH);
  rig_meet (rank);
}

/* Two ranks leave out half of the argument check, but only in small calls. */
static void
test_a_pair_that_disagrees_fails_in_that_call (void **state G_GNUC_UNUSED)
{
  static const TuttiOperator ops[] = { TUTTI_BROADCAST, TUTTI_REDUCE, TUTTI_SCATTER };

  for (size_t i = 0; i < G_N_ELEMENTS (ops); i++)
    for (int root = 0; root < 2; root++) {
      const TuttiCall small = { .op = ops[i], .count = 4, .root = root };
      const TuttiCall pairs[][2] = {
        { small, { .op = ops[i], .count = 4, .root = !root } },
        { small, { .op = ops[i], .count = 10000, .root = root } },
      };
      for (size_t k = 0; k < G_N_ELEMENTS (pairs); k++)
        rig_run ((RigJob){ .nodes = 1, .per_node = 2, .data = pairs[k] }, disagree_in_pair);
    }
}

static void
choose_differently (RigRank *rank)
{
  int32_t sum;

  rank->choice.algo = g_intern_string (rank->rank == 0 ? "ring" : "mesh");
  g_autoptr (GError) error = rig_try (rank, sum_one, &rank->rank, &sum);
  rig_assert_says (error, "on the algorithm");
  rig_meet (rank);
}

static void
test_ranks_with_different_algorithms (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, choose_differently);
}

/* The sender waits for a ready signal that a receiver of so little would never send. */
static void
send_more_than_expected (RigRank *rank)
{
  const gboolean sends = rank->rank == 1;
  const TuttiBlock block = { !sends, 0, sends ? 100000 : 3 };
  g_autofree float *data = g_new0 (float, 100000);
  g_autoptr (GError) error = rig_try (rank,
                                      (TuttiCall){ .op = TUTTI_SENDRECV,
                                                   .sends = &block,
                                                   .recvs = &block,
                                                   .n_sends = sends,
                                                   .n_recvs = !sends },
                                      data, data);

  rig_assert_says (error, "rank 1 sends 100000 elements, and rank 0 expects 3");
  rig_meet (rank);
}

static void
test_a_pair_that_disagrees_on_the_count (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, send_more_than_expected);
}

/* In a ring, most ranks wait for one that is itself only waiting. */
static void
wait_for_a_missing_rank (RigRank *rank)
{
  static const int survivors[] = { 0, 1, 3, 4 };
  int32_t input[5] = { 0 }, output[5];
  TuttiCall call = sum_one;
  Subgroup group;

  call.count = 5;
  rank->choice.algo = g_intern_string ("ring");
  if (rank->rank != 2) {
    g_autoptr (GError) error = rig_try (rank, call, input, output);
    rig_assert_says (error, "rank 2 is frozen or has not made the call");
    g_assert_cmpint (error->code, ==, TUTTI_ERROR_TIMEOUT);
    g_assert_false (tutti_comm_check (rank->comm, NULL));
    subgroup_start (&group, rank, survivors, 4);
    g_assert_cmpint (subgroup_finish (&group), ==, 8);
  }
  rig_meet (rank);
}

static void
test_a_missing_rank_is_named_and_the_rest_go_on (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 5, .timeout = 0.3 }, wait_for_a_missing_rank);
}

static void
leave_before_the_call (RigRank *rank)
{
  int32_t sum;

  if (rank->rank == *(const int *) rank->job->data)
    return;
  g_autoptr (GError) error = rig_try (rank, sum_one, &rank->rank, &sum);
  g_assert_error (error, TUTTI_ERROR, TUTTI_ERROR_LOST);
  rig_assert_says (error, rank->rank == 0 ? "rank 1" : "rank 0");
}

static void
test_a_rank_that_left_unconnected_is_named (void **state G_GNUC_UNUSED)
{
  for (int leaver = 0; leaver < 2; leaver++)
    rig_run ((RigJob){ .nodes = 1, .per_node = 2, .data = &leaver }, leave_before_the_call);
}

static void
make_unfit_communicators (RigRank *rank)
{
  static const struct {
    int members[2];
    const char *message;
  } cases[] = { { { 0, 2 }, "not among" }, { { 1, 1 }, "twice" }, { { 0, 1 }, "this id already" } };

  for (size_t i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;
    g_assert_null (tutti_comm_new (rank->engine, 0, cases[i].members, 2, 1, &error));
    rig_assert_says (error, cases[i].message);
  }
}

static void
test_unfit_communicators_are_refused (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, make_unfit_communicators);
}

static void
await_a_wake (RigRank *rank)
{
  const double start = tutti_now ();

  tutti_engine_await (rank->engine, 0.02);
  g_assert_cmpfloat (tutti_now () - start, >=, 0.02);
  tutti_engine_wake (rank->engine);
  tutti_engine_await (rank->engine, 100);
  g_assert_cmpfloat (tutti_now () - start, <, 50);
}

static void
test_a_wait_ends_at_its_time_or_a_wake (void **state G_GNUC_UNUSED)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 1 }, await_a_wake);
}

/* The sanitizers bring an allocator of their own. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define COUNTS_ALLOCATIONS 1
static _Thread_local volatile unsigned n_allocations;
void *__libc_malloc (size_t size);

__attribute__ ((visibility ("default"))) void *
malloc (size_t size)
{
  n_allocations++;
  return __libc_malloc (size);
}

/* Pools may still grow a little, when a message first arrives early. */
static void
repeat_a_small_call (RigRank *rank)
{
  int32_t sum;

  rig_call (rank, sum_one, &rank->rank, &sum);
  const unsigned before = n_allocations;
  g_assert_cmpuint (before, >, 0);
  for (int i = 0; i < 5000; i++)
    rig_call (rank, sum_one, &rank->rank, &sum);
  g_assert_cmpuint (n_allocations - before, <, 20);
}
#endif

static void
test_a_repeated_call_allocates_nothing (void **state G_GNUC_UNUSED)
{
#ifdef COUNTS_ALLOCATIONS
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, repeat_a_small_call);
#else
  skip ();
#endif
}

static guint
count_descriptors (void)
{
  g_autoptr (GDir) folder = g_dir_open ("/proc/self/fd", 0, NULL);
  guint count = 0;

  while (g_dir_read_name (folder) != NULL)
    count++;
  return count;
}

static void
test_a_job_leaves_no_descriptor (void **state G_GNUC_UNUSED)
{
  const guint before = count_descriptors ();

  rig_run ((RigJob){ .nodes = 2, .per_node = 4 }, overlap_groups);
  assert_int_equal (count_descriptors (), before);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_calls_of_overlapping_groups_are_in_flight_together),
    cmocka_unit_test (test_ranks_that_disagree_are_told_on_what),
    cmocka_unit_test (test_a_pair_that_disagrees_fails_in_that_call),
    cmocka_unit_test (test_ranks_with_different_algorithms),
    cmocka_unit_test (test_a_pair_that_disagrees_on_the_count),
    cmocka_unit_test (test_a_missing_rank_is_named_and_the_rest_go_on),
    cmocka_unit_test (test_a_rank_that_left_unconnected_is_named),
    cmocka_unit_test (test_unfit_communicators_are_refused),
    cmocka_unit_test (test_a_wait_ends_at_its_time_or_a_wake),
    cmocka_unit_test (test_a_repeated_call_allocates_nothing),
    cmocka_unit_test (test_a_job_leaves_no_descriptor),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
