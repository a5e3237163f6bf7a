/* The part of NCCL's binary interface that tutti calls; RCCL's is the same. tests/gpu/abi.c holds
 * it against the real nccl.h. */
#pragma once

#include <stddef.h>

#ifndef TUTTI_NCCL_TYPES
typedef int TuttiNcclResult;
typedef int TuttiNcclType;
typedef int TuttiNcclOp;
typedef void *TuttiNcclComm;
typedef void *TuttiNcclStream;
typedef struct {
  char internal[128];
} TuttiNcclId;
#endif

/* X (ours, NCCL's name, NCCL's value) */
// clang-format off
#define TUTTI_NCCL_TYPE_TABLE(X) \
  X (TUTTI_GPU_INT8, ncclInt8, 0) \
  X (TUTTI_GPU_UINT8, ncclUint8, 1) \
  X (TUTTI_GPU_INT32, ncclInt32, 2) \
  X (TUTTI_GPU_UINT32, ncclUint32, 3) \
  X (TUTTI_GPU_INT64, ncclInt64, 4) \
  X (TUTTI_GPU_UINT64, ncclUint64, 5) \
  X (TUTTI_GPU_FP16, ncclFloat16, 6) \
  X (TUTTI_GPU_FP32, ncclFloat32, 7) \
  X (TUTTI_GPU_FP64, ncclFloat64, 8) \
  X (TUTTI_GPU_BF16, ncclBfloat16, 9)

#define TUTTI_NCCL_OP_TABLE(X) \
  X (TUTTI_GPU_SUM, ncclSum, 0) \
  X (TUTTI_GPU_PROD, ncclProd, 1) \
  X (TUTTI_GPU_MAX, ncclMax, 2) \
  X (TUTTI_GPU_MIN, ncclMin, 3) \
  X (TUTTI_GPU_AVG, ncclAvg, 4)

#define TUTTI_NCCL_RESULT_TABLE(X) \
  X (TUTTI_GPU_OK, ncclSuccess, 0) \
  X (TUTTI_GPU_DEVICE_ERROR, ncclUnhandledCudaError, 1) \
  X (TUTTI_GPU_SYSTEM_ERROR, ncclSystemError, 2) \
  X (TUTTI_GPU_INTERNAL_ERROR, ncclInternalError, 3) \
  X (TUTTI_GPU_INVALID_ARGUMENT, ncclInvalidArgument, 4) \
  X (TUTTI_GPU_INVALID_USAGE, ncclInvalidUsage, 5) \
  X (TUTTI_GPU_REMOTE_ERROR, ncclRemoteError, 6) \
  X (TUTTI_GPU_OK, ncclInProgress, 7)
// clang-format on

#define TUTTI_NCCL_IN_PROGRESS 7

/* Newer than the headers that many machines have. */
#define TUTTI_NCCL_TIMEOUT 8

/* X (result, name, parameters) */
// clang-format off
#define TUTTI_NCCL_FUNCTIONS(X)                                                                    \
  X (TuttiNcclResult, ncclGetVersion, (int *))                                                     \
  X (const char *, ncclGetErrorString, (TuttiNcclResult))                                          \
  X (const char *, ncclGetLastError, (TuttiNcclComm))                                              \
  X (TuttiNcclResult, ncclCommInitAll, (TuttiNcclComm *, int, const int *))                        \
  X (TuttiNcclResult, ncclGetUniqueId, (TuttiNcclId *))                                            \
  X (TuttiNcclResult, ncclCommInitRank, (TuttiNcclComm *, int, TuttiNcclId, int))                  \
  X (TuttiNcclResult, ncclCommCount, (TuttiNcclComm, int *))                                       \
  X (TuttiNcclResult, ncclCommUserRank, (TuttiNcclComm, int *))                                    \
  X (TuttiNcclResult, ncclCommCuDevice, (TuttiNcclComm, int *))                                    \
  X (TuttiNcclResult, ncclCommDestroy, (TuttiNcclComm))                                            \
  X (TuttiNcclResult, ncclCommAbort, (TuttiNcclComm))                                              \
  X (TuttiNcclResult, ncclCommGetAsyncError, (TuttiNcclComm, TuttiNcclResult *))                   \
  X (TuttiNcclResult, ncclGroupStart, (void))                                                      \
  X (TuttiNcclResult, ncclGroupEnd, (void))                                                        \
  X (TuttiNcclResult, ncclAllReduce, (const void *, void *, size_t, TuttiNcclType, TuttiNcclOp,    \
                                      TuttiNcclComm, TuttiNcclStream))                             \
  X (TuttiNcclResult, ncclReduce, (const void *, void *, size_t, TuttiNcclType, TuttiNcclOp, int,  \
                                   TuttiNcclComm, TuttiNcclStream))                                \
  X (TuttiNcclResult, ncclReduceScatter, (const void *, void *, size_t, TuttiNcclType,             \
                                          TuttiNcclOp, TuttiNcclComm, TuttiNcclStream))            \
  X (TuttiNcclResult, ncclAllGather, (const void *, void *, size_t, TuttiNcclType, TuttiNcclComm,  \
                                      TuttiNcclStream))                                            \
  X (TuttiNcclResult, ncclBroadcast, (const void *, void *, size_t, TuttiNcclType, int,            \
                                      TuttiNcclComm, TuttiNcclStream))                             \
  X (TuttiNcclResult, ncclSend, (const void *, size_t, TuttiNcclType, int, TuttiNcclComm,          \
                                 TuttiNcclStream))                                                 \
  X (TuttiNcclResult, ncclRecv, (void *, size_t, TuttiNcclType, int, TuttiNcclComm,                \
                                 TuttiNcclStream))
// clang-format on
