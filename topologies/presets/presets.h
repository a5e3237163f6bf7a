/* The cluster files of topologies/presets/, which the build puts into the library. */
#pragma once

extern const char *const tutti_preset_names[]; /* ends with NULL */
extern const char *const tutti_preset_texts[];
