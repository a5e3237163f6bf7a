/* Usage: gpu_speed MEBIBYTES
 *
 * Measures on one GPU the cost of a round, and the kernel's share of the memory's bandwidth in a
 * sum of two vectors of that size. Exits with 1 if a share is below the target. */
#include "exec/bench/timing.h"
#include "exec/gpu/driver.h"
#include "exec/gpu/rounds/launches.h"
#include "exec/gpu/workspace.h"
#include "exec/os/clock.h"
#include "tests/gpu/support.h"

#include <stdio.h>

#define TARGET_SHARE 0.8

enum { N_TRIALS = 5, N_ROUNDS = 100, N_KERNELS = 8, MESSAGE_BYTES = 1024, MEBIBYTE = 1 << 20 };
enum { MEMORY_KILOHERTZ = 36, MEMORY_BUS_BITS = 37 }; /* CUDA's attributes of a device */

static const TuttiGpuRuntime *runtime;
static TuttiWorkspace *workspace;
static TuttiKernelArguments arguments;
static void *stream;

static void
launch (const TuttiKernelWord *words, int n_words, uint64_t n_tiles, void *dtype)
{
  TuttiKernelTable table = { { 0 } };
  GError *error = NULL;

  memcpy (table.words, words, n_words * sizeof *words);
  arguments.n_words = n_words;
  tutti_workspace_launch (workspace, *(TuttiDtype *) dtype, MIN (n_tiles, TUTTI_KERNEL_BLOCKS),
                          &arguments, table.words, stream, &error);
  g_assert_no_error (error);
}

/* Adds the input to the output. */
static void
queue_sum (TuttiDtype dtype, size_t bytes)
{
  const uint64_t count = bytes / tutti_dtype_size (dtype);
  const TuttiRun runs[] = { { 0, count, count, 1, TUTTI_OUTPUT },
                            { 0, count, count, 1, TUTTI_INPUT } };
  const TuttiRange ranges[] = { { &runs[0], 1, count }, { &runs[1], 1, count } };
  const TuttiOp op = {
    .kind = TUTTI_OP_REDUCE, .n_sources = 2, .count = count, .target = ranges[0], .sources = ranges
  };

  tutti_chains_write (&op, 1, tutti_dtype_size (dtype), launch, &dtype);
}

static void
queue_group (TuttiNcclComm comm)
{
  const TuttiNccl *nccl = tutti_nccl ();

  gpu_ok (nccl->ncclGroupStart ());
  gpu_ok (nccl->ncclSend (arguments.buffers[TUTTI_OUTPUT], MESSAGE_BYTES, 0, 0, comm, stream));
  gpu_ok (nccl->ncclRecv (arguments.buffers[TUTTI_INPUT], MESSAGE_BYTES, 0, 0, comm, stream));
  gpu_ok (nccl->ncclGroupEnd ());
}

static void
queue_steps (TuttiNcclComm comm, TuttiDtype dtype, size_t bytes, int n)
{
  for (int i = 0; i < n; i++) {
    if (comm != NULL)
      queue_group (comm);
    queue_sum (dtype, bytes);
  }
}

/* Returns: the median seconds of one of @n steps in a row: a group if there is a @comm, and a sum.
 * A graph leaves out the host's time to queue them. */
static double
time_steps (TuttiNcclComm comm, TuttiDtype dtype, size_t bytes, int n, gboolean in_graph)
{
  double times[N_TRIALS];
  void *graph = NULL;

  if (in_graph) {
    gpu_begin_capture (stream);
    queue_steps (comm, dtype, bytes, n);
    graph = gpu_end_capture (stream);
  }
  for (int trial = 0; trial < N_TRIALS; trial++) {
    const double start = tutti_now ();
    if (in_graph)
      gpu_ok (GPU_CALL (GraphLaunch, (void *, void *), graph, stream));
    else
      queue_steps (comm, dtype, bytes, n);
    gpu_ok (runtime->DeviceSynchronize ());
    times[trial] = (tutti_now () - start) / n;
  }
  if (in_graph)
    gpu_ok (GPU_CALL (GraphExecDestroy, (void *), graph));
  return tutti_median_time (times, N_TRIALS);
}

/* Zeros draw less power than real numbers, and can be faster. */
static void
fill_buffers (TuttiDtype dtype, size_t bytes)
{
  g_autofree char *numbers = g_malloc (MEBIBYTE);

  for (int i = TUTTI_INPUT; i <= TUTTI_OUTPUT; i++) {
    fill_randomly (numbers, MEBIBYTE / tutti_dtype_size (dtype), dtype, i);
    for (size_t at = 0; at < bytes; at += MEBIBYTE)
      gpu_upload (arguments.buffers[i] + at, numbers, MEBIBYTE);
  }
}

/* Returns: bytes a second, or 0 if the driver does not tell. */
static double
peak_bandwidth (void)
{
  const TuttiDriver *driver = tutti_driver (NULL);
  int kilohertz = 0, bits = 0;

  if (driver->is_hip || driver->DeviceGetAttribute (&kilohertz, MEMORY_KILOHERTZ, 0) != 0 ||
      driver->DeviceGetAttribute (&bits, MEMORY_BUS_BITS, 0) != 0)
    return 0;
  return 2e3 * kilohertz * bits / 8;
}

int
main (int argc, char **argv)
{
  static const TuttiDtype dtypes[] = { TUTTI_FP32, TUTTI_FP16, TUTTI_BF16 };
  const size_t bytes = (argc == 2 ? strtoul (argv[1], NULL, 10) : 1) * MEBIBYTE;
  TuttiNcclComm comm;
  GError *error = NULL;
  int status = 0;

  runtime = gpu_use (0);
  gpu_ok (tutti_nccl ()->ncclCommInitAll (&comm, 1, NULL));
  workspace = tutti_workspace_new (0, 0, &error);
  g_assert_no_error (error);
  stream = gpu_stream_new ();
  arguments =
      (TuttiKernelArguments){ { gpu_allocate (bytes), gpu_allocate (bytes) }, TUTTI_BY_SUM, 1, 0 };

  const double peak = peak_bandwidth ();
  for (int in_graph = FALSE; in_graph <= TRUE; in_graph++)
    printf (
        "a round of 1 KiB to the GPU itself%s: %.1f us, of which the kernel alone takes %.1f us\n",
        in_graph ? ", in a graph" : "",
        1e6 * time_steps (comm, TUTTI_FP32, MESSAGE_BYTES, N_ROUNDS, in_graph),
        1e6 * time_steps (NULL, TUTTI_FP32, MESSAGE_BYTES, N_ROUNDS, in_graph));
  for (size_t i = 0; i < G_N_ELEMENTS (dtypes); i++) {
    fill_buffers (dtypes[i], bytes);
    const double rate =
        3.0 * (double) bytes / time_steps (NULL, dtypes[i], bytes, N_KERNELS, FALSE);
    printf ("the kernel's sum of %s: %.1f GB/s", tutti_dtype_names[dtypes[i]], rate / 1e9);
    if (peak > 0)
      printf (", %.0f %% of the memory's %.0f GB/s (target %.0f %%)\n", 100 * rate / peak,
              peak / 1e9, 100 * TARGET_SHARE);
    else
      printf (", of a memory whose bandwidth is not known\n");
    status |= rate < TARGET_SHARE * peak;
  }
  tutti_workspace_free (workspace, 10);
  gpu_ok (tutti_nccl ()->ncclCommDestroy (comm));
  return status;
}
