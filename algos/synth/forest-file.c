#include "algos/synth/forest-file.h"

#include "base/core/error.h"
#include "topologies/network/cluster-graph.h"

static void
write_list (cJSON *tree, const char *key, TuttiEdgeList list)
{
  if (list.length > 0)
    cJSON_AddItemToObject (tree, key, cJSON_CreateIntArray (list.items, list.length));
}

static cJSON *
write_edge (const TuttiForestEdge *edge)
{
  cJSON *path = cJSON_CreateArray ();

  cJSON_AddItemToArray (path, cJSON_CreateNumber (edge->from));
  for (int i = 0; i < edge->n_via; i++)
    cJSON_AddItemToArray (path, cJSON_CreateString (edge->via[i]));
  cJSON_AddItemToArray (path, cJSON_CreateNumber (edge->to));
  return path;
}

static void
write_streams (cJSON *json, const TuttiForest *forest)
{
  const int n_edges = tutti_forest_count_unshifted (forest);
  g_autofree int *streams = g_new0 (int, n_edges + 1);
  int most = 1;

  for (int i = 0; i < n_edges; i++) {
    streams[i] = tutti_forest_edge (forest, i)->n_streams;
    most = MAX (most, streams[i]);
  }
  if (most > 1)
    cJSON_AddItemToObject (json, "streams", cJSON_CreateIntArray (streams, n_edges));
}

static void
write_shifts (cJSON *json, const TuttiShiftDigits *digits)
{
  cJSON *list = digits->length > 0 ? cJSON_AddArrayToObject (json, "shifts") : NULL;

  for (int i = 0; i < digits->length; i++) {
    cJSON *object = cJSON_CreateObject ();
    cJSON_AddNumberToObject (object, "stride", digits->items[i].stride);
    cJSON_AddNumberToObject (object, "radix", digits->items[i].radix);
    cJSON_AddItemToArray (list, object);
  }
}

cJSON *
tutti_forest_write (const TuttiForest *forest)
{
  cJSON *json = cJSON_CreateObject ();
  g_autofree char *group = g_strdup_printf ("%d:%d", forest->shape.size, forest->shape.stride);

  cJSON_AddStringToObject (json, "group", group);
  cJSON_AddStringToObject (json, "op", tutti_operator_names[forest->op]);
  write_shifts (json, &forest->digits);

  cJSON *edges = cJSON_AddArrayToObject (json, "edges");
  for (int i = 0; i < tutti_forest_count_unshifted (forest); i++)
    cJSON_AddItemToArray (edges, write_edge (tutti_forest_edge (forest, i)));

  write_streams (json, forest);

  cJSON *trees = cJSON_AddArrayToObject (json, "trees");
  for (guint i = 0; i < forest->trees->len; i++) {
    const TuttiForestTree *tree = tutti_forest_tree (forest, i);
    if (tree->shift > 0)
      continue;

    cJSON *object = cJSON_CreateObject ();
    cJSON_AddNumberToObject (object, "root", tree->root);
    cJSON_AddNumberToObject (object, "weight", tree->weight);
    write_list (object, "in", tree->in);
    write_list (object, "out", tree->out);
    cJSON_AddItemToArray (trees, object);
  }
  return json;
}

static gboolean
read_device (const TuttiForest *forest, const cJSON *json, int *device)
{
  gint64 number;

  if (!tutti_json_integer (json, &number) || number < 0 || number >= forest->n_devices)
    return FALSE;
  *device = (int) number;
  return TRUE;
}

static gboolean
read_edge (TuttiForest *forest, const cJSON *path)
{
  const int length = cJSON_IsArray (path) ? cJSON_GetArraySize (path) : 0;
  TuttiForestEdge edge = { .n_streams = 1, .n_via = length - 2 };

  if (length < 2 || length > TUTTI_MAX_GRAPH_HOPS + 1 ||
      !read_device (forest, path->child, &edge.from) ||
      !read_device (forest, cJSON_GetArrayItem (path, length - 1), &edge.to))
    return FALSE;

  g_autofree const char **via = g_new (const char *, edge.n_via);
  const cJSON *item = path->child->next;
  for (int i = 0; i < edge.n_via; i++, item = item->next) {
    if (!cJSON_IsString (item))
      return FALSE;
    via[i] = g_intern_string (item->valuestring);
  }
  edge.via = g_steal_pointer (&via);
  g_array_append_val (forest->edges, edge);
  return TRUE;
}

static void
read_edges (TuttiReader *reader, TuttiForest *forest)
{
  const cJSON *edges = tutti_field_json (reader, tutti_reader_require (reader, "edges", "[]"));
  const cJSON *path;

  cJSON_ArrayForEach (path, edges) {
    if (!read_edge (forest, path)) {
      tutti_reader_refuse (reader, "edges",
                           "item %u must list a device below %d, any names of vertices on the way, "
                           "and another device, as in [0, \"s1\", 3]",
                           forest->edges->len, forest->n_devices);
      return;
    }
  }
}

static void
read_streams (TuttiReader *reader, TuttiForest *forest)
{
  const int n_edges = (int) forest->edges->len;
  g_autofree int *streams = g_new0 (int, n_edges + 1);
  const int length =
      tutti_field_integers (reader, "streams", 1, TUTTI_MAX_STREAMS, streams, n_edges);

  if (length > 0 && length < n_edges)
    tutti_reader_refuse (reader, "streams", "has %d numbers, for %d edges", length, n_edges);
  for (int i = 0; i < length; i++)
    g_array_index (forest->edges, TuttiForestEdge, i).n_streams = streams[i];
}

static TuttiEdgeList
read_list (TuttiReader *tree, const char *key, const TuttiForest *forest)
{
  int items[TUTTI_MAX_FOREST_DEVICES];
  const int length = tutti_field_integers (
      tree, key, 0, (int) forest->edges->len * forest->n_shifts - 1, items, G_N_ELEMENTS (items));

  return (TuttiEdgeList){ g_memdup2 (items, length * sizeof *items), length };
}

static void
read_tree (TuttiReader *reader, TuttiForest *forest)
{
  TuttiForestTree tree = { 0 };

  tree.root = (int) tutti_field_integer (reader, tutti_reader_require (reader, "root", "0"), 0,
                                         forest->n_devices - 1, 0);
  tree.weight = (int) tutti_field_integer (reader, "weight", 1, TUTTI_MAX_TREE_WEIGHT, 1);
  tree.in = read_list (reader, "in", forest);
  tree.out = read_list (reader, "out", forest);
  g_array_append_val (forest->trees, tree);
}

/* Returns: (transfer full): NULL after a fault, or if there are none. */
static TuttiShifts *
read_shifts (TuttiReader *reader, TuttiForest *forest, const TuttiCluster *cluster)
{
  TuttiShiftDigits *digits = &forest->digits;
  TuttiReader **each = tutti_field_objects (reader, "shifts");

  for (; *each != NULL && digits->length < TUTTI_MAX_SHIFT_DIGITS; each++) {
    TuttiShiftDigit *digit = &digits->items[digits->length++];
    digit->stride = (int) tutti_field_integer (*each, "stride", 1, forest->n_devices, 1);
    digit->radix = (int) tutti_field_integer (*each, tutti_reader_require (*each, "radix", "2"), 2,
                                              forest->n_devices, 2);
  }
  if (digits->length == 0 || tutti_reader_has_fault (reader))
    return NULL;

  TuttiShifts *shifts =
      tutti_operator_is_symmetric (forest->op) && forest->shape.size == forest->n_devices
          ? tutti_shifts_new (tutti_cluster_graph (cluster), digits)
          : NULL;
  if (shifts == NULL)
    tutti_reader_refuse (reader, "shifts",
                         "they are no symmetry of this call on the plan's cluster; tune it again");
  else
    forest->n_shifts = shifts->n_shifts;
  return shifts;
}

static void
check_vertices (TuttiReader *reader, const TuttiForest *forest, const TuttiGraph *graph)
{
  for (guint i = 0; i < forest->edges->len; i++) {
    const TuttiForestEdge *edge = tutti_forest_edge (forest, (int) i);
    for (int j = 0; j < edge->n_via; j++)
      if (tutti_graph_find_vertex (graph, edge->via[j]) < 0)
        tutti_reader_refuse (reader, "edges", "item %u passes '%s', which the cluster lacks", i,
                             edge->via[j]);
  }
}

static void
repeat (TuttiReader *reader, TuttiForest *forest, const TuttiShifts *shifts)
{
  uint64_t size = 0;

  for (guint i = 0; i < forest->edges->len; i++)
    size += 1 + tutti_forest_edge (forest, (int) i)->n_via;
  for (guint i = 0; i < forest->trees->len; i++)
    size +=
        1 + tutti_forest_tree (forest, i)->in.length + tutti_forest_tree (forest, i)->out.length;
  if (size * shifts->n_shifts > TUTTI_MAX_TREE_EDGES)
    tutti_reader_refuse (reader, "shifts", "they make more than %d edges", TUTTI_MAX_TREE_EDGES);
  if (!tutti_reader_has_fault (reader))
    tutti_forest_repeat (forest, shifts);
}

const TuttiForest *
tutti_forest_read (TuttiReader *reader, const TuttiCluster *cluster)
{
  const char *group = tutti_field_text (reader, "group", NULL);
  const TuttiOperator op = tutti_field_choice (
      reader, tutti_reader_require (reader, "op", "\"allreduce\""), tutti_operator_names, 0);
  TuttiShape shape = { 0 };
  g_autoptr (GError) fault = NULL;

  if ((group != NULL && !tutti_shape_parse (group, &shape, &fault)) ||
      !tutti_shape_resolve (&shape, cluster, &fault))
    tutti_reader_refuse (reader, "group", "%s", fault->message);
  if (tutti_cluster_size (cluster) > TUTTI_MAX_FOREST_DEVICES)
    tutti_reader_refuse (reader, NULL, "a cluster with a forest has at most %d devices",
                         TUTTI_MAX_FOREST_DEVICES);

  g_autoptr (TuttiForest) forest = tutti_forest_new (op, shape, tutti_cluster_size (cluster));
  g_autoptr (TuttiShifts) shifts = read_shifts (reader, forest, cluster);
  read_edges (reader, forest);
  if (!tutti_reader_has_fault (reader))
    check_vertices (reader, forest, tutti_cluster_graph (cluster));
  read_streams (reader, forest);
  for (TuttiReader **each = tutti_field_objects (reader, "trees"); *each != NULL; each++)
    read_tree (*each, forest);
  if (shifts != NULL)
    repeat (reader, forest, shifts);
  if (tutti_reader_has_fault (reader))
    return NULL;

  const TuttiForest *finished = tutti_forest_finish (g_steal_pointer (&forest), &fault);
  if (finished == NULL)
    tutti_reader_refuse (reader, NULL, "%s", fault->message);
  return finished;
}
