/* Compiles only if our declarations agree with the real cuda.h and nvrtc.h. */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <nvrtc.h>

/* The driver keeps all versions of a function, but newer headers declare only the last. */
extern __typeof__ (*(PFN_cuStreamGetCaptureInfo_v11030) 0) cuStreamGetCaptureInfo_v2;

/* X (ours, CUDA's, what tutti has in its place) */
#define TUTTI_CUDA_TYPES(X)                                                                        \
  X (TuttiCuResult, CUresult, int)                                                                 \
  X (TuttiCuCaptureStatus, CUstreamCaptureStatus, int)                                             \
  X (TuttiCuCaptureMode, CUstreamCaptureMode, int)                                                 \
  X (TuttiCuAttribute, CUdevice_attribute, int)                                                    \
  X (TuttiRtcResult, nvrtcResult, int)                                                             \
  X (TuttiCuId, cuuint64_t, unsigned long)                                                         \
  X (TuttiCuPointer, CUdeviceptr, void *)                                                          \
  X (TuttiCuContext, CUcontext, void *)                                                            \
  X (TuttiCuStream, CUstream, void *)                                                              \
  X (TuttiCuEvent, CUevent, void *)                                                                \
  X (TuttiCuModule, CUmodule, void *)                                                              \
  X (TuttiCuFunction, CUfunction, void *)                                                          \
  X (TuttiCuGraph, CUgraph, void *)                                                                \
  X (TuttiCuNode, CUgraphNode, void *)                                                             \
  X (TuttiRtcProgram, nvrtcProgram, void *)

#define SAME_SIZE(ours, theirs, plain)                                                             \
  typedef theirs ours;                                                                             \
  _Static_assert(sizeof (theirs) == sizeof (plain), #theirs);
TUTTI_CUDA_TYPES (SAME_SIZE)

#include "exec/gpu/driver-abi.h"

#define SAME_VALUE(ours, name, value) _Static_assert((name) == (value), #name);
TUTTI_CUDA_CONSTANTS (SAME_VALUE)

#define SAME_TYPE(result, name, parameters)                                                        \
  _Static_assert(__builtin_types_compatible_p (__typeof__ (&name), result (*) parameters), #name);
#define IN_DRIVER(ours, name, hip, parameters) SAME_TYPE (CUresult, name, parameters)
#define IN_COMPILER(ours, name, hip, parameters) SAME_TYPE (nvrtcResult, name, parameters)
TUTTI_DRIVER_FUNCTIONS (IN_DRIVER)
TUTTI_NEWER_DRIVER_FUNCTIONS (IN_DRIVER)
TUTTI_CUDA_ONLY_FUNCTIONS (IN_DRIVER)
TUTTI_COMPILER_FUNCTIONS (IN_COMPILER)
