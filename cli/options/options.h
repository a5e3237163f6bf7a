/* A command's options, kept as they were typed; study.h gives them their meaning. */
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
  TUTTI_OPTIONS_FORMAT = 1 << 6,    /* --format --wide */
  TUTTI_OPTIONS_OUTPUT = 1 << 7,    /* -o */
  TUTTI_OPTIONS_ARGUMENTS = 1 << 8, /* words that are no options */
  TUTTI_OPTIONS_REPORT = 1 << 14,   /* --report */
  TUTTI_OPTIONS_MEASURED = 1 << 15, /* --measured */
  TUTTI_OPTIONS_STUDY = TUTTI_OPTIONS_CLUSTER | TUTTI_OPTIONS_CALL | TUTTI_OPTIONS_CHOICE |
                        TUTTI_OPTIONS_PLAN | TUTTI_OPTIONS_FORMAT,
} TuttiOptionGroups;

#define TUTTI_MAX_OWN_OPTIONS 128

enum { TUTTI_EXIT_BAD_INPUT = 2 };

typedef struct {
  const char *name;
  const char *placeholder; /* NULL for a flag. With FILE in it, the option names a file */
  const char *help;
  char short_name;
} TuttiOption;

#define TUTTI_JOBS_OPTION                                                                          \
  {                                                                                                \
    "jobs", "N", "Simulations at once (default: one a core)", 'j'                                  \
  }

typedef struct TuttiOptions TuttiOptions;

/* A subcommand. One that fails after saying why returns FALSE with no error. */
typedef struct {
  const char *name;
  const char *brief;     /* for the list of commands */
  const char *arguments; /* for the usage line, such as "FILE..."; may be NULL */
  const char *summary;
  TuttiOptionGroups groups;
  TuttiOption own[TUTTI_MAX_OWN_OPTIONS];
  gboolean extends_plan;   /* so -o may name the file of --plan */
  gboolean checks_outputs; /* by itself, since only one of its ranks writes them */
  gboolean (*run) (TuttiOptions *options, GError **error);
  gboolean (*run_unparsed) (char **argv, GError **error); /* in place of that */
} TuttiCommand;

/* What was not given is NULL. Declare it as `g_auto (TuttiOptions) options = { 0 }`. */
struct TuttiOptions {
  const TuttiCommand *command;
  char **argv;                            /* borrowed */
  char *own_texts[TUTTI_MAX_OWN_OPTIONS]; /* read these two through tutti_option_text() */
  gboolean own_flags[TUTTI_MAX_OWN_OPTIONS];
  char *cluster, *nodes, *devices_per_node, **settings, *ranks;
  char **ops, **sizes, **shapes, *dtype, *redop, *root, *counts, *skew, *seed;
  char *algo, *target, *matcher, *engine, *split, *loop, *buffer, **parameters;
  gboolean in_place, deterministic, wide;
  char *plan, *fold_name, *format_name, *output, *report, **measured;
  char **arguments; /* never NULL after parsing */
  TuttiFormat format;
  TuttiFold fold;
  /* Set by a library for its host's own process. `sim` then returns FALSE, with no error, in place
   * of any work that may take long, write a file, load code or fork. */
  gboolean only_if_brief;
};

/* @argv starts with the command's name. --help prints and exits. */
gboolean tutti_options_parse (TuttiOptions *options, const TuttiCommand *command, char **argv,
                              GError **error);

/* Returns: the one called @name among @commands, which end with NULL. @what they are is for errors.
 */
const TuttiCommand *tutti_command_find (const TuttiCommand *const *commands, const char *name,
                                        const char *what, GError **error);

/* Parses @argv, and runs @command with it. */
gboolean tutti_command_run (const TuttiCommand *command, char **argv, GError **error);

/* Returns: the exit status for a command that has failed with @error, which may be NULL. */
int tutti_exit_status (const GError *error);

/* Returns: what was given for the command's own option @name, or NULL; "" for a flag. */
const char *tutti_option_text (const TuttiOptions *options, const char *name);

/* Reads the command's own option @name, if it was given. */
gboolean tutti_own_int (const TuttiOptions *options, const char *name, int min, int max, int *value,
                        GError **error);

/* Returns: (transfer full): all options of @command, as TuttiOption. */
GArray *tutti_command_options (const TuttiCommand *command);

void tutti_options_clear (TuttiOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (TuttiOptions, tutti_options_clear)
