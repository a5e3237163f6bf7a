#include "base/text/rows.h"

#include "base/core/error.h"
#include "base/text/file.h"

#include <string.h>

enum { MAX_COLUMNS = 1024 };

char *
tutti_rows_load (const char *path, size_t limit, GError **error)
{
  char *text = tutti_file_read_text (path, limit, error), *end = text;

  if (text == NULL)
    return NULL;
  for (const char *character = text; *character != '\0'; character++) {
    if (*character != '\r')
      *end++ = *character;
    else if (character[1] != '\n')
      *end++ = '\n';
  }
  *end = '\0';
  return text;
}

static gboolean
ends_cell (const TuttiRows *cursor)
{
  const char *at = cursor->at;

  if (*at == '\0' || *at == '\n')
    return TRUE;
  if (cursor->separator == TUTTI_WIDE_GAP || cursor->separator == TUTTI_GAP)
    return *at == '\t' || (*at == ' ' && (cursor->separator == TUTTI_GAP || at[1] == ' '));
  return *at == cursor->separator;
}

static void
skip_spaces (TuttiRows *cursor)
{
  cursor->at += strspn (cursor->at, cursor->separator == '\t' ? " " : " \t");
}

/* Returns: whether the quote is closed. */
static gboolean
read_quoted (TuttiRows *cursor, GString *cell)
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

void
tutti_rows_skip (TuttiRows *cursor)
{
  cursor->at += strcspn (cursor->at, "\n");
  cursor->at += *cursor->at == '\n';
  cursor->line++;
}

gboolean
tutti_rows_cut_cell (TuttiRows *cursor, GString *cell, GError **error)
{
  g_string_truncate (cell, 0);
  skip_spaces (cursor);

  const char *start = cursor->at;
  const gboolean is_quoted = *start == '"', is_closed = !is_quoted || read_quoted (cursor, cell);
  const size_t n_quoted = cell->len;
  for (; !ends_cell (cursor); cursor->at++)
    g_string_append_c (cell, *cursor->at);

  g_autofree char *stray = is_quoted ? trimmed (cell->str + n_quoted) : NULL;
  if (is_closed && (stray == NULL || *stray == '\0'))
    return TRUE;
  g_string_append_len (g_string_truncate (cell, 0), start, cursor->at - start);
  return tutti_refuse (error,
                       is_closed ? "text follows the closing quote" : "a quote is never closed");
}

char **
tutti_rows_read (TuttiRows *cursor, GError **error)
{
  g_autoptr (GPtrArray) cells = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GString) cell = g_string_new (NULL);
  const gboolean is_aligned = cursor->separator == TUTTI_WIDE_GAP || cursor->separator == TUTTI_GAP;

  for (gboolean more = TRUE; more; cursor->at += more) {
    if (cells->len == MAX_COLUMNS)
      return tutti_refuse_null (error, "a row has at most %d cells", MAX_COLUMNS);
    if (!tutti_rows_cut_cell (cursor, cell, error)) {
      g_prefix_error (error, "cell %u: ", cells->len + 1);
      return NULL;
    }
    g_ptr_array_add (cells, trimmed (cell->str));
    more = *cursor->at != '\0' && *cursor->at != '\n' &&
           !(is_aligned && cursor->at[strspn (cursor->at, " \t")] == '#');
  }
  tutti_rows_skip (cursor);
  g_ptr_array_add (cells, NULL);
  return (char **) g_ptr_array_free (g_steal_pointer (&cells), FALSE);
}

gboolean
tutti_rows_at_comment (const TuttiRows *cursor)
{
  const char *start = cursor->at + strspn (cursor->at, " \t\"");

  return (*start == '#' && start[1] != cursor->separator) || g_str_has_prefix (start, "//") ||
         g_str_has_prefix (start, "```");
}

gboolean
tutti_rows_at_blank (const TuttiRows *cursor)
{
  return strspn (cursor->at, " \t,;|\"-=:+") >= strcspn (cursor->at, "\n");
}

gboolean
tutti_rows_find_next (TuttiRows *cursor)
{
  while (*cursor->at != '\0' && (tutti_rows_at_comment (cursor) || tutti_rows_at_blank (cursor)))
    tutti_rows_skip (cursor);
  return *cursor->at != '\0';
}
