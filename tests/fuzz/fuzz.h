/* A target gives its input to a parser, and then checks and uses whatever that accepted. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput (const uint8_t *data, size_t size);

/* Returns: @accepted, having checked that a refusal, and only that, comes with a message. */
static inline gboolean
fuzz_verdict (gboolean accepted, GError **error)
{
  g_assert (accepted ? *error == NULL : *error != NULL && *(*error)->message != '\0');
  g_clear_error (error);
  return accepted;
}

static inline char *
fuzz_text (const uint8_t *data, size_t size)
{
  return size > 0 ? g_strndup ((const char *) data, size) : g_strdup ("");
}
