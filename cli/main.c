#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/output/console.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static const TuttiCommand *const commands[] = {
  &tutti_topo_command,      &tutti_sim_command,    &tutti_tune_command,
  &tutti_calibrate_command, &tutti_sweep_command,  &tutti_run_command,
  &tutti_validate_command,  &tutti_probe_command,  &tutti_launch_command,
  &tutti_capacity_command,  &tutti_record_command, &tutti_replay_command,
  &tutti_share_command,     &tutti_export_command, &tutti_verify_command,
  &tutti_doctor_command,    &tutti_algos_command,  NULL,
};

static void
print_help (FILE *stream)
{
  fputs ("Usage: tutti COMMAND [OPTION...]\n\n"
         "Simulate, tune and run collective communication.\n\nCommands:\n",
         stream);
  for (size_t i = 0; commands[i] != NULL; i++)
    fprintf (stream, "  %-10s %s\n", commands[i]->name, commands[i]->brief);
  fputs ("\n`tutti COMMAND --help` lists a command's options; `tutti --version` gives the "
         "version.\n",
         stream);
}

static gboolean
run_command (char **argv, GError **error)
{
  const TuttiCommand *command = tutti_command_find (commands, argv[0], "command", error);

  return command != NULL && tutti_command_run (command, argv, error);
}

static gboolean
dispatch (char **argv, GError **error)
{
  if (tutti_names_equal (argv[0], "help") || g_str_equal (argv[0], "-h")) {
    if (argv[1] != NULL)
      return run_command ((char *[]){ argv[1], "--help", NULL }, error);
    print_help (stdout);
  } else if (tutti_names_equal (argv[0], "version")) {
    puts ("tutti " TUTTI_VERSION);
  } else if (!run_command (argv, error)) {
    return FALSE;
  }
  return tutti_console_flush (error);
}

int
main (int argc, char **argv)
{
  g_autoptr (GError) error = NULL;

  /* Text is UTF-8 and numbers have a decimal point, whatever the user's locale. */
  setlocale (LC_CTYPE, "C.UTF-8");
  if (argc < 2) {
    print_help (stderr);
    return TUTTI_EXIT_BAD_INPUT;
  }
  if (dispatch (argv + 1, &error))
    return EXIT_SUCCESS;
  if (error != NULL)
    tutti_note ("%s", error->message);
  return tutti_exit_status (error);
}
