#include "cli/options/values.h"

#include "algos/call/call.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static gboolean
blame (const char *option, GError **error)
{
  g_prefix_error (error, "%s: ", option);
  return FALSE;
}

gboolean
tutti_option_uint64 (const char *option, const char *text, uint64_t min, uint64_t max,
                     uint64_t *value, GError **error)
{
  guint64 number = 0;

  if (text == NULL)
    return TRUE;
  if (!g_ascii_string_to_unsigned (text, 10, min, max, &number, NULL))
    return tutti_refuse (error,
                         "%s: \"%.64s\" is not a whole number from %" G_GUINT64_FORMAT
                         " to %" G_GUINT64_FORMAT,
                         option, text, min, max);
  *value = number;
  return TRUE;
}

gboolean
tutti_option_int (const char *option, const char *text, int min, int max, int *value,
                  GError **error)
{
  gint64 number = *value;

  if (text != NULL && !g_ascii_string_to_signed (text, 10, min, max, &number, NULL))
    return tutti_refuse (error, "%s: \"%.64s\" is not a whole number from %d to %d", option, text,
                         min, max);
  *value = (int) number;
  return TRUE;
}

gboolean
tutti_option_number (const char *option, const char *text, double min, double max, double *value,
                     GError **error)
{
  char *end = NULL;

  if (text == NULL)
    return TRUE;
  const double number = g_ascii_strtod (text, &end);
  if (end == text || *end != '\0' || !(number >= min && number <= max))
    return tutti_refuse (error, "%s: \"%.64s\" is not a number from %g to %g", option, text, min,
                         max);
  *value = number == 0 ? 0 : number; /* never -0 */
  return TRUE;
}

gboolean
tutti_option_size (const char *option, const char *text, uint64_t min, uint64_t *bytes,
                   GError **error)
{
  if (text == NULL)
    return TRUE;
  if (!tutti_size_parse (text, bytes, error))
    return blame (option, error);
  if (*bytes < min || *bytes > TUTTI_MAX_BYTES)
    return tutti_refuse (error, "%s: \"%.64s\" is not a size from %" G_GUINT64_FORMAT " B to 1 PiB",
                         option, text, min);
  return TRUE;
}

gboolean
tutti_option_name (const char *option, const char *text, const char *const *names, int *index,
                   GError **error)
{
  if (text == NULL)
    return TRUE;
  *index = tutti_names_find (names, text, "value", error);
  return *index >= 0 || blame (option, error);
}

char **
tutti_option_list (const char *option, char *const *texts, GError **error)
{
  if (texts == NULL)
    return g_new0 (char *, 1);

  g_autofree char *joined = g_strjoinv (",", (char **) texts);
  g_auto (GStrv) items = g_strsplit (joined, ",", -1);
  gboolean complete = items[0] != NULL;
  for (char **item = items; *item != NULL; item++)
    complete &= *g_strstrip (*item) != '\0';
  if (!complete || g_strv_length (items) > TUTTI_MAX_LIST) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "%s: \"%.64s\" is not a list of 1 to %d values with commas between them", option,
                 joined, TUTTI_MAX_LIST);
    return NULL;
  }
  return g_steal_pointer (&items);
}

static gboolean
read_range (const char *option, const char *text, GArray *sizes, GError **error)
{
  g_auto (GStrv) ends = g_strsplit (text, "..", 2);
  uint64_t first = 0, last = 0;

  /* In "1,000,000" the items would be read as sizes of their own. */
  if (text[0] == '0' && g_ascii_isdigit (text[1]))
    return tutti_refuse (error,
                         "%s: \"%.64s\" starts with a zero; write sizes with no thousands "
                         "separators, since commas part the sizes of a list",
                         option, text);
  if (!tutti_option_size (option, ends[0], 0, &first, error))
    return FALSE;
  if (ends[1] == NULL) {
    g_array_append_val (sizes, first);
    return TRUE;
  }
  if (!tutti_option_size (option, ends[1], 0, &last, error))
    return FALSE;
  if (first > last)
    return tutti_refuse (error, "%s: the range \"%.64s\" runs backwards", option, text);
  if (first == 0)
    return tutti_refuse (error, "%s: a range doubles, so it cannot start at 0; write 0,1..%.64s",
                         option, ends[1]);
  for (uint64_t size = first; size <= last; size *= 2)
    g_array_append_val (sizes, size);
  return TRUE;
}

gboolean
tutti_option_sizes (const char *option, char *const *texts, GArray *sizes, GError **error)
{
  g_auto (GStrv) items = tutti_option_list (option, texts, error);

  if (items == NULL)
    return FALSE;
  for (char **item = items; *item != NULL; item++) {
    if (!read_range (option, *item, sizes, error))
      return FALSE;
    if (sizes->len > TUTTI_MAX_LIST)
      return tutti_refuse (error, "%s: more than the limit of %d sizes", option, TUTTI_MAX_LIST);
  }
  return TRUE;
}

gboolean
tutti_has_extension (const char *path, const char *extension)
{
  const char *dot = strrchr (path, '.');

  return dot != NULL && g_ascii_strcasecmp (dot, extension) == 0;
}

/* Returns: the errno that writing @path would meet, or 0. */
static int
obstacle_to_writing (const char *path)
{
  struct stat status;
  const gboolean exists = stat (path, &status) == 0;

  if (!exists && (errno != ENOENT || *path == '\0'))
    return errno;
  if (exists && S_ISDIR (status.st_mode))
    return EISDIR;
  if (exists && access (path, W_OK) != 0)
    return errno;
  if (exists && !S_ISREG (status.st_mode))
    return 0;

  /* A file is replaced by way of a new one beside it. */
  g_autofree char *real = realpath (path, NULL);
  g_autofree char *folder = g_path_get_dirname (real != NULL ? real : path);
  return access (folder, W_OK | X_OK) == 0 ? 0 : errno;
}

gboolean
tutti_option_output (const char *option, const char *path, GError **error)
{
  const int obstacle = path != NULL ? obstacle_to_writing (path) : 0;

  return obstacle == 0 ||
         tutti_refuse (error, "%s: cannot write \"%s\": %s", option, path, g_strerror (obstacle));
}
