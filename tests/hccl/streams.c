#include "scenario.h"

#include <pthread.h>

#define SUM HCCL_REDUCE_SUM
#define ON rank->comm, rank->stream

/* Each step needs the result of the one before, and nobody waits in between. */
static void
ordering (const Rank *rank)
{
  int32_t *a = series (1000, POISON, 0), *b = series (1000, POISON, 0);
  const size_t bytes = 1000 * sizeof *a;

  if (rank->rank == 0)
    nap (10);
  OK (HcclBarrier (ON));
  OK (aclrtMemsetAsync (a, bytes, 1, bytes, rank->stream));
  for (int i = 0; i < 300; i++) {
    OK (HcclAllReduce (a, b, 1000, I32, i == 150 ? SUM : HCCL_REDUCE_MAX, ON));
    OK (aclrtMemcpyAsync (a, bytes, b, bytes, ACL_MEMCPY_DEVICE_TO_DEVICE, rank->stream));
  }
  OK (aclrtSynchronizeDevice ());
  expect_series (a, 1000, 0x01010101 * (int32_t) rank->size, 0);
  OK (aclrtFree (a));
  OK (aclrtFree (b));
}

/* Rank 0 never enters the library while the others need its part, also after being idle. */
static void
progress (const Rank *rank)
{
  const uint64_t count = 1 << 20;
  int32_t *values = series (count, 0, 1);
  aclrtEvent reached, now;
  float slack;

  OK (aclrtCreateEvent (&reached));
  OK (aclrtCreateEventWithFlag (&now, ACL_EVENT_TIME_LINE));
  nap (60);
  OK (HcclAllReduce (values, values, count, I32, SUM, ON));
  OK (aclrtRecordEvent (reached, rank->stream));
  for (int wait = 50; rank->rank == 0; wait *= 2) {
    nap (wait);
    OK (aclrtRecordEvent (now, NULL));
    OK (aclrtSynchronizeEvent (now));
    if (aclrtEventElapsedTime (&slack, reached, now) == ACL_SUCCESS) {
      EXPECT (slack > 0, 1);
      break;
    }
    EXPECT (wait < 10000, 1);
  }
  finish (rank);
  expect_series (values, count, 0, (int32_t) rank->size);
  OK (aclrtDestroyEvent (reached));
  OK (aclrtDestroyEvent (now));
  OK (aclrtResetDevice (rank->device));
  OK (aclrtSetDevice (rank->device));
  OK (aclrtFree (values));
}

/* Rank 1 receives only after a barrier on another stream, and until then rank 0's send holds. */
static void
events (const Rank *rank)
{
  aclrtEventRecordedStatus recorded;
  aclrtStreamStatus status;
  aclrtStream sending, after;
  aclrtEvent sent;
  int32_t value = 5 * (rank->rank == 0), copy = 0;

  OK (aclrtCreateStream (&sending));
  OK (aclrtCreateStream (&after));
  OK (aclrtCreateEvent (&sent));
  if (rank->rank == 0 && rank->size > 1) {
    OK (HcclSend (&value, 1, I32, 1, rank->comm, sending));
    OK (aclrtRecordEvent (sent, sending));
    OK (aclrtStreamWaitEvent (after, sent));
    OK (aclrtMemcpyAsync (&copy, sizeof copy, &value, sizeof value, ACL_MEMCPY_DEFAULT, after));
    EXPECT (aclrtSynchronizeStreamWithTimeout (after, 30), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    OK (aclrtStreamQuery (sending, &status));
    EXPECT (status, ACL_STREAM_STATUS_NOT_READY);
    OK (aclrtQueryEventStatus (sent, &recorded));
    EXPECT (recorded, ACL_EVENT_RECORDED_STATUS_NOT_READY);
    EXPECT (copy, 0);
  }
  meet (rank);
  if (rank->rank == 1)
    OK (HcclRecv (&copy, 1, I32, 0, rank->comm, after));
  do
    OK (aclrtStreamQuery (after, &status));
  while (status != ACL_STREAM_STATUS_COMPLETE);
  EXPECT (copy, rank->rank < 2 && rank->size > 1 ? 5 : 0);
  OK (aclrtRecordEvent (sent, after));
  OK (aclrtQueryEventStatus (sent, &recorded));
  EXPECT (recorded, ACL_EVENT_RECORDED_STATUS_COMPLETE);
  OK (aclrtResetEvent (sent, after));
  OK (aclrtQueryEventStatus (sent, &recorded));
  EXPECT (recorded, ACL_EVENT_RECORDED_STATUS_NOT_READY);
  OK (aclrtDestroyEvent (sent));
  OK (aclrtDestroyStream (sending));
  OK (aclrtDestroyStream (after));
  EXPECT (aclrtSynchronizeStream (after), ACL_ERROR_INVALID_PARAM);
}

static Rank
second_job (const Rank *rank)
{
  const HcclRootInfo info = share_root_info (rank);
  Rank other = *rank;

  OK (HcclCommInitRootInfo (rank->size, &info, rank->rank, &other.comm));
  return other;
}

/* Odd and even ranks record the calls of two jobs in opposite orders, on one stream. */
static void
crossed_group (const Rank *rank)
{
  const Rank other = second_job (rank);
  const HcclComm comms[] = { rank->comm, other.comm };

  check_crossed_sums (rank, comms);
  OK (HcclCommDestroy (other.comm));
}

static void *
sum_often (void *rank)
{
  for (int i = 0; i < 100; i++)
    check_sum (rank);
  return NULL;
}

/* Two threads share the device and the connections, each with its communicator and stream. */
static void
shared_device (const Rank *rank)
{
  Rank twin = cut (rank, 0, 1, rank->size, NULL);
  pthread_t thread;

  OK (aclrtCreateStream (&twin.stream));
  OK (pthread_create (&thread, NULL, sum_often, &twin));
  sum_often ((void *) rank);
  OK (pthread_join (thread, NULL));
  OK (aclrtDestroyStream (twin.stream));
  OK (HcclCommDestroy (twin.comm));
}

static void
drive_alone (HcclComm *comms, int n_ranks)
{
  aclrtStream streams[3];
  int32_t *values[3];

  for (int i = 0; i < n_ranks; i++) {
    OK (aclrtSetDevice (i + 1));
    OK (aclrtCreateStream (&streams[i]));
    values[i] = series (50000, i, 1);
    OK (HcclAllReduce (values[i], values[i], 50000, I32, SUM, comms[i], streams[i]));
  }
  for (int i = 0; i < n_ranks; i++) {
    OK (aclrtDestroyStream (streams[i]));
    expect_series (values[i], 50000, 3, 3);
    OK (aclrtFree (values[i]));
  }
  OK (HcclGroupStart ());
  for (int i = 0; i < n_ranks; i++)
    OK (HcclCommDestroy (comms[i]));
  OK (HcclGroupEnd ());
}

/* One thread makes and drives three ranks. */
static void
one_thread (const Rank *rank)
{
  int32_t devices[] = { 1, 2, 3 }, twice[] = { 1, 1 };
  HcclComm comms[3];
  HcclRootInfo info;

  EXPECT (HcclCommInitAll (0, devices, comms), HCCL_E_PARA);
  EXPECT (HcclCommInitAll (2, twice, comms), HCCL_E_PARA);
  OK (HcclCommInitAll (3, devices, comms));
  drive_alone (comms, 3);
  OK (HcclGetRootInfo (&info));
  OK (HcclGroupStart ());
  for (uint32_t i = 0; i < 3; i++) {
    OK (aclrtSetDevice (devices[i]));
    OK (HcclCommInitRootInfo (3, &info, i, &comms[i]));
  }
  OK (HcclGroupEnd ());
  drive_alone (comms, 3);
  OK (aclrtSetDevice (rank->device));
}

const Scenario stream_scenarios[] = {
  { "ordering", ordering },
  { "progress", progress },
  { "events", events },
  { "crossed_group", crossed_group },
  { "shared_device", shared_device },
  { "one_thread", one_thread },
  { NULL, NULL },
};
