/* Finds the members of a trace's process groups: from its metadata, or else as the ranks that name
 * the group. */
#pragma once

#include "sim/workload/readers/chakra-file.h"

#define TUTTI_CHAKRA_WORLD "all"

/* Returns: (transfer full): a GArray of ranks for the name of each group that @files, one a rank,
 * declare or use. An empty one is all ranks. */
GHashTable *tutti_chakra_groups (const GPtrArray *files);

/* Returns: the key in that table for a group's @name, which may be NULL. */
const char *tutti_chakra_group_key (const char *name);

/* The host's launch of a collective has its type too, but is none. */
static inline gboolean
tutti_chakra_is_collective (const TuttiChakraNode *node)
{
  return node->type == TUTTI_CHAKRA_COLLECTIVE &&
         (node->numbers[TUTTI_CHAKRA_COMM_TYPE] >= 0 || node->numbers[TUTTI_CHAKRA_IS_CPU_OP] <= 0);
}
