#include "cli/output/table.h"

#include "base/text/exact.h"
#include "base/text/units.h"
#include "cli/output/console.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char *const tutti_format_names[] = { "table", "csv", "json", NULL };

/* A value as each format writes it. All are NULL if it was never set, and all but @json if null. */
typedef struct {
  char *shown, *csv, *json;
} Cell;

typedef struct {
  char *key, *heading;
  gboolean is_numeric;
  GArray *cells; /* up to the last row that set one */
} Column;

struct TuttiTable {
  char *name;
  guint n_rows;
  GPtrArray *columns;
};

static void
clear_cell (void *data)
{
  Cell *cell = data;

  g_free (cell->shown);
  g_free (cell->csv);
  g_free (cell->json);
}

static void
free_column (void *data)
{
  Column *column = data;

  g_array_unref (column->cells);
  g_free (column->heading);
  g_free (column->key);
  g_free (column);
}

TuttiTable *
tutti_table_new (const char *name)
{
  TuttiTable *table = g_new (TuttiTable, 1);

  *table = (TuttiTable){ g_strdup (name), 0, g_ptr_array_new_with_free_func (free_column) };
  return table;
}

void
tutti_table_free (TuttiTable *table)
{
  if (table == NULL)
    return;
  g_ptr_array_unref (table->columns);
  g_free (table->name);
  g_free (table);
}

void
tutti_table_add_row (TuttiTable *table)
{
  table->n_rows++;
}

static Column *
column_for (TuttiTable *table, const char *key)
{
  for (guint i = 0; i < table->columns->len; i++)
    if (g_str_equal (((Column *) table->columns->pdata[i])->key, key))
      return table->columns->pdata[i];

  Column *column = g_new0 (Column, 1);
  column->key = g_strdup (key);
  column->cells = g_array_new (FALSE, TRUE, sizeof (Cell));
  g_array_set_clear_func (column->cells, clear_cell);
  g_ptr_array_add (table->columns, column);
  return column;
}

void
tutti_table_move_last (TuttiTable *table, const char *key)
{
  guint index = 0;

  g_ptr_array_find (table->columns, column_for (table, key), &index);
  g_ptr_array_add (table->columns, g_ptr_array_steal_index (table->columns, index));
}

static Column *
set_cell (TuttiTable *table, const char *key, const char *heading, Cell cell)
{
  Column *column = column_for (table, key);

  g_assert (table->n_rows > 0);
  if (column->heading == NULL)
    column->heading = g_strdup (heading);
  g_array_set_size (column->cells, table->n_rows - 1);
  g_array_append_val (column->cells, cell);
  return column;
}

static void
set_numeral (TuttiTable *table, const char *key, const char *heading, char *shown, char *exact)
{
  set_cell (table, key, heading, (Cell){ shown, exact, g_strdup (exact) })->is_numeric = TRUE;
}

/* A spreadsheet would run text that starts like a formula, unless an apostrophe comes first. */
static char *
quote_for_csv (const char *text)
{
  GString *field = g_string_new (strspn (text, "=+-@\t\r") > 0 ? "'" : "");

  g_string_append (field, text);
  if (strpbrk (text, ",\"\r\n") != NULL) {
    g_string_replace (field, "\"", "\"\"", 0);
    g_string_prepend_c (g_string_append_c (field, '"'), '"');
  }
  return g_string_free (field, FALSE);
}

static char *
without_controls (const char *text)
{
  char *shown = g_utf8_make_valid (text, -1);

  for (char *letter = shown; *letter != '\0'; letter++)
    if (g_ascii_iscntrl (*letter))
      *letter = ' ';
  return shown;
}

void
tutti_table_json (TuttiTable *table, const char *key, const char *heading, cJSON *json,
                  const char *text)
{
  tutti_exact_json (json);

  char *printed = cJSON_PrintUnformatted (json);
  Cell cell = { .json = g_utf8_make_valid (printed, -1) };

  if (text != NULL && *text != '\0') {
    cell.shown = without_controls (text);
    cell.csv = quote_for_csv (text);
  }
  set_cell (table, key, heading, cell);
  cJSON_free (printed);
  cJSON_Delete (json);
}

void
tutti_table_text (TuttiTable *table, const char *key, const char *heading, const char *text)
{
  tutti_table_json (table, key, heading,
                    text != NULL ? cJSON_CreateString (text) : cJSON_CreateNull (), text);
}

void
tutti_table_names (TuttiTable *table, const char *key, const char *heading,
                   const char *const *names)
{
  const int length = (int) g_strv_length ((char **) names);
  g_autofree char *text = g_strjoinv (",", (char **) names);

  tutti_table_json (table, key, heading, cJSON_CreateStringArray (names, length), text);
}

void
tutti_table_flag (TuttiTable *table, const char *key, const char *heading, gboolean flag)
{
  const char *word = flag ? "true" : "false";

  set_cell (table, key, heading,
            (Cell){ g_strdup (flag ? "yes" : "no"), g_strdup (word), g_strdup (word) });
}

static char *
format_integer (uint64_t value)
{
  return g_strdup_printf ("%" G_GUINT64_FORMAT, value);
}

void
tutti_table_integer (TuttiTable *table, const char *key, const char *heading, uint64_t value)
{
  set_numeral (table, key, heading, format_integer (value), format_integer (value));
}

void
tutti_table_size (TuttiTable *table, const char *key, const char *heading, uint64_t bytes)
{
  set_numeral (table, key, heading, tutti_size_format (bytes), format_integer (bytes));
}

void
tutti_table_number (TuttiTable *table, const char *key, const char *heading, double value,
                    int decimals)
{
  if (isfinite (value))
    set_numeral (table, key, heading, g_strdup_printf ("%.*f", decimals, value),
                 tutti_exact_format (value));
  else
    tutti_table_text (table, key, heading, NULL);
}

static Cell
cell_at (const Column *column, guint row)
{
  return row < column->cells->len ? g_array_index (column->cells, Cell, row) : (Cell){ 0 };
}

/* Returns: 0 for a column that the table leaves out. */
static long
column_width (const Column *column)
{
  long width = 0;

  for (guint row = 0; column->heading != NULL && row < column->cells->len; row++)
    if (cell_at (column, row).shown != NULL)
      width = MAX (width, g_utf8_strlen (cell_at (column, row).shown, -1));
  return width > 0 ? MAX (width, g_utf8_strlen (column->heading, -1)) : 0;
}

static void
append_aligned (GString *out, const char *text, long width, gboolean to_the_right)
{
  const int padding = (int) (width - g_utf8_strlen (text, -1));

  g_string_append_printf (out, "%*s%s%*s  ", to_the_right ? padding : 0, "", text,
                          to_the_right ? 0 : padding, "");
}

static void
write_table (const TuttiTable *table, GString *out)
{
  g_autofree long *widths = g_new (long, table->columns->len);

  for (guint i = 0; i < table->columns->len; i++)
    widths[i] = column_width (table->columns->pdata[i]);
  for (guint line = 0; line <= table->n_rows; line++) {
    for (guint i = 0; i < table->columns->len; i++) {
      const Column *column = table->columns->pdata[i];
      const char *text = line == 0 ? column->heading : cell_at (column, line - 1).shown;
      if (widths[i] > 0)
        append_aligned (out, text != NULL ? text : "-", widths[i], column->is_numeric);
    }
    while (out->len > 0 && out->str[out->len - 1] == ' ')
      g_string_truncate (out, out->len - 1);
    g_string_append_c (out, '\n');
  }
}

static void
write_csv (const TuttiTable *table, GString *out)
{
  for (guint line = 0; line <= table->n_rows; line++) {
    for (guint i = 0; i < table->columns->len; i++) {
      const Column *column = table->columns->pdata[i];
      g_autofree char *header = line == 0 ? quote_for_csv (column->key) : NULL;
      const char *text = line == 0 ? header : cell_at (column, line - 1).csv;
      g_string_append_printf (out, "%s%s", i > 0 ? "," : "", text != NULL ? text : "");
    }
    g_string_append_c (out, '\n');
  }
}

static void
append_json_key (GString *out, const char *separator, const char *key)
{
  cJSON *string = cJSON_CreateString (key);
  char *printed = cJSON_PrintUnformatted (string);

  g_string_append_printf (out, "%s%s: ", separator, printed);
  cJSON_free (printed);
  cJSON_Delete (string);
}

static void
write_json (const TuttiTable *table, GString *out)
{
  append_json_key (out, "{", table->name);
  g_string_append_c (out, '[');
  for (guint row = 0; row < table->n_rows; row++) {
    const char *separator = "";
    g_string_append (out, row > 0 ? ",\n  {" : "\n  {");
    for (guint i = 0; i < table->columns->len; i++) {
      const Column *column = table->columns->pdata[i];
      if (cell_at (column, row).json == NULL)
        continue;
      append_json_key (out, separator, column->key);
      g_string_append (out, cell_at (column, row).json);
      separator = ", ";
    }
    g_string_append_c (out, '}');
  }
  g_string_append (out, "\n]}\n");
}

char *
tutti_table_format (const TuttiTable *table, TuttiFormat format)
{
  static void (*const writers[]) (const TuttiTable *, GString *) = {
    [TUTTI_FORMAT_TABLE] = write_table,
    [TUTTI_FORMAT_CSV] = write_csv,
    [TUTTI_FORMAT_JSON] = write_json,
  };
  GString *out = g_string_new (NULL);

  writers[format](table, out);
  return g_string_free (out, FALSE);
}

gboolean
tutti_table_print (const TuttiTable *table, TuttiFormat format, GError **error)
{
  g_autofree char *text = tutti_table_format (table, format);

  tutti_progress_end ();
  fputs (text, stdout);
  return tutti_console_flush (error);
}
