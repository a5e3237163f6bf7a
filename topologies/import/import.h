/* Makes a cluster of other tools' descriptions. Each file changes the fields that it speaks of, so
 * one may give the node and another the fabric. docs/reference/importing.md has the formats. */
#pragma once

#include "topologies/cluster/cluster.h"
#include "topologies/description/load.h"

#define TUTTI_MAX_IMPORT_BYTES ((size_t) 64 << 20)

typedef struct TuttiImport TuttiImport;

/* @base, which may be NULL, gives what no file says. If it @may_be_graph, links that do not fit
 * like nodes are kept as a graph, to which no further file can add. */
TuttiImport *tutti_import_new (const TuttiCluster *base, gboolean may_be_graph);
void tutti_import_free (TuttiImport *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiImport, tutti_import_free)

/* Returns: whether @text looks like another tool's file. */
gboolean tutti_import_recognises (const char *text);

/* Tells the format by the contents. */
gboolean tutti_import_read (TuttiImport *import, const char *path, GError **error);

/* Gives in @remarks (transfer full) what each file held, what the cluster cannot hold of that,
 * and every field that had to be assumed. The cluster's notes and sources say the same. */
TuttiCluster *tutti_import_finish (TuttiImport *import, const TuttiClusterOverrides *overrides,
                                   char ***remarks, GError **error);
