/* Algorithms from shared objects written against include/tutti/plugin.h. */
#pragma once

#include "algos/recipe/algorithm.h"

#include <tutti/plugin.h>

#define TUTTI_PLUGIN_MAX_LOOPS_IN_FLIGHT 64
#define TUTTI_PLUGIN_MAX_RECV_BUFFER (1 << 20)

/* Checks @plugin, which came from @path. Returns: (transfer full): an algorithm that borrows it. */
TuttiAlgorithm *tutti_plugin_algorithm (const char *path, const TuttiPlugin *plugin,
                                        GError **error);

/* A TuttiUserLoader. */
TuttiAlgorithm *tutti_plugin_load (const char *path, const char *contents, size_t length,
                                   GError **error);

/* These serve the algorithm, whose data is the TuttiPlugin. */
gboolean tutti_plugin_prepare (TuttiRecipe *recipe, const TuttiCall *call, GError **error);
void tutti_plugin_start (const TuttiRecipe *recipe, const TuttiCall *call, TuttiWriter *writer);

/* The levels of a prepared @recipe. */
const TuttiLayout *tutti_plugin_layout (const TuttiRecipe *recipe);

/* What @loop is being written for. */
const TuttiRecipe *tutti_plugin_recipe (const TuttiPluginLoop *loop);
const TuttiCall *tutti_plugin_call (const TuttiPluginLoop *loop);
