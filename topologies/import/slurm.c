/* Slurm's topology.conf: a tree of switches, blocks or rings. It gives the fabric's shape alone. */
#include "base/text/names.h"
#include "topologies/import/hostlist.h"
#include "topologies/import/import-private.h"

enum { MAX_LINKS = 1 << 22 };
enum { SWITCH_NAME, BLOCK_NAME, RING_NAME, NODES, SWITCHES, LINK_SPEED, BLOCK_SIZES };

static const char *const key_names[] = { "SwitchName", "BlockName", "RingName",   "Nodes",
                                         "Switches",   "LinkSpeed", "BlockSizes", NULL };

/* A switch, a block or a ring. */
typedef struct Record Record;
struct Record {
  char *name;
  int line;
  GPtrArray *nodes, *switches; /* names */
  Record *parent;              /* the first that lists it */
  int n_nodes, n_leaves;       /* that have no earlier parent */
};

typedef struct {
  int kind; /* the key that names the records */
  GPtrArray *records;
  GHashTable *by_name;
  guint n_links;
} Tree;

static void
free_record (void *data)
{
  Record *record = data;

  g_ptr_array_unref (record->switches);
  g_ptr_array_unref (record->nodes);
  g_free (record->name);
  g_free (record);
}

static Record *
add_record (Tree *tree, int kind, const char *name, int line, GError **error)
{
  if (g_hash_table_contains (tree->by_name, name) || (tree->records->len > 0 && kind != tree->kind))
    return tutti_refuse_null (error, "%s=%.64s %s", key_names[kind], name,
                              kind != tree->kind ? "is of another plugin than the lines before"
                                                 : "is given twice");

  Record *record = g_new (Record, 1);
  *record = (Record){ .name = g_strdup (name),
                      .line = line,
                      .nodes = g_ptr_array_new_with_free_func (g_free),
                      .switches = g_ptr_array_new_with_free_func (g_free) };
  tree->kind = kind;
  g_ptr_array_add (tree->records, record);
  g_hash_table_insert (tree->by_name, record->name, record);
  return record;
}

static gboolean
add_children (Tree *tree, GPtrArray *names, const char *list, GError **error)
{
  const guint before = names->len;

  if (!tutti_hostlist_expand (list, names, before + MAX_LINKS - tree->n_links, error))
    return FALSE;
  tree->n_links += names->len - before;
  return TRUE;
}

static gboolean
read_line (Tree *tree, const char *text, int line, GError **error)
{
  g_auto (GStrv) words = tutti_text_words (text, " \t=\"");
  Record *record = NULL;

  for (char **word = words; *word != NULL; word += 2) {
    const int key = tutti_names_find (key_names, *word, "key", error);
    if (key < 0)
      return FALSE;
    if (word[1] == NULL)
      return tutti_refuse (error, "%s has no value", key_names[key]);
    if (key <= RING_NAME && (record = add_record (tree, key, word[1], line, error)) == NULL)
      return FALSE;
    if (key != NODES && key != SWITCHES)
      continue;
    if (record == NULL)
      return tutti_refuse (error, "%s must follow a SwitchName on its line", key_names[key]);
    if (!add_children (tree, key == NODES ? record->nodes : record->switches, word[1], error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
read_tree (Tree *tree, const char *text, GError **error)
{
  g_auto (GStrv) lines = tutti_import_lines (text, "#");
  g_autoptr (GString) joined = g_string_new (NULL);

  for (int i = 0; lines[i] != NULL; i++) {
    g_string_append (joined, lines[i]);
    if (g_str_has_suffix (lines[i], "\\") && lines[i + 1] != NULL) {
      g_string_truncate (joined, joined->len - 1);
      continue;
    }
    if (!read_line (tree, joined->str, i + 1, error))
      return tutti_fail_at (error, "line %d: ", i + 1);
    g_string_truncate (joined, 0);
  }
  return TRUE;
}

static gboolean
join_switches (Tree *tree, GError **error)
{
  for (guint i = 0; i < tree->records->len; i++) {
    Record *parent = tree->records->pdata[i];
    for (guint k = 0; k < parent->switches->len; k++) {
      Record *child = g_hash_table_lookup (tree->by_name, parent->switches->pdata[k]);
      if (child == NULL || child == parent)
        return tutti_refuse (error, "line %d: there is no other switch called %.64s", parent->line,
                             (char *) parent->switches->pdata[k]);
      child->parent = child->parent != NULL ? child->parent : parent;
    }
  }
  return TRUE;
}

typedef struct {
  int n_nodes, n_listed, n_roots;
  int least_per_leaf, most_per_leaf, least_leaves, most_leaves; /* the latter two of a pod */
  int n_leaves, n_pods;
  gboolean is_deeper;
} Shape;

static void
count_leaves (Tree *tree, Shape *shape)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);

  for (guint i = 0; i < tree->records->len; i++) {
    Record *leaf = tree->records->pdata[i];
    for (guint k = 0; k < leaf->nodes->len; k++)
      leaf->n_nodes += g_hash_table_add (seen, leaf->nodes->pdata[k]);
    shape->n_listed += (int) leaf->nodes->len;
    if (leaf->n_nodes == 0)
      continue;
    shape->n_nodes += leaf->n_nodes;
    shape->n_leaves++;
    shape->least_per_leaf = MIN (shape->least_per_leaf, leaf->n_nodes);
    shape->most_per_leaf = MAX (shape->most_per_leaf, leaf->n_nodes);
    if (leaf->parent != NULL)
      leaf->parent->n_leaves++;
  }
}

static void
count_pods (const Tree *tree, Shape *shape)
{
  g_autoptr (GHashTable) cores = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i < tree->records->len; i++) {
    const Record *pod = tree->records->pdata[i];
    shape->n_roots += pod->parent == NULL && pod->n_nodes + pod->n_leaves > 0;
    if (pod->n_leaves == 0)
      continue;
    shape->n_pods++;
    shape->least_leaves = MIN (shape->least_leaves, pod->n_leaves);
    shape->most_leaves = MAX (shape->most_leaves, pod->n_leaves);
    if (pod->parent != NULL)
      g_hash_table_add (cores, pod->parent);
  }
  shape->is_deeper = g_hash_table_size (cores) > 1;
}

static void
put_clos (TuttiImport *import, const Tree *tree, const Shape *shape)
{
  const char *why = "the file does not count uplinks";

  tutti_import_kind (import, "fabric", "clos");
  tutti_import_number (import, "fabric.nodes_per_leaf", shape->most_per_leaf);
  if (shape->n_leaves > 1)
    tutti_import_assume (import, "fabric.oversubscription", "1", why);
  if (shape->n_pods > 1) {
    tutti_import_number (import, "fabric.nodes_per_pod", shape->most_leaves * shape->most_per_leaf);
    tutti_import_assume (import, "fabric.pod_oversubscription", "1", why);
  }
  if (shape->least_per_leaf < shape->most_per_leaf)
    tutti_import_remark (import, "leaves have %d to %d nodes; each is filled with %d in turn",
                         shape->least_per_leaf, shape->most_per_leaf, shape->most_per_leaf);
  if (shape->least_leaves < shape->most_leaves)
    tutti_import_remark (import, "pods have %d to %d leaves; each is filled with %d in turn",
                         shape->least_leaves, shape->most_leaves, shape->most_leaves);
  if (shape->n_listed > shape->n_nodes)
    tutti_import_remark (import, "a node under several leaves counts under its first; if those are "
                                 "rails, set the cluster's fabric.rail_optimized to true");
  if (tree->kind != SWITCH_NAME)
    tutti_import_remark (import, "each of them becomes a leaf, and one switch joins those");
  else if (shape->n_roots > 1)
    tutti_import_remark (import, "%d parts are not connected; one switch is taken to join them",
                         shape->n_roots);
  if (shape->is_deeper)
    tutti_import_remark (import, "the tiers above the pods become one switch");
}

gboolean
tutti_import_slurm (TuttiImport *import, const char *text, GError **error)
{
  static const char *const plurals[] = { "switches", "blocks", "rings" };
  g_autoptr (GPtrArray) records = g_ptr_array_new_with_free_func (free_record);
  g_autoptr (GHashTable) by_name = g_hash_table_new (g_str_hash, g_str_equal);
  Tree tree = { .records = records, .by_name = by_name };
  Shape shape = { .least_per_leaf = G_MAXINT, .least_leaves = G_MAXINT };

  if (!read_tree (&tree, text, error) || !join_switches (&tree, error))
    return FALSE;
  count_leaves (&tree, &shape);
  count_pods (&tree, &shape);
  if (shape.n_nodes == 0 || (int64_t) shape.most_leaves * shape.most_per_leaf > TUTTI_MAX_DEVICES)
    return tutti_refuse (error, "Nodes= must name 1 to %d nodes", TUTTI_MAX_DEVICES);
  tutti_import_remark (import, "a Slurm topology: %d nodes, %u %s, %u links", shape.n_nodes,
                       records->len, plurals[tree.kind], tree.n_links);
  tutti_import_number (import, "nodes", shape.n_nodes);
  if (tree.kind == RING_NAME && records->len == 1)
    tutti_import_kind (import, "fabric", "ring");
  else
    put_clos (import, &tree, &shape);
  return TRUE;
}
