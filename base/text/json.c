#include "base/text/json.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"

#include <stdint.h>
#include <string.h>

#define SPACES " \t\r\n"

/* Returns: the quote that closes the string at @quote, the text's end, or an escaped NUL. */
static const char *
string_end (const char *quote)
{
  const char *at = quote + 1;

  while (*at != '\0' && *at != '"' && strncmp (at, "\\u0000", 6) != 0)
    at += at[0] == '\\' && at[1] != '\0' ? 2 : 1;
  return at;
}

/* The lists and objects that are open at some place in a text. */
typedef struct {
  struct {
    const char *start;
    GHashTable *keys; /* made with the first */
    size_t n_commas;
  } open[TUTTI_MAX_JSON_DEPTH];
  int depth;
  size_t n_values, max_values, max_items;
} Scan;

static void
close_innermost (Scan *scan)
{
  scan->depth--;
  g_clear_pointer (&scan->open[scan->depth].keys, g_hash_table_unref);
}

static void
clear_scan (Scan *scan)
{
  while (scan->depth > 0)
    close_innermost (scan);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Scan, clear_scan)

/* Every value but the outermost follows a bracket or a comma, which @at is. */
static gboolean
count_value (Scan *scan, const char *text, const char *at, GError **error)
{
  g_autofree char *fault = NULL;

  if (++scan->n_values > scan->max_values) {
    fault = g_strdup_printf ("more than the limit of %zu values in all", scan->max_values);
  } else if (*at == ',' && scan->depth > 0 &&
             ++scan->open[scan->depth - 1].n_commas >= scan->max_items) {
    at = scan->open[scan->depth - 1].start;
    fault = g_strdup_printf ("this %s has more than the limit of %zu items",
                             *at == '[' ? "list" : "object", scan->max_items);
  }
  return fault == NULL || tutti_text_refuse_at (text, at, fault, error);
}

/* Adds the string from @quote to @end to the keys of the innermost object. */
static gboolean
add_key (Scan *scan, const char *text, const char *quote, const char *end, GError **error)
{
  GHashTable **keys = &scan->open[scan->depth - 1].keys;
  g_autoptr (cJSON) key = cJSON_ParseWithLength (quote, end + 1 - quote);

  if (*keys == NULL)
    *keys = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  if (key == NULL || g_hash_table_add (*keys, g_strdup (key->valuestring)))
    return TRUE;

  g_autofree char *fault =
      g_strdup_printf ("the key %.*s is given twice", (int) MIN (end + 1 - quote, 64), quote);
  return tutti_text_refuse_at (text, quote, fault, error);
}

/* Finds what cJSON lets pass or reports without a cause, before that builds a tree. */
static gboolean
check_structure (const char *text, size_t max_values, size_t max_items, GError **error)
{
  g_auto (Scan) scan = { .max_values = max_values, .max_items = max_items };

  for (const char *at = text; *at != '\0'; at++) {
    if ((*at == '{' || *at == '[' || *at == ',') && !count_value (&scan, text, at, error))
      return FALSE;
    if (*at == '{' || *at == '[') {
      if (scan.depth == TUTTI_MAX_JSON_DEPTH)
        return tutti_text_refuse_at (
            text, at, "nested more than " G_STRINGIFY (TUTTI_MAX_JSON_DEPTH) " deep", error);
      scan.open[scan.depth].start = at;
      scan.open[scan.depth++].n_commas = 0;
    } else if ((*at == '}' || *at == ']') && scan.depth > 0) {
      close_innermost (&scan);
    } else if (*at == ',' && strspn (at + 1 + strspn (at + 1, SPACES), "]}") > 0) {
      return tutti_text_refuse_at (text, at, "JSON allows no comma after the last item", error);
    } else if (*at == '/' || *at == '#') {
      return tutti_text_refuse_at (text, at,
                                   "JSON allows no comments, and text needs double quotes", error);
    } else if (*at == '`') {
      return tutti_text_refuse_at (text, at, "remove the Markdown fence around the JSON", error);
    } else if (*at == '"') {
      const char *end = string_end (at);
      if (*end != '"')
        return tutti_text_refuse_at (
            text, at, *end == '\0' ? "this string never ends" : "this string holds a NUL", error);
      if (scan.depth > 0 && end[1 + strspn (end + 1, SPACES)] == ':' &&
          !add_key (&scan, text, at, end, error))
        return FALSE;
      at = end;
    }
  }
  return TRUE;
}

static cJSON *
parse (const char *text, size_t max_values, size_t max_items, GError **error)
{
  const char *end = text;

  if (!tutti_text_validate (text, error) || !check_structure (text, max_values, max_items, error))
    return NULL;

  g_autoptr (cJSON) json = cJSON_ParseWithOpts (text, &end, FALSE);
  end += strspn (end, SPACES);
  if (json != NULL && *end == '\0')
    return g_steal_pointer (&json);

  if (json != NULL)
    tutti_text_refuse_at (text, end, "text follows the end of the JSON value", error);
  else if (text[strspn (text, SPACES)] == '\0')
    tutti_text_refuse_at (text, text, "empty, where JSON is expected", error);
  else
    tutti_text_refuse_at (text, end, *end == '\0' ? "the JSON ends too early" : "not valid JSON",
                          error);
  return NULL;
}

cJSON *
tutti_json_parse (const char *text, GError **error)
{
  return parse (text, SIZE_MAX, SIZE_MAX, error);
}

cJSON *
tutti_json_parse_bounded (const char *text, size_t max_values, GError **error)
{
  return parse (text, max_values, TUTTI_MAX_JSON_ITEMS, error);
}

cJSON *
tutti_json_load (const char *path, size_t limit, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, limit, error);
  if (text == NULL)
    return NULL;

  cJSON *json = tutti_json_parse_bounded (text, TUTTI_MAX_JSON_VALUES, error);
  if (json == NULL)
    g_prefix_error (error, "%s: ", path);
  return json;
}

char *
tutti_json_print (const cJSON *json)
{
  char *tabbed = cJSON_Print (json);
  GString *text = g_string_new (NULL);

  /* Tabs inside strings are escaped, so each of these is layout. */
  for (const char *at = tabbed; at != NULL && *at != '\0'; at++) {
    if (*at == '\t')
      g_string_append (text, at[-1] == ':' ? " " : "  ");
    else
      g_string_append_c (text, *at);
  }
  cJSON_free (tabbed);
  g_string_append_c (text, '\n');
  return g_string_free (text, FALSE);
}

gboolean
tutti_json_save (const cJSON *json, const char *path, GError **error)
{
  g_autofree char *text = tutti_json_print (json);

  return tutti_file_replace (path, text, strlen (text), error);
}

cJSON *
tutti_json_member (const cJSON *object, const char *key)
{
  cJSON *member = cJSON_IsObject (object) ? object->child : NULL;

  while (member != NULL && !tutti_names_equal (member->string, key))
    member = member->next;
  return member;
}

void
tutti_json_put (cJSON *object, const char *key, cJSON *value)
{
  const cJSON *old = tutti_json_member (object, key);

  if (old != NULL)
    cJSON_ReplaceItemInObjectCaseSensitive (object, old->string, value);
  else
    cJSON_AddItemToObject (object, key, value);
}

/* Follows @keys, and leaves them at the last or at one whose value is no object.
 * Returns: the object that holds that key. */
static cJSON *
walk (cJSON *object, char ***keys, gboolean makes_objects)
{
  for (; (*keys)[1] != NULL; ++*keys) {
    const cJSON *member = tutti_json_member (object, **keys);
    if (makes_objects && (member == NULL || cJSON_IsNull (member)))
      tutti_json_put (object, **keys, cJSON_CreateObject ());
    else if (!cJSON_IsObject (member))
      break;
    object = tutti_json_member (object, **keys);
  }
  return object;
}

cJSON *
tutti_json_at (const cJSON *json, const char *path)
{
  g_auto (GStrv) keys = g_strsplit (path, ".", TUTTI_MAX_JSON_DEPTH);
  char **key = keys;
  const cJSON *holder = walk ((cJSON *) json, &key, FALSE);

  return key[1] == NULL ? tutti_json_member (holder, *key) : NULL;
}

cJSON *
tutti_json_given (const cJSON *json, const char *path)
{
  cJSON *value = tutti_json_at (json, path);

  return cJSON_IsNull (value) ? NULL : value;
}

gboolean
tutti_json_set (cJSON *json, const char *path, cJSON *value, GError **error)
{
  g_auto (GStrv) keys = g_strsplit (path, ".", TUTTI_MAX_JSON_DEPTH);
  char **key = keys;
  cJSON *holder = walk (json, &key, value != NULL);

  if (key[1] != NULL) {
    cJSON_Delete (value);
    return tutti_refuse (error, "\"%.64s\" has no fields", *key);
  }
  if (value != NULL)
    tutti_json_put (holder, *key, value);
  else
    cJSON_Delete (cJSON_DetachItemViaPointer (holder, tutti_json_member (holder, *key)));
  return TRUE;
}
