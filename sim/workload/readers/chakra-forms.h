/* The readers of the forms of a Chakra trace, and what they share. */
#pragma once

#include "sim/workload/readers/chakra-file.h"

gboolean tutti_chakra_read_protobuf (TuttiChakraFile *file, const guint8 *data, size_t length,
                                     GError **error);
gboolean tutti_chakra_read_json (TuttiChakraFile *file, const char *text, GError **error);

/* Returns: a node without attributes, which lasts until the next is added. */
TuttiChakraNode *tutti_chakra_add_node (TuttiChakraFile *file, GError **error);

/* These apply to the last node, and pass over an attribute that is of no use. */
void tutti_chakra_add_need (TuttiChakraFile *file, uint64_t id);
void tutti_chakra_set_number (TuttiChakraFile *file, const char *name, int64_t value);
void tutti_chakra_set_text (TuttiChakraFile *file, const char *name, const char *text);
void tutti_chakra_set_list (TuttiChakraFile *file, const char *name, const int64_t *values,
                            size_t n_values);
void tutti_chakra_set_inputs (TuttiChakraFile *file, const char *values);
