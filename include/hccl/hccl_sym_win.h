/* Direct access to the symmetric windows of other ranks. */
#ifndef TUTTI_HCCL_SYM_WIN_H
#define TUTTI_HCCL_SYM_WIN_H

#include "../acl/acl_rt.h"
#include "hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Gives the address at which the caller can read and write byte @offset of @peerRank's window.
 * That rank must be on the caller's host. */
HcclResult HcclSymWinGetPeerPointer (HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank,
                                     void **ptr);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
