#pragma once

#include "cli/options/options.h"

/* Appends the files at @paths to @measurements. @op, which may be NULL, and the size that @options
 * give serve where a file does not say. */
gboolean tutti_options_measurements (const TuttiOptions *options, char *const *paths,
                                     const char *op, const TuttiCluster *cluster,
                                     GArray *measurements, GError **error);
