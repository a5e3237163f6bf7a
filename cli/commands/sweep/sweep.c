/* tutti sweep: another command, once for each point of a grid of its options. */
#include "cli/commands/sweep/sweep.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/files.h"
#include "cli/options/options.h"
#include "cli/options/values.h"
#include "cli/output/console.h"

#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_TIMEOUT = 3600, N_OWN_OPTIONS = 5 };

static const TuttiCommand *const commands[] = { &tutti_sim_command,
                                                &tutti_tune_command,
                                                &tutti_verify_command,
                                                &tutti_capacity_command,
                                                &tutti_replay_command,
                                                &tutti_share_command,
                                                NULL };

/* The sweep has its own of these, and of the options that write a file. */
static const char *const kept_back[] = { "format", "wide", "jobs", "measured", NULL };

/* Adds to the sweep's own options those that the points of @grid may have. */
static void
inherit_options (TuttiCommand *sweep, TuttiGrid *grid)
{
  g_autoptr (GArray) all = tutti_command_options (grid->command);

  g_assert (N_OWN_OPTIONS + all->len < TUTTI_MAX_OWN_OPTIONS);
  g_ptr_array_add (grid->arguments, g_strdup ("--format=json"));
  sweep->groups |= grid->command->groups & TUTTI_OPTIONS_ARGUMENTS;
  sweep->groups |= grid->command == &tutti_sim_command ? TUTTI_OPTIONS_MEASURED : 0;
  for (guint i = 0, n = N_OWN_OPTIONS; i < all->len; i++) {
    const TuttiOption *option = &g_array_index (all, TuttiOption, i);
    if (g_str_equal (option->name, "jobs"))
      g_ptr_array_add (grid->arguments, g_strdup ("--jobs=1"));
    if (!g_strv_contains (kept_back, option->name) && !tutti_option_writes (option->name) &&
        !(g_str_equal (option->name, "plan") && grid->command->extends_plan))
      sweep->own[n++] = *option;
  }
}

static const TuttiOption *
find_option (const TuttiOption *options, const char *word)
{
  g_autofree char *name = g_strndup (word, strcspn (word, "="));

  for (; g_str_has_prefix (name, "--") && options->name != NULL; options++)
    if (g_str_equal (options->name, name + 2))
      return options;
  return NULL;
}

/* Makes axes of the @inherited options, in the order typed. Returns: (transfer full): the rest. */
static char **
take_axes (TuttiGrid *grid, const TuttiOption *inherited, char **words, GError **error)
{
  g_autoptr (GStrvBuilder) rest = g_strv_builder_new ();
  gboolean are_options = TRUE;

  g_strv_builder_add (rest, "sweep");
  for (; *words != NULL; words++) {
    are_options &= !g_str_equal (*words, "--");
    const TuttiOption *option = are_options ? find_option (inherited, *words) : NULL;
    const char *text = strchr (*words, '=');
    if (option == NULL) {
      g_strv_builder_add (rest, *words);
      continue;
    }
    if (text != NULL)
      text++;
    else if (option->placeholder != NULL && (text = *++words) == NULL)
      return tutti_refuse_null (error, "--%s needs a value", option->name);
    if (!tutti_grid_add (grid, option, text, error))
      return NULL;
  }
  return g_strv_builder_end (rest);
}

static gboolean
check_outputs (const TuttiGrid *grid, const TuttiOptions *options, GError **error)
{
  for (guint i = 0; i < grid->axes->len; i++) {
    const TuttiAxis *axis = grid->axes->pdata[i];
    for (guint k = 0; axis->names_files && k < axis->values->len; k++) {
      const char *value = axis->values->pdata[k];
      if (!tutti_output_spares ("output", options->output, axis->option, value, error) ||
          !tutti_output_spares ("report", options->report, axis->option, value, error))
        return FALSE;
    }
  }
  return TRUE;
}

static gboolean
read_options (TuttiGrid *grid, const TuttiCommand *sweep, TuttiOptions *options, char **words,
              GError **error)
{
  g_auto (GStrv) rest = take_axes (grid, sweep->own + N_OWN_OPTIONS, words, error);

  if (rest == NULL || !tutti_options_parse (options, sweep, rest, error) ||
      !check_outputs (grid, options, error))
    return FALSE;
  g_ptr_array_add (grid->arguments, g_strdup ("--"));
  for (char **word = options->arguments; *word != NULL; word++)
    g_ptr_array_add (grid->arguments, g_strdup (*word));
  return tutti_grid_finish (grid, error) && tutti_trials_add (grid, options, error);
}

static gboolean
write_rows (const TuttiTable *table, const TuttiOptions *options, GError **error)
{
  if (options->output == NULL)
    return tutti_table_print (table, options->format, error);

  g_autofree char *text = tutti_table_format (
      table, options->format_name != NULL                     ? options->format
             : tutti_has_extension (options->output, ".json") ? TUTTI_FORMAT_JSON
                                                              : TUTTI_FORMAT_CSV);
  return tutti_file_replace (options->output, text, strlen (text), error);
}

typedef struct {
  guint missing, refused, failed;
  const char *first_error;
} Tally;

static Tally
tally_points (const TuttiGrid *grid, const TuttiJournal *journal)
{
  Tally tally = { 0 };

  for (guint point = grid->n_points; point-- > 0;) {
    const TuttiPointResult *result = tutti_journal_find (journal, point);
    if (result == NULL) {
      tally.missing++;
    } else if (result->state != TUTTI_POINT_DONE) {
      ++*(result->state == TUTTI_POINT_REFUSED ? &tally.refused : &tally.failed);
      tally.first_error = result->text;
    }
  }
  return tally;
}

/* Every part looks for the others' results when it ends, so the last one finds them all. */
static gboolean
merge (const TuttiGrid *grid, const TuttiShare *share, TuttiJournal *journal,
       const TuttiOptions *options, GError **error)
{
  if (share->n_parts > 1 && !tutti_journal_exchange (journal, error))
    return FALSE;

  Tally tally = tally_points (grid, journal);
  if (tally.missing > 0) {
    tutti_note ("part %d of %d is done; %s will be written with the last %u of %u points",
                share->part + 1, share->n_parts, options->output, tally.missing, grid->n_points);
    return TRUE;
  }

  guint n_empty = 0;
  const gboolean has_trials = grid->trials.n_points > 1;
  g_autoptr (TuttiTable) table =
      has_trials ? tutti_trials_table (grid, journal, &n_empty) : tutti_sweep_table (grid, journal);
  if (tally.refused < grid->n_points &&
      (!write_rows (table, options, error) ||
       !tutti_sweep_report (grid, journal, table, options, error)))
    return FALSE;
  /* A draw whose faults stop the job is a result like any other. */
  if (has_trials && n_empty + tally.failed == 0 && tally.refused > 0) {
    tutti_note ("%u of %u points were refused, and count as stopped; the first: %s", tally.refused,
                grid->n_points, tally.first_error);
    tally = (Tally){ 0 };
  }
  if (tally.refused == grid->n_points)
    g_set_error_literal (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, tally.first_error);
  else if (tally.first_error != NULL)
    g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_FAULTY,
                 "%u of %u points failed, as their rows' `error` says; the first: %s",
                 tally.refused + tally.failed, grid->n_points, tally.first_error);
  /* This frees the errors' texts. A part that starts late still needs the others' results. */
  if (share->n_parts == 1 && tally.failed == 0)
    tutti_journal_remove (journal);
  return tally.refused + tally.failed == 0;
}

/* Returns: (transfer full): where results are kept meanwhile; NULL for a device or a pipe. */
static char *
journal_folder (const char *output)
{
  struct stat status;

  if (output == NULL || g_str_has_prefix (output, "/dev/std") ||
      (stat (output, &status) == 0 && !S_ISREG (status.st_mode)))
    return NULL;
  return g_strconcat (output, ".parts", NULL);
}

static gboolean
run_sweep (char **argv, GError **error)
{
  const gboolean is_named = argv[1] != NULL && argv[1][0] != '-';
  const TuttiCommand *command =
      tutti_command_find (commands, is_named ? argv[1] : "sim", "command to sweep", error);

  if (command == NULL)
    return FALSE;

  g_autoptr (TuttiGrid) grid = tutti_grid_new (command);
  g_auto (TuttiOptions) options = { 0 };
  TuttiCommand sweep = tutti_sweep_command;
  TuttiShare share = { .timeout = DEFAULT_TIMEOUT };
  inherit_options (&sweep, grid);
  if (!read_options (grid, &sweep, &options, argv + 1 + is_named, error) ||
      !tutti_share_read (&share, tutti_option_text (&options, "part"),
                         tutti_option_text (&options, "jobs"), error) ||
      !tutti_own_int (&options, "timeout", 1, G_MAXINT, &share.timeout, error))
    return FALSE;
  options.argv = argv;

  g_autofree char *folder = journal_folder (options.output);
  if (share.n_parts > 1 && folder == NULL)
    return tutti_refuse (error,
                         "this is one of %d parts, which need -o FILE in a folder that they share",
                         share.n_parts);

  g_autoptr (TuttiJournal) journal = tutti_journal_open (grid, folder, share.part, error);
  return journal != NULL && tutti_sweep_run (grid, &share, journal, error) &&
         merge (grid, &share, journal, &options, error);
}

const TuttiCommand tutti_sweep_command = {
  .name = "sweep",
  .brief = "work through a grid of options, on all cores",
  .arguments = "[sim|tune|verify|capacity|replay|share]",
  .summary = "Run a command (default: sim) for every combination of its options' values.\n"
             "Each takes a list, as in --algo ring,nhr or --set nic.bandwidth=200Gb/s,400Gb/s,\n"
             "and ranges: 2..64 doubles, and 0..1+0.1 steps. With -o a sweep can be resumed.",
  .groups = TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_OUTPUT | TUTTI_OPTIONS_REPORT,
  .own = {
    { "jobs", "N", "Points at once (default: one a core)", 'j' },
    { "part", "I/N", "Do one share of the points (default: from Slurm or mpirun)", 0 },
    { "timeout", "SECONDS", "Give up a point after this long (default 3600)", 0 },
    { "draws", "N", "Give the median and the tail over N draws of the cluster's luck", 0 },
    { "mend", NULL, "Rank the cluster's imperfections by what mending each would gain", 0 },
  },
  .run_unparsed = run_sweep,
};
