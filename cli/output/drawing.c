/* Of a long row of like things, the picture has the first few and the last. */
#include "cli/output/drawing.h"

#include "base/core/arith.h"
#include "cli/output/graph-drawing.h"
#include "topologies/network/link.h"
#include "topologies/network/torus.h"

#include <math.h>

enum { LEFT = 230, RIGHT = 980, ROW = 78, LINE = 17 };
enum { SHOWN_PODS = 2, SHOWN_LEAVES = 4, SHOWN_NODES = 12, SHOWN_DEVICES = 16, SHOWN_TORUS = 8 };
enum { SHOWN_RAILS = 8, SHOWN_ENTRIES = 8 };

static const char style[] =
    "text{font:12px sans-serif;fill:#1f2933}.title{font-size:18px;font-weight:bold}"
    ".head{font-weight:bold}.name{text-anchor:middle;font-size:11px}.dim{fill:#616e7c}"
    "path{fill:none;stroke:#7b8794;stroke-width:1.2}.mesh{stroke:#2f855a;stroke-opacity:.6}"
    ".wrap{stroke-dasharray:4 3}rect{stroke:#52606d}.switch{fill:#dbeafe}.node{fill:#f0f4f8}"
    ".device{fill:#d1fadf}.nic{fill:#fdecc8}.paper{fill:#fff;stroke:none}";

/* Equal places from left to right, for @n_shown of @n things. */
typedef struct {
  double left, right;
  int n, n_shown;
} Row;

static Row
row_of (double left, double right, int n, int most)
{
  return (Row){ left, right, n, MIN (n, most) };
}

static double
pitch (Row row)
{
  return (row.right - row.left) / row.n_shown;
}

static double
middle (Row row, int place)
{
  return row.left + (place + 0.5) * pitch (row);
}

static int
thing_at (Row row, int place)
{
  return place == row.n_shown - 1 ? row.n - 1 : place;
}

static void
put_link (TuttiPicture *picture, const char *class, double x1, double y1, double x2, double y2)
{
  g_string_append_printf (picture->links, "<path class='%s' d='M%.1f %.1fL%.1f %.1f'/>\n", class,
                          x1, y1, x2, y2);
}

static void
put_gap (TuttiPicture *picture, Row row, double y)
{
  if (row.n > row.n_shown)
    tutti_put_text (picture, "name", row.right - pitch (row), y + 3, "…");
}

static void
put_caption (TuttiPicture *picture, double y, const char *what, double rate, double latency)
{
  const double figure = rate / (rate < 1e12 ? 1e9 : 1e12);
  const char *unit = rate < 1e12 ? "GB/s" : "TB/s";

  tutti_put_text (picture, "", TUTTI_PICTURE_MARGIN, y - 3, "%s", what);
  if (latency > 0)
    tutti_put_text (picture, "dim", TUTTI_PICTURE_MARGIN, y + 12, "%.5g %s, %.4g µs", figure, unit,
                    latency * 1e6);
  else
    tutti_put_text (picture, "dim", TUTTI_PICTURE_MARGIN, y + 12, "%.5g %s", figure, unit);
}

/* The nodes from @first on hang on a leaf, or on one for each rail, which hang on @above. */
static void
draw_leaf (TuttiPicture *picture, Row nodes, int first, int leaf, double y, const double *above)
{
  const TuttiCluster *cluster = picture->cluster;
  const int n_rails = tutti_fabric_rails (cluster);
  const double margin = (nodes.right - nodes.left) * 0.04;
  const Row rails = row_of (nodes.left + margin, nodes.right - margin, n_rails,
                            nodes.right - nodes.left > 300 ? SHOWN_RAILS : 3);

  for (int rail = 0; rail < rails.n_shown; rail++) {
    tutti_put_box (picture, "switch", middle (rails, rail), y, MIN (pitch (rails) - 14, 120),
                   n_rails > 1     ? "rail"
                   : above != NULL ? "leaf"
                                   : "switch",
                   n_rails > 1     ? thing_at (rails, rail)
                   : above != NULL ? leaf
                                   : -1);
    if (above != NULL)
      put_link (picture, "", middle (rails, rail), y - TUTTI_PICTURE_BOX / 2.0, *above,
                y - ROW + TUTTI_PICTURE_BOX / 2.0);
    for (int place = 0; place < nodes.n_shown; place++)
      put_link (picture, "", middle (rails, rail), y + TUTTI_PICTURE_BOX / 2.0,
                middle (nodes, place), y + ROW - TUTTI_PICTURE_BOX / 2.0);
  }
  for (int place = 0; place < nodes.n_shown; place++)
    tutti_put_box (picture, "node", middle (nodes, place), y + ROW, MIN (pitch (nodes) - 14, 90),
                   "node", first + thing_at (nodes, place));
  put_gap (picture, rails, y);
  put_gap (picture, nodes, y + ROW);
}

static void
draw_leaves (TuttiPicture *picture, Row leaves, int first, int end, double y, const double *above)
{
  const TuttiCluster *cluster = picture->cluster;
  const int per_leaf = tutti_tier_divides (cluster, TUTTI_TIER_LEAF)
                           ? tutti_tier_nodes (cluster, TUTTI_TIER_LEAF)
                           : end;
  const int room = MAX ((int) (SHOWN_NODES * pitch (leaves) / (RIGHT - LEFT) + 0.5), 2);

  for (int place = 0; place < leaves.n_shown; place++) {
    const int start = first + thing_at (leaves, place) * per_leaf;
    const double left = leaves.left + place * pitch (leaves);
    draw_leaf (picture,
               row_of (left + 4, left + pitch (leaves) - 4, MIN (per_leaf, end - start), room),
               start, start / per_leaf, y, above);
  }
  put_gap (picture, leaves, y);
}

static void
caption_uplinks (TuttiPicture *picture, double y, const char *tier, double rate, double ratio)
{
  g_autofree char *what = g_strdup_printf ("uplinks of a %s, %g:1", tier, ratio);

  put_caption (picture, y, what, rate, 0);
}

static void
draw_clos (TuttiPicture *picture)
{
  const TuttiCluster *c = picture->cluster;
  const int per_pod = tutti_tier_nodes (c, TUTTI_TIER_POD);
  const int per_leaf = tutti_tier_nodes (c, TUTTI_TIER_LEAF);
  const int n_rails = tutti_fabric_rails (c);
  const gboolean has_spines = per_leaf < c->nodes || n_rails > 1;
  const double leaf_ratio = tutti_tier_oversubscription (c, TUTTI_TIER_LEAF);
  const double pod_ratio = tutti_tier_oversubscription (c, TUTTI_TIER_POD);
  const double a_node = c->nic.per_node * c->nic.bandwidth / leaf_ratio;
  const Row pods = row_of (LEFT, RIGHT, (int) tutti_ceil_div (c->nodes, per_pod), SHOWN_PODS);
  const double top = picture->y, spines = top + (pods.n > 1 ? ROW : 0);
  const double y = spines + (has_spines ? ROW : 0), centre = (LEFT + RIGHT) / 2.0;

  for (int place = 0; place < pods.n_shown; place++) {
    const int first = thing_at (pods, place) * per_pod, end = MIN (first + per_pod, c->nodes);
    const double x = middle (pods, place);
    if (pods.n > 1)
      put_link (picture, "", centre, top + TUTTI_PICTURE_BOX / 2.0, x,
                spines - TUTTI_PICTURE_BOX / 2.0);
    if (has_spines)
      tutti_put_box (picture, "switch", x, spines, 160, pods.n > 1 ? "spines of pod" : "spines",
                     pods.n > 1 ? thing_at (pods, place) : -1);
    draw_leaves (picture,
                 row_of (x - pitch (pods) / 2, x + pitch (pods) / 2,
                         (int) tutti_ceil_div (end - first, per_leaf), SHOWN_LEAVES / pods.n_shown),
                 first, end, y, has_spines ? &x : NULL);
  }
  put_gap (picture, pods, spines);
  if (pods.n > 1) {
    tutti_put_box (picture, "switch", centre, top, 160, "core", -1);
    caption_uplinks (picture, top + ROW / 2.0, "pod", per_pod * a_node / pod_ratio, pod_ratio);
  }
  if (has_spines)
    caption_uplinks (picture, y - ROW / 2.0, "leaf", per_leaf * a_node / n_rails, leaf_ratio);
  put_caption (picture, y + ROW / 2.0, "NICs of a node", c->nic.per_node * c->nic.bandwidth,
               c->nic.latency);
  tutti_put_text (picture, "", TUTTI_PICTURE_MARGIN, y + ROW + 4, "nodes");
  picture->y = y + ROW + 2 * TUTTI_PICTURE_BOX;
}

/* Dashed links leave the picture: round the ring, or to nodes that are not shown. */
static void
draw_torus (TuttiPicture *picture)
{
  const TuttiCluster *cluster = picture->cluster;
  const int *dims, n_dims = tutti_torus_dims (cluster, &dims);
  const int height = n_dims > 1 ? dims[1] : 1, n_rows = MIN (height, SHOWN_TORUS);
  const Row row = row_of (LEFT, RIGHT, MIN (dims[0], SHOWN_TORUS), SHOWN_TORUS);
  const double top = picture->y + TUTTI_PICTURE_BOX / 2.0, step = 2 * TUTTI_PICTURE_BOX,
               bottom = top + (n_rows - 1) * step;

  for (int i = 0; i < row.n_shown; i++) {
    put_link (picture, "", middle (row, i), top, middle (row, i), bottom);
    if (height > 2)
      put_link (picture, "wrap", middle (row, i), top - TUTTI_PICTURE_BOX, middle (row, i),
                bottom + TUTTI_PICTURE_BOX);
  }
  for (int k = 0; k < n_rows; k++) {
    const double y = top + k * step;
    put_link (picture, "", middle (row, 0), y, middle (row, row.n_shown - 1), y);
    if (dims[0] > 2)
      put_link (picture, "wrap", LEFT - 10, y, RIGHT + 10, y);
    for (int i = 0; i < row.n_shown; i++)
      tutti_put_box (picture, "node", middle (row, i), y, 70, "node", k * dims[0] + i);
  }

  g_autoptr (GString) shape = g_string_new (n_dims > 1 ? "torus of " : "ring of ");
  for (int i = 0; i < n_dims; i++)
    g_string_append_printf (shape, "%s%d", i > 0 ? " × " : "", dims[i]);
  put_caption (picture, top, shape->str, tutti_torus_bandwidth (cluster), cluster->nic.latency);
  if (row.n_shown * n_rows < cluster->nodes)
    tutti_put_text (picture, "dim", TUTTI_PICTURE_MARGIN, top + 12 + LINE, "%d nodes shown",
                    row.n_shown * n_rows);
  picture->y = bottom + 2.5 * TUTTI_PICTURE_BOX;
}

static void
draw_nics (TuttiPicture *picture, Row devices, double y)
{
  const TuttiCluster *cluster = picture->cluster;
  const int64_t n_links = tutti_nic_links (cluster);

  for (int first = 0, end = 0; first < devices.n_shown; first = end) {
    const int link = (int) (first * n_links / cluster->devices_per_node);
    while (end < devices.n_shown && end * n_links / cluster->devices_per_node == link)
      end++;

    const double x = (middle (devices, first) + middle (devices, end - 1)) / 2;
    tutti_put_box (picture, "nic", x, y, MIN ((end - first) * pitch (devices) - 14, 80), "NIC",
                   tutti_first_nic (tutti_node_spec (cluster, 0), link));
    for (int device = first; device < end; device++)
      put_link (picture, "", x, y + TUTTI_PICTURE_BOX / 2.0, middle (devices, device),
                y + ROW - TUTTI_PICTURE_BOX / 2.0);
  }

  g_autofree char *what = g_strdup_printf ("each NIC, of %d", cluster->nic.per_node);
  put_caption (picture, y, what, cluster->nic.bandwidth, 0);
}

/* Returns: how far the arcs hang down. */
static double
draw_meshes (TuttiPicture *picture, Row devices, double y)
{
  const int island = picture->cluster->intra.island;
  const double sag = MIN (14, 160.0 / MIN (island, devices.n_shown));

  for (int a = 0; a < devices.n_shown; a++)
    for (int b = a + 1; b < devices.n_shown && b / island == a / island; b++)
      g_string_append_printf (
          picture->links, "<path class='mesh' d='M%.1f %.1fQ%.1f %.1f %.1f %.1f'/>\n",
          middle (devices, a), y, (middle (devices, a) + middle (devices, b)) / 2,
          y + 2 * sag * (b - a), middle (devices, b), y);
  put_caption (picture, y + TUTTI_PICTURE_BOX, "mesh link of each pair",
               picture->cluster->intra.bandwidth, picture->cluster->intra.latency);
  return fmax (sag * (MIN (island, devices.n_shown) - 1), TUTTI_PICTURE_BOX);
}

/* Returns: the height of the lowest box. */
static double
draw_switches (TuttiPicture *picture, Row devices, double from, double y)
{
  const TuttiCluster *cluster = picture->cluster;
  const TuttiIntraKind kind = cluster->intra.kind;
  const int size = kind == TUTTI_INTRA_PCIE ? cluster->intra.island : cluster->devices_per_node;
  const gboolean is_bridge = tutti_cluster_has_mesh (cluster);
  const gboolean has_uplinks = size < cluster->devices_per_node;
  const char *name = kind == TUTTI_INTRA_PCIE || kind == TUTTI_INTRA_PCIE_MIX ? "PCIe" : "switch";

  for (int first = 0; first < devices.n_shown; first += size) {
    const int end = MIN (first + size, devices.n_shown);
    const double x = (middle (devices, first) + middle (devices, end - 1)) / 2;
    tutti_put_box (picture, "switch", x, y, (end - first) * pitch (devices) - 14, name, -1);
    for (int device = first; device < end; device++)
      put_link (picture, "", middle (devices, device), from, middle (devices, device), y);
    if (has_uplinks)
      put_link (picture, "", x, y, x, y + ROW);
  }
  put_caption (picture, is_bridge ? y : (from + y) / 2 - 6, "port of each device",
               is_bridge ? cluster->intra.bridge_bandwidth : cluster->intra.bandwidth,
               is_bridge ? cluster->intra.bridge_latency : cluster->intra.latency);
  if (cluster->intra.nodes > 1)
    tutti_put_text (picture, "", TUTTI_PICTURE_MARGIN, y + TUTTI_PICTURE_BOX / 2.0,
                    "one switch joins %d nodes", cluster->intra.nodes);
  if (!has_uplinks)
    return y;
  tutti_put_box (picture, "node", (LEFT + RIGHT) / 2.0, y + ROW, RIGHT - LEFT - 14, "host", -1);
  put_caption (picture, y + ROW / 2.0, "uplink of each switch", cluster->intra.uplink, 0);
  return y + ROW;
}

static void
draw_node (TuttiPicture *picture)
{
  const TuttiCluster *cluster = picture->cluster;
  const int n = cluster->devices_per_node;
  const Row devices = row_of (LEFT, RIGHT, MIN (n, SHOWN_DEVICES), SHOWN_DEVICES);
  double y = picture->y + TUTTI_PICTURE_BOX + 8;

  tutti_put_text (picture, "head", TUTTI_PICTURE_MARGIN, picture->y, "Inside a node%s",
                  n > SHOWN_DEVICES ? " (its first devices)" : "");
  if (cluster->nic.per_node > 0) {
    draw_nics (picture, devices, y);
    y += ROW;
  }
  for (int device = 0; device < devices.n_shown; device++)
    tutti_put_box (picture, "device", middle (devices, device), y, MIN (pitch (devices) - 14, 80),
                   "device", device);

  const double from = y + TUTTI_PICTURE_BOX / 2.0;
  if (n > 1 && tutti_cluster_has_mesh (cluster))
    y += draw_meshes (picture, devices, from);
  if (tutti_domain_size (cluster) > 1 && cluster->intra.kind != TUTTI_INTRA_MESH)
    y = draw_switches (picture, devices, from, y + ROW);
  picture->y = y + 2 * TUTTI_PICTURE_BOX;
}

static void
draw_nodes (TuttiPicture *picture, gboolean has_ranges)
{
  const TuttiCluster *cluster = picture->cluster;

  tutti_put_text (
      picture, "dim", TUTTI_PICTURE_MARGIN, 52,
      "%d × %d devices%s. Rates are for each direction, and latencies from device to device.",
      cluster->nodes, cluster->devices_per_node,
      has_ranges ? ", but for the nodes listed below" : "");
  if (tutti_has_several_domains (cluster))
    (tutti_fabric_is_torus (cluster) ? draw_torus : draw_clos) (picture);
  draw_node (picture);
}

static void
list_entries (TuttiPicture *picture, const char *key, const char *title)
{
  const cJSON *entries = tutti_json_member (picture->cluster->json, key);
  const int n_entries = cJSON_GetArraySize (entries);

  for (int i = 0; i < MIN (n_entries, SHOWN_ENTRIES + 1); i++) {
    char *printed = cJSON_PrintUnformatted (cJSON_GetArrayItem (entries, i));
    if (i < SHOWN_ENTRIES)
      tutti_put_text (picture, "", TUTTI_PICTURE_MARGIN, picture->y, "%s: %s", title, printed);
    else
      tutti_put_text (picture, "", TUTTI_PICTURE_MARGIN, picture->y, "and %d more",
                      n_entries - SHOWN_ENTRIES);
    cJSON_free (printed);
    picture->y += LINE;
  }
}

/* Returns: a shallow copy in which all nodes are like those that no range names. */
static TuttiCluster
without_ranges (const TuttiCluster *cluster)
{
  TuttiCluster plain = *cluster;

  if (cluster->unlike != NULL) {
    plain.nic.per_node = cluster->unlike->common.nics;
    plain.nic.bandwidth = cluster->unlike->common.nic_bandwidth;
    plain.intra.bandwidth = cluster->unlike->common.intra_bandwidth;
    plain.unlike = NULL;
  }
  return plain;
}

char *
tutti_cluster_draw (const TuttiCluster *whole)
{
  const TuttiCluster plain = without_ranges (whole), *cluster = &plain;
  g_autoptr (GString) links = g_string_new (NULL);
  g_autoptr (GString) boxes = g_string_new (NULL);
  TuttiPicture picture = { cluster, links, boxes, 92 };

  tutti_put_text (&picture, "title", TUTTI_PICTURE_MARGIN, 32, "%s", cluster->name);
  if (cluster->graph != NULL)
    tutti_draw_graph (&picture);
  else
    draw_nodes (&picture, whole->unlike != NULL);
  list_entries (&picture, "node_ranges", "nodes that differ");
  list_entries (&picture, "faults", "slow or failed");
  return g_strdup_printf ("<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%.0f' "
                          "viewBox='0 0 %d %.0f'>\n<style>%s</style>\n"
                          "<rect class='paper' width='100%%' height='100%%'/>\n%s%s</svg>\n",
                          TUTTI_PICTURE_WIDTH, picture.y, TUTTI_PICTURE_WIDTH, picture.y, style,
                          links->str, boxes->str);
}
