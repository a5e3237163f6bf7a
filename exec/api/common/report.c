#include "exec/api/common/report.h"

static _Thread_local char recent[1024];
static _Thread_local gboolean has_recent;

void
tutti_remember (const char *text)
{
  g_strlcpy (recent, text, sizeof recent);
  has_recent = TRUE;
}

void
tutti_report_text (const char *call, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *line = call != NULL ? g_strconcat (call, ": ", text, NULL) : g_strdup (text);
  tutti_remember (line);
  tutti_say ("%s", line);
}

const char *
tutti_recall (void)
{
  const char *text = has_recent ? recent : NULL;

  has_recent = FALSE;
  return text;
}
