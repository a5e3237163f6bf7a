#pragma once

#include "algos/synth/synth.h"
#include "algos/templates/view.h"
#include "base/core/arith.h"

/* What a forest asks of the links and devices, for each byte that its teams move. */
typedef struct {
  double seconds; /* of the busiest link */
  double ramp;    /* the loops that are lost while the pipeline fills and drains */
  double latency; /* of the slowest edge */
  int n_steps;
  gboolean is_symmetric; /* the cluster is a graph, and has the shifts of the forest */
  gboolean shares_links; /* some edges pass through switches */
  /* Of the device with the most. */
  double n_messages, n_peers, reduced;
} TuttiForestLoad;

TuttiForestLoad tutti_forest_load (const TuttiForest *forest, const TuttiCluster *cluster);

/* Returns: the step at which a chunk crosses the edge above a device at @depth. */
static inline int
tutti_forest_step (const TuttiForest *forest, gboolean is_in, int depth)
{
  return is_in ? forest->in_depth - depth : forest->in_depth + depth - 1;
}

/* A rank's scratch holds this many chunks of each tree: one that arrives, one that is reduced or
 * sent on, and one to spare. */
#define TUTTI_FOREST_SLOTS 3

/* Returns: the elements of one slot, on the rank that needs the most. */
uint64_t tutti_forest_slot (const TuttiRecipe *recipe, const TuttiCall *call);

/* The two writers: for the operators whose ranks know all counts, and for the others. */
void tutti_forest_start_trees (const TuttiRecipe *recipe, const TuttiCall *call,
                               TuttiWriter *writer);
void tutti_forest_start_stripes (const TuttiRecipe *recipe, const TuttiCall *call,
                                 TuttiWriter *writer);

/* Long shares start on multiples of 16 bytes, which GPUs read fastest. */
static inline uint64_t
tutti_share_grain (uint64_t count, size_t element_size)
{
  return count * element_size >= 4096 ? 16 / element_size : 1;
}

static inline uint64_t
tutti_share_boundary (uint64_t weight, uint64_t total, uint64_t count, size_t element_size)
{
  const uint64_t exact = tutti_scale (count, weight, total);

  return weight < total ? exact - exact % tutti_share_grain (count, element_size) : exact;
}

/* Returns: the part of @count elements that @tree carries. */
static inline TuttiSpan
tutti_forest_share (const TuttiForestTree *tree, uint64_t count, size_t element_size)
{
  const uint64_t start = tutti_share_boundary (tree->before, tree->total, count, element_size);
  const uint64_t end =
      tutti_share_boundary (tree->before + tree->weight, tree->total, count, element_size);

  return (TuttiSpan){ start, end - start };
}
