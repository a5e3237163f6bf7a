/* The textbook networks, as clusters in the graph form. */
#pragma once

#include "topologies/cluster/cluster.h"

/* As the user wrote them. docs/reference/graphs.md has the meanings. */
typedef struct {
  const char *kind, *sizes;
  const char *bandwidths, *latencies; /* lists with an entry for each tier of links, or NULL */
  int per_switch;                     /* devices; 0 joins the devices directly */
} TuttiGeneratorSpec;

/* Returns: (transfer full): the description. */
cJSON *tutti_generate (const TuttiGeneratorSpec *spec, GError **error);
