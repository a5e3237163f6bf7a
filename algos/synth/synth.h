/* The algorithm that runs a forest. */
#pragma once

#include "algos/recipe/algorithm.h"
#include "algos/synth/forest.h"

extern const TuttiAlgorithm tutti_synth;

gboolean tutti_choice_is_synth (const TuttiChoice *choice);

/* Returns: for how long the call keeps the busiest link busy. */
double tutti_synth_link_seconds (const TuttiRecipe *recipe, const TuttiCall *call);

/* Returns: whether a schedule of @recipe takes a path that the network would not choose itself. */
gboolean tutti_recipe_names_paths (const TuttiRecipe *recipe);
