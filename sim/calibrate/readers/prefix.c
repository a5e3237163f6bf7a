/* Prefixes have too many forms to list. So the benchmark's own lines are recognised wherever they
 * begin, and what stands before them is taken off the other lines too. */
#include "sim/calibrate/readers/prefix.h"

#include "sim/calibrate/readers/source.h"

#include <string.h>

#define HEADING                                                                                    \
  "(# *)?(Collective test starting:|nThread \\d|Using devices|Avg bus bandwidth|" TUTTI_NCCL_RANK  \
  "|" TUTTI_NCCL_COLUMNS ")|the minbytes is|" TUTTI_HCCL_COLUMNS
#define ROW                                                                                        \
  "(?<![\\w.])(# *)?\\d++( +\\d+ +(b?float\\d*|half|double|u?int\\d*|f8e\\dm\\d)\\b|"              \
  " *\\| *[\\d.]+ *\\| *\\S+ *\\| *(success|failed|NULL)\\b)"

/* mpirun puts one before each piece of a line, perhaps after a time. */
#define TAG "(^[^[]*)?\\[[^][]*\\]<std(out|err)>:"

/* Those of other ranks need not look like that of rank 0, which prints the results. */
#define COMMON "^( *+(\\[[^][]*\\]:?|[\\w.-]+:(?=[ #])))+"

char *
tutti_text_unstyled (const char *text)
{
  g_autofree char *plain =
      tutti_regex_replace (TUTTI_REGEX ("\\x1b(\\[[\\d;?]*[a-zA-Z]|\\(B)"), "", text);

  return tutti_regex_replace (TUTTI_REGEX ("\\xc2\\xa0"), " ", plain);
}

/* Times, ranks and padding change from line to line. Returns: what follows @prefix, or NULL. */
static const char *
skip_like (const char *line, const char *prefix)
{
  while (*(prefix += strspn (prefix, " ")) != '\0') {
    line += strspn (line, " ");
    if (g_ascii_isdigit (*prefix) && g_ascii_isdigit (*line)) {
      prefix += strspn (prefix, G_CSET_DIGITS);
      line += strspn (line, G_CSET_DIGITS);
    } else if (*prefix++ != *line++) {
      return NULL;
    }
  }
  return line;
}

char *
tutti_prefix_remove (const char *line, GString *seen)
{
  g_autofree char *plain =
      g_strdelimit (tutti_regex_replace (TUTTI_REGEX (TAG), "", line), "\t", ' ');
  g_autoptr (GMatchInfo) match = NULL;
  int start = 0;

  if (g_regex_match (TUTTI_REGEX (HEADING "|" ROW), plain, 0, &match)) {
    g_match_info_fetch_pos (match, 0, &start, NULL);
    g_string_append_len (g_string_truncate (seen, 0), plain, start);
    return g_strstrip (g_strdup (plain + start));
  }

  const char *rest = skip_like (plain, seen->str);
  return g_strstrip (tutti_regex_replace (TUTTI_REGEX (COMMON), "", rest != NULL ? rest : plain));
}
