#include "algos/schedule/reduced.h"

#include "base/core/arith.h"

#include <math.h>

/* A jump ends for all members at once, which shows unless it is many steps long. */
enum { STEPS_PER_WRITTEN = 4 };

int
tutti_reduced_steps (const TuttiReducedForm *reduced, int n_steps)
{
  if (reduced == NULL || reduced->ring_steps == 0)
    return n_steps;
  return n_steps / (reduced->merges_evenly ? 1 : STEPS_PER_WRITTEN) >= reduced->ring_steps
             ? reduced->ring_steps
             : n_steps;
}

double
tutti_reduced_stride (const TuttiReducedForm *reduced, uint64_t n_written)
{
  return reduced != NULL && reduced->streams
             ? 1 + (double) reduced->skipped_loops / (double) (n_written - 1)
             : 1;
}

uint64_t
tutti_reduced_span (const TuttiReducedForm *reduced, uint64_t n_written, uint64_t n_loops)
{
  return (uint64_t) ceil ((double) n_loops / tutti_reduced_stride (reduced, n_written));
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
