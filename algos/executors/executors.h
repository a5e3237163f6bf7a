/* The executors, which make algorithms out of templates. */
#pragma once

#include "algos/recipe/algorithm.h"

extern const TuttiAlgorithm tutti_parallel, tutti_sequence, tutti_pipeline, tutti_concurrent;

/* Returns: the algorithm that is @template over all ranks. */
TuttiAlgorithm tutti_single_algorithm (const TuttiTemplate *template);

/* The split that HCCL works out from its ports, in eighths, for a recipe of `parallel`. */
double tutti_parallel_port_split (const TuttiRecipe *recipe);
