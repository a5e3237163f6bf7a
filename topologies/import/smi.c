/* The matrix that `nvidia-smi topo -m` prints. It has no rates, so all of them are assumed. */
#include "topologies/import/reader.h"

#include <stdlib.h>
#include <string.h>

#define NVLINK_RATE 25e9
#define PCIE_RATE 31.5e9

/* No GPU has more, so a row that adds up to more counts the same links for every peer. */
enum { MOST_NVLINKS = 18 };

static gboolean
is_one_of (const char *cell, const char *pattern)
{
  return g_regex_match_simple (pattern, cell, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static gboolean
is_cell (const char *word)
{
  return is_one_of (word, "^(X|NV\\d{1,3}|PIX|PXB|PHB|NODE|SYS|SOC)$");
}

typedef struct {
  TuttiImportedNode node;
  int n_columns, n_rows;
  int least_nvlinks, most_nvlinks;
} Matrix;

static void
read_gpu (Matrix *matrix, int gpu, char **cells)
{
  matrix->node.pcie_switch[gpu] = gpu;
  for (int peer = matrix->node.n_devices; peer-- > 0;) {
    const int links = is_one_of (cells[peer], "^NV") ? (int) strtol (cells[peer] + 2, NULL, 10) : 0;
    if (peer == gpu)
      continue;
    matrix->node.direct[gpu][peer] = links * NVLINK_RATE;
    matrix->least_nvlinks = MIN (matrix->least_nvlinks, links);
    matrix->most_nvlinks = MAX (matrix->most_nvlinks, links);
    if (peer < gpu && is_one_of (cells[peer], "^(PIX|PXB)$"))
      matrix->node.pcie_switch[gpu] = matrix->node.pcie_switch[peer];
  }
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
  if (row >= n_cells || !is_one_of (words[1 + row], "^X$"))
    return tutti_refuse (error, "%.40s must have its X in column %d; a row is missing or repeated",
                         words[0], row + 1);
  if (row < matrix->node.n_devices)
    read_gpu (matrix, row, words + 1);
  return TRUE;
}

static gboolean
read_header (Matrix *matrix, char **words, GError **error)
{
  for (; *words != NULL && !is_one_of (*words, "^CPU$"); words++) {
    matrix->n_columns++;
    matrix->node.n_devices += is_one_of (*words, "^GPU\\d+$");
  }
  return matrix->node.n_devices <= TUTTI_MAX_NODE_DEVICES ||
         tutti_refuse (error, "more than the limit of %d GPUs", TUTTI_MAX_NODE_DEVICES);
}

static gboolean
read_matrix (Matrix *matrix, const char *text, GError **error)
{
  g_autoptr (GRegex) escapes = g_regex_new ("\\x1b?\\[\\d+m", G_REGEX_RAW, 0, NULL);
  g_autofree char *plain = g_regex_replace_literal (escapes, text, -1, 0, " ", 0, NULL);
  g_auto (GStrv) lines = tutti_import_lines (plain, "");

  for (int i = 0; lines[i] != NULL && matrix->n_rows < MAX (matrix->n_columns, 1); i++) {
    g_auto (GStrv) words = tutti_import_words (lines[i], " \t");
    if (words[0] == NULL)
      continue;
    const gboolean is_row = words[1] != NULL && is_cell (words[1]);
    if (matrix->n_columns == 0
            ? !is_row && is_one_of (words[0], "^GPU0$") && !read_header (matrix, words, error)
            : is_row && !read_row (matrix, words, error)) {
      g_prefix_error (error, "line %d: ", i + 1);
      return FALSE;
    }
  }
  if (matrix->n_columns == 0)
    return tutti_refuse (error, "the matrix lacks its header, which starts with GPU0");
  return matrix->n_rows == matrix->n_columns ||
         tutti_refuse (error, "the matrix has %d columns but %d rows", matrix->n_columns,
                       matrix->n_rows);
}

gboolean
tutti_import_smi (TuttiImport *import, const char *text, GError **error)
{
  g_autofree Matrix *matrix = g_new0 (Matrix, 1);
  TuttiImportedNode *node = &matrix->node;

  matrix->least_nvlinks = G_MAXINT;
  if (!read_matrix (matrix, text, error))
    return FALSE;

  const int n_nics = matrix->n_columns - node->n_devices, links = matrix->most_nvlinks;
  tutti_import_remark (import, "an nvidia-smi matrix: %d GPUs, %d NICs, up to %d NVLinks a pair",
                       node->n_devices, n_nics, links);
  if (links == matrix->least_nvlinks && node->n_devices > 2 && links > 0) {
    const gboolean is_switched = links * (node->n_devices - 1) > MOST_NVLINKS;
    for (int gpu = 0; gpu < node->n_devices && is_switched; gpu++)
      node->port[gpu] = links * NVLINK_RATE;
    tutti_import_remark (import, "it does not say how NVLinks run; so %s",
                         is_switched ? "many are taken to share a switch"
                                     : "few are taken to be direct");
  }
  node->pcie = PCIE_RATE;
  node->why_links = "25 GB/s an NVLink, as from V100 to H100";
  node->why_pcie = "PCIe 4 x16";
  if (!tutti_import_resize (import, node->n_devices, error))
    return FALSE;
  tutti_import_node (import, node);
  if (n_nics > 0) {
    tutti_import_number (import, "nic.per_node", n_nics);
    tutti_import_remark (import, "every NIC counts, even one that serves storage or management");
  }
  return TRUE;
}
