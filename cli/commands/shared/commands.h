/* The subcommands, one a file; main.c has their table. @argv starts with the command's name.
 * main() prints the error of one that fails, and exits with 2 for TUTTI_ERROR_INPUT and else 1.
 * One that has already said why it failed returns FALSE with no error. */
#pragma once

#include <glib.h>

enum { TUTTI_EXIT_BAD_INPUT = 2 };

/* Runs the one that @argv names. */
gboolean tutti_command (char **argv, GError **error);

gboolean tutti_command_algos (char **argv, GError **error);
gboolean tutti_command_calibrate (char **argv, GError **error);
gboolean tutti_command_capacity (char **argv, GError **error);
gboolean tutti_command_doctor (char **argv, GError **error);
gboolean tutti_command_export (char **argv, GError **error);
gboolean tutti_command_launch (char **argv, GError **error);
gboolean tutti_command_replay (char **argv, GError **error);
gboolean tutti_command_run (char **argv, GError **error);
gboolean tutti_command_probe (char **argv, GError **error);
gboolean tutti_command_sim (char **argv, GError **error);
gboolean tutti_command_sweep (char **argv, GError **error);
gboolean tutti_command_topo (char **argv, GError **error);
gboolean tutti_command_tune (char **argv, GError **error);
gboolean tutti_command_verify (char **argv, GError **error);
