#include "sim/calibrate/readers/load.h"

#include "base/core/error.h"
#include "base/text/rows.h"
#include "sim/calibrate/readers/prefix.h"
#include "sim/calibrate/readers/source.h"

static gboolean
read_any (TuttiSource *source, const char *text, GError **error)
{
  if (tutti_matches ("\\A\\s*+(\\[\\s*+)?\\{\\s*+[\"}]", text))
    return tutti_source_read_json (source, text, error);

  g_autofree char *plain = tutti_text_unstyled (text);
  return tutti_text_is_log (plain) ? tutti_source_read_log (source, plain, error)
                                   : tutti_source_read_table (source, plain, error);
}

gboolean
tutti_measurements_read (const char *path, const TuttiMeasurementDefaults *defaults,
                         GArray *measurements, TuttiSkipped *skipped, GError **error)
{
  g_autoptr (GArray) found = g_array_new (FALSE, FALSE, sizeof (TuttiMeasurement));
  TuttiSource source = { g_intern_string (path), defaults, .measurements = found };
  g_autofree char *text = tutti_rows_load (path, TUTTI_MAX_MEASUREMENTS_BYTES, error);

  if (text == NULL)
    return FALSE;
  tutti_source_read_name (&source);
  if (!read_any (&source, text, error))
    return tutti_fail_at (error, "%s: ", path);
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
