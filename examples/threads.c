/* A thread a rank: each of 4 devices passes its number to the next, round a ring.
 *
 *   cc examples/threads.c -o threads -lhccl -lascendcl -pthread
 *   ./threads */
#include <hccl/hccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define N_RANKS 4

#define CHECK(call)                                                                                \
  do {                                                                                             \
    if ((call) != 0)                                                                               \
      exit (EXIT_FAILURE);                                                                         \
  } while (0)

static int32_t devices[N_RANKS] = { 0, 1, 2, 3 }, received[N_RANKS];

static void *
run_rank (void *comm)
{
  aclrtStream stream;
  uint32_t rank;

  CHECK (HcclGetRankId (comm, &rank));
  CHECK (aclrtSetDevice (devices[rank]));
  CHECK (aclrtCreateStream (&stream));

  /* Outside a group, every send would wait for a receive that never starts. */
  CHECK (HcclGroupStart ());
  CHECK (HcclSend (&devices[rank], 1, HCCL_DATA_TYPE_INT32, (rank + 1) % N_RANKS, comm, stream));
  CHECK (HcclRecv (&received[rank], 1, HCCL_DATA_TYPE_INT32, (rank + N_RANKS - 1) % N_RANKS, comm,
                   stream));
  CHECK (HcclGroupEnd ());
  CHECK (aclrtSynchronizeStream (stream));

  CHECK (aclrtDestroyStream (stream));
  CHECK (HcclCommDestroy (comm));
  return NULL;
}

int
main (void)
{
  HcclComm comms[N_RANKS];
  pthread_t threads[N_RANKS];

  CHECK (aclInit (NULL));
  CHECK (HcclCommInitAll (N_RANKS, devices, comms));
  for (int rank = 0; rank < N_RANKS; rank++)
    CHECK (pthread_create (&threads[rank], NULL, run_rank, comms[rank]));
  for (int rank = 0; rank < N_RANKS; rank++) {
    CHECK (pthread_join (threads[rank], NULL));
    printf ("rank %d received %d\n", rank, received[rank]);
  }
  return aclFinalize ();
}
