#include "algos/checker/fault.h"

#include "base/core/error.h"

gboolean
tutti_blame (GError **error, int rank, const TuttiOp *op, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *name = tutti_op_describe (op);
  return tutti_fail (error, TUTTI_ERROR_FAULTY, "rank %d: %s %s", rank, name, text);
}

gboolean
tutti_blame_place (GError **error, TuttiOpSite place, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  return tutti_fail (error, TUTTI_ERROR_FAULTY, "rank %d: %s[%" PRIu64 "] %s", place.rank,
                     tutti_buffer_names[place.buffer], place.offset, text);
}
