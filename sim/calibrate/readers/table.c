/* CSV with any separator, and tables that are aligned with spaces. */
#include "base/core/error.h"
#include "base/text/rows.h"
#include "sim/calibrate/readers/numbers.h"
#include "sim/calibrate/readers/record.h"

#include <string.h>

enum { MAX_LINES_ABOVE_HEADER = 1000, LONGEST_HEADER = 65536 };

typedef struct {
  TuttiRows rows; /* at the first */
  TuttiHeader header;
  int n_columns;
} Table;

/* Returns: (transfer full): the names, if the line at @cursor is a header; then also @table. */
static char **
try_header (TuttiRows cursor, Table *table)
{
  static const char separators[] = { ',', ';', '\t', '|', TUTTI_WIDE_GAP, TUTTI_GAP };
  g_autofree char *line = g_strndup (cursor.at, MIN (strcspn (cursor.at, "\n"), LONGEST_HEADER));
  const char *start = g_str_has_prefix (line, "# ") ? line + 1 : line;
  /* A comment may well mention columns, so it must name them all. */
  int most = tutti_rows_at_comment (&cursor) ? TUTTI_COLUMN_TIME : 1;
  char **best = NULL;

  for (size_t i = 0; i < G_N_ELEMENTS (separators); i++) {
    g_auto (GStrv) names = tutti_rows_read (&(TuttiRows){ start, 0, separators[i] }, NULL);
    TuttiHeader header;
    const int n_found = names != NULL ? tutti_header_find (names, &header) : 0;
    if (n_found <= most)
      continue;
    most = n_found;
    cursor.separator = separators[i];
    *table = (Table){ cursor, header, (int) g_strv_length (names) };
    tutti_rows_skip (&table->rows);
    g_strfreev (best);
    best = g_steal_pointer (&names);
  }
  return best;
}

/* The header is the first line that will do as one. One in a comment yields to one right below. */
static gboolean
find_header (TuttiSource *source, TuttiRows cursor, Table *table, GError **error)
{
  g_autoptr (GError) first_fault = NULL;
  gboolean found = FALSE;

  for (int n_titles = 0; *cursor.at != '\0' && cursor.line <= MAX_LINES_ABOVE_HEADER;
       tutti_rows_skip (&cursor)) {
    g_autoptr (GError) fault = NULL;
    Table candidate;
    g_auto (GStrv) names = try_header (cursor, &candidate);

    if (names != NULL && tutti_header_check (names, &candidate.header, &fault)) {
      *table = candidate;
      source->skipped.foreign = n_titles;
      found = TRUE;
      if (!tutti_rows_at_comment (&cursor))
        break;
    } else if (fault != NULL && first_fault == NULL) {
      g_propagate_prefixed_error (&first_fault, g_steal_pointer (&fault), "line %d: ", cursor.line);
    }
    if (tutti_rows_at_comment (&cursor) || tutti_rows_at_blank (&cursor))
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
find_row (TuttiRows *cursor)
{
  while (tutti_rows_find_next (cursor) && g_str_has_prefix (cursor->at, "tutti: "))
    tutti_rows_skip (cursor);
  return *cursor->at != '\0';
}

static void
learn_decimal_mark (Table *table)
{
  for (TuttiRows cursor = table->rows; table->header.decimal_mark == 0 && find_row (&cursor);) {
    g_auto (GStrv) cells = tutti_rows_read (&cursor, NULL);
    if (cells == NULL)
      return;
    const int place = table->header.places[TUTTI_COLUMN_TIME];
    if (place < (int) g_strv_length (cells))
      table->header.decimal_mark = tutti_decimal_mark_of (cells[place]);
  }
}

/* Files may have been joined, so a row may be another header. */
static gboolean
read_next (TuttiSource *source, Table *table, GError **error)
{
  const TuttiRows start = table->rows;
  g_autoptr (GError) fault = NULL;
  g_auto (GStrv) cells = tutti_rows_read (&table->rows, &fault);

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

  if (!find_header (source, (TuttiRows){ text, 1, ',' }, &table, error))
    return FALSE;
  learn_decimal_mark (&table);
  while (find_row (&table.rows)) {
    const int line = table.rows.line;
    if (!read_next (source, &table, error))
      return tutti_fail_at (error, "line %d: ", line);
  }
  return TRUE;
}
