#include "algos/export/export.h"

#include "base/core/error.h"
#include "base/text/pattern.h"
#include "base/text/units.h"

uint64_t
tutti_export_largest_size (const TuttiPlanEntry *entry)
{
  return entry->points->len > 0
             ? g_array_index (entry->points, TuttiPlanPoint, entry->points->len - 1).bytes
             : entry->max_bytes;
}

void
tutti_export_note (GPtrArray *notes, const TuttiPlanEntry *entry, const char *format, ...)
{
  g_autofree char *least = tutti_size_format (entry->min_bytes);
  g_autofree char *most = tutti_size_format (entry->max_bytes);
  GString *note = g_string_new (tutti_operator_names[entry->op]);
  va_list arguments;

  g_string_append_printf (note, " from %s to %s on %d ranks", least, most, entry->shape.size);
  if (entry->shape.stride > 1)
    g_string_append_printf (note, " %d apart", entry->shape.stride);
  va_start (arguments, format);
  g_string_append_vprintf (g_string_append (note, ": "), format, arguments);
  va_end (arguments);
  g_ptr_array_add (notes, g_string_free (note, FALSE));
}

#define VERSION_PATTERN                                                                            \
  "(?i)^\\s*v?([1-9]\\d{0,3})\\.(\\d{1,4})(?:\\.(\\d{1,4}))?"                                      \
  "(?:[-._]?(alpha|beta|rc)[-._]?(\\d{0,4}))?(?:[-.+](?:\\d|alpha|cuda)[\\w.+]*)?(\\s*)$"

/* Its groups. The last always matches, so that all the others are listed, if only as empty. */
enum { MAJOR = 1, MINOR, PATCH, STAGE, NUMBER };

gboolean
tutti_version_parse (const char *text, TuttiVersion *version, GError **error)
{
  static const char *const stages[] = { "alpha", "beta", "rc" };
  g_auto (GStrv) parts = tutti_regex_find (TUTTI_REGEX (VERSION_PATTERN), text);

  if (parts == NULL)
    return tutti_refuse (error, "\"%.40s\" is no version such as 9.2.0, 9.2.0-beta.2 or 8.3.RC1",
                         text);
  *version = (TuttiVersion){ (int) g_ascii_strtoll (parts[MAJOR], NULL, 10),
                             (int) g_ascii_strtoll (parts[MINOR], NULL, 10),
                             (int) g_ascii_strtoll (parts[PATCH], NULL, 10), TUTTI_ALPHA,
                             (int) g_ascii_strtoll (parts[NUMBER], NULL, 10) };
  while (version->stage < TUTTI_RELEASE &&
         g_ascii_strcasecmp (parts[STAGE], stages[version->stage]) != 0)
    version->stage++;
  return TRUE;
}

gboolean
tutti_version_is_before (TuttiVersion a, TuttiVersion b)
{
  const int steps[] = { b.major - a.major, b.minor - a.minor, b.patch - a.patch,
                        (int) b.stage - (int) a.stage, b.number - a.number };

  for (size_t i = 0; i < G_N_ELEMENTS (steps); i++)
    if (steps[i] != 0)
      return steps[i] > 0;
  return FALSE;
}
