/* Compiles only if our declarations agree with the real nccl.h. */
#include <nccl.h>
#include <tutti/gpu.h>

#define TUTTI_NCCL_TYPES
typedef ncclResult_t TuttiNcclResult;
typedef ncclDataType_t TuttiNcclType;
typedef ncclRedOp_t TuttiNcclOp;
typedef ncclComm_t TuttiNcclComm;
typedef cudaStream_t TuttiNcclStream;
typedef ncclUniqueId TuttiNcclId;
#include "exec/gpu/nccl-abi.h"

/* What the loader has in place of those types. */
_Static_assert(sizeof (ncclUniqueId) == 128, "ids are 128 bytes");
_Static_assert(sizeof (ncclResult_t) == sizeof (int), "results are ints");
_Static_assert(sizeof (ncclDataType_t) == sizeof (int), "types are ints");
_Static_assert(sizeof (ncclRedOp_t) == sizeof (int), "reductions are ints");
_Static_assert(sizeof (ncclComm_t) == sizeof (void *), "communicators are pointers");
_Static_assert(sizeof (cudaStream_t) == sizeof (void *), "streams are pointers");

#define SAME_VALUE(ours, name, value) _Static_assert((name) == (value), #name);
TUTTI_NCCL_TYPE_TABLE (SAME_VALUE)
TUTTI_NCCL_OP_TABLE (SAME_VALUE)
TUTTI_NCCL_RESULT_TABLE (SAME_VALUE)

#define SAME_TYPE(result, name, parameters)                                                        \
  _Static_assert(__builtin_types_compatible_p (__typeof__ (&name), result (*) parameters), #name);
TUTTI_NCCL_FUNCTIONS (SAME_TYPE)

_Static_assert(cudaMemcpyHostToDevice == 1 && cudaMemcpyDeviceToHost == 2, "directions");
_Static_assert(cudaErrorNotReady == 600, "a busy stream");
