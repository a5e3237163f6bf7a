/* CSV with any separator, and tables that are aligned with spaces. */
#include "base/error.h"
#include "sim/measurements/record.h"

#include <string.h>

/* Beside separators proper: cells that are two spaces apart, as in `tutti run`, or one. */
enum { WIDE_GAP = 1, GAP = ' ' };

enum { MOST_COLUMNS = 1024, MOST_LINES_ABOVE_HEADER = 1000, LONGEST_HEADER = 65536 };

typedef struct {
  const char *at;
  int line;
  char separator;
} Cursor;

typedef struct {
  Cursor rows; /* at the first */
  TuttiHeader header;
  int n_columns;
} Table;

static gboolean
ends_cell (const Cursor *cursor)
{
  const char *at = cursor->at;

  if (*at == '\0' || *at == '\n')
    return TRUE;
  if (cursor->separator == WIDE_GAP || cursor->separator == GAP)
    return *at == '\t' || (*at == ' ' && (cursor->separator == GAP || at[1] == ' '));
  return *at == cursor->separator;
}

static void
skip_spaces (Cursor *cursor)
{
  cursor->at += strspn (cursor->at, cursor->separator == '\t' ? " " : " \t");
}

/* Returns: whether the quote is closed. */
static gboolean
read_quoted (Cursor *cursor, GString *cell)
{
  for (cursor->at++; *cursor->at != '\0'; cursor->at++) {
    if (*cursor->at == '"' && *++cursor->at != '"')
      return TRUE;
    cursor->line += *cursor->at == '\n';
    g_string_append_c (cell, *cursor->at);
  }
  return FALSE;
}

/* Drops a comment after the value, and spaces of any kind round it. */
static char *
trimmed (const char *cell)
{
  const char *comment = strstr (cell, " #"),
             *end = comment != NULL ? comment : cell + strlen (cell);

  while (cell < end && (g_unichar_isspace (g_utf8_get_char (cell)) ||
                        g_unichar_iszerowidth (g_utf8_get_char (cell))))
    cell = g_utf8_next_char (cell);
  while (cell < end && g_unichar_isspace (g_utf8_get_char (g_utf8_prev_char (end))))
    end = g_utf8_prev_char (end);
  return g_strndup (cell, end - cell);
}

static void
skip_line (Cursor *cursor)
{
  cursor->at += strcspn (cursor->at, "\n");
  cursor->at += *cursor->at == '\n';
  cursor->line++;
}

/* Returns: (transfer full): the cells of the row at @cursor, which moves to the next row. */
static char **
read_row (Cursor *cursor, GError **error)
{
  g_autoptr (GPtrArray) cells = g_ptr_array_new_with_free_func (g_free);
  const gboolean is_aligned = cursor->separator == WIDE_GAP || cursor->separator == GAP;

  for (gboolean more = TRUE; more; cursor->at += more) {
    g_autoptr (GString) cell = g_string_new (NULL);
    skip_spaces (cursor);
    if (cells->len == MOST_COLUMNS) {
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "a row has at most %d cells",
                   MOST_COLUMNS);
      return NULL;
    }
    if (*cursor->at == '"' && !read_quoted (cursor, cell)) {
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "a quote is never closed");
      return NULL;
    }
    for (; !ends_cell (cursor); cursor->at++)
      g_string_append_c (cell, *cursor->at);
    g_ptr_array_add (cells, trimmed (cell->str));
    more = *cursor->at != '\0' && *cursor->at != '\n' &&
           !(is_aligned && cursor->at[strspn (cursor->at, " \t")] == '#');
  }
  skip_line (cursor);
  g_ptr_array_add (cells, NULL);
  return (char **) g_ptr_array_free (g_steal_pointer (&cells), FALSE);
}

static gboolean
is_comment (const Cursor *cursor)
{
  const char *start = cursor->at + strspn (cursor->at, " \t\"");

  return (*start == '#' && start[1] != cursor->separator) || g_str_has_prefix (start, "//") ||
         g_str_has_prefix (start, "```");
}

/* Also a rule under the header, and a row of empty cells. */
static gboolean
is_blank (const Cursor *cursor)
{
  return strspn (cursor->at, " \t,;|\"-=:+") >= strcspn (cursor->at, "\n");
}

/* Returns: (transfer full): the names, if the line at @cursor is a header; then also @table. */
static char **
try_header (Cursor cursor, Table *table)
{
  static const char separators[] = { ',', ';', '\t', '|', WIDE_GAP, GAP };
  g_autofree char *line = g_strndup (cursor.at, MIN (strcspn (cursor.at, "\n"), LONGEST_HEADER));
  const char *start = g_str_has_prefix (line, "# ") ? line + 1 : line;
  /* A comment may well mention columns, so it must name them all. */
  int most = is_comment (&cursor) ? TUTTI_COLUMN_TIME : 1;
  char **best = NULL;

  for (size_t i = 0; i < G_N_ELEMENTS (separators); i++) {
    g_auto (GStrv) names = read_row (&(Cursor){ start, 0, separators[i] }, NULL);
    TuttiHeader header;
    const int n_found = names != NULL ? tutti_header_find (names, &header) : 0;
    if (n_found <= most)
      continue;
    most = n_found;
    cursor.separator = separators[i];
    *table = (Table){ cursor, header, (int) g_strv_length (names) };
    skip_line (&table->rows);
    g_strfreev (best);
    best = g_steal_pointer (&names);
  }
  return best;
}

/* The header is the first line that will do as one. One in a comment yields to one right below. */
static gboolean
find_header (TuttiSource *source, Cursor cursor, Table *table, GError **error)
{
  g_autoptr (GError) first_fault = NULL;
  gboolean found = FALSE;

  for (int n_titles = 0; *cursor.at != '\0' && cursor.line <= MOST_LINES_ABOVE_HEADER;
       skip_line (&cursor)) {
    g_autoptr (GError) fault = NULL;
    Table candidate;
    g_auto (GStrv) names = try_header (cursor, &candidate);

    if (names != NULL && tutti_header_check (names, &candidate.header, &fault)) {
      *table = candidate;
      source->skipped.foreign = n_titles;
      found = TRUE;
      if (!is_comment (&cursor))
        break;
    } else if (fault != NULL && first_fault == NULL) {
      g_propagate_prefixed_error (&first_fault, g_steal_pointer (&fault), "line %d: ", cursor.line);
    }
    if (is_comment (&cursor) || is_blank (&cursor))
      continue;
    if (found)
      break;
    n_titles++;
  }
  if (found)
    return TRUE;
  if (first_fault != NULL)
    return tutti_refuse (error, "%s", first_fault->message);
  return tutti_refuse (
      error, "this is neither CSV with the header op,nodes,devices_per_node,bytes,time_us, "
             "nor a log of nccl-tests or HCCL Test, nor the output of tutti run");
}

/* Moves to the next row. Returns: whether there is one. */
static gboolean
find_row (Cursor *cursor)
{
  while (*cursor->at != '\0' &&
         (is_comment (cursor) || is_blank (cursor) || g_str_has_prefix (cursor->at, "tutti: ")))
    skip_line (cursor);
  return *cursor->at != '\0';
}

static void
learn_decimal_mark (Table *table)
{
  for (Cursor cursor = table->rows; table->header.decimal_mark == 0 && find_row (&cursor);) {
    g_auto (GStrv) cells = read_row (&cursor, NULL);
    if (cells == NULL)
      return;
    tutti_header_learn (&table->header, cells);
  }
}

/* Files may have been joined, so a row may be another header. */
static gboolean
read_next (TuttiSource *source, Table *table, GError **error)
{
  const Cursor start = table->rows;
  g_auto (GStrv) cells = read_row (&table->rows, error);
  g_autoptr (GError) fault = NULL;

  if (cells == NULL)
    return FALSE;
  for (int i = table->n_columns; fault == NULL && i < (int) g_strv_length (cells); i++)
    if (*cells[i] != '\0')
      g_set_error (&fault, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                   "the row has more cells than the header's %d; is a separator inside a value?",
                   table->n_columns);
  if (fault == NULL && tutti_source_add_record (source, &table->header, cells, start.line, &fault))
    return TRUE;

  Table next;
  g_auto (GStrv) names = try_header (start, &next);
  if (names == NULL || !tutti_header_check (names, &next.header, NULL))
    return tutti_refuse (error, "%s", fault->message);
  next.header.decimal_mark = table->header.decimal_mark;
  *table = next;
  return TRUE;
}

gboolean
tutti_source_read_table (TuttiSource *source, const char *text, GError **error)
{
  Table table;

  if (!find_header (source, (Cursor){ text, 1, ',' }, &table, error))
    return FALSE;
  learn_decimal_mark (&table);
  while (find_row (&table.rows)) {
    const int line = table.rows.line;
    if (!read_next (source, &table, error)) {
      g_prefix_error (error, "line %d: ", line);
      return FALSE;
    }
  }
  return TRUE;
}
