/* The readers behind load.h. Those of one text start their errors with the line, and those of a
 * file for each rank with the path. */
#pragma once

#include "sim/workload/workload.h"

#define TUTTI_MAX_WORKLOAD_BYTES ((size_t) 1 << 30)

/* Of one computation: about a year. */
#define TUTTI_MAX_ACTION_SECONDS 3e7

gboolean tutti_text_is_aicb (const char *text);
TuttiWorkload *tutti_aicb_parse (const char *text, TuttiWorkloadDefaults defaults, GError **error);
TuttiWorkload *tutti_simai_parse (const char *text, TuttiWorkloadDefaults defaults, GError **error);

/* Also true of the traces that PyTorch writes, which the Chakra reader refuses by name. */
gboolean tutti_text_is_json_trace (const char *text);

/* @paths has a file for each rank, in order. Chakra's reader also takes NULL for any but the first.
 */
TuttiWorkload *tutti_chakra_load (const GPtrArray *paths, TuttiWorkloadDefaults defaults,
                                  GError **error);
TuttiWorkload *tutti_recording_load (const GPtrArray *paths, GError **error);
