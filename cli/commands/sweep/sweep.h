/* The parts of `tutti sweep`. A point of the grid is a command line of another command. */
#pragma once

#include "base/text/json.h"
#include "cli/options/options.h"

#define TUTTI_MAX_POINTS 100000

/* Returns: (transfer full): the items of @text, cut at commas outside brackets and quotes. */
char **tutti_sweep_split (const char *text);

/* Appends @item to @values, or all that it stands for if it is a range. */
gboolean tutti_sweep_expand (const char *item, GPtrArray *values, GError **error);

/* Returns: whether all of @text is a finite number. */
gboolean tutti_sweep_number (const char *text, double *value);

/* An option, or one key of --set or --param, with its values. */
typedef struct {
  char *option; /* without its dashes */
  char *key;    /* or NULL */
  char *column;
  gboolean is_flag; /* its values are then "true" and "false" */
  gboolean names_files;
  GPtrArray *values;
  GHashTable *ignored_by; /* the values of --algo that lack this parameter; or NULL */
  guint stride;           /* points from one value to the next */
} TuttiAxis;

/* Under --draws or --mend, each combination of the axes becomes several points in a row. The first
 * has a perfect cluster. The draws of each scenario follow: the cluster as it is; with one
 * imperfection mended, for each in turn; and with only one left, for each in turn. */
typedef struct {
  int n_draws;          /* 0 if nothing is drawn anew */
  char **imperfections; /* those to mend; NULL without --mend */
  guint n_points;       /* of one combination; 1 without those options */
} TuttiTrials;

typedef struct {
  const TuttiCommand *command;
  TuttiTrials trials;
  GPtrArray *axes;      /* of TuttiAxis, in the order typed; the last changes fastest */
  GPtrArray *arguments; /* words that every point gets */
  guint n_points;
} TuttiGrid;

TuttiGrid *tutti_grid_new (const TuttiCommand *command);
void tutti_grid_free (TuttiGrid *grid);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiGrid, tutti_grid_free)

/* @text is NULL for a flag that stands alone. */
gboolean tutti_grid_add (TuttiGrid *grid, const TuttiOption *option, const char *text,
                         GError **error);

/* Looks up the algorithms' parameters, and counts the points. */
gboolean tutti_grid_finish (TuttiGrid *grid, GError **error);

/* Returns: (transfer full): the command line of @point. */
char **tutti_grid_words (const TuttiGrid *grid, guint point);

static inline guint
tutti_axis_place (const TuttiAxis *axis, guint point)
{
  return point / axis->stride % axis->values->len;
}

/* Reads --draws and --mend, and multiplies the points of the finished @grid. */
gboolean tutti_trials_add (TuttiGrid *grid, const TuttiOptions *options, GError **error);

/* Appends the settings that make a combination's cluster that of @point. */
void tutti_trials_append (const TuttiTrials *trials, guint point, GPtrArray *words);

static inline guint
tutti_trials_count_mended (const TuttiTrials *trials)
{
  return trials->imperfections != NULL ? g_strv_length (trials->imperfections) : 0;
}

/* Returns: (transfer full): by word of a point, the files that it names, as they are now. */
GHashTable *tutti_inputs_new (const TuttiGrid *grid);

/* Returns: a digest of the files that @word names; empty if it names none. */
const char *tutti_inputs_digest (GHashTable *inputs, const char *word);

/* Fails if a file that @words name has changed. */
gboolean tutti_inputs_check (GHashTable *inputs, char *const *words, GError **error);

/* Returns: (transfer full): a digest of the contents of those that are regular files. */
char *tutti_digest_files (const char *const *paths, guint n_paths);

typedef enum {
  TUTTI_POINT_DONE = 'D',
  TUTTI_POINT_REFUSED = 'R', /* as bad input, so it would be again */
  TUTTI_POINT_FAILED = 'F',
} TuttiPointState;

typedef struct {
  TuttiPointState state;
  char text[]; /* the command's JSON, or why it failed */
} TuttiPointResult;

/* The results so far, by what each point asked. With a folder they outlast the process. */
typedef struct TuttiJournal TuttiJournal;

/* Borrows @grid. @folder may be NULL; each @part of a sweep writes a file of its own there. */
TuttiJournal *tutti_journal_open (const TuttiGrid *grid, const char *folder, int part,
                                  GError **error);
void tutti_journal_free (TuttiJournal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (TuttiJournal, tutti_journal_free)

/* Returns: NULL if @point has none yet. */
const TuttiPointResult *tutti_journal_find (const TuttiJournal *journal, guint point);

/* Fails if the files of @point have changed since the journal was opened. */
gboolean tutti_journal_add (TuttiJournal *journal, guint point, TuttiPointState state,
                            const char *text, GError **error);

/* Publishes this part's results, and takes in those of the others. */
gboolean tutti_journal_exchange (TuttiJournal *journal, GError **error);

/* Leaves a folder that holds results of other points, which a mistyped command must not cost. */
void tutti_journal_remove (TuttiJournal *journal);

typedef struct {
  int part, n_parts; /* the former from 0 */
  int n_jobs;
  int timeout; /* seconds a point */
} TuttiShare;

/* Finds this process's share in the options @part and @jobs, else in its environment. */
gboolean tutti_share_read (TuttiShare *share, const char *part, const char *jobs, GError **error);

/* Runs the points of @share that @journal lacks, each in a process of its own. */
gboolean tutti_sweep_run (const TuttiGrid *grid, const TuttiShare *share, TuttiJournal *journal,
                          GError **error);

/* Returns: (transfer full): a list of the command's rows, or NULL for a @point that failed. */
cJSON *tutti_sweep_rows (const TuttiJournal *journal, guint point);

/* Returns: (transfer full): the rows of a complete @journal. */
TuttiTable *tutti_sweep_table (const TuttiGrid *grid, const TuttiJournal *journal);

/* Gives the newest row a field of the command's. */
void tutti_sweep_field (TuttiTable *table, const char *key, const cJSON *value);

/* Gives the newest row the values that the axes have at @point. */
void tutti_sweep_axes (TuttiTable *table, const TuttiGrid *grid, guint point);

/* Returns: (transfer full): what the trials of a complete @journal say of each combination.
 * @n_empty counts the combinations in which no trial has a time. */
TuttiTable *tutti_trials_table (const TuttiGrid *grid, const TuttiJournal *journal, guint *n_empty);

/* Does nothing unless @options ask for a report. */
gboolean tutti_sweep_report (const TuttiGrid *grid, const TuttiJournal *journal,
                             const TuttiTable *table, const TuttiOptions *options, GError **error);
