/* Algorithms that the Python package has traced. Such a file is a plug-in as data: for each call
 * that it serves, it lists what every rank asks of its TuttiPluginLoop. */
#pragma once

#include "algos/recipe/algorithm.h"

#include <tutti/plugin.h>

#define TUTTI_TRACED_MAX_DEPTH 64

/* The parts @first to @end - 1 of @n_parts of an earlier span. Span 0 is the loop's data. */
typedef struct {
  int parent, n_parts, first, end;
  int depth;
} TuttiTracedSpan;

typedef enum {
  TUTTI_TRACED_FENCE,
  TUTTI_TRACED_SEND,
  TUTTI_TRACED_RECV,
  TUTTI_TRACED_RECV_REDUCE,
  TUTTI_TRACED_REDUCE_SCATTER, /* this one and the rest run a template */
  TUTTI_TRACED_ALL_GATHER,
  TUTTI_TRACED_ALL_REDUCE,
  TUTTI_TRACED_SCATTER,
  TUTTI_TRACED_GATHER,
  TUTTI_TRACED_REDUCE,
  TUTTI_TRACED_BROADCAST,
} TuttiTracedKind;

typedef struct {
  TuttiTracedKind kind;
  int span;
  int target; /* a peer, or a template's level */
  const char *template;
} TuttiTracedStep;

/* What tells a file's programs apart. Ranks are numbered by their positions in the layout. */
typedef struct {
  TuttiOperator op;
  int root;
  int sizes[TUTTI_MAX_LEVELS];
  double parameters[TUTTI_PLUGIN_MAX_PARAMETERS];
} TuttiTracedCall;

typedef struct {
  TuttiPlugin plugin; /* first, so that an algorithm's data leads here */
  const char *name;
  GArray *spans; /* of TuttiTracedSpan */
  GHashTable
      *programs; /* from a call's description to a GPtrArray of each rank's GArray of steps */
} TuttiTraced;

/* Returns: (transfer full): such as "reduce on 8 x 4 ranks, root 0, strands=2". */
char *tutti_traced_describe (const TuttiPlugin *plugin, const TuttiTracedCall *call);

/* Leaves the plug-in's write_loop unset. */
TuttiTraced *tutti_traced_read (const char *text, GError **error);
void tutti_traced_free (TuttiTraced *traced);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiTraced, tutti_traced_free)

/* A TuttiUserLoader. */
TuttiAlgorithm *tutti_traced_load (const char *path, const char *contents, size_t length,
                                   GError **error);
