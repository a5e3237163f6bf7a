#include "base/log.h"

#include <stdio.h>

G_GNUC_PRINTF (1, 0)
static void
write_line (const char *format, va_list arguments)
{
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  g_autofree char *line = g_strconcat ("tutti: ", text, "\n", NULL);

  fputs (line, stderr);
}

void
tutti_log_warning (const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  write_line (format, arguments);
  va_end (arguments);
}

void
tutti_log_detail (const char *format, ...)
{
  const char *wish = g_getenv ("TUTTI_LOG");
  va_list arguments;

  if (wish == NULL || *wish == '\0' || g_str_equal (wish, "0"))
    return;
  va_start (arguments, format);
  write_line (format, arguments);
  va_end (arguments);
}
