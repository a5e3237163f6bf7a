/* Rows of named values, printed as a table, as CSV or as JSON. Columns appear in the order in which
 * they are first set. @key names a value in CSV and JSON. @heading, with any unit, names it in the
 * table, which leaves out columns that have no heading or no value. */
#pragma once

#include <cJSON.h>
#include <glib.h>
#include <stdint.h>

typedef enum { TUTTI_FORMAT_TABLE, TUTTI_FORMAT_CSV, TUTTI_FORMAT_JSON } TuttiFormat;

extern const char *const tutti_format_names[];

/* A table fits into this many columns of text, by wrapping its widest texts if need be. */
#define TUTTI_TABLE_WIDTH 100

/* Headings of columns that it shows only where there is room, or room even after those; or only
 * with --wide. */
#define TUTTI_IF_ROOM(heading) "\1" heading
#define TUTTI_IF_MORE_ROOM(heading) "\2" heading
#define TUTTI_IF_WIDE(heading) "\3" heading

/* From now on tables show all their columns, however wide they get. */
void tutti_tables_set_wide (gboolean is_wide);

/* Prints a line of prose within the same width. Its further lines start with @indent spaces. */
void tutti_print_wrapped (int indent, const char *format, ...) G_GNUC_PRINTF (2, 3);

typedef struct TuttiTable TuttiTable;

/* JSON is one object, with the rows under @name. */
TuttiTable *tutti_table_new (const char *name);
void tutti_table_free (TuttiTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTable, tutti_table_free)

/* The functions below set values of the newest row. JSON omits those never set. */
void tutti_table_add_row (TuttiTable *table);

/* NULL is null. */
void tutti_table_text (TuttiTable *table, const char *key, const char *heading, const char *text);
void tutti_table_flag (TuttiTable *table, const char *key, const char *heading, gboolean flag);
void tutti_table_integer (TuttiTable *table, const char *key, const char *heading, uint64_t value);

/* The table shows it with a unit, and rounds a long one. */
void tutti_table_size (TuttiTable *table, const char *key, const char *heading, uint64_t bytes);

/* Only the table rounds to @decimals. A value that is not finite is null. */
void tutti_table_number (TuttiTable *table, const char *key, const char *heading, double value,
                         int decimals);

/* Two numbers in one column, which only the table has. */
void tutti_table_range (TuttiTable *table, const char *key, const char *heading, double low,
                        double high);

/* @names ends with NULL. */
void tutti_table_names (TuttiTable *table, const char *key, const char *heading,
                        const char *const *names);

/* Takes over @json, a list or an object, for which the table and CSV have @text. */
void tutti_table_json (TuttiTable *table, const char *key, const char *heading, cJSON *json,
                       const char *text);

/* Shows the column @key only where there is room. */
void tutti_table_demote (TuttiTable *table, const char *key);

/* Moves a column behind all others. */
void tutti_table_move_last (TuttiTable *table, const char *key);

/* Returns: (transfer full): the whole output. */
char *tutti_table_format (const TuttiTable *table, TuttiFormat format);

/* Returns: (transfer full): the rows as a list of objects, whose `string` is the table's name. */
cJSON *tutti_table_rows (const TuttiTable *table);

/* Makes the rows of @inner a value of the newest row, under the name of @inner. Only JSON has it.
 */
void tutti_table_nest (TuttiTable *table, const TuttiTable *inner);

/* To standard output: one table; a further one for people, after a blank line; and one JSON object
 * with all of the NULL-terminated @tables. */
gboolean tutti_table_print (const TuttiTable *table, TuttiFormat format, GError **error);
gboolean tutti_table_print_below (const TuttiTable *table, GError **error);
gboolean tutti_tables_print_json (TuttiTable *const *tables, GError **error);
