#include "algos/call/counts.h"

#include "algos/call/call.h"
#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/rows.h"

#include <math.h>
#include <string.h>

enum { LARGEST_FILE = 256 << 20, MAX_COUNTS = TUTTI_MAX_MATRIX_RANKS * TUTTI_MAX_MATRIX_RANKS };

#define DIGITS "0123456789"

typedef struct {
  GArray *values;
  GPtrArray *fields; /* of the line being read; they point into it */
  int line, rows, columns;
  char separator; /* that of the first row of counts; a space stands for any blanks */
  /* By the header: the columns of labels before the counts, where the counts end, and all. */
  guint n_labels, counts_end, n_named;
  guint64 last_label;
} Parser;

static char
find_separator (const char *line)
{
  gboolean quoted = FALSE;
  char separator = ' ';

  for (; *line != '\0'; line++) {
    quoted ^= *line == '"';
    if (!quoted && *line == ';')
      return ';';
    if (!quoted && (*line == '\t' || *line == ',') && separator != '\t')
      separator = *line;
  }
  return separator;
}

/* Cuts @line in place, since a file may hold millions of counts. Empty fields at its end, which
 * spreadsheets write, are dropped. */
static void
split_line (char *line, char separator, GPtrArray *fields)
{
  g_autoptr (GString) cell = g_string_new (NULL);
  TuttiRows cursor = { line, .separator = separator };

  g_ptr_array_set_size (fields, 0);
  for (gboolean more = TRUE; more && fields->len <= MAX_COUNTS; cursor.at++) {
    char *field = (char *) cursor.at;
    /* A malformed cell keeps its quotes, and so is no count. */
    tutti_rows_cut_cell (&cursor, cell, NULL);
    more = *cursor.at != '\0';
    g_ptr_array_add (fields, g_strstrip (memcpy (field, cell->str, cell->len + 1)));
  }
  while (fields->len > 0 && *(char *) fields->pdata[fields->len - 1] == '\0')
    g_ptr_array_set_size (fields, (int) fields->len - 1);
}

/* "1.000" is a thousand in some countries and one in others. */
static gboolean
is_ambiguous (const char *field)
{
  const char *point = strchr (field, '.');
  return point != NULL && point - field <= 3 && strlen (point) == 4 &&
         strspn (point + 1, "0123456789") == 3;
}

/* Also takes "12.0" and "1.2e+01", as NumPy and pandas write whole numbers. */
static gboolean
parse_count (const char *field, uint64_t *count)
{
  char *end = NULL;
  const double value = g_ascii_strtod (field, &end);

  if (field[strspn (field, "0123456789.eE+")] != '\0' || end == field || *end != '\0' ||
      value != floor (value) || value > (double) TUTTI_MAX_BYTES || is_ambiguous (field))
    return FALSE;
  *count = (uint64_t) value;
  return TRUE;
}

/* A line above the counts in which no field starts like a number, or a title that does not. */
static gboolean
is_header (const Parser *parser)
{
  const guint telling = parser->separator == ' ' ? 1 : parser->fields->len;

  for (guint i = 0; i < telling; i++) {
    const char *field = parser->fields->pdata[i];
    if (g_ascii_isdigit (field[strspn (field, "+-.\"")]))
      return FALSE;
  }
  return parser->rows == 0;
}

/* Leaves the fields that the header calls ranks. Rows too are taken in order. */
static gboolean
drop_labels (Parser *parser, GError **error)
{
  GPtrArray *fields = parser->fields;

  if (fields->len < parser->counts_end || fields->len > parser->n_named)
    return TRUE;

  const char *digits = parser->n_labels > 0 ? strpbrk (fields->pdata[0], DIGITS) : NULL;
  const guint64 number = digits != NULL ? g_ascii_strtoull (digits, NULL, 10) : parser->last_label;
  if (number < parser->last_label)
    return tutti_refuse (error,
                         "line %d: \"%.32s\" is out of order; put the rows in the order of their "
                         "ranks",
                         parser->line, (char *) fields->pdata[0]);
  parser->last_label = number;
  g_ptr_array_set_size (fields, (int) parser->counts_end);
  g_ptr_array_remove_range (fields, 0, parser->n_labels);
  return TRUE;
}

static gboolean
read_row (Parser *parser, GError **error)
{
  if (!drop_labels (parser, error))
    return FALSE;

  const int columns = (int) parser->fields->len;
  if (parser->values->len + columns > MAX_COUNTS)
    return tutti_refuse (error, "line %d: more than the limit of %d rows of %d counts",
                         parser->line, TUTTI_MAX_MATRIX_RANKS, TUTTI_MAX_MATRIX_RANKS);
  for (int column = 0; column < columns; column++) {
    const char *field = parser->fields->pdata[column];
    uint64_t count = 0;
    if (!parse_count (field, &count))
      return tutti_refuse (
          error,
          "line %d, column %d: \"%.32s\" is no count; write a whole number of "
          "elements from 0 to 2^50, with no unit or thousands separator, and start comments with #",
          parser->line, (int) parser->n_labels + column + 1, field);
    g_array_append_val (parser->values, count);
  }
  if (parser->rows > 0 && columns != parser->columns)
    return tutti_refuse (
        error, "line %d, column %d: this row has %d counts, but those above have %d", parser->line,
        MIN (columns, parser->columns) + 1, columns, parser->columns);
  parser->columns = columns;
  parser->rows++;
  return TRUE;
}

/* Columns are taken in order, so a header that numbers them otherwise would mislead. */
static gboolean
read_header (Parser *parser, GError **error)
{
  const GPtrArray *fields = parser->fields;
  guint64 previous = 0;
  guint first = 0, end;

  while (parser->separator != ' ' && first < fields->len && !strpbrk (fields->pdata[first], DIGITS))
    first++;
  for (end = first; end < fields->len && strpbrk (fields->pdata[end], DIGITS) != NULL; end++) {
    const char *field = fields->pdata[end];
    const guint64 number = g_ascii_strtoull (strpbrk (field, DIGITS), NULL, 10);
    if (number < previous)
      return tutti_refuse (error,
                           "line %d, column %u: \"%.32s\" is out of order; put the columns in the "
                           "order of their ranks",
                           parser->line, end + 1, field);
    previous = number;
  }

  /* Columns beside a run of numbered ones hold labels or remarks. A title may have numbers too. */
  const gboolean names_ranks =
      parser->separator != ' ' && end - first >= 2 && previous <= end - first;
  parser->n_labels = names_ranks ? first : 0;
  parser->counts_end = names_ranks ? end : 0;
  parser->n_named = names_ranks ? fields->len : 0;
  return TRUE;
}

/* A spreadsheet's error is a faulty count, not a comment. */
static void
cut_comment (char *line)
{
  static const char *const errors[] = { "#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                        "#NUM!",   "#REF!", "#VALUE!" };
  char *mark = line + strcspn (line, "#");

  for (size_t i = 0; i < G_N_ELEMENTS (errors); i++)
    if (g_str_has_prefix (mark, errors[i]))
      return;
  *mark = '\0';
}

static gboolean
read_line (Parser *parser, char *line, GError **error)
{
  cut_comment (line);
  if (parser->rows == 0)
    parser->separator = find_separator (line);
  split_line (line, parser->separator, parser->fields);
  if (parser->fields->len == 0)
    return TRUE;
  return is_header (parser) ? read_header (parser, error) : read_row (parser, error);
}

TuttiCounts *
tutti_counts_parse (const char *text, GError **error)
{
  g_autofree char *copy = g_strdup (text);
  g_autoptr (GArray) values = g_array_new (FALSE, FALSE, sizeof (uint64_t));
  g_autoptr (GPtrArray) fields = g_ptr_array_new ();
  Parser parser = { .values = values, .fields = fields };

  for (char *line = copy, *next = NULL; *line != '\0'; line = next) {
    char *end = line + strcspn (line, "\r\n");
    next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    parser.line++;
    if (!read_line (&parser, line, error))
      return NULL;
  }
  if (parser.rows == 0)
    return tutti_refuse_null (error, "no counts; write rows such as 10,0,25,7");

  TuttiCounts *counts = g_new (TuttiCounts, 1);
  *counts = (TuttiCounts){ parser.rows, parser.columns, g_array_steal (values, NULL) };
  return counts;
}

TuttiCounts *
tutti_counts_load (const char *path, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, LARGEST_FILE, error);
  if (text == NULL)
    return NULL;

  TuttiCounts *counts = tutti_counts_parse (text, error);
  return counts != NULL ? counts : tutti_fail_at_null (error, "%s: ", path);
}

void
tutti_counts_free (TuttiCounts *counts)
{
  if (counts == NULL)
    return;
  g_free (counts->values);
  g_free (counts);
}
