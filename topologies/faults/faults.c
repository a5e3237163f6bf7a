#include "topologies/faults/faults.h"

#include "base/core/arith.h"
#include "topologies/faults/draw.h"
#include "topologies/network/torus.h"

/* One entry of the list, while it is read. */
typedef struct {
  TuttiReader *top, *reader;
  TuttiCluster *cluster;
  const char *key;  /* the one that says what kind of part it is */
  GHashTable *seen; /* the parts that entries have named */
  const cJSON *json;
  gboolean is_drawn;
  double factor;
} Entry;

static guint
hash_id (gconstpointer id)
{
  return (guint) tutti_mix (0, *(const uint64_t *) id);
}

static GHashTable *
id_set_new (void)
{
  return g_hash_table_new_full (hash_id, g_int64_equal, g_free, NULL);
}

/* What the list says of a part wins over a draw. Returns: whether the part is this entry's. */
static gboolean
claim (const Entry *entry, uint64_t id)
{
  const gboolean is_new = g_hash_table_add (entry->seen, g_memdup2 (&id, sizeof id));

  if (!is_new && !entry->is_drawn)
    tutti_reader_refuse (entry->reader, entry->key, "an earlier entry names this part too");
  return is_new;
}

/* Slows one of the @width parts of @id. */
static void
slow (const Entry *entry, uint64_t id, int width)
{
  GHashTable **faults = &entry->cluster->faults;

  if (entry->factor == 1)
    return;
  if (*faults == NULL)
    *faults = id_set_new ();

  TuttiFault *fault = g_hash_table_lookup (*faults, &id);
  if (fault == NULL) {
    fault = g_new (TuttiFault, 1);
    *fault = (TuttiFault){ .id = id, .width = width };
    g_hash_table_add (*faults, fault);
  }
  fault->lost += 1 - entry->factor;
}

static gboolean
slow_link (const Entry *entry, TuttiLinkPlace place)
{
  if (!claim (entry, tutti_link_id (place)))
    return FALSE;
  slow (entry, tutti_link_id (place), 1);
  return TRUE;
}

/* Refuses the entry unless the cluster @has such parts. */
static void
expect (const Entry *entry, gboolean has, const char *parts)
{
  if (!has)
    tutti_reader_refuse (entry->reader, entry->key, "this cluster has no %s", parts);
}

static int
read_index (const Entry *entry, const char *key, int count)
{
  return (int) tutti_field_integer (entry->reader, tutti_reader_require (entry->reader, key, "0"),
                                    0, MAX (count - 1, 0), 0);
}

static int
read_node (const Entry *entry)
{
  return read_index (entry, "node", entry->cluster->nodes);
}

static int
count_devices (const Entry *entry, int node)
{
  return tutti_node_spec (entry->cluster, node).devices;
}

static void
read_ends (const Entry *entry, int count, int ends[2])
{
  if (tutti_field_integers (entry->reader, entry->key, 0, count - 1, ends, 2) != 2 ||
      ends[0] == ends[1])
    tutti_reader_refuse (entry->reader, entry->key, "give the link's two ends, as in [0, 1]");
}

static void
read_device (const Entry *entry)
{
  const gboolean names_node = tutti_field_json (entry->reader, "node") != NULL;
  const int node = names_node ? read_node (entry) : 0;
  const int device =
      tutti_first_device (entry->cluster, node) +
      read_index (entry, entry->key,
                  names_node ? count_devices (entry, node) : tutti_cluster_size (entry->cluster));

  if (claim (entry, device))
    slow (entry, device, 1);
}

static void
read_mesh (const Entry *entry)
{
  const TuttiCluster *cluster = entry->cluster;
  const int node = read_node (entry);
  int ends[2] = { 0 };

  expect (entry, tutti_cluster_has_mesh (cluster), "mesh links");
  read_ends (entry, count_devices (entry, node), ends);
  expect (entry, ends[0] / cluster->intra.island == ends[1] / cluster->intra.island,
          "mesh links between islands");
  for (int i = 0; i < 2; i++)
    slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_MESH, node, ends[i], .peer = ends[1 - i] });
}

static void
read_port (const Entry *entry)
{
  expect (entry, entry->cluster->intra.kind != TUTTI_INTRA_MESH, "ports; name a \"mesh\" link");
  const int node = read_node (entry),
            port = read_index (entry, entry->key, count_devices (entry, node));
  slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_PORT, node, .part = port });
}

static void
read_pcie_uplink (const Entry *entry)
{
  const TuttiCluster *cluster = entry->cluster;
  const int node = read_node (entry);
  const int switches = (int) tutti_ceil_div (count_devices (entry, node), cluster->intra.island);

  expect (entry, cluster->intra.uplink > 0, "PCIe uplinks");
  const int which = read_index (entry, entry->key, switches);
  slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_PCIE_UPLINK, node, .part = which });
}

static void
read_nic (const Entry *entry)
{
  const TuttiCluster *cluster = entry->cluster;

  expect (entry, cluster->nic.per_node > 0, "NICs");
  TuttiLinkPlace place = { TUTTI_LINK_NIC, .unit = read_node (entry) };
  const TuttiNodeSpec node = tutti_node_spec (cluster, place.unit);
  place.part = read_index (entry, entry->key, node.nics);
  if (!claim (entry, tutti_link_id (place)))
    return;
  /* The inverse of tutti_first_nic(). */
  place.part =
      (int) (((place.part + 1LL) * MAX (tutti_node_nic_links (node), 1) - 1) / MAX (node.nics, 1));
  slow (entry, tutti_link_id (place), tutti_nics_in_link (node, place.part));
}

static int
read_run (const Entry *entry, int span)
{
  return read_index (entry, entry->key,
                     span > 0 ? (int) tutti_ceil_div (entry->cluster->nodes, span) : 1);
}

static void
read_leaf (const Entry *entry)
{
  const TuttiCluster *cluster = entry->cluster;
  const int uplinks = cluster->fabric.ecmp_uplinks;

  expect (entry, cluster->fabric.nodes_per_leaf > 0 || cluster->fabric.rail_optimized,
          "uplinks: it has one leaf at most");
  TuttiLinkPlace place = { TUTTI_LINK_LEAF_UPLINK,
                           .unit = read_run (entry, cluster->fabric.nodes_per_leaf) };
  if (cluster->fabric.rail_optimized)
    place.part = read_index (entry, "rail", tutti_most_nic_links (cluster));

  const uint64_t whole = tutti_link_id (place);
  if (uplinks > 0) {
    place.peer = 1 + read_index (entry, "uplink", uplinks);
  } else if (tutti_field_json (entry->reader, "uplink") != NULL) {
    tutti_reader_refuse (entry->reader, "uplink",
                         "without fabric.ecmp a leaf's uplinks are one link; drop this key, and "
                         "give the share that is left as the factor");
  }
  if (slow_link (entry, place) && uplinks > 0)
    slow (entry, whole, uplinks);
}

static void
read_pod (const Entry *entry)
{
  const int span = entry->cluster->fabric.nodes_per_pod;

  expect (entry, span > 0, "pod uplinks: it has one pod at most");
  slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_POD_UPLINK, .unit = read_run (entry, span) });
}

static void
read_torus (const Entry *entry)
{
  int ends[2] = { 0 }, neighbours[2 * TUTTI_MAX_DIMS];
  gboolean joined = FALSE;

  expect (entry, entry->cluster->fabric.n_dims > 0, "torus");
  read_ends (entry, entry->cluster->nodes, ends);
  for (int i = tutti_torus_neighbours (entry->cluster, ends[0], neighbours); i-- > 0;)
    joined |= neighbours[i] == ends[1];
  expect (entry, joined, "link between those nodes");
  for (int i = 0; i < 2; i++)
    slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_TORUS, ends[i], .part = ends[1 - i] });
}

static void
read_link (const Entry *entry)
{
  const TuttiGraph *graph = entry->cluster->graph;
  const cJSON *names = tutti_field_json (entry->reader, entry->key);
  int ends[2] = { -1, -1 };

  for (int i = 0; i < 2 && cJSON_IsArray (names) && cJSON_GetArraySize (names) == 2; i++) {
    const char *name = cJSON_GetStringValue (cJSON_GetArrayItem (names, i));
    ends[i] = name != NULL ? tutti_graph_find_vertex (graph, name) : -1;
  }
  if (ends[0] < 0 || ends[1] < 0) {
    tutti_reader_refuse (entry->reader, entry->key,
                         "name two of the graph's devices or switches, as in [\"d0\", \"s1\"]");
    return;
  }
  expect (entry,
          tutti_graph_find_edge (graph, ends[0], ends[1]) >= 0 ||
              tutti_graph_find_edge (graph, ends[1], ends[0]) >= 0,
          "link between those two");
  for (int i = 0; i < 2; i++)
    slow_link (entry, (TuttiLinkPlace){ TUTTI_LINK_GRAPH, ends[i], .part = ends[1 - i] });
}

static void
read_switch (const Entry *entry)
{
  const TuttiGraph *graph = entry->cluster->graph;
  const int first = tutti_graph_find_vertex (graph, "s0");

  expect (entry, first >= 0, "switches");
  if (first >= 0)
    slow_link (entry, tutti_switch_place (
                          first + read_index (entry, entry->key, graph->n_vertices - first)));
}

static double
read_factor (TuttiReader *reader)
{
  const gboolean failed = tutti_field_flag (reader, "failed", FALSE);
  const gboolean has_factor = tutti_field_json (reader, "factor") != NULL;

  if (failed && has_factor)
    tutti_reader_refuse (reader, "factor", "a failed part has none; keep one of the two");
  if (!failed)
    tutti_reader_require (reader, "factor", "0.5");
  return failed ? 0 : tutti_field_number (reader, "factor", TUTTI_MIN_FACTOR, 1, 1);
}

static void
append_word (GString *name, const cJSON *value, char before)
{
  if (cJSON_IsString (value))
    g_string_append_printf (name, "%c%s", before, value->valuestring);
  else
    g_string_append_printf (name, "%c%d", before, value->valueint);
}

/* Returns: (transfer full): such as "node 1 nic 3" or "link d0-s1". */
static char *
name_part (const cJSON *entry)
{
  const cJSON *factor = tutti_json_member (entry, "factor");
  const cJSON *failed = tutti_json_member (entry, "failed"), *member, *end;
  GString *name = g_string_new (NULL);

  cJSON_ArrayForEach (member, entry) {
    if (member == factor || member == failed || member->string == NULL || cJSON_IsNull (member))
      continue;
    g_string_append_printf (name, " %s", member->string);
    if (member->child == NULL)
      append_word (name, member, ' ');
    cJSON_ArrayForEach (end, member)
      append_word (name, end, end == member->child ? ' ' : '-');
  }
  return g_strchug (g_string_free (name, FALSE));
}

static void
read_entry (Entry entry)
{
  enum { NODES = 1, GRAPH = 2 };
  static const struct {
    const char *key;
    void (*read) (const Entry *entry);
    unsigned forms;
  } kinds[] = {
    { "device", read_device, NODES | GRAPH },
    { "mesh", read_mesh, NODES },
    { "port", read_port, NODES },
    { "nic", read_nic, NODES },
    { "leaf", read_leaf, NODES },
    { "pcie_uplink", read_pcie_uplink, NODES },
    { "pod", read_pod, NODES },
    { "torus", read_torus, NODES },
    { "link", read_link, GRAPH },
    { "switch", read_switch, GRAPH },
  };
  const unsigned form = entry.cluster->graph != NULL ? GRAPH : NODES;
  const char *advice =
      form == GRAPH
          ? "name a device, link or switch, as in {\"link\": [\"d0\", \"s1\"], \"factor\": 0.5}"
          : "name a device, mesh, port, pcie_uplink, nic, leaf, pod or torus, as in "
            "{\"node\": 1, \"nic\": 3, \"factor\": 0.5}";

  g_autofree char *name = name_part (entry.json);
  const guint n_seen = g_hash_table_size (entry.seen);

  entry.factor = read_factor (entry.reader);
  if (tutti_imperfection_is_mended (entry.top, entry.cluster, name))
    entry.factor = 1;
  for (size_t i = 0; i < G_N_ELEMENTS (kinds); i++) {
    if (tutti_field_json (entry.reader, kinds[i].key) == NULL)
      continue;
    if (entry.key != NULL)
      tutti_reader_refuse (entry.reader, kinds[i].key, "an entry names one part, and this has a %s",
                           entry.key);
    entry.key = kinds[i].key;
    if (kinds[i].forms & form)
      kinds[i].read (&entry);
    else
      tutti_reader_refuse (entry.reader, entry.key, "this cluster is %s graph; %s",
                           form == GRAPH ? "a" : "no", advice);
  }
  if (entry.key == NULL)
    tutti_reader_refuse (entry.reader, NULL, "%s", advice);
  if (g_hash_table_size (entry.seen) == n_seen)
    g_ptr_array_remove_index (entry.cluster->imperfections, entry.cluster->imperfections->len - 1);
}

/* @owner has the list. */
static void
read_list (TuttiReader *owner, Entry entry)
{
  const cJSON *list = tutti_field_json (owner, "faults");

  entry.json = list != NULL ? list->child : NULL;
  for (TuttiReader **reader = tutti_field_objects (owner, "faults");
       *reader != NULL && entry.json != NULL && !tutti_reader_has_fault (owner); reader++) {
    entry.reader = *reader;
    read_entry (entry);
    entry.json = entry.json->next;
  }
}

/* The faults of single uplinks have already been summed into their leaves'. */
static void
read_hashing (TuttiReader *top, TuttiCluster *cluster)
{
  const gboolean hashes = cluster->graph != NULL
                              ? !cluster->fabric.spreads
                              : tutti_json_given (cluster->json, "fabric.ecmp") != NULL;

  cluster->fabric.ecmp_seed = (uint32_t) tutti_draw_seed (top, cluster->fabric.ecmp_seed);
  if (hashes && tutti_imperfection_is_mended (top, cluster, "hashing")) {
    cluster->fabric.ecmp_uplinks = 0;
    cluster->fabric.spreads = cluster->graph != NULL;
  }
}

void
tutti_faults_read (TuttiReader *top, TuttiCluster *cluster)
{
  g_autoptr (GHashTable) seen = id_set_new ();
  g_autoptr (cJSON) drawn = cJSON_CreateObject ();
  Entry entry = { top, .cluster = cluster, .seen = seen };

  read_list (top, entry);
  cJSON_AddItemToObject (drawn, "faults", tutti_draw_faults (top, cluster));

  g_autoptr (TuttiReader) of_draw = tutti_reader_new (drawn);
  entry.is_drawn = TRUE;
  read_list (of_draw, entry);
  read_hashing (top, cluster);
  tutti_mended_check (top, cluster);
}

void
tutti_faults_copy_inside (const TuttiCluster *cluster, const int *nodes, TuttiCluster *subset)
{
  g_autofree int *own_nodes = g_new0 (int, cluster->nodes); /* counted from 1 */
  const TuttiFault *fault;
  GHashTableIter faults;

  if (cluster->faults == NULL)
    return;
  for (int i = 0; i < subset->nodes; i++)
    own_nodes[nodes[i]] = i + 1;
  g_hash_table_iter_init (&faults, cluster->faults);
  while (g_hash_table_iter_next (&faults, (gpointer *) &fault, NULL)) {
    const gboolean is_device = fault->id < TUTTI_MAX_DEVICES;
    TuttiLinkPlace place =
        is_device ? (TuttiLinkPlace){ .unit = tutti_node_of (cluster, (int) fault->id) }
                  : tutti_link_place (fault->id);

    if (place.class >= TUTTI_LINK_NIC || (place.unit = own_nodes[place.unit] - 1) < 0)
      continue;
    slow (&(Entry){ .cluster = subset, .factor = 1 - fault->lost },
          is_device ? (uint64_t) tutti_first_device (subset, place.unit) +
                          tutti_local_device (cluster, (int) fault->id)
                    : tutti_link_id (place),
          fault->width);
  }
}
