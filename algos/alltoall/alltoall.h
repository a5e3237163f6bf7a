/* The algorithms that move a block for each pair of ranks. */
#pragma once

#include "algos/recipe/algorithm.h"

/* All-to-all, and batches of sends and receives. */
extern const TuttiAlgorithm tutti_exchange_mesh, tutti_exchange_pairwise, tutti_exchange_bruck,
    tutti_exchange_hierarchical;

/* For all-to-all algorithms that treat every rank alike. */
void tutti_exchange_symmetry (const TuttiRecipe *recipe, const TuttiCall *call,
                              TuttiSymmetry *symmetry);
