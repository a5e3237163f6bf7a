/* The options that commands share, kept as they were typed; study.h gives them their meaning. */
#pragma once

#include "cli/output/table.h"
#include "sim/predict/simulate.h"

typedef enum {
  TUTTI_OPTIONS_CLUSTER = 1 << 0,   /* --cluster --nodes --devices-per-node --set */
  TUTTI_OPTIONS_RANKS = 1 << 1,     /* --ranks, and no need for a cluster */
  TUTTI_OPTIONS_CALL = 1 << 2,      /* --op --bytes --group --dtype ... */
  TUTTI_OPTIONS_CHOICE = 1 << 3,    /* --algo --split --loop --buffer ... */
  TUTTI_OPTIONS_PLAN = 1 << 4,      /* --plan */
  TUTTI_OPTIONS_FOLD = 1 << 5,      /* --fold */
  TUTTI_OPTIONS_FORMAT = 1 << 6,    /* --format */
  TUTTI_OPTIONS_OUTPUT = 1 << 7,    /* -o */
  TUTTI_OPTIONS_ARGUMENTS = 1 << 8, /* words that are no options */
  TUTTI_OPTIONS_REPORT = 1 << 14,   /* --report */
  TUTTI_OPTIONS_MEASURED = 1 << 15, /* --measured */
  TUTTI_OPTIONS_STUDY = TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_CALL | TUTTI_OPTIONS_CHOICE |
                        TUTTI_OPTIONS_PLAN | TUTTI_OPTIONS_FORMAT,
} TuttiOptionGroups;

typedef struct {
  const char *arguments; /* for the usage line, such as "FILE..."; may be NULL */
  const char *summary;
  TuttiOptionGroups groups;
  /* The command's own options, or NULL. Take values as G_OPTION_ARG_FILENAME, which leaves their
   * bytes alone, and read them with values.h. files.h says which of them count as files. */
  const GOptionEntry *entries;
  gboolean extends_plan;   /* so -o may name the file of --plan */
  gboolean checks_outputs; /* by itself, since only one of its ranks writes them */
} TuttiUsage;

/* What was not given is NULL. Declare it as `g_auto (TuttiOptions) options = { 0 }`. */
typedef struct {
  TuttiOptionGroups groups;
  char *cluster, *nodes, *devices_per_node, **settings, *ranks;
  char **ops, **sizes, **shapes, *dtype, *redop, *root, *counts, *skew, *seed;
  char *algo, *matcher, *engine, *split, *loop, *buffer, **parameters;
  gboolean in_place, deterministic;
  char *plan, *fold_name, *format_name, *output, *report, **measured;
  char **arguments; /* never NULL after parsing */
  TuttiFormat format;
  TuttiFold fold;
} TuttiOptions;

/* @argv starts with the command's name. --help prints and exits. */
gboolean tutti_options_parse (TuttiOptions *options, const TuttiUsage *usage, char **argv,
                              GError **error);

/* Returns: (transfer full): the GOptionEntry list of @command, for its names and help alone. */
GArray *tutti_options_of (const char *command, GError **error);

void tutti_options_clear (TuttiOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiOptions, tutti_options_clear)
