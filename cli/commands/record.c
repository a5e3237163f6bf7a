/* Checks the options, and then becomes the script's Python, in which python/tutti_record does the
 * work. */
#include "base/core/error.h"
#include "base/text/pattern.h"
#include "cli/commands/shared/commands.h"
#include "cli/commands/shared/libraries.h"
#include "cli/options/values.h"

#include <errno.h>
#include <unistd.h>

#define EXAMPLE "`tutti record -n 64 -o trace -- python train.py`"
#define DEFAULT_PER_NODE 8
#define MAX_STEPS 100000

/* Beside the libraries, or in a wheel beside the package that holds them. */
static char *
find_recorder (GError **error)
{
  char *path = tutti_find_own_library ("python3/dist-packages/tutti_record/__main__.py");

  if (path == NULL)
    path = tutti_find_own_library ("../../tutti_record/__main__.py");
  return path != NULL
             ? path
             : tutti_refuse_null (
                   error, "the Python package tutti_record is not installed with this command");
}

/* Returns: the first word after the interpreter's own options, which is a script or -m. */
static char **
find_script (char **command, GError **error)
{
  char **word = command + 1;

  if (!tutti_matches ("(^|/)python[0-9.]*t?$", *command))
    return tutti_refuse_null (error,
                              "record starts the ranks by itself, so give it Python and the "
                              "script in place of %s, as in " EXAMPLE,
                              *command);
  for (; *word != NULL && **word == '-' && !g_str_equal (*word, "-m"); word++) {
    if (g_str_equal (*word, "-c"))
      return tutti_refuse_null (error, "-c: put the program in a file");
    word += word[1] != NULL && tutti_matches ("^-[WX]$", *word);
  }

  const gboolean is_module = g_strcmp0 (*word, "-m") == 0;
  if (*word == NULL || (is_module && word[1] == NULL))
    return tutti_refuse_null (error, "no script given, as in " EXAMPLE);
  if (is_module && tutti_matches ("^torch\\.distributed\\.(run|launch)$", word[1]))
    return tutti_refuse_null (
        error, "record starts the ranks by itself, so leave out %s and its options", word[1]);
  if (!is_module && access (*word, R_OK) != 0)
    return tutti_refuse_null (error, "cannot read %s: %s", *word, g_strerror (errno));
  return word;
}

/* Before the script runs, since that may take minutes. */
static gboolean
check_folder (const char *path, GError **error)
{
  g_autofree char *folder = g_canonicalize_filename (path, NULL);

  while (!g_file_test (folder, G_FILE_TEST_EXISTS)) {
    g_autofree char *missing = folder;
    folder = g_path_get_dirname (missing);
  }
  if (!g_file_test (folder, G_FILE_TEST_IS_DIR))
    return tutti_refuse (error, "-o: the trace is a folder, and %s is a file", folder);
  return access (folder, W_OK) == 0 ||
         tutti_refuse (error, "-o: cannot write in %s: %s", folder, g_strerror (errno));
}

static gboolean
run_record (TuttiOptions *options, GError **error)
{
  const char *ranks = tutti_option_text (options, "ranks");
  char **command = options->arguments, **script;
  int n_ranks = 0, per_node = DEFAULT_PER_NODE, n_steps = 0;

  if (ranks == NULL || options->output == NULL || *options->output == '\0' || *command == NULL)
    return tutti_refuse (error, "give the number of ranks, a folder and a script, as in " EXAMPLE);
  if (!tutti_option_int ("-n", ranks, 1, TUTTI_MAX_DEVICES, &n_ranks, error) ||
      !tutti_own_int (options, "devices-per-node", 1, TUTTI_MAX_DEVICES, &per_node, error) ||
      !tutti_own_int (options, "steps", 1, MAX_STEPS, &n_steps, error) ||
      (script = find_script (command, error)) == NULL || !check_folder (options->output, error))
    return FALSE;

  g_autofree char *recorder = find_recorder (error);
  if (recorder == NULL)
    return FALSE;

  const int numbers[] = { n_ranks, MIN (per_node, n_ranks), n_steps,
                          tutti_option_text (options, "all-ranks") != NULL };
  g_autoptr (GStrvBuilder) builder = g_strv_builder_new ();
  for (char **word = command; word < script; word++)
    g_strv_builder_add (builder, *word);
  g_strv_builder_add (builder, recorder);
  for (size_t i = 0; i < G_N_ELEMENTS (numbers); i++) {
    g_autofree char *text = g_strdup_printf ("%d", numbers[i]);
    g_strv_builder_add (builder, text);
  }
  g_strv_builder_add (builder, options->output);
  g_strv_builder_addv (builder, (const char **) script);

  g_auto (GStrv) words = g_strv_builder_end (builder);
  execvp (*words, words);
  return tutti_refuse (error, "cannot run %s: %s", *words, g_strerror (errno));
}

const TuttiCommand tutti_record_command = {
  .name = "record",
  .brief = "trace a PyTorch script as a job of any size, without GPUs",
  .arguments = "-- PYTHON SCRIPT [ARGUMENT...]",
  .summary = "Run an unchanged PyTorch script as a job of N ranks, without GPUs or memory for its "
             "tensors. The folder of -o gets Chakra traces for `tutti replay` and `tutti tune --workload`.",
  .groups = TUTTI_OPTIONS_OUTPUT | TUTTI_OPTIONS_ARGUMENTS,
  .own = {
    { "ranks", "N", "The ranks of the job", 'n' },
    { "devices-per-node", "P", "The GPUs that the script sees on a node (default " G_STRINGIFY (DEFAULT_PER_NODE) ")", 0 },
    { "steps", "N", "Stop after so many optimizer steps (default 20, or from 3 if they are long)", 0 },
    { "all-ranks", NULL, "Run every rank, and not only one for each role", 0 },
  },
  .checks_outputs = TRUE,
  .run = run_record,
};
