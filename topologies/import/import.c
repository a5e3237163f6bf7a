#include "base/text/file.h"
#include "topologies/description/graph-form.h"
#include "topologies/description/node-ranges.h"
#include "topologies/import/import-private.h"

#include <string.h>

#define NO_BREAK_SPACE "\xc2\xa0" /* as in text pasted from a web page */
#define NOT_GIVEN "no file gives it"

struct TuttiImport {
  cJSON *json;
  char *file; /* the name of the one being read */
  GPtrArray *remarks;
  cJSON *assumed; /* for each path, its entry in `sources` */
  gboolean may_be_graph;
};

static gboolean read_own (TuttiImport *import, const char *text, GError **error);

/* The first whose pattern is found in a file reads it. */
static const struct {
  const char *pattern;
  gboolean (*read) (TuttiImport *import, const char *text, GError **error);
} formats[] = {
  { "\"\\w*(server|group|rank|device|peer)_?list\"\\s*:", tutti_import_ranks },
  { "(^|[{,])\\h*[\"']?npus_count[\"']?\\h*:", tutti_import_astra },
  { "\\A(?>\\s*(//|```).*){0,99}\\s*\\{", read_own },
  { "<platform[\\s>]", tutti_import_platform },
  { "\\A\\s*<", tutti_import_nccl },
  { "^[^#\\r\\n]*\\b(Switch|Block|Ring)Name\\h*=", tutti_import_slurm },
  { "^\\h*[\"']?topology[\"']?\\h*:", tutti_import_astra },
  { "^[\\h|>\"]*GPU0[\\h|,;\"\\xc2]+X\\b", tutti_import_smi },
  { "\\A\\s*(\\d+\\h+){5}[a-z]", tutti_import_simai },
};

static int
find_format (const char *text)
{
  for (size_t i = 0; i < G_N_ELEMENTS (formats); i++)
    if (g_regex_match_simple (formats[i].pattern, text,
                              G_REGEX_CASELESS | G_REGEX_MULTILINE | G_REGEX_RAW, 0))
      return (int) i;
  return -1;
}

gboolean
tutti_import_recognises (const char *text)
{
  const int format = find_format (text);

  return format >= 0 && formats[format].read != read_own;
}

char **
tutti_import_lines (const char *text, const char *comment)
{
  char **lines = g_strsplit (text, strchr (text, '\n') != NULL ? "\n" : "\r", -1);

  for (char **line = lines; *line != NULL; line++) {
    (*line)[strcspn (*line, comment)] = '\0';
    for (char *space = *line; (space = strstr (space, NO_BREAK_SPACE)) != NULL;)
      memset (space, ' ', strlen (NO_BREAK_SPACE));
    g_strstrip (*line);
  }
  return lines;
}

static void
forget_under (cJSON *by_path, const char *path)
{
  for (cJSON *entry = cJSON_IsObject (by_path) ? by_path->child : NULL, *next; entry != NULL;
       entry = next) {
    next = entry->next;
    if (g_str_has_prefix (entry->string, path) && strchr (".", entry->string[strlen (path)]))
      cJSON_Delete (cJSON_DetachItemViaPointer (by_path, entry));
  }
}

void
tutti_import_drop (TuttiImport *import, const char *path)
{
  tutti_json_set (import->json, path, NULL, NULL);
  forget_under (tutti_json_member (import->json, "sources"), path);
  forget_under (import->assumed, path);
}

static void
put_from (TuttiImport *import, const char *path, cJSON *value, const char *source)
{
  tutti_json_set (import->json, path, value, NULL);
  if (!cJSON_IsObject (tutti_json_member (import->json, "sources")))
    tutti_json_put (import->json, "sources", cJSON_CreateObject ());
  tutti_json_put (tutti_json_member (import->json, "sources"), path, cJSON_CreateString (source));
  forget_under (import->assumed, path);
}

void
tutti_import_put (TuttiImport *import, const char *path, cJSON *value)
{
  put_from (import, path, value, import->file);
}

void
tutti_import_number (TuttiImport *import, const char *path, double value)
{
  tutti_import_put (import, path, cJSON_CreateNumber (value));
}

void
tutti_import_quantity (TuttiImport *import, const char *path, double value, TuttiUnit unit)
{
  g_autofree char *text = tutti_quantity_format_rounded (value, unit);

  tutti_import_put (import, path, cJSON_CreateString (text));
}

void
tutti_import_kind (TuttiImport *import, const char *section, const char *kind)
{
  static const char *const shape[] = { "fabric.nodes_per_leaf", "fabric.nodes_per_pod",
                                       "fabric.pod_oversubscription", "fabric.dims" };
  g_autofree char *path = g_strconcat (section, ".kind", NULL);
  const char *before = cJSON_GetStringValue (tutti_json_given (import->json, path));

  if (g_strcmp0 (before != NULL ? before : "clos", kind) != 0)
    tutti_import_drop (import, section);
  for (size_t i = 0; i < G_N_ELEMENTS (shape) && g_str_equal (section, "fabric"); i++)
    tutti_import_drop (import, shape[i]);
  tutti_import_put (import, path, cJSON_CreateString (kind));
}

gboolean
tutti_import_knows (const TuttiImport *import, const char *path)
{
  return tutti_json_given (import->json, path) != NULL &&
         tutti_json_member (import->assumed, path) == NULL;
}

TuttiCluster *
tutti_import_so_far (const TuttiImport *import)
{
  return tutti_cluster_from_json (import->json, NULL, NULL);
}

void
tutti_import_assume (TuttiImport *import, const char *path, const char *value, const char *why)
{
  if (tutti_import_knows (import, path))
    return;

  g_autofree char *source = g_strconcat ("assumed: ", why, NULL);
  cJSON *json = tutti_json_parse (value, NULL);
  put_from (import, path, json != NULL ? json : cJSON_CreateString (value), source);
  cJSON_AddStringToObject (import->assumed, path, source);
}

void
tutti_import_assume_rate (TuttiImport *import, const char *path, double rate, const char *why)
{
  g_autofree char *text = tutti_quantity_format_rounded (rate, TUTTI_BYTES_PER_SECOND);

  tutti_import_assume (import, path, text, why);
}

void
tutti_import_remark (TuttiImport *import, const char *format, ...)
{
  va_list arguments;

  va_start (arguments, format);
  g_autofree char *text = g_strdup_vprintf (format, arguments);
  va_end (arguments);
  g_autofree char *valid = g_utf8_make_valid (text, -1);
  g_ptr_array_add (import->remarks, g_strdup_printf ("%s: %s", import->file, valid));
}

gboolean
tutti_import_start_graph (TuttiImport *import, TuttiLinkList *list, double n_devices,
                          double n_switches, double n_links)
{
  if (!import->may_be_graph)
    return FALSE;
  if (n_links <= TUTTI_MAX_GRAPH_LINKS &&
      tutti_link_list_start (list, n_devices, n_switches, NULL)) {
    tutti_import_remark (import, "its links do not fit like nodes, so they are kept as a graph; "
                                 "--nodes gives the nearest cluster of like nodes instead");
    return TRUE;
  }
  tutti_import_remark (import, "its links do not fit like nodes, and are too many for a graph");
  return FALSE;
}

void
tutti_import_put_graph (TuttiImport *import, TuttiLinkList *list, int devices_per_node)
{
  tutti_import_put (import, "graph", tutti_link_list_finish (list, devices_per_node));
}

static void
adopt (TuttiImport *import, const TuttiCluster *cluster)
{
  cJSON_Delete (import->json);
  import->json = cJSON_Duplicate (cluster->json, TRUE);
}

gboolean
tutti_import_resize (TuttiImport *import, int devices, GError **error)
{
  const TuttiClusterOverrides overrides = { .devices_per_node = devices };

  /* A file about one node leaves the smaller nodes of a rank table as they are. */
  if (tutti_import_knows (import, "devices_per_node") &&
      devices != tutti_description_count (import->json, "devices_per_node")) {
    g_autoptr (TuttiCluster) resized = tutti_cluster_from_json (import->json, &overrides, error);
    if (resized == NULL)
      return FALSE;
    adopt (import, resized);
  }
  tutti_import_number (import, "devices_per_node", devices);
  return TRUE;
}

gboolean
tutti_import_node_sizes (TuttiImport *import, const int *sizes, int nodes, GError **error)
{
  int most = 1;

  for (int node = 0; node < nodes; node++)
    most = MAX (most, sizes[node]);
  if (!tutti_import_resize (import, most, error))
    return FALSE;
  tutti_import_number (import, "nodes", nodes);
  tutti_node_ranges_trim (import->json, nodes);
  tutti_node_ranges_resize (import->json, most, most);
  tutti_node_ranges_add_sizes (import->json, sizes, nodes, most);
  return TRUE;
}

static gboolean
read_own (TuttiImport *import, const char *text, GError **error)
{
  if (import->remarks->len > 0)
    return tutti_refuse (error, "a cluster file says everything, so it must come first");

  g_autoptr (TuttiCluster) cluster = tutti_cluster_parse (text, error);
  if (cluster != NULL)
    adopt (import, cluster);
  return cluster != NULL;
}

static void
assume_if_missing (TuttiImport *import, const char *path, const char *value)
{
  if (tutti_json_given (import->json, path) == NULL)
    tutti_import_assume (import, path, value, NOT_GIVEN);
}

/* Makes a whole cluster, which may also be given more nodes. */
static void
complete (TuttiImport *import)
{
  if (tutti_json_given (import->json, "graph") != NULL) {
    for (const char *const *key = tutti_node_form_keys; *key != NULL; key++)
      tutti_import_drop (import, *key);
    return;
  }
  assume_if_missing (import, "nodes", "1");
  assume_if_missing (import, "devices_per_node", "8");
  if (tutti_description_count (import->json, "devices_per_node") > 1) {
    assume_if_missing (import, "intra.kind", "switch");
    assume_if_missing (import, "intra.bandwidth", "300 GB/s");
    assume_if_missing (import, "intra.latency", "0 us");
  }
  if (tutti_description_count (import->json, "nodes") > 1 &&
      tutti_description_count (import->json, "nic.per_node") == 0) {
    tutti_import_drop (import, "nic.per_node");
    assume_if_missing (import, "nic.per_node", "1");
  }
  if (tutti_description_count (import->json, "nic.per_node") > 0) {
    assume_if_missing (import, "nic.bandwidth", "200 Gb/s");
    assume_if_missing (import, "nic.latency", "0 us");
  }
}

TuttiImport *
tutti_import_new (const TuttiCluster *base, gboolean may_be_graph)
{
  TuttiImport *import = g_new (TuttiImport, 1);

  *import = (TuttiImport){
    .json = base != NULL ? cJSON_Duplicate (base->json, TRUE)
                         : cJSON_Parse ("{\"version\": 1, \"name\": null, \"notes\": null}"),
    .remarks = g_ptr_array_new_with_free_func (g_free),
    .assumed = cJSON_CreateObject (),
    .may_be_graph = may_be_graph,
  };
  return import;
}

void
tutti_import_free (TuttiImport *import)
{
  cJSON_Delete (import->assumed);
  g_ptr_array_unref (import->remarks);
  g_free (import->file);
  cJSON_Delete (import->json);
  g_free (import);
}

gboolean
tutti_import_read (TuttiImport *import, const char *path, GError **error)
{
  g_autofree char *text = tutti_file_read_text (path, TUTTI_MAX_IMPORT_BYTES, error);
  if (text == NULL)
    return FALSE;

  const int format = find_format (text);
  if (text[strspn (text, " \t\r\n")] == '\0')
    return tutti_refuse (error, "%s: the file is empty", path);
  if (format < 0)
    return tutti_refuse (
        error,
        "%s: not an ASTRA-sim network file, NCCL topology XML, `nvidia-smi topo "
        "-m` output, Slurm topology.conf, rank table, SimAI topology or SimGrid platform",
        path);
  g_free (import->file);
  import->file = g_filename_display_basename (path);
  if (formats[format].read != read_own && tutti_json_given (import->json, "graph") != NULL) {
    tutti_import_remark (import, "no file can add to a graph, so the earlier one is dropped");
    tutti_import_drop (import, "graph");
  }
  if (!formats[format].read (import, text, error))
    return tutti_fail_at (error, "%s: ", path);
  if (formats[format].read != read_own) {
    tutti_json_put (import->json, "name", cJSON_CreateString (import->file));
    complete (import);
  }
  return TRUE;
}

static void
list_assumptions (TuttiImport *import, const TuttiCluster *cluster)
{
  const cJSON *sources = tutti_json_member (cluster->json, "sources"), *entry;

  cJSON_ArrayForEach (entry, import->assumed) {
    const cJSON *value = tutti_json_given (cluster->json, entry->string);
    if (!cJSON_Compare (entry, tutti_json_member (sources, entry->string), TRUE) ||
        !cJSON_Compare (value, tutti_json_given (import->json, entry->string), TRUE))
      continue;
    char *printed = cJSON_PrintUnformatted (value);
    g_ptr_array_add (import->remarks,
                     g_strdup_printf ("%s = %s is %s", entry->string, printed, entry->valuestring));
    cJSON_free (printed);
  }
  if (tutti_json_given (cluster->json, "device") == NULL)
    g_ptr_array_add (import->remarks,
                     g_strdup ("devices launch, reduce and copy for free: " NOT_GIVEN
                               ". A preset as the base cluster fills the gaps"));
}

TuttiCluster *
tutti_import_finish (TuttiImport *import, const TuttiClusterOverrides *overrides, char ***remarks,
                     GError **error)
{
  const gboolean is_foreign = import->remarks->len > 0;
  cJSON *sources = tutti_json_member (import->json, "sources");

  if (is_foreign) {
    g_ptr_array_add (import->remarks, NULL);
    g_autofree char *notes = g_strjoinv (". ", (char **) import->remarks->pdata);
    g_ptr_array_remove_index (import->remarks, import->remarks->len - 1);
    tutti_json_put (import->json, "notes", cJSON_CreateString (notes));
    cJSON_AddItemToObject (import->json, "sources", /* last */
                           cJSON_DetachItemViaPointer (import->json, sources));
  }

  TuttiCluster *cluster = tutti_cluster_from_json (import->json, overrides, error);
  if (cluster == NULL)
    return NULL;
  if (is_foreign)
    list_assumptions (import, cluster);
  g_ptr_array_add (import->remarks, NULL);
  *remarks = (char **) g_ptr_array_steal (import->remarks, NULL);
  return cluster;
}
