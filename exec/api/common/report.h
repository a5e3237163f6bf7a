/* How the libraries report: errors for aclGetRecentErrMsg(), and lines on standard error. */
#pragma once

#include "base/core/log.h"

#include <glib.h>

/* Keeps @text for the thread's aclGetRecentErrMsg(). */
void tutti_remember (const char *text);

/* Returns: that text, once; else NULL. */
const char *tutti_recall (void);

/* Both remembers and prints it, since programs tend to print only the code. */
void tutti_report_text (const char *format, ...) G_GNUC_PRINTF (1, 2);

/* Reports the text and is @code, so that a check is one statement. */
#define tutti_reject(code, ...) (tutti_report_text (__VA_ARGS__), code)

/* Returns @code from the calling function if @argument is NULL. */
#define TUTTI_REQUIRE(argument, code)                                                              \
  do {                                                                                             \
    if (G_UNLIKELY ((argument) == NULL))                                                           \
      return tutti_reject (code, "%s: %s is NULL", __func__, #argument);                           \
  } while (0)

/* Returns from the calling function any result other than success, which is 0 in both interfaces.
 */
#define TUTTI_TRY(call)                                                                            \
  do {                                                                                             \
    const int result_ = (call);                                                                    \
    if (G_UNLIKELY (result_ != 0))                                                                 \
      return result_;                                                                              \
  } while (0)
