/* Finds the kind of `intra` that is nearest to a node's links. */
#include "topologies/import/import-private.h"

#include <math.h>

/* Devices in groups, such as islands of a mesh. */
typedef struct {
  int largest, smallest;
  gboolean are_runs; /* of consecutive devices */
} Groups;

static Groups
profile (const int *group_of, int n_devices)
{
  Groups groups = { .smallest = n_devices, .are_runs = TRUE };

  for (int a = 0; a < n_devices; a++) {
    int size = 0, first = a, last = a;
    for (int b = 0; b < n_devices; b++) {
      if (b != a && (group_of[a] < 0 || group_of[b] != group_of[a]))
        continue;
      size++;
      first = MIN (first, b);
      last = MAX (last, b);
    }
    groups.largest = MAX (groups.largest, size);
    groups.smallest = MIN (groups.smallest, size);
    groups.are_runs &= last - first + 1 == size;
  }
  return groups;
}

static void
remark_on_groups (TuttiImport *import, Groups groups, const char *what)
{
  if (groups.smallest != groups.largest)
    tutti_import_remark (import, "%s have %d to %d devices; all are taken to have %d", what,
                         groups.smallest, groups.largest, groups.largest);
  if (!groups.are_runs)
    tutti_import_remark (import, "devices are renumbered, so that %s hold consecutive ones", what);
}

static void
put_rate (TuttiImport *import, const char *path, double rate, const char *why_assumed)
{
  if (why_assumed != NULL)
    tutti_import_assume_rate (import, path, rate, why_assumed);
  else
    tutti_import_quantity (import, path, rate, TUTTI_BYTES_PER_SECOND);
}

/* A count of links overrules a known rate that it cannot explain, as where the base is the GPU's
 * sister with more links. A rate that is merely lower may be a measured one. */
static void
put_link_rate (TuttiImport *import, double rate, const char *why_assumed)
{
  g_autoptr (TuttiCluster) known =
      tutti_import_knows (import, "intra.bandwidth") ? tutti_import_so_far (import) : NULL;
  const double before = known != NULL ? known->intra.bandwidth / known->intra.efficiency : rate;

  if (before < 0.75 * rate || before > 1.02 * rate) {
    if (why_assumed != NULL)
      tutti_import_drop (import, "intra.bandwidth");
    /* It would be guessed anew from the rate. */
    if (known != NULL && known->library == TUTTI_LIBRARY_NCCL)
      tutti_import_assume (import, "vendor.generation",
                           tutti_generation_names[known->vendor.generation],
                           "that of the cluster before its links changed");
  }
  put_rate (import, "intra.bandwidth", rate, why_assumed);
}

static void
put_pcie (TuttiImport *import, const TuttiImportedNode *node)
{
  const Groups groups = profile (node->pcie_switch, node->n_devices);

  tutti_import_kind (import, "intra", "pcie");
  put_rate (import, "intra.bandwidth", node->pcie, node->why_pcie);
  tutti_import_number (import, "intra.devices_per_switch", groups.largest);
  put_rate (import, "intra.uplink", node->uplink > 0 ? node->uplink : node->pcie, node->why_pcie);
  remark_on_groups (import, groups, "PCIe switches");
  if (groups.largest < node->n_devices)
    tutti_import_remark (import, "the processors, and links between them, are left out");
}

static void
mark_island (const TuttiImportedNode *node, int device, int island, int *island_of)
{
  island_of[device] = island;
  for (int peer = 0; peer < node->n_devices; peer++)
    if (island_of[peer] < 0 && (node->direct[device][peer] > 0 || node->direct[peer][device] > 0))
      mark_island (node, peer, island, island_of);
}

/* Returns: the rate of an even mesh in which no device has more than it really has. */
static double
even_out (TuttiImport *import, const TuttiImportedNode *node, const int *island_of, int island_size)
{
  double least_total = INFINITY, slowest = INFINITY, fastest = 0;

  for (int a = 0; a < node->n_devices; a++) {
    double total = 0;
    for (int b = 0; b < node->n_devices; b++) {
      if (a == b || island_of[a] != island_of[b])
        continue;
      total += node->direct[a][b];
      slowest = MIN (slowest, node->direct[a][b]);
      fastest = MAX (fastest, node->direct[a][b]);
    }
    least_total = total > 0 ? MIN (least_total, total) : least_total;
  }
  if (slowest < fastest)
    tutti_import_remark (import,
                         "pairs of devices have direct links of %g to %g GB/s; an even mesh with "
                         "the same %g GB/s a device stands for them",
                         slowest / 1e9, fastest / 1e9, least_total / 1e9);
  return slowest < fastest ? round (least_total / (island_size - 1) / 1e6) * 1e6 : slowest;
}

static gboolean
are_meshes_even (const TuttiImportedNode *node, const int *island_of)
{
  double rate = -1;

  for (int a = 0; a < node->n_devices; a++) {
    for (int b = 0; b < node->n_devices; b++) {
      if (a == b || island_of[a] != island_of[b])
        continue;
      if (rate >= 0 && node->direct[a][b] != rate)
        return FALSE;
      rate = node->direct[a][b];
    }
  }
  return TRUE;
}

/* Several islands are joined by one PCIe switch, as in the kind pcie-mix. */
static gboolean
put_graph (TuttiImport *import, const TuttiImportedNode *node, gboolean has_islands)
{
  const int n = node->n_devices;
  TuttiLinkList list;

  if (tutti_import_knows (import, "nodes") ||
      !tutti_import_start_graph (import, &list, n, has_islands, n * n))
    return FALSE;
  for (int a = 0; a < n; a++) {
    for (int b = a + 1; b < n; b++)
      if (MAX (node->direct[a][b], node->direct[b][a]) > 0)
        tutti_link_list_add (&list, a, b, MAX (node->direct[a][b], node->direct[b][a]), 0);
    if (has_islands)
      tutti_link_list_add (&list, a, n, node->pcie, 0);
  }
  tutti_import_put_graph (import, &list, n);
  tutti_import_remark (import,
                       "the graph is one node, without its NICs, and no file gives latencies");
  if (node->why_links != NULL)
    tutti_import_remark (import, "its rates are assumed: %s", node->why_links);
  return TRUE;
}

static void
put_meshes (TuttiImport *import, const TuttiImportedNode *node)
{
  int island_of[TUTTI_MAX_NODE_DEVICES] = { 0 };

  for (int device = 0; device < node->n_devices; device++)
    island_of[device] = -1;
  for (int device = 0; device < node->n_devices; device++)
    if (island_of[device] < 0)
      mark_island (node, device, device, island_of);

  const Groups islands = profile (island_of, node->n_devices);
  if (islands.largest == 1) {
    put_pcie (import, node);
    return;
  }
  if (!are_meshes_even (node, island_of) &&
      put_graph (import, node, islands.largest < node->n_devices))
    return;
  tutti_import_kind (import, "intra", islands.largest < node->n_devices ? "pcie-mix" : "mesh");
  put_link_rate (import, even_out (import, node, island_of, islands.largest), node->why_links);
  if (islands.largest == node->n_devices)
    return;
  tutti_import_number (import, "intra.island", islands.largest);
  put_rate (import, "intra.pcie.bandwidth", node->pcie, node->why_pcie);
  remark_on_groups (import, islands, "islands");
  tutti_import_remark (import, "PCIe between the islands is taken to have no shared uplinks");
}

void
tutti_import_node (TuttiImport *import, const TuttiImportedNode *node)
{
  double slowest = INFINITY, fastest = 0;

  for (int device = 0; device < node->n_devices; device++) {
    slowest = MIN (slowest, node->port[device]);
    fastest = MAX (fastest, node->port[device]);
  }
  if (slowest < fastest)
    tutti_import_remark (import, "devices reach the switch at %g to %g GB/s; all get the least",
                         slowest / 1e9, fastest / 1e9);
  if (node->n_devices == 1) {
    tutti_import_drop (import, "intra");
  } else if (slowest > 0) {
    tutti_import_kind (import, "intra", "switch");
    put_link_rate (import, slowest, node->why_links);
  } else {
    put_meshes (import, node);
  }
}
