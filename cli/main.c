#include "base/core/error.h"
#include "base/text/names.h"
#include "cli/commands/shared/commands.h"
#include "cli/output/console.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
  const char *name;
  gboolean (*run) (char **argv, GError **error);
  const char *summary;
} commands[] = {
  { "topo", tutti_command_topo, "list the preset clusters, or show one" },
  { "sim", tutti_command_sim, "predict how long collectives take on a cluster" },
  { "tune", tutti_command_tune, "search algorithm, split and loop, and write a plan" },
  { "calibrate", tutti_command_calibrate, "fit a cluster to measured times" },
  { "sweep", tutti_command_sweep, "work through a grid of options, on all cores" },
  { "run", tutti_command_run, "run collectives for real, time them and check every element" },
  { "probe", tutti_command_probe,
    "measure the machines that it runs on, and write their cluster file" },
  { "launch", tutti_command_launch, "start a program's ranks on this machine" },
  { "capacity", tutti_command_capacity, "predict a training step, and search its layout" },
  { "replay", tutti_command_replay, "predict a trace, a workload file or a recorded program" },
  { "export", tutti_command_export, "hand a plan to HCCL, NCCL or MSCCL" },
  { "verify", tutti_command_verify, "prove schedules right" },
  { "doctor", tutti_command_doctor, "say which transports and libraries this machine has" },
  { "algos", tutti_command_algos, "list the algorithms and their operators" },
};

static void
print_help (FILE *stream)
{
  fputs ("Usage: tutti COMMAND [OPTION...]\n\n"
         "Simulate, tune and run collective communication.\n\nCommands:\n",
         stream);
  for (size_t i = 0; i < G_N_ELEMENTS (commands); i++)
    fprintf (stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
  fputs ("\n`tutti COMMAND --help` lists a command's options; `tutti --version` gives the "
         "version.\n",
         stream);
}

gboolean
tutti_command (char **argv, GError **error)
{
  const char *names[G_N_ELEMENTS (commands) + 1] = { NULL };

  for (size_t i = 0; i < G_N_ELEMENTS (commands); i++)
    names[i] = commands[i].name;
  const int index = tutti_names_find (names, argv[0], "command", error);
  if (index < 0)
    return FALSE;

  g_autofree char *program = g_strconcat ("tutti ", names[index], NULL);
  g_set_prgname (program);
  return commands[index].run (argv, error);
}

static gboolean
dispatch (char **argv, GError **error)
{
  if (tutti_names_equal (argv[0], "help") || g_str_equal (argv[0], "-h")) {
    if (argv[1] != NULL)
      return tutti_command ((char *[]){ argv[1], "--help", NULL }, error);
    print_help (stdout);
  } else if (tutti_names_equal (argv[0], "version")) {
    puts ("tutti " TUTTI_VERSION);
  } else if (!tutti_command (argv, error)) {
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
  return g_error_matches (error, TUTTI_ERROR, TUTTI_ERROR_INPUT) ? TUTTI_EXIT_BAD_INPUT
                                                                 : EXIT_FAILURE;
}
