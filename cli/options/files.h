/* The files that a command line names, so that no command writes over one that it needs. */
#pragma once

#include <glib.h>

/* Returns: whether @option, without its dashes, names a file to write. */
gboolean tutti_option_writes (const char *option);

/* Returns: whether @option may name a file to read, which its @placeholder shows as FILE. */
gboolean tutti_option_reads (const char *option, const char *placeholder);

/* Returns: (transfer full): the paths that are read for @value of @option, or of an argument for
 * NULL: its own, those of a workload's ranks, and those of a plan's algorithms. */
GPtrArray *tutti_files_read_for (const char *option, const char *value);

/* Returns: whether both lead to one regular file, or to one place for a new file. */
gboolean tutti_files_are_same (const char *a, const char *b);

/* Refuses @path of the option @writer, unless it is NULL or is not read for @value of @option. */
gboolean tutti_output_spares (const char *writer, const char *path, const char *option,
                              const char *value, GError **error);

/* Refuses an output among the parsed @entries that cannot be written, or that would replace an
 * input or another output. With @extends_plan, -o may name the file of --plan. */
gboolean tutti_outputs_check (const GOptionEntry *entries, char *const *arguments,
                              gboolean extends_plan, GError **error);
