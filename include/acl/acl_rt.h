/* Devices, memory, streams and events. Sizes are bytes. A NULL stream is the default stream of the
 * thread's current device. */
#ifndef TUTTI_ACL_RT_H
#define TUTTI_ACL_RT_H

#include "acl_base.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_TIME_LINE 0x8U

#define ACL_STREAM_FAST_LAUNCH 0x1U
#define ACL_STREAM_FAST_SYNC 0x2U

typedef void *aclrtDrvMemHandle;

typedef enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
  ACL_MEMCPY_DEFAULT = 4
} aclrtMemcpyKind;

typedef enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE_ONLY = 1,
  ACL_MEM_MALLOC_NORMAL_ONLY = 2,
  ACL_MEM_MALLOC_HUGE_FIRST_P2P = 3,
  ACL_MEM_MALLOC_HUGE_ONLY_P2P = 4,
  ACL_MEM_MALLOC_NORMAL_ONLY_P2P = 5,
  ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100,
  ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000
} aclrtMemMallocPolicy;

typedef enum aclrtMemAttr {
  ACL_DDR_MEM = 0,
  ACL_HBM_MEM = 1,
  ACL_DDR_MEM_HUGE = 2,
  ACL_DDR_MEM_NORMAL = 3,
  ACL_HBM_MEM_HUGE = 4,
  ACL_HBM_MEM_NORMAL = 5
} aclrtMemAttr;

typedef enum aclrtMemLocationType {
  ACL_MEM_LOCATION_TYPE_HOST = 0,
  ACL_MEM_LOCATION_TYPE_DEVICE = 1
} aclrtMemLocationType;

typedef enum aclrtMemAllocationType { ACL_MEM_ALLOCATION_TYPE_PINNED = 0 } aclrtMemAllocationType;

typedef enum aclrtMemHandleType { ACL_MEM_HANDLE_TYPE_NONE = 0 } aclrtMemHandleType;

typedef enum aclrtMemGranularityOptions {
  ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
  ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1
} aclrtMemGranularityOptions;

typedef enum aclrtEventRecordedStatus {
  ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
  ACL_EVENT_RECORDED_STATUS_COMPLETE = 1
} aclrtEventRecordedStatus;

typedef enum aclrtStreamStatus {
  ACL_STREAM_STATUS_COMPLETE = 0,
  ACL_STREAM_STATUS_NOT_READY = 1
} aclrtStreamStatus;

typedef struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
} aclrtPhysicalMemProp;

/* Each thread has its own current device. */
aclError aclrtGetDeviceCount (uint32_t *count);
aclError aclrtSetDevice (int32_t deviceId);
aclError aclrtGetDevice (int32_t *deviceId);
aclError aclrtResetDevice (int32_t deviceId);
aclError aclrtSynchronizeDevice (void);

/* Drops all work on the device's streams. The communicators that lose a call need HcclCommResume.
 */
aclError aclrtDeviceTaskAbort (int32_t deviceId, uint32_t timeout);

aclError aclrtCreateContext (aclrtContext *context, int32_t deviceId);
aclError aclrtDestroyContext (aclrtContext context);
aclError aclrtSetCurrentContext (aclrtContext context);
aclError aclrtGetCurrentContext (aclrtContext *context);

/* Both give zeros. Other ranks of the host can map the memory of the first, whatever the policy. */
aclError aclrtMalloc (void **devPtr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocHost (void **hostPtr, size_t size);
aclError aclrtFree (void *devPtr);
aclError aclrtFreeHost (void *hostPtr);

/* Every device has the host's memory, whatever @attr. */
aclError aclrtGetMemInfo (aclrtMemAttr attr, size_t *free, size_t *total);

/* @destMax and @maxCount are the room at the destination. */
aclError aclrtMemcpy (void *dst, size_t destMax, const void *src, size_t count,
                      aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync (void *dst, size_t destMax, const void *src, size_t count,
                           aclrtMemcpyKind kind, aclrtStream stream);
aclError aclrtMemset (void *devPtr, size_t maxCount, int32_t value, size_t count);
aclError aclrtMemsetAsync (void *devPtr, size_t maxCount, int32_t value, size_t count,
                           aclrtStream stream);

/* Virtual memory: reserve addresses, allocate a physical block, and map the one on to the other. */
aclError aclrtMemGetAllocationGranularity (aclrtPhysicalMemProp *prop,
                                           aclrtMemGranularityOptions option, size_t *granularity);
aclError aclrtReserveMemAddress (void **virPtr, size_t size, size_t alignment, void *expectPtr,
                                 uint64_t flags);
aclError aclrtReleaseMemAddress (void *virPtr);
aclError aclrtMallocPhysical (aclrtDrvMemHandle *handle, size_t size,
                              const aclrtPhysicalMemProp *prop, uint64_t flags);
aclError aclrtFreePhysical (aclrtDrvMemHandle handle);
aclError aclrtMapMem (void *virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle,
                      uint64_t flags);
aclError aclrtUnmapMem (void *virPtr);

/* A stream does its work in order. A wait reports the first failure since the wait before it.
 * @timeout is in milliseconds, or -1 for none. */
aclError aclrtCreateStream (aclrtStream *stream);
aclError aclrtCreateStreamWithConfig (aclrtStream *stream, uint32_t priority, uint32_t flag);
aclError aclrtDestroyStream (aclrtStream stream);
aclError aclrtSynchronizeStream (aclrtStream stream);
aclError aclrtSynchronizeStreamWithTimeout (aclrtStream stream, int32_t timeout);
aclError aclrtStreamQuery (aclrtStream stream, aclrtStreamStatus *status);
aclError aclrtStreamWaitEvent (aclrtStream stream, aclrtEvent event);

/* An event stands for the place in a stream at which it was last recorded. */
aclError aclrtCreateEvent (aclrtEvent *event);
aclError aclrtCreateEventWithFlag (aclrtEvent *event, uint32_t flag);
aclError aclrtCreateEventExWithFlag (aclrtEvent *event, uint32_t flag);
aclError aclrtDestroyEvent (aclrtEvent event);
aclError aclrtRecordEvent (aclrtEvent event, aclrtStream stream);
aclError aclrtResetEvent (aclrtEvent event, aclrtStream stream);
aclError aclrtSynchronizeEvent (aclrtEvent event);
aclError aclrtQueryEventStatus (aclrtEvent event, aclrtEventRecordedStatus *status);
aclError aclrtEventElapsedTime (float *ms, aclrtEvent startEvent, aclrtEvent endEvent);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
