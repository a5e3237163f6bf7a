/* What the files behind acl/acl.h share. @call names the public function, for messages. */
#pragma once

#include "acl/acl.h"
#include "exec/api/device.h"
#include "exec/api/report.h"

/* Gives the thread's current device. */
aclError tutti_acl_device (const char *call, TuttiDevice **device);

/* Gives the stream behind @handle, or for NULL the current device's default stream. */
aclError tutti_acl_stream (const char *call, aclrtStream handle, TuttiStream **stream);

/* Lets its work end first. The next use makes a new one. */
void tutti_default_stream_close (TuttiDevice *device);

gboolean tutti_acl_is_reserved (const void *start, size_t bytes);

/* Returns: the handle of the physical block that is mapped to all these addresses, or NULL. */
const void *tutti_acl_block_at (const void *start, size_t bytes);
