#include "cli/commands/shared/libraries.h"

#include <glob.h>

/* The folders are those of a build, an installed tree and a wheel, seen from the command's. */
char *
tutti_find_own_library (const char *file)
{
  static const char *const folders[] = { "lib", TUTTI_LIBRARIES_FROM_COMMAND,
                                         "../lib*/python3*/*-packages/hccl/lib" };
  g_autofree char *command = g_file_read_link ("/proc/self/exe", NULL);
  g_autofree char *beside = g_path_get_dirname (command != NULL ? command : ".");
  g_autofree char *escaped = g_regex_escape_string (beside, -1);
  glob_t found = { 0 };

  for (size_t i = 0; i < G_N_ELEMENTS (folders) && found.gl_pathc == 0; i++) {
    g_autofree char *pattern = g_build_filename (escaped, folders[i], file, NULL);
    glob (pattern, 0, NULL, &found);
  }

  char *path = found.gl_pathc > 0 ? g_canonicalize_filename (*found.gl_pathv, NULL) : NULL;
  globfree (&found);
  return path;
}
