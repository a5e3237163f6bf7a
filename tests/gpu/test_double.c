/* The double must refuse what the real libraries refuse, or the other tests prove nothing. */
#include "tests/gpu/support.h"
#include "tests/testing.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 64, NCCL_BYTE = 0, INVALID_ARGUMENT = 4, INVALID_USAGE = 5 };

int ncclCommSplit (void *comm, int color, int key, void **child, void *config);

static const TuttiGpuRuntime *runtime;
static const TuttiNccl *nccl;
static TuttiNcclComm comms[2];
static void *buffers[2], *streams[2];

static int
start (void **state G_GNUC_UNUSED)
{
  for (int rank = 1; rank >= 0; rank--) {
    runtime = gpu_use (rank);
    buffers[rank] = gpu_allocate (BYTES);
    streams[rank] = gpu_stream_new ();
  }
  nccl = tutti_nccl ();
  return nccl->ncclCommInitAll (comms, 2, NULL);
}

static int
end (void **state G_GNUC_UNUSED)
{
  g_unsetenv ("DOUBLE_TIMEOUT");
  return nccl->ncclCommAbort (comms[0]) | nccl->ncclCommAbort (comms[1]);
}

static int
send_bytes (size_t bytes)
{
  return nccl->ncclSend (buffers[0], bytes, NCCL_BYTE, 1, comms[0], streams[0]);
}

static int
receive_bytes (size_t bytes)
{
  return nccl->ncclRecv (buffers[1], bytes, NCCL_BYTE, 0, comms[1], streams[1]);
}

static void
pass (size_t sent, size_t received)
{
  gpu_ok (nccl->ncclGroupStart () | send_bytes (sent) | receive_bytes (received));
  gpu_ok (nccl->ncclGroupEnd ());
  gpu_ok (runtime->DeviceSynchronize ());
}

static void
the_host_cannot_touch_device_memory (void **state G_GNUC_UNUSED)
{
  const pid_t child = fork ();
  int status = 0;

  if (child == 0) {
    setrlimit (RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    signal (SIGSEGV, SIG_DFL);
    _exit (*(volatile char *) buffers[0]);
  }
  assert_int_equal (waitpid (child, &status, 0), child);
  assert_true (WIFSIGNALED (status) && WTERMSIG (status) == SIGSEGV);
}

static void
a_buffer_must_be_the_device_s_and_long_enough (void **state G_GNUC_UNUSED)
{
  char on_host[BYTES] = { 0 };

  assert_int_equal (nccl->ncclSend (on_host, 1, NCCL_BYTE, 1, comms[0], NULL), INVALID_ARGUMENT);
  assert_int_equal (nccl->ncclSend (buffers[1], 1, NCCL_BYTE, 1, comms[0], NULL), INVALID_ARGUMENT);
  assert_int_equal (send_bytes (BYTES + 1), INVALID_ARGUMENT);
}

static void
first_contact_blocks_until_the_peer_comes (void **state G_GNUC_UNUSED)
{
  g_setenv ("DOUBLE_TIMEOUT", "0.05", TRUE);
  assert_int_not_equal (send_bytes (1), 0);
  assert_non_null (strstr (nccl->ncclGetLastError (NULL), "did not connect"));
}

static void
a_send_ends_only_with_its_receive (void **state G_GNUC_UNUSED)
{
  pass (1, 1);
  gpu_ok (send_bytes (1));
  for (int i = 0; i < 20; i++)
    assert_int_equal (runtime->StreamQuery (streams[0]), TUTTI_GPU_NOT_READY);
  gpu_ok (receive_bytes (1));
  gpu_ok (runtime->DeviceSynchronize ());
  gpu_ok (runtime->StreamQuery (streams[0]));
}

static void
sizes_must_match (void **state G_GNUC_UNUSED)
{
  TuttiNcclResult failure = 0;

  pass (8, 9);
  gpu_ok (nccl->ncclCommGetAsyncError (comms[1], &failure));
  assert_int_equal (failure, INVALID_USAGE);
}

static void
a_split_orders_ranks_by_key (void **state G_GNUC_UNUSED)
{
  for (int n_colors = 1; n_colors <= 2; n_colors++) {
    void *children[2];
    gpu_ok (nccl->ncclGroupStart ());
    for (int rank = 0; rank < 2; rank++)
      gpu_ok (ncclCommSplit (comms[rank], rank % n_colors, -rank, &children[rank], NULL));
    gpu_ok (nccl->ncclGroupEnd ());
    for (int rank = 0, size = 0, own = 0; rank < 2; rank++) {
      gpu_ok (nccl->ncclCommCount (children[rank], &size) |
              nccl->ncclCommUserRank (children[rank], &own));
      assert_int_equal (size, 2 / n_colors);
      assert_int_equal (own, n_colors == 1 ? 1 - rank : 0);
      gpu_ok (nccl->ncclCommDestroy (children[rank]));
    }
  }
}

static void
a_capture_fails_on_what_cuda_forbids (void **state G_GNUC_UNUSED)
{
  char on_host[BYTES] = { 0 };
  void *earlier, *memory, *graph;

  gpu_ok (GPU_CALL (EventCreate, (void **), &earlier));
  gpu_ok (GPU_CALL (EventRecord, (void *, void *), earlier, streams[0]));
  for (int i = 0; i < 6; i++) {
    gpu_begin_capture (streams[0]);
    const int result =
        i == 0   ? runtime->Malloc (&memory, 1)
        : i == 1 ? runtime->Free (buffers[0])
        : i == 2 ? runtime->Memcpy (buffers[0], on_host, 1, TUTTI_GPU_TO_DEVICE)
        : i == 3 ? runtime->DeviceSynchronize ()
        : i == 4 ? runtime->StreamQuery (streams[0])
                 : GPU_CALL (StreamWaitEvent, (void *, void *, unsigned), streams[0], earlier, 0);
    assert_int_equal (result, i < 5 ? 900 : 905);
    assert_int_equal (GPU_CALL (StreamEndCapture, (void *, void **), streams[0], &graph), 901);
  }
}

#define TEST(name) cmocka_unit_test_setup_teardown (name, start, end)

int
main (void)
{
  const struct CMUnitTest tests[] = {
    TEST (the_host_cannot_touch_device_memory),
    TEST (a_buffer_must_be_the_device_s_and_long_enough),
    TEST (first_contact_blocks_until_the_peer_comes),
    TEST (a_send_ends_only_with_its_receive),
    TEST (sizes_must_match),
    TEST (a_split_orders_ranks_by_key),
    TEST (a_capture_fails_on_what_cuda_forbids),
  };

  return cmocka_run_group_tests (tests, NULL, NULL);
}
