/* Handles and error codes of the ACL runtime, as tutti provides it on host memory. */
#ifndef TUTTI_ACL_BASE_H
#define TUTTI_ACL_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int aclError;
typedef void *aclrtStream;
typedef void *aclrtEvent;
typedef void *aclrtContext;

#define ACL_SUCCESS 0
#define ACL_ERROR_NONE 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_UNINITIALIZE 100001
#define ACL_ERROR_REPEAT_INITIALIZE 100002
#define ACL_ERROR_REPEAT_FINALIZE 100037
#define ACL_ERROR_RT_PARAM_INVALID 107000
#define ACL_ERROR_RT_INVALID_DEVICEID 107001
#define ACL_ERROR_RT_CONTEXT_NULL 107002 /* the thread has no current device */
#define ACL_ERROR_BAD_ALLOC 200000
#define ACL_ERROR_FEATURE_UNSUPPORTED 200006
#define ACL_ERROR_RT_FEATURE_NOT_SUPPORT 207000
#define ACL_ERROR_RT_MEMORY_ALLOCATION 207001
#define ACL_ERROR_INTERNAL_ERROR 500000 /* also from a wait for work that failed */
#define ACL_ERROR_RT_STREAM_SYNC_TIMEOUT 507046

/* Never NULL. */
const char *aclrtGetSocName (void);

/* Why the thread's last ACL or HCCL call failed, or NULL. Reading clears it; the text stays valid
 * until the thread's next failure. */
const char *aclGetRecentErrMsg (void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
