/* What is registered, for how long, and what the NIC may still write. */
#include "base/core/error.h"
#include "exec/memory/heap.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"
#include "tests/verbs/fabric.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES ((size_t) 2 << 20)

static void
run (RigMain rank_main)
{
  rig_run ((RigJob){ .nodes = 2, .per_node = 1, .transport = &tutti_verbs_transport }, rank_main);
}

/* By the kernel's count, for the whole process. */
static size_t
pinned_bytes (void)
{
  g_autofree char *status = NULL;

  g_assert_true (g_file_get_contents ("/proc/self/status", &status, NULL, NULL));
  return g_ascii_strtoull (strstr (status, "VmPin:") + strlen ("VmPin:"), NULL, 10) << 10;
}

/* Rank 0 sends @value in every byte. */
static TuttiPrepared *
start_sending (RigRank *rank, char *data, size_t bytes, int value)
{
  memset (data, rank->rank == 0 ? value : 0, bytes);
  return rig_start_message (rank, 0, data, bytes);
}

static gboolean
is_all (const char *data, size_t bytes, int value)
{
  return data[0] == value && memcmp (data, data + 1, bytes - 1) == 0;
}

static void
transfer (RigRank *rank, char *data, size_t bytes, int value)
{
  rig_finish (rank, start_sending (rank, data, bytes, value));
  g_assert_true (is_all (data, bytes, value));
  rig_barrier (rank);
}

/* Returns: what is pinned once the endpoint is established. */
static size_t
settle (RigRank *rank)
{
  static char data[2][64 << 10];

  transfer (rank, data[rank->rank], sizeof data[0], 1);

  const size_t pinned = pinned_bytes ();
  rig_barrier (rank);
  return pinned;
}

static void
remap_between_messages (RigRank *rank)
{
  const size_t at_rest = settle (rank);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char *data = mmap (NULL, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);

  for (int value = 1; value <= 3; value++) {
    g_assert_true (mmap (data, BYTES, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == data);
    transfer (rank, data, BYTES, value);
    g_assert_cmpuint (pinned_bytes (), ==, at_rest);
    rig_barrier (rank);
  }
  munmap (data, BYTES);
}

static void
test_new_pages_at_an_old_address_get_the_data (void **state G_GNUC_UNUSED)
{
  run (remap_between_messages);
}

static void
use_the_heap (RigRank *rank)
{
  const size_t at_rest = settle (rank);

  for (int round = 0; round < 2; round++) {
    char *data = tutti_heap_alloc (BYTES, NULL);
    for (size_t part = 1; part <= 2; part++) {
      transfer (rank, data + part, BYTES / 4 * part, round + (int) part);
      g_assert_cmpuint (pinned_bytes (), ==, at_rest + 2 * BYTES);
      rig_barrier (rank);
    }
    tutti_heap_free (data);
    rig_barrier (rank);
    g_assert_cmpuint (pinned_bytes (), ==, at_rest);
    rig_barrier (rank);
  }
}

static void
test_long_lived_memory_is_pinned_once_until_it_is_freed (void **state G_GNUC_UNUSED)
{
  run (use_the_heap);
}

/* The receiver makes no progress, so only the NIC can be filling its buffer. It then gives up
 * while the sender has more to write. */
static void
abort_with_writes_to_come (RigRank *rank)
{
  g_autoptr (GError) reason = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "enough");
  g_autoptr (GError) error = NULL;
  char *data = tutti_heap_alloc (4 * BYTES, NULL);

  settle (rank);

  TuttiPrepared *prepared = start_sending (rank, data, 4 * BYTES, 5);
  if (rank->rank == 1) {
    while (*(volatile char *) data != 5)
      g_usleep (100);
    tutti_comm_abort (rank->comm, reason);
    memset (data, 9, 4 * BYTES);
  }
  g_assert_false (tutti_task_wait (prepared->task, &error));
  tutti_cache_release (rank->cache, prepared);
  for (int i = 0; i < 10; i++)
    tutti_engine_await (rank->engine, 0.03);
  g_assert_true (is_all (data, 4 * BYTES, rank->rank == 1 ? 9 : 5));
  tutti_heap_free (data);
}

static void
test_writes_go_straight_in_and_stop_when_a_call_fails (void **state G_GNUC_UNUSED)
{
  run (abort_with_writes_to_come);
}

/* After a fork, the parent's next store would move it to new pages that the NIC does not know. */
static void
fork_between_messages (RigRank *rank)
{
  g_autofree char *data = g_malloc (BYTES);
  int status = 0;

  tutti_region_add (data, BYTES);
  transfer (rank, data, BYTES, 1);
  rig_meet (rank);

  const pid_t child = rank->rank == 0 ? fork () : -1;
  if (child == 0) {
    tutti_region_remove (data, BYTES);
    g_usleep (300000);
    _exit (0);
  }
  rig_meet (rank);
  transfer (rank, data, BYTES, 2);
  if (child > 0)
    g_assert_true (waitpid (child, &status, 0) == child && status == 0);
  transfer (rank, data, BYTES, 3);
  tutti_region_remove (data, BYTES);
}

static void
test_a_fork_disturbs_nothing (void **state G_GNUC_UNUSED)
{
  run (fork_between_messages);
}

static int
count_descriptors (void)
{
  g_autoptr (GDir) folder = g_dir_open ("/proc/self/fd", 0, NULL);
  int count = 0;

  while (g_dir_read_name (folder) != NULL)
    count++;
  return count;
}

static void
talk (RigRank *rank)
{
  g_assert_cmpuint (settle (rank), ==, (size_t) 2 * (2 << 20));
}

static void
test_a_job_leaves_nothing_behind (void **state G_GNUC_UNUSED)
{
  const int n_descriptors = count_descriptors ();

  run (talk);
  assert_int_equal (pinned_bytes (), 0);
  assert_int_equal (count_descriptors (), n_descriptors);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_new_pages_at_an_old_address_get_the_data),
    cmocka_unit_test (test_long_lived_memory_is_pinned_once_until_it_is_freed),
    cmocka_unit_test (test_writes_go_straight_in_and_stop_when_a_call_fails),
    cmocka_unit_test (test_a_fork_disturbs_nothing),
    cmocka_unit_test (test_a_job_leaves_nothing_behind),
  };

  fabric_require ();
  fabric_name_nics (FABRIC_FIRST_NICS, NULL);
  return cmocka_run_group_tests (tests, NULL, NULL);
}
