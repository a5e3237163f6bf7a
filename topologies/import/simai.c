/* SimAI's topology text: counts, the switches' ids, and a link a line. GPUs come first, then
 * NVSwitches. Where all are alike, the links of GPU 0 and of its leaf stand for all. */
#include "topologies/import/import-private.h"

enum { N_IDS, PER_SERVER, N_NVSWITCHES, N_SWITCHES, N_LINKS, N_COUNTS };
enum { MAX_IDS = 1 << 21, MAX_LINKS = 1 << 24 };

typedef struct {
  int low, high;
  double rate, delay;
} Link;

typedef struct {
  int counts[N_COUNTS], n_gpus, first_switch;
  GArray *links;
} Graph;

/* The links of one kind at one end. */
typedef struct {
  double rate, delay; /* their sum, and the longest */
  int n_links, first_peer;
} Bundle;

static gboolean
read_int (const char *word, int max, int *value, GError **error)
{
  gint64 number = 0;

  if (!g_ascii_string_to_signed (word, 10, 0, max, &number, NULL))
    return tutti_refuse (error, "\"%.40s\" is not a whole number from 0 to %d", word, max);
  *value = (int) number;
  return TRUE;
}

static gboolean
read_counts (Graph *graph, char **words, GError **error)
{
  int *counts = graph->counts;

  for (int i = 0; i < N_COUNTS; i++)
    if (!read_int (words[i], i == N_LINKS ? MAX_LINKS : MAX_IDS, &counts[i], error))
      return FALSE;
  graph->first_switch = counts[N_IDS] - counts[N_SWITCHES];
  graph->n_gpus = graph->first_switch - counts[N_NVSWITCHES];
  return (graph->n_gpus > 0 && counts[PER_SERVER] > 0) ||
         tutti_refuse (error, "it counts %d GPUs, in servers of %d", graph->n_gpus,
                       counts[PER_SERVER]);
}

static gboolean
read_switches (const Graph *graph, char **words, GError **error)
{
  int n = 0, id = 0;

  for (; words[n] != NULL; n++) {
    if (!read_int (words[n], graph->counts[N_IDS] - 1, &id, error))
      return FALSE;
    if (id < graph->n_gpus)
      return tutti_refuse (error, "the switch %d must be numbered after the GPUs", id);
  }
  return n == graph->counts[N_IDS] - graph->n_gpus ||
         tutti_refuse (error, "it lists %d switches, but the first line counts %d", n,
                       graph->counts[N_IDS] - graph->n_gpus);
}

static gboolean
read_link (Graph *graph, char **words, GError **error)
{
  int a = 0, b = 0;
  Link link;

  if (g_strv_length (words) < 4)
    return tutti_refuse (error, "write a link as in \"0 16 400Gbps 0.001ms 0\"");
  if (!read_int (words[0], graph->counts[N_IDS] - 1, &a, error) ||
      !read_int (words[1], graph->counts[N_IDS] - 1, &b, error) ||
      !tutti_quantity_parse (words[2], TUTTI_BYTES_PER_SECOND, &link.rate, error) ||
      !tutti_quantity_parse (words[3], TUTTI_SECONDS, &link.delay, error))
    return FALSE;
  link.low = MIN (a, b);
  link.high = MAX (a, b);
  g_array_append_val (graph->links, link);
  return TRUE;
}

static gboolean
read_graph (Graph *graph, const char *text, GError **error)
{
  g_auto (GStrv) lines = tutti_import_lines (text, "#");
  int n_read = 0;

  for (int i = 0; lines[i] != NULL; i++) {
    g_auto (GStrv) words = tutti_text_words (lines[i], " \t");
    if (words[0] == NULL)
      continue;
    /* Without switches, their line is empty. */
    n_read += n_read == 1 && graph->n_gpus == graph->counts[N_IDS];
    if (n_read == 0 && g_strv_length (words) < N_COUNTS)
      return tutti_refuse (error, "line %d: it needs %d counts", i + 1, N_COUNTS);
    if (!(n_read == 0   ? read_counts (graph, words, error)
          : n_read == 1 ? read_switches (graph, words, error)
                        : read_link (graph, words, error)))
      return tutti_fail_at (error, "line %d: ", i + 1);
    n_read++;
  }
  if (graph->counts[PER_SERVER] == 0)
    return tutti_refuse (error, "it lacks its first line, of counts");
  return (int) graph->links->len == graph->counts[N_LINKS] ||
         tutti_refuse (error, "the first line counts %d links, but %u follow",
                       graph->counts[N_LINKS], graph->links->len);
}

static void
add_link (Bundle *bundle, const Link *link, int peer)
{
  bundle->rate += link->rate;
  bundle->delay = MAX (bundle->delay, link->delay);
  bundle->first_peer = bundle->n_links++ == 0 ? peer : bundle->first_peer;
}

/* The links between @id and the ids from @first up to @end. */
static Bundle
bundle_of (const Graph *graph, int id, int first, int end)
{
  Bundle bundle = { .first_peer = -1 };

  for (guint i = 0; i < graph->links->len; i++) {
    const Link *link = &g_array_index (graph->links, Link, i);
    const int peer = link->low == id ? link->high : link->high == id ? link->low : -1;
    if (peer >= first && peer < end)
      add_link (&bundle, link, peer);
  }
  return bundle;
}

static void
put_fabric (TuttiImport *import, const Graph *graph, Bundle nic)
{
  const int end = graph->counts[N_IDS], per_server = graph->counts[PER_SERVER];
  const Bundle down = bundle_of (graph, nic.first_peer, 0, graph->n_gpus);
  const Bundle up = bundle_of (graph, nic.first_peer, graph->first_switch, end);
  const gboolean has_rails =
      per_server > 1 && bundle_of (graph, 1, graph->first_switch, end).first_peer != nic.first_peer;
  const int per_leaf = has_rails ? down.n_links : MAX (down.n_links / per_server, 1);

  tutti_import_kind (import, "fabric", "clos");
  tutti_import_number (import, "fabric.nodes_per_leaf", per_leaf);
  tutti_import_put (import, "fabric.rail_optimized", cJSON_CreateBool (has_rails));
  if (up.rate > 0) {
    tutti_import_number (import, "fabric.oversubscription", MAX (down.rate / up.rate, 1));
    tutti_import_quantity (import, "fabric.hop_latency", up.delay, TUTTI_SECONDS);
    tutti_import_remark (import, "a leaf's %d uplinks become one, and all above them one switch",
                         up.n_links);
  } else if (down.n_links < graph->n_gpus) {
    tutti_import_remark (import, "the leaves are not connected; one switch is taken to join them");
  }
  if (nic.n_links > 1)
    tutti_import_remark (import, "a GPU's links to %d leaves become one", nic.n_links);
}

/* A GPU's links to NVSwitches, and to leaves; or a leaf's to GPUs, and to other switches. */
typedef struct {
  Bundle inner, outer;
} Bundles;

static gboolean
bundles_equal (Bundle a, Bundle b)
{
  return a.rate == b.rate && a.delay == b.delay && a.n_links == b.n_links;
}

/* Returns: whether each NVSwitch serves one server, and only leaves and spines are joined else. */
static gboolean
sum_links (const Graph *graph, Bundles *sums)
{
  const Link *links = (const Link *) graph->links->data;
  const int per_server = graph->counts[PER_SERVER];
  gboolean fits = TRUE;

  for (guint i = 0; i < graph->links->len; i++) {
    const int low = links[i].low, high = links[i].high;
    const gboolean is_inner = high < graph->first_switch;
    add_link (is_inner ? &sums[low].inner : &sums[low].outer, &links[i], high);
    add_link (low < graph->n_gpus ? &sums[high].inner : &sums[high].outer, &links[i], low);
    fits &= high >= graph->n_gpus && (low < graph->n_gpus || low >= graph->first_switch) &&
            (!is_inner || sums[high].inner.first_peer / per_server == low / per_server);
  }
  for (guint i = 0; i < graph->links->len; i++)
    if (links[i].low >= graph->first_switch)
      fits &= (sums[links[i].low].inner.n_links > 0) != (sums[links[i].high].inner.n_links > 0);
  return fits;
}

/* Whether GPU 0 and its leaf are like all others, and every spine joins all leaves. */
static gboolean
fits_like_nodes (const Graph *graph)
{
  const int n_ids = graph->counts[N_IDS], per_server = graph->counts[PER_SERVER];
  g_autofree Bundles *sums = g_new0 (Bundles, n_ids + 1);

  if (!sum_links (graph, sums) || graph->n_gpus % per_server != 0 ||
      (per_server > 1 && sums[0].inner.n_links == 0))
    return FALSE;
  for (int gpu = 0; gpu < graph->n_gpus; gpu++)
    if (!bundles_equal (sums[gpu].inner, sums[0].inner) ||
        !bundles_equal (sums[gpu].outer, sums[0].outer) ||
        sums[gpu].inner.first_peer != sums[gpu - gpu % per_server].inner.first_peer)
      return FALSE;
  if (sums[0].outer.n_links != 1)
    return sums[0].outer.n_links == 0 && graph->n_gpus == per_server;

  const Bundles leaf = sums[sums[0].outer.first_peer];
  const int rails =
      per_server > 1 && sums[1].outer.first_peer != sums[0].outer.first_peer ? per_server : 1;
  const int span = leaf.inner.n_links * rails, n_leaves = graph->n_gpus / leaf.inner.n_links;
  gboolean fits = span % per_server == 0 && graph->n_gpus % span == 0 &&
                  (n_leaves == 1 || leaf.outer.n_links > 0);
  for (int gpu = 0; gpu < graph->n_gpus && fits; gpu++) {
    const int own = sums[gpu].outer.first_peer;
    fits = own == sums[gpu - gpu % span + gpu % rails].outer.first_peer &&
           bundles_equal (sums[own].inner, leaf.inner) &&
           bundles_equal (sums[own].outer, leaf.outer);
  }
  for (int id = graph->first_switch; id < n_ids; id++)
    fits &= sums[id].inner.n_links > 0 || sums[id].outer.n_links % MAX (n_leaves, 1) == 0;
  return fits;
}

static gboolean
put_graph (TuttiImport *import, const Graph *graph)
{
  const int per_server = graph->counts[PER_SERVER];
  TuttiLinkList list;

  if (!tutti_import_start_graph (import, &list, graph->n_gpus, graph->counts[N_IDS] - graph->n_gpus,
                                 graph->links->len))
    return FALSE;
  for (guint i = 0; i < graph->links->len; i++) {
    const Link *link = &g_array_index (graph->links, Link, i);
    tutti_link_list_add (&list, link->low, link->high, link->rate, link->delay);
  }
  tutti_import_put_graph (import, &list, graph->n_gpus % per_server == 0 ? per_server : 1);
  tutti_import_remark (import, "no packet is lost");
  return TRUE;
}

gboolean
tutti_import_simai (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (GArray) links = g_array_new (FALSE, FALSE, sizeof (Link));
  Graph graph = { .links = links };

  if (!read_graph (&graph, text, error))
    return FALSE;

  const int *counts = graph.counts, n_servers = graph.n_gpus / counts[PER_SERVER];
  const Bundle port = bundle_of (&graph, 0, graph.n_gpus, graph.first_switch);
  const Bundle nic = bundle_of (&graph, 0, graph.first_switch, counts[N_IDS]);
  tutti_import_remark (import, "a SimAI topology: %d GPUs, %d NVSwitches, %d switches, %d links",
                       graph.n_gpus, counts[N_NVSWITCHES], counts[N_SWITCHES], counts[N_LINKS]);
  if (!fits_like_nodes (&graph) && put_graph (import, &graph))
    return TRUE;
  if (graph.n_gpus % counts[PER_SERVER] != 0)
    return tutti_refuse (error, "%d GPUs do not fill servers of %d", graph.n_gpus,
                         counts[PER_SERVER]);
  if ((counts[PER_SERVER] > 1 && port.rate == 0) || (n_servers > 1 && nic.rate == 0))
    return tutti_refuse (error, "GPU 0 needs a link to an NVSwitch, and one to a leaf");
  tutti_import_remark (import, "GPU 0 and its leaf stand for all, and no packet is lost");
  tutti_import_number (import, "nodes", n_servers);
  tutti_import_number (import, "devices_per_node", counts[PER_SERVER]);
  tutti_import_drop (import, "intra");
  tutti_import_drop (import, "nic");
  tutti_import_drop (import, "fabric");
  if (port.rate > 0) {
    tutti_import_kind (import, "intra", "switch");
    tutti_import_quantity (import, "intra.bandwidth", port.rate, TUTTI_BYTES_PER_SECOND);
    tutti_import_quantity (import, "intra.latency", 2 * port.delay, TUTTI_SECONDS);
  }
  if (nic.rate > 0) {
    tutti_import_number (import, "nic.per_node", counts[PER_SERVER]);
    tutti_import_quantity (import, "nic.bandwidth", nic.rate, TUTTI_BYTES_PER_SECOND);
    tutti_import_quantity (import, "nic.latency", 2 * nic.delay, TUTTI_SECONDS);
    put_fabric (import, &graph, nic);
  }
  return TRUE;
}
