/* The part of Huawei's ACL that HCCL programs need, on host memory. Link with -lascendcl. */
#ifndef TUTTI_ACL_H
#define TUTTI_ACL_H

#include "acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* @configPath may be NULL. A file that is named must be JSON; none of its keys applies to a host.
 */
aclError aclInit (const char *configPath);
aclError aclFinalize (void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
