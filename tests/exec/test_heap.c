/* The heap, and messages that are read from it in place. */
#include "base/core/error.h"
#include "exec/memory/heap.h"
#include "tests/exec/rig.h"
#include "tests/testing.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t) 1 << 20)

static uint64_t
bytes_held (int fd)
{
  struct stat status;

  assert_int_equal (fstat (fd, &status), 0);
  return (uint64_t) status.st_blocks * 512;
}

static void
test_freed_pages_go_back_and_their_place_is_reused (void **state G_GNUC_UNUSED)
{
  char *first = tutti_heap_alloc (2 * MIB, NULL), *second = tutti_heap_alloc (2 * MIB, NULL);
  TuttiHeapPlace place;

  assert_int_equal (tutti_heap_locate (second + 5, &place), 2 * MIB - 5);
  assert_int_equal (place.offset, 2 * MIB + 5);
  assert_int_equal (bytes_held (place.fd), 4 * MIB);
  first[0] = 1;
  assert_false (tutti_heap_free (first + 1));
  assert_true (tutti_heap_free (first));
  assert_int_equal (bytes_held (place.fd), 2 * MIB);
  assert_int_equal (tutti_heap_locate (first, &place), 0);
  assert_int_equal (tutti_heap_locate (&place, &place), 0);

  first = tutti_heap_alloc (MIB, NULL);
  assert_int_equal (tutti_heap_locate (first, &place), MIB);
  assert_true (place.offset == 0 && first[0] == 0);
  assert_true (tutti_heap_free (first) && tutti_heap_free (second));
}

static void
test_too_much_is_refused (void **state G_GNUC_UNUSED)
{
  for (size_t bytes = SIZE_MAX; bytes >= (size_t) 1 << 47; bytes >>= 8) {
    g_autoptr (GError) error = NULL;
    assert_null (tutti_heap_alloc (bytes, &error));
    assert_non_null (error);
  }
}

static void
test_a_forked_child_leaves_its_parents_memory_alone (void **state G_GNUC_UNUSED)
{
  char *kept = tutti_heap_alloc (MIB, NULL);
  int status;

  kept[0] = 7;
  if (fork () == 0) {
    tutti_heap_free (kept);
    memset (tutti_heap_alloc (2 * MIB, NULL), 9, 2 * MIB);
    _exit (0);
  }
  assert_true (wait (&status) > 0 && status == 0);

  char *later = tutti_heap_alloc (MIB, NULL);
  assert_true (kept[0] == 7 && later[0] == 0);
  assert_true (tutti_heap_free (kept) && tutti_heap_free (later));
}

static void
run_as_threads_and_processes (RigMain rank_main)
{
  rig_run ((RigJob){ .nodes = 1, .per_node = 2 }, rank_main);
  rig_run ((RigJob){ .nodes = 1, .per_node = 2, .processes = TRUE }, rank_main);
}

/* Each buffer is new. At first the heap grows and is emptied; later one allocation keeps it. */
static void
sum_in_fresh_buffers (RigRank *rank)
{
  void *anchor = NULL;

  for (int round = 0; round < 24; round++) {
    const size_t count = 20001 + (size_t) (round % 5) * 70000;
    int32_t *input = tutti_heap_alloc (4 * count, NULL);
    int32_t *output = round % 2 ? input : tutti_heap_alloc (4 * count, NULL);

    if (round == 12)
      anchor = tutti_heap_alloc (1, NULL);
    for (size_t i = 0; i < count; i++)
      input[i] = (int32_t) i * (rank->rank + 1) + round;
    rig_call (rank,
              (TuttiCall){ .dtype = TUTTI_INT32, .count = count, .in_place = input == output },
              input, output);
    for (size_t i = 0; i < count; i++)
      g_assert_cmpint (output[i], ==, 3 * (int32_t) i + 2 * round);
    if (output != input)
      tutti_heap_free (output);
    tutti_heap_free (input);
  }
  tutti_heap_free (anchor);
}

static void
test_a_reused_address_gives_its_new_contents (void **state G_GNUC_UNUSED)
{
  run_as_threads_and_processes (sum_in_fresh_buffers);
}

/* Leaves a message from rank 0 wholly sent, and not yet looked at by rank 1. */
static TuttiPrepared *
leave_in_the_endpoint (RigRank *rank, char *buffer, size_t bytes)
{
  const TuttiCall call = {
    .op = TUTTI_BROADCAST, .dtype = TUTTI_UINT8, .count = bytes, .in_place = TRUE
  };
  TuttiPrepared *prepared = NULL;

  rank->choice.algo = g_intern_string ("mesh-oneshot");
  rig_call (rank, (TuttiCall){ .op = TUTTI_ALLREDUCE, .count = 1 }, &(float){ 0 }, &(float){ 0 });
  for (int turn = 1; turn >= 0; turn--) {
    if (rank->rank == turn)
      prepared = rig_start (rank, call, buffer, buffer);
    for (int i = 0; rank->rank == turn && i < 100; i++)
      tutti_engine_progress (rank->engine);
    rig_meet (rank);
  }
  return prepared;
}

/* No program may do this. A copy would have the old byte, and a send that made one would be over.
 */
static void
change_after_sending (RigRank *rank)
{
  char *buffer = tutti_heap_alloc (MIB / 16, NULL);
  TuttiPrepared *prepared = leave_in_the_endpoint (rank, buffer, MIB / 16);

  g_assert_true (tutti_task_is_running (prepared->task));
  buffer[0] = rank->rank == 0 ? 5 : 0;
  rig_meet (rank);
  rig_finish (rank, prepared);
  g_assert_cmpint (buffer[0], ==, 5);
  tutti_heap_free (buffer);
}

static void
test_a_message_from_the_heap_is_not_copied (void **state G_GNUC_UNUSED)
{
  run_as_threads_and_processes (change_after_sending);
}

static void
abort_and_free (RigRank *rank)
{
  g_autoptr (GError) reason = g_error_new (TUTTI_ERROR, TUTTI_ERROR_LOST, "enough");
  g_autoptr (GError) error = NULL;
  char *buffer = memset (tutti_heap_alloc (MIB, NULL), 1, MIB);
  TuttiPrepared *prepared = leave_in_the_endpoint (rank, buffer, MIB);

  if (rank->rank == 0) {
    tutti_comm_abort (rank->comm, reason);
    tutti_heap_free (g_steal_pointer (&buffer));
  }
  rig_meet (rank);
  g_assert_false (tutti_task_wait (prepared->task, &error));
  rig_assert_says (error, "enough");
  g_assert_true (buffer == NULL || memchr (buffer, 0, MIB) == NULL);
  tutti_cache_release (rank->cache, prepared);
  tutti_heap_free (buffer);
  rig_meet (rank);
}

static void
test_the_buffer_of_a_failed_call_is_not_read (void **state G_GNUC_UNUSED)
{
  run_as_threads_and_processes (abort_and_free);
}

/* Between two ranks, neither message needs to land. Which zero wins shows the operands' order. */
static void
reduce_without_a_receive_buffer (RigRank *rank)
{
  rank->choice.algo = g_intern_string ("mesh-oneshot");
  for (size_t count = 1; count < 200000; count *= 300) {
    g_autofree uint32_t *input = g_new (uint32_t, count);
    g_autofree uint32_t *output = g_new (uint32_t, count);

    for (size_t i = 0; i < count; i++)
      input[i] = (i + rank->rank) % 2 << 31;
    memset (rank->scratch, 3, 4 * count);
    rig_call (rank, (TuttiCall){ .redop = TUTTI_MIN, .count = count }, input, output);
    for (size_t i = 0; i < count; i++)
      g_assert_true (output[i] == i % 2 << 31 && ((char *) rank->scratch)[4 * i] == 3);
  }
}

static void
test_a_message_is_reduced_as_it_arrives_and_in_order (void **state G_GNUC_UNUSED)
{
  run_as_threads_and_processes (reduce_without_a_receive_buffer);
  rig_run ((RigJob){ .nodes = 2, .per_node = 1 }, reduce_without_a_receive_buffer);
}

int
main (void)
{
  const struct CMUnitTest tests[] = {
    cmocka_unit_test (test_freed_pages_go_back_and_their_place_is_reused),
    cmocka_unit_test (test_too_much_is_refused),
    cmocka_unit_test (test_a_forked_child_leaves_its_parents_memory_alone),
    cmocka_unit_test (test_a_reused_address_gives_its_new_contents),
    cmocka_unit_test (test_a_message_from_the_heap_is_not_copied),
    cmocka_unit_test (test_the_buffer_of_a_failed_call_is_not_read),
    cmocka_unit_test (test_a_message_is_reduced_as_it_arrives_and_in_order),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
