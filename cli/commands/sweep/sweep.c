/* tutti sweep: another command, once for each point of a grid of its options. */
#include "cli/commands/sweep/sweep.h"

#include "base/core/error.h"
#include "base/text/file.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/options/files.h"
#include "cli/options/options.h"
#include "cli/options/values.h"
#include "cli/output/console.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT = 3600 };

static const char *const commands[] = { "sim", "tune", "verify", "capacity", "replay", NULL };

/* The sweep has its own of these, and of the options that write a file. */
static const char *const kept_back[] = { "format", "jobs", "measured", NULL };

typedef struct {
  TuttiOptions options;
  char *jobs, *part, *timeout;
} Own;

static void
clear_own (Own *own)
{
  tutti_options_clear (&own->options);
  g_free (own->jobs);
  g_free (own->part);
  g_free (own->timeout);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Own, clear_own)

/* Returns: (transfer full): the options that the points of @grid may have. */
static GArray *
inherit_options (TuttiGrid *grid, GError **error)
{
  GArray *entries = tutti_options_of (grid->command, error);

  g_ptr_array_add (grid->arguments, g_strdup ("--format=json"));
  for (guint i = entries != NULL ? entries->len : 0; i-- > 0;) {
    GOptionEntry *entry = &g_array_index (entries, GOptionEntry, i);
    entry->short_name = 0;
    if (g_str_equal (entry->long_name, "jobs"))
      g_ptr_array_add (grid->arguments, g_strdup ("--jobs=1"));
    if (g_strv_contains (kept_back, entry->long_name) || tutti_option_writes (entry->long_name) ||
        (g_str_equal (entry->long_name, "plan") && g_str_equal (grid->command, "tune")))
      g_array_remove_index (entries, i);
  }
  return entries;
}

static const GOptionEntry *
find_option (const GArray *entries, const char *word)
{
  g_autofree char *name = g_strndup (word, strcspn (word, "="));

  for (guint i = 0; g_str_has_prefix (name, "--") && i < entries->len; i++)
    if (g_str_equal (g_array_index (entries, GOptionEntry, i).long_name, name + 2))
      return &g_array_index (entries, GOptionEntry, i);
  return NULL;
}

/* Makes axes of the @inherited options, in the order typed. Returns: (transfer full): the rest. */
static char **
take_axes (TuttiGrid *grid, const GArray *inherited, char **words, GError **error)
{
  g_autoptr (GStrvBuilder) rest = g_strv_builder_new ();
  gboolean are_options = TRUE;

  g_strv_builder_add (rest, "sweep");
  for (; *words != NULL; words++) {
    are_options &= !g_str_equal (*words, "--");
    const GOptionEntry *option = are_options ? find_option (inherited, *words) : NULL;
    const char *text = strchr (*words, '=');
    if (option == NULL) {
      g_strv_builder_add (rest, *words);
      continue;
    }
    if (text != NULL) {
      text++;
    } else if (option->arg != G_OPTION_ARG_NONE && (text = *++words) == NULL) {
      g_set_error (error, TUTTI_ERROR, TUTTI_ERROR_INPUT, "--%s needs a value", option->long_name);
      return NULL;
    }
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
read_options (TuttiGrid *grid, Own *own, char **words, GError **error)
{
  const GOptionEntry own_entries[] = {
    { "jobs", 'j', 0, G_OPTION_ARG_FILENAME, &own->jobs, "Points at once (default: one a core)",
      "N" },
    { "part", 0, 0, G_OPTION_ARG_FILENAME, &own->part,
      "Do one share of the points (default: from Slurm or mpirun)", "I/N" },
    { "timeout", 0, 0, G_OPTION_ARG_FILENAME, &own->timeout,
      "Give up a point after this long (default 3600)", "SECONDS" },
  };
  g_autoptr (GArray) entries = inherit_options (grid, error);
  g_auto (GStrv) rest = entries != NULL ? take_axes (grid, entries, words, error) : NULL;

  if (rest == NULL)
    return FALSE;
  /* The inherited ones are left for --help alone: the command that they pointed into has ended. */
  char **unused = NULL;
  for (guint i = 0; i < entries->len; i++)
    g_array_index (entries, GOptionEntry, i).arg_data = (void *) &unused;
  g_array_prepend_vals (entries, own_entries, G_N_ELEMENTS (own_entries));

  const TuttiUsage usage = {
    .arguments = "[sim|tune|verify|capacity|replay]",
    .summary = "Run a command (default: sim) for every combination of its options' values.\n"
               "Each takes a list, as in --algo ring,nhr or --set nic.bandwidth=200Gb/s,400Gb/s,\n"
               "and ranges: 2..64 doubles, and 0..1+0.1 steps. With -o a sweep can be resumed.",
    .groups = TUTTI_OPTIONS_FORMAT | TUTTI_OPTIONS_OUTPUT | TUTTI_OPTIONS_REPORT |
              (g_str_equal (grid->command, "sim") ? TUTTI_OPTIONS_MEASURED : 0) |
              (g_str_equal (grid->command, "replay") ? TUTTI_OPTIONS_ARGUMENTS : 0),
    .entries = &g_array_index (entries, GOptionEntry, 0),
  };
  if (!tutti_options_parse (&own->options, &usage, rest, error) ||
      !check_outputs (grid, &own->options, error))
    return FALSE;
  g_ptr_array_add (grid->arguments, g_strdup ("--"));
  for (char **word = own->options.arguments; *word != NULL; word++)
    g_ptr_array_add (grid->arguments, g_strdup (*word));
  return tutti_grid_finish (grid, error);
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
merge (const TuttiGrid *grid, const TuttiShare *share, TuttiJournal *journal, const Own *own,
       GError **error)
{
  if (share->n_parts > 1 && !tutti_journal_exchange (journal, error))
    return FALSE;

  const Tally tally = tally_points (grid, journal);
  if (tally.missing > 0) {
    tutti_note ("part %d of %d is done; %s will be written with the last %u of %u points",
                share->part + 1, share->n_parts, own->options.output, tally.missing,
                grid->n_points);
    return TRUE;
  }

  g_autoptr (TuttiTable) table = tutti_sweep_table (grid, journal);
  if (tally.refused < grid->n_points &&
      (!write_rows (table, &own->options, error) ||
       !tutti_sweep_report (grid, journal, table, &own->options, error)))
    return FALSE;
  /* A part that starts late still needs the others' results. */
  if (share->n_parts == 1 && tally.failed == 0)
    tutti_journal_remove (journal);
  if (tally.refused == grid->n_points)
    return tutti_refuse (error, "%s", tally.first_error);
  return tally.first_error == NULL ||
         tutti_fail (error, TUTTI_ERROR_FAULTY,
                     "%u of %u points failed, as their rows' `error` says; the first: %s",
                     tally.refused + tally.failed, grid->n_points, tally.first_error);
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

gboolean
tutti_command_sweep (char **argv, GError **error)
{
  const gboolean is_named = argv[1] != NULL && argv[1][0] != '-';
  const int command =
      is_named ? tutti_names_find (commands, argv[1], "command to sweep", error) : 0;
  if (command < 0)
    return FALSE;

  g_autoptr (TuttiGrid) grid = tutti_grid_new (commands[command]);
  g_auto (Own) own = { 0 };
  TuttiShare share = { .timeout = DEFAULT_TIMEOUT };
  if (!read_options (grid, &own, argv + 1 + is_named, error) ||
      !tutti_share_read (&share, own.part, own.jobs, error) ||
      !tutti_option_int ("--timeout", own.timeout, 1, G_MAXINT, &share.timeout, error))
    return FALSE;

  g_autofree char *folder = journal_folder (own.options.output);
  if (share.n_parts > 1 && folder == NULL)
    return tutti_refuse (error,
                         "this is one of %d parts, which need -o FILE in a folder that they share",
                         share.n_parts);

  g_autoptr (TuttiJournal) journal = tutti_journal_open (grid, folder, share.part, error);
  return journal != NULL && tutti_sweep_run (grid, &share, journal, error) &&
         merge (grid, &share, journal, &own, error);
}
