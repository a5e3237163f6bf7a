#include "base/text/pattern.h"

#include <string.h>

GRegex *
tutti_regex_once (GRegex **cache, const char *pattern)
{
  if (g_once_init_enter (cache))
    g_once_init_leave (cache, g_regex_new (pattern, G_REGEX_RAW, 0, NULL));
  return *cache;
}

char **
tutti_regex_find (const GRegex *regex, const char *text)
{
  g_autoptr (GMatchInfo) match = NULL;

  return g_regex_match (regex, text, 0, &match) ? g_match_info_fetch_all (match) : NULL;
}

char *
tutti_regex_replace (const GRegex *regex, const char *by, const char *text)
{
  char *replaced = g_regex_replace_literal (regex, text, -1, 0, by, 0, NULL);

  return replaced != NULL ? replaced : g_strdup (text);
}

char **
tutti_text_words (const char *text, const char *separators)
{
  GPtrArray *words = g_ptr_array_new ();

  while (*(text += strspn (text, separators)) != '\0') {
    const size_t length = strcspn (text, separators);
    g_ptr_array_add (words, g_strndup (text, length));
    text += length;
  }
  g_ptr_array_add (words, NULL);
  return (char **) g_ptr_array_free (words, FALSE);
}
