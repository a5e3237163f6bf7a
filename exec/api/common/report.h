/* How the libraries report: errors for aclGetRecentErrMsg(), and lines on standard error. */
#pragma once

#include "base/core/log.h"

#include <glib.h>

/* Keeps @text for the thread's aclGetRecentErrMsg(). */
void tutti_remember (const char *text);

/* Returns: that text, once; else NULL. */
const char *tutti_recall (void);

/* Both remembers and prints it, since programs tend to print only the code. It starts with the name
 * of the @call, unless that is NULL. */
void tutti_report_text (const char *call, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Reports the text and is @code, so that a check is one statement. */
#define tutti_reject(code, ...) (tutti_report_text (NULL, __VA_ARGS__), code)

/* If @condition holds, reports the text in the name of the calling function, and returns @code. */
#define TUTTI_REJECT_IF(condition, code, ...)                                                      \
  do {                                                                                             \
    if (G_UNLIKELY (condition))                                                                    \
      return tutti_report_text (__func__, __VA_ARGS__), code;                                      \
  } while (0)

#define TUTTI_REQUIRE(argument, code)                                                              \
  TUTTI_REJECT_IF ((argument) == NULL, code, #argument " is NULL")

/* Returns from the calling function any result other than success, which is 0 in both interfaces.
 */
#define TUTTI_TRY(call)                                                                            \
  do {                                                                                             \
    const int result_ = (call);                                                                    \
    if (G_UNLIKELY (result_ != 0))                                                                 \
      return result_;                                                                              \
  } while (0)

/* Is the object that @find gives for @handle; or returns its refusal from the calling function. */
#define TUTTI_FIND(Type, find, handle)                                                             \
  G_GNUC_EXTENSION ({                                                                              \
    Type *found_; /* NOLINT(bugprone-macro-parentheses) */                                         \
    TUTTI_TRY (find (__func__, handle, &found_));                                                  \
    found_;                                                                                        \
  })
