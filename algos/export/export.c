#include "algos/export/export.h"

#include "base/text/units.h"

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

void
tutti_export_note (GPtrArray *notes, const TuttiPlanEntry *entry, const char *format, ...)
{
  g_autofree char *subject = tutti_export_describe (entry);
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_ptr_array_add (notes, g_strdup_printf ("%s: %s", subject, text));
}
