/* A program against <tutti/gpu.h>. "probe" prints what the probes and an initialisation say;
 * "threads" runs eight ranks on host memory, and so needs the test double. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/gpu.h>

enum { N = 8, ROOT = 3 };

static const int devices[N] = { 0, 1, 2, 3, 4, 5, 6, 7 };

#define CHECK(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      printf ("line %d: %s (%s)\n", __LINE__, #condition, tutti_gpu_last_error ());                \
      exit (1);                                                                                    \
    }                                                                                              \
  } while (0)
#define CALL(call) CHECK ((call) == TUTTI_GPU_OK)

static void
reduce_all_ways (TuttiGpuRank me)
{
  const float mine = (float) me.rank + 1, results[] = { [TUTTI_GPU_SUM] = 36,
                                                        [TUTTI_GPU_PROD] = 40320,
                                                        [TUTTI_GPU_MIN] = 1,
                                                        [TUTTI_GPU_MAX] = 8,
                                                        [TUTTI_GPU_AVG] = 4.5F };
  float result = 0;

  for (TuttiGpuOp op = TUTTI_GPU_SUM; op <= TUTTI_GPU_AVG; op++) {
    CALL (tutti_gpu_all_reduce (me, &mine, &result, 1, TUTTI_GPU_FP32, op));
    CHECK (result == results[op]);
  }
  CALL (tutti_gpu_reduce (me, &mine, &result, 1, TUTTI_GPU_FP32, TUTTI_GPU_SUM, ROOT));
  CHECK (result == (me.rank == ROOT ? 36 : 4.5F));
}

static void
move_all_ways (TuttiGpuRank me)
{
  int blocks[N], all[N], one = 0;

  for (int i = 0; i < N; i++)
    blocks[i] = 100 * me.rank + i;
  CALL (tutti_gpu_all_gather (me, blocks, all, 1, TUTTI_GPU_INT32));
  CHECK (all[0] == 0 && all[7] == 700);
  CALL (tutti_gpu_all_to_all (me, blocks, all, 1, TUTTI_GPU_INT32));
  CHECK (all[5] == 500 + me.rank);
  CALL (tutti_gpu_gather (me, &blocks[1], all, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (all[6] == (me.rank == ROOT ? 601 : 600 + me.rank));
  CALL (tutti_gpu_broadcast (me, blocks, &one, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (one == 300);
  CALL (tutti_gpu_scatter (me, blocks, &one, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (one == 300 + me.rank);
  CALL (tutti_gpu_reduce_scatter (me, blocks, &one, 1, TUTTI_GPU_INT32, TUTTI_GPU_SUM));
  CHECK (one == 2800 + N * me.rank);
  CALL (tutti_gpu_group_start ());
  CALL (tutti_gpu_recv (me, &one, 1, TUTTI_GPU_INT32, (me.rank + N - 1) % N));
  CALL (tutti_gpu_send (me, &me.rank, 1, TUTTI_GPU_INT32, (me.rank + 1) % N));
  CALL (tutti_gpu_group_end ());
  CHECK (one == (me.rank + N - 1) % N);
}

static void *
run_rank (void *device)
{
  TuttiGpuRank me = { NULL, *(const int *) device, NULL };

  CALL (
      (me.rank % 2 == 0 ? tutti_gpu_comms_wait : tutti_gpu_comms_init) (devices, N, 30, &me.comms));
  reduce_all_ways (me);
  move_all_ways (me);
  CALL (tutti_gpu_check (me));
  CHECK (tutti_gpu_broadcast (me, NULL, NULL, 0, TUTTI_GPU_INT8, N) == TUTTI_GPU_INVALID_ARGUMENT);
  CHECK (tutti_gpu_send (me, NULL, 0, (TuttiGpuType) 99, 0) == TUTTI_GPU_INVALID_ARGUMENT);
  CHECK (tutti_gpu_group_end () == TUTTI_GPU_INVALID_USAGE);
  return me.comms;
}

static void
run_threads (void)
{
  pthread_t threads[N];
  TuttiGpuComms *comms;
  void *result = NULL;

  CHECK (tutti_gpu_comms_wait (devices, N, 0.01, &comms) == TUTTI_GPU_TIMEOUT);
  CHECK (tutti_gpu_comms_init ((int[]){ 0, 9 }, 2, 1, &comms) == TUTTI_GPU_DEVICE_ERROR);
  CHECK (tutti_gpu_comms_init ((int[]){ 1, 1 }, 2, 1, &comms) == TUTTI_GPU_INVALID_ARGUMENT);
  for (int i = 0; i < N; i++)
    CHECK (pthread_create (&threads[i], NULL, run_rank, (void *) &devices[i]) == 0);
  for (int i = 0; i < N; i++)
    CHECK (pthread_join (threads[i], &result) == 0);
  CHECK (*(int *) dlsym (dlopen (tutti_gpu_library (), RTLD_NOW), "double_n_inits") == 1);
  CALL (tutti_gpu_comms_destroy (result, 0));
  CHECK (tutti_gpu_comms_destroy (result, 0) == TUTTI_GPU_INVALID_ARGUMENT);
}

int
main (int argc, char **argv)
{
  const char *library = tutti_gpu_library ();
  TuttiGpuComms *comms = NULL;

  printf ("%s\n%d %d %d\n", library != NULL ? library : "none", tutti_gpu_has_all_reduce (),
          tutti_gpu_has_all_gather (), tutti_gpu_has_broadcast ());
  if (argc > 1 && strcmp (argv[1], "threads") == 0) {
    run_threads ();
    return 0;
  }

  const double timeout = argc > 1 && strcmp (argv[1], "impatient") == 0 ? 0.1 : 30;
  TuttiGpuStatus status = tutti_gpu_comms_init (devices, 1, timeout, &comms);
  if (status == TUTTI_GPU_OK) {
    status =
        tutti_gpu_all_gather ((TuttiGpuRank){ comms, 0, NULL }, devices, &argc, 0, TUTTI_GPU_INT8);
    tutti_gpu_comms_destroy (comms, 0);
  }
  printf ("%d %s\n", status, tutti_gpu_last_error ());
  return 0;
}
