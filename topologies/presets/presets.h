/* The files of topologies/presets/, which the build puts into the library. Each list of names ends
 * with NULL. */
#pragma once

/* Cluster files. */
extern const char *const tutti_preset_names[];
extern const char *const tutti_preset_texts[];

/* Parts of cluster files: the costs that scripts/fit/costs.py has fitted for a kind of hardware. */
extern const char *const tutti_fitted_names[];
extern const char *const tutti_fitted_texts[];
