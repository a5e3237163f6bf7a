/* HCCL's result codes. */
#include "base/core/error.h"
#include "exec/api/hccl/private.h"

HcclResult
tutti_result_of (const GError *error)
{
  static const HcclResult results[] = {
    [TUTTI_ERROR_INPUT] = HCCL_E_PARA,           [TUTTI_ERROR_FAULTY] = HCCL_E_INTERNAL,
    [TUTTI_ERROR_SYSTEM] = HCCL_E_SYSCALL,       [TUTTI_ERROR_LOST] = HCCL_E_REMOTE,
    [TUTTI_ERROR_TIMEOUT] = HCCL_E_TIMEOUT,      [TUTTI_ERROR_MISMATCH] = HCCL_E_PARA,
    [TUTTI_ERROR_SUSPENDED] = HCCL_E_SUSPENDING, [TUTTI_ERROR_BUSY] = HCCL_E_AGAIN,
  };

  if (error->domain != TUTTI_ERROR || (size_t) error->code >= G_N_ELEMENTS (results))
    return HCCL_E_INTERNAL;
  return results[error->code];
}

HcclResult
tutti_report (GError *error)
{
  const HcclResult result = tutti_result_of (error);

  tutti_report_text (NULL, "%s", error->message);
  g_error_free (error);
  return result;
}

const char *
HcclGetErrorString (HcclResult code)
{
  static const char *const strings[] = {
    "no error",
    "parameter error",
    "empty pointer",
    "memory error",
    "internal error",
    "not support feature",
    "not found specific resource",
    "resource unavailable",
    "call system interface error",
    "timeout",
    "open file fail",
    "tcp connect fail",
    "roce connect fail",
    "tcp transfer fail",
    "roce transfer fail",
    "call runtime api fail",
    "call driver api fail",
    "call profiling api fail",
    "call cce api fail",
    "call network api fail",
    "try again",
    "error cqe",
    "error communicator suspending",
    "retry constraint",
    "out of memory",
  };

  if ((unsigned) code < G_N_ELEMENTS (strings))
    return strings[code];
  return (unsigned) code < HCCL_E_RESERVED ? "unknown err" : "unknown error";
}
