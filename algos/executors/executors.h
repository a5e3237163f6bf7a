/* The built-in algorithms, for the registry. */
#pragma once

#include "algos/algorithm.h"

extern const TuttiAlgorithm tutti_parallel, tutti_sequence, tutti_pipeline, tutti_concurrent;

/* A template over all ranks. */
extern const TuttiAlgorithm tutti_single_mesh, tutti_single_mesh_oneshot, tutti_single_ordered,
    tutti_single_ring, tutti_single_nhr, tutti_single_bruck, tutti_single_rhd,
    tutti_single_doubling, tutti_single_pairwise, tutti_single_tree, tutti_single_double_tree,
    tutti_single_chain;

/* All-to-all, and batches of sends and receives. */
extern const TuttiAlgorithm tutti_exchange_mesh, tutti_exchange_pairwise, tutti_exchange_bruck,
    tutti_exchange_hierarchical;

/* For all-to-all algorithms that treat every rank alike. */
void tutti_exchange_symmetry (const TuttiRecipe *recipe, const TuttiCall *call,
                              TuttiSymmetry *symmetry);

/* The split that HCCL works out from its ports, in eighths, for a recipe of `parallel`. */
double tutti_parallel_port_split (const TuttiRecipe *recipe);
