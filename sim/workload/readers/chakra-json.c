/* The two JSON forms of a trace. ASTRA-sim's is a "workload_graph" of nodes with their attributes
 * as members. Chakra's jsonizer prints the protobuf messages one after another. */
#include "base/core/error.h"
#include "base/text/json.h"
#include "base/text/names.h"
#include "sim/workload/readers/chakra-file.h"
#include "sim/workload/readers/readers.h"

#include <math.h>
#include <string.h>

gboolean
tutti_text_is_json_trace (const char *text)
{
  return g_regex_match_simple ("\"(workload.?graph|traceEvents|ctrl_deps)\"|\"[a-z_]+_NODE\"", text,
                               G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

/* Protobuf's JSON puts integers of 64 bits in quotes. */
static gboolean
get_integer (const cJSON *json, gint64 *value)
{
  if (cJSON_IsString (json))
    return g_ascii_string_to_signed (json->valuestring, 10, G_MININT64, G_MAXINT64, value, NULL);

  const double number = cJSON_IsBool (json) ? cJSON_IsTrue (json) : cJSON_GetNumberValue (json);
  *value = fabs (number) < 0x1p63 ? (gint64) number : 0;
  return (double) *value == number;
}

static gboolean
read_whole (const cJSON *json, const char *key, uint64_t *whole, GError **error)
{
  gint64 value = 0;

  if (json != NULL && (!get_integer (json, &value) || value < 0))
    return tutti_refuse (error, "%s: expected a whole number from 0", key);
  *whole = (uint64_t) value;
  return TRUE;
}

static const cJSON *
either (const cJSON *node, const char *key, const char *other)
{
  const cJSON *member = tutti_json_member (node, key);

  return member != NULL ? member : tutti_json_member (node, other);
}

static gboolean
read_type (const cJSON *json, uint64_t *type, GError **error)
{
  static const char *const names[] = { "INVALID_NODE",   "METADATA_NODE",  "MEM_LOAD_NODE",
                                       "MEM_STORE_NODE", "COMP_NODE",      "COMM_SEND_NODE",
                                       "COMM_RECV_NODE", "COMM_COLL_NODE", NULL };

  if (!cJSON_IsString (json) || g_ascii_isdigit (*json->valuestring))
    return read_whole (json, "type", type, error);

  const int index = tutti_names_find (names, json->valuestring, "type of node", error);
  *type = (uint64_t) index;
  return index >= 0;
}

static void
read_attribute (TuttiChakraFile *file, const char *name, const cJSON *value)
{
  const cJSON *list = cJSON_IsObject (value) ? tutti_json_member (value, "values") : value, *item;
  gint64 integer = 0;

  if (get_integer (value, &integer)) {
    tutti_chakra_set_number (file, name, integer);
  } else if (cJSON_IsString (value)) {
    tutti_chakra_set_text (file, name, value->valuestring);
  } else if (cJSON_IsArray (list)) {
    g_autoptr (GArray) values = g_array_new (FALSE, FALSE, sizeof integer);
    cJSON_ArrayForEach (item, list)
      if (get_integer (item, &integer))
        g_array_append_val (values, integer);
    tutti_chakra_set_list (file, name, (const int64_t *) values->data, values->len);
  }
}

static void
read_attributes (TuttiChakraFile *file, const cJSON *node)
{
  const cJSON *attribute, *member;

  cJSON_ArrayForEach (member, node)
    read_attribute (file, member->string, member);
  cJSON_ArrayForEach (attribute, tutti_json_member (node, "attr")) {
    const char *name = cJSON_GetStringValue (tutti_json_member (attribute, "name"));
    for (member = name != NULL ? attribute->child : NULL; member != NULL; member = member->next)
      if (!tutti_names_equal (member->string, "name") &&
          !tutti_names_equal (member->string, "doc_string"))
        read_attribute (file, name, member);
  }
}

static gboolean
read_node (TuttiChakraFile *file, const cJSON *json, GError **error)
{
  const cJSON *need, *needs = tutti_json_member (json, "data_deps");
  const cJSON *inputs = tutti_json_at (json, "inputs.values");
  const char *name = cJSON_GetStringValue (tutti_json_member (json, "name"));
  TuttiChakraNode *node = tutti_chakra_add_node (file, error);
  uint64_t id = 0;

  if (node == NULL)
    return FALSE;
  /* The jsonizer leaves out a type of 0. */
  if (either (json, "NodeType", "type") == NULL && either (json, "attr", "duration_micros") == NULL)
    return tutti_refuse (error, "expected a Chakra node, with a NodeType or a type");
  if (needs != NULL && !cJSON_IsArray (needs) && !cJSON_IsNull (needs))
    return tutti_refuse (error, "data_deps: expected a list in [ ]");
  if (!read_whole (tutti_json_member (json, "id"), "id", &node->id, error) ||
      !read_type (either (json, "NodeType", "type"), &node->type, error) ||
      !read_whole (either (json, "runtime", "duration_micros"), "its duration", &node->microseconds,
                   error))
    return FALSE;
  cJSON_ArrayForEach (need, needs) {
    if (!read_whole (need, "data_deps", &id, error))
      return FALSE;
    tutti_chakra_add_need (file, id);
  }
  read_attributes (file, json);
  if (name != NULL)
    node->name = tutti_chakra_intern (name, strlen (name));
  if (cJSON_IsString (inputs))
    tutti_chakra_set_inputs (file, inputs->valuestring);
  return TRUE;
}

static gboolean
read_item (TuttiChakraFile *file, const cJSON *json, GError **error)
{
  const size_t place = file->nodes.length + 1;

  return read_node (file, json, error) || tutti_fail_at (error, "the node at place %zu: ", place);
}

static gboolean
read_value (TuttiChakraFile *file, const cJSON *json, gboolean is_first, GError **error)
{
  const cJSON *graph = cJSON_IsArray (json) ? json : tutti_json_member (json, "workload_graph");
  const cJSON *item;

  if (either (json, "nodes", "traceEvents") != NULL)
    return tutti_refuse (error, "this is PyTorch's own trace; turn it into a Chakra trace (.et) "
                                "with chakra_trace_link and chakra_converter");
  if (graph == NULL) /* The first message is the header. */
    return (is_first && tutti_json_member (json, "type") == NULL) || read_item (file, json, error);
  cJSON_ArrayForEach (item, graph)
    if (!read_item (file, item, error))
      return FALSE;
  return TRUE;
}

gboolean
tutti_chakra_read_json (TuttiChakraFile *file, const char *text, GError **error)
{
  const char *end = text + strlen (text);

  for (const char *at = text; at < end; at += strspn (at, " \t\r\n")) {
    const char *start = at;
    g_autoptr (cJSON) json = cJSON_ParseWithLengthOpts (start, end - start, &at, FALSE);
    if (json == NULL)
      return tutti_refuse (error, "this Chakra trace is not valid JSON at byte %td", at - text);
    if (!read_value (file, json, start == text, error))
      return FALSE;
  }
  return file->nodes.length > 0 || tutti_refuse (error, "this JSON holds no Chakra node");
}
