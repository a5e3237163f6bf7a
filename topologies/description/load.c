#include "topologies/description/load.h"

#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/names.h"
#include "base/text/reader.h"
#include "topologies/description/description.h"
#include "topologies/description/node-ranges.h"
#include "topologies/network/torus.h"
#include "topologies/presets/presets.h"

#include <string.h>

#define MAX_FILE_BYTES (16 << 20)
#define OVERRIDDEN "set on the command line"

/* A preset's source no longer vouches for a field that was changed. */
static void
disown (cJSON *json, const char *path)
{
  cJSON *sources = tutti_json_member (json, "sources");
  const cJSON *source = cJSON_IsObject (sources) ? sources->child : NULL;

  while (source != NULL) {
    const cJSON *next = source->next;
    g_autofree char *key = g_strdup (source->string);
    if (tutti_names_equal (key, path))
      tutti_json_put (sources, key, cJSON_CreateString (OVERRIDDEN));
    else if (g_str_has_prefix (key, path) && key[strlen (path)] == '.')
      cJSON_DeleteItemFromObjectCaseSensitive (sources, key);
    source = next;
  }
}

static void
put_count (cJSON *json, const char *path, double count)
{
  tutti_json_set (json, path, cJSON_CreateNumber (count), NULL);
}

static void
change_count (cJSON *json, const char *path, double count)
{
  if (count != tutti_description_count (json, path))
    disown (json, path);
  put_count (json, path, count);
}

static gboolean
is_graph (const cJSON *json)
{
  return tutti_json_given (json, "graph") != NULL;
}

void
tutti_description_set_nodes (cJSON *json, int nodes)
{
  put_count (json, is_graph (json) ? "graph.nodes" : "nodes", nodes);
}

static void
resize_nodes (cJSON *json, int devices)
{
  static const char *const island_paths[] = { "intra.island", "intra.devices_per_switch" };
  const cJSON *nic = tutti_json_member (json, "nic");
  const int before = tutti_description_count (json, "devices_per_node");
  const gboolean implied =
      before == 1 && cJSON_IsObject (nic) && !tutti_json_member (nic, "per_node");
  const uint64_t nics = implied ? 1 : tutti_description_count (json, "nic.per_node");

  put_count (json, is_graph (json) ? "graph.devices_per_node" : "devices_per_node", devices);
  if (before == 0 || devices < 1)
    return;
  tutti_node_ranges_resize (json, before, devices);
  if (nics > 0)
    change_count (json, "nic.per_node", (double) tutti_ceil_div (nics * devices, before));
  for (size_t i = 0; i < G_N_ELEMENTS (island_paths); i++)
    if (tutti_description_count (json, island_paths[i]) > devices)
      change_count (json, island_paths[i], devices);
}

/* A value is JSON if it reads as that, and else text, so that the shell needs no inner quotes. */
static cJSON *
parse_value (const char *text, GError **error)
{
  const gboolean must_be_json = strspn (text, "{[\"") > 0 || !g_utf8_validate (text, -1, NULL);
  cJSON *value = tutti_json_parse (text, must_be_json ? error : NULL);

  return value != NULL || must_be_json ? value : cJSON_CreateString (text);
}

static gboolean
apply_setting (cJSON *json, const char *setting, GError **error)
{
  g_auto (GStrv) sides = g_strsplit (setting, "=", 2);
  if (g_strv_length (sides) != 2 || *g_strstrip (sides[0]) == '\0' ||
      *g_strstrip (sides[1]) == '\0' || !g_utf8_validate (sides[0], -1, NULL))
    return tutti_refuse (error, "write KEY=VALUE, as in nic.bandwidth=400Gb/s");

  cJSON *value = parse_value (sides[1], error);
  if (value == NULL || !tutti_json_set (json, sides[0], value, error))
    return FALSE;
  disown (json, sides[0]);
  return TRUE;
}

/* Applies every override but the setting @skipped, which may be NULL. */
static TuttiCluster *
read_changed (const cJSON *description, const char *name, const TuttiClusterOverrides *overrides,
              const char *skipped, GError **error)
{
  g_autoptr (cJSON) json = cJSON_Duplicate (description, TRUE);

  if (overrides != NULL && cJSON_IsObject (json)) {
    if (overrides->nodes != 0) {
      tutti_description_set_nodes (json, overrides->nodes);
      tutti_node_ranges_trim (json, overrides->nodes);
    }
    if (tutti_torus_refit (tutti_json_member (json, "fabric"), overrides->nodes))
      disown (json, "fabric.dims");
    if (overrides->devices_per_node != 0)
      resize_nodes (json, overrides->devices_per_node);
    for (char **setting = overrides->settings; setting != NULL && *setting != NULL; setting++)
      if (*setting != skipped && !apply_setting (json, *setting, error))
        return NULL;
  }
  return tutti_description_read (g_steal_pointer (&json), name, error);
}

/* Returns: the setting without which the @fault would not be, or NULL. */
static const char *
find_culprit (const cJSON *json, const TuttiClusterOverrides *overrides, const char *fault)
{
  char **setting = overrides != NULL ? overrides->settings : NULL;
  const char *culprit = NULL;

  for (; setting != NULL && *setting != NULL; setting++) {
    g_autoptr (GError) other = NULL;
    tutti_cluster_free (read_changed (json, "", overrides, *setting, &other));
    if (other == NULL || strcmp (other->message, fault) != 0)
      culprit = *setting;
  }
  return culprit;
}

static TuttiCluster *
read_named (const cJSON *json, const char *name, const TuttiClusterOverrides *overrides,
            GError **error)
{
  GError *fault = NULL;
  TuttiCluster *cluster = read_changed (json, name, overrides, NULL, &fault);
  if (fault == NULL)
    return cluster;

  const char *culprit = find_culprit (json, overrides, fault->message);
  if (culprit != NULL)
    g_prefix_error (&fault, "with the setting %.128s: ", culprit);
  g_propagate_error (error, fault);
  return NULL;
}

TuttiCluster *
tutti_cluster_from_json (const cJSON *json, const TuttiClusterOverrides *overrides, GError **error)
{
  return read_named (json, "cluster", overrides, error);
}

TuttiCluster *
tutti_cluster_with_sizes (const cJSON *json, const int *sizes, int nodes, GError **error)
{
  g_autoptr (cJSON) sized = cJSON_Duplicate (json, TRUE);
  int most = 1, n_ranks = 0;

  for (int node = 0; node < nodes; n_ranks += sizes[node++])
    most = MAX (most, sizes[node]);
  /* A graph's nodes are of one size. */
  if (is_graph (json) && n_ranks < nodes * most)
    return tutti_cluster_from_json (json, &(TuttiClusterOverrides){ n_ranks, 1, NULL }, error);
  resize_nodes (sized, most);
  tutti_node_ranges_add_sizes (sized, sizes, nodes, most);
  return tutti_cluster_from_json (sized, &(TuttiClusterOverrides){ .nodes = nodes }, error);
}

TuttiCluster *
tutti_cluster_parse (const char *text, GError **error)
{
  g_autoptr (cJSON) json = tutti_json_parse_bounded (text, TUTTI_MAX_JSON_VALUES, error);

  return json != NULL ? tutti_cluster_from_json (json, NULL, error) : NULL;
}

/* A preset's name means the preset in any folder; "./NAME" is the file. */
static cJSON *
find_description (const char *source, GError **error)
{
  g_autoptr (GError) unknown = NULL;
  const int preset = tutti_names_find (tutti_preset_names, source, "preset", &unknown);

  if (preset >= 0)
    return tutti_json_parse (tutti_preset_texts[preset], error);
  if (strpbrk (source, "./") != NULL || g_file_test (source, G_FILE_TEST_EXISTS))
    return tutti_json_load (source, MAX_FILE_BYTES, error);
  g_propagate_prefixed_error (error, g_steal_pointer (&unknown), "no such file, and ");
  return NULL;
}

static gboolean
is_rank_table (const cJSON *json)
{
  for (const cJSON *member = cJSON_IsObject (json) ? json->child : NULL; member != NULL;
       member = member->next)
    if (g_regex_match_simple ("(server|group|rank|device)_?list$", member->string, G_REGEX_CASELESS,
                              0))
      return TRUE;
  return FALSE;
}

TuttiCluster *
tutti_cluster_load (const char *source, const TuttiClusterOverrides *overrides, GError **error)
{
  g_autoptr (cJSON) json = find_description (source, error);
  if (json == NULL)
    return NULL;

  g_autofree char *name = g_filename_display_basename (source);
  TuttiCluster *cluster = read_named (json, name, overrides, error);
  if (cluster == NULL && is_rank_table (json)) {
    g_clear_error (error);
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT,
                 "this is a rank table, not a cluster; `tutti topo import` makes one of it");
  }
  if (cluster == NULL)
    g_prefix_error (error, "%s: ", source);
  return cluster;
}

/* Reducing is free, since a host adds a message in the pass that would otherwise copy it. */
TuttiCluster *
tutti_cluster_of_hosts (int hosts, int ranks_per_host, GError **error)
{
  g_autofree char *text = g_strdup_printf (
      "{\"version\": 1, \"name\": \"hosts\", \"nodes\": %d, \"devices_per_node\": %d,"
      " \"intra\": {\"kind\": \"switch\", \"bandwidth\": \"30 GB/s\", \"latency\": \"1 us\"},"
      " \"nic\": {\"per_node\": 1, \"bandwidth\": \"10 Gb/s\", \"latency\": \"25 us\"},"
      " \"device\": {\"operation\": \"0.03 us\", \"copy\": \"50 GB/s\", \"reduce\": \"50 GB/s\"},"
      " \"host\": {\"intra\": {\"message\": \"0.05 us\", \"rate\": \"30 GB/s\"},"
      "  \"nic\": {\"message\": \"3 us\", \"rate\": \"6 GB/s\", \"eager\": \"64 KiB\"},"
      "  \"caches\": [{\"size\": \"8 MiB\", \"refill\": \"30 GB/s\"}]},"
      " \"sources\": \"assumed\"}",
      hosts, ranks_per_host);

  return tutti_cluster_parse (text, error);
}
