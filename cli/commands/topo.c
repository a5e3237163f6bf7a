/* tutti topo: lists the presets, or imports, generates, draws or shows one cluster's fields, links
 * and groups of ranks. */
#include "base/core/arith.h"
#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/study.h"
#include "cli/options/values.h"
#include "cli/output/console.h"
#include "cli/output/drawing.h"
#include "cli/output/platform.h"
#include "topologies/description/graph-form.h"
#include "topologies/description/load.h"
#include "topologies/generate/generate.h"
#include "topologies/groups/matcher.h"
#include "topologies/import/import.h"
#include "topologies/network/route.h"
#include "topologies/network/torus.h"
#include "topologies/presets/presets.h"

#include <string.h>

/* What a table shows of a level; CSV and JSON have it all. */
enum { SHOWN_GROUPS = 16, SHOWN_RANKS = 16, SHOWN_LINKS = 8 };

static gboolean
list_presets (TuttiFormat format, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("presets");

  for (const char *const *name = tutti_preset_names; *name != NULL; name++) {
    g_autoptr (TuttiCluster) cluster = tutti_cluster_load (*name, NULL, error);
    if (cluster == NULL)
      return FALSE;
    tutti_table_add_row (table);
    tutti_table_text (table, "name", "preset", *name);
    tutti_table_integer (table, "nodes", "nodes", cluster->nodes);
    tutti_table_integer (table, "devices_per_node", "devices a node", cluster->devices_per_node);
    tutti_table_text (table, "kind", "kind", tutti_intra_kind_names[cluster->intra.kind]);
    tutti_table_text (table, "library", "library", tutti_library_names[cluster->library]);
    tutti_table_text (table, "notes", "what it is",
                      cJSON_GetStringValue (tutti_json_member (cluster->json, "notes")));
  }
  return tutti_table_print (table, format, error);
}

/* A row for each value under @object, whose own path is @prefix. Unless it is to be @whole, it
 * only counts a graph's links. */
static void
add_fields (TuttiTable *table, const cJSON *object, const char *prefix, const cJSON *sources,
            gboolean whole)
{
  const cJSON *field;

  cJSON_ArrayForEach (field, object) {
    g_autofree char *path = g_strconcat (prefix, *prefix != '\0' ? "." : "", field->string, NULL);
    if (cJSON_IsObject (field) && field != sources) {
      add_fields (table, field, path, sources, whole);
    } else if (!cJSON_IsObject (field) && !cJSON_IsNull (field)) {
      char *printed = cJSON_PrintUnformatted (field);
      g_autofree char *count = g_strdup_printf ("a list of %d", cJSON_GetArraySize (field));
      const gboolean is_long =
          !whole && cJSON_IsArray (field) && tutti_names_equal (prefix, "graph");
      /* Long text goes in the last column, where it widens no other row. */
      const gboolean is_prose = field == sources || field == tutti_json_member (object, "notes");
      tutti_table_add_row (table);
      tutti_table_text (table, "field", "field", path);
      tutti_table_text (table, "value", "value",
                        is_prose                 ? ""
                        : is_long                ? count
                        : cJSON_IsString (field) ? field->valuestring
                                                 : printed);
      const char *source =
          cJSON_GetStringValue (is_prose ? field : tutti_json_member (sources, path));
      tutti_table_text (table, "source", "source", source != NULL ? source : "");
      cJSON_free (printed);
    }
  }
}

/* @place is the number that the far end would have if all nodes were of the largest size. */
static void
add_route (TuttiTable *table, const TuttiCluster *cluster, const char *between, int place)
{
  const int node = place / cluster->devices_per_node, local = place % cluster->devices_per_node;
  const int to = tutti_first_device (cluster, node) + local;
  g_autoptr (GString) links = g_string_new (NULL);
  double narrowest = G_MAXDOUBLE;
  TuttiRoute route;

  if (local >= tutti_node_spec (cluster, node).devices)
    return;
  tutti_route (cluster, 0, to, TUTTI_LANE_NEAREST, &route);
  for (int i = 0; i < route.n_links; i++) {
    narrowest = MIN (narrowest, route.links[i].has_failed ? 0 : route.links[i].bandwidth);
    if (2 * i < MIN (route.n_links, SHOWN_LINKS)) /* the way down mirrors the way up */
      g_string_append_printf (links, "%s%s %.6g", i > 0 ? ", " : "",
                              tutti_link_class_names[route.links[i].class],
                              route.links[i].bandwidth / 1e9);
  }
  tutti_table_add_row (table);
  tutti_table_text (table, "route", "from rank 0 to", between);
  tutti_table_integer (table, "to", "rank", to);
  tutti_table_number (table, "latency_us", "latency (us)", route.latency * 1e6, 2);
  tutti_table_number (table, "bandwidth_gbs", "alone (GB/s)", narrowest / 1e9, 2);
  tutti_table_text (table, "links", "links on the way up (GB/s)", links->str);
}

/* One route of each length that the cluster has. */
static void
add_routes (TuttiTable *table, const TuttiCluster *cluster)
{
  const int devices = cluster->devices_per_node, rails = tutti_fabric_rails (cluster);
  const int domain = tutti_domain_size (cluster);
  const int per_leaf = tutti_tier_nodes (cluster, TUTTI_TIER_LEAF);
  const int per_pod = tutti_tier_nodes (cluster, TUTTI_TIER_POD),
            farthest = tutti_torus_farthest (cluster);

  if (MIN (cluster->intra.island, devices) > 1)
    add_route (table, cluster, "a neighbour", 1);
  if (cluster->intra.island < devices)
    add_route (table, cluster, "another island", cluster->intra.island);
  if (domain > devices)
    add_route (table, cluster, "another node", devices);
  if (!tutti_has_several_domains (cluster))
    return;
  if (per_leaf * devices > domain)
    add_route (table, cluster, domain > devices ? "another domain" : "another node", domain);
  if (per_leaf * devices > domain && rails > 1)
    add_route (table, cluster, "another rail", domain + (int) tutti_ceil_div (devices, rails));
  if (per_leaf < per_pod)
    add_route (table, cluster, "another leaf", MAX (per_leaf * devices, domain));
  if (per_pod < cluster->nodes)
    add_route (table, cluster, "another pod", MAX (per_pod * devices, domain));
  if (farthest > 1)
    add_route (table, cluster, "the farthest node", farthest * devices);
}

static void
add_graph (TuttiTable *table, const TuttiCluster *cluster)
{
  const TuttiGraph *graph = cluster->graph;
  double least = G_MAXDOUBLE, most = 0;

  for (int device = 0; device < graph->n_devices; device++) {
    double rate = 0;
    for (int i = graph->first_out[device]; i < graph->first_out[device + 1]; i++)
      rate += graph->edges[i].link.bandwidth;
    least = MIN (least, rate);
    most = MAX (most, rate);
  }
  tutti_table_add_row (table);
  tutti_table_integer (table, "ranks", "ranks", graph->n_devices);
  tutti_table_integer (table, "edges", "one-way links", graph->n_edges);
  tutti_table_integer (table, "diameter", "diameter (hops)",
                       tutti_graph_diameter (graph, G_MAXINT));
  tutti_table_number (table, "least_gbs", "least out of a device (GB/s)", least / 1e9, 2);
  tutti_table_number (table, "most_gbs", "most (GB/s)", most / 1e9, 2);
}

static void
add_range (TuttiTable *table, const char *key, int first, int last)
{
  g_autofree char *text = g_strdup_printf (last > first ? "%d..%d" : "%d", first, last);

  tutti_table_text (table, key, key, text);
}

/* A row for each run of nodes that are alike. */
static gboolean
print_nodes (const TuttiCluster *cluster, GError **error)
{
  g_autoptr (TuttiTable) table = tutti_table_new ("nodes");

  for (int first = 0, last = 0; first < cluster->nodes; first = ++last) {
    const TuttiNodeSpec *specs = cluster->unlike->specs, *spec = &specs[first];
    while (last + 1 < cluster->nodes && tutti_node_specs_equal (spec, &specs[last + 1]))
      last++;
    tutti_table_add_row (table);
    add_range (table, "nodes", first, last);
    add_range (table, "ranks", tutti_first_device (cluster, first),
               tutti_first_device (cluster, last + 1) - 1);
    tutti_table_integer (table, "devices", "devices", spec->devices);
    tutti_table_number (table, "intra_gbs", "intra (GB/s)", spec->intra_bandwidth / 1e9, 2);
    tutti_table_integer (table, "nics", "NICs", spec->nics);
    tutti_table_number (table, "nic_gbs", "each (GB/s)", spec->nic_bandwidth / 1e9, 2);
    tutti_table_number (table, "compute", "compute (x)", spec->speeds.compute, 2);
    tutti_table_number (table, "reduce", "reduce (x)", spec->speeds.reduce, 2);
    tutti_table_number (table, "copy", "copy (x)", spec->speeds.copy, 2);
  }
  return tutti_table_print_below (table, error);
}

/* The group on @level whose first member is at @place. */
static void
add_group (TuttiTable *table, const TuttiLayout *layout, int level, TuttiPlace place,
           gboolean whole)
{
  const TuttiSlot slot = { { place.coordinate[0], place.coordinate[1], place.coordinate[2] } };
  const int size = place.size[level];
  g_autoptr (GString) text = g_string_new (NULL);
  cJSON *ranks = cJSON_CreateArray ();

  for (int member = 0; member < size; member++) {
    if (!whole && member == SHOWN_RANKS - 1 && size > SHOWN_RANKS) {
      g_string_append (text, " ...");
      member = size - 1;
    }
    const int rank = tutti_layout_member (layout, level, place.group[level], member, slot);
    g_string_append_printf (text, "%s%d", member > 0 ? " " : "", rank);
    cJSON_AddItemToArray (ranks, cJSON_CreateNumber (rank));
  }
  tutti_table_add_row (table);
  tutti_table_integer (table, "level", "level", level);
  tutti_table_integer (table, "size", "size", size);
  tutti_table_json (table, "ranks", "ranks", ranks, text->str);
}

static void
add_level (TuttiTable *table, const TuttiLayout *layout, int level, gboolean whole)
{
  int groups = 0;

  for (int rank = 0; rank < layout->n_ranks; rank++) {
    const TuttiPlace place = tutti_layout_place (layout, rank);
    if (place.coordinate[level] == 0 && (++groups <= SHOWN_GROUPS || whole))
      add_group (table, layout, level, place, whole);
  }
  if (groups > SHOWN_GROUPS && !whole) {
    g_autofree char *rest = g_strdup_printf ("and %d more groups", groups - SHOWN_GROUPS);
    tutti_table_add_row (table);
    tutti_table_integer (table, "level", "level", level);
    tutti_table_json (table, "ranks", "ranks", cJSON_CreateArray (), rest);
  }
}

static TuttiTable *
list_groups (const TuttiCluster *cluster, const TuttiOptions *options, GError **error)
{
  int matcher = TUTTI_MATCHER_DEFAULT, levels = 2;
  if (!tutti_option_name ("--matcher", tutti_option_text (options, "matcher"), tutti_matcher_names,
                          &matcher, error) ||
      !tutti_own_int (options, "levels", 2, TUTTI_MAX_LEVELS, &levels, error))
    return NULL;

  g_autoptr (TuttiTeam) team =
      tutti_team_of_shape (cluster, (TuttiShape){ tutti_cluster_size (cluster), 1 }, 0);
  g_autoptr (TuttiLayout) layout = tutti_match (team, matcher, levels, TRUE, error);
  if (layout == NULL)
    return NULL;

  TuttiTable *table = tutti_table_new ("groups");
  for (int level = 0; level < levels; level++)
    add_level (table, layout, level, options->format != TUTTI_FORMAT_TABLE);
  return table;
}

/* CSV and JSON hold one thing: the @groups if they were asked for, else the fields. */
static gboolean
show (const TuttiCluster *cluster, const TuttiTable *groups, TuttiFormat format, GError **error)
{
  g_autoptr (TuttiTable) fields = tutti_table_new ("fields");
  g_autoptr (TuttiTable) routes = tutti_table_new ("routes");

  if (format != TUTTI_FORMAT_TABLE && groups != NULL)
    return tutti_table_print (groups, format, error);
  if (format == TUTTI_FORMAT_JSON) {
    g_autofree char *text = tutti_json_print (cluster->json);
    return tutti_console_print (text, error);
  }
  add_fields (fields, cluster->json, "", tutti_json_member (cluster->json, "sources"),
              format == TUTTI_FORMAT_CSV);
  if (!tutti_table_print (fields, format, error))
    return FALSE;
  if (format == TUTTI_FORMAT_CSV)
    return TRUE;
  (cluster->graph != NULL ? add_graph : add_routes) (routes, cluster);
  return (cluster->unlike == NULL || print_nodes (cluster, error)) &&
         (tutti_cluster_size (cluster) == 1 || tutti_table_print_below (routes, error)) &&
         (groups == NULL || tutti_table_print_below (groups, error));
}

static gboolean
save (const TuttiCluster *cluster, const char *path, GError **error)
{
  const gboolean is_picture = tutti_has_extension (path, ".svg");

  if (!is_picture && !tutti_has_extension (path, ".xml"))
    return tutti_json_save (cluster->json, path, error);

  g_autofree char *text =
      is_picture ? tutti_cluster_draw (cluster) : tutti_cluster_platform (cluster, error);
  return text != NULL && tutti_file_replace (path, text, strlen (text), error);
}

/* Whether the arguments are other tools' files, or "import" and those. */
static gboolean
is_import (const TuttiOptions *options)
{
  const char *last = NULL;

  if (g_strcmp0 (options->arguments[0], "import") == 0)
    return TRUE;
  for (char **word = options->arguments; *word != NULL; word++)
    last = *word;
  if (last == NULL || tutti_names_find (tutti_preset_names, last, "preset", NULL) >= 0)
    return FALSE;
  /* A pipe can be read only once, and the importer takes a cluster file too. */
  if (!g_file_test (last, G_FILE_TEST_IS_REGULAR))
    return g_file_test (last, G_FILE_TEST_EXISTS);

  g_autofree char *text = tutti_file_read_text (last, TUTTI_MAX_IMPORT_BYTES, NULL);
  return text != NULL && tutti_import_recognises (text);
}

static gboolean
changes_nodes (const TuttiClusterOverrides *overrides)
{
  for (char **setting = overrides->settings; setting != NULL && *setting != NULL; setting++) {
    g_autofree char *key = g_strndup (*setting, strcspn (*setting, ".="));
    if (tutti_names_find (tutti_node_form_keys, g_strstrip (key), "key", NULL) >= 0)
      return TRUE;
  }
  return overrides->nodes != 0 || overrides->devices_per_node != 0;
}

/* Reads them over any --cluster, and says what was found, left out and assumed. */
static TuttiCluster *
import_cluster (const TuttiOptions *options, GError **error)
{
  char **paths = options->arguments + (g_strcmp0 (options->arguments[0], "import") == 0);
  TuttiClusterOverrides overrides = { .settings = options->settings };
  g_autoptr (TuttiCluster) base = NULL;
  g_auto (GStrv) remarks = NULL;

  if (*paths == NULL)
    return tutti_refuse_null (error, "name the files to import");
  if (!tutti_options_size (options, &overrides, error) ||
      (options->cluster != NULL &&
       (base = tutti_cluster_load (options->cluster, NULL, error)) == NULL))
    return NULL;

  g_autoptr (TuttiImport) import =
      tutti_import_new (base, paths[1] == NULL && !changes_nodes (&overrides));
  for (; *paths != NULL; paths++)
    if (!tutti_import_read (import, *paths, error))
      return NULL;

  TuttiCluster *cluster = tutti_import_finish (import, &overrides, &remarks, error);
  for (char **remark = remarks; cluster != NULL && *remark != NULL; remark++)
    tutti_note ("%s", *remark);
  return cluster;
}

static TuttiCluster *
generate_cluster (const TuttiOptions *options, GError **error)
{
  char **words = options->arguments;
  TuttiClusterOverrides overrides = { .settings = options->settings };

  if (g_strv_length (words) < 2 || g_strv_length (words) > 3 || options->cluster != NULL)
    return tutti_refuse_null (error,
                              "name a network and its sizes, as in `tutti topo generate torus "
                              "4x4x4`, and no --cluster");

  TuttiGeneratorSpec spec = { words[1], words[2], tutti_option_text (options, "bandwidth"),
                              tutti_option_text (options, "latency"), 0 };
  if (!tutti_own_int (options, "per-switch", 1, TUTTI_MAX_GRAPH_DEVICES, &spec.per_switch, error) ||
      !tutti_options_size (options, &overrides, error))
    return NULL;

  g_autoptr (cJSON) json = tutti_generate (&spec, error);
  return json != NULL ? tutti_cluster_from_json (json, &overrides, error) : NULL;
}

static gboolean
check_generator_options (const TuttiOptions *options, GError **error)
{
  static const char *const names[] = { "bandwidth", "latency", "per-switch" };

  for (size_t i = 0; i < G_N_ELEMENTS (names); i++)
    if (tutti_option_text (options, names[i]) != NULL)
      return tutti_refuse (error, "--%s belongs to `tutti topo generate`; --set changes a field",
                           names[i]);
  return TRUE;
}

static gboolean
run_topo (TuttiOptions *options, GError **error)
{
  const gboolean matches = tutti_option_text (options, "matcher") != NULL ||
                           tutti_option_text (options, "levels") != NULL;
  const gboolean generates = g_strcmp0 (options->arguments[0], "generate") == 0;
  const gboolean makes = generates || is_import (options);

  if (!generates && !check_generator_options (options, error))
    return FALSE;
  if (!makes && g_strv_length (options->arguments) + (options->cluster != NULL) > 1)
    return tutti_refuse (error, "name one cluster, with --cluster or without");
  if (!makes && options->cluster == NULL)
    options->cluster = g_strdup (options->arguments[0]);
  if (options->cluster == NULL && options->nodes == NULL && options->devices_per_node == NULL &&
      options->settings == NULL && options->output == NULL && !matches && !makes)
    return list_presets (options->format, error);

  g_autoptr (TuttiCluster) cluster = generates ? generate_cluster (options, error)
                                     : makes   ? import_cluster (options, error)
                                               : tutti_options_cluster (options, NULL, error);
  if (cluster == NULL)
    return FALSE;
  g_autoptr (TuttiTable) groups = matches ? list_groups (cluster, options, error) : NULL;
  if (matches && groups == NULL)
    return FALSE;
  if (options->output == NULL)
    return show (cluster, groups, options->format, error);
  return save (cluster, options->output, error) &&
         (groups == NULL || tutti_table_print (groups, options->format, error));
}

const TuttiCommand tutti_topo_command = {
.name = "topo",
.brief = "list the preset clusters, or show one",
.arguments = "[NAME|FILE | import FILE... | generate NETWORK SIZES]",
    .summary =
        "List the presets, or show a cluster. --format json prints its file, and -o writes that;\n"
        "-o FILE.svg draws it, and -o FILE.xml writes a SimGrid platform. It imports those, ASTRA-sim\n"
        "network files, NCCL topology XML, the output of `nvidia-smi topo -m`, Slurm's topology.conf,\n"
        "rank tables and SimAI topologies; --cluster then gives what they leave unsaid. It generates a\n"
        "torus, mesh, hypercube, hyperx, dragonfly, fat-tree or rails: `topo generate torus 4x4x4`.",
    .groups = TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_OUTPUT |
              TUTTI_OPTIONS_ARGUMENTS,
.own = {
    { "matcher", "NAME", "Show the groups of multilevel, ubx, pcie-mix or squeeze-2d", 0 },
    { "levels", "N", "Show them on 2 (default) or 3 levels", 0 },
    { "bandwidth", "RATE,...", "Generate links of these rates, tier by tier", 0 },
    { "latency", "TIME,...", "And of these latencies (default 1us)", 0 },
    { "per-switch", "N", "Generate switches of N devices, not direct links", 0 },
},
.run = run_topo,
};
