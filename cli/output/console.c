#include "cli/output/console.h"

#include "base/core/error.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, DEFAULT_COLUMNS = 80, REDRAW_US = 50000 };

#define WIPE_LINE "\r\033[K"

static gint64 bar_drawn_at; /* 0 while none shows */
static GString *captured_output, *captured_notes;
static GSList *said;

/* The libraries speak of fields and settings. These are the options that set them. */
static const struct {
  const char *setting, *option;
} options[] = {
  { "the loop size", "--loop" },
  { "the buffer size", "--buffer" },
  { "the number of nodes", "--nodes" },
  { "the default nodes", "--nodes, --devices-per-node" },
  { "a default operator", "--op" },
  { "set the cluster's", "--set" },
  { "as the base cluster", "--cluster" },
  { "fewer workers", "--jobs" },
  { "leave folding on", "--fold" },
  { "no explanation", "--explain" },
  { "no trace", "--trace" },
  { "the target hccl", "tutti tune --for hccl" },
  { "the target nccl", "tutti tune --for nccl" },
  { "without a target", "--for" },
  { "the target version", "--target-version" },
  { "allow slower calls", "--allow-slower" },
  { "the executor microsoft", "--executor microsoft" },
};

void
tutti_note (const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  tutti_progress_end ();

  g_autoptr (GString) advice = g_string_new (NULL);
  for (size_t i = 0; i < G_N_ELEMENTS (options); i++)
    if (strstr (text, options[i].setting) != NULL)
      g_string_append_printf (advice, "%s%s", advice->len > 0 ? ", " : " (see ", options[i].option);

  g_autofree char *line =
      g_strdup_printf ("tutti: %s%s%s\n", text, advice->str, advice->len > 0 ? ")" : "");
  if (captured_notes != NULL)
    g_string_append (captured_notes, line);
  else
    fputs (line, stderr);
}

void
tutti_console_capture (GString *output, GString *notes)
{
  captured_output = output;
  captured_notes = notes;
  g_clear_slist (&said, NULL);
}

gboolean
tutti_console_is_first_mention (const char *key)
{
  if (g_slist_find (said, key) != NULL)
    return FALSE;
  said = g_slist_prepend (said, (void *) key);
  return TRUE;
}

static int
terminal_columns (void)
{
  struct winsize size;

  return ioctl (STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col
                                                                          : DEFAULT_COLUMNS;
}

void
tutti_progress (double done, const char *label)
{
  const gint64 now = g_get_monotonic_time ();

  if (captured_notes != NULL || (bar_drawn_at != 0 && now - bar_drawn_at < REDRAW_US && done < 1) ||
      !isatty (STDERR_FILENO))
    return;

  const double share = CLAMP (done, 0, 1);
  g_autofree char *bar = g_strnfill ((gsize) (share * BAR_WIDTH), '#');
  g_autofree char *line =
      g_strdup_printf ("[%-*s] %3d%% %s", BAR_WIDTH, bar, (int) (share * 100), label);
  /* A line that wraps could not be wiped. */
  fprintf (stderr, WIPE_LINE "%.*s", terminal_columns () - 1, line);
  bar_drawn_at = now;
}

void
tutti_progress_end (void)
{
  if (bar_drawn_at != 0)
    fputs (WIPE_LINE, stderr);
  bar_drawn_at = 0;
}

gboolean
tutti_console_flush (GError **error)
{
  if (fflush (stdout) != 0 || ferror (stdout))
    return tutti_fail (error, TUTTI_ERROR_SYSTEM, "cannot write to standard output: %s",
                       g_strerror (errno));
  return TRUE;
}

gboolean
tutti_console_print (const char *text, GError **error)
{
  if (captured_output != NULL) {
    g_string_append (captured_output, text);
    return TRUE;
  }
  tutti_progress_end ();
  fputs (text, stdout);
  return tutti_console_flush (error);
}
