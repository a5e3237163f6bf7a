/* The run time on its own, driven as an interface other than HCCL's would drive it. */
#include "base/core/error.h"
#include "exec/runtime/group.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { N_RANKS = 3, COUNT = 1000 };

static TuttiDevice devices[N_RANKS];
static TuttiStream *streams[N_RANKS];
static void *comms[N_RANKS];
static int32_t data[N_RANKS][COUNT];

/* One thread makes all ranks, which only a group allows. */
static int
join (void **state G_GNUC_UNUSED)
{
  TuttiRootInfo root;

  assert_true (tutti_root_info_make (&root, TUTTI_ROOT_LOCAL, NULL, NULL));
  tutti_group_start ();
  for (int rank = 0; rank < N_RANKS; rank++) {
    TuttiInitialiser initialiser = { &devices[rank], .result = &comms[rank] };
    tutti_device_init (&devices[rank], rank);
    tutti_comm_config_init (&initialiser.config);
    initialiser.config.exec_timeout = 60;
    initialiser.config.algos[TUTTI_ALLREDUCE].algo = "ring";
    assert_true (tutti_bootstrap_at_root (&initialiser.bootstrap, &root, N_RANKS, rank, NULL));
    assert_true (tutti_group_initialise (&initialiser, NULL));
    assert_non_null (streams[rank] = tutti_stream_new (&devices[rank], NULL));
  }
  assert_true (tutti_group_end (NULL));
  return 0;
}

static TuttiOrder
allreduce (int rank)
{
  const TuttiCall call = { .op = TUTTI_ALLREDUCE,
                           .dtype = TUTTI_INT32,
                           .redop = TUTTI_SUM,
                           .in_place = TRUE,
                           .count = COUNT,
                           .rank = rank,
                           .n_ranks = N_RANKS };

  return (TuttiOrder){ "allreduce", comms[rank],         streams[rank],
                       call,        .input = data[rank], .output = data[rank] };
}

static void
test_a_group_reduces (void **state G_GNUC_UNUSED)
{
  tutti_group_start ();
  for (int rank = 0; rank < N_RANKS; rank++) {
    const TuttiOrder order = allreduce (rank);
    for (int i = 0; i < COUNT; i++)
      data[rank][i] = (rank + 1) * i;
    assert_true (tutti_group_order (&order, NULL));
  }
  assert_true (tutti_group_end (NULL));
  for (int rank = 0; rank < N_RANKS; rank++) {
    assert_true (tutti_stream_wait (streams[rank], 60, NULL));
    for (int i = 0; i < COUNT; i++)
      assert_int_equal (data[rank][i], (1 + 2 + 3) * i);
  }
}

static void
test_the_config_names_the_algorithm (void **state G_GNUC_UNUSED)
{
  TuttiCommunicator *comm = comms[0];
  const TuttiOrder order = allreduce (0);
  const char *source;
  TuttiChoice choice;
  TUTTI_LOCK_DEVICE (comm->device);

  tutti_communicator_cache (comm, TUTTI_AS_ASKED);
  assert_true (tutti_choose (&comm->choosers[TUTTI_AS_ASKED], &order.call, &choice, &source, NULL));
  assert_string_equal (choice.algo, "ring");
  assert_string_equal (source, comm->config.names.algo);
}

static void
assert_refused (int code)
{
  const TuttiOrder order = allreduce (0);
  g_autoptr (GError) error = NULL;

  assert_false (tutti_group_order (&order, &error));
  assert_true (g_error_matches (error, TUTTI_ERROR, code));
}

static void
test_a_suspended_communicator_refuses_calls (void **state)
{
  tutti_communicator_suspend (comms[0]);
  assert_refused (TUTTI_ERROR_SUSPENDED);
  assert_true (tutti_communicator_resume (comms[0], NULL));
  test_a_group_reduces (state);
}

static void
test_a_destroyed_communicator_refuses_calls (void **state G_GNUC_UNUSED)
{
  for (int rank = 0; rank < N_RANKS; rank++)
    assert_true (tutti_group_destroy ("destroy", comms[rank], NULL));
  assert_refused (TUTTI_ERROR_INPUT);
  for (int rank = 0; rank < N_RANKS; rank++)
    tutti_stream_free (streams[rank]);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_a_group_reduces),
    cmocka_unit_test (test_the_config_names_the_algorithm),
    cmocka_unit_test (test_a_suspended_communicator_refuses_calls),
    cmocka_unit_test (test_a_destroyed_communicator_refuses_calls),
  };

  return cmocka_run_group_tests (tests, join, NULL);
}
