/* From the name in a choice to a recipe. */
#pragma once

#include "algos/recipe/algorithm.h"

/* Finds what @choice names: one of tutti's algorithms, `vendor`, or a user's file. Sets the
 * choice's digest, which only a file has. */
gboolean tutti_algorithm_resolve (TuttiChoice *choice, TuttiOperator op, TuttiAlgorithmSpec *spec,
                                  GError **error);

/* tutti_recipe_new() for a checked call, and a choice that names its algorithm. */
TuttiRecipe *tutti_recipe_named (const TuttiTeam *team, const TuttiCall *call,
                                 const TuttiChoice *choice, TuttiLimits limits, GError **error);
