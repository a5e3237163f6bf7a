/* Communicators: making, asking, controlling and ending them; groups; registered memory. */
#ifndef TUTTI_HCCL_COMM_H
#define TUTTI_HCCL_COMM_H

#include "../acl/acl.h"
#include "hccl_types.h"

#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
  HCCL_CONFIG_TYPE_INVALID = -1,
  HCCL_CONFIG_TYPE_OP_EXPANSION_MODE = 0,
  HCCL_CONFIG_TYPE_HCCL_ALGO = 1
} HcclConfigType;

typedef enum {
  HCCL_OP_EXPANSION_MODE_INVALID = -1,
  HCCL_OP_EXPANSION_MODE_AI_CPU = 0,
  HCCL_OP_EXPANSION_MODE_AIV = 1,
  HCCL_OP_EXPANSION_MODE_HOST = 2,
  HCCL_OP_EXPANSION_MODE_HOST_TS = 3
} HcclOpExpansionMode;
typedef HcclOpExpansionMode HcclConfigTypeOpExpansionMode;

typedef enum {
  HCCL_COMM_STATUS_READY = 0,
  HCCL_COMM_STATUS_SUSPENDING = 1,
  HCCL_COMM_STATUS_INVALID = 254,
  HCCL_COMM_STATUS_RESERVED = 255
} HcclCommStatus;

/* Inline, so that a config records the size and version that its program was built with. */
static inline void
HcclCommConfigInit (HcclCommConfig *config)
{
  const size_t size = sizeof (HcclCommConfig);
  const uint32_t stamp[2] = { HCCL_COMM_CONFIG_MAGIC_WORD, HCCL_COMM_CONFIG_VERSION };

  if (!config)
    return;
  memset (config, 0, size);
  memcpy (config->reserved, &size, sizeof size);
  memcpy (config->reserved + sizeof size, stamp, sizeof stamp);
  config->hcclBufferSize = HCCL_COMM_BUFFSIZE_CONFIG_NOT_SET;
  config->hcclDeterministic = HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET;
  config->hcclRdmaTrafficClass = HCCL_COMM_TRAFFIC_CLASS_CONFIG_NOT_SET;
  config->hcclRdmaServiceLevel = HCCL_COMM_SERVICE_LEVEL_CONFIG_NOT_SET;
  config->hcclExecTimeOut = HCCL_COMM_EXECTIMEOUT_CONFIG_NOT_SET;
  config->hcclQos = HCCL_COMM_QOS_CONFIG_NOT_SET;
  config->hcclSymWinMaxMemSizePerRank = HCCL_DEFAULT_SYMMETRIC_MEMORY_STRIDE;
  config->hcclChannelSqDepth = HCCL_COMM_SQ_DEPTH_CONFIG_NOT_SET;
}

/* A communicator belongs to the thread's current device. These four return once all ranks have
 * made the call. @clusterInfo is the path of a rank table. */
HcclResult HcclCommInitClusterInfo (const char *clusterInfo, uint32_t rank, HcclComm *comm);
HcclResult HcclCommInitClusterInfoConfig (const char *clusterInfo, uint32_t rank,
                                          HcclCommConfig *config, HcclComm *comm);
HcclResult HcclCommInitRootInfo (uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank,
                                 HcclComm *comm);
HcclResult HcclCommInitRootInfoConfig (uint32_t nRanks, const HcclRootInfo *rootInfo, uint32_t rank,
                                       const HcclCommConfig *config, HcclComm *comm);

/* One rank calls it for each communicator, and hands the bytes to the others. */
HcclResult HcclGetRootInfo (HcclRootInfo *rootInfo);

/* All ranks in this process: comms[i] is rank i, on devices[i]. */
HcclResult HcclCommInitAll (uint32_t ndev, int32_t *devices, HcclComm *comms);

/* Sends no message. The parent's rank rankIds[k] becomes rank k, and @subCommRankId is the caller's
 * k. A rank outside need not call, or passes NULL as @rankIds and 0xFFFFFFFF as @subCommId. */
HcclResult HcclCreateSubCommConfig (HcclComm *comm, uint32_t rankNum, uint32_t *rankIds,
                                    uint64_t subCommId, uint32_t subCommRankId,
                                    HcclCommConfig *config, HcclComm *subComm);

/* Fails any call that is stuck. Gives HCCL_E_AGAIN while calls are still moving data. */
HcclResult HcclCommDestroy (HcclComm comm);

HcclResult HcclGetRankSize (HcclComm comm, uint32_t *rankSize);
HcclResult HcclGetRankId (HcclComm comm, uint32_t *rank);

/* @commName has room for COMM_NAME_MAX_LENGTH bytes. Each device has its own names. */
HcclResult HcclGetCommName (HcclComm comm, char *commName);
HcclResult HcclCommGetHandleWithName (const char *commName, HcclComm *comm);

uint32_t HcclGetCommConfigCapability (void);
HcclResult HcclSetConfig (HcclConfig config, HcclConfigValue configValue);
HcclResult HcclGetConfig (HcclConfig config, HcclConfigValue *configValue);

/* Fills the @infoLen bytes at @info: with an HcclOpExpansionMode, which is always HOST, or with the
 * text of the HCCL_ALGO in force, which may be empty. */
HcclResult HcclConfigGetInfo (HcclComm comm, HcclConfigType cfgType, uint32_t infoLen, void *info);

/* @commId is a name that HcclGetCommName gives. One that has failed is INVALID. */
HcclResult HcclCommGetStatus (const char *commId, HcclCommStatus *status);

/* Holds the stream, not the caller, until all ranks have come to it. */
HcclResult HcclBarrier (HcclComm comm, aclrtStream stream);

/* Between the two, operators give HCCL_E_SUSPENDING. Resuming also revives a communicator that
 * has failed, if all its ranks are alive and all resume. */
HcclResult HcclCommSuspend (HcclComm comm);
HcclResult HcclCommResume (HcclComm comm);

/* Moves ranks[k] to its standby NIC if useBackup[k], else to its primary. All ranks call it. */
HcclResult HcclCommWorkingDevNicSet (HcclComm comm, uint32_t *ranks, bool *useBackup,
                                     uint32_t nRanks);

HcclResult HcclGetCommAsyncError (HcclComm comm, HcclResult *asyncError);
const char *HcclGetErrorString (HcclResult code);

/* Zero-copy ranges, over addresses from aclrtReserveMemAddress. @alignment, @offset and @flags are
 * 0. A communicator's first HcclCommSetMemoryRange is collective. */
HcclResult HcclCommSetMemoryRange (HcclComm comm, void *baseVirPtr, size_t size, size_t alignment,
                                   uint64_t flags);
HcclResult HcclCommUnsetMemoryRange (HcclComm comm, void *baseVirPtr);
HcclResult HcclCommActivateCommMemory (HcclComm comm, void *virPtr, size_t size, size_t offset,
                                       aclrtDrvMemHandle handle, uint64_t flags);
HcclResult HcclCommDeactivateCommMemory (HcclComm comm, void *virPtr);

/* Symmetric windows, over memory from aclrtMalloc or aclrtMapMem. Registering is collective, with
 * one @size on all ranks and 1 as @flag. */
HcclResult HcclCommSymWinRegister (HcclComm comm, void *addr, uint64_t size,
                                   HcclCommSymWindow *winHandle, uint32_t flag);
HcclResult HcclCommSymWinDeregister (HcclCommSymWindow winHandle);
HcclResult HcclCommSymWinGet (HcclComm comm, void *ptr, size_t size, HcclCommSymWindow *winHandle,
                              size_t *offset);

/* Between the two, a thread's operators, initialisers, registrations and HcclCommDestroy are only
 * recorded. The outermost HcclGroupEnd starts them together, and returns the first error. */
HcclResult HcclGroupStart (void);
HcclResult HcclGroupEnd (void);
HcclResult HcclGroupStatusGet (bool *isGroupEnabled);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
