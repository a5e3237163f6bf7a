#include "base/json.h"

#include "base/error.h"
#include "base/file.h"
#include "base/names.h"

#include <string.h>

#define SPACES " \t\r\n"

static gboolean
refuse_at (const char *text, const char *place, const char *fault, GError **error)
{
  int line = 1, column = 1;

  for (; text < place; text++) {
    line += *text == '\n';
    column = *text == '\n' ? 1 : column + ((*text & 0xc0) != 0x80);
  }
  return tutti_refuse (error, "line %d, column %d: %s", line, column, fault);
}

/* Returns: the quote that closes the string at @quote, the text's end, or an escaped NUL. */
static const char *
string_end (const char *quote)
{
  const char *at = quote + 1;

  while (*at != '\0' && *at != '"' && strncmp (at, "\\u0000", 6) != 0)
    at += at[0] == '\\' && at[1] != '\0' ? 2 : 1;
  return at;
}

/* Adds the string from @quote to @end to the @keys of its object. Returns: whether it is new. */
static gboolean
add_key (GHashTable *keys, const char *quote, const char *end)
{
  g_autoptr (cJSON) key = cJSON_ParseWithLength (quote, end + 1 - quote);

  return key == NULL || g_hash_table_add (keys, g_strdup (key->valuestring));
}

/* Finds what cJSON lets pass or reports without a cause. */
static gboolean
check_structure (const char *text, GError **error)
{
  g_autoptr (GPtrArray) open = g_ptr_array_new_with_free_func ((GDestroyNotify) g_hash_table_unref);

  for (const char *at = text; *at != '\0'; at++) {
    if (*at == '{' || *at == '[') {
      if (open->len == TUTTI_MAX_JSON_DEPTH)
        return refuse_at (text, at, "nested more than " G_STRINGIFY (TUTTI_MAX_JSON_DEPTH) " deep",
                          error);
      g_ptr_array_add (open, g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL));
    } else if ((*at == '}' || *at == ']') && open->len > 0) {
      g_ptr_array_remove_index (open, open->len - 1);
    } else if (*at == ',' && strspn (at + 1 + strspn (at + 1, SPACES), "]}") > 0) {
      return refuse_at (text, at, "JSON allows no comma after the last item", error);
    } else if (*at == '/' || *at == '#') {
      return refuse_at (text, at, "JSON allows no comments, and text needs double quotes", error);
    } else if (*at == '"') {
      const char *end = string_end (at);
      if (*end != '"')
        return refuse_at (
            text, at, *end == '\0' ? "this string never ends" : "this string holds a NUL", error);
      if (open->len > 0 && end[1 + strspn (end + 1, SPACES)] == ':' &&
          !add_key (open->pdata[open->len - 1], at, end)) {
        g_autofree char *fault =
            g_strdup_printf ("the key %.*s is given twice", (int) MIN (end + 1 - at, 64), at);
        return refuse_at (text, at, fault, error);
      }
      at = end;
    }
  }
  return TRUE;
}

cJSON *
tutti_json_parse (const char *text, GError **error)
{
  const char *end = text;

  if (!g_utf8_validate (text, -1, &end)) {
    refuse_at (text, end, "not UTF-8; save the file in that encoding", error);
    return NULL;
  }

  g_autoptr (cJSON) json = cJSON_ParseWithOpts (text, &end, FALSE);
  end += strspn (end, SPACES);
  if (!check_structure (text, error))
    return NULL;
  if (json != NULL && *end == '\0')
    return g_steal_pointer (&json);

  if (json != NULL)
    refuse_at (text, end, "text follows the end of the JSON value", error);
  else if (text[strspn (text, SPACES)] == '\0')
    refuse_at (text, text, "empty, where JSON is expected", error);
  else
    refuse_at (text, end, *end == '\0' ? "the JSON ends too early" : "not valid JSON", error);
  return NULL;
}

cJSON *
tutti_json_load (const char *path, size_t limit, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, limit, error);
  if (text == NULL)
    return NULL;

  cJSON *json = tutti_json_parse (text, error);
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
