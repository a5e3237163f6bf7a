/* What the files behind acl/acl.h share. @call names the public function, for messages. */
#pragma once

#include "acl/acl.h"
#include "exec/api/common/report.h"
#include "exec/runtime/core/device.h"

typedef struct {
  TuttiDevice base;
  TuttiStream *default_stream;
  /* HCCL's, under the device's lock. */
  GSList *ranges, *active_blocks; /* for zero-copy, of TuttiExtent */
  GSList *range_setters;          /* the communicators that have ever set a range */
  GSList *windows;
} TuttiAclDevice;

#define TUTTI_ACL_DEVICE(device) ((TuttiAclDevice *) (device))

/* Returns: the device with this logical id; NULL if there is none. */
TuttiDevice *tutti_acl_device_get (int id);
int tutti_acl_device_count (void);

/* Returns: the number that rank tables give the device. */
int tutti_acl_physical_id (const TuttiDevice *device);

/* Returns: the calling thread's device, or NULL. */
TuttiDevice *tutti_acl_device_current (void);

/* Refuses a thread that has none. */
aclError tutti_acl_check_device (const char *call);

/* Gives the stream behind @handle, or for NULL the current device's default stream. */
aclError tutti_acl_stream (const char *call, aclrtStream handle, TuttiStream **stream);
#define TUTTI_REQUIRE_STREAM(handle) TUTTI_FIND (TuttiStream, tutti_acl_stream, handle)

/* Lets its work end first. The next use makes a new one. */
void tutti_default_stream_close (TuttiDevice *device);

gboolean tutti_acl_is_reserved (const void *start, size_t bytes);

/* Returns: the handle of the physical block that is mapped to all these addresses, or NULL. */
const void *tutti_acl_block_at (const void *start, size_t bytes);
