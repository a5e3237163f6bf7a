/* The calls of a toy training step, on an even number of ranks, for recording and replaying.
 *
 *   cc examples/training.c -o training -lhccl -lascendcl
 *   TUTTI_RECORD=calls tutti launch -n 4 -- ./training
 *   tutti replay calls --cluster dgx-h100 */
#include <hccl/hccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEPS 3
#define COUNT (1 << 20)
#define MOST_RANKS 64

/* Both libraries return 0 for success, and say on standard error what went wrong. */
#define CHECK(call)                                                                                \
  do {                                                                                             \
    if ((call) != 0)                                                                               \
      return EXIT_FAILURE;                                                                         \
  } while (0)

static uint32_t rank, n_ranks;
static HcclComm world, pair;
static aclrtStream stream;
static float input[COUNT], output[COUNT];

/* Rank r gets (r + 1) * 256 numbers from every rank. */
static int
route_tokens (void)
{
  uint64_t sends[MOST_RANKS], send_offsets[MOST_RANKS], recvs[MOST_RANKS], recv_offsets[MOST_RANKS];

  for (uint64_t peer = 0; peer < n_ranks; peer++) {
    sends[peer] = (peer + 1) * 256;
    send_offsets[peer] = peer * (peer + 1) / 2 * 256;
    recvs[peer] = (rank + 1) * (uint64_t) 256;
    recv_offsets[peer] = peer * recvs[peer];
  }
  return HcclAlltoAllV (input, sends, send_offsets, HCCL_DATA_TYPE_FP32, output, recvs,
                        recv_offsets, HCCL_DATA_TYPE_FP32, world, stream);
}

static int
take_step (void)
{
  HcclSendRecvItem handover[] = {
    { HCCL_SEND, input, COUNT / 4, HCCL_DATA_TYPE_FP32, (rank + 1) % n_ranks },
    { HCCL_RECV, output, COUNT / 4, HCCL_DATA_TYPE_FP32, (rank + n_ranks - 1) % n_ranks },
  };

  CHECK (HcclAllGather (input, output, COUNT / 2, HCCL_DATA_TYPE_FP32, pair, stream));
  CHECK (route_tokens ());
  CHECK (HcclBatchSendRecv (handover, 2, world, stream));
  CHECK (aclrtSynchronizeStream (stream));
  nanosleep (&(struct timespec){ .tv_nsec = 5000000 }, NULL); /* in place of computing */
  CHECK (HcclAllReduce (input, output, COUNT, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, world, stream));
  return aclrtSynchronizeStream (stream);
}

int
main (void)
{
  const char *table = getenv ("RANK_TABLE_FILE"), *id = getenv ("RANK_ID");
  const char *device = getenv ("LOCAL_RANK");
  HcclCommConfig config;

  if (table == NULL || id == NULL || device == NULL) {
    fputs ("start this program with `tutti launch`\n", stderr);
    return EXIT_FAILURE;
  }
  rank = strtoul (id, NULL, 10);
  CHECK (aclInit (NULL));
  CHECK (aclrtSetDevice ((int) strtol (device, NULL, 10)));
  CHECK (HcclCommInitClusterInfo (table, rank, &world));
  CHECK (HcclGetRankSize (world, &n_ranks));
  if (n_ranks % 2 != 0 || n_ranks > MOST_RANKS) {
    fprintf (stderr, "this program needs an even number of ranks, up to %d\n", MOST_RANKS);
    return EXIT_FAILURE;
  }

  uint32_t members[] = { rank - rank % 2, rank - rank % 2 + 1 };
  HcclCommConfigInit (&config);
  CHECK (HcclCreateSubCommConfig (&world, 2, members, 1, rank % 2, &config, &pair));
  CHECK (aclrtCreateStream (&stream));
  for (int step = 0; step < STEPS; step++)
    CHECK (take_step ());

  CHECK (aclrtDestroyStream (stream));
  CHECK (HcclCommDestroy (pair));
  CHECK (HcclCommDestroy (world));
  return aclFinalize ();
}
