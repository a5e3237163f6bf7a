/* Algorithms from shared objects written against include/tutti/plugin.h. */
#pragma once

#include "algos/recipe/algorithm.h"

/* A TuttiUserLoader. */
TuttiAlgorithm *tutti_plugin_load (const char *path, const char *contents, size_t length,
                                   GError **error);

/* These serve the algorithm, whose data is the TuttiPlugin. */
gboolean tutti_plugin_prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error);
void tutti_plugin_start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer);
