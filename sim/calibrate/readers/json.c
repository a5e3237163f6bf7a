/* The JSON output of `tutti run`. */
#include "base/text/json.h"
#include "base/core/error.h"
#include "base/text/exact.h"
#include "sim/calibrate/readers/record.h"

/* Returns: (transfer full): @value as the CSV output has it. */
static char *
cell_of (const cJSON *value)
{
  const cJSON *member;

  if (cJSON_IsString (value))
    return g_strstrip (g_strdup (value->valuestring));
  if (cJSON_IsNumber (value))
    return tutti_exact_format (value->valuedouble);
  if (!cJSON_IsObject (value))
    return g_strdup (cJSON_IsNull (value)    ? ""
                     : cJSON_IsArray (value) ? "a list"
                                             : "true or false");

  GString *text = g_string_new (NULL);
  cJSON_ArrayForEach (member, value) {
    g_autofree char *cell = cell_of (member);
    g_string_append_printf (text, "%s%s=%s", text->len > 0 ? "," : "", member->string, cell);
  }
  return g_string_free (text, FALSE);
}

static gboolean
read_result (TuttiSource *source, const cJSON *result, int place, GError **error)
{
  if (!cJSON_IsObject (result))
    return tutti_refuse (error, "expected an object in { }");

  const int n_members = cJSON_GetArraySize (result);
  g_autofree char **names = g_new0 (char *, n_members + 1);
  g_auto (GStrv) cells = g_new0 (char *, n_members + 1);
  const cJSON *member = result->child;
  TuttiHeader header;

  for (int i = 0; i < n_members; i++, member = member->next) {
    names[i] = member->string;
    cells[i] = cell_of (member);
  }
  tutti_header_find (names, &header);
  return tutti_header_check (names, &header, error) &&
         tutti_source_add_record (source, &header, cells, place, error);
}

gboolean
tutti_source_read_json (TuttiSource *source, const char *text, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse (text, error);
  const cJSON *results = cJSON_IsArray (json) ? json : tutti_json_member (json, "results"), *result;
  int place = 0;

  if (json == NULL)
    return FALSE;
  if (tutti_json_is_nccl (json))
    return tutti_source_read_nccl_json (source, json, error);
  if (!cJSON_IsArray (results))
    return tutti_refuse (error,
                         "this JSON has no list of \"results\", as tutti run and nccl-tests write");
  cJSON_ArrayForEach (result, results) {
    if (!read_result (source, result, ++place, error))
      return tutti_fail_at (error, "result %d: ", place);
  }
  return TRUE;
}
