/* Users' own algorithms, from files. */
#pragma once

#include "algos/recipe/algorithm.h"

gboolean tutti_user_names_file (const char *algo);

/* Loads the file that @choice names, checks its digest and records it in @choice.
 * Returns: an algorithm that lasts as long as the process, since schedules may. */
const TuttiAlgorithm *tutti_user_load (TuttiChoice *choice, GError **error);

/* Runs the checker on all ranks' schedules of @recipe. */
gboolean tutti_user_prove (const TuttiRecipe *recipe, const TuttiCall *call, GError **error);
