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

enum { GAP = 2, MIN_WRAPPED_WIDTH = 14, SIZE_DIGITS = 4 };

typedef enum { ALWAYS, IF_ROOM, IF_MORE_ROOM, IF_WIDE } Visibility;

static gboolean shows_all;

typedef struct {
  char *key, *heading;
  Visibility visibility;
  gboolean is_numeric, is_only_shown;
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
tutti_table_demote (TuttiTable *table, const char *key)
{
  column_for (table, key)->visibility = IF_ROOM;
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
  if (column->heading == NULL && heading != NULL) {
    column->visibility =
        *heading >= IF_ROOM && *heading <= IF_WIDE ? (Visibility) *heading : ALWAYS;
    column->heading = g_strdup (heading + (column->visibility != ALWAYS));
  }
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

  for (char *character = shown; *character != '\0'; character++)
    if (g_ascii_iscntrl (*character))
      *character = ' ';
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

static char *
show_size (uint64_t bytes)
{
  const int power = ((int) g_bit_storage (bytes) - 1) / 10;
  g_autofree char *exact = tutti_size_format (bytes);

  if (strspn (exact, "0123456789") <= SIZE_DIGITS)
    return g_steal_pointer (&exact);
  return g_strdup_printf ("%.*g %ciB", SIZE_DIGITS, ldexp ((double) bytes, -10 * power),
                          " KMGTPE"[power]);
}

void
tutti_table_size (TuttiTable *table, const char *key, const char *heading, uint64_t bytes)
{
  set_numeral (table, key, heading, show_size (bytes), format_integer (bytes));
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

void
tutti_table_range (TuttiTable *table, const char *key, const char *heading, double low, double high)
{
  const int decimals = low >= 100 ? 0 : low >= 1 ? 1 : 2;
  const Cell cell = { .shown = g_strdup_printf ("%.*f..%.*f", decimals, low, decimals, high) };
  Column *column = set_cell (table, key, heading, cell);

  column->is_numeric = column->is_only_shown = TRUE;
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

void
tutti_tables_set_wide (gboolean is_wide)
{
  shows_all = is_wide;
}

/* Gives each column its width, which is 0 if it is left out. */
static void
lay_out (const TuttiTable *table, long *widths)
{
  Column *const *columns = (Column **) table->columns->pdata;
  long total = -GAP;

  for (Visibility visibility = ALWAYS; visibility <= IF_WIDE; visibility++) {
    for (guint i = 0; i < table->columns->len; i++) {
      const long width = columns[i]->visibility == visibility ? column_width (columns[i]) : 0;
      if (width > 0 && (shows_all || visibility == ALWAYS ||
                        (visibility != IF_WIDE && total + GAP + width <= TUTTI_TABLE_WIDTH))) {
        widths[i] = width;
        total += GAP + width;
      }
    }
  }
  for (; total > TUTTI_TABLE_WIDTH && !shows_all; total--) {
    long *widest = NULL;
    for (guint i = 0; i < table->columns->len; i++)
      if (!columns[i]->is_numeric && widths[i] > (widest != NULL ? *widest : MIN_WRAPPED_WIDTH))
        widest = &widths[i];
    if (widest == NULL)
      return;
    --*widest;
  }
}

/* Returns: (transfer full): what fits into @width of @text, which moves on to the rest. It breaks
 * after a space or a comma if it can. */
static char *
take_line (const char **text, long width)
{
  const char *start = *text, *end = start + strlen (start);

  if (g_utf8_strlen (start, -1) > width) {
    const char *limit = g_utf8_offset_to_pointer (start, width);
    for (end = limit; end > start && *end != ' ' && end[-1] != ',';)
      end--;
    end = end > start ? end : limit;
  }
  *text = end + strspn (end, " ");
  return g_strndup (start, end - start);
}

void
tutti_print_wrapped (int indent, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  for (const char *rest = text; *rest != '\0';) {
    const int margin = rest == text ? 0 : indent;
    g_autofree char *line = take_line (&rest, shows_all ? G_MAXINT : TUTTI_TABLE_WIDTH - margin);
    printf ("%*s%s\n", margin, "", line);
  }
}

/* Writes one line of @texts, and leaves in them what is still to come. Returns: whether any is. */
static gboolean
write_line (const TuttiTable *table, const long *widths, const char **texts, GString *out)
{
  gboolean has_more = FALSE;

  for (guint i = 0; i < table->columns->len; i++) {
    if (widths[i] == 0)
      continue;

    g_autofree char *part = take_line (&texts[i], widths[i]);
    const int padding = (int) (widths[i] - g_utf8_strlen (part, -1));
    const int before = ((Column *) table->columns->pdata[i])->is_numeric ? padding : 0;
    g_string_append_printf (out, "%*s%s%*s", before, "", part, padding - before + GAP, "");
    has_more |= *texts[i] != '\0';
  }
  while (out->len > 0 && out->str[out->len - 1] == ' ')
    g_string_truncate (out, out->len - 1);
  g_string_append_c (out, '\n');
  return has_more;
}

static void
write_table (const TuttiTable *table, GString *out)
{
  g_autofree long *widths = g_new0 (long, table->columns->len);
  g_autofree const char **texts = g_new (const char *, table->columns->len);

  lay_out (table, widths);
  for (guint row = 0; row <= table->n_rows; row++) {
    for (guint i = 0; i < table->columns->len; i++) {
      const Column *column = table->columns->pdata[i];
      const char *text = row == 0 ? column->heading : cell_at (column, row - 1).shown;
      texts[i] = text != NULL ? text : "-";
    }
    while (write_line (table, widths, texts, out))
      continue;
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
      if (!column->is_only_shown)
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

cJSON *
tutti_table_rows (const TuttiTable *table)
{
  g_autofree char *text = tutti_table_format (table, TUTTI_FORMAT_JSON);
  g_autoptr (cJSON) json = cJSON_Parse (text);

  return cJSON_DetachItemViaPointer (json, json->child);
}

void
tutti_table_nest (TuttiTable *table, const TuttiTable *inner)
{
  tutti_table_json (table, inner->name, NULL, tutti_table_rows (inner), NULL);
}

gboolean
tutti_table_print (const TuttiTable *table, TuttiFormat format, GError **error)
{
  g_autofree char *text = tutti_table_format (table, format);

  return tutti_console_print (text, error);
}

gboolean
tutti_table_print_below (const TuttiTable *table, GError **error)
{
  putchar ('\n');
  return tutti_table_print (table, TUTTI_FORMAT_TABLE, error);
}

gboolean
tutti_tables_print_json (TuttiTable *const *tables, GError **error)
{
  g_autoptr (cJSON) all = cJSON_CreateObject ();

  for (; *tables != NULL; tables++)
    cJSON_AddItemToObject (all, (*tables)->name, tutti_table_rows (*tables));

  g_autofree char *text = tutti_json_print (all);
  return tutti_console_print (text, error);
}
