/* Lists and ranges of values: "ring,parallel{nhr,nhr}", "2..64", "0..1+0.1", "1KiB..1GiBx4". */
#include "base/core/error.h"
#include "base/text/units.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/options/values.h"

#include <math.h>
#include <string.h>

/* So that 0.1 + 0.2 is still within 0.3. */
#define ROUNDING 1e-12

char **
tutti_sweep_split (const char *text)
{
  g_autoptr (GStrvBuilder) items = g_strv_builder_new ();
  g_autoptr (GString) item = g_string_new (NULL);
  gboolean is_quoted = FALSE;
  int depth = 0;

  for (const char *c = text;; c++) {
    if (*c == '\0' || (*c == ',' && depth <= 0 && !is_quoted)) {
      g_strv_builder_add (items, g_strstrip (item->str));
      g_string_truncate (item, 0);
      if (*c == '\0')
        return g_strv_builder_end (items);
      continue;
    }
    if (*c == '\\' && c[1] == ',')
      c++;
    else if (*c == '\\' && c[1] == '"')
      g_string_append_c (item, *c++);
    else if (*c == '"')
      is_quoted = !is_quoted;
    else if (!is_quoted)
      depth += (strchr ("{[", *c) != NULL) - (strchr ("}]", *c) != NULL);
    g_string_append_c (item, *c);
  }
}

gboolean
tutti_sweep_number (const char *text, double *value)
{
  char *end = NULL;

  *value = g_ascii_strtod (text, &end);
  return end != text && *end == '\0' && isfinite (*value);
}

enum { FIRST, LAST, STEP, N_TERMS };

typedef struct {
  double terms[N_TERMS]; /* the step is 0 if the range multiplies */
  double factor;
  const char *suffix; /* if all terms have this one; else they are in @unit */
  TuttiUnit unit;
} Range;

static gboolean
read_with_one_suffix (char *const *texts, Range *range)
{
  for (int i = 0; i < N_TERMS && texts[i] != NULL; i++) {
    char *suffix = NULL;
    range->terms[i] = g_ascii_strtod (texts[i], &suffix);
    if (suffix == texts[i] || !isfinite (range->terms[i]) ||
        (i > 0 && !g_str_equal (suffix, range->suffix)))
      return FALSE;
    range->suffix = suffix;
  }
  return TRUE;
}

static gboolean
read_in_unit (char *const *texts, Range *range)
{
  for (int i = 0; i < N_TERMS && texts[i] != NULL; i++) {
    uint64_t bytes = 0;
    if (range->unit == TUTTI_BYTES
            ? !tutti_size_parse (texts[i], &bytes, NULL)
            : !tutti_quantity_parse (texts[i], range->unit, &range->terms[i], NULL))
      return FALSE;
    if (range->unit == TUTTI_BYTES)
      range->terms[i] = (double) bytes;
  }
  return TRUE;
}

static gboolean
read_terms (char *const *texts, Range *range)
{
  if (read_with_one_suffix (texts, range))
    return TRUE;
  range->suffix = NULL;
  for (range->unit = TUTTI_BYTES; range->unit <= TUTTI_FLOPS; range->unit++)
    if (read_in_unit (texts, range))
      return TRUE;
  return FALSE;
}

static char *
format_value (const Range *range, double value)
{
  if (range->suffix != NULL && value == floor (value))
    return g_strdup_printf ("%.0f%s", value, range->suffix);
  if (range->suffix != NULL)
    return g_strdup_printf ("%.12g%s", value, range->suffix);
  return range->unit == TUTTI_BYTES ? tutti_size_format ((uint64_t) value)
                                    : tutti_quantity_format (value, range->unit);
}

static gboolean
list_range (const char *item, const Range *range, GPtrArray *values, GError **error)
{
  const double first = range->terms[FIRST], last = range->terms[LAST], step = range->terms[STEP];

  if (first > last)
    return tutti_refuse (error, "the range \"%.64s\" runs backwards", item);
  if (step == 0 && first <= 0)
    return tutti_refuse (error,
                         "the range \"%.64s\" multiplies, so it must start above 0; or give it a "
                         "step, as in 0..1+0.1",
                         item);
  for (int i = 0;; i++) {
    const double value = step > 0 ? first + i * step : first * pow (range->factor, i);
    if (value > last + fabs (last) * ROUNDING)
      return TRUE;
    if (values->len >= TUTTI_MAX_LIST)
      return tutti_refuse (error, "more than the limit of %d values", TUTTI_MAX_LIST);
    g_ptr_array_add (values, format_value (range, value));
  }
}

gboolean
tutti_sweep_expand (const char *item, GPtrArray *values, GError **error)
{
  if (strspn (item, "0123456789-.") == 0 || g_str_has_prefix (item, "./") ||
      g_str_has_prefix (item, "..") || strstr (item, "..") == NULL ||
      strstr (item, "/..") != NULL) {
    g_ptr_array_add (values, g_strdup (item));
    return TRUE;
  }

  g_auto (GStrv) words =
      g_regex_split_simple ("^(.+?) *\\.\\. *(.+?)(?: *(?<![eE])([+x]) *(.+))?$", item, 0, 0);
  const guint n_words = g_strv_length (words);
  const char *how = n_words > 5 ? words[3] : "";
  Range range = { .factor = 2 };

  if (n_words < 4 ||
      !read_terms ((char *[]){ words[1], words[2], *how == '+' ? words[4] : NULL }, &range) ||
      (*how == '+' && !(range.terms[STEP] > 0)) ||
      (*how == 'x' && !(tutti_sweep_number (words[4], &range.factor) && range.factor > 1)))
    return tutti_refuse (error,
                         "\"%.64s\" is no range; write 2..64 to double, 1KiB..1GiBx4 for another "
                         "factor, or 1us..5us+1us for a step",
                         item);
  return list_range (item, &range, values, error);
}
