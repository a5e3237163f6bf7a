/* A process a rank: sums a vector over the ranks of a rank table.
 *
 *   cc examples/allreduce.c -o allreduce -lhccl -lascendcl
 *   tutti launch -n 4 -- ./allreduce */
#include <hccl/hccl.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 4

/* Both libraries return 0 for success, and say on standard error what went wrong. */
#define CHECK(call)                                                                                \
  do {                                                                                             \
    if ((call) != 0)                                                                               \
      return EXIT_FAILURE;                                                                         \
  } while (0)

int
main (void)
{
  const char *table = getenv ("RANK_TABLE_FILE"), *id = getenv ("RANK_ID");
  const char *device = getenv ("LOCAL_RANK");
  float values[COUNT];
  aclrtStream stream;
  HcclComm comm;
  void *buffer;

  if (table == NULL || id == NULL || device == NULL) {
    fputs ("start this program with `tutti launch`\n", stderr);
    return EXIT_FAILURE;
  }

  const int rank = (int) strtol (id, NULL, 10);
  CHECK (aclInit (NULL));
  CHECK (aclrtSetDevice ((int) strtol (device, NULL, 10)));
  CHECK (HcclCommInitClusterInfo (table, rank, &comm));
  CHECK (aclrtCreateStream (&stream));
  CHECK (aclrtMalloc (&buffer, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST));

  for (int i = 0; i < COUNT; i++)
    values[i] = (float) (rank + i);
  CHECK (aclrtMemcpy (buffer, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE));
  CHECK (HcclAllReduce (buffer, buffer, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  CHECK (aclrtSynchronizeStream (stream));
  CHECK (aclrtMemcpy (values, sizeof values, buffer, sizeof values, ACL_MEMCPY_DEVICE_TO_HOST));
  printf ("rank %d: %g %g %g %g\n", rank, values[0], values[1], values[2], values[3]);

  CHECK (aclrtFree (buffer));
  CHECK (aclrtDestroyStream (stream));
  CHECK (HcclCommDestroy (comm));
  return aclFinalize ();
}
