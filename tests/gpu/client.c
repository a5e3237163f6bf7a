/* A program against <tutti/gpu.h>. "probe" prints what the probes and an initialisation say;
 * "threads" runs eight ranks, and so needs the test double. */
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

/* Memory that both the host and the GPU may use. */
typedef struct {
  float mine, result;
  int rank, blocks[N], all[N], one;
} Managed;

static int (*synchronize) (void);

#define FINISH(call) CHECK ((call) == TUTTI_GPU_OK && synchronize () == 0)

static void *
find_in_double (const char *prefix, const char *name)
{
  char whole[64];

  snprintf (whole, sizeof whole, "%s%s", prefix, name);
  return dlsym (dlopen (tutti_gpu_library (), RTLD_NOW), whole);
}

static void *
find_in_runtime (const char *name)
{
  return find_in_double (strstr (tutti_gpu_library (), "librccl") != NULL ? "hip" : "cuda", name);
}

static void
reduce_all_ways (TuttiGpuRank me, Managed *data)
{
  const float results[] = { [TUTTI_GPU_SUM] = 36,
                            [TUTTI_GPU_PROD] = 40320,
                            [TUTTI_GPU_MIN] = 1,
                            [TUTTI_GPU_MAX] = 8,
                            [TUTTI_GPU_AVG] = 4.5F };

  data->mine = (float) me.rank + 1;
  for (TuttiGpuOp op = TUTTI_GPU_SUM; op <= TUTTI_GPU_AVG; op++) {
    FINISH (tutti_gpu_all_reduce (me, &data->mine, &data->result, 1, TUTTI_GPU_FP32, op));
    CHECK (data->result == results[op]);
  }
  FINISH (
      tutti_gpu_reduce (me, &data->mine, &data->result, 1, TUTTI_GPU_FP32, TUTTI_GPU_SUM, ROOT));
  CHECK (data->result == (me.rank == ROOT ? 36 : 4.5F));
}

static void
move_all_ways (TuttiGpuRank me, Managed *data)
{
  int *blocks = data->blocks, *all = data->all, *one = &data->one;

  data->rank = me.rank;
  for (int i = 0; i < N; i++)
    blocks[i] = 100 * me.rank + i;
  FINISH (tutti_gpu_all_gather (me, blocks, all, 1, TUTTI_GPU_INT32));
  CHECK (all[0] == 0 && all[7] == 700);
  FINISH (tutti_gpu_all_to_all (me, blocks, all, 1, TUTTI_GPU_INT32));
  CHECK (all[5] == 500 + me.rank);
  FINISH (tutti_gpu_gather (me, &blocks[1], all, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (all[6] == (me.rank == ROOT ? 601 : 600 + me.rank));
  FINISH (tutti_gpu_broadcast (me, blocks, one, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (*one == 300);
  FINISH (tutti_gpu_scatter (me, blocks, one, 1, TUTTI_GPU_INT32, ROOT));
  CHECK (*one == 300 + me.rank);
  FINISH (tutti_gpu_reduce_scatter (me, blocks, one, 1, TUTTI_GPU_INT32, TUTTI_GPU_SUM));
  CHECK (*one == 2800 + N * me.rank);
  CALL (tutti_gpu_group_start ());
  CALL (tutti_gpu_recv (me, one, 1, TUTTI_GPU_INT32, (me.rank + N - 1) % N));
  CALL (tutti_gpu_send (me, &data->rank, 1, TUTTI_GPU_INT32, (me.rank + 1) % N));
  FINISH (tutti_gpu_group_end ());
  CHECK (*one == (me.rank + N - 1) % N);
}

static void *
run_rank (void *device)
{
  TuttiGpuRank me = { NULL, *(const int *) device, NULL };
  Managed *data;

  CALL (
      (me.rank % 2 == 0 ? tutti_gpu_comms_wait : tutti_gpu_comms_init) (devices, N, 30, &me.comms));
  CHECK (((int (*) (int)) find_in_runtime ("SetDevice")) (me.rank) == 0);
  CHECK (((int (*) (Managed **, size_t, unsigned)) find_in_runtime ("MallocManaged")) (
             &data, sizeof *data, 1) == 0);
  reduce_all_ways (me, data);
  move_all_ways (me, data);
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

  synchronize = find_in_runtime ("DeviceSynchronize");
  CHECK (tutti_gpu_comms_wait (devices, N, 0.01, &comms) == TUTTI_GPU_TIMEOUT);
  CHECK (tutti_gpu_comms_init ((int[]){ 0, 9 }, 2, 1, &comms) == TUTTI_GPU_DEVICE_ERROR);
  CHECK (tutti_gpu_comms_init ((int[]){ 1, 1 }, 2, 1, &comms) == TUTTI_GPU_INVALID_ARGUMENT);
  for (int i = 0; i < N; i++)
    CHECK (pthread_create (&threads[i], NULL, run_rank, (void *) &devices[i]) == 0);
  for (int i = 0; i < N; i++)
    CHECK (pthread_join (threads[i], &result) == 0);
  CHECK (*(int *) find_in_double ("double_", "n_inits") == 1);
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
