#include "base/text/units.h"

#include "base/core/error.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define PREFIXES "KMGTP"

typedef struct {
  const char *name;
  double scale; /* negative: the number is divided by it, which rounds less than a product */
} Scale;

/* For writing: each list ends with the base unit. */
static const struct {
  const char *what, *example;
  Scale scales[10];
} units[] = {
  [TUTTI_BYTES] = { "size",
                    "64 GiB",
                    { { "TiB", 0x1p40 },
                      { "TB", 1e12 },
                      { "GiB", 0x1p30 },
                      { "GB", 1e9 },
                      { "MiB", 0x1p20 },
                      { "MB", 1e6 },
                      { "KiB", 0x1p10 },
                      { "KB", 1e3 },
                      { "B", 1 } } },
  [TUTTI_SECONDS] = { "time",
                      "1.5 us",
                      { { "ms", -1e3 }, { "us", -1e6 }, { "ns", -1e9 }, { "s", 1 } } },
  [TUTTI_BYTES_PER_SECOND] = { "rate",
                               "25 GB/s\" or \"200 Gb/s",
                               { { "TB/s", 1e12 },
                                 { "GB/s", 1e9 },
                                 { "MB/s", 1e6 },
                                 { "KB/s", 1e3 },
                                 { "B/s", 1 } } },
  [TUTTI_FLOPS] = { "compute rate",
                    "354 TFLOP/s",
                    { { "TFLOP/s", 1e12 }, { "GFLOP/s", 1e9 }, { "FLOP/s", 1 } } },
};

/* What a unit's name is worth, besides a Scale's scale. */
#define UNKNOWN 0.0
#define AMBIGUOUS INFINITY

static gboolean
is_one_of (const char *word, const char *choices)
{
  g_auto (GStrv) words = g_strsplit (choices, " ", -1);
  g_autofree char *lower = g_ascii_strdown (word, -1);

  return g_strv_contains ((const char *const *) words, lower);
}

/* Consumes "G" or "Gi". With @binary_alone, a letter that stands alone is binary too. */
static double
take_prefix (const char **name, gboolean binary_alone)
{
  const char *character = **name != '\0' ? strchr (PREFIXES, g_ascii_toupper (**name)) : NULL;
  if (character == NULL)
    return 1;

  const gboolean has_i = g_ascii_tolower ((*name)[1]) == 'i';
  const gboolean binary = has_i || (binary_alone && (*name)[1] == '\0');
  *name += has_i ? 2 : 1;
  return pow (binary ? 1024 : 1000, (double) (character - PREFIXES + 1));
}

static double
size_scale (const char *name)
{
  const gboolean capital = g_ascii_isupper (*name);
  const double prefix = take_prefix (&name, TRUE);

  if (capital && strcmp (name, "b") == 0)
    return AMBIGUOUS;
  return *name == '\0' || is_one_of (name, "b byte bytes") ? prefix : UNKNOWN;
}

static double
rate_scale (const char *name)
{
  const gboolean capital = g_ascii_isupper (*name);
  const double prefix = take_prefix (&name, FALSE);

  if (is_one_of (name, "bit/s bits/s bit/sec bits/sec bitps") || strcmp (name, "bps") == 0)
    return prefix / 8;
  if (is_one_of (name, "byte/s bytes/s byte/sec bytes/sec") || strcmp (name, "Bps") == 0)
    return prefix;
  if (is_one_of (name, "b/s b/sec"))
    return *name == 'B' ? prefix : capital ? prefix / 8 : AMBIGUOUS;
  return is_one_of (name, "bps") ? AMBIGUOUS : UNKNOWN;
}

static double
time_scale (const char *name)
{
  static const Scale times[] = {
    { "s sec second seconds", 1 },
    { "ms msec millisecond milliseconds", -1e3 },
    { "us usec \u00b5s \u03bcs \u00b5sec \u03bcsec microsecond microseconds", -1e6 },
    { "ns nsec nanosecond nanoseconds", -1e9 },
    { "min minute minutes", 60 },
    { "h hr hour hours", 3600 },
    { "d day days", 86400 },
    { "y yr year years", 365.25 * 86400 },
  };

  for (size_t i = 0; i < G_N_ELEMENTS (times); i++)
    if (is_one_of (name, times[i].name))
      return times[i].scale;
  return UNKNOWN;
}

static double
flops_scale (const char *name)
{
  const double prefix = take_prefix (&name, FALSE);

  return is_one_of (name, "flop/s flops flops/s flop/sec") ? prefix : UNKNOWN;
}

static double
apply (double number, double scale)
{
  return scale < 0 ? number / -scale : number * scale;
}

static const char *
skip_spaces (const char *text)
{
  while (g_unichar_isspace (g_utf8_get_char_validated (text, -1)))
    text = g_utf8_next_char (text);
  return text;
}

/* Returns: the length of the unsigned decimal number that starts @text. */
static size_t
number_length (const char *text)
{
  size_t digits = strspn (text, DIGITS), length = digits;

  if (text[length] == '.') {
    digits += strspn (text + length + 1, DIGITS);
    length = digits + 1;
  }
  if (digits == 0)
    return 0;
  if (g_ascii_tolower (text[length]) == 'e') {
    const size_t start = length + 1 + (text[length + 1] == '-' || text[length + 1] == '+');
    if (g_ascii_isdigit (text[start]))
      length = start + strspn (text + start, DIGITS);
  }
  return length;
}

/* Cuts @text into its @number and the @scale of its unit. A bare number has @bare for a scale. */
static gboolean
split (const char *text, TuttiUnit unit, double bare, char **number, double *scale, GError **error)
{
  static double (*const scale_of[]) (const char *) = {
    [TUTTI_BYTES] = size_scale,
    [TUTTI_SECONDS] = time_scale,
    [TUTTI_BYTES_PER_SECOND] = rate_scale,
    [TUTTI_FLOPS] = flops_scale,
  };
  const char *start = skip_spaces (text), *what = units[unit].what, *example = units[unit].example;
  const size_t length = number_length (start);

  if (*start == '-')
    return tutti_refuse (error, "\"%.64s\": a %s cannot be negative", text, what);
  if (length == 0 || start[length] == ',')
    return tutti_refuse (error, "\"%.64s\" is no %s; write a number and a unit, as in \"%s\"", text,
                         what, example);

  g_autofree char *name = g_strchomp (g_strdup (skip_spaces (start + length)));
  *scale = *name == '\0' ? bare : scale_of[unit](name);
  if (*scale == UNKNOWN)
    return tutti_refuse (error, "\"%.64s\" has no unit of %s; write it as in \"%s\"", text, what,
                         example);
  if (*scale == AMBIGUOUS)
    return tutti_refuse (error, "\"%.64s\" could mean bits or bytes; write %s", text,
                         unit == TUTTI_BYTES ? "bytes with a capital B, as in GB or GiB"
                                             : "GB/s for bytes or Gb/s for bits");
  *number = g_strndup (start, length);
  return TRUE;
}

gboolean
tutti_quantity_parse (const char *text, TuttiUnit unit, double *value, GError **error)
{
  g_autofree char *number = NULL;
  double scale = 0;
  if (!split (text, unit, UNKNOWN, &number, &scale, error))
    return FALSE;

  const double result = apply (g_ascii_strtod (number, NULL), scale);
  if (!isfinite (result))
    return tutti_refuse (error, "\"%.64s\" is too large", text);
  *value = result;
  return TRUE;
}

/* Returns: @value in @scale, if at most @most_digits give it exactly. */
static char *
format_exactly (double value, Scale scale, int most_digits)
{
  const double scaled = scale.scale < 0 ? value * -scale.scale : value / scale.scale;

  for (int digits = 6; digits <= most_digits; digits++) {
    char format[8], number[G_ASCII_DTOSTR_BUF_SIZE];
    g_snprintf (format, sizeof format, "%%.%dg", digits);
    g_ascii_formatd (number, sizeof number, format, scaled);
    if (apply (g_ascii_strtod (number, NULL), scale.scale) == value)
      return g_strdup_printf ("%s %s", number, scale.name);
  }
  return NULL;
}

char *
tutti_quantity_format (double value, TuttiUnit unit)
{
  const Scale *scale = units[unit].scales;

  for (; scale->scale != 1; scale++) {
    const double count = value / apply (1, scale->scale);
    const gboolean suits = count >= 1 && (unit != TUTTI_SECONDS || value < 1);
    char *text = suits ? format_exactly (value, *scale, unit == TUTTI_BYTES ? 6 : 17) : NULL;
    if (text != NULL)
      return text;
  }
  char *text = format_exactly (value, *scale, 17);
  return text != NULL ? text : g_strdup_printf ("nan %s", scale->name);
}

/* Multiplies in integers, since a double holds neither 0.3 nor every 64-bit size.
 * Returns: FALSE past 64 bits. */
static gboolean
multiply_exactly (const char *number, uint64_t scale, uint64_t *product, gboolean *is_whole)
{
  const unsigned __int128 most = UINT64_MAX;
  unsigned __int128 value = 0;
  gint64 exponent = 0;
  gboolean past_point = FALSE;

  for (; g_ascii_isdigit (*number) || *number == '.'; number++) {
    if (*number == '.') {
      past_point = TRUE;
    } else if (value <= most) {
      value = value * 10 + g_ascii_digit_value (*number);
      exponent -= past_point;
    } else {
      exponent += !past_point;
    }
  }
  const gint64 written = *number != '\0' ? g_ascii_strtoll (number + 1, NULL, 10) : 0;
  exponent += CLAMP (written, G_MININT, G_MAXINT);

  value *= scale;
  *is_whole = TRUE;
  for (; exponent > 0 && value != 0 && value <= most; exponent--)
    value *= 10;
  for (; exponent < 0 && value != 0; exponent++, value /= 10)
    *is_whole &= value % 10 == 0;
  *product = (uint64_t) value;
  return value <= most;
}

gboolean
tutti_size_parse (const char *text, uint64_t *bytes, GError **error)
{
  g_autofree char *number = NULL;
  double scale = 0;
  uint64_t product;
  gboolean is_whole;

  if (!split (text, TUTTI_BYTES, 1, &number, &scale, error))
    return FALSE;
  if (!multiply_exactly (number, (uint64_t) scale, &product, &is_whole))
    return tutti_refuse (error, "\"%.64s\" is too large", text);
  /* 1.3 GiB may lose its part of a byte; 1.5 bytes is a slip. */
  if (!is_whole && (scale == 1 || product == 0))
    return tutti_refuse (error, "\"%.64s\" is not a whole number of bytes", text);
  *bytes = product;
  return TRUE;
}

char *
tutti_size_format (uint64_t bytes)
{
  const Scale *scale = units[TUTTI_BYTES].scales;

  while (scale->scale != 1 && (bytes == 0 || bytes % (uint64_t) scale->scale != 0))
    scale++;
  return g_strdup_printf ("%" PRIu64 " %s", bytes / (uint64_t) scale->scale, scale->name);
}
