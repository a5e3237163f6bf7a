/* A program against <tutti/gpu.h>. "probe" prints what the probes and an initialisation say;
 * "threads" and "halves" run eight ranks, and so need the test double. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tutti/gpu.h>
#include <unistd.h>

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
  int rank, blocks[N], all[N], one, uneven[N * N];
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

/* Rank r has r elements of 10 r for everybody, so rank 0 sends nothing. */
static void
move_uneven_blocks (TuttiGpuRank me, Managed *data)
{
  size_t counts[N], offsets[N], own_counts[N], own_offsets[N] = { 0 };

  for (int i = 0; i < N; i++) {
    counts[i] = i;
    offsets[i] = i * (i - 1) / 2;
    own_counts[i] = me.rank;
    data->blocks[i] = 10 * me.rank;
  }
  for (int way = 0; way < 2; way++) {
    memset (data->uneven, 0, sizeof data->uneven);
    CALL (tutti_gpu_group_start ());
    CALL (way == 0 ? tutti_gpu_all_gather_v (me, data->blocks, data->uneven, counts, offsets,
                                             TUTTI_GPU_INT32)
                   : tutti_gpu_all_to_all_v (me, data->blocks, own_counts, own_offsets,
                                             data->uneven, counts, offsets, TUTTI_GPU_INT32));
    FINISH (tutti_gpu_group_end ());
    for (int i = 1; i < N; i++)
      CHECK (data->uneven[offsets[i]] == 10 * i && data->uneven[offsets[i] + i - 1] == 10 * i);
  }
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
  move_uneven_blocks (me, data);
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

/* This thread drives four ranks, and a second process the other four. */
static void
run_halves (const char *second_plan)
{
  TuttiGpuJoin join = { .n_ranks = N, .n_devices = N / 2, .timeout = 30 };
  TuttiGpuComms *comms;
  Managed *data;
  int child_status = 0;

  CALL (tutti_gpu_unique_id (&join.id));
  fflush (stdout);

  const pid_t child = fork ();
  join.first_rank = child == 0 ? N / 2 : 0;
  join.devices = devices + join.first_rank;
  CALL (tutti_gpu_use_plan (child == 0 ? second_plan : NULL));

  const TuttiGpuStatus status = tutti_gpu_comms_join (&join, &comms);
  if (status != TUTTI_GPU_OK) {
    printf ("%d %s\n", status, tutti_gpu_last_error ());
  } else {
    CHECK (((int (*) (Managed **, size_t, unsigned)) find_in_runtime ("MallocManaged")) (
               &data, N * sizeof *data, 1) == 0);
    CALL (tutti_gpu_group_start ());
    for (int rank = join.first_rank; rank < join.first_rank + N / 2; rank++) {
      data[rank].one = rank + 1;
      CALL (tutti_gpu_all_reduce ((TuttiGpuRank){ comms, rank, NULL }, &data[rank].one,
                                  &data[rank].one, 1, TUTTI_GPU_INT32, TUTTI_GPU_SUM));
    }
    CALL (tutti_gpu_group_end ());
    for (int rank = join.first_rank; rank < join.first_rank + N / 2; rank++) {
      CHECK (((int (*) (int)) find_in_runtime ("SetDevice")) (rank) == 0);
      CHECK (((int (*) (void)) find_in_runtime ("DeviceSynchronize")) () == 0);
      CHECK (data[rank].one == 36);
    }
    CHECK (tutti_gpu_check ((TuttiGpuRank){ comms, N / 2 - join.first_rank, NULL }) ==
           TUTTI_GPU_INVALID_ARGUMENT);
    CALL (tutti_gpu_comms_abort (comms));
    CHECK (tutti_gpu_check ((TuttiGpuRank){ comms, join.first_rank, NULL }) ==
           TUTTI_GPU_INVALID_USAGE);
    CALL (tutti_gpu_comms_destroy (comms, 0));
    puts ("right");
  }
  CHECK (child == 0 || (waitpid (child, &child_status, 0) == child && child_status == 0));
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
  if (argc > 1 && strcmp (argv[1], "halves") == 0) {
    run_halves (getenv ("SECOND_PLAN"));
    return 0;
  }

  if (argc > 1 && strcmp (argv[1], "alone") == 0) {
    TuttiGpuJoin join = { .n_ranks = 2, .devices = devices, .n_devices = 1, .timeout = 0.2 };
    CALL (tutti_gpu_unique_id (&join.id));
    const TuttiGpuStatus status = tutti_gpu_comms_join (&join, &comms);
    printf ("%d %s\n", status, tutti_gpu_last_error ());
    shm_unlink (join.id.bytes); /* where the double's ranks meet */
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
