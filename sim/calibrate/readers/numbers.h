/* Numbers as spreadsheets write them: with either decimal mark, and digits in groups. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Returns: '.' or ',' if @text can be read with that decimal mark only; else 0. */
char tutti_decimal_mark_of (const char *text);

/* @mark is the file's decimal mark, or 0 if that is unknown, in which case 1,234 is refused. */
gboolean tutti_cell_number (const char *text, char mark, double *value, GError **error);

/* Refuses a number that was rounded for show, such as 1.07E+09. */
gboolean tutti_cell_count (const char *text, char mark, uint64_t *count, GError **error);
