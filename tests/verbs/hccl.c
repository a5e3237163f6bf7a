/* The NIC switch and asynchronous errors through libhccl, with NICs named by a rank table. */
#include "exec/os/clock.h"
#include "tests/testing.h"
#include "tests/verbs/fabric.h"

#include <acl/acl.h>
#include <hccl/hccl.h>
#include <pthread.h>

#define COUNT (1 << 18)
#define BYTES (COUNT * sizeof (int32_t))
#define TABLE "/tmp/verbs-ranks.json"
#define DEADLINE_SECONDS 20

typedef struct {
  uint32_t rank;
  HcclComm comm;
  aclrtStream stream;
  int32_t *data;
  void (*scenario) (void *rank);
} Rank;

static pthread_barrier_t rendezvous;

static void
write_table (gboolean has_standby)
{
  g_autoptr (GString) text = g_string_new ("{\"version\": \"1.2\", \"status\": \"completed\", "
                                           "\"server_count\": \"2\", \"server_list\": [");

  for (int rank = 0; rank < 2; rank++) {
    g_string_append_printf (
        text,
        "{\"server_id\": \"s%d\", \"host_ip\": \"127.0.0.1\", \"device\": [{"
        "\"rank_id\": \"%d\", \"device_id\": \"%d\", \"device_ip\": \"10.77.0.%d\"",
        rank, rank, rank, 2 * rank + 1);
    if (has_standby)
      g_string_append_printf (text, ", \"backup_device_ip\": \"10.77.0.%d\"", 2 * rank + 2);
    g_string_append (text, rank == 0 ? "}]}, " : "}]}]}");
  }
  g_assert_true (g_file_set_contents (TABLE, text->str, -1, NULL));
}

static gpointer
be_rank (gpointer data)
{
  Rank *rank = data;

  g_assert_cmpint (aclrtSetDevice ((int32_t) rank->rank), ==, ACL_SUCCESS);
  g_assert_cmpint (aclrtCreateStream (&rank->stream), ==, ACL_SUCCESS);
  g_assert_cmpint (aclrtMalloc ((void **) &rank->data, BYTES, ACL_MEM_MALLOC_HUGE_FIRST), ==, 0);
  g_assert_cmpint (HcclCommInitClusterInfo (TABLE, rank->rank, &rank->comm), ==, HCCL_SUCCESS);
  rank->scenario (rank);
  pthread_barrier_wait (&rendezvous);
  g_assert_cmpint (HcclCommDestroy (rank->comm), ==, HCCL_SUCCESS);
  aclrtFree (rank->data);
  aclrtDestroyStream (rank->stream);
  aclrtResetDevice ((int32_t) rank->rank);
  return NULL;
}

static void
run (gboolean has_standby, void (*scenario) (void *rank))
{
  Rank ranks[] = { { .rank = 0, .scenario = scenario }, { .rank = 1, .scenario = scenario } };

  write_table (has_standby);
  GThread *other = g_thread_new ("rank", be_rank, &ranks[1]);
  be_rank (&ranks[0]);
  g_thread_join (other);
}

static void
start_sum (Rank *rank)
{
  for (int i = 0; i < COUNT; i++)
    rank->data[i] = i * (int) (rank->rank + 1);
  g_assert_cmpint (HcclAllReduce (rank->data, rank->data, COUNT, HCCL_DATA_TYPE_INT32,
                                  HCCL_REDUCE_SUM, rank->comm, rank->stream),
                   ==, HCCL_SUCCESS);
}

static HcclResult
async_error (const Rank *rank)
{
  HcclResult error = HCCL_E_RESERVED;

  g_assert_cmpint (HcclGetCommAsyncError (rank->comm, &error), ==, HCCL_SUCCESS);
  return error;
}

/* @nic is 0 for the primary and 1 for the standby. */
static void
expect_sum_on (Rank *rank, uint32_t nic)
{
  const FabricCounters before = fabric_counters ();

  start_sum (rank);
  g_assert_cmpint (aclrtSynchronizeStream (rank->stream), ==, ACL_SUCCESS);
  for (int i = 0; i < COUNT; i++)
    if (rank->data[i] != 3 * i)
      g_error ("element %d is wrong", i);
  pthread_barrier_wait (&rendezvous);

  const FabricCounters since = fabric_sent_since (&before);
  const uint64_t *own = &since.sent[(size_t) 2 * rank->rank];
  g_print ("  rank %u sent %" G_GUINT64_FORMAT " bytes on its primary NIC, %" G_GUINT64_FORMAT
           " on its standby\n",
           rank->rank, own[0], own[1]);
  g_assert_cmpuint (own[nic], >, BYTES * 9 / 10);
  g_assert_cmpuint (own[!nic], <, BYTES / 100);
  g_assert_cmpint (async_error (rank), ==, HCCL_SUCCESS);
}

static void
switch_and_return (void *data)
{
  Rank *rank = data;

  expect_sum_on (rank, 0);
  for (int nic = 1; nic >= 0; nic--) {
    g_assert_cmpint (
        HcclCommWorkingDevNicSet (rank->comm, (uint32_t[]){ 0, 1 }, (bool[]){ nic, nic }, 2), ==,
        HCCL_SUCCESS);
    expect_sum_on (rank, nic);
  }
}

static void
test_the_switch_moves_the_bytes (void **state G_GNUC_UNUSED)
{
  run (TRUE, switch_and_return);
}

static void
lose_link_after_a_sum (Rank *rank)
{
  expect_sum_on (rank, 0);
  pthread_barrier_wait (&rendezvous);
  if (rank->rank == 0)
    fabric_break (FABRIC_SILENCE, 2);
  pthread_barrier_wait (&rendezvous);
  start_sum (rank);
}

static void
fail_over (void *data)
{
  Rank *rank = data;

  lose_link_after_a_sum (rank);
  g_assert_cmpint (aclrtSynchronizeStream (rank->stream), ==, ACL_SUCCESS);
  g_assert_cmpint (rank->data[COUNT - 1], ==, 3 * (gint64) (COUNT - 1));
  expect_sum_on (rank, 1);
}

static void
test_a_standby_hides_a_lost_link (void **state G_GNUC_UNUSED)
{
  run (TRUE, fail_over);
  fabric_mend (FABRIC_SILENCE, 2);
}

static void
learn_of_the_error (void *data)
{
  Rank *rank = data;

  lose_link_after_a_sum (rank);
  for (const double end = tutti_now () + DEADLINE_SECONDS;
       async_error (rank) == HCCL_SUCCESS && tutti_now () < end;)
    g_usleep (50000);
  g_assert_cmpint (async_error (rank), ==, HCCL_E_REMOTE);

  const char *message = aclGetRecentErrMsg ();
  g_print ("  rank %u: %s\n", rank->rank, message);
  g_assert_true (g_regex_match_simple ("rank \\d to rank \\d.*rxe[02]:1: completion status 12",
                                       message, 0, 0));
  g_assert_cmpint (aclrtSynchronizeStream (rank->stream), !=, ACL_SUCCESS);
}

static void
test_the_last_link_gives_an_asynchronous_error (void **state G_GNUC_UNUSED)
{
  run (FALSE, learn_of_the_error);
  fabric_mend (FABRIC_SILENCE, 2);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_the_switch_moves_the_bytes),
    cmocka_unit_test (test_a_standby_hides_a_lost_link),
    cmocka_unit_test (test_the_last_link_gives_an_asynchronous_error),
  };

  fabric_require ();
  g_setenv ("HCCL_RDMA_TIMEOUT", "15", TRUE);
  g_setenv ("HCCL_RDMA_RETRY_CNT", "6", TRUE);
  pthread_barrier_init (&rendezvous, NULL, 2);
  g_assert_cmpint (aclInit (NULL), ==, ACL_SUCCESS);
  return cmocka_run_group_tests (tests, NULL, NULL);
}
