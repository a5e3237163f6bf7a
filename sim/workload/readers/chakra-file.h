/* One rank's Chakra execution trace, as far as a replay needs it. */
#pragma once

#include "base/core/list.h"

#include <stdint.h>

typedef enum {
  TUTTI_CHAKRA_METADATA = 1,
  TUTTI_CHAKRA_SEND = 5,
  TUTTI_CHAKRA_RECV,
  TUTTI_CHAKRA_COLLECTIVE
} TuttiChakraType;

typedef enum {
  TUTTI_CHAKRA_IS_CPU_OP,
  TUTTI_CHAKRA_COMM_TYPE,
  TUTTI_CHAKRA_COMM_SIZE,
  TUTTI_CHAKRA_COMM_SRC,
  TUTTI_CHAKRA_COMM_DST,
  TUTTI_CHAKRA_COMM_TAG,
  TUTTI_CHAKRA_NUM_OPS,
  TUTTI_CHAKRA_TENSOR_SIZE,
  TUTTI_CHAKRA_STEP,
  TUTTI_CHAKRA_N_NUMBERS
} TuttiChakraNumber;

/* What `tutti record` says of the whole job. */
typedef enum {
  TUTTI_CHAKRA_ROLES,
  TUTTI_CHAKRA_ROLE_STRIDE,
  TUTTI_CHAKRA_PEAK_MEMORY,
  TUTTI_CHAKRA_COMPILED,
  TUTTI_CHAKRA_N_FACTS
} TuttiChakraFact;

#define TUTTI_CHAKRA_MAX_SIZES 8

/* The attribute tutti_product or tutti_attention. */
typedef struct {
  gboolean is_attention;
  size_t n_sizes; /* as given, which may be more than are kept */
  int64_t sizes[TUTTI_CHAKRA_MAX_SIZES];
} TuttiChakraKernel;

typedef struct {
  const char *name; /* interned, or NULL */
  size_t kernel;    /* counts the file's from 1; 0 is none */
  uint64_t id, type, microseconds;
  int64_t numbers[TUTTI_CHAKRA_N_NUMBERS]; /* -1 where the attribute is absent */
  const char *group;                       /* pg_name or comm_group, or NULL */
  size_t first_need, n_needs;
} TuttiChakraNode;

typedef struct {
  TUTTI_LIST (TuttiChakraNode) nodes;
  TUTTI_LIST (uint64_t) needs; /* data_deps; ctrl_deps name callers, and may form cycles */
  TUTTI_LIST (TuttiChakraKernel) kernels;
  int64_t facts[TUTTI_CHAKRA_N_FACTS]; /* 0 where the attribute is absent */
  GPtrArray *metadata;                 /* the input values of its metadata nodes */
  GStringChunk *strings;
  gboolean limits_dimensions; /* some node's involved_dim leaves one out */
} TuttiChakraFile;

/* Whether @path is named as protobuf, plain or gzipped. Any other trace is JSON. */
gboolean tutti_chakra_is_protobuf (const char *path);

/* @paths are by rank, with NULL in the gaps. Only a recording's roles may leave any, and they are
 * then @stride apart. Errors start with a path.
 * Returns: (transfer full): the files, without gaps. */
GPtrArray *tutti_chakra_files_load (const GPtrArray *paths, int *stride, GError **error);
void tutti_chakra_file_free (TuttiChakraFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiChakraFile, tutti_chakra_file_free)

/* For the readers of the two forms. */

gboolean tutti_chakra_read_protobuf (TuttiChakraFile *file, const char *path, GError **error);
gboolean tutti_chakra_read_json (TuttiChakraFile *file, const char *text, GError **error);

/* Returns: the start of a node's name, as valid text; NULL for an empty one. */
const char *tutti_chakra_intern (const char *name, size_t length);

/* Returns: a node without attributes, which lasts until the next is added. */
TuttiChakraNode *tutti_chakra_add_node (TuttiChakraFile *file, GError **error);

/* These apply to the last node, and pass over an attribute that is of no use. */
void tutti_chakra_add_need (TuttiChakraFile *file, uint64_t id);
void tutti_chakra_set_number (TuttiChakraFile *file, const char *name, int64_t value);
void tutti_chakra_set_text (TuttiChakraFile *file, const char *name, const char *text);
void tutti_chakra_set_list (TuttiChakraFile *file, const char *name, const int64_t *values,
                            size_t n_values);
void tutti_chakra_set_inputs (TuttiChakraFile *file, const char *values);
