/* What program.c needs of NCCL and CUDA, for machines without their headers. With AMD defined, it
 * gives RCCL's and HIP's names. */
#pragma once

#include <limits.h>
#include <stddef.h>

#ifdef AMD
#define ncclAlltoAll ncclAllToAll
#define cudaSetDevice hipSetDevice
#define cudaMalloc hipMalloc
#define cudaFree hipFree
#define cudaMemcpyAsync hipMemcpyAsync
#define cudaStreamCreateWithFlags hipStreamCreateWithFlags
#define cudaStreamSynchronize hipStreamSynchronize
#define cudaStreamDestroy hipStreamDestroy
#define cudaStreamBeginCapture hipStreamBeginCapture
#define cudaStreamEndCapture hipStreamEndCapture
#define cudaGraphInstantiateWithFlags hipGraphInstantiateWithFlags
#define cudaGraphLaunch hipGraphLaunch
#define cudaGraphExecDestroy hipGraphExecDestroy
#define cudaGraphDestroy hipGraphDestroy
#endif

typedef void *cudaStream_t, *cudaGraph_t, *cudaGraphExec_t, *ncclComm_t;
typedef int ncclResult_t, ncclDataType_t, ncclRedOp_t;

typedef struct {
  char internal[128];
} ncclUniqueId;

typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                    \
  {                                                                                                \
    sizeof (ncclConfig_t), 0xcafebeef, 21400, INT_MIN                                              \
  }

enum { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost };
enum {
  cudaStreamNonBlocking = 1,
  cudaStreamCaptureModeGlobal = 0,
  cudaStreamCaptureModeThreadLocal
};
enum { ncclSuccess, ncclInvalidArgument = 4, ncclInProgress = 7 };
enum { ncclInt32 = 2, ncclFloat16 = 6, ncclFloat8e4m3 = 10 };
enum { ncclSum, ncclMax = 2, ncclAvg = 4 };
enum { ncclScalarHostImmediate = 1, NCCL_SPLIT_NOCOLOR = -1, NCCL_SHRINK_DEFAULT = 0 };

int cudaSetDevice (int);
int cudaMalloc (void **, size_t);
int cudaFree (void *);
int cudaMemcpyAsync (void *, const void *, size_t, int, cudaStream_t);
int cudaStreamCreateWithFlags (cudaStream_t *, unsigned);
int cudaStreamSynchronize (cudaStream_t);
int cudaStreamDestroy (cudaStream_t);
int cudaStreamBeginCapture (cudaStream_t, int);
int cudaStreamEndCapture (cudaStream_t, cudaGraph_t *);
int cudaGraphInstantiateWithFlags (cudaGraphExec_t *, cudaGraph_t, unsigned long long);
int cudaGraphLaunch (cudaGraphExec_t, cudaStream_t);
int cudaGraphExecDestroy (cudaGraphExec_t);
int cudaGraphDestroy (cudaGraph_t);

const char *ncclGetErrorString (int);
const char *ncclGetLastError (ncclComm_t);
int ncclGetVersion (int *);
int ncclGetUniqueId (ncclUniqueId *);
int ncclCommInitRank (ncclComm_t *, int, ncclUniqueId, int);
int ncclCommInitRankConfig (ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *);
int ncclCommInitRankScalable (ncclComm_t *, int, int, int, ncclUniqueId *, ncclConfig_t *);
int ncclCommInitAll (ncclComm_t *, int, const int *);
int ncclCommSplit (ncclComm_t, int, int, ncclComm_t *, ncclConfig_t *);
int ncclCommShrink (ncclComm_t, int *, int, ncclComm_t *, ncclConfig_t *, int);
int ncclCommFinalize (ncclComm_t);
int ncclCommDestroy (ncclComm_t);
int ncclCommAbort (ncclComm_t);
int ncclCommGetAsyncError (ncclComm_t, int *);
int ncclCommCount (ncclComm_t, int *);
int ncclCommUserRank (ncclComm_t, int *);
int ncclRedOpCreatePreMulSum (int *, void *, int, int, ncclComm_t);
int ncclRedOpDestroy (int, ncclComm_t);
int ncclGroupStart (void);
int ncclGroupEnd (void);
int ncclAllReduce (const void *, void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclReduce (const void *, void *, size_t, int, int, int, ncclComm_t, cudaStream_t);
int ncclReduceScatter (const void *, void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclBroadcast (const void *, void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclBcast (void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclAllGather (const void *, void *, size_t, int, ncclComm_t, cudaStream_t);
int ncclAlltoAll (const void *, void *, size_t, int, ncclComm_t, cudaStream_t);
int ncclScatter (const void *, void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclGather (const void *, void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclSend (const void *, size_t, int, int, ncclComm_t, cudaStream_t);
int ncclRecv (void *, size_t, int, int, ncclComm_t, cudaStream_t);
