#include "scenario.h"

#include <netinet/in.h>
#include <stdlib.h>

#define ON rank->comm, rank->stream

static void
check_status (const Rank *rank, const char *name)
{
  HcclCommStatus status;
  HcclOpExpansionMode mode;
  bool is_open = true;

  OK (HcclCommSuspend (rank->comm));
  OK (HcclCommGetStatus (name, &status));
  EXPECT (status, HCCL_COMM_STATUS_SUSPENDING);
  OK (HcclCommResume (rank->comm));
  OK (HcclCommGetStatus (name, &status));
  EXPECT (status, HCCL_COMM_STATUS_READY);
  EXPECT (HcclCommGetStatus ("nobody", &status), HCCL_E_PARA);
  OK (HcclGroupStart ());
  OK (HcclGroupStatusGet (&is_open));
  EXPECT (is_open, true);
  OK (HcclGroupEnd ());
  OK (HcclGroupStatusGet (&is_open));
  EXPECT (is_open, false);
  OK (HcclConfigGetInfo (rank->comm, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, sizeof mode, &mode));
  EXPECT (mode, HCCL_OP_EXPANSION_MODE_HOST);
  EXPECT (HcclConfigGetInfo (rank->comm, HCCL_CONFIG_TYPE_OP_EXPANSION_MODE, 1, &mode),
          HCCL_E_PARA);
  EXPECT (HcclConfigGetInfo (rank->comm, HCCL_CONFIG_TYPE_INVALID, sizeof mode, &mode),
          HCCL_E_PARA);
}

static void
check_configured_stream (const Rank *rank)
{
  size_t free_bytes = 0, total_bytes = 0;
  Rank other = *rank;
  aclrtEvent event;

  OK (aclrtGetMemInfo (ACL_HBM_MEM, &free_bytes, &total_bytes));
  EXPECT (free_bytes > 0 && free_bytes < total_bytes, 1);
  EXPECT (aclrtCreateStreamWithConfig (&other.stream, 0, 4), ACL_ERROR_RT_FEATURE_NOT_SUPPORT);
  OK (aclrtCreateStreamWithConfig (&other.stream, 0, ACL_STREAM_FAST_LAUNCH));
  OK (aclrtCreateEventExWithFlag (&event, ACL_EVENT_SYNC));
  for (int i = 0; i < 2; i++) {
    check_sum (&other);
    OK (aclrtRecordEvent (event, other.stream));
    OK (aclrtSynchronizeEvent (event));
  }
  OK (aclrtDestroyEvent (event));
  OK (aclrtDestroyStream (other.stream));
}

static void
queries (const Rank *rank)
{
  char name[COMM_NAME_MAX_LENGTH];
  HcclResult error = HCCL_E_RESERVED;
  HcclComm found;
  uint32_t number;

  OK (HcclGetRankSize (rank->comm, &number));
  EXPECT (number, rank->size);
  OK (HcclGetRankId (rank->comm, &number));
  EXPECT (number, rank->rank);
  EXPECT (HcclGetRankId (rank->comm, NULL), HCCL_E_PTR);
  OK (HcclGetCommName (rank->comm, name));
  OK (HcclCommGetHandleWithName (name, &found));
  EXPECT (found == rank->comm, 1);
  EXPECT (HcclCommGetHandleWithName ("nobody", &found), HCCL_E_PARA);
  OK (HcclGetCommAsyncError (rank->comm, &error));
  OK (error);
  EXPECT (HcclGetCommConfigCapability (), 12);
  OK (strcmp (HcclGetErrorString (HCCL_E_REMOTE), "error cqe"));
  OK (strcmp (HcclGetErrorString (HCCL_E_OOM), "out of memory"));
  OK (strcmp (HcclGetErrorString (HCCL_E_IN_STATUS), "unknown err"));
  OK (strcmp (HcclGetErrorString ((HcclResult) -1), "unknown error"));
  OK (HcclCommDestroy (NULL));
  check_status (rank, name);
  check_configured_stream (rank);
}

static void
contexts (const Rank *rank)
{
  aclrtContext own, made, current;
  uint32_t count;
  int32_t device;

  EXPECT (aclrtGetSocName () != NULL, 1);
  OK (aclrtGetDeviceCount (&count));
  EXPECT (count, 8);
  EXPECT (aclrtSetDevice (8), ACL_ERROR_RT_INVALID_DEVICEID);
  OK (aclrtGetCurrentContext (&own));
  OK (aclrtCreateContext (&made, 7));
  OK (aclrtGetCurrentContext (&current));
  EXPECT (current == made, 1);
  OK (aclrtGetDevice (&device));
  EXPECT (device, 7);
  OK (aclrtDestroyContext (made));
  EXPECT (aclrtGetDevice (&device), ACL_ERROR_RT_CONTEXT_NULL);
  OK (aclrtSetCurrentContext (own));
  OK (aclrtGetDevice (&device));
  EXPECT (device, rank->device);
}

static void
configs (const Rank *rank)
{
  const HcclRootInfo info = share_root_info (rank), junk = { "junk" };
  HcclCommConfig config, bad;
  char name[COMM_NAME_MAX_LENGTH];
  Rank other = *rank;

  HcclCommConfigInit (&config);
  EXPECT (HcclCommInitRootInfo (rank->size, &junk, rank->rank, &other.comm), HCCL_E_PARA);
  EXPECT (HcclCommInitRootInfo (rank->size, &info, rank->size, &other.comm), HCCL_E_PARA);
  for (int i = 0; i < 5; i++) {
    bad = config;
    bad.reserved[8] = (char) (i == 0 ? 0 : bad.reserved[8]);
    bad.hcclBufferSize = i != 1;
    bad.hcclDeterministic = i == 2 ? 3 : 0;
    bad.hcclRdmaTrafficClass = i == 3 ? 256 : 106;
    strcpy (bad.hcclAlgo, i == 4 ? "level1:nonsense" : "");
    EXPECT (HcclCommInitRootInfoConfig (rank->size, &info, rank->rank, &bad, &other.comm),
            HCCL_E_PARA);
  }

  bad = config;
  strcpy (bad.hcclCommName, "steered");
  strcpy (bad.hcclAlgo, "allreduce:sole{meshconcur}");
  const HcclRootInfo another = share_root_info (rank);
  OK (HcclCommInitRootInfoConfig (rank->size, &another, rank->rank, &bad, &other.comm));
  OK (HcclConfigGetInfo (other.comm, HCCL_CONFIG_TYPE_HCCL_ALGO, sizeof name, name));
  OK (strcmp (name, bad.hcclAlgo));
  check_sum (&other);
  OK (HcclCommDestroy (other.comm));

  /* A program built for version 2 has other bytes where later members are. */
  config.hcclBufferSize = 1;
  strcpy (config.hcclCommName, "mine");
  memcpy (config.reserved + 12, &(uint32_t){ 2 }, sizeof (uint32_t));
  memset ((char *) &config + 160, 0x55, sizeof config - 160);
  OK (HcclCommInitRootInfoConfig (rank->size, &info, rank->rank, &config, &other.comm));
  OK (HcclGetCommName (other.comm, name));
  OK (strcmp (name, "mine"));
  EXPECT (HcclCommInitRootInfoConfig (rank->size, &info, rank->rank, &config, &other.comm),
          HCCL_E_PARA);
  check_sum (&other);
  OK (HcclCommDestroy (other.comm));
  EXPECT (HcclBarrier (other.comm, other.stream), HCCL_E_PARA);
}

static void
tables (const Rank *rank)
{
  const char *path = getenv ("RANK_TABLE_FILE");
  HcclCommConfig config;
  Rank other = *rank;

  HcclCommConfigInit (&config);
  EXPECT (HcclCommInitClusterInfo (path, rank->rank, &other.comm), HCCL_E_UNAVAIL);
  EXPECT (HcclCommInitClusterInfoConfig (path, rank->rank, &config, &other.comm), HCCL_E_PARA);
  strcpy (config.hcclCommName, "again");
  EXPECT (HcclCommInitClusterInfoConfig (path, rank->size, &config, &other.comm), HCCL_E_PARA);
  EXPECT (HcclCommInitClusterInfoConfig (path, rank->rank ^ 1, &config, &other.comm),
          HCCL_E_UNAVAIL);
  for (int i = 0; i < 5; i++) {
    OK (HcclCommInitClusterInfoConfig (path, rank->rank, &config, &other.comm));
    check_sum (&other);
    OK (HcclCommDestroy (other.comm));
  }
}

/* The upper half works alone first, so the two communicators count their calls differently. */
static void
sub_communicators (const Rank *rank)
{
  const uint32_t half = rank->size / 2;
  HcclComm parent = rank->comm, none = NULL;
  char name[COMM_NAME_MAX_LENGTH];
  uint32_t own = rank->rank;
  HcclCommConfig config;

  HcclCommConfigInit (&config);
  OK (HcclCreateSubCommConfig (&parent, 1, NULL, 0xFFFFFFFF, 0, &config, &none));
  EXPECT (HcclCreateSubCommConfig (&parent, 1, NULL, 1, 0, &config, &none), HCCL_E_PARA);
  EXPECT (HcclCreateSubCommConfig (&parent, 1, &own, 1, 1, &config, &none), HCCL_E_PARA);
  EXPECT (HcclCreateSubCommConfig (&parent, 1, &own, 1, 0, NULL, &none), HCCL_E_PTR);
  strcpy (config.hcclBufferName, "shared");
  for (int i = 0; i < 2 && rank->rank >= half; i++) {
    Rank upper = cut (rank, half, 1, rank->size - half, &config);
    const Rank alone = cut (rank, rank->rank, 2, 1, &config);
    check_sum (&upper);
    check_sum (&alone);
    OK (HcclGetCommName (alone.comm, name));
    OK (strcmp (strstr (name, "_sub_"), "_sub_21"));
    EXPECT (HcclCreateSubCommConfig (&upper.comm, 1, &upper.rank, 1, 0, &config, &none),
            HCCL_E_PARA);
    OK (HcclCommDestroy (upper.comm));
    OK (HcclCommDestroy (alone.comm));
  }
  EXPECT (none == NULL, 1);
  check_sum (rank);
}

/* In rank order, 1e8 + 1 - 1e8 + 1 is 1 in every element; other orders give 0 or 2. */
static void
determinism (const Rank *rank)
{
  static const float terms[] = { 1e8F, 1, -1e8F, 1 };
  const uint64_t count = 100000;
  float *values = (float *) series (count, 0, 0);
  HcclConfigValue level;

  EXPECT (rank->size, 4);
  EXPECT (HcclSetConfig (HCCL_DETERMINISTIC, (HcclConfigValue){ 3 }), HCCL_E_PARA);
  OK (HcclSetConfig (HCCL_DETERMINISTIC, (HcclConfigValue){ 2 }));
  OK (HcclGetConfig (HCCL_DETERMINISTIC, &level));
  EXPECT (level.value, 2);
  for (uint64_t i = 0; i < count; i++)
    values[i] = terms[rank->rank];
  OK (HcclAllReduce (values, values, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, ON));
  finish (rank);
  for (uint64_t i = 0; i < count; i++)
    EXPECT (values[i], 1);
  OK (HcclSetConfig (HCCL_DETERMINISTIC, (HcclConfigValue){ 0 }));
  OK (aclrtFree (values));
}

/* Rank 0 has a call under way that the others never make. */
static void
recovery (const Rank *rank)
{
  const Rank sub = cut (rank, 0, 1, rank->size, NULL);

  OK (HcclCommSuspend (sub.comm));
  EXPECT (HcclBarrier (sub.comm, sub.stream), HCCL_E_SUSPENDING);
  OK (HcclCommResume (sub.comm));
  check_sum (&sub);
  meet (rank);
  if (rank->rank == 0)
    OK (HcclBarrier (sub.comm, sub.stream));
  OK (HcclCommSuspend (sub.comm));
  OK (aclrtDeviceTaskAbort (rank->device, 0));
  OK (HcclCommResume (rank->comm));
  meet (rank);
  OK (HcclCommResume (sub.comm));
  check_sum (&sub);
  OK (HcclCommDestroy (sub.comm));
}

static void
switch_nics (const Rank *rank, bool to_standby)
{
  uint32_t ranks[8];
  bool requests[8];

  for (uint32_t i = 0; i < rank->size; i++) {
    ranks[i] = i;
    requests[i] = to_standby;
  }
  check_sum (rank);
  OK (HcclCommWorkingDevNicSet (rank->comm, ranks, requests, rank->size));
  check_sum (rank);
}

/* Counts this process's TCP connections from an address in 127.0.9.0/24. */
static int
count_standby_links (void)
{
  int n_links = 0;

  for (int fd = 0; fd < 256; fd++) {
    struct sockaddr_in own = { 0 }, peer;
    n_links += getsockname (fd, (struct sockaddr *) &own, &(socklen_t){ sizeof own }) == 0 &&
               own.sin_family == AF_INET && ntohl (own.sin_addr.s_addr) >> 8 == 0x7f0009 &&
               getpeername (fd, (struct sockaddr *) &peer, &(socklen_t){ sizeof peer }) == 0;
  }
  return n_links;
}

static void
standby (const Rank *rank)
{
  uint32_t ranks[] = { 0, 1 };
  bool opposite[] = { true, false };

  check_sum (rank);
  EXPECT (count_standby_links (), 0);
  switch_nics (rank, true);
  EXPECT (count_standby_links () > 0, 1);
  EXPECT (HcclCommWorkingDevNicSet (rank->comm, ranks, opposite, 2), HCCL_E_PARA);
  switch_nics (rank, false);
  EXPECT (count_standby_links (), 0);
  meet (rank);
}

static void
no_standby (const Rank *rank)
{
  switch_nics (rank, true);
}

const Scenario management_scenarios[] = {
  { "queries", queries },
  { "contexts", contexts },
  { "configs", configs },
  { "tables", tables },
  { "sub_communicators", sub_communicators },
  { "determinism", determinism },
  { "recovery", recovery },
  { "standby", standby },
  { "no_standby", no_standby },
  { NULL, NULL },
};
