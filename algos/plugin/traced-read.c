/* Reads the file of a traced algorithm, which docs/reference/python-algorithms.md describes. */
#include "algos/plugin/plugin.h"
#include "algos/plugin/traced.h"
#include "algos/templates/template.h"
#include "base/core/error.h"
#include "base/text/exact.h"
#include "base/text/names.h"
#include "base/text/reader.h"

enum { VERSION = 1, MAX_VALUES = 4000000, MAX_PARTS = 1 << 20 };

static const char *const kind_names[] = { "fence",       "send",           "recv",
                                          "recv_reduce", "reduce_scatter", "all_gather",
                                          "all_reduce",  "scatter",        "gather",
                                          "reduce",      "broadcast",      NULL };

char *
tutti_traced_describe (const TuttiPlugin *plugin, const TuttiTracedCall *call)
{
  GString *text = g_string_new (tutti_operator_names[call->op]);

  for (int level = 0; level < plugin->levels; level++)
    g_string_append_printf (text, " %s %d", level == 0 ? "on" : "x", call->sizes[level]);
  g_string_append (text, " ranks");
  if (tutti_operator_has_root (call->op))
    g_string_append_printf (text, ", root %d", call->root);
  for (int i = 0; i < TUTTI_PLUGIN_MAX_PARAMETERS && plugin->parameters[i].name != NULL; i++) {
    g_autofree char *value = tutti_exact_format (call->parameters[i]);
    g_string_append_printf (text, ", %s=%s", plugin->parameters[i].name, value);
  }
  return g_string_free (text, FALSE);
}

/* Reads the whole number at @index of @list. */
static gboolean
take (const cJSON *list, int index, int least, int most, int *value)
{
  gint64 integer = 0;

  if (!tutti_json_integer (cJSON_GetArrayItem (list, index), &integer) || integer < least ||
      integer > most)
    return FALSE;
  *value = (int) integer;
  return TRUE;
}

static const cJSON *
read_list (TuttiReader *reader, const char *key)
{
  const cJSON *list = tutti_field_json (reader, tutti_reader_require (reader, key, NULL));

  if (list != NULL && !cJSON_IsArray (list))
    tutti_reader_refuse (reader, key, "must be a list");
  return cJSON_IsArray (list) ? list : NULL;
}

/* Returns: how many there are. */
static int
read_numbers (TuttiReader *reader, const char *key, double *numbers, int room)
{
  const cJSON *list = read_list (reader, key), *item;
  int n = 0;

  cJSON_ArrayForEach (item, list) {
    if (n == room || !cJSON_IsNumber (item)) {
      tutti_reader_refuse (reader, key, "must list at most %d numbers", room);
      break;
    }
    numbers[n++] = item->valuedouble;
  }
  return n;
}

static const char *
read_name (TuttiReader *reader, const char *key)
{
  return g_intern_string (tutti_field_text (reader, tutti_reader_require (reader, key, NULL), ""));
}

/* Returns: how many there are. */
static int
read_parameters (TuttiReader *top, TuttiPlugin *plugin)
{
  int n = 0;

  for (TuttiReader **each = tutti_field_objects (top, "parameters"); *each != NULL; each++) {
    if (n == TUTTI_PLUGIN_MAX_PARAMETERS) {
      tutti_reader_refuse (top, "parameters", "there may be at most %d", n);
      break;
    }
    TuttiPluginParameter *parameter = &plugin->parameters[n++];
    parameter->name = read_name (*each, "name");
    parameter->n_values =
        read_numbers (*each, "values", parameter->values, TUTTI_PLUGIN_MAX_VALUES);
  }
  return n;
}

static void
read_spans (TuttiReader *top, GArray *spans)
{
  const cJSON *list = read_list (top, "spans"), *item;

  g_array_set_size (spans, 1);
  cJSON_ArrayForEach (item, list) {
    TuttiTracedSpan span = { 0 };
    if (cJSON_GetArraySize (item) == 4 && take (item, 0, 0, (int) spans->len - 1, &span.parent) &&
        take (item, 1, 1, MAX_PARTS, &span.n_parts) &&
        take (item, 2, 0, span.n_parts, &span.first) &&
        take (item, 3, span.first, span.n_parts, &span.end))
      span.depth = g_array_index (spans, TuttiTracedSpan, span.parent).depth + 1;
    if (span.depth == 0 || span.depth > TUTTI_TRACED_MAX_DEPTH) {
      tutti_reader_refuse (top, "spans",
                           "span %u must be [an earlier span, parts, first, end], within %d cuts "
                           "of the data",
                           spans->len, TUTTI_TRACED_MAX_DEPTH);
      return;
    }
    g_array_append_val (spans, span);
  }
}

static gboolean
read_step (const TuttiTraced *traced, const cJSON *json, int n_ranks, TuttiTracedStep *step,
           GError **error)
{
  const char *name = cJSON_GetStringValue (cJSON_GetArrayItem (json, 0));
  const int kind = tutti_names_find (kind_names, name != NULL ? name : "", "step", error);

  if (kind < 0)
    return FALSE;
  *step = (TuttiTracedStep){ .kind = kind };

  const gboolean is_phase = kind >= TUTTI_TRACED_REDUCE_SCATTER;
  const int length = kind == TUTTI_TRACED_FENCE ? 1 : 3 + is_phase;
  const int n_targets = is_phase ? traced->plugin.levels : n_ranks;
  if (cJSON_GetArraySize (json) != length)
    return tutti_refuse (error, "%s takes %d values", name, length - 1);
  if (kind == TUTTI_TRACED_FENCE)
    return TRUE;
  if (!take (json, 1, 0, n_targets - 1, &step->target))
    return tutti_refuse (error, "%s needs a %s from 0 to %d", name, is_phase ? "level" : "rank",
                         n_targets - 1);
  if (!take (json, 2, 0, (int) traced->spans->len - 1, &step->span))
    return tutti_refuse (error, "%s needs a span from 0 to %u", name, traced->spans->len - 1);
  if (!is_phase)
    return TRUE;

  const char *wanted = cJSON_GetStringValue (cJSON_GetArrayItem (json, 3));
  const TuttiTemplate *template = tutti_template_find (wanted != NULL ? wanted : "", error);
  step->template = template != NULL ? template->name : NULL;
  return template != NULL;
}

static gboolean
read_ranks (const TuttiTraced *traced, const cJSON *list, GPtrArray *ranks, GError **error)
{
  const int n_ranks = cJSON_GetArraySize (list);
  const cJSON *rank, *item;

  cJSON_ArrayForEach (rank, list) {
    GArray *steps = g_array_new (FALSE, FALSE, sizeof (TuttiTracedStep));
    g_ptr_array_add (ranks, steps);
    if (!cJSON_IsArray (rank))
      return tutti_refuse (error, "rank %u must be a list of steps", ranks->len - 1);
    cJSON_ArrayForEach (item, rank) {
      TuttiTracedStep step;
      if (!read_step (traced, item, n_ranks, &step, error))
        return tutti_fail_at (error, "rank %u, step %u: ", ranks->len - 1, steps->len);
      g_array_append_val (steps, step);
    }
  }
  return TRUE;
}

static void
read_program (TuttiReader *reader, TuttiTraced *traced, int n_parameters)
{
  const TuttiPlugin *plugin = &traced->plugin;
  const cJSON *list = read_list (reader, "ranks");
  const int n_ranks = cJSON_GetArraySize (list);
  TuttiTracedCall call = {
    .op = tutti_field_choice (reader, "op", tutti_operator_names, TUTTI_ALLREDUCE),
    .root = (int) tutti_field_integer (reader, "root", 0, MAX (n_ranks - 1, 0), 0),
  };
  const int n_levels =
      tutti_field_integers (reader, "sizes", 1, TUTTI_MAX_JSON_ITEMS, call.sizes, TUTTI_MAX_LEVELS);
  int64_t product = 1;

  for (int level = 0; level < n_levels; level++)
    product *= call.sizes[level];
  if (n_levels != plugin->levels || product != n_ranks)
    tutti_reader_refuse (reader, "sizes", "must be %d numbers whose product is the %d ranks listed",
                         plugin->levels, n_ranks);
  if (read_numbers (reader, "parameters", call.parameters, n_parameters) != n_parameters)
    tutti_reader_refuse (reader, "parameters", "must list %d numbers", n_parameters);

  GPtrArray *ranks = g_ptr_array_new_with_free_func ((GDestroyNotify) g_array_unref);
  g_autoptr (GError) fault = NULL;
  if (!read_ranks (traced, list, ranks, &fault))
    tutti_reader_refuse (reader, "ranks", "%s", fault->message);
  if (!g_hash_table_insert (traced->programs, tutti_traced_describe (plugin, &call), ranks))
    tutti_reader_refuse (reader, NULL, "an earlier program serves the same call");
}

TuttiTraced *
tutti_traced_read (const char *text, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse_bounded (text, MAX_VALUES, error);

  if (json == NULL)
    return NULL;
  if (tutti_json_given (json, "programs") == NULL)
    return tutti_refuse_null (error, "it has no \"programs\", so it is no traced algorithm");

  g_autoptr (TuttiReader) top = tutti_reader_new (json);
  g_autoptr (TuttiTraced) traced = g_new0 (TuttiTraced, 1);
  TuttiPlugin *plugin = &traced->plugin;
  traced->spans = g_array_new (FALSE, TRUE, sizeof (TuttiTracedSpan));
  traced->programs =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_ptr_array_unref);
  tutti_field_integer (top, "version", VERSION, VERSION, VERSION);
  traced->name = read_name (top, "name");
  plugin->version = TUTTI_PLUGIN_VERSION;
  plugin->operators = read_name (top, "operators");
  plugin->levels = (int) tutti_field_integer (top, "levels", 1, TUTTI_MAX_LEVELS, 1);
  plugin->loops_in_flight =
      (int) tutti_field_integer (top, "loops_in_flight", 1, TUTTI_PLUGIN_MAX_LOOPS_IN_FLIGHT, 1);
  plugin->landing =
      (int) tutti_field_integer (top, "recv_buffer", 1, TUTTI_PLUGIN_MAX_RECV_BUFFER, 1);
  read_spans (top, traced->spans);

  const int n_parameters = read_parameters (top, plugin);
  for (TuttiReader **each = tutti_field_objects (top, "programs"); *each != NULL; each++)
    read_program (*each, traced, n_parameters);
  return tutti_reader_finish (top, error) ? g_steal_pointer (&traced) : NULL;
}

void
tutti_traced_free (TuttiTraced *traced)
{
  g_array_unref (traced->spans);
  g_hash_table_unref (traced->programs);
  g_free (traced);
}
