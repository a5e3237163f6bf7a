#include "sim/calibrate/readers/numbers.h"

#include "base/core/error.h"
#include "sim/calibrate/readers/source.h"

#include <math.h>
#include <string.h>

enum { LONGEST_NUMBER = 64 };

/* Spaces of three widths, and apostrophes. */
#define GAP " |\\xc2\\xa0|\\xe2\\x80\\xaf|'|\\xe2\\x80\\x99|_"
#define NUMBER(group, mark)                                                                        \
  "^\\+?(\\d+|[1-9]\\d{0,2}(" group "|" GAP ")\\d{3}(\\2\\d{3})*|(?=" mark "\\d))(" mark           \
  "\\d*)?([eE][-+]?\\d+)?$"

static gboolean
read_with (const char *text, char mark, double *value)
{
  char plain[LONGEST_NUMBER + 1], *end = plain;

  if (strlen (text) > LONGEST_NUMBER || !(mark == ',' ? tutti_matches (NUMBER ("\\.", ","), text)
                                                      : tutti_matches (NUMBER (",", "\\."), text)))
    return FALSE;
  for (; *text != '\0'; text++) {
    if (*text == mark)
      *end++ = '.';
    else if (g_ascii_isalnum (*text) || *text == '-')
      *end++ = *text;
  }
  *end = '\0';
  *value = g_ascii_strtod (plain, NULL);
  return isfinite (*value);
}

char
tutti_decimal_mark_of (const char *text)
{
  double value;
  const gboolean point = read_with (text, '.', &value), comma = read_with (text, ',', &value);

  return (char) (point == comma ? 0 : point ? '.' : ',');
}

gboolean
tutti_cell_number (const char *text, char mark, double *value, GError **error)
{
  if (mark == 0)
    mark = tutti_decimal_mark_of (text);
  if (!read_with (text, mark != 0 ? mark : '.', value))
    return tutti_refuse (error, "expected a number such as 12%c5, found \"%.64s\"",
                         mark != 0 ? mark : '.', text);
  if (mark == 0 && strchr (text, ',') != NULL)
    return tutti_refuse (error,
                         "the comma in \"%s\" may mark decimals or thousands; write it with "
                         "a point, or without the comma",
                         text);
  return TRUE;
}

static gboolean
is_rounded (const char *text)
{
  g_auto (GStrv) parts = tutti_regex_find (TUTTI_REGEX ("[.,](\\d+)[eE]\\+?(\\d+)$"), text);

  return parts != NULL && strlen (parts[1]) < g_ascii_strtoull (parts[2], NULL, 10);
}

gboolean
tutti_cell_count (const char *text, char mark, uint64_t *count, GError **error)
{
  const char own_mark = tutti_decimal_mark_of (text);
  double value;

  if (!tutti_cell_number (text, own_mark != 0 ? own_mark : mark, &value, error))
    return FALSE;
  if (is_rounded (text))
    return tutti_refuse (error, "\"%s\" may have been rounded; write all its digits", text);
  if (value != floor (value) || value > (double) TUTTI_MAX_BYTES)
    return tutti_refuse (error, "expected a whole number of at most 2^50, found \"%s\"", text);
  *count = (uint64_t) value;
  return TRUE;
}
