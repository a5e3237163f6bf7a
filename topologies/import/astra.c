/* The network file of ASTRA-sim's analytical back end: four YAML lists, with an entry for each
 * dimension. The first dimension becomes the node, and the others the fabric, or else all become
 * a graph. */
#include "base/text/names.h"
#include "topologies/import/import-private.h"
#include "topologies/import/yaml.h"

#include <math.h>

/* What ASTRA-sim calls GB/s. */
#define GIB 1073741824.0

typedef enum { RING, FULLY_CONNECTED, SWITCH } Shape;
enum { TOPOLOGY, COUNT, BANDWIDTH, LATENCY, N_KEYS };

static const char *const shape_names[] = { "Ring", "FullyConnected", "Switch", NULL };
static const char *const key_names[] = { "topology", "npus_count", "bandwidth", "latency", NULL };

typedef struct {
  Shape shape;
  int count;
  double bandwidth, latency; /* of a link */
} Dimension;

typedef struct {
  Dimension dimensions[TUTTI_MAX_DIMS];
  int lengths[N_KEYS];
} Network;

static gboolean
read_entry (Network *network, int key, const char *word, GError **error)
{
  if (network->lengths[key] == TUTTI_MAX_DIMS)
    return tutti_refuse (error, "more than the limit of %d dimensions", TUTTI_MAX_DIMS);

  Dimension *dimension = &network->dimensions[network->lengths[key]++];
  if (key == TOPOLOGY) {
    const int shape = tutti_names_find (shape_names, word, "shape", error);
    dimension->shape = shape;
    return shape >= 0;
  }

  char *end = NULL;
  const double value = g_ascii_strtod (word, &end);
  if (end == word || *end != '\0' || !(value >= 0 && value <= 1e12) ||
      (value == 0 && key != LATENCY) ||
      (key == COUNT && (value != floor (value) || value > TUTTI_MAX_DEVICES)))
    return tutti_refuse (error, "\"%.40s\" is not a number of %s", word,
                         key == COUNT       ? "NPUs"
                         : key == BANDWIDTH ? "GB/s"
                                            : "nanoseconds");
  if (key == COUNT)
    dimension->count = (int) value;
  else
    *(key == BANDWIDTH ? &dimension->bandwidth : &dimension->latency) =
        key == BANDWIDTH ? value * GIB : value / 1e9;
  return TRUE;
}

static gboolean
read_item (Network *network, int key, const yaml_node_t *item, GError **error)
{
  const char *word = tutti_yaml_text (item);

  return (word != NULL
              ? read_entry (network, key, word, error)
              : tutti_refuse (error, "expected a list with one value for each dimension")) ||
         tutti_fail_at (error, "line %d: %s: ", tutti_yaml_line (item), key_names[key]);
}

/* A lone value stands for a list of one. */
static gboolean
read_list (Network *network, yaml_document_t *document, int key, GError **error)
{
  const yaml_node_t *list = NULL;

  if (!tutti_yaml_member (document, yaml_document_get_root_node (document), key_names[key], &list,
                          error))
    return FALSE;
  if (list == NULL)
    return tutti_refuse (error, "%s is missing from the top level of this ASTRA-sim network",
                         key_names[key]);
  if (list->type != YAML_SEQUENCE_NODE)
    return read_item (network, key, list, error);
  for (const yaml_node_item_t *item = list->data.sequence.items.start;
       item < list->data.sequence.items.top; item++)
    if (!read_item (network, key, yaml_document_get_node (document, *item), error))
      return FALSE;
  return TRUE;
}

/* Other keys may hold anchors, and ASTRA-sim ignores them too. */
static gboolean
read_network (Network *network, const char *text, GError **error)
{
  g_auto (yaml_document_t) document = { 0 };

  if (!tutti_yaml_parse (text, &document, error))
    return FALSE;
  for (int key = 0; key < N_KEYS; key++)
    if (!read_list (network, &document, key, error))
      return FALSE;
  for (int key = 0; key < N_KEYS; key++)
    if (network->lengths[key] == 0 || network->lengths[key] != network->lengths[TOPOLOGY])
      return tutti_refuse (error, "%s has %d entries, but needs one for each dimension of topology",
                           key_names[key], network->lengths[key]);
  return TRUE;
}

/* Two or three in a ring are all neighbours. */
static gboolean
is_mesh (const Dimension *dimension)
{
  return dimension->shape == FULLY_CONNECTED || (dimension->shape == RING && dimension->count <= 3);
}

/* What one NPU can send in this dimension at once. */
static double
total_rate (const Dimension *dimension)
{
  const int links = is_mesh (dimension) ? dimension->count - 1 : dimension->shape == RING ? 2 : 1;

  return links * dimension->bandwidth;
}

/* To a neighbour. ASTRA-sim counts two hops through a switch. */
static double
least_latency (const Dimension *dimension)
{
  return dimension->latency * (dimension->shape == SWITCH ? 2 : 1);
}

static void
remark_on_stand_in (TuttiImport *import, const Dimension *dimension)
{
  if (dimension->shape != SWITCH && dimension->count > 2)
    tutti_import_remark (import,
                         "a switch with the same total rate stands for the %s of %d, so a single "
                         "pair is too fast",
                         shape_names[dimension->shape], dimension->count);
}

static void
put_node (TuttiImport *import, const Dimension *inner)
{
  tutti_import_kind (import, "intra", is_mesh (inner) ? "mesh" : "switch");
  tutti_import_quantity (import, "intra.bandwidth",
                         is_mesh (inner) ? inner->bandwidth : total_rate (inner),
                         TUTTI_BYTES_PER_SECOND);
  tutti_import_quantity (import, "intra.latency", least_latency (inner), TUTTI_SECONDS);
  if (!is_mesh (inner))
    remark_on_stand_in (import, inner);
}

static void
put_torus (TuttiImport *import, const Dimension *rings, int n_rings, int devices)
{
  double total = 0, bandwidth = INFINITY, latency = 0;
  gboolean are_alike = TRUE;
  cJSON *sizes = cJSON_CreateArray ();

  for (const Dimension *ring = rings; ring < rings + n_rings; ring++) {
    cJSON_AddItemToArray (sizes, cJSON_CreateNumber (ring->count));
    total += total_rate (ring);
    bandwidth = MIN (bandwidth, ring->bandwidth);
    latency = MAX (latency, ring->latency);
    are_alike &= ring->bandwidth == rings->bandwidth && ring->latency == rings->latency;
  }
  tutti_import_quantity (import, "nic.bandwidth", total, TUTTI_BYTES_PER_SECOND);
  tutti_import_quantity (import, "nic.latency", latency, TUTTI_SECONDS);
  tutti_import_kind (import, "fabric", "torus");
  tutti_import_put (import, "fabric.dims", sizes);
  tutti_import_quantity (import, "fabric.link_bandwidth", devices * bandwidth,
                         TUTTI_BYTES_PER_SECOND);
  tutti_import_quantity (import, "fabric.hop_latency", latency, TUTTI_SECONDS);
  if (!are_alike)
    tutti_import_remark (import, "the rings differ; all get the least rate and the most latency");
  if (devices > 1)
    tutti_import_remark (import, "the links of a node's %d NPUs to a neighbour become one",
                         devices);
}

static gboolean
put_clos (TuttiImport *import, const Dimension *tiers, int n_tiers, GError **error)
{
  static const char *const sizes[] = { "fabric.nodes_per_leaf", "fabric.nodes_per_pod" };
  static const char *const ratios[] = { "fabric.oversubscription", "fabric.pod_oversubscription" };

  if (n_tiers > 3)
    return tutti_refuse (error, "a fabric of switches has at most three tiers, not %d", n_tiers);
  tutti_import_quantity (import, "nic.bandwidth", total_rate (tiers), TUTTI_BYTES_PER_SECOND);
  tutti_import_quantity (import, "nic.latency", least_latency (tiers), TUTTI_SECONDS);
  tutti_import_kind (import, "fabric", "clos");
  remark_on_stand_in (import, tiers);
  for (int i = 1, below = tiers->count; i < n_tiers; below *= tiers[i++].count) {
    const double ratio = total_rate (&tiers[i - 1]) / total_rate (&tiers[i]);
    tutti_import_number (import, sizes[i - 1], below);
    tutti_import_number (import, ratios[i - 1], MAX (ratio, 1));
    remark_on_stand_in (import, &tiers[i]);
    if (ratio < 1)
      tutti_import_remark (import, "an outer dimension is slowed to the rate of the one inside it");
  }
  if (n_tiers > 1) {
    const double further = MAX (least_latency (&tiers[1]) - least_latency (tiers), 0);
    tutti_import_quantity (import, "fabric.hop_latency", further / 2, TUTTI_SECONDS);
    tutti_import_remark (import, "the dimensions between nodes become tiers of one fabric, which "
                                 "share each NPU's link and add equal latencies");
  }
  return TRUE;
}

static gboolean
are_rings (const Dimension *dimensions, int n)
{
  return n == 0 || (dimensions->shape == RING && are_rings (dimensions + 1, n - 1));
}

static gboolean
put_dimensions (TuttiImport *import, const Dimension *dimensions, int n, int n_ranks,
                GError **error)
{
  const gboolean is_flat_torus =
      are_rings (dimensions, n) && (n == 0 || !is_mesh (dimensions) ||
                                    (n > 1 && dimensions[0].bandwidth == dimensions[1].bandwidth));
  const int devices = is_flat_torus ? 1 : dimensions->count, n_inner = !is_flat_torus;
  const int nodes = n_ranks / devices;

  tutti_import_number (import, "nodes", nodes);
  tutti_import_number (import, "devices_per_node", devices);
  tutti_import_drop (import, "intra");
  tutti_import_drop (import, "nic");
  tutti_import_drop (import, "fabric");
  if (n_inner > 0)
    put_node (import, dimensions);
  if (n == n_inner)
    return TRUE;
  tutti_import_number (import, "nic.per_node", devices);
  if (!are_rings (dimensions + n_inner, n - n_inner))
    return put_clos (import, dimensions + n_inner, n - n_inner, error);
  put_torus (import, dimensions + n_inner, n - n_inner, devices);
  return TRUE;
}

/* A torus of one kind of link does, and so does a node whose NPUs each have a link to a switch. */
static gboolean
fits_like_nodes (const Dimension *dimensions, int n)
{
  gboolean is_torus = are_rings (dimensions, n);

  for (int i = 1; i < n; i++)
    is_torus &= dimensions[i].bandwidth == dimensions->bandwidth &&
                dimensions[i].latency == dimensions->latency;
  return is_torus || ((is_mesh (dimensions) || dimensions->shape == SWITCH) &&
                      (n == 1 || (n == 2 && dimensions[1].shape == SWITCH)));
}

/* Joins the NPUs that lie @stride apart from @first on. A switch takes the number @next_switch. */
static void
add_row (TuttiLinkList *list, const Dimension *row, int first, int stride, int *next_switch)
{
  for (int a = 0; a < row->count; a++) {
    const int npu = first + a * stride;
    if (row->shape == SWITCH)
      tutti_link_list_add (list, npu, *next_switch, row->bandwidth, row->latency);
    else if (!is_mesh (row))
      tutti_link_list_add (list, npu, first + (a + 1) % row->count * stride, row->bandwidth,
                           row->latency);
    for (int b = a + 1; b < row->count && is_mesh (row); b++)
      tutti_link_list_add (list, npu, first + b * stride, row->bandwidth, row->latency);
  }
  *next_switch += row->shape == SWITCH;
}

static gboolean
put_graph (TuttiImport *import, const Dimension *dimensions, int n, int n_ranks)
{
  double n_switches = 0, n_links = 0;
  int next_switch = n_ranks;
  TuttiLinkList list;

  for (const Dimension *row = dimensions; row < dimensions + n; row++) {
    n_switches += row->shape == SWITCH ? (double) n_ranks / row->count : 0;
    n_links += n_ranks * (is_mesh (row) ? (row->count - 1) / 2.0 : 1);
  }
  if (!tutti_import_start_graph (import, &list, n_ranks, n_switches, n_links))
    return FALSE;
  for (int i = 0, stride = 1; i < n; stride *= dimensions[i++].count)
    for (int first = 0; first < n_ranks; first++)
      if (first / stride % dimensions[i].count == 0)
        add_row (&list, &dimensions[i], first, stride, &next_switch);
  tutti_import_put_graph (import, &list, dimensions->count);
  return TRUE;
}

gboolean
tutti_import_astra (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (GString) shapes = g_string_new (NULL);
  Network network = { 0 };
  int64_t n_ranks = 1;
  int n = 0;

  if (!read_network (&network, text, error))
    return FALSE;
  for (int i = 0; i < network.lengths[TOPOLOGY]; i++) {
    const Dimension dimension = network.dimensions[i];
    g_string_append_printf (shapes, "%s%s %d", i > 0 ? " x " : "", shape_names[dimension.shape],
                            dimension.count);
    if ((n_ranks *= dimension.count) > TUTTI_MAX_DEVICES)
      return tutti_refuse (error, "more than the limit of %d NPUs", TUTTI_MAX_DEVICES);
    if (dimension.count > 1)
      network.dimensions[n++] = dimension;
  }
  tutti_import_remark (import, "an ASTRA-sim network, whose GB/s are 2^30 B/s: %d NPUs, %s",
                       (int) n_ranks, shapes->str);
  if (!fits_like_nodes (network.dimensions, n) &&
      put_graph (import, network.dimensions, n, (int) n_ranks))
    return TRUE;
  return put_dimensions (import, network.dimensions, n, (int) n_ranks, error);
}
