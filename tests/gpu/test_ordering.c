/* One thread drives three ranks on the double. Each race is run twice: as tutti is, and with its
 * guard taken out of the table of functions, which must give wrong results. */
#include "exec/gpu/communicator.h"
#include "exec/gpu/driver.h"
#include "tests/gpu/support.h"
#include "tests/testing.h"
#include "topologies/description/load.h"

enum { N = 3, N_CALLS = 2, COUNT = 300 };

void double_hold (int hold);
size_t double_bytes_in_use (void);

static const TuttiLimits limits = { 1 << 20, FALSE, TUTTI_FOR_NCCL };

static TuttiCluster *cluster;
static TuttiTeam *team;
static TuttiNcclComm comms[N];

/* Two reduce-scatters, each with its own buffers and streams. */
static TuttiGpuWork works[N_CALLS][N];

static void
upload_inputs (int call, int base)
{
  int values[N * COUNT];

  for (int rank = 0; rank < N; rank++) {
    gpu_use (rank);
    for (int i = 0; i < N * COUNT; i++)
      values[i] = base + 1000 * rank + i;
    gpu_upload ((void *) works[call][rank].input, values, sizeof values);
  }
}

static gboolean
is_right (int call, int base)
{
  gboolean are_all = TRUE;
  int values[COUNT];

  for (int rank = 0; rank < N; rank++) {
    gpu_use (rank);
    gpu_download (values, works[call][rank].output, sizeof values);
    for (int i = 0; i < COUNT; i++)
      are_all &= values[i] == N * (base + rank * COUNT + i) + 1000 * (0 + 1 + 2);
  }
  return are_all;
}

static void
start (const TuttiPlan *plan, const char *algo)
{
  TuttiSelector selector = { plan, tutti_choice_open (), limits };
  GError *error = NULL;

  selector.asked.algo = g_intern_string (algo);
  gpu_ok (tutti_nccl_finish ("", tutti_nccl ()->ncclCommInitAll (comms, N, NULL), comms, N, 10));
  for (int rank = 0; rank < N; rank++) {
    TuttiGpuCommunicator *communicator =
        tutti_gpu_communicator_new (comms[rank], team, &selector, 0.5, &error);
    assert_no_error (error);
    gpu_use (rank);
    for (int call = 0; call < N_CALLS; call++)
      works[call][rank] =
          (TuttiGpuWork){ communicator,
                          { TUTTI_REDUCESCATTER, TUTTI_INT32, TUTTI_SUM, rank, N, .count = COUNT },
                          gpu_allocate (sizeof (int[N][COUNT])),
                          gpu_allocate (sizeof (int[COUNT])),
                          gpu_stream_new () };
  }
  upload_inputs (0, 10000);
  upload_inputs (1, 20000);
}

static int
end (void **state G_GNUC_UNUSED)
{
  double_hold (FALSE);
  g_unsetenv ("DOUBLE_POLLS");
  for (int rank = 0; rank < N; rank++) {
    tutti_nccl ()->ncclCommAbort (comms[rank]);
    tutti_gpu_communicator_free (works[0][rank].communicator);
    for (int call = 0; call < N_CALLS; call++) {
      gpu_free ((void *) works[call][rank].input);
      gpu_free (works[call][rank].output);
    }
  }
  return double_bytes_in_use () == 0 ? 0 : -1;
}

static void
enqueue (const TuttiGpuWork *some, int n)
{
  GError *error = NULL;

  tutti_gpu_enqueue (some, n, &error);
  assert_no_error (error);
}

static int
ignore_event (void *stream G_GNUC_UNUSED, void *event G_GNUC_UNUSED, unsigned flags G_GNUC_UNUSED)
{
  return 0;
}

static void
expect_event_to_matter (void (*race) (void))
{
  TuttiDriver *driver = (TuttiDriver *) tutti_driver (NULL);
  const TuttiDriver whole = *driver;

  start (NULL, "ring");
  race ();
  assert_true (is_right (0, 10000) && is_right (1, 20000));
  driver->StreamWaitEvent = ignore_event;
  race ();
  *driver = whole;
  assert_false (is_right (0, 10000) && is_right (1, 20000));
}

static void
race_two_streams (void)
{
  double_hold (TRUE);
  enqueue (works[0], N_CALLS * N);
  double_hold (FALSE);
}

static void
calls_on_two_streams_need_the_event (void **state G_GNUC_UNUSED)
{
  expect_event_to_matter (race_two_streams);
}

static void
capture (int call, void **graphs)
{
  for (int rank = 0; rank < N; rank++)
    gpu_begin_capture (works[call][rank].stream);
  enqueue (works[call], N);
  for (int rank = 0; rank < N; rank++)
    graphs[rank] = gpu_end_capture (works[call][rank].stream);
}

static void
launch (int call, void **graphs)
{
  for (int rank = 0; rank < N; rank++)
    gpu_ok (GPU_CALL (GraphLaunch, (void *, void *), graphs[rank], works[call][rank].stream));
}

static void
destroy (void **graphs)
{
  for (int rank = 0; rank < N; rank++)
    gpu_ok (GPU_CALL (GraphExecDestroy, (void *), graphs[rank]));
}

static void
race_with_graph (int captured)
{
  void *graphs[N];

  capture (captured, graphs);
  double_hold (TRUE);
  for (int call = 0; call < N_CALLS; call++)
    if (call == captured)
      launch (call, graphs);
    else
      enqueue (works[call], N);
  double_hold (FALSE);
  destroy (graphs);
}

static void
race_graph_then_call (void)
{
  race_with_graph (0);
}

static void
race_call_then_graph (void)
{
  race_with_graph (1);
}

static void
a_call_after_a_graph_needs_the_event (void **state G_GNUC_UNUSED)
{
  expect_event_to_matter (race_graph_then_call);
}

static void
a_graph_after_a_call_needs_the_event (void **state G_GNUC_UNUSED)
{
  expect_event_to_matter (race_call_then_graph);
}

static void
make_wait (int rank, int waiting, int awaited)
{
  void *event;

  gpu_use (rank);
  gpu_ok (GPU_CALL (EventCreate, (void **), &event));
  gpu_ok (GPU_CALL (EventRecord, (void *, void *), event, works[awaited][rank].stream));
  gpu_ok (GPU_CALL (StreamWaitEvent, (void *, void *, unsigned), works[waiting][rank].stream, event,
                    0));
}

static void
race_two_branches (void)
{
  void *graphs[N];

  for (int rank = 0; rank < N; rank++) {
    gpu_begin_capture (works[0][rank].stream);
    make_wait (rank, 1, 0);
  }
  enqueue (works[0], N_CALLS * N);
  for (int rank = 0; rank < N; rank++) {
    make_wait (rank, 0, 1);
    graphs[rank] = gpu_end_capture (works[0][rank].stream);
  }
  double_hold (TRUE);
  launch (0, graphs);
  double_hold (FALSE);
  destroy (graphs);
}

static void
branches_of_one_graph_need_the_event (void **state G_GNUC_UNUSED)
{
  expect_event_to_matter (race_two_branches);
}

static void
a_graph_runs_only_when_launched_and_reads_new_inputs (void **state G_GNUC_UNUSED)
{
  void *graphs[N];

  start (NULL, "nhr");
  capture (0, graphs);
  assert_false (is_right (0, 10000));
  for (int base = 1; base <= 3; base++) {
    upload_inputs (0, base);
    launch (0, graphs);
    assert_true (is_right (0, base));
  }
  destroy (graphs);
}

static TuttiNccl whole_nccl;

static TuttiNcclResult
end_group_without_a_poll (void)
{
  const TuttiNcclResult result = whole_nccl.ncclGroupEnd ();
  return result == TUTTI_NCCL_IN_PROGRESS ? 0 : result;
}

/* A mesh has one round, so the library has no cause to refuse anything. */
static void
a_non_blocking_communicator_needs_the_poll (void **state G_GNUC_UNUSED)
{
  TuttiNccl *nccl = (TuttiNccl *) tutti_nccl ();

  g_setenv ("DOUBLE_POLLS", "3", TRUE);
  start (NULL, "mesh");
  enqueue (works[0], N);
  assert_true (is_right (0, 10000));

  whole_nccl = *nccl;
  nccl->ncclGroupEnd = end_group_without_a_poll;
  enqueue (works[1], N);
  *nccl = whole_nccl;
  gpu_ok (tutti_nccl_finish ("", TUTTI_NCCL_IN_PROGRESS, comms, N, 10));
  assert_false (is_right (1, 20000));
}

static void
the_poll_has_a_timeout (void **state G_GNUC_UNUSED)
{
  g_autoptr (GError) error = NULL;

  g_setenv ("DOUBLE_POLLS", "1", TRUE);
  start (NULL, "ring");
  assert_false (tutti_gpu_enqueue (works[0], 1, &error));
  assert_error_says (error, "still in progress after 0.5 s");
}

static int n_polls;

static TuttiNcclResult
count_poll (TuttiNcclComm comm, TuttiNcclResult *result)
{
  g_usleep (1000);
  g_atomic_int_inc (&n_polls);
  return whole_nccl.ncclCommGetAsyncError (comm, result);
}

static void *
enqueue_alone (void *error)
{
  tutti_gpu_enqueue (works[0], 1, error);
  return NULL;
}

/* The real library frees a communicator that is aborted. */
static void
no_poll_follows_a_cancellation (void **state G_GNUC_UNUSED)
{
  TuttiNccl *nccl = (TuttiNccl *) tutti_nccl ();
  g_autoptr (GError) error = NULL;

  g_setenv ("DOUBLE_POLLS", "1", TRUE);
  start (NULL, "ring");
  whole_nccl = *nccl;
  nccl->ncclCommGetAsyncError = count_poll;

  GThread *caller = g_thread_new (NULL, enqueue_alone, &error);
  while (g_atomic_int_get (&n_polls) == 0)
    g_usleep (100);
  tutti_gpu_communicator_cancel (works[0][0].communicator);

  const int n_before = g_atomic_int_get (&n_polls);
  g_thread_join (caller);
  *nccl = whole_nccl;
  assert_int_equal (n_polls, n_before);
  assert_non_null (error);
}

static void
the_current_device_is_kept (void **state G_GNUC_UNUSED)
{
  int device = 0;

  start (NULL, "ring");
  gpu_use (6);
  TuttiSelector selector = { NULL, tutti_choice_open (), { 4096, TRUE, TUTTI_FOR_TUTTI } };
  tutti_gpu_communicator_free (tutti_gpu_communicator_new (comms[1], team, &selector, 1, NULL));
  enqueue (works[0], N);
  gpu_ok (GPU_CALL (GetDevice, (int *), &device));
  assert_int_equal (device, 6);
}

static TuttiPlan *
plan_with (const char *algo)
{
  TuttiPlan *plan = tutti_plan_new (cluster, limits.buffer_bytes, FALSE, NULL);
  TuttiPlanSample sample = { 3600, 3600, tutti_choice_open (), tutti_choice_open (), 1e-5 };

  sample.choice.algo = g_intern_string (algo);
  tutti_plan_add (plan, (TuttiShape){ N, 1 }, TUTTI_REDUCESCATTER, &sample, 1);
  return plan;
}

static void
only_what_the_plan_covers_is_lowered (void **state)
{
  g_autoptr (TuttiPlan) plan = plan_with ("ring");
  gboolean is_lowered = FALSE;

  start (plan, NULL);
  /* More calls than the cache keeps. */
  for (int i = 0; i < 3000; i++) {
    TuttiCall call = works[0][0].call;
    call.count = i % 1500 == 0 ? COUNT : 1000 + i;
    assert_true (tutti_gpu_is_lowered (works[0][0].communicator, &call, &is_lowered, NULL));
    assert_int_equal (is_lowered, call.count == COUNT);
  }
  /* The lowered call reads what the library's call before it writes. */
  TuttiGpuWork batch[2 * N];
  for (int rank = 0; rank < N; rank++) {
    TuttiGpuWork *pair = &batch[(ptrdiff_t) 2 * rank];
    pair[0] = works[0][rank];
    pair[1] = works[1][rank];
    pair[0].call = (TuttiCall){ TUTTI_BROADCAST, TUTTI_INT32, .rank = rank,
                                .n_ranks = N,    .root = 1,   .count = (uint64_t) N * COUNT };
    pair[0].output = (void *) pair[1].input;
    pair[0].stream = pair[1].stream;
  }
  enqueue (batch, 2 * N);
  assert_true (is_right (1, 10000));
  assert_int_equal (end (state), 0);
}

static void
no_scratch_is_taken_if_nothing_is_lowered (void **state)
{
  g_autoptr (TuttiPlan) plan = plan_with ("vendor");

  start (plan, NULL);
  assert_int_equal (double_bytes_in_use (), sizeof (int[N_CALLS][N][N + 1][COUNT]));
  enqueue (works[0], N);
  assert_true (is_right (0, 10000));
  assert_int_equal (end (state), 0);
}

static void
one_wrong_work_keeps_all_from_being_queued (void **state G_GNUC_UNUSED)
{
  static const char *const messages[] = { "is NULL", "multiples of its size", "overlap",
                                          "rank 0 of 3 was made on rank 2", "ring" };

  start (NULL, "ring");
  for (size_t i = 0; i < G_N_ELEMENTS (messages); i++) {
    TuttiGpuWork batch[N] = { works[0][0], works[0][1], works[0][2] }, *last = &batch[N - 1];
    g_autoptr (GError) error = NULL;
    last->output = i == 0 ? NULL : i == 2 ? (void *) last->input : (char *) last->output + (i == 1);
    last->call.rank = i == 3 ? 0 : 2;
    last->call.op = i == 4 ? TUTTI_BARRIER : TUTTI_REDUCESCATTER;
    assert_false (tutti_gpu_enqueue (batch, N, &error));
    assert_error_says (error, messages[i]);
  }
  enqueue (works[1], N);
  assert_true (is_right (1, 20000));
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test_teardown (calls_on_two_streams_need_the_event, end),
    cmocka_unit_test_teardown (a_call_after_a_graph_needs_the_event, end),
    cmocka_unit_test_teardown (a_graph_after_a_call_needs_the_event, end),
    cmocka_unit_test_teardown (branches_of_one_graph_need_the_event, end),
    cmocka_unit_test_teardown (a_graph_runs_only_when_launched_and_reads_new_inputs, end),
    cmocka_unit_test_teardown (a_non_blocking_communicator_needs_the_poll, end),
    cmocka_unit_test_teardown (the_poll_has_a_timeout, end),
    cmocka_unit_test_teardown (no_poll_follows_a_cancellation, end),
    cmocka_unit_test_teardown (the_current_device_is_kept, end),
    cmocka_unit_test (only_what_the_plan_covers_is_lowered),
    cmocka_unit_test (no_scratch_is_taken_if_nothing_is_lowered),
    cmocka_unit_test_teardown (one_wrong_work_keeps_all_from_being_queued, end),
  };

  gpu_use (0);
  cluster = tutti_cluster_of_hosts (1, N, NULL);
  team = tutti_team_of_shape (cluster, (TuttiShape){ N, 1 }, 0);
  return cmocka_run_group_tests (tests, NULL, NULL);
}
