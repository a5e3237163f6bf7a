/* The file that nccl-tests writes with -J. Its results hold the cells of the log's rows. */
#include "base/text/exact.h"
#include "sim/calibrate/readers/run.h"

static const cJSON *
first_placement (const cJSON *result)
{
  const cJSON *out_of_place = tutti_json_member (result, "out_of_place");

  return cJSON_IsObject (out_of_place) ? out_of_place : tutti_json_member (result, "in_place");
}

gboolean
tutti_json_is_nccl (const cJSON *json)
{
  const cJSON *results = tutti_json_member (json, "results");

  return results != NULL && first_placement (results->child) != NULL;
}

/* Returns: (transfer full): the member as the log would print it. */
static char *
word_of (const cJSON *object, const char *key, const char *fallback)
{
  const cJSON *value = tutti_json_member (object, key);

  if (cJSON_IsString (value) && *value->valuestring != '\0')
    return g_strstrip (g_strdup (value->valuestring));
  return cJSON_IsNumber (value) ? tutti_exact_format (value->valuedouble) : g_strdup (fallback);
}

static void
read_result (TuttiLogRun *run, const cJSON *result, int place, TuttiSkipped *skipped)
{
  const cJSON *placements[] = { first_placement (result), tutti_json_member (result, "in_place") };
  g_autoptr (GPtrArray) words = g_ptr_array_new_with_free_func (g_free);

  g_ptr_array_add (words, word_of (result, "size", "?"));
  g_ptr_array_add (words, word_of (result, "count", "?"));
  g_ptr_array_add (words, word_of (result, "type", "?"));
  g_ptr_array_add (words, word_of (result, "redop", "none"));
  g_ptr_array_add (words, word_of (result, "root", "-1"));
  for (int i = 0; i < 2; i++) {
    const cJSON *values = cJSON_IsObject (placements[i]) ? placements[i] : placements[0];
    g_ptr_array_add (words, word_of (values, "time", "?"));
    g_ptr_array_add (words, word_of (values, "alg_bw", "?"));
    g_ptr_array_add (words, word_of (values, "bus_bw", "?"));
    g_ptr_array_add (words, word_of (values, "nwrong", "N/A"));
  }
  g_ptr_array_add (words, NULL);
  if (tutti_json_member (placements[0], "cpu_time") != NULL)
    skipped->unsupported++;
  else if (!tutti_nccl_read_row (run, (char **) words->pdata, place, skipped))
    skipped->broken++;
}

static int
integer_of (const cJSON *object, const char *key)
{
  const cJSON *value = tutti_json_member (object, key);

  return cJSON_IsNumber (value) ? CLAMP (value->valueint, 0, TUTTI_MAX_DEVICES) : 0;
}

gboolean
tutti_source_read_nccl_json (TuttiSource *source, const cJSON *json, GError **error)
{
  const char *program =
      cJSON_GetStringValue (cJSON_GetArrayItem (tutti_json_member (json, "args"), 0));
  const cJSON *item;
  TuttiLogRun run;
  int place = 0;

  tutti_log_run_init (&run);
  if (program != NULL)
    run.op = tutti_operator_called (program);
  cJSON_ArrayForEach (item, tutti_json_at (json, "config.devices")) {
    const char *host = cJSON_GetStringValue (tutti_json_member (item, "hostname"));
    if (host != NULL)
      tutti_log_run_add_rank (&run, integer_of (item, "rank"), integer_of (item, "group"), host);
  }
  cJSON_ArrayForEach (item, tutti_json_member (json, "results"))
    read_result (&run, item, ++place, &source->skipped);

  const gboolean is_read = tutti_log_run_finish (&run, source, error);
  tutti_log_run_clear (&run);
  return is_read;
}
