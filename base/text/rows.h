/* Cuts text into rows of cells: CSV with any separator, and tables that are aligned with spaces. */
#pragma once

#include <glib.h>

/* Beside separators proper: cells that are two spaces apart, as in `tutti run`, or one. */
enum { TUTTI_WIDE_GAP = 1, TUTTI_GAP = ' ' };

/* A place in valid UTF-8 whose lines end with a line feed. */
typedef struct {
  const char *at;
  int line;
  char separator;
} TuttiRows;

/* Returns: (transfer full): such text. */
char *tutti_rows_load (const char *path, size_t limit, GError **error);

/* Returns: (transfer full): the cells of the row at @cursor, which moves to the next row. */
char **tutti_rows_read (TuttiRows *cursor, GError **error);

void tutti_rows_skip (TuttiRows *cursor);

gboolean tutti_rows_at_comment (const TuttiRows *cursor);

/* Also a rule under the header, and a row of empty cells. */
gboolean tutti_rows_at_blank (const TuttiRows *cursor);

/* Moves past comments and blank rows. Returns: whether there is a row left. */
gboolean tutti_rows_find_next (TuttiRows *cursor);

/* Reads one @cell without its quotes, and stops at the separator or the end of the line.
 * Refuses a quote that is never closed or that text follows; @cell is then as it was written. */
gboolean tutti_rows_cut_cell (TuttiRows *cursor, GString *cell, GError **error);
