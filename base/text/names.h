/* Names that people type: any letter case, with or without '-' and '_'. */
#pragma once

#include <glib.h>

gboolean tutti_names_equal (const char *a, const char *b);

/* Returns: the one of the NULL-terminated @names that @typed is a likely slip for, or NULL. */
const char *tutti_names_nearest (const char *const *names, const char *typed);

/* Returns: the index of @typed in @names, or -1 with an error that calls it an unknown @what and
 * gives the likely fix. */
int tutti_names_find (const char *const *names, const char *typed, const char *what,
                      GError **error);
