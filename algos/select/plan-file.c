/* Plans as JSON. */
#include "algos/select/plan.h"

#include "algos/select/file.h"
#include "algos/synth/forest-file.h"
#include "algos/synth/synth.h"
#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/exact.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "base/text/reader.h"
#include "topologies/description/load.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { PLAN_VERSION = 1, LARGEST_FILE = 64 << 20, MAX_VALUES = 3000000, DIGEST_DIGITS = 64 };

static gboolean
names_file (const TuttiChoice *choice)
{
  return choice->algo != NULL && tutti_user_names_file (choice->algo);
}

static uint64_t
read_bytes (TuttiReader *reader, const char *key, uint64_t least, uint64_t fallback)
{
  const uint64_t bytes = tutti_field_size (reader, key, fallback);

  if (bytes == fallback || (bytes >= least && bytes <= TUTTI_MAX_BYTES))
    return bytes;
  tutti_reader_refuse (reader, key, "must lie between %" G_GUINT64_FORMAT " B and 1 PiB", least);
  return fallback;
}

static void
read_parameters (TuttiReader *entry, TuttiChoice *choice)
{
  const cJSON *json = tutti_field_json (entry, "parameters");
  TuttiReader *reader = tutti_field_object (entry, "parameters");

  for (const cJSON *member = cJSON_IsObject (json) ? json->child : NULL; member != NULL;
       member = member->next) {
    const double value = tutti_field_number (reader, member->string, -DBL_MAX, DBL_MAX, NAN);
    if (!isnan (value) && !tutti_choice_set (choice, member->string, value)) {
      tutti_reader_refuse (entry, "parameters", "an algorithm has at most %d",
                           TUTTI_MAX_PARAMETERS);
      return;
    }
  }
}

static void
read_algorithm (TuttiReader *reader, const char *folder, TuttiChoice *choice)
{
  const char *algo =
      tutti_field_text (reader, tutti_reader_require (reader, "algo", "\"ring\""), "auto");
  g_autofree char *digest = g_ascii_strdown (tutti_field_text (reader, "digest", ""), -1);

  choice->algo = tutti_names_equal (algo, "auto") ? NULL : g_intern_string (algo);
  if (names_file (choice)) {
    g_autofree char *base = g_canonicalize_filename (folder, NULL);
    g_autofree char *absolute = g_canonicalize_filename (algo, base);
    choice->algo = g_intern_string (absolute);
    choice->is_from_plan = TRUE;
  }
  if (*digest == '\0')
    return;
  if (!names_file (choice))
    tutti_reader_refuse (reader, "digest", "only a .xml or .so algorithm has one");
  else if (strlen (digest) != DIGEST_DIGITS || strspn (digest, "0123456789abcdef") != DIGEST_DIGITS)
    tutti_reader_refuse (reader, "digest", "must be the %d digits that sha256sum prints",
                         DIGEST_DIGITS);
  choice->digest = g_intern_string (digest);
}

static TuttiChoice
read_choice (TuttiReader *reader, const char *folder)
{
  TuttiChoice choice = tutti_choice_open ();

  read_algorithm (reader, folder, &choice);
  choice.matcher = tutti_field_choice (reader, "matcher", tutti_matcher_names, choice.matcher);
  choice.engine = tutti_field_choice (reader, "engine", tutti_engine_names, choice.engine);
  choice.split = tutti_field_number (reader, "split", 0, 1, NAN);
  choice.loop_bytes = read_bytes (reader, "loop_bytes", 0, 0);
  read_parameters (reader, &choice);
  return choice;
}

static TuttiShape
read_shape (TuttiReader *reader, const TuttiCluster *cluster)
{
  TuttiShape shape = { 0 };
  const char *text = NULL;
  g_autoptr (GError) fault = NULL;

  if (cJSON_IsNumber (tutti_field_json (reader, "group")))
    shape.size = (int) tutti_field_integer (reader, "group", 1, TUTTI_MAX_DEVICES, 0);
  else
    text = tutti_field_text (reader, "group", NULL);
  if ((text != NULL && !tutti_shape_parse (text, &shape, &fault)) ||
      !tutti_shape_resolve (&shape, cluster, &fault))
    tutti_reader_refuse (reader, "group", "%s", fault->message);
  return shape;
}

static int
compare_points (const void *a, const void *b)
{
  const TuttiPlanPoint *left = a, *right = b;
  return (left->bytes > right->bytes) - (left->bytes < right->bytes);
}

/* Tuned sizes that an edit has left outside the range no longer describe the entry. */
static void
read_points (TuttiReader *reader, TuttiPlanEntry *entry)
{
  entry->points = g_array_new (FALSE, FALSE, sizeof (TuttiPlanPoint));
  for (TuttiReader **each = tutti_field_objects (reader, "tuned"); *each != NULL; each++) {
    TuttiPlanPoint point;
    point.bytes = read_bytes (*each, tutti_reader_require (*each, "bytes", NULL), 0, 0);
    point.time_us = tutti_field_number (*each, "time_us", 0, DBL_MAX, NAN);
    if (point.bytes >= entry->min_bytes && point.bytes <= entry->max_bytes)
      g_array_append_val (entry->points, point);
  }
  g_array_sort (entry->points, compare_points);
}

static void
read_forest_number (TuttiReader *reader, const GPtrArray *forests, TuttiPlanEntry *entry)
{
  const int64_t number = tutti_field_integer (reader, "forest", 0, INT32_MAX, -1);
  const TuttiForest *forest = number >= 0 && number < forests->len ? forests->pdata[number] : NULL;

  if (!tutti_choice_is_synth (&entry->choice) && number >= 0)
    tutti_reader_refuse (reader, "forest", "only synth has one, and the algorithm is \"%s\"",
                         entry->choice.algo != NULL ? entry->choice.algo : "");
  else if (tutti_choice_is_synth (&entry->choice) && forest == NULL)
    tutti_reader_refuse (
        reader, "forest",
        "synth needs the number of one of the plan's %u forests, which `tutti tune` makes",
        forests->len);
  else if (forest != NULL && !tutti_plan_entry_serves (entry, forest->shape, forest->op))
    tutti_reader_refuse (reader, "forest", "forests[%d] is for another operator or group",
                         (int) number);
  entry->choice.forest = forest;
}

static void
read_entry (TuttiReader *reader, const char *folder, const GPtrArray *forests, TuttiPlan *plan)
{
  TuttiPlanEntry entry = { .shape = read_shape (reader, plan->cluster) };

  entry.op = tutti_field_choice (reader, tutti_reader_require (reader, "op", "\"allreduce\""),
                                 tutti_operator_names, 0);
  entry.min_bytes = read_bytes (reader, "min_bytes", 0, 0);
  entry.max_bytes = read_bytes (reader, "max_bytes", entry.min_bytes, TUTTI_MAX_BYTES);
  entry.choice = read_choice (reader, folder);
  entry.general = tutti_field_json (reader, "general") != NULL
                      ? read_choice (tutti_field_object (reader, "general"), folder)
                      : tutti_choice_open ();
  if (tutti_choice_is_synth (&entry.general))
    tutti_reader_refuse (reader, "general", "must serve any call, which synth does not");
  read_forest_number (reader, forests, &entry);
  read_points (reader, &entry);
  g_array_append_val (plan->entries, entry);
}

static int
compare_entry_pointers (const void *a, const void *b)
{
  return tutti_plan_entry_compare (*(void *const *) a, *(void *const *) b);
}

/* The entries are still in the file's order, so that the error can name them. */
static gboolean
check_apart (const TuttiPlan *plan, GError **error)
{
  g_autoptr (GPtrArray) sorted = g_ptr_array_new ();

  for (guint i = 0; i < plan->entries->len; i++)
    g_ptr_array_add (sorted, tutti_plan_entry (plan, i));
  g_ptr_array_sort (sorted, compare_entry_pointers);
  for (guint i = 1; i < sorted->len; i++) {
    const TuttiPlanEntry *before = sorted->pdata[i - 1], *after = sorted->pdata[i];
    if (tutti_plan_entry_serves (before, after->shape, after->op) &&
        after->min_bytes <= before->max_bytes)
      return tutti_refuse (error,
                           "entries[%td].min_bytes: overlaps entries[%td], which covers %s up to "
                           "and including %" G_GUINT64_FORMAT " bytes",
                           after - tutti_plan_entry (plan, 0), before - tutti_plan_entry (plan, 0),
                           tutti_operator_names[before->op], before->max_bytes);
  }
  return TRUE;
}

/* Returns: (transfer full): a plan with no entries. */
static TuttiPlan *
read_head (TuttiReader *top, const cJSON *json, GError **error)
{
  const cJSON *description = tutti_field_json (top, "cluster");
  const uint64_t buffer = read_bytes (top, "buffer_bytes", 1, TUTTI_DEFAULT_BUFFER);
  const gboolean deterministic = tutti_field_flag (top, "deterministic", FALSE);
  const int64_t version = tutti_field_integer (top, tutti_reader_require (top, "version", "1"), 0,
                                               INT32_MAX, PLAN_VERSION);

  if (version != PLAN_VERSION) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "version: this tutti reads plans of version %d, not %d", PLAN_VERSION,
                 (int) version);
    return NULL;
  }
  if (!cJSON_IsObject (description)) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "%s",
                 tutti_json_member (json, "nodes") != NULL ||
                         tutti_json_member (json, "graph") != NULL
                     ? "this is a cluster file, not a plan; `tutti tune` makes a plan for it"
                     : "cluster: a plan needs its cluster's description under this key");
    return NULL;
  }

  g_autoptr (TuttiCluster) cluster = tutti_cluster_from_json (description, NULL, error);
  if (cluster == NULL) {
    g_prefix_error (error, "cluster: ");
    return NULL;
  }
  return tutti_plan_new (cluster, buffer, deterministic, error);
}

TuttiPlan *
tutti_plan_parse (const char *text, const char *folder, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse_bounded (text, MAX_VALUES, error);
  if (json == NULL)
    return NULL;
  if (cJSON_GetArraySize (tutti_json_member (json, "entries")) > TUTTI_MAX_PLAN_ENTRIES) {
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "entries: more than the limit of %d",
                 TUTTI_MAX_PLAN_ENTRIES);
    return NULL;
  }

  g_autoptr (TuttiReader) top = tutti_reader_new (json);
  g_autoptr (TuttiPlan) plan = read_head (top, json, error);
  if (plan == NULL)
    return NULL;

  g_autoptr (GPtrArray) forests = g_ptr_array_new ();
  for (TuttiReader **each = tutti_field_objects (top, "forests"); *each != NULL; each++)
    g_ptr_array_add (forests, (void *) tutti_forest_read (*each, plan->cluster));
  for (TuttiReader **each = tutti_field_objects (top, tutti_reader_require (top, "entries", "[]"));
       *each != NULL; each++)
    read_entry (*each, folder, forests, plan);
  if (!tutti_reader_finish (top, error) || !check_apart (plan, error))
    return NULL;
  g_array_sort (plan->entries, tutti_plan_entry_compare);
  return g_steal_pointer (&plan);
}

/* Returns: (transfer full): the folder in which @path, or what it links to, lies or will lie. */
static char *
real_folder (const char *path)
{
  g_autofree char *file = realpath (path, NULL);
  g_autofree char *folder = g_path_get_dirname (file != NULL ? file : path);
  char *real = realpath (folder, NULL);

  return real != NULL ? real : g_canonicalize_filename (folder, NULL);
}

TuttiPlan *
tutti_plan_load (const char *path, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, LARGEST_FILE, error);
  if (text == NULL)
    return NULL;

  g_autofree char *folder = real_folder (path);
  TuttiPlan *plan = tutti_plan_parse (text, folder, error);
  if (plan == NULL)
    g_prefix_error (error, "%s: ", path);
  return plan;
}

/* Returns: (transfer full): @path as seen from @folder, unless they share only the root. */
static char *
relative_path (const char *path, const char *folder)
{
  g_autofree char *base = g_strconcat (folder, "/", NULL);
  size_t shared = 0;

  for (size_t i = 0; base[i] != '\0' && base[i] == path[i]; i++)
    if (base[i] == '/')
      shared = i + 1;
  if (shared <= 1)
    return g_strdup (path);

  GString *relative = g_string_new (path + shared);
  for (const char *rest = base + shared; *rest != '\0'; rest++)
    if (*rest == '/')
      g_string_prepend (relative, "../");
  return g_string_free (relative, FALSE);
}

/* With no @folder, the functions below write only what the digest covers. */
static void
write_choice (cJSON *json, const TuttiChoice *choice, const char *folder)
{
  g_autofree char *path =
      folder != NULL && names_file (choice) ? relative_path (choice->algo, folder) : NULL;
  const char *name = choice->algo != NULL ? choice->algo : "auto";

  if (folder != NULL || choice->digest == NULL)
    cJSON_AddStringToObject (json, "algo", path != NULL ? path : name);
  if (choice->digest != NULL)
    cJSON_AddStringToObject (json, "digest", choice->digest);
  if (choice->matcher != TUTTI_MATCHER_DEFAULT)
    cJSON_AddStringToObject (json, "matcher", tutti_matcher_names[choice->matcher]);
  if (choice->engine != TUTTI_ENGINE_DEFAULT)
    cJSON_AddStringToObject (json, "engine", tutti_engine_names[choice->engine]);
  if (!isnan (choice->split))
    cJSON_AddNumberToObject (json, "split", choice->split);
  if (choice->loop_bytes != 0)
    cJSON_AddNumberToObject (json, "loop_bytes", (double) choice->loop_bytes);

  cJSON *parameters = choice->n_settings > 0 ? cJSON_AddObjectToObject (json, "parameters") : NULL;
  for (int i = 0; i < choice->n_settings; i++)
    cJSON_AddNumberToObject (parameters, choice->settings[i].name, choice->settings[i].value);
}

static cJSON *
write_points (const GArray *points)
{
  cJSON *list = cJSON_CreateArray ();

  for (guint i = 0; i < points->len; i++) {
    const TuttiPlanPoint *point = &g_array_index (points, TuttiPlanPoint, i);
    cJSON *json = cJSON_CreateObject ();
    cJSON_AddNumberToObject (json, "bytes", (double) point->bytes);
    if (isfinite (point->time_us))
      cJSON_AddNumberToObject (json, "time_us", point->time_us);
    cJSON_AddItemToArray (list, json);
  }
  return list;
}

static cJSON *
write_entry (const TuttiPlanEntry *entry, const char *folder, GPtrArray *forests)
{
  cJSON *json = cJSON_CreateObject ();
  g_autofree char *group = g_strdup_printf ("%d:%d", entry->shape.size, entry->shape.stride);

  cJSON_AddStringToObject (json, "group", group);
  cJSON_AddStringToObject (json, "op", tutti_operator_names[entry->op]);
  cJSON_AddNumberToObject (json, "min_bytes", (double) entry->min_bytes);
  cJSON_AddNumberToObject (json, "max_bytes", (double) entry->max_bytes);
  write_choice (json, &entry->choice, folder);
  if (entry->choice.forest != NULL) {
    guint number = forests->len;
    if (!g_ptr_array_find (forests, entry->choice.forest, &number))
      g_ptr_array_add (forests, (void *) entry->choice.forest);
    cJSON_AddNumberToObject (json, "forest", number);
  }
  if (entry->general.algo != NULL)
    write_choice (cJSON_AddObjectToObject (json, "general"), &entry->general, folder);
  if (folder != NULL && entry->points->len > 0)
    cJSON_AddItemToObject (json, "tuned", write_points (entry->points));
  return json;
}

static cJSON *
write_plan (const TuttiPlan *plan, const char *folder)
{
  cJSON *json = cJSON_CreateObject ();

  cJSON_AddNumberToObject (json, "version", PLAN_VERSION);
  cJSON_AddItemToObject (json, "cluster", cJSON_Duplicate (plan->cluster->json, TRUE));
  cJSON_AddNumberToObject (json, "buffer_bytes", (double) plan->buffer_bytes);
  cJSON_AddBoolToObject (json, "deterministic", plan->deterministic);

  g_autoptr (GPtrArray) forests = g_ptr_array_new ();
  cJSON *entries = cJSON_AddArrayToObject (json, "entries");
  for (guint i = 0; i < plan->entries->len; i++)
    cJSON_AddItemToArray (entries, write_entry (tutti_plan_entry (plan, i), folder, forests));

  cJSON *list = forests->len > 0 ? cJSON_AddArrayToObject (json, "forests") : NULL;
  for (guint i = 0; i < forests->len; i++)
    cJSON_AddItemToArray (list, tutti_forest_write (forests->pdata[i]));
  tutti_exact_json (json);
  return json;
}

gboolean
tutti_plan_save (const TuttiPlan *plan, const char *path, GError **error)
{
  if (plan->entries->len > TUTTI_MAX_PLAN_ENTRIES)
    return tutti_refuse (error, "%s: a plan has at most %d entries", path, TUTTI_MAX_PLAN_ENTRIES);

  g_autofree char *folder = real_folder (path);
  g_autoptr (cJSON) json = write_plan (plan, folder);
  return tutti_json_save (json, path, error);
}

static uint64_t
hash_text (uint64_t hash, const char *text)
{
  for (; text != NULL && *text != '\0'; text++)
    hash = tutti_mix (hash, (guchar) *text);
  return tutti_mix (hash, 0);
}

/* An object's members are added up, so that their order does not count. Numbers are raw text. */
static uint64_t
hash_json (const cJSON *json)
{
  uint64_t hash =
      hash_text (hash_text (json->type & ~cJSON_StringIsConst, json->string), json->valuestring);

  for (const cJSON *item = json->child; item != NULL; item = item->next)
    hash = cJSON_IsObject (json) ? hash + hash_json (item) : tutti_mix (hash, hash_json (item));
  return tutti_mix (hash, 0);
}

uint64_t
tutti_plan_digest (const TuttiPlan *plan)
{
  g_autoptr (cJSON) json = write_plan (plan, NULL);

  return hash_json (json);
}
