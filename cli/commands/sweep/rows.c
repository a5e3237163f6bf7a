/* Tidy rows: a column for each axis that varies, then the command's own fields, then `error`. */
#include "base/text/exact.h"
#include "base/text/units.h"
#include "cli/commands/sweep/sweep.h"
#include "cli/output/results.h"

#include <math.h>

/* What a table for people shows beside the axes. */
static const struct {
  const char *key, *heading;
  int decimals;
} shown_fields[] = {
  { "job", "job", 0 },
  { "iteration_s", "iteration (s)", 6 },
  { "slowdown", "slowdown", 3 },
  { "op", "op", 0 },
  { "bytes", "size", 0 },
  { "algo", "algo", 0 },
  { "algo_used", "algo used", 0 },
  { "time_us", "time (us)", 2 },
  { "algbw_gbs", TUTTI_IF_MORE_ROOM ("algbw (GB/s)"), 2 },
  { "busbw_gbs", "busbw (GB/s)", 2 },
  { "bound_us", TUTTI_IF_ROOM ("bound (us)"), 2 },
  { "speedup", "speedup", 2 },
  { "gain", "gain", 0 },
  { "correct", "correct", 0 },
  { "step_time_s", "step (s)", 3 },
  { "first_token_s", "first token (s)", 3 },
  { "token_time_s", "token (s)", 4 },
  { "tokens_per_s", "tokens/s", 0 },
  { "tokens_per_s_per_device", "a device", 0 },
  { "checkpoint_interval_s", TUTTI_IF_ROOM ("checkpoints (s)"), 0 },
  { "goodput", "goodput", 3 },
  { "days", "days", 1 },
  { "cost", "cost", 0 },
};

typedef struct {
  const TuttiAxis *axis;
  cJSON *values;       /* typed */
  gboolean is_changed; /* in some row, the command's field of this name has another value */
} Column;

static gboolean
is_size (const char *key)
{
  return g_strv_contains ((const char *[]){ "bytes", "loop", "buffer", NULL }, key);
}

static gboolean
read_number (const TuttiAxis *axis, const char *text, double *value)
{
  uint64_t bytes = 0;

  if (!is_size (axis->column))
    return tutti_sweep_number (text, value);
  if (!tutti_size_parse (text, &bytes, NULL))
    return FALSE;
  *value = (double) bytes;
  return TRUE;
}

/* A column has one type: numbers only if all of its values are. */
static cJSON *
type_values (const TuttiAxis *axis)
{
  cJSON *values = cJSON_CreateArray ();
  gboolean are_numbers = TRUE;
  double number = 0;

  for (guint i = 0; i < axis->values->len; i++)
    are_numbers &= read_number (axis, axis->values->pdata[i], &number);
  for (guint i = 0; i < axis->values->len; i++) {
    g_autofree char *text = g_utf8_make_valid (axis->values->pdata[i], -1);
    cJSON_AddItemToArray (values, axis->is_flag ? cJSON_CreateBool (g_str_equal (text, "true"))
                                  : are_numbers && read_number (axis, text, &number)
                                      ? cJSON_CreateNumber (number)
                                      : cJSON_CreateString (text));
  }
  return values;
}

static char *
print_scalar (const cJSON *value)
{
  if (cJSON_IsNumber (value))
    return tutti_exact_format (value->valuedouble);
  if (cJSON_IsString (value))
    return g_strdup (value->valuestring);

  char *printed = cJSON_PrintUnformatted (value);
  char *text = g_strdup (printed);
  cJSON_free (printed);
  return text;
}

/* As the commands' own CSV has lists and objects: "mesh,nhr" and "strands=2,tree=0". */
static char *
flatten (const cJSON *value)
{
  GString *text = g_string_new (NULL);

  for (const cJSON *item = value->child; item != NULL; item = item->next) {
    g_autofree char *word = print_scalar (item);
    g_string_append (text, item != value->child ? "," : "");
    if (item->string != NULL)
      g_string_append_printf (text, "%s=", item->string);
    g_string_append (text, word);
  }
  return g_string_free (text, FALSE);
}

static void
put (TuttiTable *table, const char *key, const char *heading, const cJSON *value, int decimals)
{
  if (cJSON_IsNumber (value) && is_size (key)) {
    tutti_table_size (table, key, heading, (uint64_t) value->valuedouble);
  } else if (cJSON_IsNumber (value)) {
    tutti_table_number (table, key, heading, value->valuedouble, decimals);
  } else if (cJSON_IsBool (value)) {
    tutti_table_flag (table, key, heading, cJSON_IsTrue (value));
  } else if (cJSON_IsArray (value) || cJSON_IsObject (value)) {
    g_autofree char *text = flatten (value);
    tutti_table_json (table, key, heading, cJSON_Duplicate (value, TRUE), text);
  } else {
    tutti_table_text (table, key, heading, cJSON_GetStringValue (value));
  }
}

void
tutti_sweep_field (TuttiTable *table, const char *key, const cJSON *value)
{
  size_t i = 0;

  while (i < G_N_ELEMENTS (shown_fields) && !g_str_equal (shown_fields[i].key, key))
    i++;
  if (i < G_N_ELEMENTS (shown_fields))
    put (table, key, shown_fields[i].heading, value, shown_fields[i].decimals);
  else
    put (table, key, NULL, value, 0);
}

static const cJSON *
asked_at (const Column *column, guint point)
{
  return cJSON_GetArrayItem (column->values, (int) tutti_axis_place (column->axis, point));
}

static int
count_decimals (const cJSON *value)
{
  int decimals = 0;

  while (decimals < 9 && fabs (remainder (value->valuedouble * pow (10, decimals), 1)) > 1e-9)
    decimals++;
  return decimals;
}

static void
show_interval (TuttiTable *table, const cJSON *row)
{
  const double low = cJSON_GetNumberValue (cJSON_GetObjectItem (row, "time_low_us"));
  const double high = cJSON_GetNumberValue (cJSON_GetObjectItem (row, "time_high_us"));

  if (isfinite (low) && isfinite (high))
    tutti_results_show_interval (table, (TuttiTimeInterval){ low / 1e6, high / 1e6 });
}

void
tutti_sweep_axes (TuttiTable *table, const TuttiGrid *grid, guint point)
{
  for (guint i = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    g_autoptr (cJSON) values = type_values (axis);
    const cJSON *asked = asked_at (&(Column){ axis, values, FALSE }, point);
    if (axis->values->len > 1)
      put (table, axis->column, axis->column, asked, count_decimals (asked));
  }
}

/* @row is NULL for a point that failed. */
static void
add_row (TuttiTable *table, const GArray *columns, guint point, const cJSON *row)
{
  tutti_table_add_row (table);
  for (guint i = 0; i < columns->len; i++) {
    const Column *column = &g_array_index (columns, Column, i);
    const cJSON *asked = asked_at (column, point);
    put (table, column->axis->column, column->axis->column, asked, count_decimals (asked));
  }
  for (const cJSON *field = row != NULL ? row->child : NULL; field != NULL; field = field->next) {
    const Column *namesake = NULL;
    for (guint i = 0; i < columns->len; i++)
      if (g_str_equal (g_array_index (columns, Column, i).axis->column, field->string))
        namesake = &g_array_index (columns, Column, i);
    g_autofree char *key = g_strconcat (field->string, namesake != NULL ? "_used" : "", NULL);
    if (namesake == NULL || namesake->is_changed)
      tutti_sweep_field (table, key, field);
    if (g_str_equal (key, "time_us"))
      show_interval (table, row);
  }
}

cJSON *
tutti_sweep_rows (const TuttiJournal *journal, guint point)
{
  const TuttiPointResult *result = tutti_journal_find (journal, point);
  g_autoptr (cJSON) json = result->state == TUTTI_POINT_DONE ? cJSON_Parse (result->text) : NULL;

  return cJSON_DetachItemFromObject (json, "results");
}

static void
note_changes (GArray *columns, guint point, const cJSON *rows)
{
  const cJSON *row;

  cJSON_ArrayForEach (row, rows) {
    for (guint i = 0; i < columns->len; i++) {
      Column *column = &g_array_index (columns, Column, i);
      const cJSON *used = cJSON_GetObjectItemCaseSensitive (row, column->axis->column);
      column->is_changed |= used != NULL && !cJSON_Compare (used, asked_at (column, point), TRUE);
    }
  }
}

static void
clear_column (void *data)
{
  cJSON_Delete (((Column *) data)->values);
}

static GArray *
list_columns (const TuttiGrid *grid, const TuttiJournal *journal)
{
  GArray *columns = g_array_new (FALSE, FALSE, sizeof (Column));

  g_array_set_clear_func (columns, clear_column);
  for (guint i = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    if (axis->values->len > 1)
      g_array_append_vals (columns, &(Column){ .axis = axis, .values = type_values (axis) }, 1);
  }
  for (guint point = 0; point < grid->n_points; point++) {
    g_autoptr (cJSON) rows = tutti_sweep_rows (journal, point);
    note_changes (columns, point, rows);
  }
  return columns;
}

TuttiTable *
tutti_sweep_table (const TuttiGrid *grid, const TuttiJournal *journal)
{
  g_autoptr (GArray) columns = list_columns (grid, journal);
  TuttiTable *table = tutti_table_new ("results");

  for (guint point = 0; point < grid->n_points; point++) {
    g_autoptr (cJSON) rows = tutti_sweep_rows (journal, point);
    const cJSON *row;
    cJSON_ArrayForEach (row, rows) {
      add_row (table, columns, point, row);
      tutti_table_text (table, "error", "error", NULL);
    }
    if (rows == NULL) {
      add_row (table, columns, point, NULL);
      tutti_table_text (table, "error", "error", tutti_journal_find (journal, point)->text);
    }
  }
  tutti_table_move_last (table, "error");
  return table;
}
