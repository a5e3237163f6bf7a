#include "base/error.h"
#include "base/file.h"
#include "sim/measurements/source.h"

/* Returns: (transfer full): UTF-8 whose lines end in LF. Other bytes are taken for Latin-1. */
static char *
read_lines (const char *path, GError **error)
{
  char *text = tutti_file_read_text (path, TUTTI_MAX_MEASUREMENTS_BYTES, error), *end = text;

  if (text == NULL)
    return NULL;
  for (const char *letter = text; *letter != '\0'; letter++) {
    if (*letter != '\r')
      *end++ = *letter;
    else if (letter[1] != '\n')
      *end++ = '\n';
  }
  *end = '\0';
  if (g_utf8_validate (text, -1, NULL))
    return text;

  g_autofree char *latin = text;
  return g_convert (latin, -1, "UTF-8", "ISO-8859-1", NULL, NULL, error);
}

static gboolean
read_any (TuttiSource *source, const char *text, GError **error)
{
  static GRegex *json;

  if (tutti_regex_matches (&json, "\\A\\s*+(\\[\\s*+)?\\{", text))
    return tutti_source_read_json (source, text, error);
  return tutti_text_is_log (text) ? tutti_source_read_log (source, text, error)
                                  : tutti_source_read_table (source, text, error);
}

gboolean
tutti_measurements_read (const char *path, const TuttiMeasurementDefaults *defaults,
                         GArray *measurements, TuttiSkipped *skipped, GError **error)
{
  g_autoptr (GArray) found = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement));
  TuttiSource source = { g_intern_string (path), defaults, .measurements = found };
  g_autofree char *text = read_lines (path, error);

  if (text == NULL)
    return FALSE;
  tutti_source_read_name (&source);
  if (!read_any (&source, text, error)) {
    g_prefix_error (error, "%s: ", path);
    return FALSE;
  }
  if (found->len == 0) {
    g_autofree char *why = tutti_skipped_describe (&source.skipped);
    return tutti_refuse (error, "%s: no measurement; it has %s", path,
                         why != NULL ? why : "no rows");
  }
  g_array_append_vals (measurements, found->data, found->len);
  skipped->foreign += source.skipped.foreign;
  skipped->broken += source.skipped.broken;
  skipped->empty += source.skipped.empty;
  skipped->wrong += source.skipped.wrong;
  skipped->unsupported += source.skipped.unsupported;
  return TRUE;
}

static void
describe (GString *text, int count, const char *noun, const char *rest)
{
  if (count > 0)
    g_string_append_printf (text, "%s%d %s%s %s", text->len > 0 ? ", " : "", count, noun,
                            count > 1 ? "s" : "", rest);
}

char *
tutti_skipped_describe (const TuttiSkipped *skipped)
{
  GString *text = g_string_new (NULL);

  describe (text, skipped->wrong, "row", "with a wrong result");
  describe (text, skipped->broken, "row", "cut short or garbled");
  describe (text, skipped->unsupported, "row", "that cannot be simulated");
  describe (text, skipped->empty, "row", "of 0 bytes or with no time");
  describe (text, skipped->foreign, "line", "of other output");
  return g_string_free (text, text->len == 0);
}
