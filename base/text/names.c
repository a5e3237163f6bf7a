#include "base/text/names.h"

#include "base/core/error.h"

#include <string.h>

enum { LONGEST_NAME = 64 };

static const char *
skip_separators (const char *text)
{
  while (*text == '-' || *text == '_')
    text++;
  return text;
}

/* Reading a preset compares thousands of keys, and g_ascii_tolower() is not inlined. */
static int
lower (char c)
{
  return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

gboolean
tutti_names_equal (const char *a, const char *b)
{
  for (;; a++, b++) {
    a = skip_separators (a);
    b = skip_separators (b);
    if (lower (*a) != lower (*b))
      return FALSE;
    if (*a == '\0')
      return TRUE;
  }
}

/* Levenshtein distance between the first LONGEST_NAME letters of each. */
static size_t
edit_distance (const char *a, const char *b)
{
  const size_t a_length = strnlen (a, LONGEST_NAME), b_length = strnlen (b, LONGEST_NAME);
  size_t row[LONGEST_NAME + 1];

  for (size_t j = 0; j <= b_length; j++)
    row[j] = j;
  for (size_t i = 0; i < a_length; i++) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b_length; j++) {
      const size_t replaced = diagonal + (lower (a[i]) != lower (b[j]));
      const size_t skipped = MIN (row[j], row[j + 1]) + 1;
      diagonal = row[j + 1];
      row[j + 1] = MIN (replaced, skipped);
    }
  }
  return row[b_length];
}

const char *
tutti_names_nearest (const char *const *names, const char *typed)
{
  const char *nearest = NULL;
  size_t least = strnlen (typed, LONGEST_NAME) / 3 + 2;

  for (; *names != NULL; names++) {
    const size_t distance = edit_distance (*names, typed);
    if (distance < least) {
      least = distance;
      nearest = *names;
    }
  }
  return nearest;
}

int
tutti_names_find (const char *const *names, const char *typed, const char *what, GError **error)
{
  for (int i = 0; names[i] != NULL; i++)
    if (tutti_names_equal (names[i], typed))
      return i;

  const char *nearest = tutti_names_nearest (names, typed);
  g_autofree char *all = g_strjoinv (", ", (char **) names);
  g_autofree char *fix = nearest != NULL
                             ? g_strdup_printf ("did you mean \"%s\"? (known: %s)", nearest, all)
                             : g_strdup_printf ("use one of %s", all);
  g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "unknown %s \"%.64s\"; %s", what, typed, fix);
  return -1;
}
