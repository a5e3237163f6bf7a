#include "base/core/log.h"
#include "base/core/settings.h"

#include <stdio.h>

void
tutti_say (const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *line = g_strconcat ("tutti: ", text, "\n", NULL);
  fputs (line, stderr);
}

gboolean
tutti_log_is_on (void)
{
  static const char *const denials[] = { "0", "off", "false", "no", "none", NULL };
  const char *setting = tutti_setting ("TUTTI_LOG");
  g_autofree char *lower = g_ascii_strdown (setting != NULL ? setting : "0", -1);

  return !g_strv_contains (denials, lower);
}
