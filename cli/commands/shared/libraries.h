#pragma once

#include <glib.h>

/* Returns: (transfer full): the path of the library @file that came with this command, or NULL. */
char *tutti_find_own_library (const char *file);
