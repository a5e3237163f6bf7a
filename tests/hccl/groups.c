/* Calls whose order or company could make them go wrong: on two streams, or in a group. */
#include "scenario.h"

#define N_DRIVEN 3

/* Until release(), rank 0's own stream is held by a receive, of 3 into @value. */
static aclrtStream
hold (const Rank *rank, int32_t *value)
{
  aclrtStream other;

  OK (aclrtCreateStream (&other));
  if (rank->rank == 0)
    OK (HcclRecv (value, 1, I32, 1, rank->comm, rank->stream));
  return other;
}

static void
release (const Rank *rank, aclrtStream other)
{
  int32_t three = 3;
  aclrtStream third;

  OK (aclrtCreateStream (&third));
  OK (HcclBarrier (rank->comm, third));
  if (rank->rank == 1)
    OK (HcclSend (&three, 1, I32, 0, rank->comm, third));
  OK (aclrtSynchronizeDevice ());
  OK (aclrtDestroyStream (third));
  OK (aclrtDestroyStream (other));
}

/* First the send's stream is late, and then the receive's, while the source is overwritten. */
static void
self_sends (const Rank *rank)
{
  for (int send_is_late = 1; send_is_late >= 0; send_is_late--) {
    int32_t source = 5, target = POISON;
    aclrtStream other = hold (rank, send_is_late ? &source : &target);
    aclrtStream sending = send_is_late ? rank->stream : other;

    OK (HcclGroupStart ());
    OK (HcclSend (&source, 1, I32, rank->rank, rank->comm, sending));
    OK (HcclRecv (&target, 1, I32, rank->rank, rank->comm, send_is_late ? other : rank->stream));
    OK (HcclGroupEnd ());
    OK (aclrtMemsetAsync (&source, sizeof source, 0, sizeof source, sending));
    release (rank, other);
    EXPECT (target, rank->rank == 0 && send_is_late ? 3 : 5);
  }
}

/* Rank 0 makes its first send, or receive, on a stream that is held, and its second on a free one.
 */
static void
message_order (const Rank *rank)
{
  const uint32_t peer = !rank->rank;

  for (uint32_t sender = 0; sender < 2; sender++) {
    int32_t values[] = { 0, 0 }, held;
    Rank gate = cut (rank, 0, 1, rank->size, NULL);
    aclrtStream other = hold (&gate, &held);

    for (int i = 0; i < 2 && rank->rank < 2; i++) {
      aclrtStream stream = i == 0 ? rank->stream : other;
      values[i] = rank->rank == sender ? i + 1 : 0;
      OK ((rank->rank == sender ? HcclSend : HcclRecv) (&values[i], 1, I32, peer, rank->comm,
                                                        rank->rank == 0 ? stream : other));
    }
    release (&gate, other);
    if (rank->rank < 2)
      expect_series (values, 2, 1, 1);
    OK (HcclCommDestroy (gate.comm));
  }
}

/* Odd and even ranks give the scratch of one name to different communicators first. */
static void
crossed_scratch (const Rank *rank)
{
  HcclCommConfig config;
  HcclComm comms[2];

  HcclCommConfigInit (&config);
  strcpy (config.hcclBufferName, "both");
  for (int i = 0; i < 2; i++) {
    config.hcclCommName[0] = (char) ('a' + i);
    comms[i] = cut (rank, 0, 1, rank->size, &config).comm;
  }
  check_crossed_sums (rank, comms);
  for (int i = 0; i < 2; i++)
    OK (HcclCommDestroy (comms[i]));
}

static void
use_windows_alone (HcclComm *comms, int32_t **blocks)
{
  HcclCommSymWindow windows[N_DRIVEN];
  int32_t *seen;

  OK (HcclGroupStart ());
  for (int i = 0; i < N_DRIVEN; i++)
    OK (HcclCommSymWinRegister (comms[i], blocks[i], 16 + i, &windows[i], 1));
  EXPECT (HcclGroupEnd (), HCCL_E_PARA);
  expect_message ("disagree on the size");

  OK (HcclGroupStart ());
  for (int i = 0; i < N_DRIVEN; i++)
    OK (HcclCommSymWinRegister (comms[i], blocks[i], 16, &windows[i], 1));
  OK (HcclGroupEnd ());

  OK (HcclGroupStart ());
  for (int i = 0; i < N_DRIVEN; i++) {
    const int peer = (i + 1) % N_DRIVEN;
    OK (HcclSymWinGetPeerPointer (windows[i], 0, peer, (void **) &seen));
    expect_series (seen, 4, 10 * peer, 1);
    OK (HcclCommSymWinDeregister (windows[i]));
  }
  OK (HcclGroupEnd ());
  EXPECT (HcclCommSymWinDeregister (windows[0]), HCCL_E_PARA);
}

/* One thread makes the collective registrations of all ranks. */
static void
grouped_registrations (const Rank *rank)
{
  const size_t bytes = 2 << 20;
  int32_t devices[N_DRIVEN] = { 1, 2, 3 }, *blocks[N_DRIVEN];
  HcclComm comms[N_DRIVEN];
  void *ranges[N_DRIVEN];

  OK (HcclCommInitAll (N_DRIVEN, devices, comms));
  OK (HcclGroupStart ());
  for (int i = 0; i < N_DRIVEN; i++) {
    OK (aclrtSetDevice (devices[i]));
    blocks[i] = series (4, 10 * i, 1);
    OK (aclrtReserveMemAddress (&ranges[i], bytes, 0, NULL, 1));
    OK (HcclCommSetMemoryRange (comms[i], ranges[i], bytes, 0, 0));
  }
  EXPECT (HcclCommWorkingDevNicSet (comms[0], &(uint32_t){ 0 }, &(bool){ true }, 1),
          HCCL_E_NOT_SUPPORT);
  expect_message ("cannot be in a group");
  OK (HcclGroupEnd ());
  use_windows_alone (comms, blocks);
  for (int i = 0; i < N_DRIVEN; i++) {
    OK (HcclCommUnsetMemoryRange (comms[i], ranges[i]));
    OK (HcclCommDestroy (comms[i]));
    OK (aclrtReleaseMemAddress (ranges[i]));
    OK (aclrtFree (blocks[i]));
  }
  OK (aclrtSetDevice (rank->device));
}

const Scenario group_scenarios[] = {
  { "self_sends", self_sends },
  { "message_order", message_order },
  { "crossed_scratch", crossed_scratch },
  { "grouped_registrations", grouped_registrations },
  { NULL, NULL },
};
