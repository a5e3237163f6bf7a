#include "algos/schedule/reduced.h"

#include "base/core/arith.h"

/* Enough rounds of a node's fast and slow hops that the first and last hardly count. */
enum { NODES_PASSED = 48 };

int
tutti_reduced_steps (int n_steps, int ranks_per_node)
{
  return MIN (n_steps, NODES_PASSED * ranks_per_node);
}

int
tutti_thin_tree_size (int p)
{
  return 1 + 2 * tutti_ceil_log2 (p);
}

/* The inner members are those of the whole tree's longest path, so hops span what they really do.
 */
int
tutti_thin_tree_label (int p, int index)
{
  if (index == 0)
    return 0;

  const int inner = 1 << (tutti_ceil_log2 (p) - 1 - (index - 1) / 2);
  if (index % 2 == 1)
    return inner;
  /* Any members that are left will do for the leaves; these are near their twins. */
  return inner >= 4 ? inner - 1 : inner + 4;
}
