#include "base/core/log.h"
#include "base/core/settings.h"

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
tutti_say (const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  write_line (format, arguments);
  va_end (arguments);
}

gboolean
tutti_log_is_on (void)
{
  static const char *const denials[] = { "0", "off", "false", "no", "none", NULL };
  const char *setting = tutti_setting ("TUTTI_LOG");
  g_autofree char *lower = g_ascii_strdown (setting != NULL ? setting : "0", -1);

  return !g_strv_contains (denials, lower);
}

void
tutti_log_detail (const char *format, ...)
{
  va_list arguments;

  if (!tutti_log_is_on ())
    return;
  va_start (arguments, format);
  write_line (format, arguments);
  va_end (arguments);
}
