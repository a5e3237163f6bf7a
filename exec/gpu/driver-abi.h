/* The part of the binary interfaces of CUDA's driver and of NVRTC that tutti calls, with the names
 * that HIP and hipRTC give to the same functions. tests/gpu/abi-driver.c holds it against the real
 * headers. All return 0 for success. */
#pragma once

#include <stddef.h>

#ifndef TUTTI_CUDA_TYPES
typedef int TuttiCuResult, TuttiCuCaptureStatus, TuttiCuCaptureMode, TuttiCuAttribute;
typedef int TuttiRtcResult;
typedef unsigned long TuttiCuId;
typedef void *TuttiCuPointer, *TuttiCuContext, *TuttiCuStream, *TuttiCuEvent, *TuttiCuModule;
typedef void *TuttiCuFunction, *TuttiCuGraph, *TuttiCuNode, *TuttiRtcProgram;
#endif

// clang-format off
/* X (ours, CUDA's name, value) */
#define TUTTI_CUDA_CONSTANTS(X) \
  X (TUTTI_CU_NOT_READY, CUDA_ERROR_NOT_READY, 600) \
  X (TUTTI_CU_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1) \
  X (TUTTI_CU_EVENT_UNTIMED, CU_EVENT_DISABLE_TIMING, 2) \
  X (TUTTI_CU_WAIT_EXTERNAL, CU_EVENT_WAIT_EXTERNAL, 1) \
  X (TUTTI_CU_RECORD_EXTERNAL, CU_EVENT_RECORD_EXTERNAL, 1) \
  X (TUTTI_CU_NOT_CAPTURING, CU_STREAM_CAPTURE_STATUS_NONE, 0) \
  X (TUTTI_CU_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED, 2) \
  X (TUTTI_CU_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X (TUTTI_CU_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X (TUTTI_RTC_INVALID_OPTION, NVRTC_ERROR_INVALID_OPTION, 5)

/* X (ours, CUDA's name, HIP's name, parameters) */
#define TUTTI_DRIVER_FUNCTIONS(X) \
  X (MemAlloc, cuMemAlloc_v2, hipMalloc, (TuttiCuPointer *, size_t)) \
  X (MemFree, cuMemFree_v2, hipFree, (TuttiCuPointer)) \
  X (CopyToDevice, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, \
     (TuttiCuPointer, const void *, size_t, TuttiCuStream)) \
  X (CopyToHost, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, \
     (void *, TuttiCuPointer, size_t, TuttiCuStream)) \
  X (StreamCreate, cuStreamCreate, hipStreamCreateWithFlags, (TuttiCuStream *, unsigned)) \
  X (StreamDestroy, cuStreamDestroy_v2, hipStreamDestroy, (TuttiCuStream)) \
  X (StreamQuery, cuStreamQuery, hipStreamQuery, (TuttiCuStream)) \
  X (EventCreate, cuEventCreate, hipEventCreateWithFlags, (TuttiCuEvent *, unsigned)) \
  X (EventDestroy, cuEventDestroy_v2, hipEventDestroy, (TuttiCuEvent)) \
  X (EventQuery, cuEventQuery, hipEventQuery, (TuttiCuEvent)) \
  X (EventRecord, cuEventRecord, hipEventRecord, (TuttiCuEvent, TuttiCuStream)) \
  X (StreamWaitEvent, cuStreamWaitEvent, hipStreamWaitEvent, \
     (TuttiCuStream, TuttiCuEvent, unsigned)) \
  X (StreamGetCaptureInfo, cuStreamGetCaptureInfo_v2, hipStreamGetCaptureInfo_v2, \
     (TuttiCuStream, TuttiCuCaptureStatus *, TuttiCuId *, TuttiCuGraph *, const TuttiCuNode **, \
      size_t *)) \
  X (ExchangeCaptureMode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode, \
     (TuttiCuCaptureMode *)) \
  X (ModuleLoadData, cuModuleLoadData, hipModuleLoadData, (TuttiCuModule *, const void *)) \
  X (ModuleUnload, cuModuleUnload, hipModuleUnload, (TuttiCuModule)) \
  X (ModuleGetFunction, cuModuleGetFunction, hipModuleGetFunction, \
     (TuttiCuFunction *, TuttiCuModule, const char *)) \
  X (LaunchKernel, cuLaunchKernel, hipModuleLaunchKernel, \
     (TuttiCuFunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      TuttiCuStream, void **, void **))

/* ROCm 6.3 lacks this. */
#define TUTTI_NEWER_DRIVER_FUNCTIONS(X) \
  X (EventRecordWithFlags, cuEventRecordWithFlags, hipEventRecordWithFlags, \
     (TuttiCuEvent, TuttiCuStream, unsigned))

#define TUTTI_CUDA_ONLY_FUNCTIONS(X) \
  X (GetErrorString, cuGetErrorString, none, (TuttiCuResult, const char **)) \
  X (Init, cuInit, none, (unsigned)) \
  X (DriverGetVersion, cuDriverGetVersion, none, (int *)) \
  X (DeviceGet, cuDeviceGet, none, (int *, int)) \
  X (DeviceGetAttribute, cuDeviceGetAttribute, none, (int *, TuttiCuAttribute, int)) \
  X (PrimaryCtxRetain, cuDevicePrimaryCtxRetain, none, (TuttiCuContext *, int)) \
  X (PrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, none, (int)) \
  X (CtxPush, cuCtxPushCurrent_v2, none, (TuttiCuContext)) \
  X (CtxPop, cuCtxPopCurrent_v2, none, (TuttiCuContext *))

#define TUTTI_COMPILER_FUNCTIONS(X) \
  X (CreateProgram, nvrtcCreateProgram, hiprtcCreateProgram, \
     (TuttiRtcProgram *, const char *, const char *, int, const char *const *, \
      const char *const *)) \
  X (DestroyProgram, nvrtcDestroyProgram, hiprtcDestroyProgram, (TuttiRtcProgram *)) \
  X (CompileProgram, nvrtcCompileProgram, hiprtcCompileProgram, \
     (TuttiRtcProgram, int, const char *const *)) \
  X (GetLogSize, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, (TuttiRtcProgram, size_t *)) \
  X (GetLog, nvrtcGetProgramLog, hiprtcGetProgramLog, (TuttiRtcProgram, char *)) \
  X (GetCodeSize, nvrtcGetCUBINSize, hiprtcGetCodeSize, (TuttiRtcProgram, size_t *)) \
  X (GetCode, nvrtcGetCUBIN, hiprtcGetCode, (TuttiRtcProgram, char *)) \
  X (GetPortableSize, nvrtcGetPTXSize, hiprtcGetCodeSize, (TuttiRtcProgram, size_t *)) \
  X (GetPortable, nvrtcGetPTX, hiprtcGetCode, (TuttiRtcProgram, char *))
// clang-format on

#define TUTTI_CUDA_CONSTANT(ours, name, value) ours = (value),
enum { TUTTI_CUDA_CONSTANTS (TUTTI_CUDA_CONSTANT) };
