#include "exec/api/report.h"

#include "acl/acl.h"
#include "base/core/error.h"
#include "hccl/hccl_comm.h"

static _Thread_local char recent[1024];
static _Thread_local gboolean has_recent;

void
tutti_remember (const char *text)
{
  g_strlcpy (recent, text, sizeof recent);
  has_recent = TRUE;
}

void
tutti_report_text (const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_remember (text);
  tutti_say ("%s", text);
}

const char *
aclGetRecentErrMsg (void)
{
  const char *text = has_recent ? recent : NULL;

  has_recent = FALSE;
  return text;
}

HcclResult
tutti_result_of (const GError *error)
{
  static const HcclResult results[] = {
    [TUTTI_ERROR_INPUT] = HCCL_E_PARA,      [TUTTI_ERROR_FAULTY] = HCCL_E_INTERNAL,
    [TUTTI_ERROR_SYSTEM] = HCCL_E_SYSCALL,  [TUTTI_ERROR_LOST] = HCCL_E_REMOTE,
    [TUTTI_ERROR_TIMEOUT] = HCCL_E_TIMEOUT, [TUTTI_ERROR_MISMATCH] = HCCL_E_PARA,
  };

  if (error->domain != TUTTI_ERROR || (size_t) error->code >= G_N_ELEMENTS (results))
    return HCCL_E_INTERNAL;
  return results[error->code];
}

HcclResult
tutti_report (GError *error)
{
  const HcclResult result = tutti_result_of (error);

  tutti_report_text ("%s", error->message);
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
