#include "topologies/import/hostlist.h"

#include "base/core/error.h"

#include <string.h>

enum { MAX_DIGITS = 9, LONGEST_NAME = 256 };

typedef struct {
  GPtrArray *names;
  guint limit;
  GString *name; /* so far */
} Expansion;

static gboolean
read_number (const char **text, int *value, int *width)
{
  *width = (int) strspn (*text, "0123456789");
  *value = (int) g_ascii_strtoll (*text, NULL, 10);
  *text += *width;
  return *width > 0 && *width <= MAX_DIGITS;
}

/* Adds every name that ends as @rest says. */
static gboolean
expand (Expansion *expansion, const char *rest, GError **error)
{
  const char *bracket = rest + strcspn (rest, "[]"), *end = strchr (bracket, ']');

  g_string_append_len (expansion->name, rest, bracket - rest);
  if (expansion->name->len > LONGEST_NAME)
    return tutti_refuse (error, "a name is longer than %d characters", LONGEST_NAME);
  if (*bracket == '\0') {
    g_ptr_array_add (expansion->names, g_strdup (expansion->name->str));
    return expansion->names->len <= expansion->limit ||
           tutti_refuse (error, "the lists have too many names");
  }

  const size_t stem = expansion->name->len;
  for (const char *c = bracket; c != end || c == bracket;) {
    int first = 0, last = 0, width = 0, last_width = 0;
    gboolean is_range = end != NULL && *c++ != ']' && read_number (&c, &first, &width);
    last = first;
    if (is_range && *c == '-') {
      c++;
      is_range = read_number (&c, &last, &last_width);
    }
    if (!is_range || last < first || (*c != ',' && c != end))
      return tutti_refuse (error, "\"%.40s\" is no list of ranges such as [01-04,09]", bracket);
    for (int number = first; number <= last; number++) {
      g_string_append_printf (g_string_truncate (expansion->name, stem), "%0*d", width, number);
      if (!expand (expansion, end + 1, error))
        return FALSE;
    }
  }
  return TRUE;
}

gboolean
tutti_hostlist_expand (const char *list, GPtrArray *names, guint limit, GError **error)
{
  g_autoptr (GString) name = g_string_new (NULL);
  Expansion expansion = { names, limit, name };

  while (*(list += strspn (list, ",")) != '\0') {
    size_t length = 0;
    for (gboolean is_inside = FALSE; list[length] != '\0' && (is_inside || list[length] != ',');
         length++)
      is_inside = list[length] == '[' || (is_inside && list[length] != ']');

    g_autofree char *item = g_strndup (list, length);
    g_string_truncate (name, 0);
    if (!expand (&expansion, item, error))
      return FALSE;
    list += length;
  }
  return TRUE;
}

char *
tutti_hostlist_first (const char *list, GError **error)
{
  g_autoptr (GPtrArray) names = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GError) fault = NULL;

  /* With no room, the expansion stops after its first name. */
  tutti_hostlist_expand (list, names, 0, &fault);
  if (names->len > 0)
    return g_ptr_array_steal_index (names, 0);
  return tutti_refuse_null (error, "the host list \"%.64s\": %s", list,
                            fault != NULL ? fault->message : "it is empty");
}
