#include "scenario.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define SUM HCCL_REDUCE_SUM
#define ON rank->comm, rank->stream
#define LARGE 409600

enum {
  COUNT,
  TYPE,
  REDUCTION,
  ROOT,
  REDUCE_ROOT,
  OPERATOR,
  COUNTS,
  GATHERED,
  EMPTY,
  REFUSED,
  EMPTY_IN_GROUP,
  FLOAT8,
  FLOAT8_OR_BYTES,
  MESSAGE,
  N_DISAGREEMENTS
};

/* The last rank is the odd one. */
static HcclResult
disagree (const Rank *rank, int how, int32_t *a, int32_t *b)
{
  const uint32_t last = rank->size - 1, odd = rank->rank == last;
  uint64_t sent[8] = { 0 }, expected[8] = { 0 }, displs[8] = { 0, 8, 16, 24, 32, 40, 48, 56 };

  switch (how) {
  case COUNT:
    return HcclAllReduce (a, b, LARGE - 2 * odd, I32, SUM, ON);
  case TYPE:
    return HcclAllGather (a, b, 1, odd ? HCCL_DATA_TYPE_FP32 : I32, ON);
  case REDUCTION:
    return HcclAllReduce (a, b, 1, I32, odd ? HCCL_REDUCE_MAX : SUM, ON);
  case ROOT:
    return HcclBroadcast (a, 1, I32, odd ? last : 0, ON);
  case REDUCE_ROOT:
    return HcclReduce (a, b, 1, I32, SUM, odd ? 0 : last, ON);
  case OPERATOR:
    return odd ? HcclBroadcast (a, 1, I32, last, ON) : HcclBarrier (ON);
  case COUNTS:
    sent[0] = odd;
    return HcclAlltoAllV (a, sent, displs, I32, b, expected, displs, I32, ON);
  case GATHERED:
    expected[odd ? last : 0] = 4;
    return HcclAllGatherV (a, expected[rank->rank], b, expected, displs, I32, ON);
  case EMPTY:
    if (odd)
      OK (HcclAllReduce (a, b, 0, I32, SUM, ON));
    return HcclAllReduce (a, b, 4, I32, SUM, ON);
  case REFUSED:
    if (odd)
      EXPECT (HcclAllGather (NULL, b, 4, I32, ON), HCCL_E_PTR);
    return HcclAllGather (a, b, 4, I32, ON);
  case EMPTY_IN_GROUP:
    OK (HcclGroupStart ());
    OK (HcclBroadcast (a, odd ? 0 : 4, I32, 0, ON));
    OK (HcclBroadcast (a, odd ? 4 : 0, I32, 0, ON));
    return HcclGroupEnd ();
  case FLOAT8:
    return HcclAllGather (a, b, 4, odd ? HCCL_DATA_TYPE_FP8E5M2 : HCCL_DATA_TYPE_FP8E4M3, ON);
  case FLOAT8_OR_BYTES:
    return HcclBroadcast (a, 4, odd ? HCCL_DATA_TYPE_HIF8 : HCCL_DATA_TYPE_UINT8, 0, ON);
  default:
    return odd ? HcclSend (a, 1, I32, 0, ON) : HcclRecv (b, 2, I32, last, ON);
  }
}

/* The failure may be known before the call is made, or only when it is waited for. */
static void
expect_failure (const Rank *rank, HcclResult submitted, HcclResult code, const char *text)
{
  HcclResult pending;

  if (submitted == HCCL_SUCCESS)
    EXPECT (aclrtSynchronizeStream (rank->stream), ACL_ERROR_INTERNAL_ERROR);
  expect_message (text);
  OK (HcclGetCommAsyncError (rank->comm, &pending));
  EXPECT (pending, code);
  EXPECT (HcclBarrier (ON), code);
}

static void
disagreements (const Rank *rank)
{
  static const char *const texts[] = { "on the count",
                                       "on the data type",
                                       "on the reduction",
                                       "on the root",
                                       "on the root",
                                       "on the operator",
                                       "than rank 0 expects",
                                       "on the counts",
                                       "empty or refused",
                                       "empty or refused",
                                       "empty or refused",
                                       "fp8e5m2",
                                       "hif8",
                                       "disagree" };
  int32_t *a = series (LARGE, 0, 1), *b = series (LARGE, 0, 0);

  for (int how = 0; how < N_DISAGREEMENTS; how++) {
    const Rank sub = cut (rank, 0, 1, rank->size, NULL);
    meet (rank);
    expect_failure (&sub, disagree (&sub, how, a, b), HCCL_E_PARA, texts[how]);
    meet (rank);
    OK (HcclCommResume (sub.comm));
    check_sum (&sub);
    OK (HcclCommDestroy (sub.comm));
  }
  OK (aclrtFree (a));
  OK (aclrtFree (b));
}

static void
absence (const Rank *rank)
{
  HcclCommConfig config;

  HcclCommConfigInit (&config);
  config.hcclExecTimeOut = 1;

  const Rank sub = cut (rank, 0, 1, rank->size, &config);
  if (rank->rank != 1)
    expect_failure (&sub, HcclBarrier (sub.comm, sub.stream), HCCL_E_TIMEOUT, "rank 1");
  meet (rank);
  OK (HcclCommDestroy (sub.comm));
}

static void *
destroy_later (void *comm)
{
  nap (50);
  OK (HcclCommDestroy (comm));
  return NULL;
}

/* A watchdog thread frees a rank that is stuck. */
static void
rescue (const Rank *rank)
{
  const Rank sub = cut (rank, 0, 1, rank->size, NULL);
  pthread_t watchdog;

  if (rank->rank == 0) {
    OK (HcclBarrier (sub.comm, sub.stream));
    OK (pthread_create (&watchdog, NULL, destroy_later, sub.comm));
    EXPECT (aclrtSynchronizeStream (sub.stream), ACL_ERROR_INTERNAL_ERROR);
    expect_message ("destroyed");
    OK (pthread_join (watchdog, NULL));
  }
  meet (rank);
  if (rank->rank != 0)
    OK (HcclCommDestroy (sub.comm));
}

static void *
abort_later (void *rank)
{
  nap (200);
  OK (aclrtDeviceTaskAbort (((const Rank *) rank)->device, 0));
  return NULL;
}

/* For a rank alone, since an abort concerns the whole device. Its peer never calls. */
static void
aborted_wait (const Rank *rank)
{
  int32_t devices[] = { rank->device, rank->device + 1 };
  HcclComm comms[2];
  pthread_t watchdog;

  OK (HcclCommInitAll (2, devices, comms));
  OK (HcclBarrier (comms[0], rank->stream));
  OK (pthread_create (&watchdog, NULL, abort_later, (void *) rank));
  EXPECT (aclrtSynchronizeStream (rank->stream), ACL_ERROR_INTERNAL_ERROR);
  expect_message ("aclrtDeviceTaskAbort");
  OK (pthread_join (watchdog, NULL));
  finish (rank);
  OK (HcclCommDestroy (comms[0]));
  OK (HcclCommDestroy (comms[1]));
}

static void
loss (const Rank *rank)
{
  meet (rank);
  if (rank->rank == rank->size - 1) {
    nap (50);
    raise (SIGKILL);
  }
  expect_failure (rank, HcclBarrier (ON), HCCL_E_REMOTE, "rank 3");

  const Rank survivors = cut (rank, 0, 1, rank->size - 1, NULL);
  check_sum (&survivors);
  OK (HcclCommDestroy (survivors.comm));
}

/* Like a data loader, the child has the rank's descriptors. */
static void
die_leaving_child (void)
{
  if (fork () == 0)
    _exit ((int) sleep (60));
  raise (SIGKILL);
}

/* Returns: the group of all but rank 0, which dies, and with it the job's bootstrap server. */
static Rank
outlive_rank_0 (const Rank *rank)
{
  meet (rank);
  if (rank->rank == 0) {
    nap (50);
    die_leaving_child ();
  }
  expect_failure (rank, HcclBarrier (ON), HCCL_E_REMOTE, "rank 0");

  const Rank survivors = cut (rank, 1, 1, rank->size - 1, NULL);
  check_sum (&survivors);
  nap (300);
  return survivors;
}

/* Returns: the communicator's error, once it has one or after @milliseconds. */
static HcclResult
await_error (const Rank *rank, int milliseconds)
{
  HcclResult pending = HCCL_SUCCESS;

  for (int i = 0; i < milliseconds / 10 && pending == HCCL_SUCCESS; i++) {
    nap (10);
    OK (HcclGetCommAsyncError (rank->comm, &pending));
  }
  return pending;
}

/* Nobody is in a call when rank 1 dies. */
static void
second_loss (const Rank *rank)
{
  const Rank survivors = outlive_rank_0 (rank);

  if (rank->rank == 1)
    die_leaving_child ();
  EXPECT (await_error (&survivors, 5000), HCCL_E_REMOTE);
  OK (HcclCommDestroy (survivors.comm));
}

static void
leaving_after_loss (const Rank *rank)
{
  const Rank survivors = outlive_rank_0 (rank);

  if (rank->rank != 2)
    OK (await_error (&survivors, 700));
  OK (HcclCommDestroy (survivors.comm));
}

const Scenario failure_scenarios[] = {
  { "disagreements", disagreements },
  { "absence", absence },
  { "rescue", rescue },
  { "loss", loss },
  { "second_loss", second_loss },
  { "leaving_after_loss", leaving_after_loss },
  { "aborted_wait", aborted_wait },
  { NULL, NULL },
};
