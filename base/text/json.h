/* JSON text to cJSON trees and back. base/text/reader.h reads typed fields from the trees. */
#pragma once

#include <cJSON.h>
#include <glib.h>

#define TUTTI_MAX_JSON_DEPTH 64
#define TUTTI_MAX_JSON_ITEMS 131072
#define TUTTI_MAX_JSON_VALUES 1000000

G_DEFINE_AUTOPTR_CLEANUP_FUNC (cJSON, cJSON_Delete)

/* Refuses, with the line and column, bad syntax or UTF-8, text after the value, a key given twice
 * and nesting past the limit. */
cJSON *tutti_json_parse (const char *text, GError **error);

/* Also refuses, before it spends any memory, more than @max_values in all, and a list or object of
 * more than TUTTI_MAX_JSON_ITEMS. */
cJSON *tutti_json_parse_bounded (const char *text, size_t max_values, GError **error);

/* Reads a file of at most @limit bytes and TUTTI_MAX_JSON_VALUES. Errors start with @path. */
cJSON *tutti_json_load (const char *path, size_t limit, GError **error);

/* Returns: (transfer full): indented text that ends with a newline. */
char *tutti_json_print (const cJSON *json);

/* Replaces the file at @path in one step. */
gboolean tutti_json_save (const cJSON *json, const char *path, GError **error);

/* Returns: the member of @object whose key is @key in any letter case and with any separators, or
 * NULL. @object may be anything, or NULL. */
cJSON *tutti_json_member (const cJSON *object, const char *key);

/* Makes @value (transfer full) that member, in the old one's place if there was one. */
void tutti_json_put (cJSON *object, const char *key, cJSON *value);

/* A path is one or more keys joined by dots, as in "nic.latency".
 * Returns: the value there, which may be JSON's null, or NULL. */
cJSON *tutti_json_at (const cJSON *json, const char *path);

/* The same, but JSON's null counts as missing. */
cJSON *tutti_json_given (const cJSON *json, const char *path);

/* Puts @value (transfer full) there, or removes what is there if it is NULL. Makes the objects on
 * the way, and refuses a path that leads through any other value. */
gboolean tutti_json_set (cJSON *json, const char *path, cJSON *value, GError **error);
