/* The matrix that `nvidia-smi topo -m` prints. It has no rates, so all of them are assumed. */
#include "topologies/import/import-private.h"

#include <string.h>

#define NVLINK_RATE 25e9
#define BLACKWELL_NVLINK_RATE 50e9
#define PCIE_RATE 31.5e9

/* No GPU has more, so a row that adds up to more counts the same links for every peer. */
enum { MAX_NVLINKS = 18 };
enum { MAX_BYTES = 1 << 20, MAX_COLUMNS = 512 };

static gboolean
is_cell (const char *word)
{
  return tutti_matches ("(?i)^(X|NV\\d{1,3}|PIX|PXB|PHB|NODE|SYS|SOC|C2C)$", word);
}

typedef struct {
  TuttiImportedNode node;
  int n_columns, n_rows;
  double nvlink_rate;
  int most_nvlinks;
  int n_switched, n_near_a_nic; /* GPUs */
  GHashTable *near_nics;        /* the columns of those that share a PCIe switch with a GPU */
} Matrix;

static gboolean
shares_pcie_switch (const char *cell)
{
  return tutti_matches ("(?i)^(PIX|PXB)$", cell);
}

static void
read_nvlinks (Matrix *matrix, int gpu, char **cells)
{
  TuttiImportedNode *node = &matrix->node;
  int total = 0, most = 0;

  for (int peer = 0; peer < node->n_devices; peer++) {
    const int links = tutti_matches ("(?i)^NV", cells[peer])
                          ? (int) g_ascii_strtoll (cells[peer] + 2, NULL, 10)
                          : 0;
    node->direct[gpu][peer] = links * matrix->nvlink_rate;
    total += links;
    most = MAX (most, links);
  }
  matrix->most_nvlinks = MAX (matrix->most_nvlinks, most);
  if (total <= MAX_NVLINKS || total == most)
    return;
  matrix->n_switched++;
  node->port[gpu] = most * matrix->nvlink_rate;
  /* These count if some other GPU is not on the switch. */
  for (int peer = 0; peer < node->n_devices; peer++)
    node->direct[gpu][peer] *= (double) most / total;
}

static void
read_gpu (Matrix *matrix, int gpu, char **cells)
{
  gboolean is_near_a_nic = FALSE;

  read_nvlinks (matrix, gpu, cells);
  matrix->node.pcie_switch[gpu] = gpu;
  for (int peer = gpu; peer-- > 0;)
    if (shares_pcie_switch (cells[peer]))
      matrix->node.pcie_switch[gpu] = matrix->node.pcie_switch[peer];
  for (int nic = matrix->node.n_devices; nic < matrix->n_columns; nic++)
    if (shares_pcie_switch (cells[nic])) {
      g_hash_table_add (matrix->near_nics, GINT_TO_POINTER (nic));
      is_near_a_nic = TRUE;
    }
  matrix->n_near_a_nic += is_near_a_nic;
}

static gboolean
read_row (Matrix *matrix, char **words, GError **error)
{
  const int row = matrix->n_rows++;
  int n_cells = 0;

  while (words[1 + n_cells] != NULL && is_cell (words[1 + n_cells]))
    n_cells++;
  if (n_cells != matrix->n_columns)
    return tutti_refuse (error,
                         "%.40s has %d cells such as NV12, PIX or SYS, but there are %d devices",
                         words[0], n_cells, matrix->n_columns);
  if (row >= n_cells || !tutti_matches ("(?i)^X$", words[1 + row]))
    return tutti_refuse (error, "%.40s must have its X in column %d; a row is missing or repeated",
                         words[0], row + 1);
  if (row < matrix->node.n_devices)
    read_gpu (matrix, row, words + 1);
  return TRUE;
}

static gboolean
read_header (Matrix *matrix, char **words, GError **error)
{
  while (*words != NULL && g_ascii_strcasecmp (*words, "GPU0") != 0)
    words++;
  for (; *words != NULL && !tutti_matches ("(?i)^(CPU|NUMA)", *words); words++) {
    if (++matrix->n_columns > MAX_COLUMNS)
      return tutti_refuse (error, "more than the limit of %d GPUs and NICs", MAX_COLUMNS);
    matrix->node.n_devices += tutti_matches ("(?i)^GPU\\d+$", *words);
  }
  return matrix->node.n_devices <= TUTTI_MAX_NODE_DEVICES ||
         tutti_refuse (error, "more than the limit of %d GPUs", TUTTI_MAX_NODE_DEVICES);
}

/* A label such as "GPU Topology:" may stand before it. */
static gboolean
is_header (char **words)
{
  for (char **word = words; *word != NULL; word++)
    if (g_ascii_strcasecmp (*word, "GPU0") == 0)
      return word == words || g_str_has_suffix (word[-1], ":");
  return FALSE;
}

static gboolean
read_matrix (Matrix *matrix, const char *text, GError **error)
{
  g_autofree char *plain = tutti_regex_replace (TUTTI_REGEX ("\\x1b?\\[\\d+m"), " ", text);
  g_auto (GStrv) lines = tutti_import_lines (plain, "");

  for (int i = 0; lines[i] != NULL && matrix->n_rows < MAX (matrix->n_columns, 1); i++) {
    g_auto (GStrv) words = tutti_text_words (lines[i], " \t|,;>\"");
    if (words[0] == NULL || (matrix->n_columns == 0 && !is_header (words)))
      continue;
    const gboolean is_row = words[1] != NULL && is_cell (words[1]);
    if (matrix->n_columns == 0 ? !is_row && !read_header (matrix, words, error)
                               : is_row && !read_row (matrix, words, error))
      return tutti_fail_at (error, "line %d: ", i + 1);
  }
  if (matrix->n_columns == 0)
    return tutti_refuse (error, "the matrix lacks its header, which starts with GPU0");
  /* The NICs' rows add nothing, and are often left out of a pasted copy. */
  return matrix->n_rows >= matrix->node.n_devices ||
         tutti_refuse (error, "the matrix has %d columns but %d rows", matrix->n_columns,
                       matrix->n_rows);
}

/* A GPU sends through its nearest NIC, so where each has one on its switch the others stay idle. */
static void
put_nics (TuttiImport *import, const Matrix *matrix)
{
  const int n_nics = matrix->n_columns - matrix->node.n_devices;
  const gboolean all_are_near = matrix->n_near_a_nic == matrix->node.n_devices;
  const int n_used = all_are_near ? (int) g_hash_table_size (matrix->near_nics) : n_nics;

  if (n_nics == 0)
    return;
  tutti_import_number (import, "nic.per_node", n_used);
  if (n_used < n_nics)
    tutti_import_remark (import, "%d NICs share no PCIe switch with a GPU, and are left out",
                         n_nics - n_used);
  else
    tutti_import_remark (import, "every NIC counts, even one that serves storage or management");
}

gboolean
tutti_import_smi (TuttiImport *import, const char *text, GError **error)
{
  g_autoptr (TuttiCluster) base = tutti_import_so_far (import);
  const gboolean is_blackwell = base != NULL && base->vendor.generation == TUTTI_BLACKWELL;
  g_autoptr (GHashTable) near_nics = g_hash_table_new (NULL, NULL);
  g_autofree Matrix *matrix = g_new0 (Matrix, 1);
  TuttiImportedNode *node = &matrix->node;

  matrix->nvlink_rate = is_blackwell ? BLACKWELL_NVLINK_RATE : NVLINK_RATE;
  matrix->near_nics = near_nics;
  if (strlen (text) > MAX_BYTES)
    return tutti_refuse (error, "larger than the limit of 1 MiB; keep only the matrix");
  if (!read_matrix (matrix, text, error))
    return FALSE;

  tutti_import_remark (import, "an nvidia-smi matrix: %d GPUs, %d NICs, up to %d NVLinks a pair",
                       node->n_devices, matrix->n_columns - node->n_devices, matrix->most_nvlinks);
  if (node->n_devices > 2 && matrix->most_nvlinks > 0)
    tutti_import_remark (import, "it does not say how NVLinks run; so %s",
                         matrix->n_switched > 0 ? "many are taken to share a switch"
                                                : "few are taken to be direct");
  node->pcie = PCIE_RATE;
  node->why_links = is_blackwell ? "50 GB/s an NVLink, as on Blackwell"
                                 : "25 GB/s an NVLink, as from V100 to H100";
  node->why_pcie = "PCIe 4 x16";
  if (!tutti_import_resize (import, node->n_devices, error))
    return FALSE;
  tutti_import_node (import, node);
  put_nics (import, matrix);
  return TRUE;
}
