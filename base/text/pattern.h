/* Regular expressions, which match bytes, and words. */
#pragma once

#include <glib.h>

/* Returns: (transfer none): the constant @pattern, compiled on first use. */
#define TUTTI_REGEX(pattern)                                                                       \
  __extension__({                                                                                  \
    static GRegex *compiled;                                                                       \
    tutti_regex_once (&compiled, pattern);                                                         \
  })

#define tutti_matches(pattern, text) g_regex_match (TUTTI_REGEX (pattern), text, 0, NULL)

GRegex *tutti_regex_once (GRegex **cache, const char *pattern);

/* Returns: (transfer full): the first match in @text and then its groups, or NULL. */
char **tutti_regex_find (const GRegex *regex, const char *text);

/* Returns: (transfer full): @text with every match replaced @by a text. */
char *tutti_regex_replace (const GRegex *regex, const char *by, const char *text);

/* Returns: (transfer full): the pieces of @text between @separators, none of them empty. */
char **tutti_text_words (const char *text, const char *separators);
