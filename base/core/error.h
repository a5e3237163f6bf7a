/* The one error domain. The function that finds a fault says what, where and how to mend it;
 * callers only add context. */
#pragma once

#include <glib.h>

#define TUTTI_ERROR (g_quark_from_static_string ("tutti-error"))

typedef enum {
  TUTTI_ERROR_INPUT,  /* the user's options or files are at fault */
  TUTTI_ERROR_FAULTY, /* a schedule is wrong */
  TUTTI_ERROR_SYSTEM, /* the operating system or a library refused */
  TUTTI_ERROR_LOST,   /* another rank died or left */
  TUTTI_ERROR_TIMEOUT,
  TUTTI_ERROR_MISMATCH,  /* ranks disagree on a call or on their settings */
  TUTTI_ERROR_SUSPENDED, /* a communicator is; make the call again once it has resumed */
  TUTTI_ERROR_BUSY,      /* with work that is still going on; try again later */
} TuttiErrorCode;

/* Sets @error and is FALSE, so that a check is one statement. */
#define tutti_fail(error, code, ...) (g_set_error (error, TUTTI_ERROR, code, __VA_ARGS__), FALSE)
#define tutti_refuse(error, ...) tutti_fail (error, TUTTI_ERROR_INPUT, __VA_ARGS__)
#define tutti_fail_null(error, code, ...)                                                          \
  (g_set_error (error, TUTTI_ERROR, code, __VA_ARGS__), NULL)
#define tutti_refuse_null(error, ...) tutti_fail_null (error, TUTTI_ERROR_INPUT, __VA_ARGS__)

/* Says where a callee's @error lies, and is FALSE or NULL. */
#define tutti_fail_at(error, ...) (g_prefix_error (error, __VA_ARGS__), FALSE)
#define tutti_fail_at_null(error, ...) (g_prefix_error (error, __VA_ARGS__), NULL)

/* Hands on @fault (transfer full), which may be NULL. Returns: whether it is. */
static inline gboolean
tutti_propagate (GError **error, GError *fault)
{
  if (fault != NULL)
    g_propagate_error (error, fault);
  return fault == NULL;
}
