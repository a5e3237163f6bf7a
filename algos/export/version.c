#include "algos/export/version.h"

#include "base/core/error.h"

#include <stdlib.h>

#define PATTERN                                                                                    \
  "^\\s*v?([1-9]\\d{0,3})\\.(\\d{1,4})(?:\\.(\\d{1,4}))?"                                          \
  "(?:[-._]?(?:(alpha)|(beta)|(rc))[-._]?(\\d{0,4}))?(?:[-.+](?:\\d|alpha|cuda)[\\w.+]*)?\\s*$"

enum { MAJOR = 1, MINOR, PATCH, FIRST_STAGE, NUMBER = FIRST_STAGE + TUTTI_RELEASE };

/* Returns: -1 for a group that did not match. */
static int
number_at (const GMatchInfo *match, int group)
{
  g_autofree char *text = g_match_info_fetch (match, group);

  return text != NULL && *text != '\0' ? (int) strtol (text, NULL, 10) : -1;
}

gboolean
tutti_version_parse (const char *text, TuttiVersion *version, GError **error)
{
  g_autoptr (GRegex) pattern = g_regex_new (PATTERN, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
  g_autoptr (GMatchInfo) match = NULL;

  if (!g_regex_match (pattern, text, 0, &match))
    return tutti_refuse (error, "\"%.40s\" is no version such as 9.2.0, 9.2.0-beta.2 or 8.3.RC1",
                         text);
  *version = (TuttiVersion){ number_at (match, MAJOR), number_at (match, MINOR),
                             MAX (number_at (match, PATCH), 0), TUTTI_ALPHA,
                             MAX (number_at (match, NUMBER), 0) };
  while (version->stage < TUTTI_RELEASE &&
         number_at (match, FIRST_STAGE + (int) version->stage) < 0)
    version->stage++;
  return TRUE;
}

gboolean
tutti_version_is_before (TuttiVersion a, TuttiVersion b)
{
  const int steps[] = { b.major - a.major, b.minor - a.minor, b.patch - a.patch,
                        (int) b.stage - (int) a.stage, b.number - a.number };

  for (size_t i = 0; i < G_N_ELEMENTS (steps); i++)
    if (steps[i] != 0)
      return steps[i] > 0;
  return FALSE;
}
