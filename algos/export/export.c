#include "algos/export/export.h"

#include "base/core/error.h"
#include "base/text/pattern.h"
#include "base/text/units.h"

#define MAX_NAMED_RANGES 4

typedef struct {
  char *text;
  GArray *ranges; /* of TuttiPlanEntry: shallow copies, with neighbours joined */
} Note;

uint64_t
tutti_export_largest_size (const TuttiPlanEntry *entry)
{
  return entry->points->len > 0
             ? g_array_index (entry->points, TuttiPlanPoint, entry->points->len - 1).bytes
             : entry->max_bytes;
}

char *
tutti_export_describe (const TuttiPlanEntry *entry)
{
  g_autofree char *least = tutti_size_format (entry->min_bytes);
  g_autofree char *most = tutti_size_format (entry->max_bytes);
  g_autofree char *stride =
      entry->shape.stride > 1 ? g_strdup_printf (" %d apart", entry->shape.stride) : g_strdup ("");

  return g_strdup_printf ("%s from %s to %s on %d ranks%s", tutti_operator_names[entry->op], least,
                          most, entry->shape.size, stride);
}

static void
free_note (void *data)
{
  Note *note = data;

  g_free (note->text);
  g_array_unref (note->ranges);
  g_free (note);
}

GPtrArray *
tutti_export_notes_new (void)
{
  return g_ptr_array_new_with_free_func (free_note);
}

static Note *
note_with (GPtrArray *notes, const char *text)
{
  for (guint i = 0; i < notes->len; i++)
    if (g_str_equal (((Note *) notes->pdata[i])->text, text))
      return notes->pdata[i];

  Note *note = g_new (Note, 1);
  *note = (Note){ g_strdup (text), g_array_new (FALSE, FALSE, sizeof (TuttiPlanEntry)) };
  g_ptr_array_add (notes, note);
  return note;
}

void
tutti_export_note (GPtrArray *notes, const TuttiPlanEntry *entry, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);

  GArray *ranges = note_with (notes, text)->ranges;
  if (entry == NULL)
    return;

  TuttiPlanEntry *last =
      ranges->len > 0 ? &g_array_index (ranges, TuttiPlanEntry, ranges->len - 1) : NULL;
  if (last != NULL && tutti_plan_entry_serves (last, entry->shape, entry->op) &&
      last->max_bytes + 1 == entry->min_bytes)
    last->max_bytes = entry->max_bytes;
  else
    g_array_append_vals (ranges, entry, 1);
}

char *
tutti_export_note_text (const GPtrArray *notes, guint index)
{
  const Note *note = notes->pdata[index];
  const guint n_ranges = note->ranges->len;
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < MIN (n_ranges, MAX_NAMED_RANGES); i++) {
    g_autofree char *range =
        tutti_export_describe (&g_array_index (note->ranges, TuttiPlanEntry, i));
    g_string_append_printf (text, "%s%s", i > 0 ? ", " : "", range);
  }
  if (n_ranges > MAX_NAMED_RANGES)
    g_string_append_printf (text, " and %u more", n_ranges - MAX_NAMED_RANGES);
  g_string_append_printf (text, "%s%s", n_ranges > 0 ? ": " : "", note->text);
  return g_string_free (text, FALSE);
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
