/* The NCCL or RCCL that stands behind libtutti-nccl, and errors in its terms. */
#pragma once

#include "exec/gpu/loader.h"

#define TUTTI_NCCL_EXPORT __attribute__ ((visibility ("default")))

enum {
  TUTTI_NCCL_SUCCESS = 0,
  TUTTI_NCCL_SYSTEM_ERROR = 2,
  TUTTI_NCCL_INVALID_ARGUMENT = 4,
  TUTTI_NCCL_INVALID_USAGE = 5,
  TUTTI_NCCL_REMOTE_ERROR = 6,
};

/* The functions that are intercepted, and that the rest of tutti never calls. X (name, parameters)
 */
// clang-format off
#define TUTTI_NCCL_BLOCKS (const void *, void *, size_t, TuttiNcclType, TuttiNcclComm, TuttiNcclStream)
#define TUTTI_NCCL_ROOTED_BLOCKS \
  (const void *, void *, size_t, TuttiNcclType, int, TuttiNcclComm, TuttiNcclStream)
#define TUTTI_SHIM_FUNCTIONS(X) \
  X (ncclCommInitRankConfig, (TuttiNcclComm *, int, TuttiNcclId, int, void *)) \
  X (ncclCommInitRankScalable, (TuttiNcclComm *, int, int, int, TuttiNcclId *, void *)) \
  X (ncclCommSplit, (TuttiNcclComm, int, int, TuttiNcclComm *, void *)) \
  X (ncclCommShrink, (TuttiNcclComm, int *, int, TuttiNcclComm *, void *, int)) \
  X (ncclCommFinalize, (TuttiNcclComm)) \
  X (ncclRedOpDestroy, (TuttiNcclOp, TuttiNcclComm)) \
  X (ncclGroupSimulateEnd, (void *)) \
  X (ncclAlltoAll, TUTTI_NCCL_BLOCKS) \
  X (ncclAllToAll, TUTTI_NCCL_BLOCKS) \
  X (ncclScatter, TUTTI_NCCL_ROOTED_BLOCKS) \
  X (ncclGather, TUTTI_NCCL_ROOTED_BLOCKS)
// clang-format on

/* A function that the library lacks is NULL. */
typedef struct {
#define TUTTI_SHIM_MEMBER(name, parameters) TuttiNcclResult (*name) parameters; /* NOLINT */
#define TUTTI_NCCL_MEMBER(result, name, parameters) result (*name) parameters;  /* NOLINT */
  TUTTI_SHIM_FUNCTIONS (TUTTI_SHIM_MEMBER)
  TUTTI_NCCL_FUNCTIONS (TUTTI_NCCL_MEMBER)
#undef TUTTI_NCCL_MEMBER
#undef TUTTI_SHIM_MEMBER
} TuttiShimLibrary;

/* Has no functions until the program has loaded its library. */
const TuttiShimLibrary *tutti_shim_library (void);

/* Takes the library from @handle, which is dlopen()'s or RTLD_NEXT, unless one has been found. */
void tutti_shim_use (void *handle);

/* NCCL calls its own functions by their public names, and so comes back to ours. While this is
 * above 0, the thread's calls are NCCL's or tutti's, and go straight to the library. */
extern _Thread_local int tutti_shim_nesting;

static inline TuttiNcclResult
tutti_shim_leave (TuttiNcclResult result)
{
  tutti_shim_nesting--;
  return result;
}

TuttiNcclResult tutti_shim_lacks (const char *function);

#define TUTTI_SHIM_PASS(function, ...)                                                             \
  (tutti_shim_library ()->function == NULL                                                         \
       ? tutti_shim_lacks (#function)                                                              \
       : (tutti_shim_nesting++, tutti_shim_leave (tutti_shim_library ()->function (__VA_ARGS__))))

static inline gboolean
tutti_shim_is_error (TuttiNcclResult result)
{
  return result != TUTTI_NCCL_SUCCESS && result != TUTTI_NCCL_IN_PROGRESS;
}

/* Set by tutti_shim_fail(), for libtutti-gpu to tell our errors from the library's. */
extern _Thread_local gboolean tutti_shim_has_failed;

/* Keeps the text for ncclGetLastError() and tutti_gpu_last_error(), and prints it. Returns:
 * @result. */
TuttiNcclResult tutti_shim_fail (TuttiNcclResult result, const char *format, ...)
    G_GNUC_PRINTF (2, 3);

/* @for_input is the result for TUTTI_ERROR_INPUT. */
TuttiNcclResult tutti_shim_result_of (const GError *error, TuttiNcclResult for_input);
