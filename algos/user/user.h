/* Users' own algorithms, from files. */
#pragma once

#include "algos/algorithm.h"

/* Makes an algorithm of the file at @path, whose contents are given. */
typedef TuttiAlgorithm *(*TuttiUserLoader) (const char *path, const char *contents, size_t length,
                                            GError **error);

gboolean tutti_user_names_file (const char *algo);

/* Loads the file that @choice names, checks its digest and records it in @choice.
 * Returns: an algorithm that lasts as long as the process, since schedules may. */
const TuttiAlgorithm *tutti_user_load (TuttiChoice *choice, GError **error);

/* Runs the checker on all ranks' schedules of @recipe. */
gboolean tutti_user_prove (const TuttiRecipe *recipe, const TuttiCall *call, GError **error);
