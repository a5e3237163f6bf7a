/* libhccl for timer.c, under `tutti launch`. Each call is followed by a wait for its stream. */
#include "library.h"

#include <acl/acl.h>
#include <hccl/hccl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define FP32 HCCL_DATA_TYPE_FP32
#define CHECK(call) check (call, #call)

static HcclComm comm;
static aclrtStream stream;

static void
check (int status, const char *call)
{
  if (status == 0)
    return;
  fprintf (stderr, "%s failed with %d\n", call, status);
  exit (1);
}

static int
number_in (const char *variable)
{
  const char *text = getenv (variable);

  CHECK (text == NULL);
  return (int) strtol (text, NULL, 10);
}

/* As mpirun and `tutti run` do. */
static void
bind_to_core (int rank, int n_ranks)
{
  cpu_set_t cores;

  if (sched_getaffinity (0, sizeof cores, &cores) != 0 || CPU_COUNT (&cores) < n_ranks)
    return;
  for (int core = 0, index = 0; core < CPU_SETSIZE; core++)
    if (CPU_ISSET (core, &cores) && index++ != rank)
      CPU_CLR (core, &cores);
  sched_setaffinity (0, sizeof cores, &cores);
}

void
library_start (int *rank, int *n_ranks)
{
  *rank = number_in ("RANK");
  *n_ranks = number_in ("WORLD_SIZE");
  bind_to_core (*rank, *n_ranks);
  CHECK (aclInit (NULL));
  CHECK (aclrtSetDevice (number_in ("LOCAL_RANK")));
  CHECK (aclrtCreateStream (&stream));
  CHECK (HcclCommInitClusterInfo (getenv ("RANK_TABLE_FILE"), *rank, &comm));
}

void
library_stop (void)
{
  CHECK (HcclCommDestroy (comm));
  CHECK (aclrtDestroyStream (stream));
  CHECK (aclFinalize ());
}

float *
library_alloc (size_t count)
{
  void *memory = NULL;

  CHECK (aclrtMalloc (&memory, count * sizeof (float), ACL_MEM_MALLOC_HUGE_FIRST));
  return memory;
}

void
library_free (float *memory)
{
  CHECK (aclrtFree (memory));
}

void
library_barrier (void)
{
  CHECK (HcclBarrier (comm, stream));
  CHECK (aclrtSynchronizeStream (stream));
}

void
library_call (Operator op, float *input, float *output, size_t count)
{
  if (op == ALLREDUCE)
    CHECK (HcclAllReduce (input, output, count, FP32, HCCL_REDUCE_SUM, comm, stream));
  else if (op == REDUCE)
    CHECK (HcclReduce (input, output, count, FP32, HCCL_REDUCE_SUM, 0, comm, stream));
  else if (op == ALLGATHER)
    CHECK (HcclAllGather (input, output, count, FP32, comm, stream));
  else if (op == REDUCESCATTER)
    CHECK (HcclReduceScatter (input, output, count, FP32, HCCL_REDUCE_SUM, comm, stream));
  else if (op == BROADCAST)
    CHECK (HcclBroadcast (output, count, FP32, 0, comm, stream));
  else
    CHECK (HcclAlltoAll (input, count, FP32, output, count, FP32, comm, stream));
  CHECK (aclrtSynchronizeStream (stream));
}

void
library_largest (float *values, size_t count)
{
  CHECK (HcclAllReduce (values, values, count, FP32, HCCL_REDUCE_MAX, comm, stream));
  CHECK (aclrtSynchronizeStream (stream));
}
