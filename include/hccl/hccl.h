/* HCCL's operators, as tutti provides them on host memory. Link with -lhccl -lascendcl.
 *
 * A call puts work on its stream and returns; the buffers are in use until the stream has been
 * synchronised. Counts and displacements are in elements. Their arrays hold one uint64_t a rank,
 * and are read before the call returns. */
#ifndef TUTTI_HCCL_H
#define TUTTI_HCCL_H

#include "hccl_comm.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

HcclResult HcclAllReduce (void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType,
                          HcclReduceOp op, HcclComm comm, aclrtStream stream);

/* Only the root's @recvBuf is written, but every rank must give one. */
HcclResult HcclReduce (void *sendBuf, void *recvBuf, uint64_t count, HcclDataType dataType,
                       HcclReduceOp op, uint32_t root, HcclComm comm, aclrtStream stream);

HcclResult HcclBroadcast (void *buf, uint64_t count, HcclDataType dataType, uint32_t root,
                          HcclComm comm, aclrtStream stream);

/* In these three the larger buffer has a block for each rank, and the smaller may be the caller's
 * block of it. Only the root of a scatter needs a @sendBuf. */
HcclResult HcclScatter (void *sendBuf, void *recvBuf, uint64_t recvCount, HcclDataType dataType,
                        uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather (void *sendBuf, void *recvBuf, uint64_t sendCount, HcclDataType dataType,
                          HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter (void *sendBuf, void *recvBuf, uint64_t recvCount,
                              HcclDataType dataType, HcclReduceOp op, HcclComm comm,
                              aclrtStream stream);

/* The next five need two separate buffers. */
HcclResult HcclAllGatherV (void *sendBuf, uint64_t sendCount, void *recvBuf, const void *recvCounts,
                           const void *recvDispls, HcclDataType dataType, HcclComm comm,
                           aclrtStream stream);
HcclResult HcclReduceScatterV (void *sendBuf, const void *sendCounts, const void *sendDispls,
                               void *recvBuf, uint64_t recvCount, HcclDataType dataType,
                               HcclReduceOp op, HcclComm comm, aclrtStream stream);

/* Despite its type, @recvBuf is written. */
HcclResult HcclAlltoAll (const void *sendBuf, uint64_t sendCount, HcclDataType sendType,
                         const void *recvBuf, uint64_t recvCount, HcclDataType recvType,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclAlltoAllV (const void *sendBuf, const void *sendCounts, const void *sdispls,
                          HcclDataType sendType, const void *recvBuf, const void *recvCounts,
                          const void *rdispls, HcclDataType recvType, HcclComm comm,
                          aclrtStream stream);

/* Row i of the matrix holds what rank i sends to each rank. Blocks lie end to end on both sides. */
HcclResult HcclAlltoAllVC (const void *sendBuf, const void *sendCountMatrix, HcclDataType sendType,
                           const void *recvBuf, HcclDataType recvType, HcclComm comm,
                           aclrtStream stream);

/* A send holds its stream until the receive is there, so two ranks that both send first need a
 * group or a batch. Only in those may a rank name itself. */
HcclResult HcclSend (void *sendBuf, uint64_t count, HcclDataType dataType, uint32_t destRank,
                     HcclComm comm, aclrtStream stream);
HcclResult HcclRecv (void *recvBuf, uint64_t count, HcclDataType dataType, uint32_t srcRank,
                     HcclComm comm, aclrtStream stream);
HcclResult HcclBatchSendRecv (HcclSendRecvItem *sendRecvInfo, uint32_t itemNum, HcclComm comm,
                              aclrtStream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
